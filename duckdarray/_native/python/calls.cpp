// The array's operators, ufuncs, functions and methods, on small operands.
//
// Each does what is plain, and hands everything else to the general method in Python.
#include "python/operands.hpp"

namespace dk {
namespace {

// What a function does with its arrays. `_array/fast.py` has the same list.
enum class Kind : uint8_t { read, broadcast, product, outer, join, view, copy, dense };

struct Arguments {
    PyObject *const *values;
    size_t count;
    PyObject *names; // of the keywords, whose values follow; or null

    [[nodiscard]] size_t total() const {
        return count + static_cast<size_t>(names != nullptr ? PyTuple_GET_SIZE(names) : 0);
    }
    [[nodiscard]] Arguments from(size_t first) const {
        return {values + first, count - first, names};
    }
};

PyObject *general_methods = nullptr; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

PyObject *general(PyObject *name, std::initializer_list<PyObject *> values) {
    PyObject *method = general_methods != nullptr ? PyDict_GetItem(general_methods, name) : nullptr;
    return method != nullptr ? PyObject_Vectorcall(method, values.begin(), values.size(), nullptr)
                             : PyErr_Format(PyExc_TypeError, "the array has no %U", name);
}

// Returns the result of `fast`, or that of `slow` if it has none.
template <class Fast, class Slow> PyObject *either(Fast fast, Slow slow) {
    return guarded<PyObject *>(nullptr, [&] {
        nb::object result = general_methods == nullptr || is_watched() ? nb::object() : fast();
        return result ? result.release().ptr() : slow();
    });
}

bool is_setting(PyObject *value) {
    if (PyTuple_CheckExact(value)) {
        PyObject **items = &PyTuple_GET_ITEM(value, 0);
        return std::all_of(items, items + PyTuple_GET_SIZE(value), is_number);
    }
    return value == Py_None || PyUnicode_CheckExact(value) || PyType_Check(value) ||
           PyArray_DescrCheck(value) || is_number(value);
}

bool fetch(Call &call, Kind kind, Strides strides) {
    double size = 0;
    const Call::Operand &first = call.operands[0];
    const Call::Operand &second = call.operands[1];
    if (kind == Kind::broadcast) {
        size = call.broadcast_size();
    } else if (kind == Kind::product || kind == Kind::outer) {
        const auto terms = static_cast<double>(
            kind == Kind::product && second.size > 1 ? std::max<int64_t>(first.last, 1) : 1);
        size = static_cast<double>(first.size) / terms * static_cast<double>(second.size) / terms;
        // BLAS has another routine for a matrix and its own transpose, if both are in memory.
        if (first.is_stored && second.is_stored && first.array->home == second.array->home &&
            first.size == second.size && first.size > first.last) {
            return false;
        }
    } else if (kind == Kind::join) {
        for (const Call::Operand &operand : call.operands) {
            size +=
                operand.array != nullptr || operand.value ? static_cast<double>(operand.size) : 0;
        }
    } else if (kind != Kind::read && !call.has_axes()) { // its copy may stand for a scalar
        return false;
    } else if (first.is_stored && kind != Kind::read) { // all of a table is copied by its tiles
        const Port *port = first.array->home->port;
        const nb::object layout = first.array->described();
        const Range span = Layout(layout).span();
        if (kind == Kind::dense || port == nullptr ||
            span.high - span.low == port->table().bounds()[port->table().bounds().tiles()]) {
            return false;
        }
    }
    return call.allows(size) && call.fetch(kind == Kind::product ? Strides::rows : strides);
}

int64_t tiles_for(Kind kind) { return kind == Kind::product ? 4 : 1; }

nb::object view_of(PyObject *function, Arguments given, std::array<PyObject *, Call::kMost> &all) {
    Handle *array = as_handle(given.values[0]);
    const nb::object values = nb::borrow(array != nullptr ? array->kept() : nullptr);
    // Reshaping may copy.
    if (!values || (!PyArray_IS_C_CONTIGUOUS(as_array(values)) &&
                    PyArray_NBYTES(as_array(values)) > Limits::now().tile)) {
        return {};
    }
    all[0] = values.ptr();
    nb::object result =
        checked(PyObject_Vectorcall(function, all.data(), given.count, given.names));
    if (!PyArray_CheckExact(result.ptr()) || !values.is(array->values) ||
        PyArray_SIZE(as_array(result)) == 0 || !is_plain(PyArray_DESCR(as_array(result)))) {
        return {};
    }
    const PyObject *base = PyArray_BASE(as_array(result));
    const bool is_view =
        base != nullptr && (base == values.ptr() || base == PyArray_BASE(as_array(values)));
    return is_view ? derive(*array, std::move(result)) : nb::object();
}

// Calls NumPy's `function`, whose first few arguments are `arrays`, and whose others must hold
// none.
nb::object call_function(PyObject *function, Kind kind, size_t arrays, Arguments given) {
    std::array<PyObject *, Call::kMost> all;
    if (given.count < arrays || given.total() > all.size() ||
        !std::all_of(given.values + arrays, given.values + given.total(), is_setting)) {
        return {};
    }
    std::copy_n(given.values, given.total(), all.data());
    if (kind == Kind::view) {
        return view_of(function, given, all);
    }
    Call call;
    PyObject *const *items = given.values;
    if (kind == Kind::join) {
        if (!PyList_CheckExact(all[0]) && !PyTuple_CheckExact(all[0])) {
            return {};
        }
        items = PySequence_Fast_ITEMS(all[0]);
        arrays = static_cast<size_t>(PySequence_Fast_GET_SIZE(all[0]));
    }
    std::array<nb::object, Call::kMost> held; // a list may change meanwhile
    if (arrays > held.size()) {
        return {};
    }
    std::transform(items, items + arrays, held.data(),
                   [](PyObject *item) { return nb::borrow(item); });
    for (size_t index = 0; index < arrays; ++index) {
        if (!call.add(held[index].ptr(), tiles_for(kind)) ||
            (kind == Kind::join && call.operands[index].size > call.limits.tile / 128)) {
            return {};
        }
    }
    if (!fetch(call, kind, Strides::packed)) {
        return {};
    }
    nb::list joined;
    for (size_t index = 0; index < arrays; ++index) {
        if (kind == Kind::join) {
            joined.append(call.operands[index].value);
        } else {
            all[index] = call[index];
        }
    }
    all[0] = kind == Kind::join ? joined.ptr() : all[0];
    PyObject *result = PyObject_Vectorcall(function, all.data(), given.count, given.names);
    if (result == nullptr && PyErr_ExceptionMatches(PyExc_TypeError) != 0) {
        PyErr_Clear(); // ours may take more than NumPy's
        return {};
    }
    return call.finish(checked(result));
}

// Has `apply(target)` change the call's first operand, which may be one of ours.
template <class Apply>
nb::object update(Call &call, PyObject *target, Strides strides, Apply apply) {
    Handle *array = call.operands[0].array;
    if ((array != nullptr && (array->is_read_only || array->home->scope != nullptr ||
                              (call.operands[0].is_stored && array->home->port == nullptr))) ||
        !call.allows(call.broadcast_size()) || !call.fetch(strides)) {
        return {};
    }
    const nb::object &values = call.operands[0].value;
    const bool is_kept = array != nullptr && values.is(array->values);
    if (array != nullptr && !is_kept && !call.operands[0].is_stored) {
        return {};
    }
    // Only a dense array is left half written. An exact ufunc fails on nothing but its flags.
    const bool is_at_risk =
        is_kept && array->port != nullptr && (strides == Strides::packed || errors_may_raise());
    const nb::object before =
        is_at_risk ? checked(PyArray_NewCopy(as_array(values), NPY_KEEPORDER)) : nb::object();
    PyObject *result = apply();
    if (result == nullptr && before) {
        const nb::error_scope pending;
        PyArray_CopyInto(as_array(values), as_array(before));
    }
    const bool is_noted = array == nullptr || (is_kept && wrote(*array, values));
    checked(result);
    if (!is_noted && PyObject_SetItem(target, Py_Ellipsis, values.ptr()) < 0) {
        nb::raise_python_error();
    }
    return nb::borrow(target);
}

// `target` is the `out` that follows the inputs, or null.
nb::object call_elementwise(PyObject *ufunc, bool is_exact, Arguments inputs, PyObject *target) {
    Call call;
    const bool is_in_place = target == inputs.values[0];
    if (target != nullptr && !is_in_place && !call.add(target)) {
        return {};
    }
    const size_t first = call.count;
    for (size_t index = 0; index < inputs.count; ++index) {
        if (!call.add(inputs.values[index])) {
            return {};
        }
    }
    const auto apply = [&] {
        std::array<PyObject *, Call::kMost + 1> all;
        for (size_t index = 0; index < inputs.count; ++index) {
            all[index] = call[first + index];
        }
        all[inputs.count] = call[0];
        return PyObject_Vectorcall(ufunc, all.data(), inputs.total(), nullptr);
    };
    const Strides strides = is_exact ? Strides::any_if_real : Strides::packed;
    if (target != nullptr) {
        return update(call, target, strides, apply);
    }
    return fetch(call, Kind::broadcast, strides) ? call.finish(checked(apply())) : nb::object();
}

nb::object call_method(PyObject *ufunc, PyObject *method, Arguments inputs) {
    const auto is = [&](const char *name) {
        return PyUnicode_CompareWithASCIIString(method, name) == 0;
    };
    const bool is_outer = is("outer");
    if ((!is_outer && !is("reduce") && !is("accumulate")) ||
        PySet_Contains(python.exact_ufuncs.ptr(), ufunc) != 1) {
        return {};
    }
    return call_function(checked(PyObject_GetAttr(ufunc, method)).ptr(),
                         is_outer ? Kind::outer : Kind::read, is_outer ? 2 : 1, inputs);
}

nb::object array_ufunc(Arguments given) { // the array, the ufunc, its method, and the inputs
    if (given.count < 4 || !PyUnicode_CheckExact(given.values[2])) {
        return {};
    }
    PyObject *ufunc = given.values[1];
    const Arguments inputs = given.from(3);
    if (PyUnicode_CompareWithASCIIString(given.values[2], "__call__") != 0) {
        return call_method(ufunc, given.values[2], inputs);
    }
    const bool is_exact = PySet_Contains(python.exact_ufuncs.ptr(), ufunc) == 1;
    const bool is_product = !is_exact && PySet_Contains(python.products.ptr(), ufunc) == 1;
    if (is_product) {
        return call_function(ufunc, Kind::product, 2, inputs);
    }
    if (!is_exact && (!attribute(ufunc, DK_NAME("signature")).is_none() ||
                      nb::cast<int>(attribute(ufunc, DK_NAME("nout"))) != 1)) {
        return {};
    }
    PyObject *target = nullptr;
    if (inputs.total() > inputs.count) {
        PyObject *out = inputs.values[inputs.count];
        if (PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(inputs.names, 0), "out") != 0) {
            return call_function(ufunc, Kind::broadcast, inputs.count, inputs);
        }
        if (inputs.total() > inputs.count + 1 || !PyTuple_CheckExact(out) ||
            PyTuple_GET_SIZE(out) != 1) {
            return {};
        }
        target = PyTuple_GET_ITEM(out, 0);
    }
    return call_elementwise(ufunc, is_exact, inputs, target);
}

// `entry` is NumPy's function, its kind, and how many arrays it takes.
nb::object call_entry(PyObject *entry, Arguments given) {
    const auto number = [&](Py_ssize_t index) {
        return PyLong_AsSize_t(PyTuple_GET_ITEM(entry, index));
    };
    return call_function(PyTuple_GET_ITEM(entry, 0), static_cast<Kind>(number(1)), number(2),
                         given);
}

nb::object array_function(Arguments given) { // the array, the function, types, args and kwargs
    if (given.count != 5 || given.names != nullptr || !PyTuple_CheckExact(given.values[3]) ||
        !PyDict_CheckExact(given.values[4])) {
        return {};
    }
    PyObject *entry = PyDict_GetItem(python.functions.ptr(), given.values[1]);
    const auto count = static_cast<size_t>(PyTuple_GET_SIZE(given.values[3]));
    const Py_ssize_t keywords = PyDict_GET_SIZE(given.values[4]);
    std::array<PyObject *, Call::kMost> all;
    if (entry == nullptr || count + static_cast<size_t>(keywords) > all.size()) {
        return {};
    }
    PyObject **end = std::copy_n(&PyTuple_GET_ITEM(given.values[3], 0), count, all.data());
    const nb::object names =
        keywords > 0 ? checked(PySequence_Tuple(given.values[4])) : nb::object();
    for (Py_ssize_t place = 0; PyDict_Next(given.values[4], &place, nullptr, end) != 0;) {
        ++end;
    }
    return call_entry(entry, {all.data(), count, names.ptr()});
}

nb::object array_protocol(Arguments given) {
    Handle *array = given.count > 0 ? as_handle(given.values[0]) : nullptr;
    const size_t keywords = given.total() - given.count;
    if (array == nullptr || given.count > 2 || keywords > 1 ||
        (keywords == 1 && PyTuple_GET_ITEM(given.names, 0) != DK_NAME("copy"))) {
        return {};
    }
    PyObject *copy = keywords == 1 ? given.values[given.count] : Py_None;
    return copy == Py_None || PyBool_Check(copy)
               ? to_array(*array, given.count == 2 ? given.values[1] : Py_None, copy)
               : nb::object();
}

// Gives what `Core._described` does.
nb::object described(Arguments given) {
    Handle *array = given.total() == 1 ? as_handle(given.values[0]) : nullptr;
    return nb::borrow(array != nullptr ? array->values : nullptr);
}

// A method that tries the fast path first. To all else it looks like the general one.
struct Shortcut {
    PyObject head;
    vectorcallfunc vectorcall;
    nb::object (*protocol)(Arguments given);
    PyObject *entry, *slow; // like the class, they are never freed
};

PyObject *call_shortcut(PyObject *self, PyObject *const *values, size_t count, PyObject *names) {
    const Shortcut &shortcut = *reinterpret_cast<Shortcut *>(self);
    const Arguments given{values, static_cast<size_t>(PyVectorcall_NARGS(count)), names};
    return either(
        [&] {
            return shortcut.protocol != nullptr ? shortcut.protocol(given)
                                                : call_entry(shortcut.entry, given);
        },
        [&] { return PyObject_Vectorcall(shortcut.slow, values, count, names); });
}

void bind_shortcut(nb::module_ &module) {
    static std::array<PyMemberDef, 3> members{{
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(Shortcut, vectorcall), READONLY, nullptr},
        {"__wrapped__", T_OBJECT, offsetof(Shortcut, slow), READONLY, nullptr},
    }};
    const descrgetfunc bind = [](PyObject *self, PyObject *array, PyObject *) {
        return array == nullptr ? Py_NewRef(self) : PyMethod_New(self, array);
    };
    const getattrofunc get = [](PyObject *self, PyObject *name) {
        const bool is_own = PyUnicode_Compare(name, DK_NAME("__wrapped__")) == 0 ||
                            PyUnicode_Compare(name, DK_NAME("__class__")) == 0;
        return is_own ? PyObject_GenericGetAttr(self, name)
                      : PyObject_GetAttr(reinterpret_cast<Shortcut *>(self)->slow, name);
    };
    static PyTypeObject *const type =
        add_type(module, "duckdarray._native._core.Shortcut", sizeof(Shortcut),
                 Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                     Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                 {slot(Py_tp_members, members.data()), slot(Py_tp_call, PyVectorcall_Call),
                  slot(Py_tp_descr_get, bind), slot(Py_tp_getattro, get)});
    module.def("shortcut", [](nb::object slow, nb::object entry) {
        nb::object made = checked(type->tp_alloc(type, 0));
        Shortcut &shortcut = *reinterpret_cast<Shortcut *>(made.ptr());
        for (const auto &[name, protocol] : {std::pair{"__array__", &array_protocol},
                                             {"__array_ufunc__", &array_ufunc},
                                             {"__array_function__", &array_function},
                                             {"_described", &described}}) {
            if (entry.equal(nb::str(name))) {
                shortcut.protocol = protocol;
            }
        }
        if (shortcut.protocol == nullptr && nb::cast<nb::tuple>(entry).size() != 3) {
            throw nb::value_error("expected a protocol's name, or an entry");
        }
        shortcut.vectorcall = call_shortcut;
        shortcut.entry = entry.release().ptr();
        shortcut.slow = slow.release().ptr();
        return made;
    });
}

