#include "python/handles.hpp"

namespace dk {

Context python; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

namespace {

using Lengths = std::array<npy_intp, NPY_MAXDIMS>;

nb::object tuple_of(const Lengths &numbers, size_t count) {
    nb::object tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(count)));
    for (size_t index = 0; index < count; ++index) {
        PyTuple_SET_ITEM(tuple.ptr(), index,
                         checked(PyLong_FromSsize_t(numbers[index])).release().ptr());
    }
    return tuple;
}

PyObject *to_python(const Layout &layout) {
    nb::object own = checked(python.layout_type->tp_alloc(python.layout_type, 4));
    PyTuple_SET_ITEM(own.ptr(), 0, checked(PyLong_FromLongLong(layout.offset)).release().ptr());
    PyTuple_SET_ITEM(own.ptr(), 1, tuple_of(layout.shape, layout.ndim).release().ptr());
    PyTuple_SET_ITEM(own.ptr(), 2, tuple_of(layout.strides, layout.ndim).release().ptr());
    PyTuple_SET_ITEM(own.ptr(), 3, Py_NewRef(layout.dtype));
    return own.release().ptr();
}

std::uintptr_t address(nb::handle array) {
    return reinterpret_cast<std::uintptr_t>(memory_of(array));
}

// A collection could run any code, in the midst of a change to the lists.
class NoCollection {
  public:
    NoCollection() = default;
    NoCollection(const NoCollection &) = delete;
    NoCollection &operator=(const NoCollection &) = delete;
    ~NoCollection() {
        if (was_enabled != 0) {
            PyGC_Enable();
        }
    }

  private:
    int was_enabled = PyGC_Disable();
};

void find_layout(Handle &array) {
    if (array.is_view && array.layout == nullptr) {
        const NoCollection meanwhile;
        Layout layout(as_array(array.values));
        const Room &room = array.port != nullptr ? array.port->room : array.home->room;
        if (PyArray_SIZE(as_array(array.values)) > 0) {
            layout.offset = static_cast<int64_t>(address(array.values) - room.origin);
        }
        array.layout = to_python(layout);
    }
}

void unlink(Handle &array) {
    if (array.link != nullptr) {
        *array.link = array.next;
        if (array.next != nullptr) {
            array.next->link = array.link;
        }
        array.link = nullptr;
    }
    Port *port = std::exchange(array.port, nullptr);
    Py_CLEAR(array.values);
    Py_XDECREF(port);
}

void release(Home &home) {
    home.room.release();
    if (home.port != nullptr) {
        home.port->room.release();
    }
}

template <class T> void replace(T *&field, PyObject *value) {
    auto *fresh = reinterpret_cast<T *>(value == Py_None ? nullptr : Py_XNewRef(value));
    Py_XDECREF(std::exchange(field, fresh));
}

void set_root(Home &home, PyObject *root) {
    if (root != Py_None) {
        if (!PyArray_Check(root)) {
            throw nb::type_error("expected an ndarray");
        }
        const int64_t offset = home.layout != nullptr ? Layout(nb::handle(home.layout)).offset
                                                      : -Layout(as_array(root)).span().low;
        home.room.origin = address(root) - static_cast<std::uintptr_t>(offset);
    }
    replace(home.root, root);
}

void set_buffer(Home &home, PyObject *buffer) {
    const nb::object port = attribute(buffer, DK_NAME("fast_path"));
    const nb::object old = nb::borrow(home.buffer); // freeing it runs Python, so that comes last
    release(home);
    replace(home.port, Py_TYPE(port.ptr()) == python.port_type ? port.ptr() : Py_None);
    replace(home.buffer, buffer);
}

// A holder that began with a root alone has Python make the rest.
PyObject *or_first(Home &home, PyObject *&field, PyObject *name) {
    if (field == nullptr) {
        nb::object found = attribute(attribute(object_of(&home), DK_NAME("_first")), name);
        field = field != nullptr ? field : found.release().ptr();
    }
    return field;
}

