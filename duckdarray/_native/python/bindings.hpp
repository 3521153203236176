// What the parts of the module share.
#pragma once

#include <nanobind/nanobind.h>
#include <structmember.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL duckdarray_numpy_api
#ifndef DK_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "table/table.hpp"

namespace dk {

namespace nb = nanobind;

inline PyArrayObject *as_array(nb::handle object) {
    return reinterpret_cast<PyArrayObject *>(object.ptr());
}

inline uint8_t *memory_of(nb::handle array) {
    return static_cast<uint8_t *>(PyArray_DATA(as_array(array)));
}

// Takes over a new reference from Python's C API, or raises its error.
inline nb::object checked(PyObject *result) {
    if (result == nullptr) {
        nb::raise_python_error();
    }
    return nb::steal(result);
}

// A `Layout`, which is a tuple of an offset, a shape, strides and a dtype.
struct Layout {
    int64_t offset = 0;
    size_t ndim = 0;
    std::array<npy_intp, NPY_MAXDIMS> shape;
    std::array<npy_intp, NPY_MAXDIMS> strides;
    PyArray_Descr *dtype = nullptr;

    Layout() = default;
    explicit Layout(nb::handle layout);
    explicit Layout(PyArrayObject *array)
        : ndim(static_cast<size_t>(PyArray_NDIM(array))), dtype(PyArray_DESCR(array)) {
        for (size_t axis = 0; axis < ndim; ++axis) {
            shape[axis] = PyArray_DIMS(array)[axis];
            strides[axis] = PyArray_STRIDES(array)[axis];
        }
    }

    [[nodiscard]] int64_t itemsize() const { return PyDataType_ELSIZE(dtype); }
    [[nodiscard]] Range span() const;
    [[nodiscard]] bool is_packed(bool backwards) const;
    bool operator==(const Layout &other) const;
};

nb::list to_list(const Vector<size_t> &numbers);

void bind_tiles(nb::module_ &module);
void bind_table(nb::module_ &module);
void bind_files(nb::module_ &module);
void bind_strips(nb::module_ &module);
void bind_calls(nb::module_ &module);

} // namespace dk
