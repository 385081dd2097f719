// Backward data as one GEMM per stride phase and bundle of groups, all in one launch.
#pragma once

#include "conv/exact_gemm.hpp"
#include "conv/views.hpp"
#include "tile/matrix_view.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

template <class Config>
DEVICE void implicit_gemm(const Config& config) {
  using Offset = typename Config::Offset;

  // Rows come last, so blocks that read the same pixels of dy run at the same time.
  int rest = block_index();
  const int first_column = divmod(rest, config.column_tiles) * Config::BTile::extent;
  const Bundle bundle = take_bundle(rest, config);
  Phase phase;
  phase.x = take_phase(rest, config.width);
  phase.y = take_phase(rest, config.height);
  phase.z = take_phase(rest, config.depth);
  const int slice = divmod(rest, config.slices);
  const Offset first_row = Offset{rest} * Config::ATile::extent;

  TapIterator<Config::block_k> iterator{phase, bundle.groups * config.k};
  const StepRange steps = slice_of(iterator.steps(), slice, config.slices.value);
  iterator.seek(steps.first);

  const WeightView<Config> weights{config, config.w, phase, bundle, first_column};
  const int columns = bundle.groups * config.c.value - first_column;
  const Offset corner =
      slice * Offset{config.slice_size} + bundle.first_group * config.c.value + first_column;
  // Terms are absent between merged groups, and where a tap reaches past an end of dy.
  constexpr bool has_absent_terms = Config::merged_groups > 1 || !Config::pointwise;
  const auto multiply = [&](const auto& gradient, const auto& output) INLINE_LAMBDA {
    exact_gemm_block<Config, has_absent_terms>(gradient, weights, iterator, steps.count, output,
                                               Store<Plain<decltype(output)>>{output});
  };
  if constexpr (Config::pointwise) {
    const Offset rows = config.rows - first_row;
    const Offset dy_stride = config.groups * config.k;
    const Offset dx_stride = config.groups * config.c.value;
    const MatrixView<typename Config::Element, Offset> gradient{
        config.dy, first_row * dy_stride + bundle.first_group * config.k, dy_stride, rows, 0};
    const MatrixView<typename Config::CTile::Element, Offset> output{
        config.dx, first_row * dx_stride + corner, dx_stride, rows, columns};
    multiply(gradient, output);
  } else {
    const GradientView<Config> gradient{config, config.dy, phase, bundle, first_row};
    const PhaseOutputView<Config> output{config, config.dx, phase, corner, first_row, columns};
    multiply(gradient, output);
  }
}

}  // namespace ckprof
