#include "python/operands.hpp"

#include <numeric>

namespace dk {
namespace {

// Costs are in bytes decoded.
constexpr int64_t kCallCost = 2048;
constexpr int64_t kCellCost = 64;
constexpr int64_t kPythonCost = 64 << 10;
constexpr int64_t kLongColumn = 8192;
constexpr int64_t kCountedBytes = 7 << 10; // as in `Holder.count`
// Counting costs as much as making a short result. So a loop's few temporaries go uncounted.
constexpr int64_t kShortBytes = 1 << 15, kMostUncounted = 1 << 20;

nb::object value_of(nb::handle variable) {
    PyObject *value = nullptr;
    if (PyContextVar_Get(variable.ptr(), nullptr, &value) < 0) {
        nb::raise_python_error();
    }
    return nb::steal(value);
}

template <bool to_table> void copy_walk(const Port &port, const Walk &walk) {
    uint8_t *hot = memory_of(port.memory);
    const auto size = static_cast<size_t>(walk.cell);
    auto line = [&](int64_t offset, uint8_t *memory, const Axis axis) {
        for (int64_t place = 0; place < axis.length; ++place, memory += axis.memory_stride) {
            uint8_t *own = hot + (offset + axis.offset(place) - port.start);
            copy_bytes(to_table ? own : memory, to_table ? memory : own, size);
        }
        return true;
    };
    walk.each_line(line);
}

enum class Route : uint8_t { hot, table, python };

Route route_for(Handle &array, Walk &walk, int64_t weight) {
    const std::optional<Range> span = walk.span();
    if (!span || array.home->port == nullptr) {
        return Route::python;
    }
    walk.simplify();
    if (!array.home->port->holds(*span)) {
        touch(array, *span, kCallCost + (weight * walk.cells() * (walk.cell + kCellCost)));
    }
    Port *port = array.home->port; // that may have run Python
    if (port == nullptr || port->meets(*span) != port->holds(*span)) {
        return Route::python;
    }
    port->is_used = port->is_used || port->holds(*span);
    return port->holds(*span) ? Route::hot : Route::table;
}

// Writes hold the holder's lock, so that `store_as` cannot swap the buffer under them.
class Writing {
  public:
    explicit Writing(Home &holder)
        : home(holder), lock(attribute(object_of(&holder), DK_NAME("lock"))) {
        checked(PyObject_CallMethodNoArgs(lock.ptr(), DK_NAME("acquire")));
        ++home.busy;
    }
    Writing(const Writing &) = delete;
    Writing &operator=(const Writing &) = delete;
    ~Writing() {
        --home.busy;
        Py_XDECREF(PyObject_CallMethodNoArgs(lock.ptr(), DK_NAME("release")));
    }

