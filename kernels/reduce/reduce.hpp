// y = alpha * After(reduction of Before(x)) + beta * d, with one result for each line. A norm is a
// sum with a `Before` and an `After`, and a mean is a sum with a smaller alpha.
#pragma once

#include "tile/lines.hpp"
#include "tile/unary.hpp"

namespace ckprof {

namespace combine {

template <class Config, class T = typename Config::Compute>
struct sum {
  T value = 0;

  static DEVICE sum merged(sum a, sum b) { return {a.value + b.value}; }
};

template <class Config, class T = typename Config::Compute>
struct product {
  T value = 1;

  static DEVICE product merged(product a, product b) { return {a.value * b.value}; }
};

// A minimum or a maximum. A NaN ranks above all numbers if it propagates, and otherwise below them.
template <class Config, class T = typename Config::Compute>
struct extreme {
  static constexpr T worst = Config::is_min ? infinity : -infinity;
  T value = Config::propagate_nan ? worst : bit_cast<float>(0x7fc00000);

  static DEVICE bool beats(T a, T b) {
    return !(Config::is_min ? a >= b : a <= b) & (Config::propagate_nan ? b == b : a == a);
  }

  static DEVICE extreme merged(extreme a, extreme b) { return beats(b.value, a.value) ? b : a; }
};

// Of equal values, the first wins.
template <class Config, class T = typename Config::Compute>
struct indexed_extreme {
  using Extreme = extreme<Config>;
  T value = Extreme{}.value;
  Conditional<sizeof(T) == 8, int64, int32> index = 0x7fffffff;

  static DEVICE indexed_extreme merged(indexed_extreme a, indexed_extreme b) {
    const bool replaces =
        b.index < a.index ? !Extreme::beats(a.value, b.value) : Extreme::beats(b.value, a.value);
    return {replaces ? b.value : a.value, replaces ? b.index : a.index};
  }
};

}  // namespace combine

template <class Config>
class Reduce {
 public:
  using Compute = typename Config::Compute;
  static constexpr bool indexed = present<decltype(Config::indices)>;
  using Reducer =
      Conditional<Config::is_extreme,
                  Conditional<indexed, combine::indexed_extreme<Config>, combine::extreme<Config>>,
                  Conditional<Config::is_product, combine::product<Config>, combine::sum<Config>>>;
  using Term = Reducer;
  static constexpr bool applies = false;

  DEVICE explicit Reduce(const LinePartition<Config>&) {}

  template <class Location, class Vectors, class Emit>
  DEVICE void terms(const Location& location, const Vectors& vectors, Emit emit) const {
    UNROLL for (int i = 0; i < Location::width; ++i) {
      const Compute x = Config::Unary::of(convert<Compute>(vectors.of[0].get(i)));
      Term term{Config::Before::of(x)};
      if constexpr (indexed) term.index = location.position + (Config::columns ? 0 : i);
      emit(i, term);
    }
  }

  static DEVICE void store_results(const Config& config, typename Config::Offset line,
                                   const Reducer& total) {
    const auto index = index_of_line(config.result, line);
    Compute y = config.alpha * Config::After::of(total.value);
    if constexpr (present<decltype(config.d)>) {
      y += config.beta * convert<Compute>(load_global<1>(config.d, index, true).get(0));
    }
    store_number(config.y, index, y);
    if constexpr (indexed) {
      store_global(config.indices, index, Vector<int32, 1>{{static_cast<int32>(total.index)}},
                   true);
    }
  }
};

template <class Config>
DEVICE void reduce_lines(const Config& config) {
  run_lines<Reduce>(config);
}

}  // namespace ckprof
