// The types of real numbers that the core computes with.
#pragma once

#include "bytes.hpp"

namespace dk {

// As NumPy describes a dtype. The kind is 'b', 'u', 'i' or 'f'; or 'c', which is only moved.
struct Number {
    char kind;
    uint8_t size;
};

// NumPy's bool, of which any byte but 0 is true.
struct Truth {
    uint8_t byte;

    Truth() = default;
    template <class T> explicit Truth(T value) : byte(value != 0 ? 1 : 0) {}
    template <class T> explicit operator T() const { return static_cast<T>(byte != 0 ? 1 : 0); }
};

inline bool is_real(Number type) {
    return type.kind != 'c' && (type.kind != 'f' || type.size >= 4);
}

// Calls `work` with a value of the type, which `is_real`.
template <class Work> inline void with_number(Number type, Work &&work) {
    const bool is_signed = type.kind == 'i';
    if (type.kind == 'f') {
        type.size == 4 ? work(float{}) : work(double{});
    } else if (type.kind == 'b') {
        work(Truth{});
    } else if (type.size == 1) {
        is_signed ? work(std::int8_t{}) : work(uint8_t{});
    } else if (type.size == 2) {
        is_signed ? work(std::int16_t{}) : work(uint16_t{});
    } else if (type.size == 4) {
        is_signed ? work(int32_t{}) : work(uint32_t{});
    } else {
        is_signed ? work(int64_t{}) : work(uint64_t{});
    }
}

} // namespace dk
