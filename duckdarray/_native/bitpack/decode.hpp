// Reading any range of a tile, or single lanes.
#pragma once

#include "bitpack/kernels.hpp"
#include "bitpack/mappings.hpp"
#include "bitpack/simd.hpp"

namespace dk {
namespace {

// Gives lanes as they are.
template <class Lane> struct AsLanes {
    using Out = Lane;

    static Out of(const Header &, Lane lane) { return lane; }

    template <class Work>
    static void with_mapping(const Packed &tile, const Block &block, Work &&work) {
        if (block.own_bits) {
            work(Bits<Lane>(tile.header));
        } else if (tile.header.mapping == Mapping::dictionary) {
            work(Lookup<Lane>(tile.header, tile.dictionary));
        } else {
            with_formula<Lane, false>(tile.header, work);
        }
    }
};

// Gives whole numbers as short integers. In such a tile, each key is its number.
template <class Lane, class Short> struct AsWhole {
    using Out = Short;

    static Out of(const Header &header, Lane lane) {
        if constexpr (sizeof(Lane) >= 4) {
            if (header.mapping == Mapping::whole) {
                return static_cast<Out>(Scaled<Lane, Mapping::whole>(header).key(lane));
            }
        }
        return static_cast<Out>(lane);
    }

    template <class Work> static void with_mapping(const Packed &tile, const Block &, Work &&work) {
        work(Bits<Short>(tile.header));
    }
};

// With `roomy`, both sides have room for whole strides, which spares the loop a slow remainder.
constexpr unsigned kStride = 32;

template <bool roomy, class Map, class Code>
inline void convert(const Map map, uint64_t base, const Code *__restrict codes, unsigned count,
                    uint8_t *__restrict out) {
    using Key = typename Map::Key;
    const auto some = [&](size_t start, size_t length) {
        for (size_t index = start; index < start + length; ++index) {
            const auto lane = map.lane(static_cast<Key>(static_cast<Key>(base) + codes[index]));
            store(out + (index * sizeof lane), lane);
        }
    };
    size_t done = 0;
    for (; roomy ? done < count : done + kStride <= count; done += kStride) {
        some(done, kStride);
    }
    if (done < count) {
        some(done, count - done);
    }
}

// Loads from a dictionary are not vectorised, so all else is done for a stride beforehand.
template <bool roomy, class Lane, class Code>
inline void convert(const Lookup<Lane> map, uint64_t base, const Code *__restrict codes,
                    unsigned count, uint8_t *__restrict out) {
    size_t done = 0;
    for (; roomy ? done < count : done + kStride <= count; done += kStride) {
        std::array<KeyOf<Lane>, kStride> places;
        for (size_t index = 0; index < kStride; ++index) {
            places[index] = map.place(static_cast<KeyOf<Lane>>(base + codes[done + index]));
        }
#pragma GCC unroll 32
        for (size_t index = 0; index < kStride; ++index) {
            store(out + ((done + index) * sizeof(Lane)), map.entry(places[index]));
        }
    }
    for (; done < count; ++done) {
        store(out + (done * sizeof(Lane)), map.lane(static_cast<KeyOf<Lane>>(base + codes[done])));
    }
}

// Writes the values that codes `first` to `stop` of a block stand for.
template <class Lane, class As, bool roomy>
void decode_codes(const Packed &tile, const Block &block, unsigned first, unsigned stop,
                  uint8_t *out) {
    const unsigned count = stop - first;
    const auto finish = [&](const auto *codes) {
        As::with_mapping(tile, block,
                         [&](auto map) { convert<roomy>(map, block.base, codes, count, out); });
    };
    if (block.width == 8 && tile.end - block.codes >= stop + kStride) {
        finish(block.codes + first);
    } else if (block.width <= 32) {
        alignas(64) std::array<uint32_t, kBlock + kSpare + kStride> codes;
        const unsigned skipped = first % 8; // eight codes are a whole number of bytes
        unpack(block.codes + (size_t{first / 8} * block.width), tile.end, count + skipped,
               block.width, codes.data());
        std::fill_n(&codes[skipped + count], roomy ? kStride : 0, 0);
        finish(codes.data() + skipped);
    } else if constexpr (sizeof(Lane) == 8) {
        alignas(64) std::array<uint64_t, kBlock + kSpare + kStride> codes;
        const unsigned skipped = first % 8;
        unpack_wide(block.codes + (size_t{first / 8} * block.width), tile.end, count + skipped,
                    block.width, codes.data());
        std::fill_n(&codes[skipped + count], roomy ? kStride : 0, 0);
        finish(codes.data() + skipped);
    }
    for (size_t number = 0; number < block.exceptions; ++number) {
        if (const unsigned place = block.place(number) - first; place < count) {
            const auto value =
                As::of(tile.header, load<Lane>(block.values + (number * sizeof(Lane))));
            store(out + (place * sizeof value), value);
        }
    }
}

template <class Out> inline void repeat(Out value, size_t count, uint8_t *out) {
    typedef Out Line __attribute__((vector_size(32))); // NOLINT(modernize-use-using): GCC needs it
    const Line line = Line{} + value;
    size_t done = 0;
#pragma GCC unroll 8
    for (; done + sizeof line <= count * sizeof value; done += sizeof line) {
        std::memcpy(out + done, &line, sizeof line);
    }
    for (; done < count * sizeof value; done += sizeof value) {
        store(out + done, value);
    }
}

// Writes all of a full block whose mask leaves the fill out. Groups of fills cost only a store.
template <class Lane, class As>
void decode_sparse(const Packed &tile, const Block &block, uint8_t *__restrict out) {
    using Out = typename As::Out;
    const Mask mask = block.mask;
    const unsigned count = mask.rank(64);
    alignas(64) std::array<Out, kBlock + kStride> values;
    decode_codes<Lane, As, true>(tile, block, 0, count, reinterpret_cast<uint8_t *>(values.data()));
    const Out fill = As::of(tile.header, static_cast<Lane>(tile.header.fill));
    if (~(mask.full | mask.mixed) != 0) {
        repeat(fill, kBlock, out);
    }
    std::fill_n(&values[count], 8, Out{0});
    const Out *from = values.data();
    const uint8_t *mixed = mask.bytes;
    for (uint64_t left = mask.full | mask.mixed; left != 0; left &= left - 1) {
        const auto group = static_cast<size_t>(__builtin_ctzll(left));
        const auto is_mixed = static_cast<unsigned>((mask.mixed >> group) & 1);
        const unsigned bits = (*mixed | (is_mixed - 1)) & 0xFF;
        move_group<Move::spread>(from, bits, fill, out + (8 * sizeof(Out) * group));
        mixed += is_mixed;
        from += count_bits(bits);
    }
}

// Writes lanes `first` to `stop` of a block that has a mask.
template <class Lane, class As>
void decode_masked(const Packed &tile, const Block &block, unsigned first, unsigned stop,
                   uint8_t *out) {
    using Out = typename As::Out;
    const Mask mask = block.mask;
    const unsigned first_group = first / 8;
    const unsigned stop_group = (stop + 7) / 8;
    const bool runs = block.form == Form::runs;
    const unsigned before = mask.rank(first_group);
    const unsigned earlier = runs && before > 0 ? 1 : 0; // the run that reaches into the range
    const unsigned count = mask.rank(stop_group) - before;
    const std::array<uint8_t, kBlock / 8> groups = mask.groups(first_group, stop_group);
    alignas(64) std::array<Out, kBlock + kStride> values;
    decode_codes<Lane, As, true>(tile, block, before - earlier, before + count,
                                 reinterpret_cast<uint8_t *>(values.data()));
    std::fill_n(&values[earlier + count], 8, Out{0});

    alignas(64) std::array<uint8_t, kBlock * sizeof(Out)> aside;
    const bool is_direct = first % 8 == 0 && stop % 8 == 0;
    uint8_t *to = is_direct ? out : aside.data();
    const Out fill = As::of(tile.header, static_cast<Lane>(tile.header.fill));
    const Out *from = values.data() + earlier;
    const auto spread = [&](auto move) {
#pragma GCC unroll 4
        for (unsigned group = first_group; group < stop_group; ++group, to += 8 * sizeof(Out)) {
            const unsigned bits = groups[group];
            move(bits);
            from += count_bits(bits);
        }
    };
    if (runs) {
        spread([&](unsigned bits) { move_group<Move::repeat>(from, bits, fill, to); });
    } else {
        spread([&](unsigned bits) { move_group<Move::spread>(from, bits, fill, to); });
    }
    if (!is_direct) {
        std::memcpy(out, &aside[first % 8 * sizeof(Out)], (stop - first) * sizeof(Out));
    }
}

// Asks for the bytes from `from` to a little way past `at`, and returns where it stopped.
inline const uint8_t *prefetch(const uint8_t *from, const uint8_t *at, const uint8_t *end) {
    for (; from - at < 2048 && end - from > 64; from += 64) {
        __builtin_prefetch(from);
    }
    return from;
}

template <class Lane, class As>
void decode_range(const Packed &tile, size_t first, size_t count, uint8_t *out) {
    using Out = typename As::Out;
    const Out fill = As::of(tile.header, static_cast<Lane>(tile.header.fill));
    const uint8_t *fetched = tile.bodies;
    while (count > 0) {
        if (const int64_t start = count >= 2 * size_t{kBlock} ? tile.start(first / kBlock) : -1;
            start >= 0) {
            fetched =
                prefetch(std::max(fetched, tile.bodies + start), tile.bodies + start, tile.end);
        }
        const auto from = static_cast<unsigned>(first % kBlock);
        const auto some = static_cast<unsigned>(std::min<size_t>(count, kBlock - from));
        if (const int64_t start = tile.start(first / kBlock); start < 0) {
            repeat(fill, some, out);
        } else if (const Block block(tile.bodies + start, sizeof(Lane));
                   block.form == Form::dense) {
            decode_codes<Lane, As, false>(tile, block, from, from + some, out);
        } else if (block.form == Form::masked && some == kBlock) {
            decode_sparse<Lane, As>(tile, block, out);
        } else {
            decode_masked<Lane, As>(tile, block, from, from + some, out);
        }
        first += some;
        count -= some;
        out += some * sizeof(Out);
    }
}

inline void decode(const Packed &tile, size_t first, size_t count, uint8_t *out) {
    with_lane(tile.header.lane_bytes, [&](auto type) {
        using Lane = decltype(type);
        decode_range<Lane, AsLanes<Lane>>(tile, first, count, out);
        if (tile.header.big_endian != 0) {
            for (size_t at = 0; at < count * sizeof(Lane); at += sizeof(Lane)) {
                store(out + at, byte_swapped(load<Lane>(out + at)));
            }
        }
    });
}

inline void decode_whole(const Packed &tile, unsigned size, uint8_t *out) {
    with_lane(tile.header.lane_bytes, [&](auto lane) {
        with_lane(size, [&](auto smaller) {
            using Lane = decltype(lane);
            if constexpr (sizeof smaller < sizeof(Lane)) {
                decode_range<Lane, AsWhole<Lane, decltype(smaller)>>(tile, 0, tile.header.count,
                                                                     out);
            }
        });
    });
}

// Which of a block's codes a lane has, or -1 if it is the fill.
inline int code_number(const Block &block, unsigned lane) {
    if (block.form == Form::dense) {
        return static_cast<int>(lane);
    }
    const unsigned bits = block.mask.bits_of(lane / 8);
    if (block.form == Form::masked && ((bits >> (lane % 8)) & 1) == 0) {
        return -1;
    }
    return static_cast<int>(block.mask.rank(lane / 8) +
                            count_bits(bits & low_bits((lane % 8) + 1))) -
           1;
}

template <class Lane>
inline Lane decode_one(const Packed &tile, const uint8_t *body, unsigned number) {
    const Block block(body, sizeof(Lane));
    const uint64_t code = code_at(block.codes, number, block.width);
    for (size_t exception = 0; exception < block.exceptions && code == 0; ++exception) {
        if (block.place(exception) == number) {
            return load<Lane>(block.values + (exception * sizeof(Lane)));
        }
    }
    Lane lane = 0;
    AsLanes<Lane>::with_mapping(tile, block, [&](auto map) {
        lane = map.lane(static_cast<KeyOf<Lane>>(block.base + code));
    });
    return lane;
}

// A lane takes three dependent loads. Each round starts the next for every point.
inline void gather(const Point *points, size_t count) {
    std::array<const uint8_t *, kMostPoints> bodies;
    std::array<int, kMostPoints> numbers;
    for (size_t index = 0; index < count; ++index) {
        const Packed &tile = *points[index].tile;
        const int64_t start = tile.start(points[index].lane / kBlock);
        bodies[index] = start < 0 ? nullptr : tile.bodies + start;
        __builtin_prefetch(tile.bodies + std::max<int64_t>(start, 0));
    }
    for (size_t index = 0; index < count; ++index) {
        numbers[index] = -1;
        if (bodies[index] != nullptr) {
            const Block block(bodies[index], points[index].tile->header.lane_bytes);
            numbers[index] = code_number(block, points[index].lane % kBlock);
            __builtin_prefetch(block.codes + (static_cast<unsigned>(std::max(numbers[index], 0)) *
                                              block.width / 8));
        }
    }
    for (size_t index = 0; index < count; ++index) {
        const Packed &tile = *points[index].tile;
        with_lane(tile.header.lane_bytes, [&](auto type) {
            using Lane = decltype(type);
            const Lane lane =
                numbers[index] < 0
                    ? static_cast<Lane>(tile.header.fill)
                    : decode_one<Lane>(tile, bodies[index], static_cast<unsigned>(numbers[index]));
            store(points[index].out, tile.header.big_endian != 0 ? byte_swapped(lane) : lane);
        });
    }
}

} // namespace
} // namespace dk
