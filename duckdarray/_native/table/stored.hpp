// A tile's bytes, in one of the encodings that can be read at any offset.
#pragma once

#include <algorithm>
#include <array>

#include "bitpack/kernels.hpp"

namespace dk {

struct Stored {
    enum class Encoding : uint8_t { foreign, constant, raw, bitpacked };

    Packed packed;
    Encoding encoding = Encoding::foreign; // which only Python can decode
    const uint8_t *data = nullptr;
    size_t size = 0;
    size_t decoded_bytes = 0;

    // Writes `count` of the decoded bytes, from `start` on. They need not be whole elements.
    void read(size_t start, size_t count, uint8_t *out) const {
        if (encoding == Encoding::raw) {
            copy_bytes(out, data + start, count);
        } else if (encoding == Encoding::constant) {
            repeat(start % size, count, out);
        } else {
            unpack(start, count, out);
        }
    }

  private:
    void repeat(size_t phase, size_t count, uint8_t *out) const {
        const size_t head = std::min(count, size - phase);
        copy_bytes(out, data + phase, head);
        size_t done = std::min(count, size);
        if (done > head) {
            std::memcpy(out + head, data, done - head);
        }
        // What is copied doubles, until it would leave the cache.
        for (size_t stretch = done; done < count; stretch = done <= 4096 ? done : stretch) {
            std::memcpy(out + done, out, std::min(stretch, count - done));
            done += stretch;
        }
    }

    void unpack(size_t start, size_t count, uint8_t *out) const {
        const auto shift = static_cast<unsigned>(__builtin_ctz(packed.header.lane_bytes));
        const size_t lane_bytes = packed.header.lane_bytes;
        while (count > 0) {
            const size_t skipped = start & (lane_bytes - 1);
            size_t done = count >> shift << shift;
            if (skipped == 0 && done > 0) {
                kernels().decode(packed, start >> shift, count >> shift, out);
            } else {
                std::array<uint8_t, 8> lane;
                kernels().decode(packed, start >> shift, 1, lane.data());
                done = std::min(count, lane_bytes - skipped);
                std::memcpy(out, &lane[skipped], done);
            }
            start += done;
            count -= done;
            out += done;
        }
    }
};

} // namespace dk
