// Single tiles: encoding, checking, decoding, and merging with edits.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#ifdef __linux__
#include <sys/mman.h>
#endif

#include "python/tiles.hpp"
#include "table/gil.hpp"

namespace dk {
namespace {

constexpr size_t kLong = 32 << 10;

struct Span {
    uint8_t *data;
    size_t size;
};

Span span_of(nb::handle array, bool to_write) {
    if (!PyArray_Check(array.ptr()) || !PyArray_IS_C_CONTIGUOUS(as_array(array)) ||
        (to_write && !PyArray_ISWRITEABLE(as_array(array)))) {
        throw nb::type_error("expected a contiguous ndarray");
    }
    return {memory_of(array), static_cast<size_t>(PyArray_NBYTES(as_array(array)))};
}

Span range_of(nb::handle out, size_t start, size_t decoded_bytes) {
    const Span span = span_of(out, true);
    if (start > decoded_bytes || span.size > decoded_bytes - start) {
        throw nb::index_error("the range does not lie within the tile");
    }
    return span;
}

// Has the system map fresh pages in one call, which is quicker than a fault for each. It may
// refuse.
void populate([[maybe_unused]] char *memory, [[maybe_unused]] size_t size) {
#ifdef MADV_POPULATE_WRITE
    constexpr size_t kPage = 4096;
    if (const size_t lead = -reinterpret_cast<std::uintptr_t>(memory) % kPage; size > 16 * kPage) {
        madvise(memory + lead, (size - lead) / kPage * kPage, MADV_POPULATE_WRITE);
    }
#endif
}

// Runs the encoder in `scratch`, and returns the tile, or None if it does not fit there.
template <class Encode>
nb::object encoded(nb::handle scratch, size_t decoded_bytes, Encode encode) {
    const Span room = span_of(scratch, true);
    const size_t size = room.size <= kSlack ? 0 : without_gil(decoded_bytes > kLong, [&] {
        return encode(room.data, room.size - kSlack);
    });
    if (size == 0) {
        return nb::none();
    }
    nb::object payload = checked(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
    without_gil(size > 4 * kLong, [&] {
        populate(PyBytes_AS_STRING(payload.ptr()), size);
        return std::memcpy(PyBytes_AS_STRING(payload.ptr()), room.data, size);
    });
    return payload;
}

Header header_for(nb::handle lanes) {
    const Span span = span_of(lanes, false);
    const auto size = static_cast<size_t>(PyArray_ITEMSIZE(as_array(lanes)));
    const char kind = PyArray_DESCR(as_array(lanes))->kind;
    if ((kind != 'u' && kind != 'i' && kind != 'f') || size > 8 || span.size == 0 ||
        span.size > (size_t{1} << 31)) {
        throw nb::value_error("expected up to 2 GiB of integers or floats, of up to 8 bytes each");
    }
    Header header{};
    header.lane_bytes = static_cast<uint8_t>(size);
    header.kind = kind;
    header.big_endian = PyArray_ISBYTESWAPPED(as_array(lanes)) ? 1 : 0;
    header.count = static_cast<uint32_t>(span.size / size);
    return header;
}

nb::tuple encode(nb::handle lanes, nb::handle scratch,
                 std::optional<std::pair<double, double>> scaling, size_t probe_above) {
    Header header = header_for(lanes);
    if (scaling) {
        header.mapping = Mapping::affine;
        header.origin = bit_cast<uint64_t>(scaling->first);
        header.step = bit_cast<uint64_t>(scaling->second);
    }
    const Span span = span_of(lanes, false);
    bool repeats = false;
    const nb::object payload = encoded(scratch, span.size, [&](uint8_t *out, size_t room) {
        std::array<uint8_t, kMostEntries * 8> dictionary;
        kernels().choose(header, span.data, dictionary.data());
        const size_t size = kernels().encode(header, dictionary.data(), {span.data}, out, room);
        repeats = (size == 0 || size > probe_above) && kernels().repeats(header, span.data);
        return size;
    });
    return nb::make_tuple(payload, repeats);
}

nb::object pack_runs(nb::handle values, size_t block_bytes, unsigned size, nb::handle scratch) {
    const Span span = span_of(values, false);
    if (count_bits(size) != 1 || size > 8 || block_bytes == 0 || block_bytes > kMostRunBlock ||
        block_bytes % size != 0 || span.size % block_bytes != 0 || span.size == 0 ||
        span.size > (size_t{1} << 30)) {
        throw nb::value_error("expected up to 1 GiB of short blocks, of whole elements");
    }
    return encoded(scratch, span.size, [&](uint8_t *out, size_t room) {
        return kernels().pack_runs(span.data, span.size / block_bytes, block_bytes, size, out,
                                   room);
    });
}

// Tells whether every element of a contiguous array has the same bits.
bool is_constant(nb::handle values) {
    const Span span = span_of(values, false);
    const auto size = std::min(span.size, static_cast<size_t>(PyArray_ITEMSIZE(as_array(values))));
    return without_gil(span.size > 8 * kLong, [&] {
        return std::memcmp(span.data, span.data + size, span.size - size) == 0;
    });
}

nb::object merged(const Payload &payload, const Edited &edited, nb::handle scratch) {
    struct Both {
        const Stored &stored;
        const Edits &edits;
    } const both{payload.stored, *edited.edits};
    if (both.stored.encoding != Stored::Encoding::bitpacked ||
        both.stored.decoded_bytes != both.edits.decoded_bytes()) {
        throw nb::value_error("expected a bit-packed tile and its own edits");
    }
    const Packed &packed = both.stored.packed;
    const auto changed = [](const void *context, size_t start, size_t size, uint8_t *out) {
        const auto &[stored, edits] = *static_cast<const Both *>(context);
        const bool is_touched = edits.touches(start, size);
        if (is_touched) {
            stored.read(start, size, out);
            edits.apply(start, size, out);
        }
        return is_touched;
    };
    return encoded(scratch, both.stored.decoded_bytes, [&](uint8_t *out, size_t room) {
        return kernels().encode(packed.header, packed.dictionary,
                                {nullptr, &packed, changed, &both}, out, room);
    });
}

// Returns the memory of `count` 64-bit integers.
uint64_t *totals_of(nb::handle totals, size_t count) {
    if (const Span span = span_of(totals, true);
        count > 0 && span.size == 8 * count && PyArray_ISALIGNED(as_array(totals))) {
        return reinterpret_cast<uint64_t *>(span.data);
    }
    throw nb::value_error("expected a 64-bit total for each column or value");
}

void bind_tallies(nb::module_ &module) {
    module.def("count_bytes", [](nb::handle block, nb::handle counts) {
        const Span span = span_of(block, false);
        uint64_t *out = totals_of(counts, 256);
        without_gil(span.size > kLong, [&] {
            kernels().count_bytes(span.data, span.size, out);
            return true;
        });
    });
}

} // namespace

Payload::Payload(const std::string &encoding, nb::bytes payload, size_t decoded_bytes)
    : bytes(std::move(payload)) {
    stored.data = static_cast<const uint8_t *>(bytes.data());
    stored.size = bytes.size();
    stored.decoded_bytes = decoded_bytes;
    const char *problem = "the kernels do not know its encoding";
    if (encoding == "bitpacked") {
        stored.encoding = Stored::Encoding::bitpacked;
        problem = stored.packed.open(stored.data, stored.size, decoded_bytes);
    } else if (encoding == "raw") {
        stored.encoding = Stored::Encoding::raw;
        problem = stored.size == decoded_bytes ? nullptr
                                               : "it does not hold the number of bytes expected";
    } else if (encoding == "constant") {
        stored.encoding = Stored::Encoding::constant;
        problem = stored.size > 0 && decoded_bytes % stored.size == 0
                      ? nullptr
                      : "its element does not fill it";
    }
    if (problem != nullptr) {
        throw nb::value_error(problem);
    }
}

void bind_tiles(nb::module_ &module) {
    bind_tallies(module);
    module.attr("SLACK") = kSlack;
    module.attr("MOST_RUN_BLOCK") = kMostRunBlock;
    module.def("pack_runs", pack_runs);
    module.def("is_constant", is_constant);
    module.def("encode", encode, nb::arg("lanes"), nb::arg("scratch"), nb::arg("scaling").none(),
               nb::arg("probe_above"));

    nb::class_<Edited>(module, "Edits")
        .def_prop_ro("nbytes", [](const Edited &self) { return self.edits->size(); })
        .def_prop_ro("reach", [](const Edited &self) { return self.edits->reach(); })
        .def("apply", [](const Edited &self, nb::handle out, size_t start) {
            const Span span = range_of(out, start, self.edits->decoded_bytes());
            self.edits->apply(start, span.size, span.data);
        });

    nb::class_<Payload>(module, "Payload")
        .def(nb::init<const std::string &, nb::bytes, size_t>())
        .def("decode",
             [](const Payload &self, nb::handle out, size_t start) {
                 const Span span = range_of(out, start, self.stored.decoded_bytes);
                 without_gil(span.size > kLong, [&] {
                     self.stored.read(start, span.size, span.data);
                     return true;
                 });
             })
        .def("decode_whole",
             [](const Payload &self, nb::handle out) {
                 const Header &header = self.stored.packed.header;
                 const Span span = span_of(out, true);
                 const auto size = static_cast<unsigned>(PyArray_ITEMSIZE(as_array(out)));
                 if ((size != 1 && size != 2 && size != 4) || size >= header.lane_bytes ||
                     span.size != size_t{size} * header.count) {
                     throw nb::value_error("expected a shorter integer for each lane");
                 }
                 without_gil(span.size > kLong / 4, [&] {
                     kernels().decode_whole(self.stored.packed, size, span.data);
                     return true;
                 });
             })
        .def("merged", merged);
}

} // namespace dk
