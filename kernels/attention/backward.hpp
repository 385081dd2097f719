// Attention's backward pass, which recomputes the scores as FlashAttention-2 does: S = Q K^T, P =
// exp(S - lse), dP = dO V^T and dS = P (dP - delta).
//
// A block keeps one tile of keys or of queries resident, and streams the other kind past it. With
// keys resident, it computes their dK and dV, summed over the heads of Q that share them, and it
// may add its part of dQ with atomics. With queries resident, it computes their dQ. In both cases
// the resident side forms the rows of S, so that P and dS stay in registers.
#pragma once

#include "attention/rows.hpp"
#include "attention/scoring.hpp"
#include "tile/split_k.hpp"
#include "tile/wave_multiplier.hpp"

namespace ckprof {

// Visits the same tiles in one head after another. In each head it begins at `start`, and wraps
// around at the end of `rows`.
template <int step_rows>
struct HeadIterator {
  Range rows;
  int start, head, first;

  DEVICE void advance() {
    first += step_rows;
    if (first == rows.end) first = rows.first;
    head += first == start;
  }
};

// Reads the statistics that `prepare_gradients` stored for each query. If the queries are the
// columns of S, their statistics arrive through shared memory in each step. If they are the rows,
// their statistics stay in registers.
template <class Config, class Scores>
class Statistics {
  using Tile = typename Config::StatisticsTile;
  static constexpr int rows_per_lane = Scores::Layout::rows_per_lane;

 public:
  template <class View>
  static DEVICE auto copy(const View& view) {
    if constexpr (Config::rows_are_keys) {
      return copy_of<Tile>(view);
    } else {
      return NoCopy{};
    }
  }

  template <class Locate>
  DEVICE Statistics(const Config& config, const typename Scores::Rows& rows, Locate locate) {
    if constexpr (!Config::rows_are_keys) {
      Scores::for_each_row(rows, [&](int row, int down, int r) INLINE_LAMBDA {
        const auto where = locate(config.statistics, row);
        of_rows_[down][r] =
            load_global<Tile::block_k>(config.statistics.data, where.offset, where.valid);
      });
    }
  }

  // Calls visit(down, r, i, statistic) for each of this lane's scores.
  template <Statistic which, class Visit>
  DEVICE void for_each(int stage_address, Visit visit) const {
    UNROLL for (int i = 0; i < Scores::per_row; ++i) {
      float of_column = 0;
      if constexpr (Config::rows_are_keys) {
        of_column =
            load_shared<float, 1>(stage_address + address_in<Tile>(Scores::column(i), which))
                .get(0);
      }
      UNROLL for (int down = 0; down < Scores::repeats; ++down) {
        UNROLL for (int r = 0; r < rows_per_lane; ++r) {
          visit(down, r, i, Config::rows_are_keys ? of_column : of_rows_[down][r].get(which));
        }
      }
    }
  }