// Operators. On 0-d operands they give an array, and not NumPy's scalar.

// What `wrap_scalar` does in Python, unless small results are NumPy's own.
nb::object wrap_scalar(nb::object scalar, const Limits &limits) {
    nb::object result =
        wrap_result(checked(PyArray_FromScalar(scalar.ptr(), nullptr)), false, limits, 0);
    const Handle *array = as_handle(result.ptr());
    if (array == nullptr) {
        return scalar;
    }
    nb::setattr(object_of(array->home), DK_NAME("is_scalar"), Py_True);
    return result;
}

template <class Apply>
nb::object operate(PyObject *left, PyObject *right, Kind kind, Strides strides, Apply apply) {
    Call call;
    if (!call.add(left, tiles_for(kind)) ||
        (right != nullptr && !call.add(right, tiles_for(kind))) || !fetch(call, kind, strides)) {
        return {};
    }
    // With a second reference, NumPy does not try to reuse a decoded operand for the result.
    const nb::object one = call.operands[0].value;
    const nb::object other = call.operands[1].value;
    nb::object result = checked(apply(one.ptr(), other.ptr()));
    if (!call.has_axes() && PyArray_IsScalar(result.ptr(), Generic)) {
        return wrap_scalar(std::move(result), call.limits);
    }
    return call.finish(std::move(result));
}

