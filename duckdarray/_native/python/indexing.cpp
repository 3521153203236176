// The fast path of `a[index]`, `a[index] = value` and `np.asarray(a)` for compressed arrays.
//
// Each method does what is plain, and hands everything else, every error included, to the general
// one in Python. They are the C API's own methods, since a call takes about a microsecond in all.
#include <numeric>

#include "python/selection.hpp"

namespace dk {
namespace {

using Lengths = std::array<npy_intp, NPY_MAXDIMS>;

// References that live as long as the process.
struct {
    nb::handle getitem, setitem, to_array; // the general methods
    nb::handle layout_type, listeners, get_options, wrap_picked;
} python;

struct {
    nb::handle holder, own_layout, base, writeable, root, scope, layout, buffer, lock, fast_path;
    nb::handle acquire, release, check, grew, max_dense_bytes, copy, writeable_copies;
} name;

nb::object attribute(nb::handle object, nb::handle key) {
    return checked(PyObject_GetAttr(object.ptr(), key.ptr()));
}

void call_method(nb::handle object, nb::handle key) {
    checked(PyObject_CallMethodNoArgs(object.ptr(), key.ptr()));
}

// An array whose buffer has a table that can be used directly.
struct Opened {
    nb::object holder, buffer, slots, layout;
    Table *table = nullptr;
    int64_t limit = 0; // the most bytes for one call
    bool has_scope = false;

    bool open(nb::handle array) {
        holder = attribute(array, name.holder);
        if (!attribute(holder, name.root).is_none() ||
            PyList_GET_SIZE(python.listeners.ptr()) > 0) {
            return false;
        }
        buffer = attribute(holder, name.buffer);
        const nb::object fast_path = attribute(buffer, name.fast_path);
        if (fast_path.is_none()) {
            return false;
        }
        slots = nb::borrow(PyTuple_GET_ITEM(fast_path.ptr(), 0));
        table = nb::inst_ptr<Table>(slots);
        limit = PyLong_AsSsize_t(PyTuple_GET_ITEM(fast_path.ptr(), 1));
        if (const nb::object scope = attribute(holder, name.scope); !scope.is_none()) {
            has_scope = true;
            call_method(scope, name.check);
        }
        layout = attribute(array, name.own_layout);
        if (layout.is_none()) {
            layout = attribute(holder, name.layout);
        }
        return true;
    }
};

// Records have gaps and scalars that are views, so Python sees to them.
bool is_plain(const Layout &layout) {
    return layout.dtype->type_num < NPY_NTYPES_LEGACY && layout.dtype->type_num != NPY_VOID &&
           !PyDataType_HASFIELDS(layout.dtype) && layout.itemsize() > 0;
}

nb::object new_array(PyArray_Descr *dtype, size_t ndim, const npy_intp *shape,
                     const npy_intp *strides = nullptr) {
    Py_INCREF(dtype);
    return checked(PyArray_NewFromDescr(&PyArray_Type, dtype, static_cast<int>(ndim), shape,
                                        strides, nullptr, 0, nullptr));
}

// Returns the selection in a new ndarray, or null.
nb::object read(const Table &table, const Selection &selection, const npy_intp *strides = nullptr) {
    Lengths shape;
    const size_t ndim = selection.shape(shape);
    nb::object values = new_array(selection.layout.dtype, ndim, shape.data(), strides);
    Walk walk(selection.layout.offset, memory_of(values), selection.layout.itemsize());
    selection.describe(walk, PyArray_STRIDES(as_array(values)));
    return table.read(walk) ? values : nb::object();
}

nb::object tuple_of(const Lengths &numbers, size_t count) {
    nb::object tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(count)));
    for (size_t index = 0; index < count; ++index) {
        PyTuple_SET_ITEM(tuple.ptr(), index,
                         checked(PyLong_FromSsize_t(numbers[index])).release().ptr());
    }
    return tuple;
}

