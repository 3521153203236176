#include "table/edits.hpp"

namespace dk {
namespace {

// The log's offsets have 32 bits. Python merges long before, unless tiles are huge.
constexpr size_t kLongestLog = size_t{3} << 30;

} // namespace

size_t Edits::reach() const {
    return kPage * (heads.size() - static_cast<size_t>(std::count(heads.begin(), heads.end(), 0U)));
}

bool Edits::touches(size_t start, size_t count) const {
    return !each(start, count, [](size_t, const uint8_t *, size_t) { return false; });
}

void Edits::apply(size_t start, size_t count, uint8_t *out) const {
    each(start, count, [out](size_t offset, const uint8_t *bytes, size_t length) {
        copy_bytes(out + offset, bytes, length);
        return true;
    });
}

Edits::Chain Edits::chain_of(size_t page, size_t start, size_t count) const {
    Chain chain{0, 0};
    for (uint32_t at = heads[page]; at != 0; at = record(at).next) {
        const size_t own = record(at).start;
        const size_t stop = own + record(at).length;
        if (own < start + count && start < stop) {
            chain.holder = own <= start && start + count <= stop ? at : 0;
        }
        chain.length += own < start || stop > start + count ? 1 : 0;
    }
    return chain;
}

bool Edits::is_crowded(size_t start, size_t count) const {
    const Chain chain = chain_of(start / kPage, start % kPage, count);
    return chain.holder == 0 && chain.length >= kLongestChain;
}

void Edits::write(size_t start, size_t count, const uint8_t *bytes, const Stored &base) {
    while (count > 0) {
        const size_t some = std::min(count, kPage - (start % kPage));
        write_in_page(start / kPage, start % kPage, some, bytes, base);
        start += some;
        count -= some;
        bytes += some;
    }
}

void Edits::link(size_t page, uint32_t from, uint32_t to) {
    store(from != 0 ? static_cast<void *>(&log[from - sizeof(Record)]) : &heads[page], to);
}

void Edits::grow(const uint8_t *bytes, size_t count) {
    const size_t size = log.size();
    log.resize(size + count);
    copy_bytes(&log[size], bytes, count);
}

void Edits::write_in_page(size_t page, size_t start, size_t count, const uint8_t *bytes,
                          const Stored &base) {
    const auto [holder, chain] = chain_of(page, start, count);
    if (holder != 0) {
        copy_bytes(&log[holder + start - record(holder).start], bytes, count);
        return;
    }
    if (log.size() > kLongestLog) {
        throw std::bad_alloc();
    }
    std::array<uint8_t, kPage> whole;
    if (chain >= kLongestChain && base.encoding != Stored::Encoding::foreign) {
        const size_t length = std::min(kPage, tile_bytes - (page * kPage));
        base.read(page * kPage, length, whole.data());
        apply(page * kPage, length, whole.data());
        std::memcpy(&whole[start], bytes, count);
        start = 0;
        count = length;
        bytes = whole.data();
    }
    // Room first, so that running out of memory loses no earlier write.
    if (const size_t needed = log.size() + sizeof(Record) + count; needed > log.capacity()) {
        log.reserve(std::max(needed, 2 * log.size()));
    }
    uint32_t last = 0;
    for (uint32_t at = heads[page]; at != 0; at = record(at).next) {
        if (record(at).start >= start &&
            size_t{record(at).start} + record(at).length <= start + count) {
            link(page, last, record(at).next);
        } else {
            last = at;
        }
    }
    Record added{0, static_cast<uint16_t>(start), static_cast<uint16_t>(count)};
    if (last != 0 && last + record(last).length == log.size() &&
        size_t{record(last).start} + record(last).length == start) {
        added.start = record(last).start;
        added.length += record(last).length;
        store(&log[last - sizeof(Record)], added);
    } else {
        grow(reinterpret_cast<const uint8_t *>(&added), sizeof added);
        link(page, last, static_cast<uint32_t>(log.size()));
    }
    grow(bytes, count);
}

} // namespace dk
