// Standard blosc2 chunks, shuffled and in LZ4's format, whose only matches are runs of one byte.
// Runs are found 64 bytes at a time, where LZ4's search for other matches takes a step for each.
#pragma once

#include "bitpack/kernels.hpp"
#include "bitpack/simd.hpp"

namespace dk {
namespace {

// LZ4's rules: a match has a least length, and starts and stops some way from the stream's end.
constexpr size_t kLeastMatch = 4, kLastStart = 12, kLastLiterals = 5;
constexpr size_t kOverrun = 64; // what is read past a plane, or written past its stream

// Writes what a length has beyond the 15 that its half of a token holds.
inline uint8_t *put_excess(uint8_t *out, size_t length) {
    if (length >= 15) {
        for (length -= 15; length >= 255; length -= 255) {
            *out++ = 255;
        }
        *out++ = static_cast<uint8_t>(length);
    }
    return out;
}

inline uint8_t *put_literals(uint8_t *out, const uint8_t *from, size_t count, size_t match) {
    *out = static_cast<uint8_t>((std::min<size_t>(count, 15) << 4) | std::min<size_t>(match, 15));
    out = put_excess(out + 1, count);
    std::memcpy(out, from, 32);
    for (size_t done = 32; done < count; done += 32) {
        std::memcpy(out + done, from + done, 32);
    }
    return out + count;
}

// A bit for each byte of a plane: whether it equals the one before. Those past the end are clear.
class Repeats {
  public:
    Repeats(const uint8_t *plane, size_t count) {
        const size_t last = count / 64;
        for (size_t word = 0; word <= last; ++word) {
            const uint8_t *before = plane + (64 * word) - 1;
            std::array<uint8_t, 64> flags;
            for (size_t at = 0; at < 64; ++at) {
                flags[at] = before[at + 1] == before[at] ? 1 : 0;
            }
            words[word] = gather_flags(flags.data());
        }
        words[0] &= ~uint64_t{1};
        words[last] &= low_bits(count % 64);
        words[last + 1] = 0;
    }

    // The places among 64 at which a match can start.
    [[nodiscard]] uint64_t starts(size_t word) const {
        uint64_t found = words[word];
        for (unsigned ahead = 1; ahead < kLeastMatch; ++ahead) {
            found &= (words[word] >> ahead) | (words[word + 1] << (64 - ahead));
        }
        return found & ~(found << 1);
    }

    [[nodiscard]] size_t stop_of(size_t start) const {
        size_t word = start / 64;
        uint64_t others = ~words[word] & (~uint64_t{0} << (start % 64));
        while (others == 0) {
            others = ~words[++word];
        }
        return (64 * word) + static_cast<size_t>(__builtin_ctzll(others));
    }

  private:
    std::array<uint64_t, (kMostRunBlock / 64) + 2> words;
};

// The longest run of each byte so far. A shorter one is a match with it, and needs no literal.
class Longest {
  public:
    struct Match {
        size_t first;
        uint16_t distance;
    };

    // `start` is the run's second byte: the first one that repeats.
    Match match(uint8_t byte, size_t start, size_t stop) {
        const bool is_known = stop - start < lengths[byte];
        const Match found{start - (is_known ? 1 : 0),
                          static_cast<uint16_t>(is_known ? stop - stops[byte] : 1)};
        stops[byte] = static_cast<uint16_t>(is_known ? stops[byte] : stop);
        lengths[byte] = static_cast<uint16_t>(is_known ? lengths[byte] : stop - start + 1);
        return found;
    }

  private:
    std::array<uint16_t, 256> lengths{};
    std::array<uint16_t, 256> stops{};
};

// Writes a stream after its length. For blosc2, a length of 0 or less stands for one byte repeated,
// and the plane's own length for the plane as it is.
inline uint8_t *put_plane(uint8_t *out, const uint8_t *plane, size_t count) {
    uint8_t *const stream = out + 4;
    if (std::memcmp(plane, plane + 1, count - 1) == 0) {
        store<int32_t>(out, -plane[0]);
        *stream = 1;
        return stream + (plane[0] != 0 ? 1 : 0);
    }
    const Repeats repeats(plane, count);
    uint8_t *at = stream;
    size_t done = 0;
    Longest longest;
    for (size_t word = 0; 64 * word < count; word = std::max(word + 1, done / 64)) {
        for (uint64_t starts = repeats.starts(word); starts != 0; starts &= starts - 1) {
            const size_t start = (64 * word) + static_cast<size_t>(__builtin_ctzll(starts));
            if (start >= done && start + kLastStart <= count) {
                const size_t stop = std::min(repeats.stop_of(start), count - kLastLiterals);
                const auto [first, distance] = longest.match(plane[start], start, stop);
                at = put_literals(at, plane + done, first - done, stop - first - kLeastMatch);
                store(at, distance);
                at = put_excess(at + 2, stop - first - kLeastMatch);
                done = stop;
            }
        }
    }
    at = done > 0 ? put_literals(at, plane + done, count - done, 0) : stream + count;
    if (at >= stream + count) {
        at = static_cast<uint8_t *>(std::memcpy(stream, plane, count)) + count;
    }
    store(out, static_cast<int32_t>(at - stream));
    return at;
}

// Parts the even bytes from the odd ones. Compilers vectorise this, and not a wider shuffle.
inline void unzip(const uint8_t *__restrict from, size_t count, uint8_t *__restrict even,
                  uint8_t *__restrict odd) {
    for (size_t at = 0; at < count; ++at) {
        even[at] = from[2 * at];
        odd[at] = from[(2 * at) + 1];
    }
}

inline size_t pack_runs(const uint8_t *values, size_t blocks, size_t block_bytes, unsigned size,
                        uint8_t *out, size_t room) {
    std::array<std::array<uint8_t, kMostRunBlock + (2 * kOverrun)>, 2> stages{};
    const size_t count = block_bytes / size;
    size_t used = kChunkHeader + (4 * blocks);
    for (size_t block = 0; block < blocks; ++block) {
        const uint8_t *from = values + (block * block_bytes);
        ask_for(from, block_bytes, block_bytes);
        uint8_t *planes = stages[0].data() + kOverrun;
        if (size == 1) {
            from = static_cast<uint8_t *>(std::memcpy(planes, from, block_bytes));
        }
        for (unsigned parts = 1, stage = 0; parts < size; parts *= 2, from = planes) {
            planes = stages[stage++ % 2].data() + kOverrun;
            unzip(from, block_bytes / 2, planes, planes + (block_bytes / 2));
        }
        for (unsigned plane = 0; plane < size; ++plane) {
            if (used + count + (count / 8) + (2 * kOverrun) > room) {
                return 0;
            }
            if (plane == 0) {
                store(out + kChunkHeader + (4 * block), static_cast<int32_t>(used));
            }
            used = static_cast<size_t>(put_plane(out + used, from + (plane * count), count) - out);
        }
    }
    store(out + kStoredBytesAt, static_cast<int32_t>(used));
    return used;
}

} // namespace
} // namespace dk
