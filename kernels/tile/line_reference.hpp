// What the references of normalisations, softmax and reductions share. A block takes one line at a
// time in fp64, and finds elements by plain division. None of this is used by the tuned kernels.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

// An element's offset in the large tensors, and its index in the two kinds of small ones.
struct Offsets {
  int64 data, result, channel;
};

template <class Modes>
DEVICE Offsets offsets_along(const Modes& modes, int64 index, Offsets at) {
  UNROLL for (const auto& mode : modes) {
    const int64 coordinate = index % mode.extent;
    index /= mode.extent;
    at = {at.data + coordinate * mode.data, at.result + coordinate * mode.result,
          at.channel + coordinate * mode.channel};
  }
  return at;
}

template <class T>
DEVICE double read_exact(const Global<T>& tensor, int64 offset, double = 0) {
  const T value = load_global<1>(tensor, offset, true).get(0);
  if constexpr (is_same<T, fp64>) {
    return value;
  } else {
    return to_float(value);
  }
}
DEVICE double read_exact(Absent, int64, double otherwise = 0) { return otherwise; }

template <class T>
DEVICE void write_exact(const Global<T>& tensor, int64 offset, double value) {
  if constexpr (is_same<T, int32>) value += value < 0 ? -0.5 : 0.5;
  store_global(tensor, offset, Vector<T, 1>{{static_cast<T>(value)}}, true);
}
DEVICE void write_exact(Absent, int64, double) {}

// The hardware's exp2 of the nearest float, corrected for the rest.
DEVICE double exact_exponential(double value) {
  if (value < -200) return 0;
  const double exponent = value * 1.4426950408889634;
  const float nearest = exponent;
  return power_of_two(nearest) * (1 + (exponent - nearest) * 0.6931471805599453);
}

template <class Config>
struct ReferenceLine {
  const Config& config;
  Offsets first;

  // Calls visit(at, position) for this thread's elements.
  template <class Visit>
  DEVICE void for_each(Visit visit) const {
    for (int64 position = thread_index(); position < config.length; position += Config::threads) {
      visit(offsets_along(config.reduced, position, first), position);
    }
  }

  // Every thread gets the combination of term(at, position) over the whole line.
  template <class Term, class Combine>
  DEVICE double reduce(double total, Term term, Combine combine) const {
    static_assert(8 * Config::threads <= Config::shared_bytes);
    for_each([&](Offsets at, int64 position) { total = combine(total, term(at, position)); });
    for (int distance = 1; distance < Config::threads; distance *= 2) {
      block_sync();
      store_shared(8 * thread_index(), Vector<double, 1>{{total}});
      block_sync();
      total = combine(total, load_shared<double, 1>(8 * (thread_index() ^ distance)).get(0));
    }
    return total;
  }

  template <class Term>
  DEVICE double sum(Term term) const {
    return reduce(
        0, [&](Offsets at, int64) { return term(at); }, [](double a, double b) { return a + b; });
  }

  // It ignores NaNs.
  template <class Term>
  DEVICE double largest(Term term) const {
    return reduce(
        -infinity, [&](Offsets at, int64) { return term(at); },
        [](double a, double b) { return larger(a, b); });
  }
};

template <class Config, class Visit>
DEVICE void for_each_reference_line(const Config& config, Visit visit) {
  for (int64 line = block_index(); line < config.lines; line += block_count()) {
    visit(ReferenceLine<Config>{config, offsets_along(config.kept, line, {})});
  }
}

}  // namespace ckprof
