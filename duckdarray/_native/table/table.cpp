#include "table/table.hpp"

#include <atomic>
#include <stdexcept>

#include "table/gil.hpp"

namespace dk {
namespace {

// Tables share these. Nobody waits for one with the GIL, since its holder may need that to
// allocate under tracemalloc.
std::array<std::mutex, 13> locks;

void acquire(std::mutex &mutex) {
    if (!mutex.try_lock()) {
        without_gil(true, [&] {
            mutex.lock();
            return true;
        });
    }
}

// Returns what `pointer` holds, which is first copied if a reader or a snapshot has it too.
template <class T> T &unshared(std::shared_ptr<T> &pointer) {
    if (pointer.use_count() > 1) {
        pointer = share<T>(*pointer);
    }
    // The last reader has finished. ThreadSanitizer sees no fence, but does see a count change.
#ifdef __SANITIZE_THREAD__
    std::shared_ptr<T>(pointer).reset();
#else
    std::atomic_thread_fence(std::memory_order_acquire);
#endif
    return *pointer;
}

bool is_long(const Walk &walk) { return walk.cells() * (walk.cell + 64) > (64 << 10); }

// Tells whether the cells of a line would alone give a page too long a chain.
bool is_dense(const Axis &axis) {
    constexpr int64_t most = Edits::kLongestChain;
    return axis.length > most &&
           std::abs(axis.offset(most) - axis.offset(0)) < int64_t{Edits::kPage};
}

void prepare(Walk &walk, const Bounds &bounds) {
    if (const auto span = walk.span(); !span || span->high > bounds[bounds.tiles()]) {
        throw std::out_of_range("the elements do not lie within the table");
    }
    walk.simplify();
}

} // namespace

Bounds::Bounds(Vector<int64_t> edges) : starts(std::move(edges)) {
    if (starts.empty() || starts[0] != 0 ||
        std::adjacent_find(starts.begin(), starts.end(), std::greater_equal<>()) != starts.end()) {
        throw std::invalid_argument("the bounds of tiles must rise from 0");
    }
    if (tiles() > 1) { // the last tile is usually short
        density = static_cast<double>(tiles() - 1) / static_cast<double>(starts[tiles() - 1]);
    }
}

Table::Table(Vector<int64_t> bounds, size_t edit_room)
    : edges(share<Bounds>(std::move(bounds))), slots(share<Slots>()), room(edit_room) {
    slots->leaves.resize((edges->tiles() + kLeaf - 1) / kLeaf);
}

std::unique_lock<std::mutex> Table::lock() const {
    std::mutex &mutex = locks[reinterpret_cast<std::uintptr_t>(this) % locks.size()];
    acquire(mutex);
    return {mutex, std::adopt_lock};
}

void Table::before_fork() { std::for_each(locks.begin(), locks.end(), acquire); }

void Table::after_fork() {
    for (std::mutex &mutex : locks) {
        mutex.unlock();
    }
}

Table Table::copy(size_t first, size_t stop) const {
    auto held = lock();
    Table twin(*this);
    held.unlock();
    twin.changes = 0;
    if (first > 0 || stop < edges->tiles()) {
        const auto all = std::exchange(twin.slots, share<Slots>());
        twin.slots->leaves.resize(all->leaves.size());
        for (size_t tile = first; tile < std::min(stop, edges->tiles()); ++tile) {
            twin.own(tile) = (*all)[tile];
        }
    }
    return twin;
}

std::shared_ptr<const Slots> Table::pinned() const {
    const auto held = lock();
    return slots;
}

uint64_t Table::version() const {
    const auto held = lock();
    return changes;
}

size_t Table::allowance(const Slot &slot, size_t tile) const {
    return slot.base && Edits::total() < room
               ? std::max(slot.base->place->stored().size / 4, edges->size_of(tile) / 256)
               : 0;
}

Slot &Table::own(size_t tile) {
    auto &leaf = unshared(slots).leaves[tile / kLeaf];
    if (!leaf) {
        leaf = share<Leaf>(std::min(kLeaf, edges->tiles() - (tile / kLeaf * kLeaf)));
    }
    Slot &slot = unshared(leaf)[tile % kLeaf];
    slot.stamp = ++stamps;
    return slot;
}

bool Table::put(size_t tile, std::shared_ptr<const Base> base, std::optional<uint64_t> stamp,
                bool is_change) {
    std::shared_ptr<const Base> old; // freeing a tile runs Python, so that waits for the unlock
    const auto held = lock();
    if (stamp && *stamp != (*slots)[tile].stamp) {
        return false;
    }
    Slot &slot = own(tile);
    old = std::exchange(slot.base, std::move(base));
    slot.edits.reset();
    changes += is_change ? 1 : 0;
    return true;
}

bool Table::read(Walk &walk) const {
    prepare(walk, *edges);
    const auto mine = pinned();
    const auto epoch = Epoch::now();
    return without_gil(is_long(walk), [&] { return read_slots(*mine, *edges, walk); });
}

bool Table::is_crowded(int64_t offset, int64_t count, bool is_dense) const {
    const size_t tile = edges->find(offset);
    const Slot &slot = (*slots)[tile];
    if (slot.base && slot.base->place->stored().encoding != Stored::Encoding::foreign) {
        return false;
    }
    const auto start = static_cast<size_t>(offset - (*edges)[tile]);
    return is_dense || (slot.edits && slot.edits->is_crowded(start, static_cast<size_t>(count)));
}

void Table::write_bytes(int64_t offset, int64_t count, const uint8_t *bytes,
                        Vector<size_t> &grown) {
    static const Stored in_file;
    for (size_t tile = edges->find(offset); count > 0; ++tile) {
        const int64_t some = std::min(count, (*edges)[tile + 1] - offset);
        Slot &slot = own(tile);
        if (!slot.edits) {
            slot.edits = share<Edits>(edges->size_of(tile));
            slot.mark = 0;
        }
        Edits &edits = unshared(slot.edits);
        const auto start = static_cast<size_t>(offset - (*edges)[tile]);
        edits.write(start, static_cast<size_t>(some), bytes,
                    slot.base ? slot.base->place->stored() : in_file);
        if (edits.size() > std::max(slot.mark, allowance(slot, tile))) {
            grown.push_back(tile);
            slot.mark = edits.size() + (edits.size() / 2);
        }
        offset += some;
        count -= some;
        bytes += some;
    }
}

bool Table::write(Walk &walk, std::optional<uint64_t> stamp, Vector<size_t> &grown) {
    prepare(walk, *edges);
    std::array<uint8_t, Edits::kPage> run;
    bool has_begun = false;
    auto line = [&](int64_t offset, const uint8_t *memory, const Axis &axis) {
        // Cells that lie together only in the table, as when one value fills a row, go in runs.
        const bool is_run = axis.steps == nullptr && axis.stride == walk.cell &&
                            2 * walk.cell <= int64_t{sizeof run};
        const int64_t most = is_run ? int64_t{sizeof run} / walk.cell : 1;
        for (int64_t place = 0; place < axis.length; place += most) {
            const int64_t count = std::min(most, axis.length - place);
            const uint8_t *bytes = memory + (place * axis.memory_stride);
            for (int64_t index = 0; is_run && index < count; ++index) {
                copy_bytes(run.data() + (index * walk.cell), bytes + (index * axis.memory_stride),
                           static_cast<size_t>(walk.cell));
            }
            const int64_t start = offset + axis.offset(place);
            if (!std::exchange(has_begun, true) &&
                is_crowded(start, count * walk.cell, !is_run && is_dense(axis))) {
                return false;
            }
            write_bytes(start, count * walk.cell, is_run ? run.data() : bytes, grown);
        }
        return true;
    };
    auto held = lock();
    if (stamp && *stamp != (*slots)[edges->find(walk.offset)].stamp) {
        return false;
    }
    ++changes;
    const auto epoch = Epoch::now();
    return without_gil(is_long(walk), [&] {
        const auto mine = std::move(held); // let go before waiting for the GIL
        return walk.each_line(line);
    });
}

} // namespace dk
