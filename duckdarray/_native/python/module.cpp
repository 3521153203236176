#define DK_IMPORTS_NUMPY
#include <nanobind/stl/string.h>

#include "python/bindings.hpp"

namespace nb = nanobind;

NB_MODULE(_core, module) { // NOLINT(performance-unnecessary-value-param)
    if (PyArray_ImportNumPyAPI() < 0) {
        nb::raise_python_error();
    }
    nb::set_leak_warnings(false); // arrays may well live until the process ends
    dk::use_kernels(*dk::available_kernels().back());

    module.attr("COMPILER") = DK_COMPILER;
    module.def("kernels", [] { return dk::kernels().name; });
    module.def("available_kernels", [] {
        nb::list names;
        for (const dk::Kernels *set : dk::available_kernels()) {
            names.append(set->name);
        }
        return names;
    });
    module.def("use_kernels", [](const std::string &name) {
        for (const dk::Kernels *set : dk::available_kernels()) {
            if (name == set->name) {
                dk::use_kernels(*set);
                return;
            }
        }
        throw nb::value_error("this processor has no such kernels");
    });
    dk::bind_tiles(module);
    dk::bind_table(module);
    dk::bind_files(module);
    dk::bind_strips(module);
    dk::bind_calls(module);
}
