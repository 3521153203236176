// From a lane's bits to an integer key and back. A lane fits if it comes back the same.
#pragma once

#include "bitpack/simd.hpp"

namespace dk {
namespace {

// Lanes are unsigned integers, whatever they mean. Keys wrap, and are compared as signed.
template <class Lane> using KeyOf = std::conditional_t<sizeof(Lane) == 8, uint64_t, uint32_t>;
template <class Lane> using SignedOf = std::make_signed_t<KeyOf<Lane>>;
template <class Lane> using FloatOf = std::conditional_t<sizeof(Lane) == 8, double, float>;
template <class Lane>
constexpr Lane kSignBit = static_cast<Lane>(Lane{1} << ((8 * sizeof(Lane)) - 1));

// The key of a lane that does not fit.
template <class Lane> constexpr KeyOf<Lane> kMisfit = kSignBit<KeyOf<Lane>>;

template <class Lane> struct Bits {
    using Key = KeyOf<Lane>;
    Lane bias; // extends the sign of a short integer

    explicit Bits(const Header &header) : bias(header.kind == 'i' ? kSignBit<Lane> : 0) {}
    [[nodiscard]] Lane lane(Key key) const { return static_cast<Lane>(key); }
    [[nodiscard]] Key key(Lane lane) const { return Key{static_cast<Lane>(lane + bias)} - bias; }
};

// Multiples of a step. That covers trailing zero bits too, in integers and in floats.
template <class Lane> struct Linear {
    using Key = KeyOf<Lane>;
    Bits<Lane> bits;
    Key origin, step;
    unsigned shift = 0;
    Key inverse = 1;

    explicit Linear(const Header &header)
        : bits(header), origin(static_cast<Key>(header.origin)),
          step(static_cast<Key>(header.step)) {}
    [[nodiscard]] Lane lane(Key key) const { return static_cast<Lane>(origin + (key * step)); }

    // An exact division is a shift, and a product with the inverse of the odd part.
    void prepare() {
        shift = step != 0 ? static_cast<unsigned>(__builtin_ctzll(step)) : 0;
        for (int round = 0; round < 6; ++round) {
            inverse *= 2 - ((step >> shift) * inverse);
        }
    }
    [[nodiscard]] Key key(Lane value) const {
        const Key found =
            static_cast<Key>(static_cast<SignedOf<Lane>>(bits.key(value) - origin) >> shift) *
            inverse;
        return lane(found) == value ? found : kMisfit<Lane>;
    }
};

// Floats of both signs: the magnitude without its trailing zeros, and then the sign.
template <class Lane> struct Folded {
    using Key = KeyOf<Lane>;
    static constexpr Key kZero = kMisfit<Lane> + 1;
    static constexpr unsigned kSign = (8 * sizeof(Lane)) - 1;
    unsigned shift;

    explicit Folded(const Header &header) : shift(static_cast<unsigned>(header.step)) {}
    [[nodiscard]] Lane lane(Key key) const {
        key -= kZero;
        return static_cast<Lane>((key >> 1 << shift) | (key << kSign));
    }
    [[nodiscard]] Key key(Lane value) const {
        const Key magnitude = value & static_cast<Lane>(~kSignBit<Lane>);
        const Key found = ((magnitude >> shift << 1) | (value >> kSign)) + kZero;
        return lane(found) == value ? found : kMisfit<Lane>;
    }
};

// Floats that are a whole number, or follow from one by a division or by a scale and an offset.
//
// Adding 1.5 * 2^mantissa rounds a float, and leaves the integer in its low bits. Unlike a cast,
// that is defined for every value and is vectorised everywhere.
template <class Lane, Mapping kind> struct Scaled {
    using Key = KeyOf<Lane>;
    using Float = FloatOf<Lane>;
    static constexpr Key kRange = Key{1} << (std::numeric_limits<Float>::digits - 2);
    static constexpr auto kRounder = static_cast<Float>(3 * kRange);
    double offset, scale;

    explicit Scaled(const Header &header)
        : offset(bit_cast<double>(header.origin)), scale(bit_cast<double>(header.step)) {}
    [[nodiscard]] Lane lane(Key key) const {
        Float value = bit_cast<Float>(key + bit_cast<Key>(kRounder)) - kRounder;
        if constexpr (kind == Mapping::divided) {
            value /= static_cast<Float>(scale);
        } else if constexpr (kind == Mapping::affine) {
            value = static_cast<Float>((value * scale) + offset);
        }
        return bit_cast<Lane>(value);
    }
    [[nodiscard]] Key key(Lane bits) const {
        auto value = bit_cast<Float>(bits);
        if constexpr (kind == Mapping::divided) {
            value *= static_cast<Float>(scale);
        } else if constexpr (kind == Mapping::affine) {
            value = static_cast<Float>((value - offset) * (1 / scale));
        }
        const Key found = bit_cast<Key>(value + kRounder) - bit_cast<Key>(kRounder);
        const int fits =
            static_cast<int>(found + kRange < 2 * kRange) & static_cast<int>(lane(found) == bits);
        return fits != 0 ? found : kMisfit<Lane>;
    }
};

template <class Lane> struct Lookup {
    using Key = KeyOf<Lane>;
    const uint8_t *entries;
    Key last;

    Lookup(const Header &header, const uint8_t *dictionary)
        : entries(dictionary), last(static_cast<Key>(header.step - 1)) {}
    [[nodiscard]] Key place(Key key) const { return key < last ? key : last; }
    [[nodiscard]] Lane entry(size_t number) const {
        return load<Lane>(entries + (number * sizeof(Lane)));
    }
    [[nodiscard]] Lane lane(Key key) const { return entry(place(key)); }
};

// Distinct lanes, numbered in the order that they came. It takes new ones until it is full.
template <class Lane, size_t capacity = kMostEntries> class Dictionary {
  public:
    using Key = KeyOf<Lane>;
    std::array<Lane, capacity> entries{};
    size_t size = 0;

    Key key(Lane lane) {
        size_t slot = slot_for(lane);
        for (; slots[slot] != 0; slot = (slot + 1) % slots.size()) {
            if (entries[slots[slot] - 1U] == lane) {
                return slots[slot] - 1U;
            }
        }
        if (size == capacity) {
            return kMisfit<Lane>;
        }
        return add(lane, slot);
    }

    // For a block. Most lanes are in their first slot. Finding those takes no branch, and no store
    // whose address waits for a load.
    void keys(const Lane *lanes, size_t count, SignedOf<Lane> *out) {
        std::array<uint16_t, kBlock> first;
        for (size_t index = 0; index < count; ++index) {
            first[index] = static_cast<uint16_t>(slot_for(lanes[index]));
        }
        std::array<uint8_t, kBlock> missed{};
#pragma GCC unroll 4
        for (size_t index = 0; index < count; ++index) {
            const unsigned found = slots[first[index]] - 1U;
            out[index] = static_cast<SignedOf<Lane>>(found % capacity);
            missed[index] = static_cast<uint8_t>(found >= capacity) |
                            static_cast<uint8_t>(entries[found % capacity] != lanes[index]);
        }
        for (size_t start = 0; start < count; start += 64) {
            for (uint64_t left = gather_flags(&missed[start]); left != 0; left &= left - 1) {
                const size_t index = start + static_cast<size_t>(__builtin_ctzll(left));
                out[index] = static_cast<SignedOf<Lane>>(key(lanes[index]));
            }
        }
    }

  private:
    static constexpr unsigned kBits = __builtin_ctzll(4 * capacity);
    std::array<uint16_t, 4 * capacity> slots{};

    static size_t slot_for(Lane lane) { return (lane * 0x9E3779B97F4A7C15ULL) >> (64 - kBits); }

    Key add(Lane lane, size_t slot) {
        entries[size] = lane;
        slots[slot] = static_cast<uint16_t>(++size);
        return static_cast<Key>(size - 1);
    }
};

// Calls `work` with the header's mapping, which is not the dictionary. Keys need `prepared`.
template <class Lane, bool prepared, class Work>
inline void with_formula(const Header &header, Work &&work) {
    if constexpr (sizeof(Lane) >= 4) {
        if (header.mapping == Mapping::whole) {
            return work(Scaled<Lane, Mapping::whole>(header));
        }
        if (header.mapping == Mapping::divided) {
            return work(Scaled<Lane, Mapping::divided>(header));
        }
        if (header.mapping == Mapping::affine) {
            return work(Scaled<Lane, Mapping::affine>(header));
        }
    }
    if (header.mapping == Mapping::folded) {
        return work(Folded<Lane>(header));
    }
    if (header.mapping == Mapping::linear) {
        Linear<Lane> linear(header);
        if constexpr (prepared) {
            linear.prepare();
        }
        return work(linear);
    }
    return work(Bits<Lane>(header));
}

// Calls `work` with a value of the unsigned type that has `size` bytes.
template <class Work> inline auto with_lane(unsigned size, Work &&work) {
    switch (size) {
    case 1:
        return work(uint8_t{});
    case 2:
        return work(uint16_t{});
    case 4:
        return work(uint32_t{});
    default:
        return work(uint64_t{});
    }
}

template <class Lane>
inline Lane lane_at(const Header &header, const uint8_t *lanes, size_t index) {
    const auto lane = load<Lane>(lanes + (index * sizeof(Lane)));
    return header.big_endian != 0 ? byte_swapped(lane) : lane;
}

} // namespace
} // namespace dk