 private:
  Vector<float, Tile::block_k> of_rows_[Scores::repeats][rows_per_lane] = {};
};

// dQ needs dS transposed, so dS passes through shared memory.
template <class Tile, class Scores>
DEVICE void store_ds_to_shared(Scores& ds, const typename Scores::Rows& rows) {
  constexpr int run = Tile::k_contiguous ? 1 : Scores::run;
  if (rows.first_column() > 0) return;
  Scores::for_each_row(rows, [&](int key, int down, int r) INLINE_LAMBDA {
    UNROLL for (int first = 0; first < Scores::per_row; first += run) {
      Vector<float, run> values;
      UNROLL for (int i = 0; i < run; ++i) values.set(i, ds.at(down, r, first + i));
      store_shared(address_in<Tile>(Scores::column(first), key),
                   round_to<typename Scores::T, true>(values));
    }
  });
}

// Computes dQ += dS K. Waves that the product has no room for skip it.
template <class Config, class Locate>
DEVICE void add_query_gradient(const Config& config, Locate locate) {
  using Product = typename Config::DqProduct;
  static_assert(end_of<typename Product::ATile> <= Config::shared_bytes);
  constexpr int waves = Product::waves_m * Product::waves_n;
  block_sync();
  Accumulator<Product> dq;
  if (waves * Target::wave_size < Config::threads && dq.wave >= waves) return;
  WaveMultiplier<Product>{dq}.finish(0);
  if constexpr (!Accumulator<Product>::Layout::swapped) {
    UNROLL for (auto& row_block : dq.sums) { UNROLL for (auto& sums : row_block) settle(sums); }
  }
  UNROLL for (int down = 0; down < Accumulator<Product>::row_repeats; ++down) {
    dq.template for_each_run<smaller(Accumulator<Product>::column_run, 4)>(
        down, [&](int query, int column, const auto& sums) INLINE_LAMBDA {
          const auto where = locate(query);
          const typename Config::Offset offset = where.offset + column_offset(config.dq, column);
          atomic_add_each(config.dq.data, offset, sums, where.valid);
        });
  }
}

template <class Product, class Strides, class Locate>
DEVICE void store_gradient(Accumulator<Product>& gradient, const Strides& tensor, Locate locate) {
  UNROLL for (auto& row_block : gradient.sums) {
    UNROLL for (auto& sums : row_block) {
      UNROLL for (float& sum : sums.words) sum *= tensor.factor;
    }
  }
  store_rows(gradient, tensor, [&](int row) INLINE_LAMBDA { return locate(tensor, row); });
}

// The config names tensors by their role. `resident_s` and `streamed_s` are the operands of S (Q
// and K), and `resident_dp` and `streamed_dp` are the operands of dP (dO and V).
template <class Config>
DEVICE void attend_backward(const Config& config) {
  using Product = typename Config::DkOrDqProduct;
  using Scores = ScoreTile<Product, Config::step_rows, false>;
  using KIterator = HeadIterator<Config::step_rows>;
  constexpr bool of_keys = Config::rows_are_keys, drops = ScoreModifiers<Config, Scores>::drops;
  constexpr bool adds_dq = present<decltype(config.dq)>;
  static_assert(fits_in_stage<Config, typename Config::StreamedSTile,
                              typename Config::StreamedDpTile, typename Config::StatisticsTile>);

  const BlockTile block(config, Sequence<Config>::masked && !of_keys);
  const Sequence<Config> sequence(config, block.sequence);
  const Range rows = {block.tile * Config::block_rows, (block.tile + 1) * Config::block_rows};
  const auto locate = [&](bool key, const auto& tensor, int batch, int head, int first,
                          int row) INLINE_LAMBDA {
    const int start = key ? sequence.first_key : sequence.first_query;
    const int length = key ? sequence.keys : sequence.queries;
    return locate_row<Config>(tensor, batch, head, start + first, row, length - first);
  };
  const auto locate_resident = [&](const auto& tensor, int row) INLINE_LAMBDA {
    return locate(of_keys, tensor, sequence.batch, block.head, rows.first, row);
  };
  if (rows.first >= (of_keys ? sequence.keys : sequence.queries)) return;

  using Tiles = typename Sequence<Config>::Tiles;
  const Tiles tiles = of_keys ? Tiles{sequence.visible_queries(rows).tiles(Config::step_rows)}
                              : sequence.key_tiles(rows, Config::step_rows);
  const auto locate_streamed = [&](const auto& tensor, const KIterator& at, int row) INLINE_LAMBDA {
    return locate(!of_keys, tensor, sequence.batch, at.head, tiles.start_of(at.first), row);
  };
  const int count = tiles.end - tiles.first, heads_per_key = config.heads_per_key_head;
  const StepRange steps =
      slice_of(count * (of_keys ? heads_per_key : 1), block.slice, config.grid.slices.value);
  // Blocks start at different tiles, so that their atomics seldom collide.
  const int stagger = Sequence<Config>::masked ? 0 : block.tile;
  const auto row_at = [&](int step) INLINE_LAMBDA {
    return (tiles.first + (stagger + step) % larger(count, 1)) * Config::step_rows;
  };
  KIterator iterator{{tiles.first * Config::step_rows, tiles.end * Config::step_rows},
                     row_at(0),
                     of_keys ? block.head * heads_per_key + steps.first / larger(count, 1)
                             : block.head / heads_per_key,
                     row_at(steps.first)};

  const auto resident_view = [&](const auto& tensor) INLINE_LAMBDA {
    return head_view<Config>(
        tensor, [&](int, int row) INLINE_LAMBDA { return locate_resident(tensor, row); });
  };
  const auto streamed_view = [&](const auto& tensor) INLINE_LAMBDA {
    return head_view<Config>(tensor, [&](const KIterator& at, int row) INLINE_LAMBDA {
      return locate_streamed(tensor, at, row);
    });
  };
  load_resident<Config, typename Config::ResidentSTile>(resident_view(config.resident_s));
  load_resident<Config, typename Config::ResidentDpTile>(resident_view(config.resident_dp));
  const auto s_view = streamed_view(config.streamed_s);
  const auto dp_view = streamed_view(config.streamed_dp);
  const auto statistics_view = streamed_view(config.statistics);
  auto loader = row_loader<Config>(iterator, copy_of<typename Config::StreamedSTile>(s_view),
                                   copy_of<typename Config::StreamedDpTile>(dp_view),
                                   Statistics<Config, Scores>::copy(statistics_view));
  Pipeline<Config, decltype(loader)> pipeline(loader, steps.count);
  await_residents<Config>();

  Accumulator<Product> dk_or_dq;
  Accumulator<typename Config::DvProduct> dv;
  const Resident<Product, typename Config::ResidentSTile> s_left(dk_or_dq);
  const Resident<Product, typename Config::ResidentDpTile> dp_left(dk_or_dq);
  const ScoreModifiers<Config, Scores> modifiers{config, sequence, block.sequence, dk_or_dq};
  const Statistics<Config, Scores> statistics(config, dk_or_dq, locate_resident);

  for_each_step(pipeline, [&](int stage_address) INLINE_LAMBDA {
    const int head = of_keys ? iterator.head : block.head;
    const int first_column = tiles.start_of(iterator.first);
    const auto row_of = [&](int row) INLINE_LAMBDA { return ScoreRow{rows.first + row, head}; };
    Scores p, ds;
    p.template multiply<typename Config::StreamedSTile>(s_left, stage_address);
    modifiers.apply_bias_and_mask(p, rows, first_column, row_of);
    // `ds` holds dP until the softmax's gradient is applied below.
    ds.template multiply<typename Config::StreamedDpTile>(dp_left, stage_address);
    statistics.template for_each<lse_index>(
        stage_address, [&](int down, int r, int i, float lse) INLINE_LAMBDA {
          float& p_ij = p.at(down, r, i);
          p_ij = Config::adds_bias ? p_ij - lse : power_of_two(p_ij * modifiers.scale() - lse);
        });
    if constexpr (Config::adds_bias) {
      statistics.template for_each<remainder_index>(
          stage_address, [&](int down, int r, int i, float remainder) INLINE_LAMBDA {
            p.at(down, r, i) = power_of_two(p.at(down, r, i) * log2_e - remainder);
          });
      // Otherwise AMD's compiler loads all three statistics of every column at once, and spills.
      schedule_barrier();
    }
    // Dropout marks a dropped element of P by negating it.
    if constexpr (drops) {
      modifiers.drop(p, head, rows.first, first_column, [](float p_ij) { return -p_ij; });
    }
    statistics.template for_each<delta_index>(
        stage_address, [&](int down, int r, int i, float delta) INLINE_LAMBDA {
          modifiers.differentiate(p.at(down, r, i), ds.at(down, r, i), delta);
        });
    if constexpr (present<decltype(config.dbias)>)
      modifiers.store(ds, config.dbias, first_column, row_of);

    if constexpr (of_keys) p.add_product_to(dv, stage_address);
    if constexpr (adds_dq) store_ds_to_shared<typename Config::DqProduct::ATile>(ds, dk_or_dq);
    ds.add_product_to(dk_or_dq, stage_address);
    if constexpr (adds_dq) {
      add_query_gradient(
          config, [&](int row) INLINE_LAMBDA { return locate_streamed(config.dq, iterator, row); });
    }
    iterator.advance();
  });

  // The slices of split-K are stacked along the batch axis.
  const auto locate_result = [&](const auto& tensor, int row) INLINE_LAMBDA {
    const int batch = sequence.batch + block.slice * config.batch;
    return locate(of_keys, tensor, batch, block.head, rows.first, row);
  };
  store_gradient(dk_or_dq, config.dk_or_dq, locate_result);
  if constexpr (of_keys) store_gradient(dv, config.dv, locate_result);
}

}  // namespace ckprof
