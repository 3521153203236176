// Sums of strips, and work on a tile's codes. Floats add up in one order on every processor.
#pragma once

#include "bitpack/decode.hpp"

namespace dk {
namespace {

using Doubles = double __attribute__((vector_size(32)));
using Singles = float __attribute__((vector_size(32)));

template <class T> inline void widen(const T *values, Doubles &out) {
    if constexpr (std::is_same_v<T, double>) {
        std::memcpy(&out, values, sizeof out);
#if DK_LEVEL > 0
    } else if constexpr (std::is_same_v<T, float>) {
        out = _mm256_cvtps_pd(_mm_loadu_ps(values));
#endif
    } else {
        out = Doubles{static_cast<double>(values[0]), static_cast<double>(values[1]),
                      static_cast<double>(values[2]), static_cast<double>(values[3])};
    }
}

// `add(place, sums)` adds a vector of terms, and `term(place)` gives one of the last few.
template <class Vector, class Add, class Term>
inline double sum_vectors(size_t count, Add add, Term term) {
    constexpr size_t kLanes = sizeof(Vector) / sizeof(Vector{}[0]);
    Vector one{};
    Vector two{};
    Vector three{};
    Vector four{};
    size_t done = 0;
    for (; done + (4 * kLanes) <= count; done += 4 * kLanes) {
        add(done, one);
        add(done + kLanes, two);
        add(done + (2 * kLanes), three);
        add(done + (3 * kLanes), four);
    }
    for (; done + kLanes <= count; done += kLanes) {
        add(done, one);
    }
    one = (one + two) + (three + four);
    double total = 0;
    for (size_t lane = 0; lane < kLanes; lane += 4) {
        total += (double{one[lane]} + one[lane + 1]) + (double{one[lane + 2]} + one[lane + 3]);
    }
    for (; done < count; ++done) {
        total += term(done);
    }
    return total;
}

inline double sum_reals(Number type, const uint8_t *bytes, size_t count) {
    double total = 0;
    with_number(type, [&](auto sample) {
        const auto *values = reinterpret_cast<const decltype(sample) *>(bytes);
        const auto add = [&](size_t place, Doubles &sums) {
            Doubles some;
            widen(values + place, some);
            sums += some;
        };
        total = sum_vectors<Doubles>(
            count, add, [&](size_t place) { return static_cast<double>(values[place]); });
    });
    return total;
}

inline uint64_t sum_integers(Number type, const uint8_t *bytes, size_t count) {
    uint64_t total = 0;
    with_number(type, [&](auto sample) {
        using T = decltype(sample);
        if constexpr (!std::is_floating_point_v<T>) { // a strip of short ones adds up in few bits
            using Sum = std::conditional_t<std::is_same_v<T, Truth>, uint16_t,
                                           std::conditional_t<sizeof(T) <= 2, int32_t, uint64_t>>;
            const auto *values = reinterpret_cast<const T *>(bytes);
            Sum sum = 0;
            for (size_t place = 0; place < count; ++place) {
                sum += static_cast<Sum>(values[place]);
            }
            total = static_cast<uint64_t>(sum);
        }
    });
    return total;
}

inline std::array<double, 2> sum_distances(Number type, const uint8_t *bytes, size_t count,
                                           double from) {
    std::array<double, 2> totals{};
    with_number(type, [&](auto sample) {
        const auto *values = reinterpret_cast<const decltype(sample) *>(bytes);
        const auto sum = [&](auto power) {
            const auto add = [&](size_t place, Doubles &sums) {
                Doubles some;
                widen(values + place, some);
                some -= from;
                sums += power ? some * some : some;
            };
            return sum_vectors<Doubles>(count, add, [&](size_t place) {
                const double distance = static_cast<double>(values[place]) - from;
                return power ? distance * distance : distance;
            });
        };
        totals = {sum(std::false_type{}), sum(std::true_type{})};
    });
    return totals;
}

template <class T, class Vector>
inline double dot_of(const uint8_t *one, const uint8_t *other, size_t count) {
    const auto add = [&](size_t place, Vector &sums) {
        Vector mine;
        Vector theirs;
        std::memcpy(&mine, one + (place * sizeof(T)), sizeof mine);
        std::memcpy(&theirs, other + (place * sizeof(T)), sizeof theirs);
        sums += mine * theirs;
    };
    return sum_vectors<Vector>(count, add, [&](size_t place) {
        return load<T>(one + (place * sizeof(T))) * load<T>(other + (place * sizeof(T)));
    });
}

inline double dot(unsigned size, const uint8_t *one, const uint8_t *other, size_t count) {
    return size == 4 ? dot_of<float, Singles>(one, other, count)
                     : dot_of<double, Doubles>(one, other, count);
}

template <class T, class Sum, class Term>
inline void add_each(const T *__restrict values, size_t count, Sum *__restrict sums, Term term) {
    for (size_t place = 0; place < count; ++place) {
        sums[place] += term(static_cast<Sum>(values[place]));
    }
}

inline void add_reals(Number type, const uint8_t *bytes, size_t count, const double *weight,
                      double *sums) {
    with_number(type, [&](auto sample) {
        const auto *values = reinterpret_cast<const decltype(sample) *>(bytes);
        if (weight == nullptr) {
            add_each(values, count, sums, [](double value) { return value; });
        } else if constexpr (std::is_floating_point_v<decltype(sample)>) {
            add_each(values, count, sums,
                     [factor = *weight](double value) { return factor * value; });
        }
    });
}

inline void add_integers(Number type, const uint8_t *bytes, size_t count, uint64_t *sums) {
    with_number(type, [&](auto sample) {
        if constexpr (!std::is_floating_point_v<decltype(sample)>) {
            add_each(reinterpret_cast<const decltype(sample) *>(bytes), count, sums,
                     [](uint64_t value) { return value; });
        }
    });
}

// The number that a lane of a tile of whole numbers is.
template <class Lane> inline uint64_t whole_of(const Header &header, Lane lane) {
    KeyOf<Lane> key = Bits<Lane>(header).key(lane);
    if constexpr (sizeof(Lane) >= 4) {
        key =
            header.mapping == Mapping::whole ? Scaled<Lane, Mapping::whole>(header).key(lane) : key;
    }
    return static_cast<uint64_t>(int64_t{static_cast<SignedOf<Lane>>(key)});
}

template <class Lane> bool sum_block(const Packed &tile, size_t number, uint64_t &total) {
    const unsigned lanes = tile.lanes_in(number);
    const int64_t start = tile.start(number);
    unsigned coded = 0;
    if (start >= 0) {
        const Block block(tile.bodies + start, sizeof(Lane));
        if (block.form == Form::runs || block.width > 22) {
            return false;
        }
        coded = block.coded(lanes);
        uint32_t sum = 0;
        if (block.width == 8) {
            sum = std::accumulate(block.codes, block.codes + coded, sum);
        } else if (block.width > 0) {
            alignas(64) std::array<uint32_t, kBlock + kSpare> codes;
            unpack(block.codes, tile.end, coded, block.width, codes.data());
            sum = std::accumulate(codes.data(), codes.data() + coded, sum);
        }
        total += sum + (block.base * (coded - block.exceptions));
        for (size_t other = 0; other < block.exceptions; ++other) {
            total += whole_of(tile.header, load<Lane>(block.values + (other * sizeof(Lane))));
        }
    }
    total += whole_of(tile.header, static_cast<Lane>(tile.header.fill)) * (lanes - coded);
    return true;
}

inline bool sum_codes(const Packed &tile, size_t first, size_t stop, uint64_t &total) {
    return with_lane(tile.header.lane_bytes, [&](auto type) {
        total = 0;
        for (size_t number = first; number < stop; ++number) {
            if (!sum_block<decltype(type)>(tile, number, total)) {
                return false;
            }
        }
        return true;
    });
}

// Gives each lane's place among the values that the tile can hold. The fill's is kMostEntries.
template <class Lane> struct AsPlaces {
    using Out = uint16_t;

    struct Map {
        using Key = uint32_t;
        Key low;
        [[nodiscard]] Out lane(Key key) const { return static_cast<Out>(key - low); }
    };

    static Out of(const Header &header, Lane lane) {
        return lane == static_cast<Lane>(header.fill)
                   ? Out{kMostEntries}
                   : static_cast<Out>(whole_of(header, lane) - static_cast<uint64_t>(header.low));
    }

    template <class Work> static void with_mapping(const Packed &tile, const Block &, Work &&work) {
        const bool is_listed = tile.header.mapping == Mapping::dictionary;
        work(Map{is_listed ? 0 : static_cast<uint32_t>(tile.header.low)});
    }
};

inline bool look_up(const Packed &tile, size_t first, size_t count, const uint8_t *results,
                    unsigned size, uint8_t *out) {
    for (size_t number = first / kBlock; number * kBlock < first + count; ++number) {
        if (const int64_t start = tile.start(number);
            start >= 0 && tile.header.mapping == Mapping::dictionary) {
            if (const Block block(tile.bodies + start, tile.header.lane_bytes);
                block.own_bits || block.exceptions > 0) {
                return false;
            }
        }
    }
    alignas(64) std::array<uint16_t, kStrip> places;
    with_lane(tile.header.lane_bytes, [&](auto type) {
        using Lane = decltype(type);
        decode_range<Lane, AsPlaces<Lane>>(tile, first, count,
                                           reinterpret_cast<uint8_t *>(places.data()));
    });
    with_lane(size, [=, places = places.data()](auto type) {
        for (size_t index = 0; index < count; ++index) {
            const size_t place = std::min<size_t>(places[index], kMostEntries);
            store(out + (index * sizeof type),
                  load<decltype(type)>(results + (place * sizeof type)));
        }
    });
    return true;
}

inline void count_bytes(const uint8_t *bytes, size_t count, uint64_t *counts) {
    // Neighbours are often equal, and with one table each would wait for the one before.
    std::array<std::array<uint64_t, 256>, 4> tables{};
    size_t done = 0;
    for (; done + 8 <= count; done += 8) {
        if (load<uint64_t>(bytes + done) == 0) {
            counts[0] += 8;
            continue;
        }
        for (size_t index = 0; index < 8; ++index) {
            ++tables[index % 4][bytes[done + index]];
        }
    }
    for (; done < count; ++done) {
        ++counts[bytes[done]];
    }
    for (size_t value = 0; value < 256; ++value) {
        counts[value] += tables[0][value] + tables[1][value] + tables[2][value] + tables[3][value];
    }
}

} // namespace
} // namespace dk
