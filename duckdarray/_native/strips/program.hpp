// An elementwise expression, which runs NumPy's own inner loops over a strip at a time.
#pragma once

#include <cfenv>

#include "strips/source.hpp"

namespace dk {

// One of a ufunc's inner loops.
struct Loop {
    void (*function)(char **, const std::ptrdiff_t *, const std::ptrdiff_t *, void *) = nullptr;
    void *data = nullptr;
};

// Returns the floating-point flags that NumPy reports, and clears them.
inline int take_flags() {
    const int flags = std::fetestexcept(FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID);
    if (flags != 0) {
        std::feclearexcept(flags);
    }
    return flags;
}

// Each step makes one value, from those of earlier steps. The last is the result.
struct Step {
    enum class Kind : uint8_t { source, scalar, loop, cast, select };

    Kind kind;
    Number type;
    Vector<size_t> inputs; // for a source, its number
    Loop loop;
    alignas(16) std::array<uint8_t, 16> scalar{};
    size_t buffer = 0;
};

struct Program {
    Vector<Step> steps;
    size_t buffers = 0;
    size_t room = 0;        // the bytes from one buffer to the next
    bool is_costly = false; // whether looking a result up is quicker than computing it

    // Gives each step a buffer that no value still needed is in.
    void assign_buffers();
};

// One thread's run of a program.
class Machine {
  public:
    Vector<int> flags; // for each step

    Machine(const Program &given, const Vector<Source> &operands);

    // Returns the result, which is all of `out` if that is given.
    Strip evaluate(int64_t first, size_t count, uint8_t *out);

    // Returns all the elements of the result that was evaluated last.
    const uint8_t *whole(size_t count) { return whole(program.steps.size() - 1, count); }

  private:
    const Program &program;
    const Vector<Source> &sources;
    Vector<uint8_t> memory;
    Vector<Strip> values;
    // The results for every value that one tile can hold, or none if that does not pay.
    const Packed *listed = nullptr;
    Vector<uint8_t> results;

    uint8_t *buffer_of(size_t step);
    const uint8_t *whole(size_t step, size_t count);
    void apply(size_t number, size_t count, uint8_t *out);
    template <class Read> Strip run(size_t count, uint8_t *out, Read read);
    void list_results(const Packed &tile);
};

} // namespace dk
