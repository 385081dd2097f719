// Forward convolution and backward data on the Hopper main loop. Both compute one activation, the
// result, from another, the source. Backward data has a GEMM for each stride phase
// (conv/phase.hpp). Forward convolution is treated as a single phase whose taps read ahead instead
// of back.
//
// Without a halo, every tap loads its own tile of A. With a halo, the rows of M run over the padded
// image, so that a tap is a constant shift along them. One longer tile of A then serves all taps of
// a filter plane. The rows that belong to the padding are computed and dropped. Such a tile
// can also be gathered from a channels-first source.
#pragma once

#include "conv/channel_bias.hpp"
#include "conv/definition.hpp"
#include "conv/phase.hpp"
#include "hopper/window.hpp"

namespace ckprof {

template <class Config>
class ConvDataWorkTile {
  using T = typename Config::Element;
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Width = typename Config::Width;
  static constexpr bool has_halo = Config::halo_lines > 0;
  static constexpr int chunks = ceil_div(Config::source_channels, Config::block_k);

 public:
  // Whether the kernel multiplies by zeros that the definition does not have. These are the weights
  // for a neighbouring group's channels and, in backward data, the pixels past an edge of dy.
  static constexpr bool has_absent_terms =
      (Config::groups > 1 && chunks * Config::step_k > Config::source_channels) ||
      Config::reads_past_dy;

  // A channels-first result is stored in vectors of neighbouring pixels.
  static constexpr bool transposes = Config::Definition::planar_results;

  int steps, a_tiles;

  static DEVICE void prefetch(const Config& config) {
    if constexpr (!gathers_a<Config>) prefetch_tensor_map(config.source);
    prefetch_tensor_map(config.weights);
  }

  DEVICE ConvDataWorkTile(const Config& config, int index, int row_rank, int column_rank)
      : config_(config) {
    // Some phases have more taps than others. Their order rotates with each round of work tiles, so
    // that every block gets long and short ones.
    int phase = divmod(index, Config::phases);
    phase += index * Config::phases / (block_count() / Ring<Config>::cluster_blocks);
    x_ = decode_phase(phase, config.width);
    y_ = decode_phase(phase, config.height);
    z_ = decode_phase(phase, config.depth);
    first_column_ = (divmod(index, Config::column_tiles) * Config::cluster_n + column_rank) *
                    Config::BTile::extent;
    group_ = divmod(index, Config::groups);
    first_row_ = (index * Config::cluster_m + row_rank) * Config::ATile::extent;
    steps = z_.taps * chunks * y_.taps * x_.taps;
    a_tiles = steps ? z_.taps * chunks : 0;
  }

  DEVICE void advance() {
    if (++tap_x_ < x_.taps) return;
    tap_x_ = 0;
    if (++tap_y_ < y_.taps) return;
    tap_y_ = 0;
    if (++chunk_ < chunks) return;
    chunk_ = 0;
    ++tap_z_;
  }

  DEVICE bool starts_a() const { return tap_x_ == 0 && tap_y_ == 0; }
  DEVICE int a_shift() const { return has_halo ? down() * Width::extent + right() : 0; }

  template <class Box>
  DEVICE void load_a(const Box& box, int row, int) const {
    load_windows(config_.source, config_, box, position_of_row<Config>(first_row_ + row),
                 group_ * Config::source_channels + first_channel(chunk_),
                 distance<Depth>(z_, tap_z_), has_halo ? 0 : down(), has_halo ? 0 : right());
  }

  template <int count>
  DEVICE Vector<T, count> gather_a(int a_tile, int line, int k) const {
    using Layer = typename Config::Definition;
    constexpr int depth = Layer::Depth::sources, height = Layer::Height::sources,
                  width = Layer::Width::sources;
    const int channel = first_channel(divmod(a_tile, chunks)) + k;
    const Point at = position_of_row<Config>(first_row_ + line);
    const int z = Depth::lower + at.z * Depth::step + distance<Depth>(z_, a_tile);
    const int y = Height::lower + at.y, x = Width::lower + at.x;
    const bool exists =
        (at.image < config_.images) & inside(z, depth) & inside(y, height) & inside(x, width);
    const uint32 plane = (at.image * Config::groups + group_) * Config::source_channels + channel;
    const int first = flatten<uint32>(plane, z, depth, y, height, x, width);
    Vector<T, count> values{};
    // Under one branch, the loads share one address register.
    if (!exists) return values;
    UNROLL for (int i = 0; i < count; ++i) {
      const bool is_own = Config::source_channels % Config::block_k == 0 ||
                          inside(channel + i, Config::source_channels);
      const int64 offset = int64{first} + i * depth * height * width;
      values.set(i, load_global<1>(config_.source_tensor, offset, is_own).get(0));
    }
    return values;
  }

