// The buffer protocol of dense arrays, which a class written in Python cannot have before 3.12.
//
// The buffer is an ndarray's own, and refers to that ndarray alone. So it needs no release here,
// and stays valid whatever becomes of the array.
#include "python/bindings.hpp"

namespace dk {
namespace {

// References that live as long as the process.
struct {
    nb::handle exported, refusal, holder, root, scope, folded;
} python;

// NumPy asks for a buffer before every `__array__`, so a compressed array must refuse at once.
bool may_be_dense(nb::handle array) {
    const nb::object holder = nb::getattr(array, python.holder);
    return !nb::getattr(holder, python.root).is_none() ||
           !nb::getattr(holder, python.scope).is_none() ||
           nb::getattr(holder, python.folded).ptr() == Py_True;
}

int get_buffer(PyObject *array, Py_buffer *view, int flags) {
    view->obj = nullptr;
    try {
        if (may_be_dense(array)) {
            const nb::object values =
                python.exported(nb::handle(array), (flags & PyBUF_FORMAT) != 0);
            if (!values.is_none()) {
                return PyObject_GetBuffer(values.ptr(), view, flags);
            }
        }
        PyErr_SetObject(PyExc_TypeError, python.refusal.ptr());
    } catch (nb::python_error &error) {
        error.restore();
    } catch (const std::exception &error) {
        PyErr_SetString(PyExc_SystemError, error.what());
    }
    return -1;
}

// `exported(array, with_format)` gives the ndarray whose buffer it is to be, or None to refuse.
void add_buffer(nb::type_object owner, nb::object exported, nb::str refusal) {
    const auto text = [](const char *chars) {
        return checked(PyUnicode_InternFromString(chars)).release();
    };
    python = {exported.release(), refusal.release(), text("_holder"),
              text("root"),       text("scope"),     text("folded")};
    reinterpret_cast<PyTypeObject *>(owner.ptr())->tp_as_buffer->bf_getbuffer = get_buffer;
}

} // namespace

void bind_buffer(nb::module_ &module) { module.def("add_buffer", add_buffer); }

} // namespace dk
