// Round trips and edits, under the sanitizers. Given a folder, it leaves tiles there for the
// fuzzer.
#include <cmath>
#include <fstream>
#include <random>
#include <string>

#include "checks.hpp"
#include "table/edits.hpp"

// The edits allocate through Python, which is not running here.
extern "C" void *PyMem_RawMalloc(size_t size) { return std::malloc(size); }
extern "C" void PyMem_RawFree(void *ptr) { std::free(ptr); }

namespace dk {
namespace {

using Random = std::mt19937_64;

template <class T> T pick(Random &random, std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
}

Header random_header(Random &random) {
    Header header{};
    header.lane_bytes = pick<uint8_t>(random, {1, 2, 4, 4, 8, 8});
    header.kind =
        header.lane_bytes > 1 ? pick(random, {'u', 'i', 'f', 'f'}) : pick(random, {'u', 'i'});
    header.big_endian = random() % 4 == 0 ? 1 : 0;
    header.count = pick<uint32_t>(random, {1, 7, 511, 512, 513, 1500, 8200});
    return header;
}

// Numbers of some width and scale, with fills, runs and outliers among them.
Bytes random_lanes(Random &random, const Header &header) {
    const uint64_t mask = low_bits(random() % 2 == 0 ? random() % 65 : random() % 12);
    const auto offset = pick<uint64_t>(random, {0, 0, -mask / 2, random()});
    const auto step = pick<uint64_t>(random, {1, 1, 60, 4096, random()});
    const double divisor = pick(random, {1.0, 1.0, 8.0, 100.0, 255.0, 3.0});
    const auto fills = pick<uint64_t>(random, {0, 0, 50, 97});
    const auto repeats = pick<uint64_t>(random, {0, 0, 90});
    const auto outliers = pick<uint64_t>(random, {0, 0, 2, 200});
    const auto fill = pick<uint64_t>(random, {0, ~0ULL, random()});
    const size_t size = header.lane_bytes;
    Bytes lanes(header.count * size);
    uint64_t lane = 0;
    for (size_t at = 0; at < lanes.size(); at += size) {
        if (random() % 100 >= repeats) {
            lane = ((random() & mask) + offset) * step;
            const double value = static_cast<double>(static_cast<int64_t>(lane)) / divisor;
            if (header.kind == 'f' && size >= 4) {
                lane = size == 8 ? bit_cast<uint64_t>(value)
                                 : bit_cast<uint32_t>(static_cast<float>(value));
            }
            lane = random() % 100 < fills ? fill : lane;
            lane = random() % 1000 < outliers ? random() : lane;
        }
        std::memcpy(&lanes[at], &lane, size);
        if (header.big_endian != 0) {
            std::reverse(&lanes[at], &lanes[at] + size);
        }
    }
    return lanes;
}

Packed opened(const Bytes &payload, size_t decoded_bytes) {
    Packed tile;
    require(tile.open(payload.data(), payload.size(), decoded_bytes) == nullptr,
            "a new tile is sound");
    return tile;
}

Bytes round_trip(Random &random, const Header &blank, const Bytes &lanes) {
    Bytes first;
    for (const Kernels *set : available_kernels()) {
        Header header = blank;
        Bytes dictionary(kMostEntries * header.lane_bytes);
        set->choose(header, lanes.data(), dictionary.data());
        set->repeats(header, lanes.data());
        const Bytes payload = encoded(*set, header, dictionary.data(), {lanes.data()});
        first = first.empty() ? payload : first;
        require(payload == first, "the sets write the same bytes");
        require(gathered(*set, opened(payload, lanes.size())) == lanes, "single lanes come back");
    }
    require(decoded(opened(first, lanes.size()), random()) == lanes, "the lanes come back");
    return first;
}

void edit_and_merge(Random &random, const Bytes &payload, const Bytes &before) {
    const Stored stored{opened(payload, before.size()), Stored::Encoding::bitpacked, payload.data(),
                        payload.size(), before.size()};
    const Bytes others = random_lanes(random, stored.packed.header);
    const auto range = [&](size_t longest) {
        const size_t start = random() % before.size();
        return std::pair(start, 1 + (random() % std::min(longest, before.size() - start)));
    };
    Edits edits(before.size());
    Bytes lanes = before;
    for (auto left = pick<size_t>(random, {1, 5, 100}); left > 0; --left) {
        const auto [start, count] = range(pick<size_t>(random, {8, 8, 8, 300, 9000}));
        const uint8_t *source = &others[random() % 2 == 0 ? start : 0];
        edits.write(start, count, source, stored);
        require(edits.touches(start, count), "an edit goes in");
        std::memcpy(&lanes[start], source, count);
        const auto [first, length] = range(5000);
        Bytes out(length);
        stored.read(first, length, out.data());
        edits.apply(first, length, out.data());
        require(std::equal(out.begin(), out.end(), &lanes[first]), "a read shows the edits");
    }
    const Bytes again = merged(*available_kernels().back(), stored.packed, before, lanes);
    require(decoded(opened(again, lanes.size()), random()) == lanes, "a merge keeps the edits");
}

// Whether blosc2 reads such chunks is for the tests in Python.
void pack_runs(Random &random, const Header &header, const Bytes &lanes) {
    const size_t length = 1 + (random() % std::min<size_t>(header.count, 2048));
    const size_t room = lanes.size() / pick<size_t>(random, {1, 1, 4});
    Bytes first;
    for (const Kernels *set : available_kernels()) {
        Bytes out(room);
        out.resize(set->pack_runs(lanes.data(), header.count / length, length * header.lane_bytes,
                                  header.lane_bytes, out.data(), room));
        first = set == available_kernels().front() ? out : first;
        require(out == first, "the sets write the same chunk");
    }
}

} // namespace
} // namespace dk

int main(int argc, char **argv) {
    using namespace dk;
    for (unsigned seed = 0; seed < 1200; ++seed) {
        Random random(seed);
        const Header header = random_header(random);
        const Bytes lanes = random_lanes(random, header);
        const Bytes payload = round_trip(random, header, lanes);
        edit_and_merge(random, payload, lanes);
        pack_runs(random, header, lanes);
        if (argc > 1 && payload.size() < 2000) {
            std::ofstream(std::string(argv[1]) + "/" + std::to_string(seed), std::ios::binary)
                .write(reinterpret_cast<const char *>(payload.data()),
                       static_cast<std::streamsize>(payload.size()));
        }
    }
    std::printf("%zu sets of kernels agree\n", available_kernels().size());
}
