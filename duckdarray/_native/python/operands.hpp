// Small operands as ndarrays, on which NumPy itself then runs, and its results as our arrays.
#pragma once

#include "python/handles.hpp"
#include "python/selection.hpp"

namespace dk {

// What the options and the workspace allow at this moment.
struct Limits {
    int64_t tile = 0;  // the largest result of stored operands that is dense
    int64_t dense = 0; // larger dense operands are for the threads
    int64_t hot = 0;
    int64_t decoded = 0;
    bool gives_ndarrays = false;
    bool writeable_copies = false;
    bool on_heap = true;

    static Limits now();
};

// Whether the error state or a warning filter could make a floating-point error an exception.
bool errors_may_raise();

inline bool is_watched() { return PyList_GET_SIZE(python.listeners.ptr()) > 0; }

inline bool is_number(PyObject *value) {
    return PyFloat_CheckExact(value) || PyLong_CheckExact(value) || PyBool_Check(value) ||
           PyComplex_CheckExact(value) ||
           (PyArray_CheckAnyScalarExact(value) &&
            (PyArray_IsScalar(value, Number) || PyArray_IsScalar(value, Bool)));
}

// Counts the cost of reaching a range through the table, which may make that range hot.
void touch(Handle &array, Range range, int64_t cost);

// Each returns false, and a write may be half done, if only Python can do it.
bool read(Handle &array, Walk &walk);
bool write(Handle &array, Walk &walk);

// Returns the selection in a new ndarray, or null.
nb::object read(Handle &array, const Selection &selection, const npy_intp *strides = nullptr);
// Returns all of a stored array in the memory order of `ndarray.copy("K")`, or null.
nb::object decode(Handle &array, const Layout &layout);

// NumPy's last bit can depend on strides. So that it never depends on what is hot, it gets the
// elements of a stored array as they lie only if that cannot matter.
enum class Strides : uint8_t { any, any_if_real, rows, packed };

class Call {
  public:
    static constexpr size_t kMost = 8;

    struct Operand {
        nb::object value; // null until a stored array has been fetched
        Handle *array = nullptr;
        int64_t size = 1;
        int64_t last = 1; // the length of the last axis
        bool is_stored = false;
    };

    const Limits limits = Limits::now();
    std::array<Operand, kMost> operands;
    size_t count = 0;

    // Takes a number, or an array of at most so many `tiles` if stored. It reads nothing.
    bool add(PyObject *value, int64_t tiles = 1);

    // Tells whether a result of `size` elements may be made in one piece.
    [[nodiscard]] bool allows(double size) const;
    [[nodiscard]] bool has_axes() const { return ndim > 0; }
    [[nodiscard]] double broadcast_size() const;

    bool fetch(Strides strides);
    [[nodiscard]] PyObject *operator[](size_t index) const { return operands[index].value.ptr(); }

    // Returns NumPy's result as the caller gets it, or null if it is a view of an operand.
    [[nodiscard]] nb::object finish(nb::object result) const;

  private:
    std::array<npy_intp, NPY_MAXDIMS> shape; // the last axis first
    size_t ndim = 0;
    int64_t itemsize = 1;
    int64_t tile = std::numeric_limits<int64_t>::max();
    Handle *like = nullptr; // the first stored operand
    bool derived = false;
    bool has_complex = false;

    // Measures an operand, and widens the result to hold it.
    bool broadcast(Operand &operand, const Layout &layout);
};

// `tile` is the size of a stored operand's tiles, or 0.
nb::object wrap_result(nb::object values, bool derived, const Limits &limits, int64_t tile);

// Notes a write to `values`, which `array` kept. False means that it must be made again.
inline bool wrote(Handle &array, nb::handle values) {
    if (array.values != values.ptr()) {
        return false;
    }
    if (array.port != nullptr) {
        array.port->is_dirty = array.port->is_used = true;
    }
    return true;
}

nb::object get_item(Handle &array, PyObject *index);
bool set_item(Handle &array, PyObject *index, PyObject *value);
// Returns the ndarray whose buffer the array's is, or None.
nb::object to_buffer(Handle &array, bool with_format);
nb::object to_array(Handle &array, PyObject *dtype, PyObject *copy);

} // namespace dk
