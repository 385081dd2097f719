// ldmatrix and stmatrix. Lanes 8i to 8i+7 name the rows of matrix i. Lane l holds elements 2(l%4)
// and 2(l%4)+1 of row l/4 or, transposed, of column l/4.
#pragma once

#include "arch/emulator/scheduler.hpp"

namespace ckprof::emulator {

struct MatrixMove {
  int address, count;
  bool transposed;
  uint16* halves;
};

// Calls `visit(the lane's element, the element of the row)` for all of them.
template <class Row, class Visit>
void for_each_half(Thread* wave, Row* rows, Visit visit) {
  const MatrixMove& move = operands_of<MatrixMove>(*wave);
  for (int lane = 0; lane < 32; ++lane) {
    uint16* halves = operands_of<MatrixMove>(wave[lane]).halves;
    for (int item = 0; item < 2 * move.count; ++item) {
      Row* matrix = rows + item / 2 * 8;
      const int major = lane / 4, minor = lane % 4 * 2 + item % 2;
      visit(halves[item], move.transposed ? matrix[minor][major] : matrix[major][minor]);
    }
  }
}

// Calls `access(row, address)` as the lane that names the row, and charges the banks.
template <class Access>
void for_each_row(Thread* wave, Direction direction, Access access) {
  const int rows = 8 * operands_of<MatrixMove>(*wave).count;
  int addresses[32];
  for (int lane = 0; lane < rows; ++lane) {
    place.thread = wave + lane - threads;
    access(lane, addresses[lane] = operands_of<MatrixMove>(wave[lane]).address);
  }
  banks.serve(direction, 16, (uint64{1} << rows) - 1, addresses);
}

inline void perform_matrix_load(Thread* wave) {
  const uint16* rows[32];
  for_each_row(wave, Direction::read, [&](int row, int address) {
    const void* data = shared_memory().read(address, 16, collective_mark(), wave->site);
    rows[row] = static_cast<const uint16*>(data);
    outcome.shared_bytes += 16;
  });
  for_each_half(wave, rows, [](uint16& in_lane, uint16 in_row) { in_lane = in_row; });
}

inline void perform_matrix_store(Thread* wave) {
  uint16 rows[32][8];
  for_each_half(wave, rows, [](uint16 in_lane, uint16& in_row) { in_row = in_lane; });
  for_each_row(wave, Direction::write, [&](int row, int address) {
    shared_memory().write(address, 16, rows[row], own_mark(), wave->site);
  });
}

inline void move_matrices(const Stop& stop, const MatrixMove& move, Site site) {
  static constexpr char variants[5][2] = {};
  if (!request.has_matrix_load) {
    fault("unsupported instruction", site, "%s has no ldmatrix", request.target);
  }
  stop_at(stop, site, &move, &variants[move.count][move.transposed]);
}

void load_matrices(int address, int count, bool transposed, void* vector, Site site) {
  static constexpr Stop stop = {"load_matrices", perform_matrix_load};
  move_matrices(stop, {address, count, transposed, static_cast<uint16*>(vector)}, site);
}

void store_matrices(int address, bool transposed, const void* vector, Site site) {
  static constexpr Stop stop = {"store_matrices", perform_matrix_store};
  const auto halves = static_cast<uint16*>(const_cast<void*>(vector));
  move_matrices(stop, {address, 4, transposed, halves}, site);
}

}  // namespace ckprof::emulator
