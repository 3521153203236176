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
struct KeyRange {
    int64_t low, high;
    unsigned exceptions;

    [[nodiscard]] unsigned width() const {
        return width_of(static_cast<uint64_t>(high) - static_cast<uint64_t>(low));
    }
};

// A block's keys, as distances from an origin. The first key repeats up to a whole vector.
template <class Signed> struct Keys {
    using Key = std::make_unsigned_t<Signed>;
    static constexpr size_t kVector = 16;

    alignas(64) std::array<Signed, kBlock + kSpare> values;
    size_t count = 0;
    size_t padded = 0;
    int64_t origin = 0;

    void pad(size_t number) {
        count = number;
        padded = (number + kVector - 1) / kVector * kVector;
        std::fill_n(&values[number], kVector, values[0]);
    }

    [[nodiscard]] Key own(int64_t key) const {
        return static_cast<Key>(static_cast<uint64_t>(key) - static_cast<uint64_t>(origin));
    }

    [[nodiscard]] KeyRange everything() const {
        Signed low = std::numeric_limits<Signed>::max();
        Signed high = std::numeric_limits<Signed>::min();
        for (size_t index = 0; index < padded / kVector * kVector; ++index) {
            low = values[index] < low ? values[index] : low;
            high = values[index] > high ? values[index] : high;
        }
        return {origin + low, origin + high, 0};
    }

    // How many keys lie at most `span` above `one`, and above `other`.
    [[nodiscard]] std::array<size_t, 2> count_from(Key one, Key other, Key span) const {
        Key first = 0;
        Key second = 0;
        for (size_t index = 0; index < padded / kVector * kVector; ++index) {
            first += static_cast<Key>(values[index]) - one <= span ? 1 : 0;
            second += static_cast<Key>(values[index]) - other <= span ? 1 : 0;
        }
        const auto padding = [&](Key from) {
            return static_cast<Key>(values[0]) - from <= span ? padded - count : 0;
        };
        return {first - padding(one), second - padding(other)};
    }

    [[nodiscard]] KeyRange within(int64_t least, int64_t most) const {
        // As distances from the two ends, the keys outside are the largest, and need no branch.
        const Key from = own(least);
        const Key span = own(most) - from;
        Key above = ~Key{0};
        Key below = ~Key{0};
        Key outside = 0;
        for (size_t index = 0; index < padded / kVector * kVector; ++index) {
            const Key up = static_cast<Key>(values[index]) - from;
            const Key down = span - up;
            above = up < above ? up : above;
            below = down < below ? down : below;
            outside += up > span ? 1 : 0;
        }
        outside -= static_cast<Key>(values[0]) - from > span ? static_cast<Key>(padded - count) : 0;
        if (outside == count) {
            return {0, 0, static_cast<unsigned>(count)};
        }
        return {static_cast<int64_t>(static_cast<uint64_t>(least) + above),
                static_cast<int64_t>(static_cast<uint64_t>(most) - below),
                static_cast<unsigned>(outside)};
    }
};

template <class Lane> struct Plan {
    using Signed = SignedOf<Lane>;
    static constexpr Signed kLeast = std::numeric_limits<Signed>::min();
    static constexpr size_t kImpossible = 1 << 20;

    unsigned count = 0;
    bool own_bits = false;
    KeyRange all{};  // of every key that fits
    KeyRange kept{}; // without the outliers
    size_t bytes = kImpossible;

    template <class Map> void make(Map &map, const Lane *lanes, unsigned number) {
        count = number;
        own_bits = std::is_same_v<std::remove_const_t<Map>, Bits<Lane>>;
        Signed *__restrict out = keys.values.data();
        // Only a dictionary must not see the lanes past the end, which may be anything.
        if constexpr (std::is_same_v<Map, Dictionary<Lane>>) {
            map.keys(lanes, number, out);
        } else {
            const Map own = map;
            for (size_t index = 0; index < (size_t{number} + 7) / 8 * 8; ++index) {
                out[index] = static_cast<Signed>(own.key(lanes[index]));
            }
        }
        keys.pad(number);
        is_short = shorten();
        with_keys([&](const auto &own) {
            all = own.everything();
            if (all.low == kLeast && !own_bits) {
                all = own.within(int64_t{kLeast} + 1, std::numeric_limits<Signed>::max());
            }
            kept = all;
            bytes = size_of(all);
            trim(own);
        });
    }

    template <class Work> void with_keys(Work &&work) {
        if constexpr (sizeof(Lane) == 8) {
            if (is_short) {
                return work(shorts);
            }
        }
        return work(keys);
    }

  private:
    Keys<Signed> keys;
    // Wide keys that lie close together, since vectors hold twice as many and compare them sooner.
    std::conditional_t<sizeof(Lane) == 8, Keys<int32_t>, char> shorts;
    bool is_short = false;

    bool shorten() {
        if constexpr (sizeof(Lane) == 8) {
            constexpr int64_t kReach = 1 << 30;
            const int64_t first = keys.values[0];
            if (first < kLeast + (2 * kReach) || first > -(kLeast + (2 * kReach))) {
                return false;
            }
            const int64_t *__restrict from = keys.values.data();
            int32_t *__restrict to = shorts.values.data();
            uint64_t far = 0;
            for (size_t index = 0, stop = keys.padded / 16 * 16; index < stop; ++index) {
                const uint64_t distance =
                    static_cast<uint64_t>(from[index]) - static_cast<uint64_t>(first);
                to[index] = static_cast<int32_t>(distance);
                far |= distance + kReach;
            }
            shorts.count = count;
            shorts.padded = keys.padded;
            shorts.origin = first;
            return far < 2 * kReach;
        }
        return false;
    }

    [[nodiscard]] size_t size_of(const KeyRange &range) const {
        if (range.exceptions > kMostExceptions) {
            return kImpossible;
        }
        return 3 + signed_bytes(range.low) + (range.exceptions * (2 + sizeof(Lane))) +
               (((count * range.width()) + 7) / 8);
    }

    // Gives up the emptier half of the range, for as long as few keys lie in it.
    template <class Own> void trim(const Own &own) {
        using Key = typename Own::Key;
        const unsigned allowed = all.exceptions + (count / 16);
        for (KeyRange range = all; range.low < range.high;) {
            const auto low = static_cast<uint64_t>(range.low);
            const auto high = static_cast<uint64_t>(range.high);
            const uint64_t half = low_bits(bit_length(high - low) - 1);
            const auto bottom = static_cast<int64_t>(high - half);
            const auto [in_lower, in_upper] =
                own.count_from(own.own(range.low), own.own(bottom), static_cast<Key>(half));
            if (count - std::max(in_lower, in_upper) > allowed) {
                return;
            }
            range = in_lower >= in_upper ? own.within(range.low, static_cast<int64_t>(low + half))
                                         : own.within(bottom, range.high);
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
