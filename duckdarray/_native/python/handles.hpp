// The fields of an array, of its holder and of a table's port, where the fast path reaches them.
//
// An array may keep an ndarray over its elements: those of dense storage, or those of the part of a
// table that is hot. Whoever owns that memory lists such arrays, and releases them before it goes.
// All of this happens under the GIL.
#pragma once

#include <limits>

#include "python/bindings.hpp"

namespace dk {

struct Handle;

// Memory that arrays keep ndarrays over.
struct Room {
    Handle *first;
    std::uintptr_t origin; // where the storage's first byte is, or would be

    void release();
};

// The way into a table, as `_storage/hot.py` describes it.
struct Port {
    PyObject head;
    PyObject *slots;
    PyObject *memory; // the bytes from `start` to `stop`, which the table may lack; or null
    Room room;
    int64_t start, stop;
    int64_t limit;            // the most bytes for one call
    int64_t low, high, spent; // what has been touched lately outside `memory`, and at what cost
    bool is_open, is_dirty, is_used;
    bool is_overdrawn; // Python must see if there is room before the table is written

    [[nodiscard]] Table &table() const { return *nb::inst_ptr<Table>(slots); }
    [[nodiscard]] bool holds(Range range) const {
        return is_open && start <= range.low && range.high <= stop;
    }
    [[nodiscard]] bool meets(Range range) const {
        return memory != nullptr && range.low < stop && start < range.high;
    }
};

// The base of `Holder`.
struct Home {
    PyObject head;
    PyObject *root, *scope, *layout, *buffer;
    Port *port;
    Room room;
    int busy; // counts those who write or swap the buffer, and so must not meet a kept ndarray
    bool derived;
    int64_t uncounted; // the bytes of a short result of which the ledger has not been told
    inline static int64_t all_uncounted = 0;
};

// The base of `Core`.
struct Handle {
    PyObject head;
    Home *home;
    PyObject *layout; // null until it is asked for, in a view that was made from `values`
    PyObject *base;
    PyObject *values;
    Port *port; // whose memory `values` lies in, unless that is dense
    Handle *next, **link;
    bool is_view, is_read_only;

    void keep(nb::object array, Port *owner);
    void release();
    // The layout, be it the array's own or its holder's.
    nb::object described();
    // Returns the kept ndarray, making one if the elements are in memory; or null.
    PyObject *kept() { return values != nullptr ? values : attach(); }

  private:
    PyObject *attach();
};

template <class T> PyObject *object_of(T *fields) { return reinterpret_cast<PyObject *>(fields); }

// References that live as long as the process. `_array/fast.py` says what each is.
struct Context {
    PyTypeObject *handle_type, *port_type, *array_type, *holder_type, *layout_type;
    nb::handle listeners, allocator, heap, scope, options, limits;
    nb::handle read, finish, warm, is_outside, exported, exact_ufuncs, products, functions;
    nb::handle as_strided, errstate, warnings, errors_may_raise;
};
extern Context python; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

// An interned string, made once for each place that names it.
#define DK_NAME(text)                                                                              \
    ([] {                                                                                          \
        static PyObject *const interned = PyUnicode_InternFromString(text);                        \
        return interned;                                                                           \
    }())

inline nb::object attribute(nb::handle object, PyObject *name) {
    return checked(PyObject_GetAttr(object.ptr(), name));
}

inline Handle *as_handle(PyObject *object) {
    auto *handle = reinterpret_cast<Handle *>(object);
    return Py_TYPE(object) == python.array_type && handle->home != nullptr ? handle : nullptr;
}

// Records have gaps and scalars that are views, and objects are no bytes, so Python sees to them.
inline bool is_plain(const PyArray_Descr *dtype) {
    return dtype->type_num < NPY_NTYPES_LEGACY && dtype->type_num != NPY_VOID &&
           dtype->type_num != NPY_OBJECT && !PyDataType_HASFIELDS(dtype) &&
           PyDataType_ELSIZE(dtype) > 0;
}

nb::object new_array(PyArray_Descr *dtype, size_t ndim, const npy_intp *shape,
                     const npy_intp *strides = nullptr, void *memory = nullptr, int flags = 0);

// What `from_ndarray` does, but for counting the result.
nb::object wrap(nb::object values, bool derived);
// What `Core._derive` does, for a layout or for a view of the kept ndarray.
nb::object derive(Handle &array, const Layout &layout);
nb::object derive(Handle &array, nb::object values);

// Returns `work()`, with a C++ exception turned into Python's and `failure`.
template <class Result, class Work> Result guarded(Result failure, Work &&work) noexcept {
    try {
        return work();
    } catch (nb::python_error &error) {
        error.restore();
    } catch (const std::bad_alloc &) {
        PyErr_NoMemory();
    } catch (const std::exception &error) {
        PyErr_SetString(PyExc_SystemError, error.what());
    }
    return failure;
}

template <class Function> PyType_Slot slot(int number, Function *function) {
    return {number, reinterpret_cast<void *>(function)};
}

PyTypeObject *add_type(nb::module_ &module, const char *name, size_t size, unsigned flags,
                       std::vector<PyType_Slot> slots);

// `protocols` are the slots of the array's operators.
void bind_handles(nb::module_ &module, std::vector<PyType_Slot> protocols);

} // namespace dk
