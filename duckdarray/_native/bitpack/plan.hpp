// The smallest way to store one block's keys.
#pragma once

#include "bitpack/mappings.hpp"
#include "bitpack/simd.hpp"

namespace dk {
namespace {

inline unsigned width_of(uint64_t range) {
    const unsigned length = bit_length(range);
    return length > kWidestCode ? 64 : length;
}

inline unsigned signed_bytes(int64_t value) {
    return value == 0 ? 0 : (bit_length(static_cast<uint64_t>(value < 0 ? ~value : value)) + 8) / 8;
}

// Keys from `low` to `high` get a code. The others are exceptions.
template <class Lane> struct Plan {
    using Key = KeyOf<Lane>;
    using Signed = SignedOf<Lane>;
    static constexpr Signed kLeast = std::numeric_limits<Signed>::min();
    static constexpr Signed kMost = std::numeric_limits<Signed>::max();
    static constexpr size_t kImpossible = 1 << 20;

    struct Range {
        Signed low, high;
        unsigned exceptions;

        [[nodiscard]] unsigned width() const {
            return width_of(static_cast<Key>(high) - static_cast<Key>(low));
        }
    };

    alignas(64) std::array<Signed, kBlock + kSpare> keys;
    unsigned count = 0;
    bool own_bits = false;
    Range all{};  // of every key that fits
    Range kept{}; // without the outliers
    size_t bytes = kImpossible;

    template <class Map> void make(Map &map, const Lane *lanes, unsigned number) {
        Signed *__restrict out = keys.data();
        for (size_t index = 0; index < number; ++index) {
            out[index] = static_cast<Signed>(map.key(lanes[index]));
        }
        count = number;
        own_bits = std::is_same_v<std::remove_const_t<Map>, Bits<Lane>>;
        all = everything();
        if (all.low == kLeast && !own_bits) {
            all = within(kLeast + 1, kMost);
        }
        kept = all;
        bytes = size_of(all);
        trim();
    }

  private:
    [[nodiscard]] size_t size_of(const Range &range) const {
        if (range.exceptions > kMostExceptions) {
            return kImpossible;
        }
        return 3 + signed_bytes(range.low) + (range.exceptions * (2 + sizeof(Lane))) +
               (((count * range.width()) + 7) / 8);
    }

    [[nodiscard]] Range everything() const {
        Signed low = kMost;
        Signed high = kLeast;
        for (size_t index = 0; index < count; ++index) {
            low = keys[index] < low ? keys[index] : low;
            high = keys[index] > high ? keys[index] : high;
        }
        return {low, high, 0};
    }

    [[nodiscard]] Range within(Signed least, Signed most) const {
        // As distances from the two ends, the keys outside are the largest, and need no branch.
        const Key span = static_cast<Key>(most) - static_cast<Key>(least);
        Key above = ~Key{0};
        Key below = ~Key{0};
        Key outside = 0;
        for (size_t index = 0; index < count; ++index) {
            const Key up = static_cast<Key>(keys[index]) - static_cast<Key>(least);
            const Key down = span - up;
            above = up < above ? up : above;
            below = down < below ? down : below;
            outside += up > span ? 1 : 0;
        }
        if (outside == count) {
            return {0, 0, count};
        }
        return {static_cast<Signed>(static_cast<Key>(least) + above),
                static_cast<Signed>(static_cast<Key>(most) - below),
                static_cast<unsigned>(outside)};
    }

    // Gives up the emptier half of the range, for as long as few keys lie in it.
    void trim() {
        const unsigned allowed = all.exceptions + (count / 16);
        for (Range range = all; range.low < range.high;) {
            const Key half = static_cast<Key>(low_bits(
                bit_length(static_cast<Key>(range.high) - static_cast<Key>(range.low)) - 1));
            const auto top = static_cast<Signed>(static_cast<Key>(range.low) + half);
            const auto bottom = static_cast<Signed>(static_cast<Key>(range.high) - half);
            Key in_lower = 0;
            Key in_upper = 0;
            for (size_t index = 0; index < count; ++index) {
                in_lower +=
                    static_cast<Key>(keys[index]) - static_cast<Key>(range.low) <= half ? 1 : 0;
                in_upper +=
                    static_cast<Key>(keys[index]) - static_cast<Key>(bottom) <= half ? 1 : 0;
            }
            if (count - std::max(in_lower, in_upper) > allowed) {
                return;
            }
            range = in_lower >= in_upper ? within(range.low, top) : within(bottom, range.high);
            if (size_of(range) < bytes) {
                kept = range;
                bytes = size_of(range);
            }
        }
    }
};

// Writes words of 8 bits or more end to end. What one leaves for the next byte is all its own.
inline void append(const uint64_t *__restrict words, size_t count, unsigned width, uint8_t *out) {
    const auto put = [width](uint8_t *at, unsigned bit, uint64_t earlier, uint64_t word) {
        store(at + (bit / 8), (earlier >> (width - (bit % 8))) | (word << (bit % 8)));
    };
    size_t done = 0;
    // Four words of an even width end on a byte, so their shifts are the same each time.
    for (; width % 2 == 0 && done + 4 <= count; done += 4, out += width / 2) {
        store(out, words[done]);
        put(out, width, words[done], words[done + 1]);
        put(out, 2 * width, words[done + 1], words[done + 2]);
        put(out, 3 * width, words[done + 2], words[done + 3]);
    }
    uint64_t earlier = 0;
    for (unsigned bit = 0; done < count; earlier = words[done++], bit += width) {
        put(out, bit, earlier, words[done]);
    }
}

// Appends codes of `width` bits, which zeros follow up to a multiple of eight.
template <class Key>
inline uint8_t *pack(const Key *codes, unsigned count, unsigned width, uint8_t *out) {
    uint8_t *end = out + (((count * width) + 7) / 8);
    if (width == 64) {
        std::memcpy(out, codes, size_t{count} * sizeof(Key));
    }
    if (width == 0 || width == 64) {
        return end;
    }
    // Neighbours are joined into words first, in vectors, since the stream is serial.
    alignas(64) std::array<uint64_t, kBlock> words;
    size_t left = (size_t{count} + 7) / 8 * 8;
    if (2 * width <= 56) {
        left /= 2;
        for (size_t index = 0; index < left; ++index) {
            words[index] = codes[2 * index] | (uint64_t{codes[(2 * index) + 1]} << width);
        }
        width *= 2;
    } else {
        std::copy_n(codes, left, words.data());
    }
    alignas(64) std::array<uint64_t, kBlock / 4> pairs;
    uint64_t *from = words.data();
    uint64_t *to = pairs.data();
    for (int round = 0; round < 2 && 2 * width <= 56; ++round) {
        left /= 2;
        for (size_t index = 0; index < left; ++index) {
            to[index] = from[2 * index] | (from[(2 * index) + 1] << width);
        }
        width *= 2;
        std::swap(from, to);
    }
    append(from, left, width, out);
    return end;
}

} // namespace
} // namespace dk
