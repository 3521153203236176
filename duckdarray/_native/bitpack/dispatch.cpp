// Choosing a set of kernels at run time.
#include <atomic>

#include "bitpack/kernels.hpp"

namespace dk {

extern const Kernels kernels_0;
#ifdef __x86_64__
extern const Kernels kernels_1, kernels_2;
#endif

namespace {
std::atomic<const Kernels *> in_use{&kernels_0};
} // namespace

std::vector<const Kernels *> available_kernels() {
    std::vector<const Kernels *> found{&kernels_0};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
        __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt")) {
        found.push_back(&kernels_1);
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
            found.push_back(&kernels_2);
        }
    }
#endif
    return found;
}

const Kernels &kernels() { return *in_use.load(std::memory_order_relaxed); }

void use_kernels(const Kernels &chosen) { in_use = &chosen; }

} // namespace dk