template <class Apply>
PyObject *binary(PyObject *left, PyObject *right, Kind kind, Strides strides, Apply apply,
                 PyObject *name, PyObject *reflected) {
    return either([&] { return operate(left, right, kind, strides, apply); },
                  [&] {
                      return PyObject_TypeCheck(left, python.handle_type) != 0
                                 ? general(name, {left, right})
                                 : general(reflected, {right, left});
                  });
}

template <class Apply>
PyObject *in_place(PyObject *left, PyObject *right, Strides strides, Apply apply, PyObject *name) {
    const auto fast = [&] {
        Call call;
        return call.add(left) && call.has_axes() && call.add(right)
                   ? update(call, left, strides, [&] { return apply(call[0], call[1]); })
                   : nb::object();
    };
    return either(fast, [&] { return general(name, {left, right}); });
}

PyObject *unary(PyObject *self, unaryfunc apply, PyObject *name) {
    const auto one = [&](PyObject *values, PyObject *) { return apply(values); };
    return either([&] { return operate(self, nullptr, Kind::read, Strides::any_if_real, one); },
                  [&] { return general(name, {self}); });
}

PyObject *compare(PyObject *left, PyObject *right, int which) {
    static const std::array names{DK_NAME("__lt__"), DK_NAME("__le__"), DK_NAME("__eq__"),
                                  DK_NAME("__ne__"), DK_NAME("__gt__"), DK_NAME("__ge__")};
    const auto apply = [&](PyObject *one, PyObject *other) {
        return PyObject_RichCompare(one, other, which);
    };
    PyObject *name = names.at(static_cast<size_t>(which));
    return binary(left, right, Kind::broadcast, Strides::any, apply, name, name);
}

