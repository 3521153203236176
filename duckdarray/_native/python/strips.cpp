// Programs, as `_storage/strips.py` describes them. Python has checked what they mean.
#include "python/bindings.hpp"

#define PY_UFUNC_UNIQUE_SYMBOL duckdarray_ufunc_api
#include <numpy/ufuncobject.h>

#include "strips/scans.hpp"
#include "strips/sinks.hpp"
#include "table/gil.hpp"

namespace dk {
namespace {

void require(bool condition, const char *expected) {
    if (!condition) {
        throw nb::value_error(expected);
    }
}

int as_numpy(int flags) {
    const auto bit = [&](int flag, int numpy) { return (flags & flag) != 0 ? numpy : 0; };
    return bit(FE_DIVBYZERO, NPY_FPE_DIVIDEBYZERO) | bit(FE_OVERFLOW, NPY_FPE_OVERFLOW) |
           bit(FE_UNDERFLOW, NPY_FPE_UNDERFLOW) | bit(FE_INVALID, NPY_FPE_INVALID);
}

PyArray_Descr *descriptor(nb::handle dtype) {
    require(PyArray_DescrCheck(dtype.ptr()), "expected a dtype");
    return reinterpret_cast<PyArray_Descr *>(dtype.ptr());
}

Number number_of(const PyArray_Descr *dtype) {
    require(PyDataType_ISNUMBER(dtype) && PyDataType_ELSIZE(dtype) <= 16 &&
                PyArray_ISNBO(dtype->byteorder),
            "expected native numbers");
    return {dtype->kind, static_cast<uint8_t>(PyDataType_ELSIZE(dtype))};
}

// Returns the ufunc's loop for exactly these dtypes, if it lists one.
Loop loop_for(nb::handle function, nb::handle dtypes) {
    require(PyObject_TypeCheck(function.ptr(), &PyUFunc_Type) != 0, "expected a ufunc");
    const auto *ufunc = reinterpret_cast<PyUFuncObject *>(function.ptr());
    Vector<char> wanted;
    for (const nb::handle dtype : dtypes) {
        wanted.push_back(static_cast<char>(descriptor(dtype)->type_num));
    }
    const bool suits = ufunc->functions != nullptr && ufunc->core_enabled == 0 &&
                       ufunc->nout == 1 && ufunc->nin <= 3 &&
                       wanted.size() == static_cast<size_t>(ufunc->nargs);
    for (size_t number = 0; suits && number < static_cast<size_t>(ufunc->ntypes); ++number) {
        if (std::equal(wanted.begin(), wanted.end(), ufunc->types + (number * wanted.size()))) {
            return {ufunc->functions[number],
                    ufunc->data != nullptr ? ufunc->data[number] : nullptr};
        }
    }
    return {};
}

// Each step is a kind, a dtype, its inputs, and a scalar's ndarray or a ufunc.
void make(Program *self, const nb::list &steps, bool is_costly) {
    Program program;
    nb::list dtypes;
    for (const nb::handle entry : steps) {
        Step step{static_cast<Step::Kind>(nb::cast<int>(entry[0])),
                  number_of(descriptor(entry[1])),
                  {},
                  {}};
        nb::list signature;
        for (const nb::handle input : entry[2]) {
            step.inputs.push_back(nb::cast<size_t>(input));
            if (step.kind != Step::Kind::source) {
                signature.append(dtypes[step.inputs.back()]);
            }
        }
        signature.append(entry[1]);
        dtypes.append(entry[1]);
        if (const nb::object detail = entry[3]; step.kind == Step::Kind::scalar) {
            require(PyArray_Check(detail.ptr()) &&
                        PyArray_NBYTES(as_array(detail)) == step.type.size,
                    "expected one element");
            std::memcpy(step.scalar.data(), memory_of(detail), step.type.size);
        } else if (step.kind == Step::Kind::loop) {
            step.loop = loop_for(detail, signature);
            require(step.loop.function != nullptr, "the ufunc has no such loop");
        }
        program.steps.push_back(std::move(step));
    }
    require(!program.steps.empty(), "expected a step");
    program.is_costly = is_costly;
    program.assign_buffers();
    new (self) Program(std::move(program));
}

// An operand is an ndarray, or slots and a layout. It has the axes of `shape`, and broadcasts to
// it.
Source source_for(nb::handle operand, Number type, const Vector<int64_t> &shape) {
    const bool is_memory = PyArray_Check(operand.ptr());
    const Table *table = is_memory ? nullptr : &nb::cast<const Table &>(operand[0]);
    const Layout layout = is_memory ? Layout(as_array(operand)) : Layout(operand[1]);
    const Range span = layout.span();
    require(
        layout.ndim == shape.size() && layout.itemsize() == type.size &&
            (is_memory || (span.low >= 0 && span.high <= table->bounds()[table->bounds().tiles()])),
        "an operand does not suit its step");
    Source source(type, table, is_memory ? memory_of(operand) + span.low : nullptr,
                  is_memory ? -span.low : layout.offset);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        require(layout.shape[axis] == 1 || layout.shape[axis] == shape[axis],
                "an operand does not broadcast");
        source.add_axis(shape[axis], layout.shape[axis] == 1 ? 0 : layout.strides[axis]);
    }
    return source;
}

// A run over blocks of elements, in C order, from each of the `edges` to the next.
struct Run {
    const Program &program;
    Vector<Source> sources;
    Vector<int64_t> edges;
    int64_t shift; // from an element's number to its position

