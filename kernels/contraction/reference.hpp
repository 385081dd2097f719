// A contraction in fp64, to check the tuned kernels on large problems. It takes the modes in the
// expression's own order and uses plain division, so it cannot share their indexing faults.
#pragma once

#include "contraction/scaling.hpp"

namespace ckprof {

struct Offsets {
  int64 a, b, d, e;
};

template <class Modes>
DEVICE Offsets offsets_of(const Modes& modes, uint32 index) {
  Offsets sum{};
  UNROLL for (const auto& mode : modes) {
    if (mode.extent == 1) continue;
    const int64 at = index % mode.extent;
    index /= mode.extent;
    sum = {sum.a + at * mode.a, sum.b + at * mode.b, sum.d + at * mode.d, sum.e + at * mode.e};
  }
  return sum;
}

// Each thread computes 4 by 4 elements of a tile, which lie 16 apart.
template <class Config>
DEVICE void reference_contraction(const Config& config) {
  using Wide = typename Config::Wide;
  constexpr int side = Config::side, each = Config::tile / side, tile = Config::tile;
  static_assert(2 * side * (tile + 1) * sizeof(Wide) <= Config::shared_bytes);
  const int y = thread_index() / side, x = thread_index() % side;
  const int64 across = ceil_div(config.n, tile), down = ceil_div(config.m, tile);
  const auto slot = [](int operand, int k, int outer) {
    return ((operand * side + k) * (tile + 1) + outer) * int{sizeof(Wide)};
  };
  const auto operand = [](const auto& tensor, int64 offset, bool exists) {
    const auto stored = load_global<1>(tensor, offset, exists).get(0);
    return Vector<Wide, 1>{{convert<Wide>(convert<typename Config::Operand>(stored))}};
  };

  for (int64 index = block_index(); index < config.tiles; index += block_count()) {
    const int first_column = index % across * tile, first_row = index / across % down * tile;
    const Offsets batch = offsets_of(config.shared_modes, index / across / down);
    int64 a_rows[each], b_columns[each];
    UNROLL for (int i = 0; i < each; ++i) {
      a_rows[i] = batch.a + offsets_of(config.m_modes, first_row + y + i * side).a;
      b_columns[i] = batch.b + offsets_of(config.n_modes, first_column + y + i * side).b;
    }

    Wide sums[each][each] = {};
    for (int first_k = 0; first_k < config.k; first_k += side) {
      const Offsets along = offsets_of(config.k_modes, first_k + x);
      const bool exists = first_k + x < config.k;
      block_sync();
      UNROLL for (int i = 0; i < each; ++i) {
        store_shared(slot(0, x, y + i * side), operand(config.a, a_rows[i] + along.a, exists));
        store_shared(slot(1, x, y + i * side), operand(config.b, b_columns[i] + along.b, exists));
      }
      block_sync();
      for (int k = 0; k < side; ++k) {
        UNROLL for (int i = 0; i < each * each; ++i) {
          Wide& sum = sums[i / each][i % each];
          sum = sum + load_shared<Wide, 1>(slot(0, k, y + i / each * side)).get(0) *
                          load_shared<Wide, 1>(slot(1, k, x + i % each * side)).get(0);
        }
      }
    }

    UNROLL for (int i = 0; i < each * each; ++i) {
      const int m = first_row + y + i / each * side, n = first_column + x + i % each * side;
      if (m >= config.m || n >= config.n) continue;
      const Offsets row = offsets_of(config.m_modes, m), column = offsets_of(config.n_modes, n);
      Wide result = scaled<Wide>(config.alpha, sums[i / each][i % each]);
      if constexpr (present<decltype(config.d)>) {
        const auto d = load_global<1>(config.d, batch.d + row.d + column.d, true).get(0);
        result = result + scaled<Wide>(config.beta, d);
      }
      using Result = typename decltype(config.e)::Element;
      store_global(config.e, batch.e + row.e + column.e,
                   Vector<Result, 1>{{convert<Result>(result)}}, true);
    }
  }
}

}  // namespace ckprof
