// A reducer holds the partial result of a pooling window, for one vector of channels.
#pragma once

#include "tile/vector.hpp"

namespace ckprof {

template <class Reducer>
concept IsWindowReducer =
    requires(Reducer reducer, Vector<float, Reducer::size> tap, int64 offset) {
      // `of` makes a reducer from one tap. `merge<true>` promises that the other's taps all come
      // later.
      reducer.template merge<true>(Reducer::of(tap, offset));
    };

template <class Config>
struct Maximum {
  static constexpr int size = Config::vector;
  Vector<float, size> values;

  template <class Tap>
  static DEVICE Maximum of(const Tap& tap, int64) {
    return {widen(tap)};
  }

  template <bool in_order>
  DEVICE void merge(const Maximum& other) {
    UNROLL for (int i = 0; i < size; ++i) {
      values.set(i, maximum<Config::propagate_nan>(values.get(i), other.values.get(i)));
    }
  }

  template <class Offset>
  DEVICE void store(const Config& config, Offset offset, int, bool valid) const {
    store_global(config.y, offset, round_to<typename Config::Element>(values), valid);
  }
};

template <class Config>
struct IndexedMaximum {
  static constexpr int size = Config::vector;
  Maximum<Config> best;
  Vector<int32, size> offsets;  // For each winning pixel, the offset of the vector's first channel.

  template <class Tap>
  static DEVICE IndexedMaximum of(const Tap& tap, int64 offset) {
    IndexedMaximum first{Maximum<Config>::of(tap, offset)};
    UNROLL for (int32& each : first.offsets.words) each = offset;
    return first;
  }

  template <bool in_order>
  DEVICE void merge(const IndexedMaximum& other) {
    UNROLL for (int i = 0; i < size; ++i) {
      const float own = best.values.get(i), theirs = other.best.values.get(i);
      const bool is_earlier = !in_order && other.offsets.get(i) < offsets.get(i);
      const bool replaces = is_earlier ? !beats(own, theirs) : beats(theirs, own);
      best.values.set(i, replaces ? theirs : own);
      offsets.set(i, replaces ? other.offsets.get(i) : offsets.get(i));
    }
  }

  template <class Offset>
  DEVICE void store(const Config& config, Offset offset, int count, bool valid) const {
    best.store(config, offset, count, valid);
    constexpr int run = smaller(size, widest<int32>);
    UNROLL for (int first = 0; first < size; first += run) {
      Vector<int32, run> indices;
      UNROLL for (int i = 0; i < run; ++i) indices.set(i, offsets.get(first + i) + first + i);
      store_global(config.indices, offset + first, indices, valid);
    }
  }

 private:
  // A NaN ranks above all numbers if it propagates, and otherwise below them.
  static DEVICE bool beats(float a, float b) {
    return !(a <= b) & (Config::propagate_nan ? b == b : a == a);
  }
};

template <class Config>
struct Average {
  using Sum = SumOf<typename Config::Element>;
  static constexpr int size = Config::vector;
  Vector<Sum, size> sums;

  template <class Tap>
  static DEVICE Average of(const Tap& tap, int64) {
    Average first;
    UNROLL for (int i = 0; i < size; ++i) first.sums.set(i, to_float(tap.get(i)));
    return first;
  }

  template <bool in_order>
  DEVICE void merge(const Average& other) {
    UNROLL for (int i = 0; i < size; ++i) sums.words[i] += other.sums.words[i];
  }

  // Integers round toward zero.
  template <class Offset>
  DEVICE void store(const Config& config, Offset offset, int count, bool valid) const {
    const float share = 1.0f / count;
    Vector<Sum, size> means;
    UNROLL for (int i = 0; i < size; ++i) {
      means.set(i, is_same<Sum, int32> ? sums.get(i) / count : sums.get(i) * share);
    }
    store_global(config.y, offset, round_to<typename Config::Element>(means), valid);
  }
};

}  // namespace ckprof
