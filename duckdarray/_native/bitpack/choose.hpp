// What a sample says about a tile: its mapping, its fill, and whether it repeats itself.
// A poor choice costs only space. Every figure is an integer, so that all processors agree.
#pragma once

#include "bitpack/plan.hpp"

namespace dk {
namespace {

template <class Lane> class Chooser {
  public:
    Chooser(Header &given, const uint8_t *data) : header(given), lanes(data) {}

    void choose(uint8_t *dictionary) {
        const Header hinted = header;
        sample();
        nominate_fills();
        consider(Mapping::bits, 0, 0);
        if (header.kind == 'f') {
            if constexpr (sizeof(Lane) >= 4) {
                if (hinted.mapping == Mapping::affine) {
                    consider(Mapping::affine, hinted.origin, hinted.step);
                }
                consider_scales();
            }
            consider_folding();
        }
        consider_step();
        consider_dictionary(dictionary);
    }

  private:
    using Key = KeyOf<Lane>;
    using Signed = SignedOf<Lane>;
    static constexpr size_t kSample = 512;
    static constexpr size_t kExceptionBits = 16 + (8 * sizeof(Lane));

    Header &header;
    const uint8_t *lanes;
    Dictionary<Lane, 2 * kSample> seen;
    std::array<size_t, 2 * kSample> weights{};
    size_t total = 0;
    std::array<size_t, 4> fills{}; // numbers in `seen`
    size_t least_bits = std::numeric_limits<size_t>::max();

    [[nodiscard]] Lane at(size_t index) const { return lane_at<Lane>(header, lanes, index); }

    void add(Lane lane) {
        ++weights[seen.key(lane)];
        ++total;
    }

    [[nodiscard]] size_t commonest() const {
        return static_cast<size_t>(std::max_element(weights.data(), weights.data() + seen.size) -
                                   weights.data());
    }

    // One lane from each stretch. If nearly all are the same, also the first other lane in each.
    void sample() {
        const size_t stretches = std::min<size_t>(kSample, header.count);
        const size_t length = header.count / stretches;
        std::array<Lane, kSample> taken;
        for (size_t number = 0; number < stretches; ++number) {
            const size_t jitter = (((number * 0x9E3779B9) & 0xFFFFFFFF) * length) >> 32;
            taken[number] = at((number * header.count / stretches) + jitter);
        }
        for (size_t number = 0; number < stretches; ++number) {
            add(taken[number]);
        }
        const size_t usual = commonest();
        if (weights[usual] + 32 < stretches) {
            return;
        }
        const Lane stored =
            header.big_endian != 0 ? byte_swapped(seen.entries[usual]) : seen.entries[usual];
        for (size_t number = 0; number < stretches && total < stretches + 128; ++number) {
            const size_t stretch = number * 197 % stretches;
            const size_t stop = (stretch + 1) * header.count / stretches;
            size_t index = stretch * header.count / stretches;
            Lane differs = 0;
            for (size_t ahead = index; ahead < stop; ++ahead) {
                differs |= load<Lane>(lanes + (ahead * sizeof(Lane))) ^ stored;
            }
            if (differs != 0) {
                while (index + 1 < stop && at(index) == seen.entries[usual]) {
                    ++index;
                }
                add(at(index));
            }
        }
    }

    // Lanes in the order of their values.
    [[nodiscard]] Signed rank(Lane lane) const {
        const bool is_negative = header.kind == 'f' && (lane & kSignBit<Lane>) != 0;
        return static_cast<Signed>(is_negative ? ~Key{static_cast<Lane>(lane ^ kSignBit<Lane>)}
                                               : Bits<Lane>(header).key(lane));
    }

    // The commonest value; the extremes, where NaN, NaT and -9999 lie; and either zero.
    void nominate_fills() {
        fills.fill(commonest());
        for (size_t number = 0; number < seen.size; ++number) {
            const Lane lane = seen.entries[number];
            fills[1] = rank(lane) < rank(seen.entries[fills[1]]) ? number : fills[1];
            fills[2] = rank(lane) > rank(seen.entries[fills[2]]) ? number : fills[2];
            fills[3] =
                number != fills[0] && (lane | kSignBit<Lane>) == kSignBit<Lane> ? number : fills[3];
        }
    }

    [[nodiscard]] bool may_be_fill(size_t number) const {
        return std::find(fills.begin(), fills.end(), number) != fills.end();
    }

    // Adopts a mapping if the sample takes fewer bits with it. Returns whether it suits the sample.
    bool consider(Mapping mapping, uint64_t origin, uint64_t step) {
        Header trial = header;
        trial.mapping = mapping;
        trial.origin = origin;
        trial.step = step;
        std::array<Signed, 2 * kSample> keys;
        size_t misfits = 0;
        const size_t allowed = 4 + (seen.size / 16);
        const auto is_misfit = [&](size_t number) {
            return mapping != Mapping::bits && static_cast<Key>(keys[number]) == kMisfit<Lane>;
        };
        with_formula<Lane, true>(trial, [&](auto map) {
            for (size_t number = 0; number < seen.size && misfits <= allowed; ++number) {
                keys[number] = static_cast<Signed>(map.key(seen.entries[number]));
                misfits += is_misfit(number) ? 1 : 0;
            }
        });
        if (misfits > allowed) {
            return false;
        }
        bool suits = false;
        for (const size_t fill : fills) {
            Signed low = std::numeric_limits<Signed>::max();
            Signed high = std::numeric_limits<Signed>::min();
            size_t exceptions = 0;
            for (size_t number = 0; number < seen.size; ++number) {
                if (number != fill && is_misfit(number)) {
                    exceptions += weights[number];
                } else if (number != fill) {
                    low = std::min(low, keys[number]);
                    high = std::max(high, keys[number]);
                }
            }
            const size_t width =
                low < high ? bit_length(static_cast<Key>(high) - static_cast<Key>(low)) : 0;
            const size_t bits = ((total - weights[fill]) * width) + (exceptions * kExceptionBits);
            suits = suits || exceptions == 0;
            // Whole numbers win ties, since the engine computes with them as they are.
            if (bits < least_bits ||
                (bits == least_bits && mapping == Mapping::whole && header.mapping != mapping)) {
                least_bits = bits;
                header = trial;
                header.fill = seen.entries[fill];
            }
        }
        return suits;
    }

    bool consider_divisor(double divisor) {
        return consider(Mapping::divided, 0, bit_cast<uint64_t>(divisor)) ||
               consider(Mapping::affine, 0, bit_cast<uint64_t>(1 / divisor)) ||
               (sizeof(Lane) == 4 &&
                consider(Mapping::affine, 0,
                         bit_cast<uint64_t>(double{1 / static_cast<float>(divisor)})));
    }

    void consider_scales() {
        using Float = FloatOf<Lane>;
        if (consider(Mapping::whole, 0, 0)) {
            return;
        }
        // The place of the lowest set bit in any value: they may be multiples of a power of two.
        constexpr int mantissa = std::numeric_limits<Float>::digits - 1;
        constexpr int bias = std::numeric_limits<Float>::max_exponent - 1;
        int lowest = 0;
        for (size_t number = 0; number < seen.size; ++number) {
            const Lane magnitude = seen.entries[number] & ~kSignBit<Lane>;
            if (magnitude != 0) {
                const int zeros = __builtin_ctzll(magnitude | (Lane{1} << mantissa));
                lowest = std::min(lowest, static_cast<int>(magnitude >> mantissa) - bias -
                                              mantissa + zeros);
            }
        }
        if (lowest < 0 && lowest > -100) {
            consider(Mapping::affine, 0, bit_cast<uint64_t>(std::ldexp(1.0, lowest)));
        }
        for (const double levels : {255.0, 65535.0}) { // of images
            if (consider_divisor(levels)) {
                break;
            }
        }
        double power = 1;
        for (int digits = 0; digits < std::numeric_limits<Float>::digits10 + 3; ++digits) {
            power *= 10;
            if (consider_divisor(power)) {
                return;
            }
        }
    }

    void consider_folding() {
        Key any = kSignBit<Lane>;
        for (size_t number = 0; number < seen.size; ++number) {
            any |= may_be_fill(number) ? 0 : seen.entries[number];
        }
        if (seen.size >= kEnough) {
            consider(Mapping::folded, 0, static_cast<uint64_t>(__builtin_ctzll(any)));
        }
    }

    // With fewer distinct values, what they have in common may be chance.
    static constexpr size_t kEnough = 16;

    void consider_step() {
        const Bits<Lane> bits(header);
        Key step = 0;
        const Lane *first = nullptr;
        for (size_t number = 0; number < seen.size && step != 1; ++number) {
            if (!may_be_fill(number)) {
                first = first != nullptr ? first : &seen.entries[number];
                const Key distance = bits.key(seen.entries[number]) - bits.key(*first);
                step = std::gcd(step, static_cast<Signed>(distance) < 0 ? -distance : distance);
            }
        }
        if (step > 1 && seen.size >= kEnough) {
            consider(Mapping::linear, bits.key(*first), step);
        }
    }

    void consider_dictionary(uint8_t *dictionary) {
        // Chao's estimate of the distinct values, from how many were seen once and twice.
        const auto once = static_cast<size_t>(std::count(weights.begin(), weights.end(), 1));
        const auto twice = static_cast<size_t>(std::count(weights.begin(), weights.end(), 2));
        const size_t distinct = seen.size + (once * once / (2 * (twice + 1)));
        const size_t bits = ((total - weights[fills[0]]) * bit_length(distinct)) +
                            (total * distinct * 8 * sizeof(Lane) / header.count);
        if (sizeof(Lane) == 1 || 2 * distinct > kMostEntries || 4 * bits >= 3 * least_bits ||
            bits + (total / 4) > least_bits) {
            return;
        }
        header.mapping = Mapping::dictionary;
        header.fill = seen.entries[fills[0]];
        header.origin = 0;
        header.step = seen.size;
        // In order, so that a block of like values has like keys.
        std::sort(seen.entries.data(), seen.entries.data() + seen.size,
                  [&](Lane one, Lane two) { return rank(one) < rank(two); });
        std::memcpy(dictionary, seen.entries.data(), seen.size * sizeof(Lane));
    }
};

inline void choose(Header &header, const uint8_t *lanes, uint8_t *dictionary) {
    with_lane(header.lane_bytes,
              [&](auto type) { Chooser<decltype(type)>(header, lanes).choose(dictionary); });
}

template <class Step> bool have_same_steps(Step step, size_t one, size_t other, size_t length) {
    size_t same = 0;
    while (same < length && step(one + same) == step(other + same)) {
        ++same;
    }
    return same == length;
}

// Tells whether the differences that start at or after `place` occur within `reach` before it.
template <class Lane>
bool occurs_before(const uint8_t *lanes, size_t count, size_t place, size_t reach) {
    constexpr size_t kStretch = 128;
    const auto step = [lanes](size_t index) {
        return static_cast<Lane>(load<Lane>(lanes + ((index + 1) * sizeof(Lane))) -
                                 load<Lane>(lanes + (index * sizeof(Lane))));
    };
    while (place + 1 < count && step(place) == 0) {
        ++place;
    }
    // Long enough that it cannot match by chance.
    size_t length = 0;
    for (size_t changes = 0; changes < 24 || length < 64; ++length) {
        if (place + length + 1 >= count) {
            return false;
        }
        changes += step(place + length) != 0 ? 1 : 0;
    }
    // Two unlike steps rule out most places. Two like ones would match all along a ramp.
    size_t lead = 0;
    while (lead + 2 < length && step(place + lead) == step(place + lead + 1)) {
        ++lead;
    }
    const auto may_match = [step, lead, first = step(place + lead),
                            second = step(place + lead + 1)](size_t index) {
        return static_cast<Lane>(static_cast<Lane>(step(index + lead) == first ? 1 : 0) &
                                 static_cast<Lane>(step(index + lead + 1) == second ? 1 : 0));
    };
    for (size_t stop = place; stop >= kStretch && place - stop < reach; stop -= kStretch) {
        Lane any = 0;
        for (size_t index = stop - kStretch; index < stop; ++index) {
            any |= may_match(index);
        }
        for (size_t index = stop - kStretch; index < stop && any != 0; ++index) {
            if (may_match(index) != 0 && have_same_steps(step, index, place, length)) {
                return true;
            }
        }
    }
    return false;
}

inline bool repeats(const Header &header, const uint8_t *lanes) {
    return with_lane(header.lane_bytes, [&](auto type) {
        unsigned misses = 0;
        for (const size_t sixteenth : {13, 7, 10, 15}) {
            // As far back as LZ4 looks, until a miss makes that unlikely to pay.
            const size_t reach = misses == 0 ? 1 << 16 : 1 << 14;
            const size_t place = header.count * sixteenth / 16;
            misses += occurs_before<decltype(type)>(lanes, header.count, place, reach) ? 0 : 1;
            if (misses == 2) {
                return false;
            }
        }
        return true;
    });
}

} // namespace
} // namespace dk
