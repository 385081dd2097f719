// The types and helpers in which the table of operations is written.
#pragma once

#include "arch/emulator/numbers.hpp"
#include "arch/interpreter/instruction.hpp"

namespace ckprof::interpreter {

using i16 = short;
using u16 = uint16;
using i32 = int32;
using u32 = uint32;
using i64 = int64;
using u64 = uint64;
using f32 = float;
using f64 = double;

constexpr f64 two_pi = 6.283185307179586;

// An fp16 number, which is computed in fp32 and rounded when it is written.
struct f16 {
  float value;
  f16(float number) : value(number) {}
  operator float() const { return value; }
};

// A source that is no operand in the assembly: the lane's own number.
enum Lane : u32 {};

// A result that also sets a carry, or SCC.
template <class T>
struct Flagged {
  T value;
  bool flag;
};

template <class T>
Flagged<T> nonzero(T value) {
  return {value, value != 0};
}

// Whether the running wave's MODE register makes fp32 subnormals zero.
inline bool flushes_fp32;

inline f32 flushed(f32 x) { return __builtin_fabsf(x) < 0x1p-126f ? __builtin_copysignf(0, x) : x; }

template <class T>
T from_bits(u64 bits) {
  if constexpr (is_same<T, f16>) {
    return fp16_values[u16(bits)];
  } else if constexpr (is_same<T, f32>) {
    return flushes_fp32 ? flushed(bit_cast<f32>(u32(bits))) : bit_cast<f32>(u32(bits));
  } else if constexpr (is_same<T, f64>) {
    return bit_cast<f64>(bits);
  } else {
    return T(bits);
  }
}

template <class T>
Result to_result(T value) {
  if constexpr (is_same<T, bool>) {
    return {0, value};
  } else if constexpr (is_same<T, f16>) {
    return {round_to_fp16(value)};
  } else if constexpr (is_same<T, f32>) {
    return {bit_cast<u32>(flushes_fp32 ? flushed(value) : value)};
  } else if constexpr (is_same<T, f64>) {
    return {bit_cast<u64>(value)};
  } else {
    return {u64(value) & ~u64{0} >> (64 - 8 * sizeof(T))};
  }
}
template <class T>
Result to_result(Flagged<T> result) {
  return {to_result(result.value).value, result.flag};
}

// Tells the decoder a type, by its letter in Python's `struct` module. 'L' is a `Lane`.
template <class T>
constexpr char letter = is_same<T, bool>   ? '?'
                        : is_same<T, Lane> ? 'L'
                        : is_same<T, f16>  ? 'e'
                        : is_same<T, f32>  ? 'f'
                        : is_same<T, f64>  ? 'd'
                                           : "HIQ"[sizeof(T) / 4];

struct Operation {
  const char* names;  // Mnemonics that compute the same, with spaces between them.
  Function function;
  char results[3], sources[5];
};

template <class T, T...>
struct Indices {};

template <class Formula, class Value, class... Sources>
constexpr Operation describe(const char* names, Value (Formula::*)(Sources...) const) {
  const Function function = [](const u64* bits) {
    return [bits]<int... index>(Indices<int, index...>) {
      return to_result(Formula{}(from_bits<Sources>(bits[index])...));
    }(__make_integer_seq<Indices, int, sizeof...(Sources)>{});
  };
  Operation operation = {names, function, {}, {letter<Sources>...}};
  if constexpr (requires(Value result) { result.flag; }) {
    operation.results[0] = letter<decltype(Value::value)>;
    operation.results[1] = '?';
  } else {
    operation.results[0] = letter<Value>;
  }
  return operation;
}

// The bits of `wanted` stand for less, equal, greater and unordered, as in the opcodes themselves.
template <class T>
bool compare(T a, T b, u32 wanted) {
  return wanted & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8);
}

// The bits of `wanted` run from the two kinds of NaN, through minus infinity, to plus infinity.
template <int exponent_bits, int mantissa_bits>
bool is_of_class(u64 bits, u32 wanted) {
  const u64 top = (1 << exponent_bits) - 1, exponent = bits >> mantissa_bits & top;
  const u64 mantissa = bits & ((u64{1} << mantissa_bits) - 1);
  if (exponent == top && mantissa) return wanted >> (mantissa >> (mantissa_bits - 1)) & 1;
  const int size = exponent == top ? 3 : exponent ? 2 : mantissa ? 1 : 0;
  return wanted >> (bits >> (exponent_bits + mantissa_bits) & 1 ? 5 - size : 6 + size) & 1;
}

// A NaN loses against a number, and -0 is less than +0.
template <class T>
T min(T a, T b) {
  return b != b || a < b || (a == b && __builtin_signbit(f64(a))) ? a : b;
}
template <class T>
T max(T a, T b) {
  return b != b || a > b || (a == b && !__builtin_signbit(f64(a))) ? a : b;
}
template <class T>
T median(T a, T b, T c) {
  return a != a || b != b || c != c ? min(min(a, b), c) : max(min(a, b), min(max(a, b), c));
}

// Cuts off the fraction and saturates. NaN gives 0.
template <class T>
T saturated(f64 x) {
  constexpr bool is_signed = T(-1) < 0;
  constexpr f64 limit = u64{1} << (8 * sizeof(T) - is_signed);
  return x != x ? 0 : T(min(max(x, is_signed ? -limit : 0), limit - 1));
}

