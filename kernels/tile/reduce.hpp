// The second launch of split-K. It adds the unrounded sums of the slices in a fixed order, so that
// results repeat bit for bit. `registry/parts/reduce.py` plans it.
//
// The output is cut into segments of `length` elements: tiles, rows, or the whole tensor. In
// `partials`, the slices of a segment follow each other.
#pragma once

#include "tile/strided_view.hpp"
#include "tile/vector.hpp"

namespace ckprof {

// One thread's part in the reduction. It works on the vector at `position` in `segment`.
//
// A segment is cut into `chunks`, one for each block. If the output is small and has many slices,
// `sharers` threads of a block work on each vector. They take its slices in turn, and the first of
// them adds their totals.
template <class Config>
class SliceReducer {
 public:
  using Sum = typename decltype(Config::partials)::Element;
  using Sums = Vector<Sum, Config::vector>;
  static_assert(Config::threads * sizeof(Sums) <= Config::shared_bytes);

  int segment = block_index();
  int64 position;

  DEVICE explicit SliceReducer(const Config& config) : config_(config) {
    const int64 chunk = divmod(segment, config.chunks);
    const int in_chunk = divmod(sharer_, config.chunk_vectors);
    position = (chunk * config.chunk_vectors.value + in_chunk) * Config::vector;
  }

  // Adds `count` slices from slice `first` of `partials` on, and calls write(total) once for each
  // vector that `exists`. The whole block must call this.
  template <class Write>
  DEVICE void reduce(int64 first, int count, bool exists, Write write) const {
    Sums total{};
    Global<Sum> next = rest_of(config_.partials, (first + sharer_) * config_.length + position);
    int left = exists ? count - sharer_ : 0;
    NO_UNROLL while (left > 2 * config_.sharers)
        add_next<Config::loads_in_flight>(total, next, left);
    // Two slices are common, and would otherwise spend most instructions on loads that are skipped.
    if (left > 0) add_next<2>(total, next, left);

    if (config_.sharers > 1) {
      store_shared(thread_index() * sizeof(Sums), total);
      block_sync();
      if (sharer_ > 0) return;
      _Pragma("unroll 4") for (int other = 1; other < config_.sharers; ++other) {
        const int thread = thread_index() + other * config_.chunk_vectors.value;
        add(total, load_shared<Sum, Config::vector>(thread * sizeof(Sums)));
      }
    }
    if (exists) write(total);
  }

 private:
  // Adds this thread's next slices, whose loads are all issued before the first addition.
  template <int loads>
  DEVICE void add_next(Sums& total, Global<Sum>& next, int& left) const {
    Sums parts[loads];
    UNROLL for (Sums& part : parts) {
      part = load_global<Config::vector>(next, int64{0}, left > 0);
      next = rest_of(next, int64{config_.sharers} * config_.length);
      left -= config_.sharers;
    }
    UNROLL for (const Sums& part : parts) add(total, part);
  }

  static DEVICE void add(Sums& total, const Sums& part) {
    UNROLL for (int i = 0; i < Sums::size; ++i) total.words[i] = total.words[i] + part.words[i];
  }

  const Config& config_;
  int sharer_ = thread_index();
};

// The kernel for a packed output that has no epilogue. It rounds each total once.
template <class Config>
DEVICE void sum_slices(const Config& config) {
  using Output = typename decltype(config.output)::Element;
  const SliceReducer<Config> reducer(config);
  const int64 segment = reducer.segment, position = reducer.position;
  reducer.reduce(segment * config.slices, config.slices, position < config.length,
                 [&](const auto& total) INLINE_LAMBDA {
                   store_global(config.output, segment * config.length + position,
                                round_to<Output>(total), true);
                 });
}

}  // namespace ckprof