// `get` returns a borrowed reference, or null for None. Neither may capture anything.
template <class T, class Get, class Set> PyGetSetDef field(const char *name, Get get, Set set) {
    static const Get read = get;
    static const Set write = set;
    const getter reader = [](PyObject *self, void *) {
        return guarded<PyObject *>(nullptr, [&] {
            PyObject *found = object_of(read(*reinterpret_cast<T *>(self)));
            return Py_NewRef(found != nullptr ? found : Py_None);
        });
    };
    const setter writer = [](PyObject *self, PyObject *value, void *) {
        return guarded(-1, [&] {
            write(*reinterpret_cast<T *>(self), value != nullptr ? value : Py_None);
            return 0;
        });
    };
    return {name, reader, writer, nullptr, nullptr};
}

std::array<PyObject **, 5> references(Handle &self) {
    return {reinterpret_cast<PyObject **>(&self.port), &self.values, &self.layout, &self.base,
            reinterpret_cast<PyObject **>(&self.home)};
}

std::array<PyObject **, 5> references(Home &self) {
    return {&self.root, &self.scope, &self.layout, reinterpret_cast<PyObject **>(&self.port),
            &self.buffer};
}

std::array<PyObject **, 2> references(Port &self) { return {&self.memory, &self.slots}; }

template <class T> int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    for (PyObject **reference : references(*reinterpret_cast<T *>(self))) {
        Py_VISIT(*reference);
    }
    return 0;
}

template <class T> void deallocate(PyObject *self) {
    PyObject_GC_UnTrack(self);
    T &fields = *reinterpret_cast<T *>(self);
    if constexpr (std::is_same_v<T, Handle>) {
        unlink(fields);
    } else if constexpr (std::is_same_v<T, Home>) {
        Home::all_uncounted -= fields.uncounted;
    }
    for (PyObject **reference : references(fields)) {
        Py_XDECREF(std::exchange(*reference, nullptr));
    }
    PyTypeObject *type = Py_TYPE(self);
    type->tp_free(self);
    Py_DECREF(type);
}

template <class T>
PyTypeObject *add_fields(nb::module_ &module, const char *name, std::vector<PyType_Slot> slots) {
    slots.push_back(slot(Py_tp_traverse, traverse<T>));
    slots.push_back(slot(Py_tp_dealloc, deallocate<T>));
    return add_type(module, name, sizeof(T), Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots);
}

template <class T> T &as(nb::handle object, PyTypeObject *type) {
    if (PyObject_TypeCheck(object.ptr(), type) == 0) {
        throw nb::type_error("expected the compiled core's own type");
    }
    return *reinterpret_cast<T *>(object.ptr());
}

