// How the direct and depthwise kernels find and load their weights.
#pragma once

#include "conv/definition.hpp"
#include "conv/stencil.hpp"

namespace ckprof {

// `row` is a weight's output channel. `position` is its index within that channel's filter, which
// counts the taps and the input channels.
struct WeightIndex {
  int row, position;
  bool valid;
};

// The weight that connects a source channel and a result channel of one group set; direct.hpp
// explains group sets and folding. Its row counts from the first row of the set.
template <class Config>
DEVICE WeightIndex weight_between(int tap, int source, int result) {
  using Source = typename Config::Source;
  using Result = typename Config::Result;
  bool valid = (source < Config::set_sources) & (result < Config::set_results);
  int group = 0, source_channel, result_channel;
  if constexpr (Config::folded) {
    source_channel = divmod(source, Source::channels);
    result_channel = divmod(result, Result::channels);
    const int column = divmod(tap, Config::Columns::filter);
    const auto tap_x = linking_tap<typename Config::Width>(column + source, result);
    tap = tap * Config::Width::filter + tap_x.offset;
    valid &= tap_x.valid & (source_channel < Source::group_channels);
  } else {
    source_channel = divmod(source, Source::group_channels);
    result_channel = divmod(result, Result::group_channels);
    group = source;
    valid &= source == result;
  }
  const int k = Config::transposed ? source_channel : result_channel;
  const int c = Config::transposed ? result_channel : source_channel;
  return {group * Config::k + k, Definition<Config>::position_of(tap, c), valid};
}

// A slab's weights are contiguous in `w`, but those that one thread needs are scattered. So the
// block loads them all with wide accesses, and each thread then picks its own from shared memory.
// This calls visit(index, values) for the vectors that this thread loads. Rows past the end of `w`
// are zeros. It returns whether any of those vectors holds an infinity or a NaN.
template <class Config, class Visit>
DEVICE bool load_slab_weights(const Config& config, int slab, Visit visit) {
  constexpr int vector = Config::weight_load_vector,
                count = Config::slab_rows * Config::row_weights;
  constexpr int step = Config::threads * vector, passes = ceil_div(count, step);
  constexpr int in_flight = ceil_div(passes, ceil_div(passes, 18));
  const int end = smaller(count, Config::weight_rows * Config::row_weights - slab * count);
  NonFiniteDetector detector;
  NO_UNROLL for (int first = thread_index() * vector; first < count; first += in_flight * step) {
    Vector<typename Config::Element, vector> held[in_flight];
    UNROLL for (int i = 0; i < in_flight; ++i) {
      const int index = first + i * step;
      held[i] = load_global<vector>(config.w, slab * count + index, index < end);
    }
    UNROLL for (int i = 0; i < in_flight; ++i) {
      if (first + i * step < count) visit(first + i * step, held[i]);
      detector.see(widen(held[i]));
    }
  }
  return detector.saw_non_finite();
}

}  // namespace ckprof
