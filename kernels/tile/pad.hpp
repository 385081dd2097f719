// Copies matrices into packed ones of another size, adding zeros or dropping what does not fit.
// That gives a tensor the aligned lines that TMA and wide loads need, and takes them away again.
// The copy may have a wider type.
//
// A thread writes whole 16-byte vectors, and gathers each in pieces that the source's alignment
// allows. The cache serves the pieces of one sector from a single read.
#pragma once

#include "tile/index.hpp"
#include "tile/vector.hpp"

namespace ckprof {

template <class Config>
DEVICE auto gather_padded(const Config& config, int first, bool exists) {
  using T = typename Config::Element;
  const auto& source = config.source;
  int matrix = first;
  int position = divmod(matrix, config.length);
  int line = divmod(matrix, config.lines);
  Vector<T, widest<T>> values{};
  UNROLL for (int i = 0; i < widest<T>; i += Config::piece) {
    const bool valid =
        exists & (position < source.length) & (line < source.lines) & (matrix < config.matrices);
    const int64 offset = matrix * source.matrix_stride + line * source.line_stride + position;
    insert(values, i, convert_each<T>(load_global<Config::piece>(source.tensor, offset, valid)));
    position += Config::piece;
    if (Config::crosses_lines && position == config.length.value) {
      position = 0;
      if (++line == config.lines.value) line = 0, ++matrix;
    }
  }
  return values;
}

template <class Config>
DEVICE void pad(const Config& config) {
  using T = typename Config::Element;
  constexpr int count = Config::vectors_per_thread, step = Config::threads * widest<T>;
  const int64 first = int64{block_index()} * count * step + thread_index() * widest<T>;
  const int64 size = config.target.size;
  Vector<T, widest<T>> held[count];
  UNROLL for (int i = 0; i < count; ++i) {
    held[i] = gather_padded(config, smaller(first + i * step, size), first + i * step < size);
  }
  UNROLL for (int i = 0; i < count; ++i) {
    const int64 offset = first + i * step;
    store_global(config.target, offset, held[i], offset + widest<T> <= size);
    if (!Config::crosses_lines || offset + widest<T> <= size) continue;
    UNROLL for (int j = 0; j < widest<T>; j += Config::piece) {
      store_global(config.target, offset + j, slice<Config::piece>(held[i], j), offset + j < size);
    }
  }
}

}  // namespace ckprof
