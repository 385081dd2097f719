// Scaled GEMM in 8-bit floats on the Hopper schedule.
#pragma once

#include "hopper/gemm.hpp"
#include "scaled_gemm/scales.hpp"

namespace ckprof {

template <class Config>
class ScaledGemmWorkTile : public GemmWorkTile<Config> {
 public:
  using GemmWorkTile<Config>::GemmWorkTile;

  DEVICE float row_scale(int row, int step) const {
    return ScaleView<Config, Side::a>{this->tile_}.at(row, this->k_ + step * Config::block_k);
  }
  DEVICE float column_scale(int column, int step) const {
    return ScaleView<Config, Side::b>{this->tile_}.at(column, this->k_ + step * Config::block_k);
  }

  DEVICE const TileSums<Config>& finish(TileSums<Config>& sums) const {
    apply_last_scales(this->tile_, sums);
    return sums;
  }
};

template <class Config>
DEVICE void hopper_scaled_gemm(const Config& config) {
  static_assert(FinishesSums<ScaledGemmWorkTile<Config>, Config>);
  run_schedule<ScaledGemmWorkTile<Config>>(config);
}

}  // namespace ckprof
