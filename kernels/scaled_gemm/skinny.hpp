// Scaled GEMM for a few rows. It is the kernel of gemm/skinny.hpp, on weights that have scales and
// may be packed or preshuffled.
#pragma once

#include "gemm/skinny.hpp"
#include "scaled_gemm/scales.hpp"
#include "scaled_gemm/views.hpp"

namespace ckprof {

template <class Config>
struct ScaledOperands {
  using ScalesOfA = ScaleView<Config, Side::a>;
  using ScalesOfB = ScaleView<Config, Side::b>;

  const ProductTile<Config>& tile;

  DEVICE auto a() const { return view_of_a(tile); }
  DEVICE auto b() const { return view_of_b(tile); }
  static DEVICE int k_of(int chunk, int element) {
    using View = decltype(view_of_b(*static_cast<const ProductTile<Config>*>(nullptr)));
    using Order = Shuffle<typename decltype(View::tensor)::Element>;
    return chunk / Order::panel_chunks * Order::panel_depth +
           Order::k_of(chunk % Order::panel_chunks, element);
  }
  DEVICE float row_factor(int row, int k) const { return ScalesOfA{tile}.at(row, k); }
  DEVICE float column_factor(int column, int k, bool is_inside) const {
    return ScalesOfB{tile}.at(column, k, is_inside);
  }
  DEVICE float last_factor(int row, int column) const {
    return ScalesOfA{tile}.last(row) * ScalesOfB{tile}.last(column);
  }
};

template <class Config>
DEVICE void skinny_gemm(const Config& config) {
  multiply_skinny<ScaledOperands<Config>>(config);
}

}  // namespace ckprof
