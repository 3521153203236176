// Scattered runs of a file's bytes, by system calls or through a map that survives truncation.
#include <sys/mman.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstring>

#include "python/bindings.hpp"
#include "table/gil.hpp"

namespace dk {
namespace {

// Runs of one size, whose bytes go one after another into `out`.
struct Runs {
    const int64_t *offsets;
    size_t count;
    size_t size;
    uint8_t *out;

    Runs(nb::handle starts, nb::handle memory) {
        PyArrayObject *given = as_array(starts);
        if (!PyArray_Check(starts.ptr()) || !PyArray_ISCARRAY_RO(given) ||
            !PyArray_ISSIGNED(given) || PyArray_ITEMSIZE(given) != 8 || PyArray_SIZE(given) == 0 ||
            !PyArray_Check(memory.ptr()) || !PyArray_IS_C_CONTIGUOUS(as_array(memory)) ||
            !PyArray_ISWRITEABLE(as_array(memory))) {
            throw nb::type_error("expected contiguous int64 offsets and writeable memory");
        }
        offsets = reinterpret_cast<const int64_t *>(memory_of(starts));
        count = static_cast<size_t>(PyArray_SIZE(given));
        size = static_cast<size_t>(PyArray_NBYTES(as_array(memory))) / count;
        out = memory_of(memory);
    }
};

bool read_runs(int descriptor, nb::handle offsets, nb::handle out) {
    const Runs runs(offsets, out);
    return without_gil(true, [&] {
        for (size_t run = 0; run < runs.count; ++run) {
            if (pread(descriptor, runs.out + (run * runs.size), runs.size, runs.offsets[run]) !=
                static_cast<ssize_t>(runs.size)) {
                return false;
            }
        }
        return true;
    });
}

// Touching a page that the file no longer has raises SIGBUS. The handler is ours only while some
// thread copies, so it neither depends on faulthandler nor gets in its way. The GIL guards this.
class Guard {
  public:
    inline static thread_local sigjmp_buf *volatile way_out = nullptr;

    Guard() {
        if (users++ == 0) {
            struct sigaction action{};
            action.sa_handler = on_bus_error;
            action.sa_flags = SA_NODEFER; // so the jump need not restore the mask
            sigaction(SIGBUS, &action, &before);
        }
    }
    ~Guard() {
        if (--users == 0) {
            sigaction(SIGBUS, &before, nullptr);
        }
    }
    Guard(const Guard &) = delete;
    Guard(Guard &&) = delete;
    Guard &operator=(const Guard &) = delete;
    Guard &operator=(Guard &&) = delete;

  private:
    inline static int users = 0;
    inline static struct sigaction before{};

    static void on_bus_error(int /*signal*/) {
        if (way_out != nullptr) {
            siglongjmp(*way_out, 1);
        }
        sigaction(SIGBUS, &before, nullptr); // it is another's fault
        static_cast<void>(raise(SIGBUS));
    }
};

class FileMap {
  public:
    FileMap(int descriptor, size_t nbytes)
        : memory(mmap(nullptr, nbytes, PROT_READ, MAP_SHARED, descriptor, 0)), length(nbytes) {
        if (memory == MAP_FAILED) {
            PyErr_SetFromErrno(PyExc_OSError);
            nb::raise_python_error();
        }
    }
    ~FileMap() { munmap(memory, length); }
    FileMap(const FileMap &) = delete;
    FileMap(FileMap &&) = delete;
    FileMap &operator=(const FileMap &) = delete;
    FileMap &operator=(FileMap &&) = delete;

    [[nodiscard]] bool read(nb::handle offsets, nb::handle out) const {
        const Runs runs(offsets, out);
        const Guard guard;
        return without_gil(true, [&] {
            sigjmp_buf place;
            Guard::way_out = &place;
            const bool is_done = try_copy(runs, place);
            Guard::way_out = nullptr;
            return is_done;
        });
    }

  private:
    void *memory;
    size_t length;

    bool try_copy(const Runs &runs, sigjmp_buf &place) const {
        if (sigsetjmp(place, 0) != 0) {
            return false;
        }
        const auto *bytes = static_cast<const uint8_t *>(memory);
        for (size_t run = 0; run < runs.count; ++run) {
            const auto offset = static_cast<size_t>(runs.offsets[run]);
            if (offset > length || runs.size > length - offset) {
                return false;
            }
            std::memcpy(runs.out + (run * runs.size), bytes + offset, runs.size);
        }
        return true;
    }
};

} // namespace

void bind_files(nb::module_ &module) {
    module.def("read_runs", read_runs);
    nb::class_<FileMap>(module, "FileMap").def(nb::init<int, size_t>()).def("read", &FileMap::read);
}

} // namespace dk