    Run(const Program &given, const nb::list &operands, const nb::tuple &lengths,
        const nb::list &bounds, int64_t offset)
        : program(given), shift(offset) {
        Vector<int64_t> shape;
        int64_t size = 1;
        for (const nb::handle length : lengths) {
            size *= shape.emplace_back(nb::cast<int64_t>(length));
        }
        for (const Step &step : program.steps) {
            if (step.kind == Step::Kind::source) {
                sources.push_back(source_for(operands[step.inputs.at(0)], step.type, shape));
                require(step.inputs[0] + 1 == sources.size(), "expected the operands in order");
            }
        }
        for (const nb::handle edge : bounds) {
            edges.push_back(nb::cast<int64_t>(edge));
        }
        require(edges.size() > 1 && edges[0] >= 0 && edges.back() <= size &&
                    edges[0] + shift >= 0 && std::is_sorted(edges.begin(), edges.end()),
                "expected rising edges within the shape");
    }

    [[nodiscard]] Number type() const { return program.steps.back().type; }

    // Returns the memory of `count` elements of `size` bytes.
    static uint8_t *memory(nb::handle array, int64_t count, int64_t size) {
        require(PyArray_Check(array.ptr()) && PyArray_ISCARRAY(as_array(array)) &&
                    PyArray_ITEMSIZE(as_array(array)) == size &&
                    PyArray_SIZE(as_array(array)) >= count,
                "expected enough contiguous memory");
        return memory_of(array);
    }

    // Returns the grid, and how many totals the run needs.
    [[nodiscard]] std::pair<Grid, int64_t> grid(const nb::tuple &given) const {
        const Grid grid{nb::cast<int64_t>(given[0]), nb::cast<int64_t>(given[1]),
                        nb::cast<int64_t>(given[2])};
        const int64_t each = grid.rows * grid.columns;
        require(grid.rows > 0 && grid.columns > 0 && (edges[0] + shift) / each >= grid.table,
                "expected a grid");
        return {grid, (((edges.back() + shift - 1) / each) + 1 - grid.table) * grid.columns};
    }

