// GEMM for a few rows, whose time is that of reading B, the weights. The waves of a block take
// turns along k, and load both operands straight into their fragments. Nothing is shared, and no
// wave waits for another, until they add up their sums at the end.
//
// The weights are the instruction's left operand, which is the taller one, so sums are transposed.
#pragma once

#include "gemm/tiled.hpp"
#include "tile/unpack.hpp"

namespace ckprof {

// How the kernel reads the operands of a tile. Both views run along k, and B is loaded in chunks of
// 16 bytes.
template <class T>
concept IsSkinnyOperands = requires(const T operands, int line, int k, bool is_inside) {
  operands.a().tensor;
  operands.b().tensor;
  // The k of an element of a column's chunk, counted from the start of a step.
  int{T::k_of(0, 0)};
  // The factors of the step at k. `is_inside` promises that the column and k exist.
  float{operands.row_factor(line, k)};
  float{operands.column_factor(line, k, is_inside)};
  // The factor of a finished sum.
  float{operands.last_factor(line, line)};
};

template <class Config>
struct PlainOperands {
  const ProductTile<Config>& tile;

  DEVICE auto a() const {
    return tile.template operand<typename Config::ATile>(tile.product.a, tile.first_row,
                                                         tile.rows_left());
  }
  DEVICE auto b() const {
    return tile.template operand<typename Config::BTile>(tile.product.b, tile.first_column,
                                                         tile.columns_left());
  }
  static DEVICE int k_of(int chunk, int element) {
    return chunk * widest<typename Config::Element> + element;
  }
  DEVICE float row_factor(int, int) const { return 1; }
  DEVICE float column_factor(int, int, bool) const { return 1; }
  DEVICE float last_factor(int, int) const { return 1; }
};

// One wave's accumulator for a whole tile.
template <class Config, IsSkinnyOperands Operands>
class SkinnySums {
  using T = typename Config::Element;
  using Layout = AtomLayout<typename Config::Atom, T>;
  using Tile = ProductTile<Config>;
  using ViewOfA = decltype(static_cast<const Operands*>(nullptr)->a());
  using ViewOfB = decltype(static_cast<const Operands*>(nullptr)->b());
  using Stored = typename decltype(ViewOfB::tensor)::Element;
  static constexpr int chunk_size = widest<Stored>, chunk_depth = 128 / bits_of<Stored>;
  static constexpr int row_repeats = Tile::rows / Layout::columns;
  static constexpr int column_repeats = Tile::columns / Layout::rows;
  // The lanes that share a column take a step's chunks in turn, and A is read in the same order.
  static constexpr int lane_k = Config::block_k / Layout::k_groups;
  static constexpr int chunks = lane_k / chunk_depth;
  // A piece is a run of consecutive k. A read is enough pieces for a whole number of instructions.
  static constexpr int piece = widest<T>, stored_piece = piece * chunk_size / chunk_depth;
  static constexpr int read_length = larger(piece, Layout::k_per_lane);
  using Chunks = Vector<Stored, chunk_size>[Layout::rows_per_lane][chunks];
  using Rows = Vector<T, lane_k>[row_repeats];
  using Sums = typename Layout::Sums[row_repeats];

  struct Step {
    Chunks weights[column_repeats];
    float factors[column_repeats][Layout::rows_per_lane];
    Rows rows;
  };

 public:
  DEVICE explicit SkinnySums(const Tile& tile)
      : tile_(tile), a_(Operands{tile}.a()), b_(Operands{tile}.b()) {}

  // All loads are issued before the first is needed. The other waves hide their latency.
  DEVICE void add_step(int k) {
    Step step;
    if (tile_.columns_left() >= Tile::columns && tile_.product.k - k >= Config::block_k) {
      load<true>(step, k);
    } else {
      load<false>(step, k);
    }
    UNROLL for (int across = 0; across < column_repeats; ++across) {
      Sums products = {};
      multiply(products, step.weights[across], step.rows);
      for_each_sum([&](int down, int r, int index, int row) INLINE_LAMBDA {
        const float factor = Operands{tile_}.row_factor(row, k) * step.factors[across][r];
        sums_[across][down].words[index] += products[down].get(index) * factor;
      });
    }
  }

  // Calls visit(row, column, sum).
  template <class Visit>
  DEVICE void for_each(Visit visit) const {
    UNROLL for (int across = 0; across < column_repeats; ++across) {
      for_each_sum([&](int down, int r, int index, int row) INLINE_LAMBDA {
        visit(row, column_of(across, r), sums_[across][down].get(index));
      });
    }
  }

 private:
  static DEVICE int column_of(int across, int r) {
    return across * Layout::rows + Layout::sum_row(lane_index(), r);
  }

  // The k of the lane's `element`, counted from the start of the step.
  static DEVICE int k_of(int element) {
    const int group = Layout::lane_group(lane_index()) % Layout::k_groups;
    const int chunk = element / chunk_depth * Layout::k_groups + group;
    return Operands::k_of(chunk, element % chunk_depth);
  }

  template <class Visit>
  static DEVICE void for_each_sum(Visit visit) {
    UNROLL for (int down = 0; down < row_repeats; ++down) {
      UNROLL for (int index = 0; index < Layout::Sums::size; ++index) {
        const int row = Layout::sum_column(lane_index(), index % Layout::columns_per_lane);
        visit(down, index / Layout::columns_per_lane, index, down * Layout::columns + row);
      }
    }
  }

