// Any bytes that pass the check are safe to read and to merge with edits.
#include "checks.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data,
                                      size_t size) { // NOLINT(readability-identifier-naming)
    using namespace dk;
    if (size < sizeof(Header)) {
        require(Packed().open(data, size, 8) != nullptr, "a short tile is refused");
        return 0;
    }
    const auto header = load<Header>(data);
    Packed tile;
    if (header.count > 1 << 15 ||
        tile.open(data, size, size_t{header.count} * header.lane_bytes) != nullptr) {
        return 0;
    }
    const Bytes before = decoded(tile, header.fill ^ header.origin ^ size);
    Bytes lanes = before;
    lanes[size % lanes.size()] ^= 0x55;
    for (const Kernels *set : available_kernels()) {
        gathered(*set, tile);
        if (const Bytes again = merged(*set, tile, before, lanes); !again.empty()) {
            Packed other;
            require(other.open(again.data(), again.size(), lanes.size()) == nullptr,
                    "a merged tile is sound");
        }
    }
    return 0;
}
