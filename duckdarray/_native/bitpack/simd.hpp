// The few steps that compilers do not vectorise by themselves. Everything else is plain loops.
// Like the other parts of kernels.cpp, this has internal linkage, once for each instruction set.
#pragma once

#include "bitpack/format.hpp"

namespace dk {
namespace {

constexpr unsigned kSpare = 16; // what a vector may read or write past the end of a block's lanes

inline uint64_t code_at(const uint8_t *codes, unsigned index, unsigned width) {
    const unsigned bit = index * width;
    return (load<uint64_t>(codes + (bit / 8)) >> (bit % 8)) & low_bits(width);
}

// Writes `count` codes of up to 32 bits. Nothing at or past `end` is read.
inline void unpack(const uint8_t *codes, [[maybe_unused]] const uint8_t *end, unsigned count,
                   unsigned width, uint32_t *out) {
    unsigned done = 0;
#if DK_LEVEL == 1
    if (width <= 25) { // four such codes lie within 16 bytes, where a shuffle of bytes is quick
        using Eight = uint32_t __attribute__((vector_size(32)));
        const unsigned half = width / 2;
        const Eight bit =
            (Eight{0, 1, 2, 3, 4, 5, 6, 7} * width) - (Eight{0, 0, 0, 0, 8, 8, 8, 8} * half);
        const auto bytes = __m256i((bit / 8 * 0x01010101) + 0x03020100);
        const Eight shift = bit % 8;
        const auto mask = static_cast<uint32_t>(low_bits(width));
        const int64_t room = end - codes - 32;
        const unsigned safe =
            room >= int64_t{count} * width / 8
                ? count
                : static_cast<unsigned>(std::max<int64_t>(room, 0) / std::max(width, 1U) * 8);
#pragma GCC unroll 4
        for (const uint8_t *at = codes; done < safe; at += width, done += 8) {
            const __m256i both = _mm256_loadu2_m128i(reinterpret_cast<const __m128i *>(at + half),
                                                     reinterpret_cast<const __m128i *>(at));
            const Eight words = (Eight(_mm256_shuffle_epi8(both, bytes)) >> shift) & mask;
            std::memcpy(out + done, &words, sizeof words);
        }
    }
#endif
#if DK_LEVEL > 0
    using Words = uint32_t __attribute__((vector_size(32 * DK_LEVEL)));
    constexpr unsigned lanes = sizeof(Words) / 4;
#if DK_LEVEL == 1
    const Words bit = Words{0, 1, 2, 3, 4, 5, 6, 7} * width;
#define DK_PICK(words, index) Words(_mm256_permutevar8x32_epi32(__m256i(words), __m256i(index)))
#else
    const Words bit = Words{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * width;
#define DK_PICK(words, index)                                                                      \
    Words(_mm512_maskz_permutexvar_epi32(0xFFFF, __m512i(index), __m512i(words)))
#endif
    const Words word = bit / 32;
    const Words shift = bit % 32;
    const auto mask = static_cast<uint32_t>(low_bits(width));
    for (const uint8_t *at = codes + (size_t{done / 8} * width);
         done < count && end - at >= int64_t{sizeof(Words)}; at += size_t{width} * (lanes / 8)) {
        Words words;
        std::memcpy(&words, at, sizeof words);
        const Words high = (DK_PICK(words, word + 1) << 1) << (31 - shift);
        words = ((DK_PICK(words, word) >> shift) | high) & mask;
        std::memcpy(out + done, &words, sizeof words);
        done += lanes;
    }
#undef DK_PICK
#endif
    for (; done < count; ++done) {
        out[done] = static_cast<uint32_t>(code_at(codes, done, width));
    }
}

// Like `unpack`, for wider codes.
inline void unpack_wide(const uint8_t *codes, [[maybe_unused]] const uint8_t *end, unsigned count,
                        unsigned width, uint64_t *out) {
    unsigned done = 0;
#if DK_LEVEL > 0
    // Two codes lie within 16 bytes, and eight end on a byte.
    using Four = uint64_t __attribute__((vector_size(32)));
    const uint64_t mask = low_bits(width);
    const auto four_from = [width, mask](uint64_t first) {
        const Four bit = (Four{0, 1, 2, 3} + first) * width;
        const Four byte = bit / 8;
        const Four shift = bit % 8;
        const auto picks =
            __m256i(((byte - Four{byte[0], byte[0], byte[2], byte[2]}) * 0x0101010101010101) +
                    0x0706050403020100);
        return [=, low = byte[0], high = byte[2]](const uint8_t *at, uint64_t *to) {
            const __m256i both = _mm256_loadu2_m128i(reinterpret_cast<const __m128i *>(at + high),
                                                     reinterpret_cast<const __m128i *>(at + low));
            const Four words = (Four(_mm256_shuffle_epi8(both, picks)) >> shift) & mask;
            std::memcpy(to + first, &words, sizeof words);
        };
    };
    const auto lower = four_from(0);
    const auto upper = four_from(4);
    for (const uint8_t *at = codes; done < count && end - at >= 64; at += width, done += 8) {
        lower(at, out + done);
        upper(at, out + done);
    }
#endif
    for (; done < count; ++done) {
        out[done] = code_at(codes, done, width);
    }
}

// For each byte of a mask, where each of eight lanes comes from. -1 stands for the fill.
using Moves = std::array<std::array<std::int8_t, 8>, 256>;
enum class Move : uint8_t { spread, repeat, compact };

constexpr Moves moves_for(Move move) {
    Moves moves{};
    for (unsigned bits = 0; bits < 256; ++bits) {
        std::int8_t seen = 0;
        for (unsigned lane = 0; lane < 8; ++lane) {
            const bool is_set = ((bits >> lane) & 1) != 0;
            if (move == Move::spread) {
                moves[bits][lane] = is_set ? seen++ : std::int8_t{-1};
            } else if (move == Move::repeat) { // counted from the run that the first lane is in
                moves[bits][lane] = is_set && lane > 0 ? ++seen : seen;
            } else if (is_set) {
                moves[bits][static_cast<uint8_t>(seen++)] = static_cast<std::int8_t>(lane);
            }
        }
    }
    return moves;
}
constexpr std::array<Moves, 3> kMoves{moves_for(Move::spread), moves_for(Move::repeat),
                                      moves_for(Move::compact)};

// Reads eight lanes, and writes eight as `move` says.
template <class T>
inline void move_eight(const T *from, const std::array<std::int8_t, 8> &move, T fill, void *to) {
#if DK_LEVEL > 0
    const __m128i index = _mm_cvtsi64_si128(load<long long>(move.data()));
    if constexpr (sizeof(T) == 1) {
        const __m128i moved = _mm_shuffle_epi8(_mm_cvtsi64_si128(load<long long>(from)), index);
        store(to, _mm_cvtsi128_si64(
                      _mm_blendv_epi8(moved, _mm_set1_epi8(static_cast<char>(fill)), index)));
        return;
    } else if constexpr (sizeof(T) == 2) {
        const __m128i wide = _mm_cvtepi8_epi16(index);
        const __m128i bytes =
            _mm_add_epi16(_mm_mullo_epi16(wide, _mm_set1_epi16(0x0202)), _mm_set1_epi16(0x0100));
        const __m128i moved =
            _mm_shuffle_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i *>(from)), bytes);
        _mm_storeu_si128(static_cast<__m128i *>(to),
                         _mm_blendv_epi8(moved, _mm_set1_epi16(static_cast<short>(fill)), wide));
        return;
    } else if constexpr (sizeof(T) == 4) {
        const __m256i wide = _mm256_cvtepi8_epi32(index);
        const __m256i moved = _mm256_permutevar8x32_epi32(
            _mm256_loadu_si256(reinterpret_cast<const __m256i *>(from)), wide);
        _mm256_storeu_si256(
            static_cast<__m256i *>(to),
            _mm256_blendv_epi8(moved, _mm256_set1_epi32(static_cast<int>(fill)), wide));
        return;
    }
#endif
#if DK_LEVEL > 1
    if constexpr (sizeof(T) == 8) {
        const __m512i wide = _mm512_maskz_cvtepi8_epi64(0xFF, index);
        const auto taken = static_cast<__mmask8>(~_mm_movemask_epi8(index));
        _mm512_storeu_si512(
            to, _mm512_mask_permutexvar_epi64(_mm512_set1_epi64(static_cast<long long>(fill)),
                                              taken, wide, _mm512_loadu_si512(from)));
        return;
    }
#endif
    for (size_t lane = 0; lane < 8; ++lane) {
        const auto is_fill = static_cast<T>(move[lane] >> 7); // all ones, so that nothing branches
        const T moved = from[move[lane] & 7];
        store<T>(static_cast<uint8_t *>(to) + (lane * sizeof(T)),
                 (moved & ~is_fill) | (fill & is_fill));
    }
}

#if DK_LEVEL == 1
// AVX2 moves wide lanes four at a time, as pairs of words. A negative word stands for the fill.
using WideMoves = std::array<std::array<int32_t, 8>, 16>;

constexpr WideMoves wide_moves_for(Move move) {
    WideMoves wide{};
    const Moves moves = moves_for(move);
    for (size_t bits = 0; bits < 16; ++bits) {
        for (size_t word = 0; word < 8; ++word) {
            wide[bits][word] = (2 * moves[bits][word / 2]) + static_cast<int>(word % 2);
        }
    }
    return wide;
}
#endif

// Moves eight lanes by a byte of a mask. For runs, `from` is the first run that starts there.
template <Move move, class T>
inline void move_group(const T *from, unsigned bits, T fill, void *to) {
#if DK_LEVEL == 1
    if constexpr (sizeof(T) == 8) {
        alignas(32) static constexpr WideMoves kWide = wide_moves_for(move);
        const auto half = [&](unsigned own, size_t read, size_t written) {
            const __m256i index =
                _mm256_load_si256(reinterpret_cast<const __m256i *>(kWide[own].data()));
            const T *first = from + read - (move == Move::repeat ? ~own & 1 : 0);
            __m256i moved = _mm256_permutevar8x32_epi32(
                _mm256_loadu_si256(reinterpret_cast<const __m256i *>(first)), index);
            if constexpr (move == Move::spread) {
                moved = _mm256_castpd_si256(_mm256_blendv_pd(
                    _mm256_castsi256_pd(moved),
                    _mm256_castsi256_pd(_mm256_set1_epi64x(static_cast<long long>(fill))),
                    _mm256_castsi256_pd(index)));
            }
            _mm256_storeu_si256(
                reinterpret_cast<__m256i *>(static_cast<uint8_t *>(to) + (8 * written)), moved);
        };
        const size_t lower = count_bits(bits & 15);
        half(bits & 15, 0, 0);
        half(bits >> 4, move == Move::compact ? 4 : lower, move == Move::compact ? lower : 4);
        return;
    }
#endif
    move_eight(from - (move == Move::repeat ? ~bits & 1 : 0),
               kMoves[static_cast<size_t>(move)][bits], fill, to);
}

// Returns a bit for each of 64 flags, which are 0 or 1.
inline uint64_t gather_flags(const uint8_t *flags) {
    uint64_t bits = 0;
#if DK_LEVEL > 0
    for (size_t half = 0; half < 2; ++half) {
        const __m256i some = _mm256_loadu_si256(reinterpret_cast<const __m256i *>(flags) + half);
        bits |= uint64_t{static_cast<uint32_t>(_mm256_movemask_epi8(_mm256_slli_epi16(some, 7)))}
                << (32 * half);
    }
#else
    for (size_t group = 0; group < 8; ++group) {
        bits |= (load<uint64_t>(flags + (8 * group)) * 0x0102040810204080ULL) >> 56 << (8 * group);
    }
#endif
    return bits;
}

} // namespace
} // namespace dk
