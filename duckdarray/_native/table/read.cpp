// Reading a walk: long cells as ranges, close ones through a strip, and the rest as points.
#include "table/table.hpp"

namespace dk {
namespace {

constexpr int64_t kStripBytes = 8192; // bytes, which stay in the first cache
constexpr int64_t kLargestPoint = 16;
constexpr int64_t kClose = 32; // decoding this many lanes costs about as much as finding one

class Reader {
  public:
    Reader(const Slots &all, const Bounds &edges, int64_t cell_bytes, const Opened *known)
        : slots(all), bounds(edges), cell(cell_bytes), opened(known) {}

    bool operator()(int64_t offset, uint8_t *memory, const Axis &axis) {
        if (axis.steps == nullptr && axis.length >= 8 && axis.stride > 0 &&
            cell <= 4 * kLargestPoint && axis.stride <= kClose * std::min<int64_t>(cell, 8)) {
            return read_close(offset, memory, axis);
        }
        for (int64_t place = 0; place < axis.length; ++place, memory += axis.memory_stride) {
            const int64_t at = offset + axis.offset(place);
            if (!(cell <= kLargestPoint ? read_point(at, memory) : read_range(at, cell, memory))) {
                return false;
            }
        }
        return true;
    }

    void flush() {
        if (waiting > 0) {
            kernels().gather(points.data(), waiting);
            waiting = 0;
        }
    }

  private:
    const Slots &slots;
    const Bounds &bounds;
    int64_t cell;
    const Opened *opened;
    std::array<Point, kMostPoints> points;
    size_t waiting = 0;

    [[nodiscard]] const Stored &bytes_of(const Slot &slot, size_t tile) const {
        return opened != nullptr ? *opened->tiles[tile - opened->first] : slot.base->place->use();
    }

    bool read_range(int64_t offset, int64_t count, uint8_t *out) const {
        for (size_t tile = bounds.find(offset); count > 0; ++tile) {
            const Slot &slot = slots[tile];
            const Stored *stored = slot.base ? &bytes_of(slot, tile) : nullptr;
            if (stored == nullptr || stored->encoding == Stored::Encoding::foreign) {
                return false;
            }
            const int64_t some = std::min(count, bounds[tile + 1] - offset);
            const auto start = static_cast<size_t>(offset - bounds[tile]);
            stored->read(start, static_cast<size_t>(some), out);
            if (slot.edits) {
                slot.edits->apply(start, static_cast<size_t>(some), out);
            }
            offset += some;
            count -= some;
            out += some;
        }
        return true;
    }

    bool read_close(int64_t offset, uint8_t *memory, const Axis &axis) const {
        alignas(64) std::array<uint8_t, kStripBytes> strip;
        const int64_t most = ((kStripBytes - cell) / axis.stride) + 1;
        for (int64_t place = 0; place < axis.length; place += most) {
            const int64_t count = std::min(most, axis.length - place);
            if (!read_range(offset + axis.offset(place), ((count - 1) * axis.stride) + cell,
                            strip.data())) {
                return false;
            }
            const auto size = static_cast<size_t>(cell);
            const int64_t stride = axis.stride;
            const int64_t memory_stride = axis.memory_stride;
            for (int64_t index = 0; index < count; ++index) {
                copy_bytes(memory + ((place + index) * memory_stride),
                           strip.data() + (index * stride), size);
            }
        }
        return true;
    }

    bool read_point(int64_t offset, uint8_t *out) {
        const size_t tile = bounds.find(offset);
        const Slot &slot = slots[tile];
        const auto start = static_cast<size_t>(offset - bounds[tile]);
        const auto size = static_cast<size_t>(cell);
        if (!slot.base || start + size > bounds.size_of(tile) ||
            (slot.edits && slot.edits->touches(start, size))) {
            return read_range(offset, cell, out);
        }
        const Stored &stored = bytes_of(slot, tile);
        if (stored.encoding == Stored::Encoding::raw) {
            copy_bytes(out, stored.data + start, size);
            return true;
        }
        const size_t lane_bytes = stored.packed.header.lane_bytes;
        if (stored.encoding != Stored::Encoding::bitpacked ||
            ((start | size) & (lane_bytes - 1)) != 0 || size > 2 * lane_bytes) {
            return read_range(offset, cell, out);
        }
        const auto lane = static_cast<uint32_t>(start >> __builtin_ctzll(lane_bytes));
        points[waiting++] = {&stored.packed, out, lane};
        if (size > lane_bytes) {
            points[waiting++] = {&stored.packed, out + lane_bytes, lane + 1};
        }
        if (waiting + 2 > kMostPoints) {
            flush();
        }
        return true;
    }
};

} // namespace

bool read_slots(const Slots &slots, const Bounds &bounds, const Walk &walk, const Opened *opened) {
    Reader reader(slots, bounds, walk.cell, opened);
    const bool is_done = walk.each_line(reader);
    reader.flush();
    return is_done;
}

} // namespace dk
