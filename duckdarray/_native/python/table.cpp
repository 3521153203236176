// The table, as `_storage/slots.py` describes it.
#include <nanobind/stl/optional.h>

#include "python/tiles.hpp"

namespace dk {
namespace {

std::shared_ptr<const Base> base_of(nb::handle tile, size_t decoded_bytes) {
    auto base = share<Base>();
    base->tile = nb::borrow(tile);
    base->owner = tile.attr("place");
    base->place = &nb::cast<const Place &>(base->owner);
    if (base->place->stored().decoded_bytes != decoded_bytes) {
        throw nb::value_error("a tile does not have the size of its place");
    }
    return base;
}

size_t in_range(const Table &table, size_t tile) {
    if (tile >= table.bounds().tiles()) {
        throw nb::index_error("there is no such tile");
    }
    return tile;
}

void make(Table *self, const nb::list &bounds, const nb::list &tiles, size_t edit_room) {
    Vector<int64_t> edges;
    edges.reserve(bounds.size());
    for (const nb::handle edge : bounds) {
        edges.push_back(nb::cast<int64_t>(edge));
    }
    Table table(std::move(edges), edit_room);
    std::shared_ptr<const Base> base;
    for (size_t number = 0; number < tiles.size(); ++number) {
        const size_t size = table.bounds().size_of(in_range(table, number));
        if (!base || !base->tile.is(tiles[number]) || base->place->stored().decoded_bytes != size) {
            base = base_of(tiles[number], size);
        }
        table.put(number, base, std::nullopt, false);
    }
    new (self) Table(std::move(table));
}

// `values` has the layout's shape, except that it has a place along `axis` for each of any `steps`.
Walk walk_for(nb::handle where, nb::handle values, size_t axis, nb::handle steps) {
    const Layout layout(where);
    PyArrayObject *array = as_array(values);
    if (!PyArray_Check(values.ptr()) || static_cast<size_t>(PyArray_NDIM(array)) != layout.ndim ||
        PyArray_ITEMSIZE(array) != layout.itemsize()) {
        throw nb::type_error("expected an ndarray like the layout");
    }
    if (!steps.is_none() &&
        (!PyArray_Check(steps.ptr()) || !PyArray_ISCARRAY_RO(as_array(steps)) ||
         !PyArray_ISSIGNED(as_array(steps)) || PyArray_ITEMSIZE(as_array(steps)) != 8)) {
        throw nb::type_error("expected contiguous int64 steps");
    }
    Walk walk(layout.offset, memory_of(values), layout.itemsize());
    for (size_t number = 0; number < layout.ndim; ++number) {
        const bool has_steps = !steps.is_none() && number == axis;
        const npy_intp length = PyArray_DIMS(array)[number];
        if (length != (has_steps ? PyArray_SIZE(as_array(steps)) : layout.shape[number])) {
            throw nb::value_error("expected an ndarray of the layout's shape");
        }
        walk.add({length, layout.strides[number], PyArray_STRIDES(array)[number],
                  has_steps ? reinterpret_cast<const int64_t *>(memory_of(steps)) : nullptr});
    }
    return walk;
}

nb::tuple get(const Table &table, size_t tile) {
    const auto slots = table.pinned();
    const Slot &slot = (*slots)[in_range(table, tile)];
    return nb::make_tuple(slot.base ? slot.base->tile : nb::none(),
                          slot.edits ? nb::cast(Edited{slot.edits}) : nb::none(), slot.stamp);
}

nb::list edited(const Table &table, bool only_pending) {
    const auto slots = table.pinned();
    Vector<size_t> found;
    for (size_t tile = 0; tile < table.bounds().tiles(); ++tile) {
        const Slot &slot = (*slots)[tile];
        if (slot.edits && (!only_pending || slot.edits->size() > table.allowance(slot, tile))) {
            found.push_back(tile);
        }
    }
    return to_list(found);
}

size_t stored_nbytes(const Table &table) {
    const auto slots = table.pinned();
    size_t total = 0;
    for (size_t tile = 0; tile < table.bounds().tiles(); ++tile) {
        const Slot &slot = (*slots)[tile];
        total += (slot.base ? slot.base->place->stored().size : 0) +
                 (slot.edits ? slot.edits->size() : 0);
    }
    return total;
}

npy_intp integer(PyObject *object) {
    const Py_ssize_t value = PyLong_CheckExact(object)
                                 ? PyLong_AsSsize_t(object)
                                 : PyNumber_AsSsize_t(object, PyExc_OverflowError);
    if (value == -1 && PyErr_Occurred() != nullptr) {
        nb::raise_python_error();
    }
    return value;
}

} // namespace

Layout::Layout(nb::handle layout) {
    const auto part = [&](Py_ssize_t index) { return PyTuple_GET_ITEM(layout.ptr(), index); };
    if (!PyTuple_Check(layout.ptr()) || PyTuple_GET_SIZE(layout.ptr()) != 4 ||
        !PyTuple_Check(part(1)) || !PyTuple_Check(part(2)) ||
        PyTuple_GET_SIZE(part(1)) != PyTuple_GET_SIZE(part(2)) ||
        PyTuple_GET_SIZE(part(1)) > NPY_MAXDIMS || !PyArray_DescrCheck(part(3))) {
        throw nb::type_error("expected a layout");
    }
    offset = integer(part(0));
    ndim = static_cast<size_t>(PyTuple_GET_SIZE(part(1)));
    dtype = reinterpret_cast<PyArray_Descr *>(part(3));
    for (size_t axis = 0; axis < ndim; ++axis) {
        shape[axis] = integer(PyTuple_GET_ITEM(part(1), axis));
        strides[axis] = integer(PyTuple_GET_ITEM(part(2), axis));
    }
}

Range Layout::span() const {
    Range range{offset, offset + itemsize()};
    for (size_t axis = 0; axis < ndim; ++axis) {
        if (shape[axis] == 0) {
            return {offset, offset};
        }
        (strides[axis] < 0 ? range.low : range.high) += (shape[axis] - 1) * strides[axis];
    }
    return range;
}

bool Layout::is_packed(bool backwards) const {
    int64_t step = itemsize();
    for (size_t number = 0; number < ndim; ++number) {
        const size_t axis = backwards ? number : ndim - 1 - number;
        if (shape[axis] != 1 && strides[axis] != step) {
            return false;
        }
        step *= shape[axis];
    }
    return true;
}

bool Layout::operator==(const Layout &other) const {
    return offset == other.offset && ndim == other.ndim && dtype == other.dtype &&
           std::equal(shape.data(), shape.data() + ndim, other.shape.data()) &&
           std::equal(strides.data(), strides.data() + ndim, other.strides.data());
}

nb::list to_list(const Vector<size_t> &numbers) {
    nb::list list;
    for (const size_t number : numbers) {
        list.append(number);
    }
    return list;
}

void bind_table(nb::module_ &module) {
    using nb::arg;
    module.attr("PAGE") = Edits::kPage;
    module.def("before_fork", Table::before_fork);
    module.def("after_fork", Table::after_fork);
    module.def("forget_readers", [] { Epoch::now() = share<Epoch>(); });
    module.def("edit_bytes", Edits::total);
    nb::class_<Place>(module, "Place")
        .def(nb::init<size_t, size_t>())
        .def("was_used", &Place::was_used)
        .def("clear", [](Place &place) { place.set(nullptr, {}); })
        .def("set", [](Place &place, const nb::object &payload) {
            const Stored &stored = nb::cast<const Payload &>(payload).stored;
            if (stored.decoded_bytes != place.stored().decoded_bytes) {
                throw nb::value_error("the bytes are another tile's");
            }
            place.set(&stored, payload);
        });
    nb::class_<Table>(module, "Slots")
        .def("__init__", make)
        .def_prop_ro("version", &Table::version)
        .def("copy", &Table::copy)
        .def("get", get)
        .def("edited", edited)
        .def("stored_nbytes", stored_nbytes)
        .def(
            "put",
            [](Table &table, size_t number, nb::handle tile, std::optional<uint64_t> stamp,
               bool is_change) {
                return table.put(number,
                                 base_of(tile, table.bounds().size_of(in_range(table, number))),
                                 stamp, is_change);
            },
            arg("number"), arg("tile"), arg("stamp").none(), arg("is_change"))
        .def(
            "read",
            [](const Table &table, nb::handle layout, nb::handle out, size_t axis,
               nb::handle steps) {
                Walk walk = walk_for(layout, out, axis, steps);
                if (!PyArray_ISWRITEABLE(as_array(out))) {
                    throw nb::value_error("the output is read-only");
                }
                return table.read(walk);
            },
            arg("layout"), arg("out"), arg("axis") = 0, arg("steps").none() = nb::none())
        .def(
            "write",
            [](Table &table, nb::handle layout, nb::handle values, size_t axis, nb::handle steps,
               std::optional<uint64_t> stamp) {
                Walk walk = walk_for(layout, values, axis, steps);
                Vector<size_t> grown;
                const bool is_done = table.write(walk, stamp, grown);
                return nb::make_tuple(is_done, to_list(grown));
            },
            arg("layout"), arg("values"), arg("axis") = 0, arg("steps").none() = nb::none(),
            arg("stamp").none() = nb::none());
}

} // namespace dk
