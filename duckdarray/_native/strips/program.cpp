#include "strips/program.hpp"

#include <numeric>

namespace dk {
namespace {

// Buffers lie a little apart, so that they do not compete for the same lines of the cache.
constexpr size_t kGap = 192;

size_t room_for(const Program &program) {
    const auto widest =
        std::max_element(program.steps.begin(), program.steps.end(),
                         [](auto &one, auto &other) { return one.type.size < other.type.size; });
    return (kStrip * widest->type.size) + kGap;
}

// Python asks only for casts that C++ defines as NumPy does: none from a float to an integer.
void cast(Number from, const uint8_t *values, Number to, uint8_t *out, size_t count) {
    to.kind = to.kind == 'i' ? 'u' : to.kind; // the bits are the same
    with_number(from, [=](auto source) {
        with_number(to, [=](auto target) {
            using From = decltype(source);
            using To = decltype(target);
            if constexpr (!std::is_integral_v<To> ||
                          (std::is_unsigned_v<To> && !std::is_floating_point_v<From>)) {
                using Middle = std::conditional_t<std::is_same_v<From, Truth>, uint8_t, From>;
                for (size_t place = 0; place < count; ++place) {
                    const auto value =
                        static_cast<Middle>(load<From>(values + (place * sizeof source)));
                    store(out + (place * sizeof target), static_cast<To>(value));
                }
            }
        });
    });
}

template <class T> void select(char *const *data, const std::ptrdiff_t *strides, size_t count) {
    const auto each = [&](auto first_step, auto second_step) {
        const char *chosen = data[0];
        const char *first = data[1];
        const char *second = data[2];
        char *out = data[3];
        for (size_t place = 0; place < count; ++place) {
            const auto one = load<T>(first + (first_step ? place * sizeof(T) : 0));
            const auto other = load<T>(second + (second_step ? place * sizeof(T) : 0));
            store(out + (place * sizeof(T)), chosen[place] != 0 ? one : other);
        }
    };
    const auto with_first = [&](auto step) {
        strides[2] != 0 ? each(step, std::true_type{}) : each(step, std::false_type{});
    };
    strides[1] != 0 ? with_first(std::true_type{}) : with_first(std::false_type{});
}

} // namespace

void Program::assign_buffers() {
    Vector<size_t> needed_until(steps.size(), steps.size());
    for (size_t number = 0; number < steps.size(); ++number) {
        for (const size_t input : steps[number].inputs) {
            if (steps[number].kind != Step::Kind::source) {
                needed_until[input] = number;
            }
        }
    }
    Vector<size_t> taken_until;
    for (size_t number = 0; number < steps.size(); ++number) {
        if (steps[number].kind != Step::Kind::scalar) {
            const auto free = std::find_if(taken_until.begin(), taken_until.end(),
                                           [&](size_t until) { return until < number; });
            steps[number].buffer = static_cast<size_t>(free - taken_until.begin());
            taken_until.resize(std::max(taken_until.size(), steps[number].buffer + 1));
            taken_until[steps[number].buffer] = needed_until[number];
        }
    }
    buffers = taken_until.size();
    room = room_for(*this);
}

Machine::Machine(const Program &given, const Vector<Source> &operands)
    : flags(given.steps.size()), program(given), sources(operands),
      memory((given.buffers * given.room) + 64), values(given.steps.size()) {}

uint8_t *Machine::buffer_of(size_t step) {
    const size_t lead = -reinterpret_cast<std::uintptr_t>(memory.data()) % 64;
    return memory.data() + lead + (program.steps[step].buffer * program.room);
}

const uint8_t *Machine::whole(size_t step, size_t count) {
    if (std::exchange(values[step].is_constant, false)) {
        repeat_first(buffer_of(step), program.steps[step].type.size, count);
    }
    return values[step].data;
}

void Machine::apply(size_t number, size_t count, uint8_t *out) {
    const Step &step = program.steps[number];
    const auto is_scalar = [&](size_t input) {
        return program.steps[input].kind == Step::Kind::scalar;
    };
    const bool is_constant = std::all_of(step.inputs.begin(), step.inputs.end(), [&](size_t input) {
        return values[input].is_constant || is_scalar(input);
    });
    // Two elements stand for a constant strip, since NumPy may have another loop for a lone one.
    const auto length = static_cast<std::ptrdiff_t>(is_constant ? 2 : count);
    std::array<char *, 4> data{};
    std::array<std::ptrdiff_t, 4> strides{};
    size_t place = 0;
    for (const size_t input : step.inputs) {
        const uint8_t size = program.steps[input].type.size;
        if (is_constant && !is_scalar(input)) {
            copy_bytes(buffer_of(input) + size, buffer_of(input), size);
        }
        const uint8_t *own = is_constant ? values[input].data : whole(input, count);
        // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): loops do not write their inputs
        data[place] = reinterpret_cast<char *>(const_cast<uint8_t *>(own));
        strides[place++] = is_scalar(input) ? 0 : size;
    }
    out = out == nullptr || is_constant ? buffer_of(number) : out;
    data[place] = reinterpret_cast<char *>(out);
    strides[place] = step.type.size;
    const auto many = static_cast<size_t>(length);
    if (step.kind == Step::Kind::loop) {
        step.loop.function(data.data(), &length, strides.data(), step.loop.data);
    } else if (step.kind == Step::Kind::cast) {
        cast(program.steps[step.inputs[0]].type, values[step.inputs[0]].data, step.type, out, many);
    } else if (step.type.size <= 2) {
        (step.type.size == 1 ? select<uint8_t> : select<uint16_t>)(data.data(), strides.data(),
                                                                   many);
    } else {
        (step.type.size == 4 ? select<uint32_t> : select<uint64_t>)(data.data(), strides.data(),
                                                                    many);
    }
    flags[number] |= take_flags();
    values[number] = {out, is_constant};
}

template <class Read> Strip Machine::run(size_t count, uint8_t *out, Read read) {
    const size_t last = program.steps.size() - 1;
    for (size_t number = 0; number <= last; ++number) {
        const Step &step = program.steps[number];
        if (step.kind == Step::Kind::scalar) {
            values[number] = {step.scalar.data()};
        } else if (step.kind != Step::Kind::source) {
            apply(number, count, number == last ? out : nullptr);
        } else if (values[number] = read(step, buffer_of(number));
                   values[number].may_raise && last > 0) {
            take_flags();
        }
    }
    if (const Strip result = values[last]; out != nullptr && result.data != out) {
        const size_t size = program.steps[last].type.size;
        std::memmove(out, result.data, result.is_constant ? size : size * count);
        repeat_first(out, size, result.is_constant ? count : 1);
    }
    return values[last];
}

void Machine::list_results(const Packed &tile) {
    const Header &header = tile.header;
    const Number type{header.kind, header.lane_bytes};
    const bool is_listed = header.mapping == Mapping::dictionary;
    const auto count = static_cast<size_t>(is_listed ? static_cast<int64_t>(header.step)
                                                     : int64_t{header.high} - header.low + 1);
    listed = &tile;
    results.clear();
    if (count - 1 >= kMostEntries || 8 * count > header.count || (!is_listed && !is_real(type))) {
        return;
    }
    const size_t size = program.steps.back().type.size;
    results.resize((kMostEntries + 2) * size);
    const Vector<int> earlier = std::exchange(flags, Vector<int>(flags.size()));
    for (size_t first = 0; first < count; first += kStrip) {
        const size_t some = std::min(kStrip, count - first);
        run(some, &results[first * size], [&](const Step &, uint8_t *buffer) {
            if (is_listed) {
                std::memcpy(buffer, tile.dictionary + (first * type.size), some * type.size);
            } else {
                std::array<int64_t, kStrip> numbers;
                std::iota(numbers.begin(), numbers.end(), header.low + static_cast<int64_t>(first));
                cast({'i', 8}, reinterpret_cast<uint8_t *>(numbers.data()), type, buffer, some);
            }
            return Strip{buffer};
        });
    }
    run(2, &results[kMostEntries * size], [&](const Step &, uint8_t *buffer) {
        store(buffer, header.fill);
        return Strip{buffer, true};
    });
    // A value that raises a flag may not occur, so only computing each lane tells.
    for (size_t number = 0; number < flags.size(); ++number) {
        results.resize((flags[number] & ~earlier[number]) != 0 ? 0 : results.size());
    }
    flags = earlier;
}

Strip Machine::evaluate(int64_t first, size_t count, uint8_t *out) {
    if (program.is_costly) {
        if (const auto [tile, lane] = sources[0].coded(first, count); tile != nullptr) {
            if (tile != listed) {
                list_results(*tile);
            }
            const size_t last = program.steps.size() - 1;
            uint8_t *target = out != nullptr ? out : buffer_of(last);
            if (!results.empty() && kernels().look_up(*tile, lane, count, results.data(),
                                                      program.steps[last].type.size, target)) {
                return values[last] = {target};
            }
        }
    }
    return run(count, out, [&](const Step &step, uint8_t *buffer) {
        const Strip strip = sources[step.inputs[0]].read(first, count, buffer);
        if (strip.data != buffer && program.steps.size() > 1) { // it comes while the others run
            ask_for(strip.data, count * step.type.size, count * step.type.size);
        }
        return strip;
    });
}

} // namespace dk
