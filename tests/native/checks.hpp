// What the native tests and the fuzzer share. Buffers have their exact size, for the sanitizer.
#pragma once

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "bitpack/kernels.hpp"

namespace dk {

using Bytes = std::vector<uint8_t>;

inline void require(bool condition, const char *what) {
    if (!condition) {
        std::fprintf(stderr, "failed: %s\n", what);
        std::abort();
    }
}

// Returns a tile, or nothing if it needs more than twice the room of its lanes.
inline Bytes encoded(const Kernels &set, const Header &header, const uint8_t *dictionary,
                     const Input &input) {
    const size_t room = (2 * size_t{header.count} * header.lane_bytes) + 256;
    Bytes out(room + kSlack);
    const auto size =
        static_cast<std::ptrdiff_t>(set.encode(header, dictionary, input, out.data(), room));
    return {out.begin(), out.begin() + size};
}

// Decodes all of a tile, and requires that every way of reading it agrees, in every set of kernels.
inline Bytes decoded(const Packed &tile, uint64_t seed) {
    const size_t count = tile.header.count;
    const size_t size = tile.header.lane_bytes;
    const size_t first = seed % count;
    const size_t some = 1 + (seed / count % (count - first));
    Bytes whole(count * size);
    available_kernels()[0]->decode(tile, 0, count, whole.data());
    for (const Kernels *set : available_kernels()) {
        Bytes out(whole.size());
        set->decode(tile, 0, count, out.data());
        require(out == whole, "the sets decode alike");
        Bytes part(some * size);
        set->decode(tile, first, some, part.data());
        require(std::equal(part.begin(), part.end(), &whole[first * size]),
                "a range is as in the whole");
        for (unsigned shorter = 1; shorter < size && shorter <= 4; shorter *= 2) {
            set->decode_whole(tile, shorter, Bytes(count * shorter).data());
        }
    }
    return whole;
}

// Returns the lanes of a tile, each read by itself.
inline Bytes gathered(const Kernels &set, const Packed &tile) {
    Bytes out(size_t{tile.header.count} * tile.header.lane_bytes);
    std::array<Point, kMostPoints> points{};
    size_t waiting = 0;
    for (uint32_t lane = 0; lane < tile.header.count; ++lane) {
        points[waiting++] = {&tile, &out[size_t{lane} * tile.header.lane_bytes], lane};
        if (waiting == kMostPoints || lane + 1 == tile.header.count) {
            set.gather(points.data(), waiting);
            waiting = 0;
        }
    }
    return out;
}

// Encodes a tile again, with the blocks in which `lanes` differ from `before` taken from those.
inline Bytes merged(const Kernels &set, const Packed &tile, const Bytes &before,
                    const Bytes &lanes) {
    const std::array<const Bytes *, 2> both{&before, &lanes};
    const auto changed = [](const void *context, size_t start, size_t size, uint8_t *out) {
        const auto &[old, fresh] = *static_cast<const std::array<const Bytes *, 2> *>(context);
        std::memcpy(out, &(*fresh)[start], size);
        return std::memcmp(out, &(*old)[start], size) != 0;
    };
    return encoded(set, tile.header, tile.dictionary, {nullptr, &tile, changed, &both});
}

} // namespace dk
