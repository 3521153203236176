// Where a program's strips go: into memory, or into a reduction.
//
// A sink's `take(machine, first, count, position)` evaluates a strip.
// `position` is where the strip lies in the whole array. `raised()` gives its own flags.
#pragma once

#include "strips/program.hpp"

namespace dk {

struct Store {
    uint8_t *out; // for position 0
    size_t size;

    void take(Machine &machine, int64_t first, size_t count, int64_t position) const {
        uint8_t *target = out + (static_cast<size_t>(position) * size);
        ask_for(target, count * size, count * size);
        machine.evaluate(first, count, target);
    }
    static int raised() { return 0; }
};

// The array is `rows` by `columns` for each of several tables, and the rows are reduced.
struct Grid {
    int64_t rows, columns;
    int64_t table; // the first that has totals here

    // Calls `visit(offset in the strip, count, row, number of the total)` for each part of a strip
    // that lies in one row; or, where there is one column, in one table.
    template <class Visit> void split(int64_t position, size_t count, Visit visit) const {
        const int64_t length = columns > 1 ? columns : rows;
        int64_t line = position / length;
        int64_t place = position % length;
        for (size_t done = 0; done < count; place = 0, ++line) {
            const size_t some = std::min(count - done, static_cast<size_t>(length - place));
            if (columns > 1) {
                visit(done, some, line % rows, (((line / rows) - table) * columns) + place);
            } else {
                visit(done, some, place, line - table);
            }
            done += some;
        }
    }
};

// Adds up in doubles or in 64-bit integers. With weights, it is a product with a few vectors.
class Sum {
  public:
    Grid grid;
    Number type;
    bool is_exact; // whether the totals are integers
    uint8_t *totals;
    // For each vector, a weight for each row, and then `stride` totals. They are finite.
    const uint8_t *weights = nullptr;
    size_t vectors = 1;
    size_t stride = 0;
    const Source *lone = nullptr; // the program's one step, if it only reads

    void take(Machine &machine, int64_t first, size_t count, int64_t position) {
        if (take_codes(first, count, position)) {
            return;
        }
        const Strip strip = machine.evaluate(first, count, nullptr);
        if (strip.is_constant && std::all_of(strip.data, strip.data + type.size,
                                             [](uint8_t byte) { return byte == 0; })) {
            return;
        }
        const uint8_t *values = machine.whole(count);
        grid.split(position, count, [&](size_t offset, size_t some, int64_t row, int64_t number) {
            for (size_t vector = 0; vector < vectors; ++vector) {
                const uint8_t *weight =
                    weights != nullptr ? weights + (((vector * static_cast<size_t>(grid.rows)) +
                                                     static_cast<size_t>(row)) *
                                                    type.size)
                                       : nullptr;
                add(values + (offset * type.size), some, weight,
                    static_cast<size_t>(number) + (vector * stride));
            }
        });
        flags |= lone == nullptr ? take_flags() : 0; // or the next step would get the blame
    }

    [[nodiscard]] int raised() const { return (flags | take_flags()) & ~FE_UNDERFLOW; }

  private:
    int flags = 0;

    [[nodiscard]] double *reals() const { return reinterpret_cast<double *>(totals); }
    [[nodiscard]] uint64_t *integers() const { return reinterpret_cast<uint64_t *>(totals); }

    void add(const uint8_t *values, size_t count, const uint8_t *weight, size_t number) const {
        const Kernels &with = kernels();
        if (grid.columns == 1 && is_exact) {
            integers()[number] += with.sum_integers(type, values, count);
        } else if (grid.columns == 1) {
            reals()[number] += weight != nullptr ? with.dot(type.size, values, weight, count)
                                                 : with.sum_reals(type, values, count);
        } else if (is_exact) {
            with.add_integers(type, values, count, integers() + number);
        } else if (weight == nullptr) {
            with.add_reals(type, values, count, nullptr, reals() + number);
        } else {
            const double factor = type.size == 4 ? load<float>(weight) : load<double>(weight);
            with.add_reals(type, values, count, &factor, reals() + number);
        }
    }

    // A strip of whole numbers adds up exactly, so its codes give the same sum as its values.
    bool take_codes(int64_t first, size_t count, int64_t position) const {
        if (lone == nullptr || grid.columns > 1 || weights != nullptr || type.kind == 'b' ||
            (position % grid.rows) + static_cast<int64_t>(count) > grid.rows) {
            return false;
        }
        const auto [tile, lane] = lone->coded(first, count);
        uint64_t total = 0;
        if (tile == nullptr || tile->header.low > tile->header.high || lane % kBlock != 0 ||
            (count % kBlock != 0 && lane + count != tile->header.count) ||
            !kernels().sum_codes(*tile, lane / kBlock, (lane + count + kBlock - 1) / kBlock,
                                 total)) {
            return false;
        }
        const int64_t number = (position / grid.rows) - grid.table;
        if (is_exact) {
            integers()[number] += total;
        } else {
            reals()[number] += static_cast<double>(static_cast<int64_t>(total));
        }
        return true;
    }
};

// Reduces with an inner loop, such as that of `maximum`, for which a repeat changes nothing.
struct Extreme {
    Grid grid;
    Loop loop;
    std::ptrdiff_t size;
    uint8_t *totals;

    void take(Machine &machine, int64_t first, size_t count, int64_t position) const {
        const Strip strip = machine.evaluate(first, count, nullptr);
        const bool is_one = strip.is_constant && grid.columns == 1;
        const uint8_t *values = is_one ? strip.data : machine.whole(count);
        grid.split(position, count, [&](size_t offset, size_t some, int64_t, int64_t number) {
            const uint8_t *own = values + (is_one ? 0 : static_cast<std::ptrdiff_t>(offset) * size);
            char *total = reinterpret_cast<char *>(totals) + (number * size);
            std::array<char *, 3> data{total, reinterpret_cast<char *>(const_cast<uint8_t *>(own)),
                                       total};
            const std::ptrdiff_t step = grid.columns > 1 ? size : 0;
            const std::array<std::ptrdiff_t, 3> strides{step, size, step};
            const auto length = static_cast<std::ptrdiff_t>(is_one ? 1 : some);
            loop.function(data.data(), &length, strides.data(), loop.data);
        });
        take_flags();
    }
    static int raised() { return 0; }
};

// The count, the mean as a shift and an offset, and the sum of squared distances from it.
struct Moments {
    Number type;
    double *state;
    int flags = 0;

    void take(Machine &machine, int64_t first, size_t count, int64_t) {
        machine.evaluate(first, count, nullptr);
        const uint8_t *values = machine.whole(count);
        const auto many = static_cast<double>(count);
        const double guess = kernels().sum_reals(type, values, count) / many;
        const auto [distances, squares] = kernels().sum_distances(type, values, count, guess);
        state[1] = state[0] == 0 ? guess : state[1];
        const double gap = (guess - state[1]) + ((distances / many) - state[2]);
        const double share = many / (state[0] + many);
        state[3] += (squares - (distances * distances / many)) + (gap * gap * (state[0] * share));
        state[2] += gap * share;
        state[0] += many;
        flags |= take_flags();
    }
    [[nodiscard]] int raised() const { return flags; }
};

} // namespace dk