PyObject *subscript(PyObject *self, PyObject *index) {
    Handle *array = as_handle(self);
    return either([&] { return array != nullptr ? get_item(*array, index) : nb::object(); },
                  [&] { return general(DK_NAME("__getitem__"), {self, index}); });
}

int assign(PyObject *self, PyObject *index, PyObject *value) {
    Handle *array = value != nullptr ? as_handle(self) : nullptr;
    PyObject *result = either(
        [&] {
            return array != nullptr && set_item(*array, index, value) ? nb::none() : nb::object();
        },
        [&] {
            return value != nullptr ? general(DK_NAME("__setitem__"), {self, index, value})
                                    : general(DK_NAME("__delitem__"), {self, index});
        });
    Py_XDECREF(result);
    return result != nullptr ? 0 : -1;
}

// The buffer is an ndarray's own, and refers to that ndarray alone. So it needs no release here,
// and stays valid whatever becomes of the array. A class written in Python cannot have one
// before 3.12.
int get_buffer(PyObject *self, Py_buffer *view, int flags) {
    view->obj = nullptr;
    return guarded(-1, [&] {
        Handle *array = as_handle(self);
        const nb::object values =
            array != nullptr ? to_buffer(*array, (flags & PyBUF_FORMAT) != 0) : nb::none();
        if (!values.is_none()) {
            return PyObject_GetBuffer(values.ptr(), view, flags);
        }
        PyErr_SetObject(PyExc_TypeError,
                        DK_NAME("only a dense DuckArray has a buffer, and only of a dtype that a "
                                "buffer's format can describe; use numpy.asarray(a) for a copy, or "
                                "`with a.as_ndarray() as x` to write to it"));
        return -1;
    });
}

