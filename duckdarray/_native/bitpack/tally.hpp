// Sums and counts of bytes, which is what most tiles of whole numbers decode to.
#pragma once

#include "bitpack/kernels.hpp"

namespace dk {
namespace {

inline void sum_columns(const uint8_t *bytes, size_t rows, size_t columns, uint64_t *totals) {
    constexpr size_t kRows = 256; // whose sum fits in 16 bits
    alignas(64) std::array<uint16_t, 2048> sums;
    for (size_t left = 0; left < columns; left += sums.size()) {
        const size_t width = std::min(sums.size(), columns - left);
        for (size_t top = 0; top < rows; top += kRows) {
            std::fill_n(sums.data(), width, 0);
            for (size_t row = top; row < std::min(rows, top + kRows); ++row) {
                const uint8_t *__restrict own = bytes + (row * columns) + left;
                for (size_t index = 0; index < width; ++index) {
                    sums[index] += own[index];
                }
            }
            for (size_t index = 0; index < width; ++index) {
                totals[left + index] += sums[index];
            }
        }
    }
}

inline uint64_t sum_bytes(const uint8_t *bytes, size_t count) {
    std::array<uint64_t, 512> totals{};
    sum_columns(bytes, count / totals.size(), totals.size(), totals.data());
    const uint64_t rest =
        std::accumulate(bytes + count - (count % totals.size()), bytes + count, uint64_t{0});
    return std::accumulate(totals.begin(), totals.end(), rest);
}

inline uint64_t sum_squares(const uint8_t *bytes, size_t count) {
    constexpr size_t kRun = 1 << 16; // whose squares add up within 32 bits
    uint64_t total = 0;
    for (size_t start = 0; start < count; start += kRun) {
        uint32_t some = 0;
        for (size_t index = start; index < std::min(count, start + kRun); ++index) {
            some += uint32_t{bytes[index]} * bytes[index];
        }
        total += some;
    }
    return total;
}

inline void count_bytes(const uint8_t *bytes, size_t count, uint64_t *counts) {
    // Neighbours are often equal, and with one table each would wait for the one before.
    std::array<std::array<uint64_t, 256>, 4> tables{};
    size_t done = 0;
    for (; done + 8 <= count; done += 8) {
        if (load<uint64_t>(bytes + done) == 0) {
            counts[0] += 8;
            continue;
        }
        for (size_t index = 0; index < 8; ++index) {
            ++tables[index % 4][bytes[done + index]];
        }
    }
    for (; done < count; ++done) {
        ++counts[bytes[done]];
    }
    for (size_t value = 0; value < 256; ++value) {
        counts[value] += tables[0][value] + tables[1][value] + tables[2][value] + tables[3][value];
    }
}

} // namespace
} // namespace dk