// What `Core._derive` does.
nb::object derive(nb::handle array, nb::handle holder, const Layout &layout) {
    auto *layout_type = reinterpret_cast<PyTypeObject *>(python.layout_type.ptr());
    const nb::object own = checked(layout_type->tp_alloc(layout_type, 4));
    PyTuple_SET_ITEM(own.ptr(), 0, checked(PyLong_FromLongLong(layout.offset)).release().ptr());
    PyTuple_SET_ITEM(own.ptr(), 1, tuple_of(layout.shape, layout.ndim).release().ptr());
    PyTuple_SET_ITEM(own.ptr(), 2, tuple_of(layout.strides, layout.ndim).release().ptr());
    PyTuple_SET_ITEM(own.ptr(), 3, Py_NewRef(layout.dtype));
    nb::object view =
        checked(PyBaseObject_Type.tp_new(Py_TYPE(array.ptr()), nb::tuple().ptr(), nullptr));
    const nb::object base = attribute(array, name.base);
    nb::setattr(view, name.holder, holder);
    nb::setattr(view, name.own_layout, own);
    nb::setattr(view, name.base, base.is_none() ? array : nb::handle(base));
    if (attribute(array, name.writeable).ptr() != Py_True) {
        nb::setattr(view, name.writeable, Py_False);
    }
    return view;
}

nb::object get(nb::handle array, nb::handle index) {
    Opened opened;
    if (!opened.open(array)) {
        return {};
    }
    const Layout whole(opened.layout);
    Selection selection;
    if (!is_plain(whole) || !selection.resolve(whole, index, opened.limit)) {
        return {};
    }
    if (selection.is_point) {
        alignas(16) std::array<uint8_t, 256> element;
        Walk walk(selection.layout.offset, element.data(), whole.itemsize());
        const bool is_read =
            whole.itemsize() <= int64_t{sizeof element} && opened.table->read(walk);
        return is_read ? checked(PyArray_Scalar(element.data(), whole.dtype, nullptr))
                       : nb::object();
    }
    if (selection.is_view()) {
        return derive(array, opened.holder, selection.layout);
    }
    const nb::object values = read(*opened.table, selection);
    return values ? python.wrap_picked(values) : values;
}

bool is_packed(const Layout &layout, bool backwards) {
    int64_t step = layout.itemsize();
    for (size_t number = 0; number < layout.ndim; ++number) {
        const size_t axis = backwards ? number : layout.ndim - 1 - number;
        if (layout.shape[axis] != 1 && layout.strides[axis] != step) {
            return false;
        }
        step *= layout.shape[axis];
    }
    return true;
}

// Returns a small array's elements in the memory order of `ndarray.copy("K")`, or null.
nb::object decode(nb::handle array, nb::handle dtype) {
    Opened opened;
    if (!opened.open(array)) {
        return {};
    }
    Selection selection;
    const Layout &layout = *new (&selection.layout) Layout(opened.layout);
    const bool same_dtype =
        dtype.is_none() || dtype.ptr() == reinterpret_cast<PyObject *>(layout.dtype);
    if (!same_dtype || !is_plain(layout) || !selection.fits(opened.limit)) {
        return {};
    }
    int overflow = 0;
    const nb::object most =
        attribute(checked(PyObject_CallNoArgs(python.get_options.ptr())), name.max_dense_bytes);
    if (!selection.fits(PyLong_AsLongLongAndOverflow(most.ptr(), &overflow))) {
        return {};
    }
    if (is_packed(layout, false)) {
        return read(*opened.table, selection);
    }
    std::array<size_t, NPY_MAXDIMS> order;
    std::iota(order.data(), order.data() + layout.ndim, 0);
    const bool is_fortran = is_packed(layout, true);
    std::sort(order.data(), order.data() + layout.ndim,
              [&](size_t one, size_t other) { // fastest first
                  return is_fortran ? one < other
                                    : std::pair(std::abs(layout.strides[one]), other) <
                                          std::pair(std::abs(layout.strides[other]), one);
              });
    Lengths strides;
    int64_t step = layout.itemsize();
    for (size_t number = 0; number < layout.ndim; ++number) {
        strides[order[number]] = step;
        step *= layout.shape[order[number]];
    }
    return read(*opened.table, selection, strides.data());
}