  // Rows past the edge repeat the last, so the loads of a `whole` step need no conditions.
  template <bool whole>
  DEVICE void load(Step& step, int k) const {
    const LinearKIterator<Config::block_k> iterator{k, tile_.product.k};
    UNROLL for (int across = 0; across < column_repeats; ++across) {
      UNROLL for (int r = 0; r < Layout::rows_per_lane; ++r) {
        const int column = column_of(across, r);
        UNROLL for (int i = 0; i < chunks; ++i) {
          const auto place = b_.at(b_.cursor(column_of(0, r), k_of(i * chunk_depth)), iterator);
          step.weights[across][r][i] = load_global_once<chunk_size>(
              b_.tensor, place.offset + across * Layout::rows * b_.stride,
              whole || (place.valid && column < b_.extent));
        }
        step.factors[across][r] = Operands{tile_}.column_factor(column, k, whole);
      }
    }
    UNROLL for (int down = 0; down < row_repeats; ++down) {
      const int row = down * Layout::columns + Layout::right_column(lane_index());
      UNROLL for (int first = 0; first < lane_k; first += piece) {
        const auto place = a_.at(a_.cursor(smaller(row, a_.extent - 1), k_of(first)), iterator);
        insert(step.rows[down], first,
               load_global<piece>(a_.tensor, place.offset, whole || place.valid));
      }
    }
  }

  static DEVICE void multiply(Sums& products, const Chunks& weights, const Rows& rows) {
    constexpr int run = Layout::k_per_lane / Layout::left_runs;
    UNROLL for (int read = 0; read < lane_k; read += read_length) {
      Vector<T, read_length> numbers[Layout::rows_per_lane] = {};
      UNROLL for (int r = 0; r < Layout::rows_per_lane; ++r) {
        UNROLL for (int i = 0; i < read_length; i += piece) {
          const auto& chunk = weights[r][(read + i) / chunk_depth];
          const int first = (read + i) % chunk_depth / piece * stored_piece;
          insert(numbers[r], i, unpack<T>(slice<stored_piece>(chunk, first)));
        }
      }
      UNROLL for (int first = 0; first < read_length; first += Layout::k_per_lane) {
        // A lane's runs alternate between its columns.
        typename Layout::Left left{};
        UNROLL for (int i = 0; i < Layout::left_runs * Layout::rows_per_lane; ++i) {
          const auto& column = numbers[i % Layout::rows_per_lane];
          insert(left, i * run, slice<run>(column, first + i / Layout::rows_per_lane * run));
        }
        UNROLL for (int down = 0; down < row_repeats; ++down) {
          Layout::multiply(products[down], left,
                           slice<Layout::k_per_lane>(rows[down], read + first));
        }
      }
    }
  }

  const Tile& tile_;
  const ViewOfA a_;
  const ViewOfB b_;
  Sums sums_[column_repeats] = {};
};

// Adds the waves' sums in order, and hands each total to the writer.
template <class Config, class Operands, class Writer>
DEVICE void add_waves(const ProductTile<Config>& tile, const SkinnySums<Config, Operands>& sums,
                      const Writer& write) {
  constexpr int rows = ProductTile<Config>::rows, columns = ProductTile<Config>::columns;
  static_assert(Config::waves * rows * Config::staged_row_bytes <= Config::shared_bytes);
  const auto address = [](int wave, int row, int column) INLINE_LAMBDA {
    return (wave * rows + row) * Config::staged_row_bytes + column * int{sizeof(float)};
  };
  const int wave = wave_index();
  sums.for_each([&](int row, int column, float sum) INLINE_LAMBDA {
    store_shared(address(wave, row, column), Vector<float, 1>{{sum}});
  });
  block_sync();
  for (int index = thread_index(); index < rows * columns; index += Config::threads) {
    int row = index;
    const int column = divmod(row, columns);
    float total = 0;
    UNROLL for (int other = 0; other < Config::waves; ++other) {
      total += load_shared<float, 1>(address(other, row, column)).get(0);
    }
    total *= Operands{tile}.last_factor(row, column);
    write(row, column, Vector<float, 1>{{total}});
  }
}

template <IsSkinnyOperands Operands, class Config>
DEVICE void multiply_skinny(const Config& config) {
  int slice = Config::whole ? 0 : block_index();
  const int index = Config::whole ? block_index() : divmod(slice, config.tiles);
  // A launch takes only microseconds, so even divisions matter. With so few rows, all tiles lie in
  // one raster group, and their order is that of ProductTile.
  int rest = index;
  const int row = divmod(rest, config.row_tiles);
  const int column = Config::batched ? divmod(rest, config.column_tiles) : rest;
  const ProductTile<Config> tile(config, row, column, Config::batched ? rest : 0);
  const StepRange steps = slice_of(tile.steps(), slice, config.slices);
  SkinnySums<Config, Operands> sums(tile);
  NO_UNROLL for (int step = wave_index(); step < steps.count; step += Config::waves) {
    sums.add_step((steps.first + step) * Config::block_k);
  }
  if constexpr (Config::whole) {
    tile.with_writer([&](const auto& write) INLINE_LAMBDA { add_waves(tile, sums, write); });
  } else {
    const auto view = slot_view(tile, index * config.slices + slice);
    add_waves(tile, sums, Store<decltype(view)>{view});
  }
}

template <class Config>
DEVICE void skinny(const Config& config) {
  multiply_skinny<PlainOperands<Config>>(config);
}

}  // namespace ckprof