void bind_port(nb::module_ &module) {
    static std::array<PyMemberDef, 8> members{{
        {"memory", T_OBJECT, offsetof(Port, memory), READONLY, nullptr},
        {"start", T_LONGLONG, offsetof(Port, start), READONLY, nullptr},
        {"limit", T_LONGLONG, offsetof(Port, limit), 0, nullptr},
        {"is_open", T_BOOL, offsetof(Port, is_open), READONLY, nullptr},
        {"is_dirty", T_BOOL, offsetof(Port, is_dirty), 0, nullptr},
        {"is_used", T_BOOL, offsetof(Port, is_used), 0, nullptr},
        {"is_overdrawn", T_BOOL, offsetof(Port, is_overdrawn), 0, nullptr},
    }};
    static std::array<PyGetSetDef, 2> fields{field<Port>(
        "slots", [](Port &port) { return port.slots; },
        [](Port &port, PyObject *slots) {
            if (!nb::isinstance<Table>(slots)) {
                throw nb::type_error("expected slots");
            }
            replace(port.slots, slots);
        })};
    python.port_type =
        add_fields<Port>(module, "duckdarray._native._core.Port",
                         {slot(Py_tp_members, members.data()), slot(Py_tp_getset, fields.data())});
    module.def(
        "open_port",
        [](nb::handle holder, nb::handle self, nb::handle memory, int64_t start, uint64_t version) {
            Port &port = as<Port>(self, python.port_type);
            if (!PyArray_Check(memory.ptr()) || !PyArray_ISCARRAY(as_array(memory))) {
                throw nb::type_error("expected contiguous memory");
            }
            if (port.table().version() != version || port.memory != nullptr ||
                (!holder.is_none() && as<Home>(holder, python.holder_type).busy > 0)) {
                return false;
            }
            replace(port.memory, memory.ptr());
            port.start = start;
            port.stop = start + PyArray_NBYTES(as_array(memory));
            port.room.origin = address(memory) - static_cast<std::uintptr_t>(start);
            return port.is_open = port.is_used = true;
        },
        nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
    module.def("close_port", [](nb::handle self, bool drop) {
        Port &port = as<Port>(self, python.port_type);
        port.is_open = false;
        port.room.release();
        if (drop) {
            port.is_dirty = false;
            replace(port.memory, Py_None);
        }
    });
}

PyTypeObject *bind_home(nb::module_ &module) {
    static std::array<PyMemberDef, 2> members{
        {{"derived", T_BOOL, offsetof(Home, derived), 0, nullptr}}};
    static std::array<PyGetSetDef, 6> fields{
        field<Home>(
            "root", [](Home &home) { return home.root; },
            [](Home &home, PyObject *root) {
                release(home);
                set_root(home, root);
            }),
        field<Home>(
            "scope", [](Home &home) { return home.scope; },
            [](Home &home, PyObject *scope) {
                release(home);
                replace(home.scope, scope);
            }),
        field<Home>(
            "layout", [](Home &home) { return or_first(home, home.layout, DK_NAME("layout")); },
            [](Home &home, PyObject *layout) {
                release(home);
                replace(home.layout, layout);
            }),
        field<Home>(
            "buffer", [](Home &home) { return or_first(home, home.buffer, DK_NAME("buffer")); },
            [](Home &home, PyObject *buffer) { set_buffer(home, buffer); }),
        field<Home>( // small integers are never freed
            "busy", [](Home &home) { return nb::int_(std::min(home.busy, 256)).ptr(); },
            [](Home &home, PyObject *count) {
                home.busy = nb::cast<int>(nb::handle(count));
                release(home);
            }),
    };
    return add_fields<Home>(
        module, "duckdarray._native._core.Home",
        {slot(Py_tp_members, members.data()), slot(Py_tp_getset, fields.data())});
}

nb::object new_view(Handle &array) {
    nb::object view = checked(python.array_type->tp_alloc(python.array_type, 0));
    Handle &fields = *reinterpret_cast<Handle *>(view.ptr());
    replace(fields.home, object_of(array.home));
    fields.base = Py_NewRef(array.base != nullptr ? array.base : object_of(&array));
    fields.is_read_only = array.is_read_only;
    return view;
}

} // namespace

void Room::release() { // NOLINT(readability-make-member-function-const): each unlinks itself
    while (first != nullptr) {
        first->release();
    }
}

void Handle::keep(nb::object array, Port *owner) {
    Room &room = owner != nullptr ? owner->room : home->room;
    values = array.release().ptr();
    port = reinterpret_cast<Port *>(Py_XNewRef(owner));
    link = &room.first;
    next = std::exchange(room.first, this);
    if (next != nullptr) {
        next->link = &next;
    }
}

void Handle::release() {
    find_layout(*this);
    unlink(*this);
}

nb::object Handle::described() {
    find_layout(*this);
    return nb::borrow(is_view ? layout : or_first(*home, home->layout, DK_NAME("layout")));
}

PyObject *Handle::attach() {
    Port *owner = home->root == nullptr ? home->port : nullptr;
    if (home->scope != nullptr || home->busy > 0 ||
        (owner != nullptr ? !owner->is_open : home->root == nullptr)) {
        return nullptr;
    }
    if (owner == nullptr && !is_view) {
        if (is_plain(PyArray_DESCR(as_array(home->root)))) {
            keep(nb::borrow(home->root), nullptr);
        }
        return values;
    }
    const Layout own(described());
    const Range span = own.span();
    if (!is_plain(own.dtype) || (owner != nullptr && !owner->holds(span))) {
        return nullptr;
    }
    PyObject *memory = owner != nullptr ? owner->memory : home->root;
    const Room &room = owner != nullptr ? owner->room : home->room;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the origin may lie outside the memory
    auto *first = reinterpret_cast<void *>(room.origin + static_cast<std::uintptr_t>(own.offset));
    const bool may_write = !is_read_only && PyArray_ISWRITEABLE(as_array(memory));
    nb::object array = new_array(own.dtype, own.ndim, own.shape.data(), own.strides.data(),
                                 span.low < span.high ? first : memory_of(memory),
                                 may_write ? NPY_ARRAY_WRITEABLE : 0);
    if (PyArray_SetBaseObject(as_array(array), Py_NewRef(memory)) < 0) {
        nb::raise_python_error();
    }
    keep(std::move(array), owner);
    return values;
}

