// GEMM, plain or grouped, on the Hopper schedule. Tiles, fused epilogues and the partial sums of
// split-K are those of the portable kernels.
#pragma once

#include "gemm/product.hpp"
#include "hopper/schedule.hpp"

namespace ckprof {

template <class Config>
class GemmWorkTile : public WorkTileWithoutHalo {
 public:
  int steps;

  static DEVICE void prefetch(const Config& config) {
    prefetch_tensor_map(maps_of(config, 0).a);
    prefetch_tensor_map(maps_of(config, 0).b);
  }

  // Consecutive tiles lie above each other. Slices come last, so blocks that run at the same time
  // read the same range of k.
  DEVICE GemmWorkTile(const Config& config, int index, int row_rank, int)
      : slice_(index * Config::cluster_m + row_rank),
        index_(divmod(slice_, config.tiles)),
        tile_(config, index_) {
    const StepRange range = slice_of(tile_.steps(), slice_, config.slices);
    steps = range.count;
    k_ = range.first * Config::block_k;
  }

  DEVICE void advance() { k_ += Config::block_k; }

  template <class Box>
  DEVICE void load_a(const Box& box, int row, int k) const {
    load<typename Config::ATile>(box, maps().a, tile_.first_row + row, k_ + k);
  }

  template <class Box>
  DEVICE void load_b(const Box& box, int column, int k) const {
    load<typename Config::BTile>(box, maps().b, tile_.first_column + column, k_ + k);
  }

  DEVICE void store(int address, int row, int column) const {
    if constexpr (Config::whole) {
      tma_store_box(maps().c, address, tile_.first_column + column, tile_.first_row + row,
                    tile_.batch, 0, 0);
    } else {
      tma_store_box(maps().c, address, column, row, index_ * tile_.config.slices + slice_, 0, 0);
    }
  }

  template <class Use>
  DEVICE void with_writer(Use use) const {
    tile_.with_writer(use);
  }

 protected:
  // Some steps of the tile `index`.
  DEVICE GemmWorkTile(const Config& config, int index, StepRange range)
      : steps(range.count),
        slice_(0),
        index_(index),
        tile_(config, index),
        k_(range.first * Config::block_k) {}

  // Each group of a grouped GEMM has TMA descriptors of its own.
  static DEVICE const auto& maps_of(const Config& config, int group) {
    if constexpr (Config::capacity > 1) {
      return config.maps[group];
    } else {
      return config;
    }
  }
  DEVICE const auto& maps() const {
    return maps_of(tile_.config, &tile_.product - tile_.config.products);
  }

  template <class Operand, class Box>
  DEVICE void load(const Box& box, const TensorMap& map, int outer, int k) const {
    box.tile(map, Operand::k_contiguous ? k : outer, Operand::k_contiguous ? outer : k,
             tile_.batch);
  }

  int slice_;
  const int index_;
  const ProductTile<Config> tile_;
  int k_;
};

template <class Config>
DEVICE void hopper_gemm(const Config& config) {
  run_schedule<GemmWorkTile<Config>>(config);
}

}  // namespace ckprof