// clang-format off
#define DK_BINARY(number, function, name)                                                          \
    slot(Py_nb##number, +[](PyObject *left, PyObject *right) {                                    \
        return binary(left, right, Kind::broadcast, Strides::any_if_real, PyNumber_##function,     \
                      DK_NAME("__" name "__"), DK_NAME("__r" name "__"));                          \
    }),                                                                                            \
    slot(Py_nb_inplace##number, +[](PyObject *left, PyObject *right) {                            \
        return in_place(left, right, Strides::any_if_real, PyNumber_InPlace##function,             \
                        DK_NAME("__i" name "__"));                                                 \
    })
#define DK_UNARY(number, function, name)                                                           \
    slot(Py_nb_##number, +[](PyObject *self) {                                                     \
        return unary(self, PyNumber_##function, DK_NAME("__" name "__"));                          \
    })
// clang-format on

PyObject *power(PyObject *left, PyObject *right, PyObject *modulus) {
    const auto apply = [](PyObject *one, PyObject *other) {
        return PyNumber_Power(one, other, Py_None);
    };
    return modulus != Py_None ? Py_NewRef(Py_NotImplemented)
                              : binary(left, right, Kind::broadcast, Strides::packed, apply,
                                       DK_NAME("__pow__"), DK_NAME("__rpow__"));
}