  private:
    Home &home;
    nb::object lock;
};

bool has_whole_rows(PyArrayObject *values) {
    const auto suits = [&](int inner, int outer) {
        return PyArray_STRIDE(values, inner) == PyArray_ITEMSIZE(values) &&
               PyArray_DIM(values, inner) > 16 && PyArray_DIM(values, outer) > 16 &&
               PyArray_STRIDE(values, outer) % PyArray_ITEMSIZE(values) == 0 &&
               PyArray_STRIDE(values, outer) >=
                   PyArray_DIM(values, inner) * PyArray_ITEMSIZE(values);
    };
    return PyArray_NDIM(values) == 2 && (suits(1, 0) || suits(0, 1));
}

} // namespace

Limits Limits::now() {
    static Limits known;
    static PyObject *known_scope = nullptr;
    static PyObject *known_process = nullptr;
    const nb::object scope = value_of(python.scope);
    PyObject *process = PyDict_GetItem(python.options.ptr(), DK_NAME("_process"));
    if (scope.ptr() != known_scope || process != known_process) {
        const nb::object held = nb::borrow(process);
        const nb::object all = python.limits();
        known = {nb::cast<int64_t>(all[0]), nb::cast<int64_t>(all[1]), nb::cast<int64_t>(all[2]),
                 nb::cast<int64_t>(all[3]), nb::cast<bool>(all[4]),    nb::cast<bool>(all[5])};
        Py_XDECREF(std::exchange(known_scope, Py_NewRef(scope.ptr())));
        Py_XDECREF(std::exchange(known_process, Py_NewRef(process)));
    }
    Limits limits = known;
    limits.on_heap = value_of(python.allocator).is(python.heap);
    return limits;
}

bool errors_may_raise() {
    static bool known = true;
    static PyObject *known_state = nullptr;
    static PyObject *known_filters = nullptr;
    const nb::object state = value_of(python.errstate);
    const nb::object filters = checked(PyObject_GetItem(python.warnings.ptr(), DK_NAME("filters")));
    if (state.ptr() != known_state || !filters.equal(nb::handle(known_filters))) {
        nb::object copy = checked(PySequence_List(filters.ptr()));
        known = nb::cast<bool>(python.errors_may_raise());
        Py_XDECREF(std::exchange(known_filters, copy.release().ptr()));
        Py_XDECREF(std::exchange(known_state, Py_NewRef(state.ptr())));
    }
    return known;
}

void touch(Handle &array, Range range, int64_t cost) {
    const int64_t most = Limits::now().hot;
    Port *port = array.home->port;
    if (port == nullptr || array.home->scope != nullptr) {
        return;
    }
    Range both{std::min(port->low, range.low), std::max(port->high, range.high)};
    if (port->spent == 0 || both.high - both.low > most) {
        both = range;
        port->spent = 0;
    }
    port->low = both.low;
    port->high = both.high;
    port->spent += cost;
    const Bounds &bounds = port->table().bounds();
    if (const int64_t all = bounds[bounds.tiles()]; all <= most) {
        both = {0, all};
    } else {
        both = {both.low - port->limit, both.high + port->limit};
    }
    // Decoding it, and encoding it later, must have been paid for by the accesses so far.
    if (const int64_t size = both.high - both.low;
        size <= most && port->spent >= (2 * size) + (2 * kPythonCost)) {
        port->spent = 0;
        python.warm(nb::handle(object_of(array.home)), both.low, both.high);
    }
}

bool read(Handle &array, Walk &walk) {
    const Route route = route_for(array, walk, 1);
    if (route == Route::hot) {
        copy_walk<false>(*array.home->port, walk);
    }
    if (route != Route::table) {
        return route == Route::hot;
    }
    // Python reads a long column with its neighbours. See `_storage/columns.py`.
    if (const Axis &axis = walk.axes[0]; walk.ndim == 1 && axis.steps == nullptr &&
                                         axis.length >= kLongColumn && walk.cell <= 8 &&
                                         axis.stride >= 32 * walk.cell) {
        return false;
    }
    const nb::object slots = nb::borrow(array.home->port->slots);
    if (array.home->port->table().read(walk)) {
        return true;
    }
    touch(array, walk.span().value_or(Range{}), kPythonCost);
    return false;
}

bool write(Handle &array, Walk &walk) {
    if (const Route route = route_for(array, walk, 4); route != Route::table) {
        if (route == Route::python || array.home->busy > 0) {
            return false;
        }
        copy_walk<true>(*array.home->port, walk);
        return array.home->port->is_dirty = true;
    }
    const nb::object holder = nb::borrow(object_of(array.home));
    const Writing locked(*array.home);
    const Port *port = array.home->port;
    if (port == nullptr || port->is_overdrawn || port->meets(walk.span().value_or(Range{}))) {
        return false;
    }
    Vector<size_t> grown;
    const bool is_done = port->table().write(walk, std::nullopt, grown);
    if (!grown.empty()) {
        checked(
            PyObject_CallMethodOneArg(array.home->buffer, DK_NAME("grew"), to_list(grown).ptr()));
    }
    return is_done;
}

nb::object read(Handle &array, const Selection &selection, const npy_intp *strides) {
    std::array<npy_intp, NPY_MAXDIMS> shape;
    const size_t ndim = selection.shape(shape);
    nb::object values = new_array(selection.layout.dtype, ndim, shape.data(), strides);
    Walk walk(selection.layout.offset, memory_of(values), selection.layout.itemsize());
    selection.describe(walk, PyArray_STRIDES(as_array(values)));
    return PyArray_SIZE(as_array(values)) == 0 || read(array, walk) ? values : nb::object();
}

nb::object decode(Handle &array, const Layout &layout) {
    Selection selection;
    selection.layout = layout;
    if (layout.is_packed(false)) {
        return read(array, selection);
    }
    std::array<size_t, NPY_MAXDIMS> order;
    std::iota(order.data(), order.data() + layout.ndim, 0);
    const bool is_fortran = layout.is_packed(true);
    std::sort(order.data(), order.data() + layout.ndim,
              [&](size_t one, size_t other) { // fastest first
                  return is_fortran ? one < other
                                    : std::pair(std::abs(layout.strides[one]), other) <
                                          std::pair(std::abs(layout.strides[other]), one);
              });
    std::array<npy_intp, NPY_MAXDIMS> strides;
    int64_t step = layout.itemsize();
    for (size_t number = 0; number < layout.ndim; ++number) {
        strides[order[number]] = step;
        step *= layout.shape[order[number]];
    }
    return read(array, selection, strides.data());
}

bool Call::add(PyObject *value, int64_t tiles) {
    if (count == kMost) {
        return false;
    }
    Operand &operand = operands[count++];
    Handle *array = operand.array = as_handle(value);
    if (array == nullptr && !PyArray_CheckExact(value)) {
        operand.value = nb::borrow(value);
        has_complex = has_complex || PyComplex_CheckExact(value) ||
                      (!PyFloat_CheckExact(value) && PyArray_IsScalar(value, ComplexFloating));
        return is_number(value);
    }
    int64_t most = limits.on_heap ? limits.dense : limits.tile / 2;
    if (array != nullptr) {
        value = array->kept();
        if (value == nullptr && array->home->root != nullptr &&
            !is_plain(PyArray_DESCR(as_array(array->home->root)))) {
            return false;
        }
        const Home &home = *array->home;
        derived = derived || home.derived;
        operand.is_stored =
            value != nullptr
                ? array->port != nullptr
                : home.root == nullptr &&
                      attribute(object_of(array->home), DK_NAME("is_stored")).is(Py_True);
        if (operand.is_stored) {
            const int64_t own = home.port != nullptr ? home.port->limit : limits.tile;
            tile = std::min(tile, own);
            most = own * tiles;
            like = like != nullptr ? like : array;
        }
        value = array->values;
    }
    const Layout layout = value != nullptr ? Layout(as_array(value)) : Layout(array->described());
    operand.value = operand.is_stored ? nb::object() : nb::borrow(value);
    return broadcast(operand, layout) && is_plain(layout.dtype) && operand.size <= most &&
           operand.size * layout.itemsize() <= most;
}

bool Call::broadcast(Operand &operand, const Layout &layout) {
    for (; ndim < layout.ndim; ++ndim) {
        shape[ndim] = 1;
    }
    for (size_t axis = 0; axis < layout.ndim; ++axis) {
        const npy_intp length = layout.shape[axis];
        npy_intp &common = shape[layout.ndim - 1 - axis];
        common = std::max(common, length);
        operand.last = length;
        // A copy of a broadcast array would give the result another order.
        if (__builtin_mul_overflow(operand.size, length, &operand.size) ||
            (operand.is_stored && length > 1 && layout.strides[axis] == 0)) {
            return false;
        }
    }
    itemsize = std::max(itemsize, layout.itemsize());
    has_complex = has_complex || PyDataType_ISCOMPLEX(layout.dtype);
    return true;
}

double Call::broadcast_size() const {
    return std::accumulate(
        shape.data(), shape.data() + ndim, 1.0,
        [](double size, npy_intp length) { return size * static_cast<double>(length); });
}

bool Call::allows(double size) const {
    const int64_t most = limits.on_heap ? tile : std::min(tile, limits.tile / 2);
    return size * static_cast<double>(itemsize) <= static_cast<double>(most);
}

bool Call::fetch(Strides strides) {
    const bool any = strides == Strides::any || (strides == Strides::any_if_real && !has_complex);
    for (size_t index = 0; index < count; ++index) {
        Operand &operand = operands[index];
        if (operand.value) {
            continue;
        }
        Handle &array = *operand.array;
        if (PyObject *values = array.kept(); values != nullptr && array.port != nullptr) {
            array.port->is_used = true;
            PyArrayObject *own = as_array(values);
            const bool suits =
                any ||
                (PyArray_ISALIGNED(own) &&
                 (PyArray_ISONESEGMENT(own) || (strides == Strides::rows && has_whole_rows(own))));
            operand.value =
                suits ? nb::borrow(values) : checked(PyArray_NewCopy(own, NPY_KEEPORDER));
            continue;
        }
        if (array.home->scope == nullptr) {
            const nb::object layout = array.described();
            operand.value = decode(array, Layout(layout));
        }
        if (!operand.value) {
            operand.value = python.read(nb::handle(object_of(&array)));
        }
        if (operand.value.is_none()) {
            return false;
        }
    }
    return true;
}

nb::object wrap_result(nb::object values, bool derived, const Limits &limits, int64_t tile) {
    const int64_t nbytes = PyArray_NBYTES(as_array(values));
    if (limits.gives_ndarrays && nbytes <= std::max(limits.tile, tile) &&
        python.is_outside().is(Py_True)) {
        return values;
    }
    if (!limits.on_heap || !is_plain(PyArray_DESCR(as_array(values))) ||
        !PyArray_ISWRITEABLE(as_array(values))) {
        return python.finish(values, nb::none());
    }
    nb::object array = wrap(std::move(values), derived);
    if (Home *home = as_handle(array.ptr())->home; derived && nbytes >= kCountedBytes) {
        if (nbytes < kShortBytes && Home::all_uncounted < kMostUncounted) {
            Home::all_uncounted += home->uncounted = nbytes;
        } else {
            checked(PyObject_CallMethodNoArgs(object_of(home), DK_NAME("count")));
        }
    }
    return array;
}

nb::object Call::finish(nb::object result) const {
    if (!PyArray_CheckExact(result.ptr())) {
        return result;
    }
    PyObject *base = PyArray_BASE(as_array(result));
    for (size_t index = 0; index < count; ++index) {
        const nb::object &given = operands[index].value;
        if (given.is(result) || (base != nullptr && PyArray_CheckExact(given.ptr()) &&
                                 (given.is(base) || PyArray_BASE(as_array(given)) == base))) {
            return {};
        }
    }
    if (PyArray_NBYTES(as_array(result)) > tile) {
        return python.finish(result, nb::handle(object_of(like)));
    }
    return wrap_result(std::move(result), derived || like != nullptr, limits,
                       like != nullptr ? tile : 0);
}

} // namespace dk
