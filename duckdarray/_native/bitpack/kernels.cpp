// One set of kernels. The build compiles this file once for each DK_LEVEL.
//
// The target comes from a pragma after the shared headers, and not from a flag. So the inline
// functions of those headers stay baseline code, whichever copy of them the linker keeps.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>

#include "bitpack/kernels.hpp"

#if DK_LEVEL == 0
#define DK_KERNELS kernels_0
#ifdef __aarch64__
#define DK_NAME "neon"
#else
#define DK_NAME "baseline"
#endif
#elif DK_LEVEL == 1
#define DK_KERNELS kernels_1
#define DK_NAME "avx2"
#define DK_TARGET "avx2,bmi,bmi2,popcnt"
#else
#define DK_KERNELS kernels_2
#define DK_NAME "avx512"
#define DK_TARGET "avx2,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl"
#endif

#ifdef DK_TARGET
#include <immintrin.h>
#define DK_TEXT(text) _Pragma(#text)
#define DK_PRAGMA(text) DK_TEXT(text)
#ifdef __clang__
DK_PRAGMA(clang attribute push(__attribute__((target(DK_TARGET))), apply_to = function))
#else
DK_PRAGMA(GCC target(DK_TARGET))
#endif
#endif

#include "bitpack/choose.hpp"
#include "bitpack/decode.hpp"
#include "bitpack/encode.hpp"
#include "bitpack/runs.hpp"
#include "bitpack/tally.hpp"

namespace dk {
extern const Kernels DK_KERNELS;
const Kernels DK_KERNELS{DK_NAME,      decode,    decode_whole, gather,        choose,   encode,
                         repeats,      sum_reals, sum_integers, sum_distances, dot,      add_reals,
                         add_integers, sum_codes, look_up,      count_bytes,   pack_runs};
} // namespace dk

#if defined(DK_TARGET) && defined(__clang__)
#pragma clang attribute pop
#endif
