// Unaligned loads and stores, and a little bit arithmetic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the kernels read tiles in place");

namespace dk {

using std::int32_t, std::int64_t, std::size_t;
using std::uint16_t, std::uint32_t, std::uint64_t, std::uint8_t;

template <class T> inline T load(const void *from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T> inline void store(void *to, T value) { std::memcpy(to, &value, sizeof value); }

template <class To, class From> inline To bit_cast(From value) {
    static_assert(sizeof(To) == sizeof(From));
    return load<To>(&value);
}

template <class T> inline T byte_swapped(T value) {
    return static_cast<T>(__builtin_bswap64(value) >> (64 - (8 * sizeof(T))));
}

inline unsigned bit_length(uint64_t value) {
    return value != 0 ? 64 - static_cast<unsigned>(__builtin_clzll(value)) : 0;
}

inline unsigned count_bits(uint64_t value) {
#if defined(__x86_64__) && !defined(__POPCNT__) // where the built-in would call a library
    value -= (value >> 1) & 0x5555555555555555;
    value = (value & 0x3333333333333333) + ((value >> 2) & 0x3333333333333333);
    value = (value + (value >> 4)) & 0x0F0F0F0F0F0F0F0F;
    return static_cast<unsigned>((value * 0x0101010101010101) >> 56);
#else
    return static_cast<unsigned>(__builtin_popcountll(value));
#endif
}

// The lowest `count` bits, for a count of up to 64.
inline uint64_t low_bits(unsigned count) { return count < 64 ? (1ULL << count) - 1 : ~0ULL; }

// memcpy, without the call for the sizes that elements usually have.
inline void copy_bytes(uint8_t *to, const uint8_t *from, size_t size) {
    if (size == 4) {
        std::memcpy(to, from, 4);
    } else if (size == 8) {
        std::memcpy(to, from, 8);
    } else if (size == 1) {
        *to = *from;
    } else {
        std::memcpy(to, from, size);
    }
}

// Asks the second cache for `size` bytes that lie `ahead` of `at`. The address is an integer,
// since it may lie past the end, which a prefetch does not mind.
inline void ask_for(const uint8_t *at, size_t ahead, size_t size) {
    for (size_t line = 0; line < size; line += 64) {
        const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(at) + ahead + line;
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        __builtin_prefetch(reinterpret_cast<const void *>(address), 0, 2);
    }
}

} // namespace dk
