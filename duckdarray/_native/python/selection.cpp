#include "python/selection.hpp"

namespace dk {
namespace {

struct Term {
    nb::object indices;
    npy_intp length;
    npy_intp stride;
};

bool as_integer(PyObject *item, Py_ssize_t &value) {
    if (PyLong_CheckExact(item)) {
        value = PyLong_AsSsize_t(item);
    } else if (PyArray_IsScalar(item, Integer)) {
        value = PyNumber_AsSsize_t(item, PyExc_OverflowError);
    } else {
        return false;
    }
    if (value == -1 && PyErr_Occurred() != nullptr) {
        PyErr_Clear();
        return false;
    }
    return true;
}

// Returns contiguous intp, or null if the item is not plainly that.
nb::object as_indices(PyObject *item, int64_t most) {
    if (PyList_CheckExact(item)) {
        npy_intp count = PyList_GET_SIZE(item);
        nb::object array = checked(PyArray_SimpleNew(1, &count, NPY_INTP));
        auto *indices = reinterpret_cast<npy_intp *>(memory_of(array));
        for (npy_intp number = 0; number < count; ++number) {
            PyObject *element =
                number < PyList_GET_SIZE(item) ? PyList_GET_ITEM(item, number) : Py_None;
            // NumPy would make floats of a list that mixes signed and unsigned integers.
            if (PyArray_IsScalar(element, UnsignedInteger) ||
                !as_integer(element, indices[number])) {
                return {};
            }
        }
        return array;
    }
    PyArrayObject *array = as_array(item);
    if (!PyArray_CheckExact(item) || !PyArray_ISINTEGER(array) || PyArray_NDIM(array) == 0 ||
        PyArray_SIZE(array) > most || PyArray_CanCastSafely(PyArray_TYPE(array), NPY_INTP) == 0) {
        return {};
    }
    return checked(PyArray_FROM_OTF(item, NPY_INTP, NPY_ARRAY_IN_ARRAY));
}

bool broadcast(Vector<npy_intp> &shape, PyArrayObject *array) {
    const auto ndim = static_cast<size_t>(PyArray_NDIM(array));
    shape.insert(shape.begin(), ndim - std::min(ndim, shape.size()), 1);
    for (size_t axis = 0; axis < ndim; ++axis) {
        npy_intp &length = shape[shape.size() - ndim + axis];
        const npy_intp own = PyArray_DIMS(array)[axis];
        if (own == 0 || (own != length && own != 1 && length != 1)) {
            return false;
        }
        length = std::max(length, own);
    }
    return true;
}

bool add_offsets(Vector<int64_t> &offsets, const Term &term, const Vector<npy_intp> &shape) {
    nb::object spread = term.indices;
    if (static_cast<size_t>(PyArray_SIZE(as_array(spread))) != offsets.size()) {
        spread = checked(PyArray_SimpleNew(static_cast<int>(shape.size()), shape.data(), NPY_INTP));
        if (PyArray_CopyInto(as_array(spread), as_array(term.indices)) < 0) {
            nb::raise_python_error();
        }
    }
    const auto *indices = reinterpret_cast<const npy_intp *>(memory_of(spread));
    for (size_t number = 0; number < offsets.size(); ++number) {
        const npy_intp index = indices[number] + (indices[number] < 0 ? term.length : 0);
        if (index < 0 || index >= term.length) {
            return false;
        }
        offsets[number] += index * term.stride;
    }
    return true;
}

// Takes an index apart, one item at a time.
class Parser {
  public:
    Vector<Term> terms;
    bool together = true; // whether the integers and arrays stand side by side

    Parser(const Layout &array, Selection &result, int64_t limit)
        : whole(array), selection(result), most(limit / array.itemsize()) {}

    bool parse(PyObject *const *items, size_t count) {
        const auto width =
            static_cast<size_t>(std::count_if(items, items + count, [](PyObject *item) {
                return item != Py_None && item != Py_Ellipsis;
            }));
        if (width > whole.ndim || whole.ndim + count > NPY_MAXDIMS) {
            return false;
        }
        size_t rest = whole.ndim - width;
        bool had_ellipsis = false;
        for (size_t number = 0; number < count; ++number) {
            PyObject *item = items[number];
            if (item == Py_Ellipsis) {
                if (std::exchange(had_ellipsis, true)) {
                    return false;
                }
                selection.is_point = false;
                keep(std::exchange(rest, 0));
            } else if (item == Py_None) {
                add(1, 0);
            } else if (!(PySlice_Check(item) ? slice(item) : pick(item, number))) {
                return false;
            }
        }
        keep(rest);
        return true;
    }

  private:
    const Layout &whole;
    Selection &selection;
    int64_t most;
    size_t axis = 0;
    size_t picks_end = 0; // the number of the item after the last integer or array

    void add(npy_intp length, npy_intp stride) {
        Layout &layout = selection.layout;
        layout.shape[layout.ndim] = length;
        layout.strides[layout.ndim++] = stride;
        selection.is_point = false;
    }

    void keep(size_t count) {
        for (; count > 0; --count, ++axis) {
            add(whole.shape[axis], whole.strides[axis]);
        }
    }

