// A bundle is what the matrix instruction sees as one dense convolution: a few narrow groups side
// by side, with block-diagonal weights. In a folded kernel it is the only group, and the channels
// of neighbouring pixels count as one long run.
#pragma once

#include "conv/stencil.hpp"

namespace ckprof {

// A weight, as `row` (its output channel) and `position` (its tap and input channel).
struct Link {
  int row, position;
  bool valid;
};

// The weight between two of a bundle's channels. Its row counts from the bundle's first.
template <class Config>
DEVICE Link link_of(int tap, int source, int result) {
  using Source = typename Config::Source;
  using Result = typename Config::Result;
  bool valid = (source < Config::bundle_sources) & (result < Config::bundle_results);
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
  return {group * Config::k + k, tap * Config::c + c, valid};
}

}  // namespace ckprof
