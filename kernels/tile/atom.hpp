// The lane layout of a matrix instruction, derived from its parameters.
//
// Kernels multiply a left operand (rows by k) with a right one (k by columns), and want each lane
// to end up with neighbouring columns, which are neighbours in memory. NVIDIA's instructions do
// that. AMD's give a lane neighbouring rows, so there the operands trade places.
#pragma once

#include "tile/index.hpp"
#include "tile/vector.hpp"

namespace ckprof {

// The real (0) or imaginary (1) parts.
template <int part, int sign = 1, class T, int N>
DEVICE Vector<T, N> part_of(const Vector<Complex<T>, N>& values) {
  Vector<T, N> parts;
  UNROLL for (int i = 0; i < N; ++i) {
    const T value = part ? values.get(i).imaginary : values.get(i).real;
    parts.set(i, sign < 0 ? -value : value);
  }
  return parts;
}

template <class Atom, class T>
struct AtomLayout {
  using Element = T;
  static constexpr bool swapped = is_same<typename Atom::Lanes, lanes::rows>;
  static constexpr bool quads = is_same<typename Atom::Lanes, lanes::quads>;

  static constexpr int rows = swapped ? Atom::n : Atom::m;
  static constexpr int columns = swapped ? Atom::m : Atom::n;
  static constexpr int depth = Atom::k;

  // Lanes form a grid: `lane_rows` different rows by `lane_groups` groups that share them.
  static constexpr int lane_groups = columns / Atom::c_per_lane;
  static constexpr int lane_rows = Atom::wave_size / lane_groups;
  static constexpr int rows_per_lane = rows / lane_rows;
  static constexpr int columns_per_lane = Atom::c_per_lane;
  // gfx11 gives single columns to the lane groups in turn. `right_column` permutes the right
  // operand's columns in the same way, so that each lane ends up with neighbouring ones.
  static constexpr bool strided = swapped && Atom::c_accesses == Atom::c_per_lane;
  static constexpr int column_run = Atom::c_per_lane / (strided ? 1 : Atom::c_accesses);

  static constexpr int k_per_lane = Atom::k_per_lane;
  static constexpr int k_groups = depth / k_per_lane;
  static constexpr int left_runs = swapped ? Atom::b_accesses : Atom::a_accesses;
  static constexpr int right_runs = swapped ? Atom::a_accesses : Atom::b_accesses;

  static constexpr int a_size = Atom::m * depth * Atom::a_repeat / Atom::wave_size;
  static constexpr int b_size = Atom::n * depth * Atom::b_repeat / Atom::wave_size;
  using Left = Vector<T, swapped ? b_size : a_size>;
  using Right = Vector<T, swapped ? a_size : b_size>;
  // Element `r * columns_per_lane + i` is at sum_row(lane, r) and sum_column(lane, i).
  using Sums = Vector<SumOf<T>, rows_per_lane * columns_per_lane>;

  static DEVICE int lane_row(uint32 lane) {
    return swapped ? lane % lane_rows : lane / lane_groups;
  }
  static DEVICE int lane_group(uint32 lane) {
    return swapped ? lane / lane_rows : lane % lane_groups;
  }

  static DEVICE int sum_row(int lane, int r) { return lane_row(lane) + r * lane_rows; }
  static DEVICE int sum_column(int lane, int i) {
    return (i / column_run * lane_groups + lane_group(lane)) * column_run + i % column_run;
  }

  static DEVICE int right_column(int lane) {
    if constexpr (strided) {
      int turn = lane_row(lane);
      const int group = divmod(turn, lane_groups);
      return group * column_run + turn;
    }
    return swapped || quads ? lane_row(lane) : lane_group(lane);
  }

  // The k of a lane's element i. One read may serve `steps` instructions, and each run is then that
  // many times longer. That permutes k, but in the same way for both operands.
  template <int runs, int steps = 1>
  static DEVICE int operand_k(int lane, int i, int step = 0) {
    constexpr int run = k_per_lane / runs;
    return ((i / run * k_groups + lane_group(lane) % k_groups) * steps + step) * run + i % run;
  }

  static DEVICE void multiply(Sums& sums, const Left& left, const Right& right) {
    if constexpr (is_complex<T>) {
      using Real = AtomLayout<Atom, typename T::Part>;
      auto real = part_of<0>(sums), imaginary = part_of<1>(sums);
      Real::multiply(real, part_of<0>(left), part_of<0>(right));
      Real::multiply(imaginary, part_of<0>(left), part_of<1>(right));
      Real::multiply(real, part_of<1>(left), part_of<1, -1>(right));
      Real::multiply(imaginary, part_of<1>(left), part_of<0>(right));
      UNROLL for (int i = 0; i < Sums::size; ++i) sums.set(i, {real.get(i), imaginary.get(i)});
    } else if constexpr (swapped) {
      multiply_add(typename Atom::Instruction{}, right, left, sums);
    } else {
      multiply_add(typename Atom::Instruction{}, left, right, sums);
    }
  }
};

}  // namespace ckprof
