// Checking a tile's bytes, once, since they may come from a pickle or a spill file.
#include "bitpack/format.hpp"

namespace dk {
namespace {

bool is_possible(const Header &header) {
    const unsigned size = header.lane_bytes;
    const bool is_float = header.kind == 'f';
    if ((size != 1 && size != 2 && size != 4 && size != 8) || header.big_endian > 1 ||
        (!is_float && header.kind != 'u' && header.kind != 'i')) {
        return false;
    }
    switch (header.mapping) {
    case Mapping::bits:
    case Mapping::linear:
        return true;
    case Mapping::folded:
        return header.step < uint64_t{8} * size;
    case Mapping::whole:
    case Mapping::divided:
    case Mapping::affine:
        return is_float && size >= 4;
    case Mapping::dictionary:
        return header.step >= 1 && header.step <= kMostEntries;
    }
    return false;
}

// `room` is the bytes from the block's start to the end of the bodies. Padding follows them.
const char *check_block(const uint8_t *body, size_t room, unsigned lanes, unsigned lane_bytes) {
    const char *overrun = "a block runs past the end";
    if (room < 3) {
        return overrun;
    }
    const unsigned width = body[0];
    const unsigned form = body[1] & 3;
    const unsigned base_bytes = body[1] >> 4;
    const unsigned widest = lane_bytes == 8 ? 64 : 32;
    if (width > widest || (width > kWidestCode && width < 64) || form > 2 || base_bytes > 8) {
        return "a block has an impossible header";
    }
    size_t size = 3 + base_bytes + (form != 0 ? 16 : 0);
    if (size > room) {
        return overrun;
    }
    size += form != 0 ? count_bits(load<uint64_t>(body + size - 8)) : 0;
    size += size_t{body[2]} * (2 + lane_bytes);
    if (size > room) {
        return overrun;
    }
    const Block block(body, lane_bytes);
    const unsigned coded = block.coded(lanes);
    if ((block.mask.full & block.mask.mixed) != 0 || coded > lanes ||
        (block.form == Form::runs && (block.mask.bits_of(0) & 1) == 0)) {
        return "a block has an impossible mask";
    }
    size += ((coded * width) + 7) / 8;
    if (size > room || size > kMostBlockBytes) {
        return overrun;
    }
    for (unsigned number = 0; number < block.exceptions; ++number) {
        if (block.place(number) >= coded ||
            (number > 0 && block.place(number) <= block.place(number - 1))) {
            return "a block has an exception in an impossible place";
        }
    }
    return nullptr;
}

} // namespace

const char *Packed::open(const uint8_t *data, size_t size, size_t decoded_bytes) {
    if (size < sizeof header) {
        return "it is shorter than its header";
    }
    header = load<Header>(data);
    if (!is_possible(header)) {
        return "its header is impossible";
    }
    if (size_t{header.count} * header.lane_bytes != decoded_bytes || decoded_bytes == 0) {
        return "it does not hold the number of bytes expected";
    }
    const size_t tail = (header.entries() * header.lane_bytes) + kPadding;
    if (size < header.bodies_start() + tail) {
        return "it is shorter than its tables";
    }
    sections = data + sizeof header;
    offsets = sections + (4 * header.sections());
    bodies = data + header.bodies_start();
    end = data + size;
    dictionary = end - tail;
    const int64_t room = dictionary - bodies;
    int64_t next = 0;
    for (size_t number = 0; number < header.blocks(); ++number) {
        if (start(number) < 0) {
            continue;
        }
        if (start(number) != next) {
            return "a block does not follow the one before";
        }
        const auto left = static_cast<size_t>(room - next);
        if (const char *problem =
                check_block(bodies + next, left, lanes_in(number), header.lane_bytes)) {
            return problem;
        }
        next = Block(bodies + next, header.lane_bytes).end(lanes_in(number)) - bodies;
    }
    return next == room ? nullptr : "it goes on past its last block";
}

} // namespace dk
