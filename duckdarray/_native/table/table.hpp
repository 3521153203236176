// A flat run of bytes as tiles and their edits.
//
// The slots are a tree of two levels that is copied on write. So a reader or a snapshot takes one
// reference, and needs no lock after that. Methods are called with the GIL, and give it up for any
// long work.
#pragma once

#include <nanobind/nanobind.h>

#include <mutex>
#include <optional>

#include "table/edits.hpp"
#include "table/place.hpp"
#include "table/walk.hpp"

namespace dk {

struct Base {
    const Place *place = nullptr;
    // They keep it alive. Their last references only ever go under the GIL.
    nanobind::object tile, owner;
};

struct Slot {
    std::shared_ptr<const Base> base; // null while the tile is in a file
    std::shared_ptr<Edits> edits;
    uint64_t stamp = 0; // changes with the slot
    size_t mark = 0;    // edits that pass this size are reported
};

class Bounds {
  public:
    explicit Bounds(Vector<int64_t> edges);

    [[nodiscard]] size_t tiles() const { return starts.size() - 1; }
    [[nodiscard]] int64_t operator[](size_t tile) const { return starts[tile]; }
    [[nodiscard]] size_t size_of(size_t tile) const {
        return static_cast<size_t>(starts[tile + 1] - starts[tile]);
    }

    [[nodiscard]] size_t find(int64_t offset) const {
        // Tiles are mostly of one size, so a guess is right or nearly.
        auto tile = std::min(
            static_cast<size_t>(static_cast<int64_t>(static_cast<double>(offset) * density)),
            tiles() - 1);
        if (starts[tile] <= offset && offset < starts[tile + 1]) {
            return tile;
        }
        tile = offset < starts[tile] ? tile - 1 : tile + 1;
        if (starts[tile] <= offset && offset < starts[tile + 1]) {
            return tile;
        }
        return static_cast<size_t>(std::upper_bound(starts.begin(), starts.end(), offset) -
                                   starts.begin()) -
               1;
    }

  private:
    Vector<int64_t> starts;
    double density = 0;
};

constexpr size_t kLeaf = 64;
using Leaf = Vector<Slot>;

struct Slots {
    Vector<std::shared_ptr<Leaf>> leaves; // null where every slot is empty
    inline static const Slot kEmpty;

    [[nodiscard]] const Slot &operator[](size_t tile) const {
        const Leaf *leaf = leaves[tile / kLeaf].get();
        return leaf != nullptr ? (*leaf)[tile % kLeaf] : kEmpty;
    }
};

// Where the bytes of a range of tiles were at one moment.
struct Opened {
    size_t first = 0;
    Vector<const Stored *> tiles;
};

// Fills the walk's memory, or returns false on meeting a tile that only Python can decode.
bool read_slots(const Slots &slots, const Bounds &bounds, const Walk &walk,
                const Opened *opened = nullptr);

class Table {
  public:
    // Edits that are small beside their tile count as stored, and not as pending, while those of
    // all tables take less than `edit_room`.
    Table(Vector<int64_t> bounds, size_t edit_room);

    // The copy has only the tiles from `first` up to `stop`.
    [[nodiscard]] Table copy(size_t first, size_t stop) const;
    [[nodiscard]] std::shared_ptr<const Slots> pinned() const;
    [[nodiscard]] const Bounds &bounds() const { return *edges; }
    // Changes with every write, and stays when a tile is only encoded again.
    [[nodiscard]] uint64_t version() const;
    [[nodiscard]] size_t allowance(const Slot &slot, size_t tile) const;

    // Replaces a tile and drops its edits. With a `stamp`, only if the slot still has it.
    bool put(size_t tile, std::shared_ptr<const Base> base, std::optional<uint64_t> stamp,
             bool is_change);

    [[nodiscard]] bool read(Walk &walk) const;

    // Adds the tiles whose edits have grown to `grown`. With a `stamp`, the walk lies in one tile,
    // which must still have it. Returns false, and writes nothing, if it has not, or if
    // Python must first join the edits of the page where the walk starts.
    bool write(Walk &walk, std::optional<uint64_t> stamp, Vector<size_t> &grown);

    // A fork waits for writes to end, and the child gets locks that nobody holds.
    static void before_fork();
    static void after_fork();

  private:
    std::shared_ptr<const Bounds> edges;
    std::shared_ptr<Slots> slots;
    uint64_t changes = 0;
    uint64_t stamps = 0;
    size_t room;

    Table(const Table &) = default;
    [[nodiscard]] std::unique_lock<std::mutex> lock() const;
    Slot &own(size_t tile);
    [[nodiscard]] bool is_crowded(int64_t offset, int64_t count, bool is_dense) const;
    void write_bytes(int64_t offset, int64_t count, const uint8_t *bytes, Vector<size_t> &grown);

  public:
    Table(Table &&) = default;
    Table &operator=(const Table &) = delete;
    Table &operator=(Table &&) = delete;
    ~Table() = default;
};

} // namespace dk
