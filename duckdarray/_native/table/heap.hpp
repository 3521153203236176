// Containers whose memory tracemalloc sees. They work without the GIL.
#pragma once

#include <Python.h>

#include <memory>
#include <new>
#include <vector>

namespace dk {

template <class T> struct Traced {
    using value_type = T;

    Traced() = default;
    // NOLINTNEXTLINE(misc-explicit-constructor): containers convert allocators implicitly
    template <class Other> Traced(const Traced<Other> &) {}

    T *allocate(std::size_t count) {
        if (void *memory = PyMem_RawMalloc(count * sizeof(T))) {
            return static_cast<T *>(memory);
        }
        throw std::bad_alloc();
    }
    void deallocate(T *memory, std::size_t) { PyMem_RawFree(static_cast<void *>(memory)); }

    bool operator==(const Traced &) const { return true; }
    bool operator!=(const Traced &) const { return false; }
};

template <class T> using Vector = std::vector<T, Traced<T>>;

template <class T, class... Args> std::shared_ptr<T> share(Args &&...args) {
    return std::allocate_shared<T>(Traced<T>(), std::forward<Args>(args)...);
}

} // namespace dk