  template <class Box>
  DEVICE void load_b(const Box& box, int column, int k) const {
    const int tap =
        (tap_of<Depth>(z_, tap_z_) * Height::filter + tap_of<Height>(y_, tap_y_)) * Width::filter +
        tap_of<Width>(x_, tap_x_);
    const int source = first_channel(chunk_) + k;
    const int result = first_column_ + column;
    if constexpr (Config::BTile::k_contiguous) {
      box.tile(config_.weights, source, result, tap, group_);
    } else {
      box.tile(config_.weights, result, source, tap, group_);
    }
  }

  DEVICE void store(int address, int row, int column) const {
    tma_store_box(config_.result, address, first_column_ + column, first_row_ + row, group_, 0, 0);
  }

  template <class Use>
  DEVICE void with_writer(Use use) const {
    use([this](int row, int column, const auto& values) INLINE_LAMBDA {
      const auto [image, z, y, x] = result_of(row);
      const int channel = first_column_ + column;
      const bool exists = (image < config_.images) & (z < Depth::size) & (y < Height::size) &
                          (x < Width::size) & (channel < Config::result_channels);
      constexpr int channels = Config::groups * Config::result_channels;
      const int in_pixel = group_ * Config::result_channels + channel;
      const int pixel =
          flatten(transposes ? 0 : image, z, Depth::size, y, Height::size, x, Width::size);
      if constexpr (transposes) {
        constexpr uint32 plane = Depth::size * Height::size * Width::size;
        const int in_first = (image * channels + in_pixel - column) * plane + pixel;
        store_global(config_.result_tensor, int64{in_first} + int64{column} * plane,
                     fuse_channel<T>(config_, values, in_pixel, exists), exists);
      } else {
        Addends<T, Config::CTile::vector> bias{};
        if constexpr (Config::Fusion::tensors > 0) {
          bias.d0 = load_global<Config::CTile::vector>(config_.bias, in_pixel, exists);
        }
        store_global(config_.result_tensor, pixel * channels + in_pixel,
                     fuse<T>(config_.fusion, values, bias), exists);
      }
    });
  }

  DEVICE void repair(int row, int column) const
    requires has_absent_terms
  {
    const int channel = first_column_ + column;
    if (channel >= Config::result_channels) return;
    Definition<Config>(config_).repair(result_of(row), group_ * Config::result_channels + channel);
  }

 private:
  DEVICE Point result_of(int row) const {
    const auto position = position_of_row<Config>(first_row_ + row);
    return {position.image, position.z * Depth::stride + z_.remainder,
            position.y * Height::stride + y_.remainder, position.x * Width::stride + x_.remainder};
  }

  // The first source channel of a chunk, within the group. If a group starts in the middle of a
  // 32-byte sector, loading starts at that sector's beginning, which TMA does much faster. The
  // weights for a neighbouring group's channels lie outside the tensor map, and load as zeros.
  DEVICE int first_channel(int chunk) const {
    constexpr uint32 sector = 32 / sizeof(T);
    return chunk * Config::block_k - group_ * Config::source_channels % sector;
  }

  template <class Axis>
  static DEVICE int tap_of(const AxisPhase& phase, int index) {
    return phase.first_tap + index * Axis::tap_step;
  }

  // The distance from the window's corner to the pixel that the phase's `index`-th tap reads.
  template <class Axis>
  static DEVICE int distance(const AxisPhase& phase, int index) {
    return phase.first_distance - index * Axis::output_step - Axis::lower;
  }
  DEVICE int down() const { return distance<Height>(y_, tap_y_); }
  DEVICE int right() const { return distance<Width>(x_, tap_x_); }

  const Config& config_;
  AxisPhase z_, y_, x_;
  int first_row_, first_column_, group_;
  int tap_x_ = 0, tap_y_ = 0, chunk_ = 0, tap_z_ = 0;
};

template <class Config>
DEVICE void hopper_conv_data(const Config& config) {
  using WorkTile = ConvDataWorkTile<Config>;
  static_assert(RepairsNans<WorkTile> == WorkTile::has_absent_terms);
  static_assert(StoresTransposed<WorkTile> == Config::Definition::planar_results);
  run_schedule<WorkTile>(config);
}

}  // namespace ckprof
