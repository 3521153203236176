// Where a tile's bytes are. They can go to disk and come back while other threads read them.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>

#include "table/heap.hpp"
#include "table/stored.hpp"

namespace dk {

// Bytes that left their places while some reader went without the GIL. Each epoch holds the next,
// so a reader that holds the one in which it began keeps all that it could have seen.
struct Epoch {
    nanobind::object retired;
    std::shared_ptr<Epoch> next;

    Epoch() = default;
    Epoch(const Epoch &) = delete;
    Epoch &operator=(const Epoch &) = delete;
    ~Epoch() { // a long chain must not become a deep recursion
        while (next && next.use_count() == 1) {
            next = std::move(next->next);
        }
    }

    // It is copied and dropped only under the GIL, and outlives Python.
    static std::shared_ptr<Epoch> &now() {
        static auto *const current = new std::shared_ptr<Epoch>(share<Epoch>());
        return *current;
    }
};

class Place {
  public:
    Place(size_t stored_bytes, size_t decoded_bytes) {
        away.size = stored_bytes;
        away.decoded_bytes = decoded_bytes;
    }

    // Ask once for each use, since the answer can change at any time.
    [[nodiscard]] const Stored &stored() const { return *current.load(std::memory_order_acquire); }

    [[nodiscard]] const Stored &use() const {
        if (!is_used.load(std::memory_order_relaxed)) {
            is_used.store(true, std::memory_order_relaxed);
        }
        return stored();
    }

    bool was_used() { return is_used.exchange(false, std::memory_order_relaxed); }

    // `bytes` lie within `owner`. Null means that only Python can decode the tile.
    void set(const Stored *bytes, nanobind::object owner) {
        current.store(bytes != nullptr ? bytes : &away, std::memory_order_release);
        if (auto &epoch = Epoch::now(); holder && epoch.use_count() > 1) {
            epoch->next = share<Epoch>();
            epoch->retired = std::move(holder);
            epoch = epoch->next;
        }
        holder = std::move(owner);
    }

  private:
    Stored away;
    std::atomic<const Stored *> current = &away;
    mutable std::atomic<bool> is_used = false;
    nanobind::object holder;
};

} // namespace dk
