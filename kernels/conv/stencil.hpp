// The fully unrolled products of one patch; halo_tiles.hpp defines the words. Each source element
// under the patch is read from shared memory once, and is used for every result that needs it.
//
// Along one axis, a tap links a source to a result if
//   result * source_step == source * result_step + tap * tap_step + shift,
// where source and result count from the start of the patch. This one equation describes every
// direction of convolution; see `StencilAxis` in registry/ops/conv/halo/stencil.py.
#pragma once

#include "conv/box.hpp"
#include "tile/unroll.hpp"

namespace ckprof {

// A patch is computed in `Axis::turns` turns, so that fewer accumulators are live at once. Turn t
// computes the results whose index has the remainder t.
template <class Axis>
inline constexpr int turn_results = Axis::patch * Axis::result_step / Axis::turns;

// Returns the result that `tap` links to `source`, as an index among those of `turn`, or -1.
template <class Axis>
DEVICE constexpr int linked_result(int source, int tap, int turn) {
  const int scaled = source * Axis::result_step + tap * Axis::tap_step + Axis::shift;
  const int result = scaled / Axis::source_step;
  const bool linked = scaled >= 0 && scaled % Axis::source_step == 0 &&
                      result < Axis::patch * Axis::result_step && result % Axis::turns == turn;
  return linked ? result / Axis::turns : -1;
}

template <class Axis>
DEVICE constexpr PredicatedOffset<int> linked_source(int result, int tap) {
  const int scaled = result * Axis::source_step - tap * Axis::tap_step - Axis::shift;
  return {scaled / Axis::result_step, scaled % Axis::result_step == 0};
}

template <class Axis>
DEVICE constexpr PredicatedOffset<int> linking_tap(int source, int result) {
  const int scaled = result * Axis::source_step - source * Axis::result_step - Axis::shift;
  const int tap = scaled / Axis::tap_step;
  return {tap, scaled % Axis::tap_step == 0 && tap >= 0 && tap < Axis::filter};
}

// The taps that link one source to results are evenly spaced.
struct TapRange {
  int first = 0, step = 1, count = 0;
};

template <class Axis>
DEVICE constexpr TapRange linked_taps(int source, int turn) {
  TapRange taps;
  for (int tap = 0; tap < Axis::filter; ++tap) {
    if (linked_result<Axis>(source, tap, turn) < 0) continue;
    if (taps.count == 0) taps.first = tap;
    if (taps.count == 1) taps.step = tap - taps.first;
    ++taps.count;
  }
  return taps;
}

// Calls visit(result, tap) for each result that needs `source`. The taps are chosen before the loop
// is unrolled, which keeps compile times short.
template <class Axis, int source, int turn, class Visit>
DEVICE void for_each_link(Visit visit) {
  constexpr TapRange taps = linked_taps<Axis>(source, turn);
  UNROLL for (int i = 0; i < taps.count; ++i) {
    const int tap = taps.first + i * taps.step;
    visit(linked_result<Axis>(source, tap, turn), tap);
  }
}

// Whether any result of `turn` needs `source`. A patch that covers its whole axis knows at compile
// time which sources are padding, and skips them.
template <class Axis>
DEVICE constexpr bool is_read(int source, int turn) {
  if (source < Axis::first_inside || source >= Axis::end_inside) return false;
  bool read = false;
  UNROLL for (int tap = 0; tap < Axis::filter; ++tap) {
    read |= linked_result<Axis>(source, tap, turn) >= 0;
  }
  return read;
}

// The first source from `source` on that is read, or the end of the span.
template <class Axis>
DEVICE constexpr int next_read(int source, int turn) {
  while (source < Axis::span && !is_read<Axis>(source, turn)) ++source;
  return source;
}

// The number of taps that `for_each_product` unrolls. `Rows` and `Columns` are the unrolled parts
// of the filter's height and width. They leave out filter rows that a loop or other threads handle,
// and columns that are folded into the channels.
template <class Config>
inline constexpr int unrolled_taps = Config::Rows::filter * Config::Columns::filter;

// Calls visit(y, x, tap, value) for each product within one plane of the filter, where `value` is
// what read(offset in bytes) returned. The sources are visited row by row, or column by column if
// `Config::by_column`. Each such line starts with a call of begin(line). With
// `Config::reads_ahead`, a line is read before the products of the line before it.
template <class Config, int turn, class Begin, class Read, class Visit>
DEVICE void for_each_product(Begin begin, Read read, Visit visit) {
  using Rows = typename Config::Rows;
  using Columns = typename Config::Columns;
  constexpr bool by_column = Config::by_column;
  using Outer = Conditional<by_column, Columns, Rows>;
  using Inner = Conditional<by_column, Rows, Columns>;
  constexpr int outer_turn = by_column ? 0 : turn, inner_turn = by_column ? turn : 0;
  const auto read_source = [&](int line, int along) INLINE_LAMBDA {
    const Point source = by_column ? Point{0, 0, along, line} : Point{0, 0, line, along};
    return read(Box<Config, typename Config::Source>::address(source));
  };
  decltype(read(0)) ahead[Outer::span][Inner::span];
  const auto read_ahead = [&](auto from) INLINE_LAMBDA {
    constexpr int line = next_read<Outer>(decltype(from)::value, outer_turn);
    if constexpr (Config::reads_ahead && line < Outer::span) {
      UNROLL for (int along = 0; along < Inner::span; ++along) {
        if (is_read<Inner>(along, inner_turn)) ahead[line][along] = read_source(line, along);
      }
      schedule_barrier();
    }
  };
  read_ahead(Constant<0>{});
  for_each_constant<Outer::span>([&](auto constant) INLINE_LAMBDA {
    constexpr int line = decltype(constant)::value;
    begin(constant);
    if constexpr (is_read<Outer>(line, outer_turn)) {
      read_ahead(Constant<line + 1>{});
      UNROLL for (int along = 0; along < Inner::span; ++along) {
        if (!is_read<Inner>(along, inner_turn)) continue;
        const auto value = Config::reads_ahead ? ahead[line][along] : read_source(line, along);
        UNROLL for (int inner_tap = 0; inner_tap < Inner::filter; ++inner_tap) {
          const int inner = linked_result<Inner>(along, inner_tap, inner_turn);
          if (inner < 0) continue;
          for_each_link<Outer, line, outer_turn>([&](int outer, int outer_tap) INLINE_LAMBDA {
            if constexpr (by_column) {
              visit(inner, outer, inner_tap * Columns::filter + outer_tap, value);
            } else {
              visit(outer, inner, outer_tap * Columns::filter + inner_tap, value);
            }
          });
        }
      }
      // Without this barrier, clang reads the whole patch first and spills it.
      schedule_barrier();
    }
  });
}

// Adds the products of the unrolled taps to `sums`. `Micro` is a micro-kernel; see halo.hpp.
template <class Config, int turn, class Micro, class Sums>
DEVICE void accumulate_plane(const Micro& micro, Sums& sums, int address, int first_tap) {
  using Columns = typename Config::Columns;
  for_each_constant<Micro::parts>([&](auto part) INLINE_LAMBDA {
    // When going by column, a weight is read for the first column that needs it, and is dead after
    // the last one.
    decltype(micro.weights(0, part)) weights[unrolled_taps<Config>];
    const auto read_weights = [&](int x, int tap_x) INLINE_LAMBDA {
      if (x >= Columns::result_step) return;
      UNROLL for (int tap = tap_x; tap < unrolled_taps<Config>; tap += Columns::filter) {
        weights[tap] = micro.weights(first_tap + tap, part);
      }
    };
    for_each_product<Config, turn>(
        [&](auto line) INLINE_LAMBDA {
          if constexpr (Config::by_column)
            for_each_link<Columns, decltype(line)::value, 0>(read_weights);
        },
        [&](int offset) INLINE_LAMBDA { return micro.read(address + offset, part); },
        [&](int y, int x, int tap, const auto& value) INLINE_LAMBDA {
          if constexpr (Config::by_column) {
            micro.accumulate(sums[y][x], value, weights[tap]);
          } else {
            micro.accumulate(sums[y][x], value, micro.weights(first_tap + tap, part));
          }
        });
  });
}

// Calls emit(point, sum) for each result of the patch whose sources start at `address`. At the end
// of each turn, it calls inspect(sums) with all sums of that turn.
template <class Config, class Micro, class Emit, class Inspect>
DEVICE void apply_stencil(const Micro& micro, int address, Emit emit, Inspect inspect) {
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Source = typename Config::Source;
  constexpr int rows = turn_results<Height>, columns = turn_results<typename Config::Columns>;
  static_assert(turn_results<Depth> == 1);

  for_each_constant<Depth::turns * Height::turns>([&](auto turn) INLINE_LAMBDA {
    constexpr int turn_z = decltype(turn)::value / Height::turns;
    constexpr int turn_y = decltype(turn)::value % Height::turns;
    typename Micro::Sum sums[rows][columns] = {};
    UNROLL for (int tap_z = 0; tap_z < Depth::filter; ++tap_z) {
      const auto z = linked_source<Depth>(turn_z, tap_z);
      if (!z.valid) continue;
      const int plane = address + z.offset * Source::plane_bytes;
      const int first_tap = tap_z * Height::filter * Config::Columns::filter;
      if constexpr (Config::Rows::filter == Height::filter &&
                    Config::Rows::turns == Height::turns) {
        accumulate_plane<Config, turn_y>(micro, sums, plane, first_tap);
      } else {
        NO_UNROLL for (int tap_y = 0; tap_y < Height::filter; ++tap_y) {
          const auto y = linked_source<Height>(turn_y, tap_y);
          if (!y.valid) continue;
          accumulate_plane<Config, 0>(micro, sums, plane + y.offset * Source::row_bytes,
                                      first_tap + tap_y * Config::Columns::filter);
        }
      }
    }
    UNROLL for (int y = 0; y < rows; ++y) {
      UNROLL for (int x = 0; x < columns; ++x) {
        emit(Point{0, turn_z, y * Height::turns + turn_y, x}, sums[y][x]);
      }
    }
    inspect(sums);
  });
}

}  // namespace ckprof
