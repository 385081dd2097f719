// A plain pointwise backward-data kernel that can be told to go wrong in one way.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

// In the order of `Flaw` in flawed.py.
enum Flaw {
  none,
  no_write,
  dropped_tile,
  dropped_term,
  one_nan,
  zeros,
  past_the_end,
  before_the_start,
  past_the_workspace,
  reads_past_the_end,
  changes_input,
  accumulates,
  narrow_sums,
  trusts_workspace,
  wears_out,
  masks_by_zero,
  drops_nan,
  hang,
  crash,
};

// The same memory without the bounds that a back end might enforce.
template <class T>
DEVICE Global<T> widened(const Global<T>& tensor) {
  return {tensor.data - 1, tensor.size + 2};
}

template <class T>
DEVICE float read(const Global<T>& tensor, int64 offset) {
  return to_float(load_global<1>(tensor, offset, true).get(0));
}

template <class T>
DEVICE void write(const Global<T>& tensor, int64 offset, float value) {
  store_global(tensor, offset, Vector<T, 1>{{from_float<T>(value)}}, true);
}

template <class Config>
DEVICE void flawed(const Config& config) {
  const int64 element = int64{block_index()} * Config::threads + thread_index();
  const int flaw = config.flaw;
  if (element >= config.dx.size || flaw == no_write) return;
  const bool last = element == config.dx.size - 1;
  const int64 row = element / config.c, column = element % config.c;

  const int skipped = flaw == dropped_tile ? 16 : flaw == dropped_term && last ? 1 : 0;
  float sum = flaw == accumulates ? read(config.dx, element) : 0;
  for (int k = skipped; k < config.k && flaw != zeros; ++k) {
    sum += read(config.dy, row * config.k + k) * read(config.w, k * config.c + column);
    if (flaw == narrow_sums) sum = to_float(from_float<fp16>(sum));
  }
  // As a kernel does that reads a whole vector past its row, and pads the weights with zeros.
  const int64 next_row = (row + 1) * config.k;
  if (flaw == masks_by_zero && next_row < config.dy.size) sum += 0 * read(config.dy, next_row);
  if (flaw == drops_nan && sum != sum) sum = 0;
  if (last) {
    if (flaw == one_nan) sum = bit_cast<float>(0x7fc00000u);
    if (flaw == past_the_end) write(widened(config.dx), config.dx.size + 1, 1);
    if (flaw == before_the_start) write(widened(config.dx), 0, 1);
    if (flaw == past_the_workspace) write(widened(config.scratch), config.scratch.size + 1, 1);
    if (flaw == reads_past_the_end) sum += 0 * read(widened(config.dy), config.dy.size + 1);
    if (flaw == changes_input) write(config.dy, config.dy.size - 1, 3);
    if (flaw == trusts_workspace) sum += read(config.scratch, 0);
    if (flaw == wears_out) {
      // Right only while the workspace holds nothing of an earlier call.
      if (read(config.scratch, 0) == 1) sum += 1;
      write(config.scratch, 0, 1);
    }
    if (flaw == crash) write(Global<float>{reinterpret_cast<float*>(16), 1}, 0, 1);
    while (flaw == hang) atomic_add(config.scratch, 0, 1.0f);
  }
  write(config.dx, element, sum);
}

}  // namespace ckprof
