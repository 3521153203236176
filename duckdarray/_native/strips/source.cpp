#include "strips/source.hpp"

namespace dk {

void repeat_first(uint8_t *out, size_t size, size_t count) {
    if (std::all_of(out, out + size, [&](uint8_t byte) { return byte == *out; })) {
        std::memset(out, *out, size * count);
        return;
    }
    for (size_t done = size; done < size * count; done *= 2) {
        std::memcpy(out + done, out, std::min(done, (size * count) - done));
    }
}

Source::Source(Number number, const Table *table, const uint8_t *values, int64_t offset)
    : type(number), memory(values), origin(offset), axes{{1, number.size, 0}} {
    if (table != nullptr) {
        slots = table->pinned();
        bounds = &table->bounds();
    }
}

void Source::add_axis(int64_t length, int64_t stride) {
    if (length == 1) {
        return;
    }
    if (Axis &last = axes.back(); last.length == 1 || last.stride == length * stride) {
        last = {last.length * length, stride, 0};
    } else {
        axes.push_back({length, stride, 0});
    }
}

int64_t Source::offset_of(int64_t index) const {
    int64_t offset = origin;
    for (size_t axis = axes.size() - 1; axis > 0; --axis) {
        offset += index % axes[axis].length * axes[axis].stride;
        index /= axes[axis].length;
    }
    return offset + (index * axes[0].stride);
}

bool Source::open(int64_t first, int64_t stop) {
    if (bounds == nullptr) {
        return true;
    }
    Range range{origin, origin};
    for (size_t axis = axes.size(); axis-- > 0;) {
        const auto [length, stride, unused, none] = axes[axis];
        const bool is_part = first / length == (stop - 1) / length;
        const int64_t one = is_part ? first % length * stride : 0;
        const int64_t other = (is_part ? (stop - 1) % length : length - 1) * stride;
        range = {range.low + std::min(one, other), range.high + std::max(one, other)};
        first /= length;
        stop = ((stop - 1) / length) + 1;
    }
    const size_t last = bounds->find(range.high + type.size - 1);
    opened.first = bounds->find(range.low);
    opened.tiles.clear();
    for (size_t tile = opened.first; tile <= last; ++tile) {
        const Slot &slot = (*slots)[tile];
        if (!slot.base || opened.tiles.emplace_back(&slot.base->place->use())->encoding ==
                              Stored::Encoding::foreign) {
            return false;
        }
    }
    return true;
}

int64_t Source::run_at(int64_t first, size_t count) const {
    const Axis &inner = axes.back();
    const bool is_run =
        inner.stride == type.size &&
        (axes.size() == 1 || (first % inner.length) + static_cast<int64_t>(count) <= inner.length);
    return is_run ? offset_of(first) : -1;
}

std::pair<const Stored *, size_t> Source::holder_of(int64_t offset, size_t count) const {
    if (bounds == nullptr || offset < 0) {
        return {};
    }
    const size_t tile = bounds->find(offset);
    const Slot &slot = (*slots)[tile];
    const auto start = static_cast<size_t>(offset - (*bounds)[tile]);
    const size_t nbytes = count * type.size;
    if (start + nbytes > bounds->size_of(tile) || (start & (type.size - 1U)) != 0 ||
        (slot.edits && slot.edits->touches(start, nbytes))) {
        return {};
    }
    return {opened.tiles[tile - opened.first], start};
}

Coded Source::coded_in(const Stored *stored, size_t start) const {
    if (stored == nullptr || stored->encoding != Stored::Encoding::bitpacked) {
        return {};
    }
    const Header &header = stored->packed.header;
    const bool is_own = header.lane_bytes == type.size &&
                        header.kind == (type.kind == 'b' ? 'u' : type.kind) &&
                        header.big_endian == 0;
    return is_own ? Coded{&stored->packed, start >> __builtin_ctz(type.size)} : Coded{};
}

Coded Source::coded(int64_t first, size_t count) const {
    const auto [stored, start] = holder_of(run_at(first, count), count);
    return coded_in(stored, start);
}

void Source::read_line(int64_t offset, int64_t stride, size_t count, uint8_t *out) const {
    const size_t size = type.size;
    const size_t distinct = stride == 0 ? 1 : count;
    if (bounds != nullptr) {
        Walk walk(offset, out, type.size);
        walk.add({static_cast<int64_t>(distinct), stride, type.size});
        walk.simplify();
        read_slots(*slots, *bounds, walk, &opened);
    } else if (stride == type.size) {
        std::memcpy(out, memory + offset, count * size);
    } else {
        for (size_t place = 0; place < distinct; ++place, offset += stride) {
            copy_bytes(out + (place * size), memory + offset, size);
        }
    }
    if (stride == 0) {
        repeat_first(out, size, count);
    }
}

Strip Source::read(int64_t first, size_t count, uint8_t *buffer) const {
    if (axes.size() == 1 && axes[0].stride == 0) {
        read_line(origin, 0, 1, buffer);
        return {buffer, true, bounds != nullptr};
    }
    const int64_t run = run_at(first, count);
    const auto is_aligned = [&](const uint8_t *data) {
        return (reinterpret_cast<std::uintptr_t>(data) & (std::min<size_t>(type.size, 8) - 1)) == 0;
    };
    if (run >= 0 && bounds == nullptr && is_aligned(memory + run)) {
        return {memory + run};
    }
    if (const auto [stored, start] = holder_of(run, count); stored != nullptr) {
        if (stored->encoding == Stored::Encoding::raw && is_aligned(stored->data + start)) {
            return {stored->data + start};
        }
        if (stored->encoding == Stored::Encoding::constant && stored->size == type.size) {
            copy_bytes(buffer, stored->data, type.size);
            return {buffer, true};
        }
        if (const auto [tile, lane] = coded_in(stored, start); tile != nullptr) {
            size_t block = lane / kBlock;
            while (block * kBlock < lane + count && tile->start(block) < 0) {
                ++block;
            }
            const bool is_empty = block * kBlock >= lane + count;
            is_empty ? store(buffer, tile->header.fill)
                     : kernels().decode(*tile, lane, count, buffer);
            const Mapping mapping = tile->header.mapping;
            return {buffer, is_empty, mapping == Mapping::divided || mapping == Mapping::affine};
        }
    }
    const Axis &inner = axes.back();
    for (size_t done = 0; done < count;) {
        const int64_t index = first + static_cast<int64_t>(done);
        const size_t some =
            std::min(count - done, static_cast<size_t>(inner.length - (index % inner.length)));
        read_line(offset_of(index), inner.stride, some, buffer + (done * type.size));
        done += some;
    }
    return {buffer, false, bounds != nullptr};
}

} // namespace dk