// Returns the right side of an assignment as an ndarray, if it is one or is a small array of ours.
nb::object ndarray_of(nb::handle array, nb::handle value) {
    if (Py_TYPE(value.ptr()) != Py_TYPE(array.ptr())) {
        return PyArray_CheckExact(value.ptr()) ? nb::borrow(value) : nb::object();
    }
    nb::object root = attribute(attribute(value, name.holder), name.root);
    return !root.is_none() && attribute(value, name.own_layout).is_none()
               ? root
               : decode(value, nb::none());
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

bool put(nb::handle array, nb::handle index, nb::handle value) {
    Opened opened;
    if (!opened.open(array) || opened.has_scope ||
        attribute(array, name.writeable).ptr() != Py_True) {
        return false;
    }
    const Layout whole(opened.layout);
    Selection selection;
    if (!is_plain(whole) || !selection.resolve(whole, index, opened.limit) ||
        !selection.fits(opened.limit)) {
        return false;
    }
    Lengths strides;
    alignas(16) std::array<uint8_t, 32> element{};
    uint8_t *memory = element.data();
    nb::object values;
    if (pack(value, selection, memory)) {
        std::fill_n(strides.data(), selection.layout.ndim + selection.picked_shape.size(), 0);
    } else {
        values = ndarray_of(array, value);
        if (!values || !spread(as_array(values), selection, strides)) {
            return false;
        }
        if (PyArrayObject *given = as_array(values);
            PyArray_EquivTypes(PyArray_DESCR(given), whole.dtype) == 0) {
            if (!PyArray_ISNUMBER(given) || PyArray_ISCOMPLEX(given) ||
                !PyDataType_ISNUMBER(whole.dtype) || selection.is_point) {
                return false;
            }
            Py_INCREF(whole.dtype);
            values = checked(PyArray_CastToType(given, whole.dtype, 0));
            if (!spread(as_array(values), selection, strides)) {
                return false;
            }
        }
        memory = memory_of(values);
    }
    Walk walk(selection.layout.offset, memory, whole.itemsize());
    selection.describe(walk, strides.data());
    Vector<size_t> grown;
    const bool is_done = opened.table->write(walk, std::nullopt, grown);
    if (!grown.empty()) {
        checked(
            PyObject_CallMethodOneArg(opened.buffer.ptr(), name.grew.ptr(), to_list(grown).ptr()));
    }
    return is_done;
}

// Writes hold the holder's lock, so that `store_as` cannot swap the buffer under them.
bool put_locked(nb::handle array, nb::handle index, nb::handle value) {
    const nb::object holder = attribute(array, name.holder);
    if (!attribute(holder, name.root).is_none()) {
        return false;
    }
    const nb::object lock = attribute(holder, name.lock);
    call_method(lock, name.acquire);
    bool is_done = false;
    try {
        is_done = put(array, index, value);
    } catch (const std::exception &) {
        call_method(lock, name.release);
        throw;
    }
    call_method(lock, name.release);
    return is_done;
}

// Returns the result of `fast`, or that of `general` if it has none.
template <class Fast, class General> PyObject *either(Fast fast, General general) {
    try {
        if (nb::object result = fast()) {
            return result.release().ptr();
        }
    } catch (nb::python_error &error) {
        error.restore();
        return nullptr;
    } catch (const std::bad_alloc &) {
        return PyErr_NoMemory();
    } catch (const std::exception &error) {
        PyErr_SetString(PyExc_SystemError, error.what());
        return nullptr;
    }
    return general();
}

PyObject *call_general(nb::handle method, PyObject *self, PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords = nullptr) {
    std::array<PyObject *, 3> all{self};
    const Py_ssize_t total = count + (keywords != nullptr ? PyTuple_GET_SIZE(keywords) : 0);
    if (total > 2) {
        return PyErr_Format(PyExc_TypeError, "expected at most 2 arguments, got %zd", total);
    }
    std::copy_n(args, total, &all[1]);
    return PyObject_Vectorcall(method.ptr(), all.data(), static_cast<size_t>(count) + 1, keywords);
}

PyObject *getitem(PyObject *self, PyObject *index) {
    return either([&] { return get(self, index); },
                  [&] { return call_general(python.getitem, self, &index, 1); });
}

PyObject *setitem(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    return either(
        [&] {
            return count == 2 && put_locked(self, args[0], args[1]) ? nb::none() : nb::object();
        },
        [&] { return call_general(python.setitem, self, args, count); });
}

PyObject *to_array(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    const auto fast = [&]() -> nb::object {
        const bool has_copy = keywords != nullptr;
        if (count > 1 || (has_copy && (PyTuple_GET_SIZE(keywords) != 1 ||
                                       PyTuple_GET_ITEM(keywords, 0) != name.copy.ptr()))) {
            return {};
        }
        const PyObject *copy = has_copy ? args[count] : Py_None;
        nb::object values = copy == Py_None || copy == Py_True
                                ? decode(self, count == 1 ? args[0] : Py_None)
                                : nb::object();
        if (values && copy == Py_None &&
            attribute(python.get_options(), name.writeable_copies).ptr() != Py_True) {
            PyArray_CLEARFLAGS(as_array(values), NPY_ARRAY_WRITEABLE);
        }
        return values;
    };
    return either(fast, [&] { return call_general(python.to_array, self, args, count, keywords); });
}

template <class Function> PyCFunction as_method(Function *function) {
    return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

// Returns the three methods for the class `owner`.
nb::tuple fast_methods(nb::type_object owner, nb::object general_getitem,
                       nb::object general_setitem, nb::object general_to_array,
                       nb::type_object layout_type, nb::list listeners, nb::object get_options,
                       nb::object wrap_picked) {
    python = {general_getitem.release(), general_setitem.release(), general_to_array.release(),
              layout_type.release(),     listeners.release(),       get_options.release(),
              wrap_picked.release()};
    const auto text = [](const char *chars) {
        return checked(PyUnicode_InternFromString(chars)).release();
    };
    name = {text("_holder"),
            text("_layout"),
            text("_base"),
            text("_writeable"),
            text("root"),
            text("scope"),
            text("layout"),
            text("buffer"),
            text("lock"),
            text("fast_path"),
            text("acquire"),
            text("release"),
            text("check"),
            text("grew"),
            text("max_dense_bytes"),
            text("copy"),
            text("writeable_copies")};
    static std::array<PyMethodDef, 3> methods{{
        {"__getitem__", getitem, METH_O,
         "__getitem__($self, index, /)\n--\n\nReturn ``self[index]``."},
        {"__setitem__", as_method(setitem), METH_FASTCALL,
         "__setitem__($self, index, value, /)\n--\n\nSet ``self[index]``."},
        {"__array__", as_method(to_array), METH_FASTCALL | METH_KEYWORDS,
         "__array__($self, /, dtype=None, copy=None)\n--\n\nReturn an ndarray."},
    }};
    const auto method = [&](size_t number) {
        return checked(
            PyDescr_NewMethod(reinterpret_cast<PyTypeObject *>(owner.ptr()), &methods[number]));
    };
    return nb::make_tuple(method(0), method(1), method(2));
}

} // namespace

void bind_indexing(nb::module_ &module) { module.def("fast_methods", fast_methods); }

} // namespace dk
