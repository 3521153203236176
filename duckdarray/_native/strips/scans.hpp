// Running sums, in NumPy's order. Each waits for the one before, so several lanes go side by side.
#pragma once

#include <array>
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

// For floats and integers of 4 or 8 bytes. `out` may be `values`.
inline void running_sums(Number type, const uint8_t *values, uint8_t *out, size_t lanes,
                         size_t length) {
    with_number({type.kind == 'i' ? 'u' : type.kind, type.size}, [=](auto sample) {
        using T = decltype(sample);
        if constexpr (sizeof(T) >= 4 && !std::is_same_v<T, int32_t> &&
                      !std::is_same_v<T, int64_t>) {
            const auto *from = reinterpret_cast<const T *>(values);
            auto *to = reinterpret_cast<T *>(out);
            size_t lane = 0;
            for (; lane + 4 <= lanes; lane += 4) {
                sum_side_by_side<4>(from + (lane * length), to + (lane * length), length);
            }
            for (; lane < lanes; ++lane) {
                sum_side_by_side<1>(from + (lane * length), to + (lane * length), length);
            }
        }
    });
}

} // namespace dk
