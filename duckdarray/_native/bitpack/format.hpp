// The bytes of a bit-packed tile, as docs/formats.md specifies them.
//
// A tile is a run of *lanes*: elements, or the two halves of complex ones. A *mapping* turns each
// lane into an integer *key*, and a block stores `key - base` as a *code* of a fixed width.
#pragma once

#include <array>

#include "bytes.hpp"

namespace dk {

constexpr unsigned kBlock = 512;          // lanes in a block
constexpr unsigned kSection = 16;         // blocks that share a 32-bit offset
constexpr uint16_t kEmpty = 0xFFFF;       // the offset of a block that holds only the fill
constexpr size_t kPadding = 8;            // ends a tile, so that any code is one 8-byte load
constexpr unsigned kWidestCode = 57;      // that such a load holds; wider ones take all 64 bits
constexpr unsigned kMostExceptions = 255; // in a block
constexpr size_t kMostEntries = 4096;     // in a dictionary
constexpr size_t kMostBlockBytes = 3 + 8 + 16 + (kBlock / 8) + (size_t{kBlock} * 8);
static_assert((kSection - 1) * kMostBlockBytes < kEmpty);

enum class Mapping : uint8_t { bits, linear, folded, whole, divided, affine, dictionary };

// Which lanes of a block have a code: all, those that are not the fill, or the first of each run.
enum class Form : uint8_t { dense, masked, runs };

struct Header {
    uint8_t lane_bytes;
    char kind; // 'u', 'i' or 'f'
    uint8_t big_endian;
    Mapping mapping;
    uint32_t count;
    uint64_t fill;
    uint64_t origin; // these two are the mapping's parameters
    uint64_t step;
    int32_t low; // if low <= high, every lane is a whole number between them
    int32_t high;

    [[nodiscard]] size_t blocks() const { return (size_t{count} + kBlock - 1) / kBlock; }
    [[nodiscard]] size_t sections() const { return (blocks() + kSection - 1) / kSection; }
    [[nodiscard]] size_t bodies_start() const {
        return sizeof(Header) + (4 * sections()) + (2 * blocks());
    }
    [[nodiscard]] size_t entries() const { return mapping == Mapping::dictionary ? step : 0; }
};
static_assert(sizeof(Header) == 40);

// A bit for each lane. Groups of eight that are all set or all clear take no byte.
struct Mask {
    uint64_t full = 0;
    uint64_t mixed = 0;
    const uint8_t *bytes = nullptr;

    // The number of set bits in the groups before `group`, which is at most 64.
    [[nodiscard]] unsigned rank(unsigned group) const {
        const uint64_t before = low_bits(group);
        unsigned total = 8 * count_bits(full & before);
        unsigned left = count_bits(mixed & before);
        const uint8_t *word = bytes;
        for (; left >= 8; left -= 8, word += 8) {
            total += count_bits(load<uint64_t>(word));
        }
        return total + count_bits(load<uint64_t>(word) & low_bits(8 * left));
    }

    [[nodiscard]] const uint8_t *cursor(unsigned group) const {
        return bytes + count_bits(mixed & low_bits(group));
    }

    [[nodiscard]] unsigned bits_of(unsigned group) const {
        const unsigned is_mixed = (mixed >> group) & 1;
        return (*cursor(group) & -is_mixed) | (0xFF & -((full >> group) & 1));
    }

    // Returns the bits of each group. Only those from `first` to `stop` are sure to be right.
    [[nodiscard]] std::array<uint8_t, kBlock / 8> groups(unsigned first, unsigned stop) const {
        std::array<uint8_t, kBlock / 8> all;
        for (unsigned word = 0; word < 8; ++word) { // each bit of `full` becomes a byte of ones
            const uint64_t own =
                (((full >> (8 * word)) & 0xFF) * 0x0101010101010101) & 0x8040201008040201;
            store(&all[size_t{8} * word],
                  (((own + 0x7F7F7F7F7F7F7F7F) >> 7) & 0x0101010101010101) * 0xFF);
        }
        const uint8_t *at = cursor(first);
        for (uint64_t left = mixed & low_bits(stop) & ~low_bits(first); left != 0;
             left &= left - 1) {
            all[static_cast<size_t>(__builtin_ctzll(left))] = *at++;
        }
        return all;
    }
};

constexpr unsigned kOwnBits = 4; // in a block's flags: its keys are the lanes' own bits

struct Block {
    unsigned width;
    Form form;
    bool own_bits;
    unsigned exceptions;
    uint64_t base = 0;
    Mask mask;
    const uint8_t *places; // of the exceptions among the codes, rising
    const uint8_t *values; // of the exceptions
    const uint8_t *codes;

    Block(const uint8_t *body, unsigned lane_bytes)
        : width(body[0]), form(static_cast<Form>(body[1] & 3)), own_bits((body[1] & kOwnBits) != 0),
          exceptions(body[2]) {
        const unsigned base_bytes = body[1] >> 4;
        const unsigned spare = (64 - (8 * base_bytes)) & 63;
        const auto extended = static_cast<int64_t>(load<uint64_t>(body + 3) << spare) >> spare;
        base = base_bytes != 0 ? static_cast<uint64_t>(extended) : 0;
        const uint8_t *at = body + 3 + base_bytes;
        if (form != Form::dense) {
            mask = {load<uint64_t>(at), load<uint64_t>(at + 8), at + 16};
            at += 16 + count_bits(mask.mixed);
        }
        places = at;
        values = places + (size_t{2} * exceptions);
        codes = values + (size_t{lane_bytes} * exceptions);
    }

    [[nodiscard]] unsigned place(size_t exception) const {
        return load<uint16_t>(places + (2 * exception));
    }

    // How many of the block's `lanes` have a code.
    [[nodiscard]] unsigned coded(unsigned lanes) const {
        return form == Form::dense ? lanes : mask.rank(64);
    }

    [[nodiscard]] const uint8_t *end(unsigned lanes) const {
        return codes + (((coded(lanes) * width) + 7) / 8);
    }
};

// A tile whose every offset and width has been checked, so that the kernels can trust them.
struct Packed {
    Header header{};
    const uint8_t *sections = nullptr;
    const uint8_t *offsets = nullptr;
    const uint8_t *bodies = nullptr;
    const uint8_t *dictionary = nullptr;
    const uint8_t *end = nullptr;

    // Returns what is wrong with the bytes, or else null.
    const char *open(const uint8_t *data, size_t size, size_t decoded_bytes);

    [[nodiscard]] unsigned lanes_in(size_t block) const {
        const size_t left = header.count - (block * kBlock);
        return left < kBlock ? static_cast<unsigned>(left) : kBlock;
    }

    // Where a block starts among the bodies, or -1 if it holds only the fill.
    [[nodiscard]] int64_t start(size_t block) const {
        const auto offset = load<uint16_t>(offsets + (2 * block));
        const int64_t section = load<uint32_t>(sections + (4 * (block / kSection)));
        return offset == kEmpty ? -1 : section + offset;
    }
};

} // namespace dk
