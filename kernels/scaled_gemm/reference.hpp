// The reference for scaled GEMM, in fp64. It finds and converts each number by itself, so it shares
// no views and no unpacking with the kernels that it checks.
#pragma once

#include "gemm/reference.hpp"

namespace ckprof {

// The position of an element's scale in the tensor of scales.
template <class Scales>
DEVICE int64 scale_offset(const Scales& scales, int64 batch, int line, int k) {
  int64 offset = batch * scales.batch_stride;
  if constexpr (Scales::lines > 0) offset += int64{line / Scales::lines} * scales.line_stride;
  if constexpr (Scales::depth > 0) offset += int64{k / Scales::depth} * scales.step_stride;
  return offset;
}

template <class Config>
struct ScaledElements {
  const Config& config;

  DEVICE double a(int64 batch, int row, int k) const {
    const double value = number(config.a, offset_in(config, config.a, batch, row, k));
    if constexpr (present<decltype(config.a_scale)>)
      return value * scale(config.a_scale, batch, row, k);
    return value;
  }

  DEVICE double b(int64 batch, int k, int column) const {
    const double value = number(config.b, offset_of_b(batch, k, column));
    if constexpr (present<decltype(config.b_scale)>) {
      return value * scale(config.b_scale, batch, column, k);
    }
    return value;
  }

 private:
  // Offsets count numbers, however narrow.
  DEVICE int64 offset_of_b(int64 batch, int k, int column) const {
    if constexpr (present<decltype(config.shuffled)>) {
      using Stored = typename decltype(config.b.tensor)::Element;
      constexpr int per_chunk = 128 / bits_of<Stored>;
      int chunk = k / per_chunk, place = k % per_chunk;
      if constexpr (is_same<Stored, packed_int4>) {
        chunk = k / 128 * 4 + k % 32 / 8;
        place = k % 128 / 32 * 8 + k % 2 * 4 + k % 8 / 2;
      }
      const int64 strip = batch * config.shuffled.strips + column / 16;
      return ((strip * config.shuffled.chunks + chunk) * 16 + column % 16) * per_chunk + place;
    } else {
      return offset_in(config, config.b, batch, k, column);
    }
  }

  template <class Matrix>
  static DEVICE float number(const Matrix& matrix, int64 offset) {
    using Stored = typename decltype(matrix.tensor)::Element;
    if constexpr (constexpr int bits = bits_of<Stored>; bits < 8) {
      const int64 byte = offset * bits / 8;
      const int shift = offset * bits % 8;
      const uint32 low = load_global<1>(matrix.tensor, byte, true).get(0).bits;
      const uint32 high = load_global<1>(matrix.tensor, byte + 1, shift + bits > 8).get(0).bits;
      const uint8 code = (low | high << 8) >> shift & ((1 << bits) - 1);
      return to_float(NumberOf<Stored>{code});
    } else {
      return to_float(load_global<1>(matrix.tensor, offset, true).get(0));
    }
  }

  template <class Scales>
  static DEVICE float scale(const Scales& scales, int64 batch, int line, int k) {
    return number(scales, scale_offset(scales, batch, line, k));
  }
};

template <class Config>
DEVICE void reference_scaled_gemm(const Config& config) {
  reference_products(config, ScaledElements<Config>{config});
}

}  // namespace ckprof
