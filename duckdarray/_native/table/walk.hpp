// Which bytes of a table a read or a write means, and where their values are in memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>

#include "bytes.hpp"

namespace dk {

struct Range {
    int64_t low, high;
};

struct Axis {
    int64_t length;
    int64_t stride; // in the table
    int64_t memory_stride;
    // If not null, place `i` lies `steps[i]` strides along, and not `i`.
    const int64_t *steps = nullptr;

    [[nodiscard]] int64_t offset(int64_t place) const {
        return stride * (steps != nullptr ? steps[place] : place);
    }
};

constexpr size_t kMostAxes = 65; // NumPy's, and one for the steps

struct Walk {
    int64_t offset;
    uint8_t *memory;
    int64_t cell; // the bytes that lie together on both sides: at first, an element
    size_t ndim = 0;
    union { // left uninitialised, since most walks have one or two
        std::array<Axis, kMostAxes> axes;
    };

    Walk(int64_t start, uint8_t *values, int64_t itemsize)
        : offset(start), memory(values), cell(itemsize) {}

    void add(const Axis &axis) {
        if (axis.length == 1) {
            offset += axis.offset(0);
        } else {
            axes[ndim++] = axis;
        }
    }

    [[nodiscard]] int64_t cells() const {
        int64_t count = 1;
        for (size_t axis = 0; axis < ndim; ++axis) {
            count *= axes[axis].length;
        }
        return count;
    }

    // Returns the bytes from the first element to the last, if there are elements.
    [[nodiscard]] std::optional<Range> span() const {
        int64_t low = offset;
        int64_t high = offset;
        for (size_t number = 0; number < ndim; ++number) {
            const Axis &axis = axes[number];
            if (axis.length <= 0) {
                return {};
            }
            int64_t first = axis.steps != nullptr ? axis.steps[0] : 0;
            int64_t last = axis.steps != nullptr ? first : axis.length - 1;
            for (int64_t place = 0; axis.steps != nullptr && place < axis.length; ++place) {
                first = std::min(first, axis.steps[place]);
                last = std::max(last, axis.steps[place]);
            }
            if (__builtin_mul_overflow(first, axis.stride, &first) ||
                __builtin_mul_overflow(last, axis.stride, &last) ||
                __builtin_add_overflow(low, std::min(first, last), &low) ||
                __builtin_add_overflow(high, std::max(first, last), &high)) {
                return {};
            }
        }
        if (cell <= 0 || low < 0 || __builtin_add_overflow(high, cell, &high)) {
            return {};
        }
        return Range{low, high};
    }

    // Puts the axes in the table's order, on each side of any that has steps, and joins what it
    // can.
    void simplify() {
        for (size_t number = 0; number < ndim; ++number) {
            if (Axis &axis = axes[number]; axis.steps == nullptr && axis.stride < 0) {
                offset += (axis.length - 1) * axis.stride;
                memory += (axis.length - 1) * axis.memory_stride;
                axis = {axis.length, -axis.stride, -axis.memory_stride};
            }
            for (size_t at = number;
                 at > 0 && are_plain(at) && axes[at - 1].stride < axes[at].stride; --at) {
                std::swap(axes[at - 1], axes[at]);
            }
        }
        for (size_t at = ndim; at-- > 1;) {
            const Axis inner = axes[at];
            if (Axis &outer = axes[at - 1];
                are_plain(at) && outer.stride == inner.length * inner.stride &&
                outer.memory_stride == inner.length * inner.memory_stride) {
                outer = {outer.length * inner.length, inner.stride, inner.memory_stride};
                std::copy(axes.data() + at + 1, axes.data() + ndim--, &axes[at]);
            }
        }
        if (ndim > 0 && axes[ndim - 1].steps == nullptr && axes[ndim - 1].stride == cell &&
            axes[ndim - 1].memory_stride == cell) {
            cell *= axes[--ndim].length;
        }
        if (ndim == 0) {
            axes[ndim++] = {1, cell, cell};
        }
    }

    // After `simplify`, calls `visit(offset, memory, last axis)` along the others, until it is
    // false.
    template <class Visit> bool each_line(Visit &visit) const {
        return descend(visit, 0, offset, memory);
    }

  private:
    [[nodiscard]] bool are_plain(size_t at) const {
        return axes[at - 1].steps == nullptr && axes[at].steps == nullptr;
    }

    template <class Visit>
    bool descend(Visit &visit, size_t depth, int64_t start, uint8_t *values) const {
        const Axis &axis = axes[depth];
        if (depth + 1 == ndim) {
            return visit(start, values, axis);
        }
        for (int64_t place = 0; place < axis.length; ++place) {
            if (!descend(visit, depth + 1, start + axis.offset(place),
                         values + (place * axis.memory_stride))) {
                return false;
            }
        }
        return true;
    }
};

} // namespace dk