    // Returns how many blocks went in before one that needs Python,
    // and the flags of each step and then of the sink, as NumPy numbers them.
    template <class Sink> nb::tuple into(Sink sink) {
        Machine machine(program, sources);
        const auto epoch = Epoch::now();
        int own_flags = 0;
        const int64_t done = without_gil(edges.back() - edges[0] > 4096, [&]() -> int64_t {
            take_flags();
            size_t block = 0;
            const auto can_read = [&](Source &source) {
                return source.open(edges[block], edges[block + 1]);
            };
            for (;
                 block + 1 < edges.size() && std::all_of(sources.begin(), sources.end(), can_read);
                 ++block) {
                for (int64_t first = edges[block]; first < edges[block + 1]; first += kStrip) {
                    const size_t count =
                        std::min(kStrip, static_cast<size_t>(edges[block + 1] - first));
                    sink.take(machine, first, count, first + shift);
                }
            }
            own_flags = sink.raised();
            return static_cast<int64_t>(block);
        });
        machine.flags.push_back(own_flags);
        nb::dict raised;
        for (size_t step = 0; step < machine.flags.size(); ++step) {
            if (machine.flags[step] != 0) {
                raised[nb::int_(step)] = as_numpy(machine.flags[step]);
            }
        }
        return nb::make_tuple(done, raised);
    }
};

nb::tuple sum(Run &run, nb::handle totals, const nb::tuple &given, nb::handle weights) {
    const auto [grid, count] = run.grid(given);
    Sum sink;
    sink.grid = grid;
    sink.type = run.type();
    if (!weights.is_none()) {
        sink.weights = Run::memory(weights, grid.rows, sink.type.size);
        sink.vectors = static_cast<size_t>(PyArray_SIZE(as_array(weights)) / grid.rows);
    }
    sink.totals = Run::memory(totals, count * static_cast<int64_t>(sink.vectors), 8);
    sink.stride = static_cast<size_t>(PyArray_SIZE(as_array(totals))) / sink.vectors;
    sink.is_exact = PyArray_ISINTEGER(as_array(totals));
    sink.lone = run.program.steps.size() == 1 ? run.sources.data() : nullptr;
    require(is_real(sink.type), "expected real numbers");
    return run.into(sink);
}

nb::tuple extreme(Run &run, nb::handle totals, const nb::tuple &given, nb::handle ufunc) {
    const auto [grid, count] = run.grid(given);
    uint8_t *memory = Run::memory(totals, count, run.type().size);
    const nb::handle dtype = reinterpret_cast<PyObject *>(PyArray_DESCR(as_array(totals)));
    const Loop loop = loop_for(ufunc, nb::make_tuple(dtype, dtype, dtype));
    require(loop.function != nullptr, "the ufunc has no such loop");
    return run.into(Extreme{grid, loop, run.type().size, memory});
}

int scan(nb::handle values, nb::handle out, nb::handle carry) {
    PyArrayObject *given = as_array(values);
    require(PyArray_Check(values.ptr()) && PyArray_ISCARRAY_RO(given) && PyArray_NDIM(given) == 3 &&
                PyArray_SIZE(given) > 0,
            "expected a contiguous block of three axes");
    const Number type = number_of(PyArray_DESCR(given));
    const auto length = [given](int axis) { return static_cast<size_t>(PyArray_DIM(given, axis)); };
    uint8_t *sums = Run::memory(out, PyArray_SIZE(given), type.size);
    const uint8_t *before =
        carry.is_none() ? nullptr : Run::memory(carry, PyArray_DIM(given, 2), type.size);
    return as_numpy(without_gil(PyArray_SIZE(given) > 4096, [&] {
        take_flags();
        running_sums(type, before, memory_of(values), sums, length(0), length(1), length(2));
        return take_flags();
    }));
}

} // namespace

void bind_strips(nb::module_ &module) {
    if (PyUFunc_ImportUFuncAPI() < 0) {
        nb::raise_python_error();
    }
    using nb::arg;
    module.def("has_loop", [](nb::handle ufunc, nb::handle dtypes) {
        return loop_for(ufunc, dtypes).function != nullptr;
    });
    module.def("report_flags", [](const char *name, int flags) {
        if (PyUFunc_GiveFloatingpointErrors(name, flags) < 0) {
            nb::raise_python_error();
        }
    });
    module.def("running_sums", scan, arg("values"), arg("out"), arg("carry").none());
    nb::class_<Program>(module, "Program").def("__init__", make);
    nb::class_<Run>(module, "Run")
        .def(nb::init<const Program &, const nb::list &, const nb::tuple &, const nb::list &,
                      int64_t>(),
             nb::keep_alive<1, 2>(), nb::keep_alive<1, 3>())
        .def("store",
             [](Run &run, nb::handle out) {
                 const size_t size = run.type().size;
                 return run.into(
                     Store{Run::memory(out, run.edges.back() + run.shift, run.type().size), size});
             })
        .def("sum", sum, arg("totals"), arg("grid"), arg("weights").none())
        .def("extreme", extreme)
        .def("moments", [](Run &run, nb::handle state) {
            require(is_real(run.type()), "expected real numbers");
            return run.into(
                Moments{run.type(), reinterpret_cast<double *>(Run::memory(state, 4, 8))});
        });
}

} // namespace dk
