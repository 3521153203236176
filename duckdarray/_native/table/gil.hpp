#pragma once

#include <Python.h>

#include <chrono>
#include <exception>
#include <thread>

namespace dk {

// Returns `work()`, which runs without the GIL if it `is_long`. Handing it over can cost more.
template <class Work> auto without_gil(bool is_long, Work &&work) {
    if (!is_long) {
        return work();
    }
    PyThreadState *state = PyEval_SaveThread();
    decltype(work()) result{};
    std::exception_ptr error;
    try {
        result = work();
    } catch (...) {
        error = std::current_exception();
    }
    try {
        PyEval_RestoreThread(state);
    } catch (...) { // Python is exiting, and unwinding a daemon thread through C++ would abort it
        for (;;) {
            std::this_thread::sleep_for(std::chrono::hours(1));
        }
    }
    if (error) {
        std::rethrow_exception(error);
    }
    return result;
}

} // namespace dk
