// The fast path of `a[index]`, `a[index] = value` and `np.asarray(a)`.
//
// Where the elements are in memory NumPy does the work, and otherwise the table does.
#include "python/operands.hpp"

namespace dk {
namespace {

using Lengths = std::array<npy_intp, NPY_MAXDIMS>;

bool is_basic_item(PyObject *item) {
    return PyLong_CheckExact(item) || PySlice_Check(item) || item == Py_None ||
           item == Py_Ellipsis || (!PyTuple_CheckExact(item) && PyArray_IsScalar(item, Integer));
}

bool is_basic(PyObject *index) {
    if (!PyTuple_CheckExact(index)) {
        return is_basic_item(index);
    }
    PyObject **items = &PyTuple_GET_ITEM(index, 0);
    return std::all_of(items, items + PyTuple_GET_SIZE(index), is_basic_item);
}

// Returns a small operand for NumPy, and any ndarray as it is; or null.
nb::object operand(PyObject *value) {
    if (PyArray_CheckExact(value) ? is_plain(PyArray_DESCR(as_array(value))) : is_number(value)) {
        return nb::borrow(value);
    }
    Call call;
    return call.add(value) && call.fetch(Strides::any) ? call.operands[0].value : nb::object();
}

// Returns an index with ndarrays for our arrays, or null if it holds anything unusual.
nb::object unwrapped(PyObject *index) {
    const auto one = [](PyObject *item) {
        const bool is_kept =
            is_basic_item(item) ||
            (PyList_CheckExact(item) &&
             std::all_of(&PyList_GET_ITEM(item, 0),
                         &PyList_GET_ITEM(item, 0) + PyList_GET_SIZE(item), is_number));
        if (is_kept) {
            return nb::borrow(item);
        }
        nb::object values = operand(item); // a 0-d array of ours may stand for an integer
        return values && as_handle(item) != nullptr && PyArray_NDIM(as_array(values)) == 0
                   ? nb::object()
                   : values;
    };
    if (!PyTuple_CheckExact(index)) {
        return one(index);
    }
    nb::object items = checked(PyTuple_New(PyTuple_GET_SIZE(index)));
    for (Py_ssize_t number = 0; number < PyTuple_GET_SIZE(index); ++number) {
        nb::object item = one(PyTuple_GET_ITEM(index, number));
        if (!item) {
            return {};
        }
        PyTuple_SET_ITEM(items.ptr(), number, item.release().ptr());
    }
    return items;
}

// Tells whether any part of an index shares `home`, so that a write could change it.
bool is_view_of(PyObject *index, const Home *home) {
    const auto shares = [home](PyObject *item) {
        const Handle *own = as_handle(item);
        return own != nullptr && own->home == home;
    };
    return PyTuple_CheckExact(index)
               ? std::any_of(&PyTuple_GET_ITEM(index, 0),
                             &PyTuple_GET_ITEM(index, 0) + PyTuple_GET_SIZE(index), shares)
               : shares(index);
}

bool is_mask(nb::handle index) {
    return PyArray_CheckExact(index.ptr()) && PyArray_ISBOOL(as_array(index));
}

// `index` has arrays, and no longer any of ours.
nb::object pick_with_numpy(Handle &array, nb::handle index) {
    Call call;
    if (!call.add(object_of(&array))) {
        return {};
    }
    const bool is_bounded = call.operands[0].is_stored || !call.limits.on_heap;
    const bool is_whole_mask =
        is_mask(index) && PyArray_SIZE(as_array(index)) == call.operands[0].size;
    if ((is_bounded && !is_whole_mask) || !call.fetch(Strides::packed)) {
        return {};
    }
    return call.finish(checked(PyObject_GetItem(call[0], index.ptr())));
}

// Fills `strides` so that `values` broadcast to the selection, or returns false.
bool spread(PyArrayObject *values, const Selection &selection, Lengths &strides) {
    Lengths shape;
    const size_t ndim = selection.shape(shape);
    const auto own = static_cast<size_t>(PyArray_NDIM(values));
    if (own > ndim) {
        return false;
    }
    std::fill_n(strides.data(), ndim, 0);
    for (size_t axis = 0; axis < own; ++axis) {
        const npy_intp length = PyArray_DIMS(values)[axis];
        if (length != 1 && length != shape[ndim - own + axis]) {
            return false;
        }
        strides[ndim - own + axis] = length == 1 ? 0 : PyArray_STRIDES(values)[axis];
    }
    for (size_t axis = selection.place + 1; axis < selection.place + selection.picked_shape.size();
         ++axis) {
        if (strides[axis - 1] != strides[axis] * shape[axis]) {
            return false;
        }
    }
    return true;
}

// Converts a number as an assignment does. Where NumPy's rule depends on the index, Python decides.
bool pack(nb::handle value, const Selection &selection, uint8_t *element) {
    PyObject *number = value.ptr();
    PyArray_Descr *dtype = selection.layout.dtype;
    const bool is_python = PyFloat_CheckExact(number) || PyLong_CheckExact(number) ||
                           PyBool_Check(number) || PyComplex_CheckExact(number);
    if (!PyDataType_ISNUMBER(dtype) ||
        !(is_python || Py_TYPE(number) == dtype->typeobj ||
          (selection.is_point && PyArray_IsScalar(number, Number)))) {
        return false;
    }
    if (PyArray_Pack(dtype, element, number) < 0) {
        nb::raise_python_error();
    }
    return true;
}

bool is_same(Handle &array, const Selection &selection, Handle *value) {
    if (value == nullptr || value->home != array.home || !selection.is_view()) {
        return false;
    }
    const nb::object own = value->described();
    return Layout(own) == selection.layout;
}

bool put(Handle &array, const Selection &selection, PyObject *value) {
    Lengths strides;
    alignas(16) std::array<uint8_t, 32> element{};
    uint8_t *memory = element.data();
    PyArray_Descr *dtype = selection.layout.dtype;
    nb::object values;
    if (pack(value, selection, memory)) {
        std::fill_n(strides.data(), selection.layout.ndim + selection.picked_shape.size(), 0);
    } else {
        values = operand(value);
        if (!values || !PyArray_CheckExact(values.ptr()) ||
            !spread(as_array(values), selection, strides)) {
            return false;
        }
        PyArrayObject *given = as_array(values);
        const bool is_cast = PyArray_EquivTypes(PyArray_DESCR(given), dtype) == 0;
        if (is_cast && (!PyArray_ISNUMBER(given) || PyArray_ISCOMPLEX(given) ||
                        !PyDataType_ISNUMBER(dtype) || selection.is_point)) {
            return false;
        }
        if (const Handle *own = as_handle(value);
            is_cast || (own != nullptr && own->home == array.home)) {
            Py_INCREF(dtype);
            values = checked(PyArray_CastToType(given, dtype, 0));
            if (!spread(as_array(values), selection, strides)) {
                return false;
            }
        }
        memory = memory_of(values);
    }
    Walk walk(selection.layout.offset, memory, selection.layout.itemsize());
    selection.describe(walk, strides.data());
    return write(array, walk);
}

void check_scope(const Handle &array) {
    if (array.home->scope != nullptr) {
        checked(PyObject_CallMethodNoArgs(array.home->scope, DK_NAME("check")));
    }
}

bool is_running(nb::handle code) {
    PyFrameObject *frame = PyEval_GetFrame();
    return frame != nullptr && nb::steal(object_of(PyFrame_GetCode(frame))).is(code);
}

// For a basic index. Where a line overlaps one with another step, NumPy may read what it has just
// written. Tiles never do that, and an answer must not depend on what is hot.
int assign_within(PyObject *values, PyObject *index, PyObject *source) {
    const nb::object target = checked(PyObject_GetItem(values, index));
    if (!PyArray_CheckExact(target.ptr()) || !PyArray_CheckExact(source)) {
        return PyObject_SetItem(values, index, source);
    }
    PyArrayObject *to = as_array(target);
    PyArrayObject *from = as_array(source);
    const bool is_risky = PyArray_NDIM(to) == 1 && PyArray_NDIM(from) > 0 &&
                          PyArray_STRIDE(to, 0) != PyArray_STRIDE(from, PyArray_NDIM(from) - 1);
    const nb::object safe =
        is_risky ? checked(PyArray_NewCopy(from, NPY_CORDER)) : nb::borrow(source);
    return PyArray_CopyObject(to, safe.ptr());
}

nb::object read_point(Handle &array, const Layout &point) {
    alignas(16) std::array<uint8_t, 256> element;
    Walk walk(point.offset, element.data(), point.itemsize());
    const bool is_read = point.itemsize() <= int64_t{sizeof element} && read(array, walk);
    return is_read ? checked(PyArray_Scalar(element.data(), point.dtype, nullptr)) : nb::object();
}

bool set_in_memory(Handle &array, PyObject *index, const nb::object &key, PyObject *value) {
    nb::object source = operand(value);
    const nb::object values = nb::borrow(array.kept());
    if (!source || !values || (array.port != nullptr && is_view_of(index, array.home))) {
        return false;
    }
    // A cast may fail half way, and only a dense array is left so.
    if (PyArray_Descr *dtype = PyArray_DESCR(as_array(values));
        array.port != nullptr && PyArray_CheckExact(source.ptr()) &&
        PyArray_DESCR(as_array(source)) != dtype) {
        Py_INCREF(dtype);
        source = checked(PyArray_FromArray(as_array(source), dtype, NPY_ARRAY_FORCECAST));
    }
    const Handle *own = array.port != nullptr ? as_handle(value) : nullptr;
    const bool is_within = own != nullptr && own->home == array.home && is_basic(index);
    const int status =
        (is_within ? assign_within : PyObject_SetItem)(values.ptr(), key.ptr(), source.ptr());
    const bool is_noted = wrote(array, values);
    if (status < 0) {
        nb::raise_python_error();
    }
    // Another thread has taken the memory away. The source may have changed with the target,
    // so what is written again is the outcome.
    if (!is_noted &&
        PyObject_SetItem(object_of(&array), key.ptr(),
                         checked(PyObject_GetItem(values.ptr(), key.ptr())).ptr()) < 0) {
        nb::raise_python_error();
    }
    return true;
}

} // namespace

nb::object get_item(Handle &array, PyObject *index) {
    nb::object key;
    if (is_basic(index)) {
        if (const nb::object values = nb::borrow(array.kept())) {
            nb::object result = checked(PyObject_GetItem(values.ptr(), index));
            if (array.port != nullptr) {
                array.port->is_used = true;
            }
            if (!PyArray_CheckExact(result.ptr())) {
                return result;
            }
            return values.is(array.values) ? derive(array, std::move(result)) : nb::object();
        }
    } else if (key = unwrapped(index); !key) {
        return {};
    } else if (array.home->root != nullptr || is_mask(key)) {
        return pick_with_numpy(array, key);
    }
    if (array.home->root != nullptr) {
        return {};
    }
    check_scope(array);
    const nb::object layout = array.described();
    const Layout whole(layout);
    Selection selection;
    const int64_t limit = array.home->port != nullptr ? array.home->port->limit : 0;
    if (!is_plain(whole.dtype) || !selection.resolve(whole, key ? key.ptr() : index, limit)) {
        return {};
    }
    if (selection.is_point) {
        return read_point(array, selection.layout);
    }
    if (selection.is_view()) {
        return derive(array, selection.layout);
    }
    nb::object values = read(array, selection);
    return values ? wrap_result(std::move(values), true, Limits::now(), limit) : values;
}

bool set_item(Handle &array, PyObject *index, PyObject *value) {
    const nb::object key = is_basic(index) ? nb::borrow(index) : unwrapped(index);
    if (!key || array.is_read_only) {
        return false;
    }
    if (array.kept() != nullptr) {
        return set_in_memory(array, index, key, value);
    }
    if (array.home->port == nullptr || array.home->scope != nullptr) {
        return false;
    }
    const int64_t limit = array.home->port->limit;
    const nb::object layout = array.described();
    const Layout whole(layout);
    Selection selection;
    if (!is_plain(whole.dtype) || !selection.resolve(whole, key, limit) || !selection.fits(limit)) {
        return false;
    }
    // The first is how `a[index] += value` ends.
    return is_same(array, selection, as_handle(value)) || put(array, selection, value);
}

nb::object to_buffer(Handle &array, bool with_format) {
    const Home &home = *array.home;
    if (home.root == nullptr && home.scope == nullptr && !home.derived) {
        return nb::none(); // at once, since NumPy asks for a buffer before every `__array__`
    }
    if (PyObject *kept = home.root != nullptr ? array.kept() : nullptr;
        kept != nullptr && PyArray_ISNUMBER(as_array(kept)) &&
        PyDataType_METADATA(PyArray_DESCR(as_array(kept))) == nullptr) {
        return checked(PyArray_View(as_array(kept), nullptr, nullptr));
    }
    return python.exported(nb::handle(object_of(&array)), with_format);
}

nb::object to_array(Handle &array, PyObject *dtype, PyObject *copy) {
    PyObject *kept = array.kept();
    const auto is_wanted = [&](PyArray_Descr *own) {
        return dtype == Py_None || dtype == object_of(own);
    };
    if (kept != nullptr && array.port == nullptr) {
        return copy != Py_True && is_wanted(PyArray_DESCR(as_array(kept)))
                   ? checked(PyArray_View(as_array(kept), nullptr, nullptr))
                   : nb::object();
    }
    // A result that passes for dense, though it is compressed, must be shown as dense.
    if (array.home->port == nullptr || array.home->derived || copy == Py_False ||
        is_running(python.as_strided)) {
        return {};
    }
    check_scope(array);
    const Limits limits = Limits::now();
    const nb::object layout = array.described();
    Selection all;
    all.layout = Layout(layout);
    if (array.home->port == nullptr || !is_plain(all.layout.dtype) ||
        !is_wanted(all.layout.dtype) ||
        !all.fits(std::min(array.home->port->limit, limits.decoded))) {
        return {};
    }
    nb::object values = decode(array, all.layout);
    if (values && copy == Py_None && !limits.writeable_copies) {
        PyArray_CLEARFLAGS(as_array(values), NPY_ARRAY_WRITEABLE);
    }
    return values;
}

} // namespace dk
