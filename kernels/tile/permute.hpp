// Copies a tensor into another order of its modes. `registry/parts/permute.py` plans both kernels.
//
// `source` and `target` each have a `tensor`, a `vector` width and an axis `along` which their
// vectors lie. An axis that is `contiguous` has a single mode, whose stride is 1.
#pragma once

#include "tile/modes.hpp"
#include "tile/unary.hpp"
#include "tile/vector.hpp"

namespace ckprof {

// An axis as seen from place `first`. On an axis of one mode, the offset of `first` is computed
// once, and each access only adds its own step.
template <class Axis, class Index>
struct AxisFrom {
  static constexpr bool linear = sizeof(Axis::modes) == sizeof(Axis::modes[0]);

  const Axis& axis;
  Index first;

  DEVICE int64 base() const {
    if constexpr (Axis::contiguous) return first;
    return linear ? offset_along<int64>(axis, first) : 0;
  }

  DEVICE int64 step(int places) const {
    if constexpr (Axis::contiguous) return places;
    return linear ? offset_along<int64>(axis, places) : offset_along<int64>(axis, first + places);
  }
};

// Returns offset(line, position) for the part of `side` that starts at these places.
template <class Side, class Index>
DEVICE auto offsets_from(const Side& side, int64 start, Index first_line, Index first_position) {
  const AxisFrom<typename Side::Across, Index> across{side.across, first_line};
  const AxisFrom<typename Side::Along, Index> along{side.along, first_position};
  const int64 corner = start + across.base() + along.base();
  return [=](int line, int position)
             INLINE_LAMBDA { return corner + across.step(line) + along.step(position); };
}

// Turns elements of the source into those of the target. Without `elementwise` they are only moved.
template <class Config, class Source, int N>
DEVICE auto transformed(const Config& config, const Vector<Source, N>& values) {
  if constexpr (present<decltype(config.elementwise)>) {
    using Step = typename Config::Elementwise;
    auto exact = convert_each<Plain<decltype(config.elementwise.alpha)>>(values);
    UNROLL for (auto& x : exact.words) {
      x = Step::After::of(config.elementwise.alpha * Step::Before::of(x));
    }
    return convert_each<typename Config::Element>(exact);
  } else {
    return values;
  }
}

// Calls visit(pass, line, position) for this thread's vectors in `lines` lines of `length`
// elements.
template <class Config, int lines, int length, int vector, class Visit>
DEVICE void for_each_vector(Visit visit) {
  UNROLL for (int pass = 0; pass < ceil_div(lines * length / vector, Config::threads); ++pass) {
    int line = pass * Config::threads + thread_index();
    const int position = divmod(line, length / vector) * vector;
    if (lines * length % (vector * Config::threads) == 0 || line < lines)
      visit(pass, line, position);
  }
}

// Transposes matrices whose entries are short runs of `run` elements. The source's lines are the
// rows, and the target's are the columns; the axis `across` leads from line to line. Tiles pass
// through shared memory, so that both the loads and the stores are coalesced.
template <class Config>
DEVICE void permute_tiles(const Config& argument) {
  const Config& config = in_place(argument);
  using T = typename Config::Element;
  using Index = typename Config::Index;
  constexpr int run = Config::run, tile_rows = Config::tile_rows,
                tile_columns = Config::tile_columns;
  constexpr int in = Config::Source::vector, out = Config::Target::vector;
  // Shared memory holds the target's lines, which are padded and so aligned only to one word.
  constexpr int word = Vector<T, out>::per_word;
  static_assert(tile_rows * run * sizeof(T) <= Config::line_bytes);
  static_assert(tile_columns * Config::line_bytes + (tile_columns - 1) / 32 * Config::skew_bytes <=
                Config::shared_bytes);

  int matrix = block_index();
  int column_tile = Config::columns_first ? divmod(matrix, config.column_tiles) : 0;
  const int row_tile = divmod(matrix, config.row_tiles);
  if constexpr (!Config::columns_first) column_tile = divmod(matrix, config.column_tiles);
  const Index first_row = Index{row_tile} * tile_rows;
  const Index first_column = Index{column_tile} * tile_columns;
  const int rows = smaller<Index>(config.rows - first_row, tile_rows);
  const int columns = smaller<Index>(config.columns - first_column, tile_columns);
  const int64 start = matrix * config.matrix_size;
  const auto source = offsets_from(config.source, start, first_row, first_column * run);
  const auto target = offsets_from(config.target, start, first_column, first_row * run);
  const auto address_of = [](uint32 column, int position) INLINE_LAMBDA {
    return column * Config::line_bytes + column / 32 * Config::skew_bytes +
           position * int{sizeof(T)};
  };

  using Source = typename decltype(config.source.tensor)::Element;
  Vector<Source, in> held[ceil_div(tile_rows * tile_columns * run / in, Config::threads)];
  for_each_vector<Config, tile_rows, tile_columns * run, in>(
      [&](int pass, int row, int position) INLINE_LAMBDA {
        held[pass] = load_global<in>(config.source.tensor, source(row, position),
                                     row < rows && position < columns * run);
      });
  for_each_vector<Config, tile_rows, tile_columns * run, in>(
      [&](int pass, int row, int position) INLINE_LAMBDA {
        const Vector<T, in> values = transformed(config, held[pass]);
        UNROLL for (int i = 0; i < in; ++i) {
          int column = position + i;
          const int within = divmod(column, run);
          store_shared(address_of(column, row * run + within), Vector<T, 1>{{values.get(i)}});
        }
      });
  block_sync();
  for_each_vector<Config, tile_columns, tile_rows * run, out>(
      [&](int, int column, int position) INLINE_LAMBDA {
        Vector<T, out> values{};
        UNROLL for (int i = 0; i < out; i += word) {
          insert(values, i, load_shared<T, word>(address_of(column, position + i)));
        }
        store_global(config.target.tensor, target(column, position), values,
                     column < columns && position < rows * run);
      });
}

// Copies long runs that both tensors have, which needs no tile. `along` holds every mode.
template <class Config>
DEVICE void permute_runs(const Config& argument) {
  const Config& config = in_place(argument);
  using Index = typename Config::Index;
  constexpr int count = Config::vectors_per_thread, vector = Config::Source::vector;
  const Index first = (Index{block_index()} * count * Config::threads + thread_index()) * vector;
  constexpr int step = Config::threads * vector;
  const auto source = offsets_from(config.source, 0, Index{0}, first);
  const auto target = offsets_from(config.target, 0, Index{0}, first);

  Vector<typename decltype(config.source.tensor)::Element, vector> held[count];
  UNROLL for (int pass = 0; pass < count; ++pass) {
    held[pass] = load_global<vector>(config.source.tensor, source(0, pass * step),
                                     first + pass * step < config.size);
  }
  UNROLL for (int pass = 0; pass < count; ++pass) {
    store_global(config.target.tensor, target(0, pass * step), transformed(config, held[pass]),
                 first + pass * step < config.size);
  }
}

}  // namespace ckprof
