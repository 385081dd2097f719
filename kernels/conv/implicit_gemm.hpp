// Backward data as one GEMM for each stride phase (phase.hpp) and group set, all in one launch. M
// runs over the positions of the phase in all images, N over the channels of dx, and K over the
// phase's taps and the channels of dy. Three views map the matrices to the tensors.
#pragma once

#include "conv/exact_gemm.hpp"
#include "conv/merged_groups.hpp"
#include "conv/phase.hpp"
#include "tile/matrix_view.hpp"
#include "tile/raster.hpp"
#include "tile/split_k.hpp"

namespace ckprof {

// A is gathered from dy.
template <class Config>
struct GradientView {
  using Offset = typename Config::Offset;
  static constexpr bool k_contiguous = true;

  const Config& config;
  const Global<typename Config::Element>& tensor;
  const Phase& phase;
  GroupSet set;
  Offset first_row;

  struct Cursor {
    Offset offset;
    int z, y, x, k;
  };

  DEVICE Cursor cursor(int row, int k) const {
    const auto position = position_of(config, first_row + row);
    const int z = position.z + phase.z.first_distance;
    const int y = position.y + phase.y.first_distance;
    const int x = position.x + phase.x.first_distance;
    return {pixel(position.image, z, y, x) + set.first_group * config.k + k, z, y, x, k};
  }

  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    const int back_z = iterator.z * config.depth.output_step;
    const int back_y = iterator.y * config.height.output_step;
    const int back_x = iterator.x * config.width.output_step;
    const bool valid = exists(config.depth, cursor.z - back_z) &
                       exists(config.height, cursor.y - back_y) &
                       exists(config.width, cursor.x - back_x) & iterator.holds(cursor.k);
    return {cursor.offset + (iterator.k - pixel(0, back_z, back_y, back_x)), valid};
  }

 private:
  template <class Axis>
  static DEVICE bool exists(const Axis& axis, int output) {
    return Axis::pointwise || inside(output, axis.output);
  }

  DEVICE Offset pixel(Offset image, int z, int y, int x) const {
    return flatten(image, z, config.depth.output, y, config.height.output, x, config.width.output) *
           (config.groups * config.k);
  }
};

// B is the weights of the phase's taps, with zeros between the channels of different groups.
template <class Config>
struct WeightView {
  using Offset = typename Config::Offset;
  static constexpr bool k_contiguous = false;

  const Config& config;
  const Global<typename Config::Element>& tensor;
  const Phase& phase;
  GroupSet set;
  int first_column;

  struct Cursor {
    Offset offset;
    int k;
    int group;  // Counted from the first group of the set.
  };

  DEVICE Cursor cursor(int column, int k) const {
    int group = first_column + column;
    const int channel = divmod(group, config.c);
    const Offset first_k = set.first_group * config.k + k;
    return {weight(first_k, phase.z.first_tap, phase.y.first_tap, phase.x.first_tap) + channel, k,
            group};
  }

  template <class KIterator>
  DEVICE PredicatedOffset<Offset> at(const Cursor& cursor, const KIterator& iterator) const {
    const Offset step =
        weight(iterator.k, iterator.z * config.depth.tap_step, iterator.y * config.height.tap_step,
               iterator.x * config.width.tap_step);
    // Columns past the set's end wrap around to real weights. Their results are never stored.
    const bool on_diagonal = Config::merged_groups == 1 ||
                             inside(iterator.k + cursor.k - cursor.group * config.k, config.k);
    return {cursor.offset + step, on_diagonal && iterator.holds(cursor.k)};
  }

 private:
  DEVICE Offset weight(Offset k, int z, int y, int x) const {
    return flatten(k, z, config.depth.filter, y, config.height.filter, x, config.width.filter) *
           config.c.value;
  }
};

// C is scattered to the pixels of dx that belong to the phase.
template <class Config>
struct PhaseOutputView {
  using Offset = typename Config::Offset;

  const Config& config;
  const Global<typename Config::CTile::Element>& tensor;
  const Phase& phase;
  Offset corner;  // The offset of the tile's first column in the first pixel of dx.
  Offset first_row;
  int columns;

  DEVICE PredicatedOffset<Offset> row(int index) const {
    const auto position = position_of(config, first_row + index);
    const int z = position.z * config.depth.stride + phase.z.remainder;
    const int y = position.y * config.height.stride + phase.y.remainder;
    const int x = position.x * config.width.stride + phase.x.remainder;
    const Offset pixel = flatten(position.image, z, config.depth.input, y, config.height.input, x,
                                 config.width.input);
    const bool valid = first_row + index < config.rows && z < config.depth.input &&
                       y < config.height.input && x < config.width.input;
    return {corner + (valid ? pixel : 0) * (config.groups * config.c.value), valid};
  }
};

template <class Config>
DEVICE void implicit_gemm(const Config& config) {
  using Offset = typename Config::Offset;

  // The row tile varies slowest, so blocks that read the same pixels of dy run at the same time.
  int rest = ordered_block_index();
  const int first_column = divmod(rest, config.column_tiles) * Config::BTile::extent;
  const GroupSet set = decode_group_set(rest, config);
  Phase phase;
  phase.x = decode_phase(rest, config.width);
  phase.y = decode_phase(rest, config.height);
  phase.z = decode_phase(rest, config.depth);
  const int slice = divmod(rest, config.slices);
  const Offset first_row = Offset{rest} * Config::ATile::extent;

  TapIterator<Config::block_k> iterator{phase, set.groups * config.k};
  const StepRange steps = slice_of(iterator.steps(), slice, config.slices.value);
  iterator.seek(steps.first);

  const WeightView<Config> weights{config, config.w, phase, set, first_column};
  const int columns = set.groups * config.c.value - first_column;
  const Offset corner =
      slice * Offset{config.slice_size} + set.first_group * config.c.value + first_column;
  // The sum has no terms between merged groups, or where a tap reaches past an edge of dy.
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
        config.dy, first_row * dy_stride + set.first_group * config.k, dy_stride, rows, 0};
    const MatrixView<typename Config::CTile::Element, Offset> output{
        config.dx, first_row * dx_stride + corner, dx_stride, rows, columns};
    multiply(gradient, output);
  } else {
    const GradientView<Config> gradient{config, config.dy, phase, set, first_row};
    const PhaseOutputView<Config> output{config, config.dx, phase, corner, first_row, columns};
    multiply(gradient, output);
  }
}

}  // namespace ckprof
