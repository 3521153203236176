#pragma once

#include <string>

#include "python/bindings.hpp"

namespace dk {

// A tile's bytes, once they have been checked.
struct Payload {
    nb::bytes bytes;
    Stored stored;

    Payload(const std::string &encoding, nb::bytes payload, size_t decoded_bytes);
};

// A tile's edits, as they were at one moment.
struct Edited {
    std::shared_ptr<const Edits> edits;
};

} // namespace dk
