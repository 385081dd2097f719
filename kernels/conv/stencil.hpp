// The products of one patch of cells, fully unrolled. Each source element under the patch is read
// from shared memory once, and meets every tap that links it to a result inside the patch.
//
// Along an axis, with all three counted from the start of the patch, the link is
//   result * source_step == source * result_step + tap * tap_step + shift.
// That describes every direction; see `Sweep` in registry/ops/conv/halo/stencil.py.
#pragma once

#include "conv/box.hpp"
#include "tile/unroll.hpp"

namespace ckprof {

// The results of a patch take `Axis::turns` turns, so that fewer sums are alive at once.
template <class Axis>
inline constexpr int turn_results = Axis::patch * Axis::result_step / Axis::turns;

// Which of the results of `turn` is linked to `source` by `tap`, or -1.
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

// The taps that link one source are evenly spaced.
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

// Calls visit(result, tap) for the links of one source. Choosing them before anything is unrolled
// keeps compilers quick.
template <class Axis, int source, int turn, class Visit>
DEVICE void for_each_link(Visit visit) {
  constexpr TapRange taps = linked_taps<Axis>(source, turn);
  UNROLL for (int i = 0; i < taps.count; ++i) {
    const int tap = taps.first + i * taps.step;
    visit(linked_result<Axis>(source, tap, turn), tap);
  }
}

// A patch that covers its whole axis knows where the padding is, and leaves it out.
template <class Axis>
DEVICE constexpr bool is_read(int source, int turn) {
  if (source < Axis::first_inside || source >= Axis::end_inside) return false;
  bool read = false;
  UNROLL for (int tap = 0; tap < Axis::filter; ++tap) {
    read |= linked_result<Axis>(source, tap, turn) >= 0;
  }
  return read;
}

// The taps of `for_each_product`. `Rows` and `Columns` are the height and the width, less what a
// kernel handles by itself: filter rows in a loop or on other threads, and folded pixels.
template <class Config>
inline constexpr int unrolled_taps = Config::Rows::filter * Config::Columns::filter;

// Calls visit(y, x, tap, value) within one plane, where `value` is read(offset in bytes). It goes
// through the sources by row or, if `Config::by_column`, by column, and announces each such line
// with begin(line).
template <class Config, int turn, class Begin, class Read, class Visit>
DEVICE void for_each_product(Begin begin, Read read, Visit visit) {
  using Rows = typename Config::Rows;
  using Columns = typename Config::Columns;
  constexpr bool by_column = Config::by_column;
  using Outer = Conditional<by_column, Columns, Rows>;
  using Inner = Conditional<by_column, Rows, Columns>;
  constexpr int outer_turn = by_column ? 0 : turn, inner_turn = by_column ? turn : 0;
  for_each_constant<Outer::span>([&](auto constant) INLINE_LAMBDA {
    constexpr int line = decltype(constant)::value;
    begin(constant);
    if constexpr (is_read<Outer>(line, outer_turn)) {
      UNROLL for (int along = 0; along < Inner::span; ++along) {
        if (!is_read<Inner>(along, inner_turn)) continue;
        const Point source = by_column ? Point{0, 0, along, line} : Point{0, 0, line, along};
        const auto value = read(Box<Config, typename Config::Source>::address(source));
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
      // Left alone, clang reads the whole patch first, and spills it.
      schedule_barrier();
    }
  });
}

// A core does the arithmetic: it splits the reduction over channels into `parts`, and offers
// `read(address, part)`, `weights(tap, part)` and `accumulate(sum, value, weights)`.
template <class Config, int turn, class Core, class Sums>
DEVICE void scatter(const Core& core, Sums& sums, int address, int first_tap) {
  using Columns = typename Config::Columns;
  for_each_constant<Core::parts>([&](auto part) INLINE_LAMBDA {
    // By column, weights are read for the first column that needs them and dropped after the last.
    decltype(core.weights(0, part)) weights[unrolled_taps<Config>];
    const auto read_weights = [&](int x, int tap_x) INLINE_LAMBDA {
      if (x >= Columns::result_step) return;
      UNROLL for (int tap = tap_x; tap < unrolled_taps<Config>; tap += Columns::filter) {
        weights[tap] = core.weights(first_tap + tap, part);
      }
    };
    for_each_product<Config, turn>(
        [&](auto line) INLINE_LAMBDA {
          if constexpr (Config::by_column)
            for_each_link<Columns, decltype(line)::value, 0>(read_weights);
        },
        [&](int offset) INLINE_LAMBDA { return core.read(address + offset, part); },
        [&](int y, int x, int tap, const auto& value) INLINE_LAMBDA {
          if constexpr (Config::by_column) {
            core.accumulate(sums[y][x], value, weights[tap]);
          } else {
            core.accumulate(sums[y][x], value, core.weights(first_tap + tap, part));
          }
        });
  });
}

// Calls emit(point, sum) for each result of the patch whose sources start at `address`. After those
// of each turn, it calls inspect(sums) with them all.
template <class Config, class Core, class Emit, class Inspect>
DEVICE void apply_stencil(const Core& core, int address, Emit emit, Inspect inspect) {
  using Depth = typename Config::Depth;
  using Height = typename Config::Height;
  using Source = typename Config::Source;
  constexpr int rows = turn_results<Height>, columns = turn_results<typename Config::Columns>;
  static_assert(turn_results<Depth> == 1);

  for_each_constant<Depth::turns * Height::turns>([&](auto turn) INLINE_LAMBDA {
    constexpr int turn_z = decltype(turn)::value / Height::turns;
    constexpr int turn_y = decltype(turn)::value % Height::turns;
    typename Core::Sum sums[rows][columns] = {};
    UNROLL for (int tap_z = 0; tap_z < Depth::filter; ++tap_z) {
      const auto z = linked_source<Depth>(turn_z, tap_z);
      if (!z.valid) continue;
      const int plane = address + z.offset * Source::plane_bytes;
      const int first_tap = tap_z * Height::filter * Config::Columns::filter;
      if constexpr (Config::Rows::filter == Height::filter &&
                    Config::Rows::turns == Height::turns) {
        scatter<Config, turn_y>(core, sums, plane, first_tap);
      } else {
        NO_UNROLL for (int tap_y = 0; tap_y < Height::filter; ++tap_y) {
          const auto y = linked_source<Height>(turn_y, tap_y);
          if (!y.valid) continue;
          scatter<Config, 0>(core, sums, plane + y.offset * Source::row_bytes,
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
