// Writing a tile, given its mapping and its fill.
#pragma once

#include "bitpack/kernels.hpp"
#include "bitpack/plan.hpp"

namespace dk {
namespace {

// A bit for each lane of a block.
struct Marks {
    std::array<uint8_t, kBlock / 8> groups{};
    uint64_t full = 0;
    uint64_t mixed = 0;
    unsigned count = 0;

    template <class Test> Marks(unsigned lanes, Test test) {
        alignas(64) std::array<uint8_t, kBlock> flags;
        for (size_t index = 0; index < kBlock; ++index) {
            flags[index] = test(index) ? 1 : 0;
        }
        std::fill(flags.begin() + lanes, flags.end(), 0);
        for (size_t word = 0; word < kBlock / 64; ++word) {
            const uint64_t bits = gather_flags(&flags[64 * word]);
            store(&groups[8 * word], bits);
            count += count_bits(bits);
        }
        for (size_t group = 0; group < groups.size(); ++group) {
            flags[group] = groups[group] == 0xFF ? 1 : 0;
            flags[64 + group] = groups[group] != 0 ? 1 : 0;
        }
        full = gather_flags(flags.data());
        mixed = gather_flags(&flags[64]) & ~full;
    }

    [[nodiscard]] size_t bytes() const { return 16 + count_bits(mixed); }