nb::object new_array(PyArray_Descr *dtype, size_t ndim, const npy_intp *shape,
                     const npy_intp *strides, void *memory, int flags) {
    Py_INCREF(dtype);
    return checked(PyArray_NewFromDescr(&PyArray_Type, dtype, static_cast<int>(ndim), shape,
                                        strides, memory, flags, nullptr));
}

nb::object wrap(nb::object values, bool derived) {
    nb::object holder = checked(python.holder_type->tp_alloc(python.holder_type, 0));
    nb::object array = checked(python.array_type->tp_alloc(python.array_type, 0));
    Handle &fields = *reinterpret_cast<Handle *>(array.ptr());
    fields.home = reinterpret_cast<Home *>(holder.release().ptr());
    fields.home->derived = derived;
    set_root(*fields.home, values.ptr());
    fields.keep(std::move(values), nullptr);
    return array;
}

nb::object derive(Handle &array, const Layout &layout) {
    nb::object view = new_view(array);
    Handle &fields = *reinterpret_cast<Handle *>(view.ptr());
    fields.layout = to_python(layout);
    fields.is_view = true;
    return view;
}

nb::object derive(Handle &array, nb::object values) {
    const PyObject *before = array.values;
    nb::object view = new_view(array);
    if (before == nullptr || array.values != before) { // a collection ran, and released it
        return {};
    }
    Handle &fields = *reinterpret_cast<Handle *>(view.ptr());
    fields.is_view = true;
    fields.is_read_only = array.is_read_only || !PyArray_ISWRITEABLE(as_array(values));
    fields.keep(std::move(values), array.port);
    return view;
}

PyTypeObject *add_type(nb::module_ &module, const char *name, size_t size, unsigned flags,
                       std::vector<PyType_Slot> slots) {
    slots.push_back({0, nullptr});
    PyType_Spec spec{name, static_cast<int>(size), 0, flags, slots.data()};
    nb::object type = checked(PyType_FromSpec(&spec));
    module.attr(std::strrchr(name, '.') + 1) = type;
    return reinterpret_cast<PyTypeObject *>(type.release().ptr());
}

void bind_handles(nb::module_ &module, std::vector<PyType_Slot> protocols) {
    bind_port(module);
    static PyTypeObject *const home_type = bind_home(module);
    static std::array<PyGetSetDef, 5> fields{
        field<Handle>(
            "_holder",
            [](Handle &array) {
                if (array.home == nullptr) {
                    PyErr_SetString(PyExc_AttributeError, "_holder");
                    nb::raise_python_error();
                }
                return array.home;
            },
            [](Handle &array, PyObject *holder) {
                array.release();
                replace(array.home, object_of(&as<Home>(holder, home_type)));
            }),
        field<Handle>(
            "_layout",
            [](Handle &array) {
                find_layout(array);
                return array.layout;
            },
            [](Handle &array, PyObject *layout) {
                array.release();
                array.is_view = layout != Py_None;
                replace(array.layout, layout);
            }),
        field<Handle>(
            "_base", [](Handle &array) { return array.base; },
            [](Handle &array, PyObject *base) { replace(array.base, base); }),
        field<Handle>(
            "_writeable", [](Handle &array) { return array.is_read_only ? Py_False : Py_True; },
            [](Handle &array, PyObject *flag) {
                array.release();
                array.is_read_only = flag != Py_True;
            }),
    };
    protocols.push_back(slot(Py_tp_getset, fields.data()));
    python.handle_type = add_fields<Handle>(module, "duckdarray._native._core.Handle", protocols);
}

} // namespace dk
