// Scaled GEMM on preshuffled weights, which never touch shared memory. A lane loads whole chunks of
// its own columns a step ahead, and unpacks each just before its products. A is read in the same
// order of k.
#pragma once

#include "gemm/tiled.hpp"
#include "scaled_gemm/promotion.hpp"
#include "scaled_gemm/views.hpp"

namespace ckprof {

template <class Config, class View>
class DirectProducts {
  using Sums = Accumulator<Config>;
  using Layout = typename Sums::Layout;
  using T = typename Config::Element;
  using Stored = typename decltype(View::tensor)::Element;
  using Order = Shuffle<Stored>;
  static constexpr int panels = Config::block_k / Order::panel_depth;
  // The lanes that share a column take the chunks of a panel in turn.
  static constexpr int own_chunks = Order::panel_chunks / Layout::k_groups;
  // A piece is a run of consecutive k. A read is enough pieces for a whole number of instructions.
  static constexpr int piece = smaller(Order::run, widest<T>);
  static constexpr int stored_piece = piece * bits_of<Stored> / (8 * sizeof(Stored));
  static constexpr int read_length = larger(piece, Layout::k_per_lane);
  static constexpr int read_depth = read_length * Layout::k_groups;
  using Read = Vector<T, read_length>;

 public:
  DEVICE DirectProducts(const View& view, const Sums& accumulator,
                        LinearKIterator<Config::block_k> iterator)
      : view_(view), iterator_(iterator) {
    UNROLL for (int across = 0; across < Sums::column_repeats; ++across) {
      const int column = across * Layout::columns + Layout::right_column(lane_index());
      cursors_[across] =
          view.cursor(accumulator.first_column() + column, Order::k_of(chunk_of(0), 0));
    }
    fetch();
  }

  DEVICE void start() {
    current_ = next_;
    fetch();
  }

  template <int first_k, int depth>
  DEVICE void multiply(Sums& sums, int stage) const {
    UNROLL for (int k = first_k; k < first_k + depth; k += read_depth) {
      const int panel = k / Order::panel_depth;
      const int first_piece = k % Order::panel_depth / Layout::k_groups / piece;
      Read right[Sums::column_repeats] = {};
      Read left[Sums::row_repeats][Layout::rows_per_lane] = {};
      UNROLL for (int i = 0; i < read_length / piece; ++i) {
        const int own = (first_piece + i) % own_chunks, index = (first_piece + i) / own_chunks;
        UNROLL for (int across = 0; across < Sums::column_repeats; ++across) {
          const auto& chunk = current_.chunks[across][panel][own];
          insert(right[across], i * piece,
                 unpack<T>(slice<stored_piece>(chunk, index * stored_piece)));
        }
        const int a_k = panel * Order::panel_depth + Order::k_of(chunk_of(own), index * piece);
        UNROLL for (int down = 0; down < Sums::row_repeats; ++down) {
          UNROLL for (int r = 0; r < Layout::rows_per_lane; ++r) {
            const int row = sums.first_row(down) + Layout::sum_row(lane_index(), r);
            const int address = OperandTile<Config, typename Config::ATile>::address_of(row, a_k);
            insert(left[down][r], i * piece,
                   load_shared<T, piece>(stage * Config::stage_bytes + address));
          }
        }
      }
      multiply_reads(sums, left, right);
      schedule_barrier();
    }
  }

 private:
  struct Step {
    Vector<Stored, Order::chunk> chunks[Sums::column_repeats][panels][own_chunks];
  };

  static DEVICE int chunk_of(int own) {
    return own * Layout::k_groups + Layout::lane_group(lane_index()) % Layout::k_groups;
  }

  DEVICE void fetch() {
    UNROLL for (int across = 0; across < Sums::column_repeats; ++across) {
      const auto first = view_.at(cursors_[across], iterator_);
      UNROLL for (int i = 0; i < panels * own_chunks; ++i) {
        // The preshuffled tensor holds whole panels only.
        const int panel = i / own_chunks;
        const bool valid =
            first.valid && panel * Order::panel_depth < iterator_.length - iterator_.k;
        const int distance = i * Layout::k_groups * Order::strip * Order::chunk;
        next_.chunks[across][panel][i % own_chunks] =
            load_global<Order::chunk>(view_.tensor, first.offset + distance, valid);
      }
    }
    iterator_.advance();
  }

  template <class Left, class Right>
  static DEVICE void multiply_reads(Sums& sums, const Left& left, const Right& right) {
    constexpr int run = Layout::k_per_lane / Layout::left_runs;
    UNROLL for (int first = 0; first < read_length; first += Layout::k_per_lane) {
      UNROLL for (int down = 0; down < Sums::row_repeats; ++down) {
        // A lane's runs alternate between its rows.
        typename Layout::Left fragment{};
        UNROLL for (int i = 0; i < Layout::left_runs * Layout::rows_per_lane; ++i) {
          const Read& row = left[down][i % Layout::rows_per_lane];
          insert(fragment, i * run, slice<run>(row, first + i / Layout::rows_per_lane * run));
        }
        UNROLL for (int across = 0; across < Sums::column_repeats; ++across) {
          Layout::multiply(sums.sums[down][across], fragment,
                           slice<Layout::k_per_lane>(right[across], first));
        }
      }
    }
  }

  const View& view_;
  LinearKIterator<Config::block_k> iterator_;
  typename View::Cursor cursors_[Sums::column_repeats];
  Step current_, next_;
};

template <class Config>
DEVICE void preshuffled_gemm(const Config& config) {
  for_each_piece(config, [](const ProductTile<Config>& tile, StepRange steps) INLINE_LAMBDA {
    const auto a = view_of_a(tile);
    const auto b = view_of_b(tile);
    const int first_k = steps.first * Config::block_k;
    // The K iterator ends with the slice. Otherwise the step after it would be fetched for nothing.
    const int end = smaller(first_k + steps.count * Config::block_k, tile.product.k);
    using Products = DirectProducts<Config, Plain<decltype(b)>>;
    using Loader = OperandLoader<Config, typename Config::ATile, Plain<decltype(a)>>;
    Accumulator<Config> total;
    Products products(b, total, {first_k, end});
    Loader loader(a, {first_k, end});
    Pipeline<Config, Loader> pipeline(loader, steps.count);
    Promoter<Config, Products> promoter{products, {tile, first_k}, total};
    pipeline.run(promoter);
    apply_last_scales(tile, total);
    return total;
  });
}

}  // namespace ckprof
