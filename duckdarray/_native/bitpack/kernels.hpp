// The hot loops, of which there is one set for each instruction set. All write the same bytes.
#pragma once

#include <vector>

#include "bitpack/format.hpp"
#include "numbers.hpp"

namespace dk {

struct Point {
    const Packed *tile;
    uint8_t *out;
    uint32_t lane;
};
constexpr size_t kMostPoints = 128;
constexpr size_t kStrip = 1024; // elements that are worked on together, in the first cache
constexpr size_t kMostRunBlock = 1 << 14;
constexpr size_t kChunkHeader = 32, kStoredBytesAt = 12; // blosc2's header, and one of its fields

// Where the encoder gets a tile's lanes.
struct Input {
    // Every lane; or else null, and then each block is that of `base` unless it has changed.
    const uint8_t *lanes = nullptr;
    const Packed *base = nullptr;
    // Fills `out` with a range of the tile's bytes and returns true, if any of them has changed.
    bool (*changed)(const void *context, size_t start, size_t size, uint8_t *out) = nullptr;
    const void *context = nullptr;
};

struct Kernels {
    const char *name;
    // Writes `count` lanes, from `first` on.
    void (*decode)(const Packed &tile, size_t first, size_t count, uint8_t *out);
    // Writes every lane as an integer of `size` bytes, which holds the header's range.
    void (*decode_whole)(const Packed &tile, unsigned size, uint8_t *out);
    // Writes up to kMostPoints single lanes, with their cache misses overlapped.
    void (*gather)(const Point *points, size_t count);
    // Completes a header that has a size, a kind, a byte order and a count, from a sample. If it
    // names the affine mapping, that is tried too. Writes any dictionary that it starts with.
    void (*choose)(Header &header, const uint8_t *lanes, uint8_t *dictionary);
    // Returns the size of the tile that it wrote, or 0 if that needs more than `room` bytes.
    // `out` has kSlack bytes more.
    size_t (*encode)(const Header &header, const uint8_t *dictionary, const Input &input,
                     uint8_t *out, size_t room);
    // Tells whether long stretches of the lanes, or of their differences, occur again.
    bool (*repeats)(const Header &header, const uint8_t *lanes);

    // These take up to kStrip aligned numbers. Integers wrap.
    double (*sum_reals)(Number type, const uint8_t *values, size_t count);
    uint64_t (*sum_integers)(Number type, const uint8_t *values, size_t count);
    // The sum of the distances from a value, and that of their squares.
    std::array<double, 2> (*sum_distances)(Number type, const uint8_t *values, size_t count,
                                           double from);
    // For floats of `size` bytes.
    double (*dot)(unsigned size, const uint8_t *one, const uint8_t *other, size_t count);
    // Each adds a value to each sum. Only floats may have a weight.
    void (*add_reals)(Number type, const uint8_t *values, size_t count, const double *weight,
                      double *sums);
    void (*add_integers)(Number type, const uint8_t *values, size_t count, uint64_t *sums);

    // Adds up a range of blocks of whole numbers without decoding them, if their forms allow it.
    bool (*sum_codes)(const Packed &tile, size_t first, size_t stop, uint64_t &total);
    // For a tile of whole numbers or with a dictionary, writes a result of `size` bytes for each
    // lane, if the blocks allow it. `results` go by the number's distance from the lowest, or by
    // the entry; that for the fill is number kMostEntries.
    bool (*look_up)(const Packed &tile, size_t first, size_t count, const uint8_t *results,
                    unsigned size, uint8_t *out);
    // Adds to the 256 `counts`.
    void (*count_bytes)(const uint8_t *bytes, size_t count, uint64_t *counts);
    // Completes the blosc2 chunk whose header `out` starts with, for blocks of up to kMostRunBlock
    // bytes and elements of 1, 2, 4 or 8. Returns its size, or 0 if `room` may not be enough.
    size_t (*pack_runs)(const uint8_t *values, size_t blocks, size_t block_bytes, unsigned size,
                        uint8_t *out, size_t room);
};
constexpr size_t kSlack = kMostBlockBytes + 64;

// Those that this processor can run, the quickest last.
std::vector<const Kernels *> available_kernels();

// The set in use.
const Kernels &kernels();
void use_kernels(const Kernels &chosen);

} // namespace dk