PyObject *power_in_place(PyObject *left, PyObject *right, PyObject *) {
    const auto apply = [](PyObject *one, PyObject *other) {
        return PyNumber_InPlacePower(one, other, Py_None);
    };
    return in_place(left, right, Strides::packed, apply, DK_NAME("__ipow__"));
}

PyObject *matmul(PyObject *left, PyObject *right) {
    return binary(left, right, Kind::product, Strides::rows, PyNumber_MatrixMultiply,
                  DK_NAME("__matmul__"), DK_NAME("__rmatmul__"));
}

} // namespace

void bind_calls(nb::module_ &module) {
    bind_handles(module, {DK_BINARY(_add, Add, "add"),
                          DK_BINARY(_subtract, Subtract, "sub"),
                          DK_BINARY(_multiply, Multiply, "mul"),
                          DK_BINARY(_true_divide, TrueDivide, "truediv"),
                          DK_BINARY(_floor_divide, FloorDivide, "floordiv"),
                          DK_BINARY(_remainder, Remainder, "mod"),
                          DK_BINARY(_lshift, Lshift, "lshift"),
                          DK_BINARY(_rshift, Rshift, "rshift"),
                          DK_BINARY(_and, And, "and"),
                          DK_BINARY(_or, Or, "or"),
                          DK_BINARY(_xor, Xor, "xor"),
                          DK_UNARY(negative, Negative, "neg"),
                          DK_UNARY(positive, Positive, "pos"),
                          DK_UNARY(absolute, Absolute, "abs"),
                          DK_UNARY(invert, Invert, "invert"),
                          slot(Py_nb_power, power),
                          slot(Py_nb_inplace_power, power_in_place),
                          slot(Py_nb_matrix_multiply, matmul),
                          slot(Py_tp_richcompare, compare),
                          slot(Py_bf_getbuffer, get_buffer),
                          slot(Py_mp_subscript, subscript),
                          slot(Py_mp_ass_subscript, assign)});
    bind_shortcut(module);
    module.def("start_fast_path", [](nb::dict methods, const nb::kwargs &given) {
        const auto take = [&](const char *name) { return nb::object(given[name]).release(); };
        const auto type = [&](const char *name) {
            return reinterpret_cast<PyTypeObject *>(nb::cast<nb::type_object>(take(name)).ptr());
        };
        python = {
            python.handle_type,   python.port_type,  type("array_type"),      type("holder_type"),
            type("layout_type"),  take("listeners"), take("allocator"),       take("heap"),
            take("scope"),        take("options"),   take("limits"),          take("read"),
            take("finish"),       take("warm"),      take("is_outside"),      take("exported"),
            take("exact_ufuncs"), take("products"),  take("functions"),       take("as_strided"),
            take("errstate"),     take("warnings"),  take("errors_may_raise")};
        general_methods = methods.release().ptr();
    });
}

} // namespace dk
