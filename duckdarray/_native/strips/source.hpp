// An operand of a program, which gives any strip of its elements in C order.
#pragma once

#include "table/table.hpp"

namespace dk {

// Up to kStrip elements. If they are known to be all the same, only the first need be there.
struct Strip {
    const uint8_t *data = nullptr;
    bool is_constant = false;
    bool may_raise = false; // whether decoding them may have raised a floating-point flag
};

// Fills `out`, whose first element is there already.
void repeat_first(uint8_t *out, size_t size, size_t count);

// A range of a bit-packed tile whose lanes are the leaf's elements.
struct Coded {
    const Packed *tile = nullptr;
    size_t first = 0;
};

class Source {
  public:
    // The elements are in the table, if there is one, and otherwise at `values`.
    Source(Number number, const Table *table, const uint8_t *values, int64_t offset);

    // The axes come slowest first. A stride of 0 repeats elements.
    void add_axis(int64_t length, int64_t stride);

    // Gets ready to read a range of the elements, or returns false if a tile there needs Python.
    // One that goes to disk meanwhile can still be read, for as long as the caller holds its epoch.
    bool open(int64_t first, int64_t stop);

    // Its data may be `buffer`.
    Strip read(int64_t first, size_t count, uint8_t *buffer) const;

    [[nodiscard]] Coded coded(int64_t first, size_t count) const;

  private:
    Number type;
    std::shared_ptr<const Slots> slots;
    const Bounds *bounds = nullptr;
    const uint8_t *memory;
    int64_t origin;
    Vector<Axis> axes;
    Opened opened;

    [[nodiscard]] int64_t offset_of(int64_t index) const;
    // The offset of a strip that lies together, or -1.
    [[nodiscard]] int64_t run_at(int64_t first, size_t count) const;
    // The tile that holds a run with no edits, and the run's start within it.
    [[nodiscard]] std::pair<const Stored *, size_t> holder_of(int64_t offset, size_t count) const;
    [[nodiscard]] Coded coded_in(const Stored *stored, size_t start) const;
    void read_line(int64_t offset, int64_t stride, size_t count, uint8_t *out) const;
};

} // namespace dk