inline i64 signed24(u32 x) { return i32(x << 8) >> 8; }
inline u64 unsigned24(u32 x) { return x & 0xffffff; }
inline u64 ones(u32 count) { return count < 64 ? (u64{1} << count) - 1 : ~u64{0}; }

template <class T>
T bit_field(T bits, u32 offset, u32 width) {
  const int spare = 8 * sizeof(T) - min<u32>(width, 8 * sizeof(T));
  return width ? T(bits >> offset << spare) >> spare : 0;
}

inline Flagged<u32> with_carry(u64 sum) { return {u32(sum), sum >> 32 != 0}; }
inline Flagged<i32> with_overflow(i64 sum) { return {i32(sum), sum != i32(sum)}; }

inline u32 permuted_bytes(u32 high, u32 low, u32 selectors) {
  const u64 bytes = u64{high} << 32 | low;
  u32 result = 0;
  for (int i = 0; i < 4; ++i) {
    const u32 which = selectors >> 8 * i & 255;
    const u32 byte = which < 8    ? bytes >> 8 * which & 255
                     : which < 12 ? (bytes >> (16 * (which - 8) + 15) & 1) * 255
                                  : (which > 12) * 255;
    result |= byte << 8 * i;
  }
  return result;
}

// Adds the products of the fields of `a` and `b`, which are signed if T is.
template <class T>
T dot(T a, T b, T sum, int width) {
  for (int at = 0; at < 32; at += width) sum += bit_field(a, at, width) * bit_field(b, at, width);
  return sum;
}

// Rounds to odd, so that a second rounding to fp16 gives what a single one would.
inline f32 rounded_to_odd(f64 x) {
  const f32 nearest = x;
  if (nearest == x || x != x) return nearest;
  return bit_cast<f32>((bit_cast<u32>(nearest) - (__builtin_fabs(nearest) > __builtin_fabs(x))) |
                       1);
}

inline u32 fp16_towards_zero(f32 x) {
  const u16 nearest = round_to_fp16(x);
  return nearest - (__builtin_fabsf(fp16_values[nearest]) > __builtin_fabsf(x));
}

inline f32 fp16_half(u32 pair, int which) { return fp16_values[u16(pair >> 16 * which)]; }
inline f32 bf16_half(u32 pair, int which) { return bf16_value(pair >> 16 * which); }

// The hardware does not saturate: what would round to more than the largest number becomes NaN.
template <class T, class Format = FormatOf<T>>
u32 to_byte(f32 x) {
  const f32 half_step = (Format::largest - Format::decode(Format::last_finite - 1)) / 2;
  return __builtin_fabsf(x) < Format::largest + half_step ? Format::encode(x)
                                                          : Format::not_a_number;
}

inline bool is_finite(f64 x) { return x - x == 0; }
inline f64 mantissa_of(f64 x) {
  int exponent;
  return __builtin_frexp(x, &exponent);
}
inline i32 exponent_of(f64 x) {
  int exponent = 0;
  if (is_finite(x)) __builtin_frexp(x, &exponent);
  return exponent;
}

// An exact division is v_div_scale, v_rcp, some Newton steps, v_div_fmas and v_div_fixup. Operands
// are scaled so that no step is subnormal, and the flag says that the quotient must be scaled back.
template <class T>
struct Division {
  static constexpr bool is_double = sizeof(T) == 8;
  static constexpr int shift = is_double ? 128 : 64, mantissa_bits = is_double ? 52 : 23;
  static constexpr int least_exponent = is_double ? -1021 : -125;

  static Flagged<T> scale(T x, T denominator, T numerator) {
    const auto scaled = [x](int by) { return T(__builtin_ldexp(x, by)); };
    const auto is_tiny = [](T value) { return exponent_of(value) < least_exponent || value == 0; };
    const int above = exponent_of(numerator), below = exponent_of(denominator);
    if (numerator == 0 || denominator == 0) return {T(__builtin_nan(""))};
    if (above - below >= (is_double ? 768 : 96))
      return {x == denominator ? scaled(shift) : x, true};
    if (is_tiny(denominator)) return {scaled(shift)};
    if (is_tiny(1 / denominator)) {
      if (!is_tiny(numerator / denominator)) return {scaled(-shift)};
      return {x == denominator ? scaled(-shift) : x, true};
    }
    if (is_tiny(numerator / denominator)) return {x == numerator ? scaled(shift) : x, true};
    return {above < least_exponent + mantissa_bits + is_double ? scaled(shift) : x};
  }

  static T multiply_add(T a, T b, T quotient, bool is_scaled) {
    const T sum = is_double ? __builtin_fma(a, b, quotient) : __builtin_fmaf(a, b, quotient);
    if (!is_scaled) return sum;
    if (exponent_of(quotient) > 1) return __builtin_ldexp(sum, shift);
    // The result may be subnormal, and must be rounded only once.
    const T rough = __builtin_ldexp(quotient, -shift);
    const f64 rest = __builtin_fma(a, b, quotient - __builtin_ldexp(rough, shift));
    return __builtin_fma(rest, __builtin_ldexp(1, -shift), rough);
  }

  static T fix_up(T quotient, T denominator, T numerator) {
    const T exact = numerator / denominator;
    const bool is_ordinary = is_finite(exact) && exact != 0;
    return is_ordinary ? __builtin_copysign(quotient, exact) : exact;
  }
};

}  // namespace ckprof::interpreter
