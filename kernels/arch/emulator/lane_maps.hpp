// Where each matrix instruction keeps its operands, by the vendors' own formulas: the PTX manual's
// fragment sections and AMD's Matrix Instruction Calculator. Nothing here comes from the layout
// parameters of registry/hardware/atoms.py, so a wrong parameter there gives a wrong product here.
#pragma once

namespace ckprof::emulator {

struct Position {
  int row, column;
};

// The element of a matrix that is item `item` of lane `lane`'s vector.
using LaneMap = Position (*)(int lane, int item);

namespace mma {

// Lanes form eight groups of four.
inline Position a_16_bit(int lane, int item) {
  return {lane / 4 + (item & 2 ? 8 : 0), lane % 4 * 2 + (item & 1) + (item >= 4 ? 8 : 0)};
}
inline Position b_16_bit(int lane, int item) {
  return {lane % 4 * 2 + (item & 1) + (item >= 2 ? 8 : 0), lane / 4};
}
inline Position a_8_bit(int lane, int item) {
  return {lane / 4 + (item & 4 ? 8 : 0), lane % 4 * 4 + (item & 3) + (item >= 8 ? 16 : 0)};
}
inline Position b_8_bit(int lane, int item) {
  return {lane % 4 * 4 + (item & 3) + (item >= 4 ? 16 : 0), lane / 4};
}
inline Position a_tf32(int lane, int item) {
  return {lane / 4 + (item & 1 ? 8 : 0), lane % 4 + (item >= 2 ? 4 : 0)};
}
inline Position b_tf32(int lane, int item) { return {lane % 4 + (item ? 4 : 0), lane / 4}; }
inline Position c(int lane, int item) {
  return {lane / 4 + (item >= 2 ? 8 : 0), lane % 4 * 2 + (item & 1)};
}

}  // namespace mma

namespace mfma {

// Each set of `size` lanes holds the next `items` values of k.
template <int size, int items>
Position a(int lane, int item) {
  return {lane % size, lane / size * items + item};
}
template <int size, int items>
Position b(int lane, int item) {
  return {lane / size * items + item, lane % size};
}
inline Position c_16x16(int lane, int item) { return {lane / 16 * 4 + item, lane % 16}; }
inline Position c_16x16_f64(int lane, int item) { return {item * 4 + lane / 16, lane % 16}; }
inline Position c_32x32(int lane, int item) {
  return {item / 4 * 8 + lane / 32 * 4 + item % 4, lane % 32};
}

}  // namespace mfma

namespace gfx11 {

// Lanes 16 to 31 repeat the operands of lanes 0 to 15.
inline Position a(int lane, int item) { return {lane % 16, item}; }
inline Position b(int lane, int item) { return {item, lane % 16}; }
inline Position c(int lane, int item) { return {item * 2 + lane / 16, lane % 16}; }

}  // namespace gfx11

namespace gfx12 {

// CK numbers k differently, but in the same way for A and B, so the product is the same.
inline int k(int lane, int item) { return item / 4 * 8 + lane / 16 * 4 + item % 4; }
inline Position a(int lane, int item) { return {lane % 16, k(lane, item)}; }
inline Position b(int lane, int item) { return {k(lane, item), lane % 16}; }
inline Position c(int lane, int item) { return {lane / 16 * 8 + item, lane % 16}; }

}  // namespace gfx12

enum class Products {
  exact,
  tf32,    // The low 13 bits of each operand are ignored.
  bf16x3,  // Operands are split into a high and a low bf16 part; low times low is dropped.
  dot2,    // Products are added in pairs, and not exactly: see sums.hpp.
};

// On these targets, fp16 and bf16 instructions flush subnormal operands and results to zero. See
// MIOpen's page "MI200 matrix fused multiply-add (MFMA) behavior specifics".
inline constexpr const char* flushing_targets[] = {"gfx90a"};

struct Instruction {
  const char* name;
  int m, n, k;
  LaneMap a, b, c;
  Products products = Products::exact;
  int repeats = 1;  // Lanes that must hold each element of A and B.
};

// clang-format off
inline constexpr Instruction instructions[] = {
    {"mma_16x8x16",          16,  8, 16, mma::a_16_bit,  mma::b_16_bit,  mma::c},
    {"mma_16x8x8",           16,  8,  8, mma::a_16_bit,  mma::b_16_bit,  mma::c},
    {"mma_16x8x8_tf32",      16,  8,  8, mma::a_tf32,    mma::b_tf32,    mma::c, Products::tf32},
    {"mfma_16x16x16",        16, 16, 16, mfma::a<16, 4>, mfma::b<16, 4>, mfma::c_16x16},
    {"mfma_32x32x8",         32, 32,  8, mfma::a<32, 4>, mfma::b<32, 4>, mfma::c_32x32},
    {"mfma_16x16x32",        16, 16, 32, mfma::a<16, 8>, mfma::b<16, 8>, mfma::c_16x16},
    {"mfma_32x32x16",        32, 32, 16, mfma::a<32, 8>, mfma::b<32, 8>, mfma::c_32x32},
    {"mfma_16x16x4",         16, 16,  4, mfma::a<16, 1>, mfma::b<16, 1>, mfma::c_16x16},
    {"mfma_32x32x2",         32, 32,  2, mfma::a<32, 1>, mfma::b<32, 1>, mfma::c_32x32},
    {"mfma_16x16x8_xf32",    16, 16,  8, mfma::a<16, 2>, mfma::b<16, 2>, mfma::c_16x16,
     Products::tf32},
    {"mfma_32x32x4_xf32",    32, 32,  4, mfma::a<32, 2>, mfma::b<32, 2>, mfma::c_32x32,
     Products::tf32},
    {"mfma_16x16x32_bf16x3", 16, 16, 32, mfma::a<16, 8>, mfma::b<16, 8>, mfma::c_16x16,
     Products::bf16x3},
    {"mfma_32x32x16_bf16x3", 32, 32, 16, mfma::a<32, 8>, mfma::b<32, 8>, mfma::c_32x32,
     Products::bf16x3},
    {"wmma_16x16x16_gfx11",  16, 16, 16, gfx11::a,       gfx11::b,       gfx11::c,
     Products::dot2, 2},
    {"wmma_16x16x16_gfx12",  16, 16, 16, gfx12::a,       gfx12::b,       gfx12::c},
    {"mma_16x8x32_i8",       16,  8, 32, mma::a_8_bit,   mma::b_8_bit,   mma::c},
    {"mma_16x8x32_f8",       16,  8, 32, mma::a_8_bit,   mma::b_8_bit,   mma::c},
    {"mfma_16x16x16_i8",     16, 16, 16, mfma::a<16, 4>, mfma::b<16, 4>, mfma::c_16x16},
    {"mfma_32x32x8_i8",      32, 32,  8, mfma::a<32, 4>, mfma::b<32, 4>, mfma::c_32x32},
    {"mfma_16x16x32_i8",     16, 16, 32, mfma::a<16, 8>, mfma::b<16, 8>, mfma::c_16x16},
    {"mfma_32x32x16_i8",     32, 32, 16, mfma::a<32, 8>, mfma::b<32, 8>, mfma::c_32x32},
    {"mfma_16x16x32_f8",     16, 16, 32, mfma::a<16, 8>, mfma::b<16, 8>, mfma::c_16x16},
    {"mfma_32x32x16_f8",     32, 32, 16, mfma::a<32, 8>, mfma::b<32, 8>, mfma::c_32x32},
    {"wmma_16x16x16_i8_gfx11", 16, 16, 16, gfx11::a,     gfx11::b,       gfx11::c,
     Products::exact, 2},
    // gfx12's 8-bit operands lie as MFMA's do.
    {"wmma_16x16x16_i8_gfx12", 16, 16, 16, mfma::a<16, 8>, mfma::b<16, 8>, gfx12::c},
    {"wmma_16x16x16_f8_gfx12", 16, 16, 16, mfma::a<16, 8>, mfma::b<16, 8>, gfx12::c},
    {"mma_16x8x8_f64",       16,  8,  8, mma::a_tf32,    mma::b_tf32,    mma::c},
    {"mfma_16x16x4_f64",     16, 16,  4, mfma::a<16, 1>, mfma::b<16, 1>, mfma::c_16x16_f64},
};
// clang-format on

}  // namespace ckprof::emulator
