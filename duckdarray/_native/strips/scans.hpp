// Running sums, in NumPy's order. Each waits for the one before, so several lanes go side by side.
#pragma once

#include <array>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "numbers.hpp"

namespace dk {

template <size_t lanes, class T> void sum_side_by_side(const T *values, T *out, size_t length) {
    std::array<T, lanes> sums;
    for (size_t lane = 0; lane < lanes; ++lane) {
        out[lane * length] = sums[lane] = values[lane * length];
    }
    for (size_t place = 1; place < length; ++place) {
#pragma GCC unroll 4
        for (size_t lane = 0; lane < lanes; ++lane) {
            sums[lane] += values[(lane * length) + place];
            out[(lane * length) + place] = sums[lane];
        }
    }
}

// Adds up `length` rows of `width`, from the sums in `before` if there are any.
template <class T>
void sum_rows(const T *before, const T *values, T *out, size_t length, size_t width) {
    for (size_t row = 0; row < length; ++row, before = out, values += width, out += width) {
        if (before == nullptr) {
            std::memmove(out, values, width * sizeof(T));
            continue;
        }
        for (size_t place = 0; place < width; ++place) {
            T term = values[place];
            if constexpr (std::is_floating_point_v<T>) { // of two NaNs, NumPy keeps the first
                term = std::isnan(before[place]) ? before[place] : term;
            }
            out[place] = before[place] + term;
        }
    }
}

// Scans the middle axis of (count, length, width) floats or integers. `out` may be
// `values`. `carry` is null, or holds the `width` sums that each scan starts from.
inline void running_sums(Number type, const uint8_t *carry, const uint8_t *values, uint8_t *out,
                         size_t count, size_t length, size_t width) {
    with_number({type.kind == 'i' ? 'u' : type.kind, type.size}, [=](auto sample) {
        using T = decltype(sample);
        if constexpr (std::is_floating_point_v<T> || std::is_unsigned_v<T>) {
            const auto *from = reinterpret_cast<const T *>(values);
            auto *to = reinterpret_cast<T *>(out);
            const bool are_lanes = width == 1 && carry == nullptr;
            size_t done = 0;
            for (; are_lanes && done + 4 <= count; done += 4) {
                sum_side_by_side<4>(from + (done * length), to + (done * length), length);
            }
            for (; done < count; ++done) {
                const size_t start = done * length * width;
                if (are_lanes) {
                    sum_side_by_side<1>(from + start, to + start, length);
                } else {
                    sum_rows(reinterpret_cast<const T *>(carry), from + start, to + start, length,
                             width);
                }
            }
        }
    });
}

} // namespace dk