    uint8_t *write(uint8_t *out) const {
        store(out, full);
        store(out + 8, mixed);
        out += 16;
        for (uint64_t left = mixed; left != 0; left &= left - 1) {
            *out++ = groups[static_cast<size_t>(__builtin_ctzll(left))];
        }
        return out;
    }
};

template <class Lane> class Encoder {
  public:
    Encoder(const Header &given, const uint8_t *entries, bool is_fresh) : header(given) {
        for (size_t index = 0; index < header.entries(); ++index) {
            // An entry that a damaged tile repeats would renumber the later ones.
            is_sound =
                is_sound && dictionary.key(load<Lane>(entries + (index * sizeof(Lane)))) == index;
        }
        const bool keys_are_values =
            header.mapping == (header.kind == 'f' ? Mapping::whole : Mapping::bits);
        is_whole = keys_are_values && (is_fresh || header.low <= header.high);
        if (!is_fresh) {
            widen(header.low, header.high);
        }
    }

    size_t encode(const Input &input, uint8_t *out, size_t room) {
        if (!is_sound || header.bodies_start() > room) {
            return 0;
        }
        uint8_t *sections = out + sizeof header;
        uint8_t *offsets = sections + (4 * header.sections());
        uint8_t *bodies = out + header.bodies_start();
        uint8_t *section = bodies;
        uint8_t *at = bodies;
        for (size_t number = 0; number < header.blocks(); ++number) {
            if (number % kSection == 0) {
                section = at;
                store(sections + (4 * (number / kSection)), static_cast<uint32_t>(at - bodies));
            }
            uint8_t *end = add_block(input, number, at);
            store(offsets + (2 * number), end == at ? kEmpty : static_cast<uint16_t>(at - section));
            at = end;
            if (static_cast<size_t>(at - out) > room) {
                return 0;
            }
        }
        return finish(out, at, room);
    }

  private:
    using Key = KeyOf<Lane>;
    using Signed = SignedOf<Lane>;

    // One form for a block.
    struct Choice {
        alignas(64) std::array<Lane, kBlock + kSpare> chosen{};
        const Lane *lanes = nullptr;
        const Marks *marks = nullptr;
        Form form = Form::dense;
        Plan<Lane> plan;
        size_t bytes = 0;
    };

    Header header;
    Dictionary<Lane> dictionary;
    // The block's lanes start one cache line in, so that each has one before it.
    static constexpr size_t kLead = 64 / sizeof(Lane);
    alignas(64) std::array<Lane, kLead + kBlock> memory{};
    std::array<Choice, 2> choices;
    Choice *best = choices.data();
    Choice *other = &choices[1];
    bool is_sound = true;
    bool is_whole = false;
    bool uses_fill = false;
    int64_t low = std::numeric_limits<int64_t>::max();
    int64_t high = std::numeric_limits<int64_t>::min();

    void widen(int64_t least, int64_t most) {
        low = std::min(low, least);
        high = std::max(high, most);
    }

    uint8_t *add_block(const Input &input, size_t number, uint8_t *out) {
        const size_t first = number * kBlock;
        const auto count = static_cast<unsigned>(std::min<size_t>(kBlock, header.count - first));
        Lane *lanes = &memory[kLead];
        auto *bytes = reinterpret_cast<uint8_t *>(lanes);
        const uint8_t *source = bytes;
        if (input.lanes != nullptr) {
            source = input.lanes + (first * sizeof(Lane));
        } else if (!input.changed(input.context, first * sizeof(Lane), count * sizeof(Lane),
                                  bytes)) {
            const int64_t start = input.base->start(number);
            if (start < 0) {
                return out;
            }
            const uint8_t *body = input.base->bodies + start;
            return std::copy(body, Block(body, sizeof(Lane)).end(count), out);
        }
        const auto fill = static_cast<Lane>(header.fill);
        Lane differs = 0;
        if (header.big_endian != 0 || source == bytes) {
            for (size_t index = 0; index < count; ++index) {
                lanes[index] = lane_at<Lane>(header, source, index);
                differs |= lanes[index] ^ fill;
            }
        } else {
            differs = take(source, count, fill, lanes);
        }
        uses_fill = uses_fill || differs == 0;
        return differs == 0 ? out : encode_block(lanes, count, out);
    }

    // Copies a block, and returns the bits in which any lane differs from the fill.
    static Lane take(const uint8_t *__restrict source, size_t count, Lane fill,
                     Lane *__restrict lanes) {
        ask_for(source, 4096, kBlock * sizeof(Lane));
        Lane differs = 0;
        for (size_t index = 0; index < count; ++index) {
            lanes[index] = load<Lane>(source + (index * sizeof(Lane)));
            differs |= lanes[index] ^ fill;
        }
        return differs;
    }

    uint8_t *encode_block(const Lane *lanes, unsigned count, uint8_t *out) {
        const auto fill = static_cast<Lane>(header.fill);
        const Marks present(count, [=](size_t index) { return lanes[index] != fill; });
        memory[kLead - 1] = static_cast<Lane>(~lanes[0]);
        const Lane *earlier = lanes - 1;
        const Marks starts(count, [=](size_t index) { return lanes[index] != earlier[index]; });
        best->bytes = Plan<Lane>::kImpossible;

        const bool is_sparse = 8 * present.count < 7 * count;
        if (is_sparse) {
            consider(Form::masked, lanes, present.count, &present);
        }
        const unsigned width = best->plan.kept.width();
        if (!is_sparse || present.count <= 8 || count * std::max(width, 1U) < 8 * best->bytes) {
            consider(Form::dense, lanes, count, nullptr);
        }
        if (!is_sparse && present.count < count && fill_is_costly(count - present.count, present)) {
            consider(Form::masked, lanes, present.count, &present);
        }
        const size_t likely = starts.bytes() + (starts.count * best->plan.kept.width() / 8);
        if (3 * starts.count < 2 * best->plan.count && likely < best->bytes) {
            consider(Form::runs, lanes, starts.count, &starts);
        }
        return write(out);
    }

    // Tells whether a mask could improve on the dense form, in which the fill is a key like any.
    bool fill_is_costly(unsigned fills, const Marks &present) {
        const Plan<Lane> &plan = best->plan;
        const Signed key = fill_key();
        return plan.own_bits != (header.mapping == Mapping::bits) || key <= plan.kept.low ||
               key >= plan.kept.high || size_t{fills} * plan.kept.width() > 8 * present.bytes();
    }

    template <class Work> void with_mapping(Work &&work) {
        if (header.mapping == Mapping::dictionary) {
            work(dictionary);
        } else {
            with_formula<Lane, true>(header, work);
        }
    }

    Signed fill_key() {
        Key key = 0;
        with_mapping([&](auto &&map) { key = map.key(static_cast<Lane>(header.fill)); });
        return static_cast<Signed>(key);
    }

    void consider(Form form, const Lane *lanes, unsigned count, const Marks *marks) {
        Choice &choice = *other;
        if (marks != nullptr) {
            Lane *to = choice.chosen.data();
            for (uint64_t left = marks->full | marks->mixed; left != 0; left &= left - 1) {
                const auto group = static_cast<size_t>(__builtin_ctzll(left));
                const unsigned bits = marks->groups[group];
                move_group<Move::compact>(lanes + (8 * group), bits, Lane{0}, to);
                to += count_bits(bits);
            }
            lanes = choice.chosen.data();
        }
        Plan<Lane> &plan = choice.plan;
        with_mapping([&](auto &&map) { plan.make(map, lanes, count); });
        if (!plan.own_bits &&
            (plan.all.exceptions > count / 32 || plan.kept.width() >= 8 * sizeof(Lane))) {
            Plan<Lane> plain;
            const Bits<Lane> bits(header);
            plain.make(bits, lanes, count);
            if (plain.bytes < plan.bytes) {
                plan = plain;
            }
        }
        choice.lanes = lanes;
        choice.marks = marks;
        choice.form = form;
        choice.bytes = plan.bytes + (marks != nullptr ? marks->bytes() : 0);
        if (choice.bytes < best->bytes) {
            std::swap(best, other);
        }
    }

    uint8_t *write(uint8_t *out) {
        Plan<Lane> &plan = best->plan;
        const auto kept = plan.kept;
        uses_fill = uses_fill || best->form == Form::masked;
        is_whole = is_whole && plan.all.exceptions == 0 &&
                   plan.own_bits == (header.mapping == Mapping::bits);
        widen(plan.all.low, plan.all.high);

        const unsigned base_bytes = signed_bytes(kept.low);
        out[0] = static_cast<uint8_t>(kept.width());
        out[1] = static_cast<uint8_t>(static_cast<unsigned>(best->form) |
                                      (plan.own_bits ? kOwnBits : 0) | (base_bytes << 4));
        out[2] = static_cast<uint8_t>(kept.exceptions);
        store<int64_t>(out + 3, kept.low);
        out += 3 + base_bytes;
        if (best->marks != nullptr) {
            out = best->marks->write(out);
        }
        plan.with_keys([&](auto &keys) { out = write_codes(keys, kept, out); });
        return out;
    }

    template <class Own> uint8_t *write_codes(Own &keys, const KeyRange kept, uint8_t *out) {
        using Code = typename Own::Key;
        const auto count = static_cast<unsigned>(keys.count);
        auto *codes = reinterpret_cast<Code *>(keys.values.data());
        const Code base = keys.own(kept.low);
        for (size_t index = 0, stop = keys.padded / 16 * 16; index < stop; ++index) {
            codes[index] -= base;
        }
        if (kept.exceptions > 0) {
            const Code span = keys.own(kept.high) - base;
            std::fill(codes + count, codes + kBlock, 0);
            const Marks outside(count, [=](size_t index) { return codes[index] > span; });
            uint8_t *values = out + (size_t{2} * kept.exceptions);
            for (size_t word = 0; word < kBlock / 64; ++word) {
                for (auto left = load<uint64_t>(&outside.groups[8 * word]); left != 0;
                     left &= left - 1) {
                    const size_t place = (64 * word) + static_cast<size_t>(__builtin_ctzll(left));
                    store(out, static_cast<uint16_t>(place));
                    store(values, best->lanes[place]);
                    out += 2;
                    values += sizeof(Lane);
                    codes[place] = 0;
                }
            }
            out = values;
        }
        std::fill_n(codes + count, 8, 0);
        return pack(codes, count, kept.width(), out);
    }

    size_t finish(uint8_t *out, uint8_t *at, size_t room) {
        if (is_whole && uses_fill) {
            widen(fill_key(), fill_key());
        }
        const int64_t least = header.kind == 'u' ? 0 : std::numeric_limits<int32_t>::min() + 1;
        is_whole = is_whole && low >= least && high <= std::numeric_limits<int32_t>::max();
        header.low = is_whole ? static_cast<int32_t>(low) : 1;
        header.high = is_whole ? static_cast<int32_t>(high) : 0;
        if (header.mapping == Mapping::dictionary) {
            header.step = dictionary.size;
        }
        const size_t entry_bytes = header.entries() * sizeof(Lane);
        const size_t size = static_cast<size_t>(at - out) + entry_bytes + kPadding;
        if (size > room) {
            return 0;
        }
        store(out, header);
        std::memcpy(at, dictionary.entries.data(), entry_bytes);
        std::memset(at + entry_bytes, 0, kPadding);
        return size;
    }
};

inline size_t encode(const Header &header, const uint8_t *dictionary, const Input &input,
                     uint8_t *out, size_t room) {
    return with_lane(header.lane_bytes, [&](auto type) {
        return Encoder<decltype(type)>(header, dictionary, input.lanes != nullptr)
            .encode(input, out, room);
    });
}

} // namespace
} // namespace dk