    bool slice(PyObject *item) {
        Py_ssize_t start = 0;
        Py_ssize_t stop = 0;
        Py_ssize_t step = 0;
        if (PySlice_Unpack(item, &start, &stop, &step) < 0) {
            PyErr_Clear();
            return false;
        }
        if (std::abs(step) > whole.shape[axis]) {
            return false;
        }
        add(PySlice_AdjustIndices(whole.shape[axis], &start, &stop, step),
            whole.strides[axis] * step);
        selection.layout.offset += start * whole.strides[axis++];
        return true;
    }

    bool pick(PyObject *item, size_t number) {
        together = together && (picks_end == 0 || picks_end == number);
        selection.place = picks_end > 0 ? selection.place : selection.layout.ndim;
        picks_end = number + 1;
        const npy_intp length = whole.shape[axis];
        const npy_intp stride = whole.strides[axis++];
        if (Py_ssize_t index = 0; as_integer(item, index)) {
            if (index < -length || index >= length) {
                return false;
            }
            selection.layout.offset += (index < 0 ? index + length : index) * stride;
            return true;
        }
        terms.push_back({as_indices(item, most), length, stride});
        selection.is_point = false;
        return terms.back().indices.is_valid() &&
               broadcast(selection.picked_shape, as_array(terms.back().indices));
    }
};

} // namespace

bool Selection::resolve(const Layout &whole, nb::handle index, int64_t limit) {
    layout.offset = whole.offset;
    layout.dtype = whole.dtype;
    PyObject *lone = index.ptr();
    Parser parser(whole, *this, limit);
    const bool is_tuple = PyTuple_CheckExact(lone);
    if (!parser.parse(is_tuple ? &PyTuple_GET_ITEM(lone, 0) : &lone,
                      is_tuple ? static_cast<size_t>(PyTuple_GET_SIZE(lone)) : 1) ||
        std::count(layout.shape.data(), layout.shape.data() + layout.ndim, 0) > 0) {
        return false;
    }
    if (parser.terms.empty()) {
        return true;
    }
    place = parser.together ? place : 0;
    if (layout.ndim + picked_shape.size() > NPY_MAXDIMS || !fits(limit)) {
        return false;
    }
    // The result is in C order, as the general route's is, if the other axes are slowest first.
    npy_intp slowest_indexed = 0;
    for (const Term &term : parser.terms) {
        slowest_indexed = std::max(slowest_indexed, std::abs(term.stride));
    }
    npy_intp previous = NPY_MAX_INTP;
    for (size_t axis = 0; axis < layout.ndim; ++axis) {
        const npy_intp stride = std::abs(layout.strides[axis]);
        if (layout.shape[axis] > 1 && (stride > std::exchange(previous, stride) ||
                                       (axis < place && stride <= slowest_indexed))) {
            return false;
        }
    }
    const auto count = static_cast<size_t>(
        PyArray_MultiplyList(picked_shape.data(), static_cast<int>(picked_shape.size())));
    if (count > static_cast<size_t>(limit) / 2) { // the offsets would dwarf the values
        return false;
    }
    offsets.resize(count);
    return std::all_of(parser.terms.begin(), parser.terms.end(),
                       [&](const Term &term) { return add_offsets(offsets, term, picked_shape); });
}

size_t Selection::shape(std::array<npy_intp, NPY_MAXDIMS> &out) const {
    const npy_intp *split = layout.shape.data() + (picked_shape.empty() ? 0 : place);
    npy_intp *end = std::copy(layout.shape.data(), split, out.data());
    end = std::copy(picked_shape.begin(), picked_shape.end(), end);
    return static_cast<size_t>(std::copy(split, layout.shape.data() + layout.ndim, end) -
                               out.data());
}

bool Selection::fits(int64_t limit) const {
    std::array<npy_intp, NPY_MAXDIMS> lengths;
    int64_t nbytes = layout.itemsize();
    for (size_t axis = shape(lengths); axis-- > 0;) {
        if (__builtin_mul_overflow(nbytes, lengths[axis], &nbytes)) {
            return false;
        }
    }
    return 0 < nbytes && nbytes <= limit;
}

void Selection::describe(Walk &walk, const npy_intp *strides) const {
    Axis picks{static_cast<int64_t>(offsets.size()), 1, 0, offsets.data()};
    for (size_t axis = 0; axis < picked_shape.size(); ++axis) {
        picks.memory_stride = picked_shape[axis] > 1 ? strides[place + axis] : picks.memory_stride;
    }
    // The picks go within the axes that are slower than all of them, as columns are in F order.
    int64_t reach = 0;
    if (!is_view() && layout.ndim > 0) {
        const auto [low, high] = std::minmax_element(offsets.begin(), offsets.end());
        reach = *high - *low;
    }
    for (const bool is_outer : {true, false}) {
        for (size_t axis = 0; axis < layout.ndim; ++axis) {
            if ((std::abs(layout.strides[axis]) > reach) == is_outer) {
                walk.add({layout.shape[axis], layout.strides[axis],
                          strides[axis < place ? axis : axis + picked_shape.size()]});
            }
        }
        if (is_outer && !is_view()) {
            walk.add(picks);
        }
    }
}

} // namespace dk
