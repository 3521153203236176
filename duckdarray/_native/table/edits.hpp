// The bytes that have been written over a tile, whatever its encoding.
//
// Each page of the tile has a chain of records, oldest first, in one log. So a write costs its own
// size and decodes nothing. Python merges a tile with its edits once they have grown.
#pragma once

#include <atomic>

#include "table/heap.hpp"
#include "table/stored.hpp"

namespace dk {

class Edits {
  public:
    static constexpr size_t kPage = 4096;
    // With a longer chain, a page becomes one record, so that finding a byte stays quick.
    static constexpr size_t kLongestChain = 24;

    explicit Edits(size_t decoded_bytes)
        : heads((decoded_bytes + kPage - 1) / kPage), tile_bytes(decoded_bytes) {}

    [[nodiscard]] size_t size() const { return log.size() + (heads.size() * sizeof(uint32_t)); }
    [[nodiscard]] size_t decoded_bytes() const { return tile_bytes; }

    // The memory that all edits take.
    [[nodiscard]] static size_t total() { return all.load(std::memory_order_relaxed); }

    // The bytes of the pages that have been written to.
    [[nodiscard]] size_t reach() const;

    // Tells whether a range of the tile has any edit.
    [[nodiscard]] bool touches(size_t start, size_t count) const;

    // Lays the edits over `out`, which holds a range of the tile.
    void apply(size_t start, size_t count, uint8_t *out) const;

    // Tells whether a write would leave its first page with a chain that only `base` can shorten.
    [[nodiscard]] bool is_crowded(size_t start, size_t count) const;
    void write(size_t start, size_t count, const uint8_t *bytes, const Stored &base);

  private:
    struct Record {
        uint32_t next; // where the next record's bytes start in the log, or 0
        uint16_t start;
        uint16_t length;
    };

    inline static std::atomic<size_t> all = 0;

    template <class T> struct Counted : Traced<T> {
        Counted() = default;
        // NOLINTNEXTLINE(misc-explicit-constructor): containers convert allocators implicitly
        template <class Other> Counted(const Counted<Other> &) {}

        T *allocate(size_t count) {
            T *memory = Traced<T>::allocate(count);
            all.fetch_add(count * sizeof(T), std::memory_order_relaxed);
            return memory;
        }
        void deallocate(T *memory, size_t count) {
            all.fetch_sub(count * sizeof(T), std::memory_order_relaxed);
            Traced<T>::deallocate(memory, count);
        }
    };

    std::vector<uint32_t, Counted<uint32_t>> heads;
    std::vector<uint8_t, Counted<uint8_t>> log;
    size_t tile_bytes;

    [[nodiscard]] Record record(uint32_t at) const {
        return load<Record>(&log[at - sizeof(Record)]);
    }
    void link(size_t page, uint32_t from, uint32_t to);
    void grow(const uint8_t *bytes, size_t count);
    struct Chain {
        uint32_t holder; // the newest record that meets a range, if it holds all of it
        size_t length;   // the records that a write to the range would leave
    };
    [[nodiscard]] Chain chain_of(size_t page, size_t start, size_t count) const;
    void write_in_page(size_t page, size_t start, size_t count, const uint8_t *bytes,
                       const Stored &base);

    // Calls `visit(offset in the range, bytes, count)` for each edit within it, until it is false.
    template <class Visit> bool each(size_t start, size_t count, Visit visit) const {
        for (size_t page = start / kPage; page * kPage < start + count; ++page) {
            for (uint32_t at = heads[page]; at != 0; at = record(at).next) {
                const size_t own = (page * kPage) + record(at).start;
                const size_t low = std::max(own, start);
                const size_t high = std::min(own + record(at).length, start + count);
                if (low < high && !visit(low - start, &log[at + low - own], high - low)) {
                    return false;
                }
            }
        }
        return true;
    }
};

} // namespace dk
