// What a plain index picks: integers, slices, an ellipsis, None, and arrays of integers.
#pragma once

#include "python/bindings.hpp"

namespace dk {

struct Selection {
    Layout layout;        // of the axes that no integer or array has taken
    bool is_point = true; // whether NumPy gives a scalar

    // With arrays: their common shape, which goes before axis `place`, and an offset for each
    // place.
    Vector<npy_intp> picked_shape;
    Vector<int64_t> offsets;
    size_t place = 0;

    // Returns false for any other index, for one that NumPy refuses or that picks nothing, and for
    // one with arrays that picks more than `limit` bytes or in an order that needs planning.
    bool resolve(const Layout &whole, nb::handle index, int64_t limit);

    [[nodiscard]] bool is_view() const { return offsets.empty(); }

    // Returns the number of axes.
    size_t shape(std::array<npy_intp, NPY_MAXDIMS> &out) const;

    [[nodiscard]] bool fits(int64_t limit) const;

    // `strides` go with `shape`. Those of the arrays' axes must amount to one.
    void describe(Walk &walk, const npy_intp *strides) const;
};

} // namespace dk
