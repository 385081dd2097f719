// What each ALU instruction computes in one lane, from AMD's "CDNA3 Instruction Set Architecture".
//
// A row has the mnemonics, the result's type, the sources and the formula. The decoder takes the
// operands' sizes from these types, and supplies the sources that the assembly does not write out:
// a `bool` is SCC or VCC, and a further source of any other type is the destination's old value.
// A packed instruction, such as v_pk_add_f16, is decoded as two of the plain one.
#pragma once

#include "arch/interpreter/arithmetic.hpp"

namespace ckprof::interpreter {

#define ROW(names, Value, sources, ...)                     \
  [](auto formula) {                                        \
    return describe(names, &decltype(formula)::operator()); \
  }([] sources -> Value { return __VA_ARGS__; }),

// A scalar instruction in both widths, which sets SCC if its result is not zero.
#define BITWISE(name, ...)                                                       \
  ROW("s_" name "_b32", Flagged<u32>, (u32 a, u32 b), nonzero<u32>(__VA_ARGS__)) \
  ROW("s_" name "_b64", Flagged<u64>, (u64 a, u64 b), nonzero<u64>(__VA_ARGS__))

#define COMPARISON(T) ROW("cmp_" #T, bool, (T a, T b, u32 wanted), compare(a, b, wanted))

#define ORDERING(T)                                        \
  COMPARISON(T)                                            \
  ROW("v_min_" #T, T, (T a, T b), min(a, b))               \
  ROW("v_max_" #T, T, (T a, T b), max(a, b))               \
  ROW("v_min3_" #T, T, (T a, T b, T c), min(min(a, b), c)) \
  ROW("v_max3_" #T, T, (T a, T b, T c), max(max(a, b), c)) \
  ROW("v_med3_" #T, T, (T a, T b, T c), median(a, b, c))

#define FLOATING(T)                                \
  ORDERING(T)                                      \
  ROW("v_add_" #T, T, (T a, T b), a + b)           \
  ROW("v_sub_" #T, T, (T a, T b), a - b)           \
  ROW("v_subrev_" #T, T, (T a, T b), b - a)        \
  ROW("v_mul_" #T, T, (T a, T b), a* b)            \
  ROW("v_trunc_" #T, T, (T a), __builtin_trunc(a)) \
  ROW("v_floor_" #T, T, (T a), __builtin_floor(a)) \
  ROW("v_ceil_" #T, T, (T a), __builtin_ceil(a))   \
  ROW("v_rndne_" #T, T, (T a), __builtin_rint(a))  \
  ROW("v_frexp_mant_" #T, T, (T a), mantissa_of(a))

#define DIVISION(T)                                                                        \
  ROW("v_div_scale_" #T, Flagged<T>, (T a, T b, T c), Division<T>::scale(a, b, c))         \
  ROW("v_div_fmas_" #T, T, (T a, T b, T c, bool d), Division<T>::multiply_add(a, b, c, d)) \
  ROW("v_div_fixup_" #T, T, (T a, T b, T c), Division<T>::fix_up(a, b, c))

// clang-format off
inline constexpr Operation operations[] = {
    // Moves and bits, on both units
    ROW("s_mov_b32 s_movk_i32 v_mov_b32 v_accvgpr_read_b32 v_accvgpr_write_b32 v_accvgpr_mov_b32",
        u32, (u32 a), a)
    ROW("s_mov_b64 v_mov_b64", u64, (u64 a), a)
    ROW("s_brev_b32 v_bfrev_b32", u32, (u32 a), __builtin_bitreverse32(a))
    ROW("s_ff1_i32_b32 v_ffbl_b32", i32, (u32 a), __builtin_ctzg(a, -1))
    ROW("s_flbit_i32_b32 v_ffbh_u32", i32, (u32 a), __builtin_clzg(a, -1))
    ROW("s_flbit_i32 v_ffbh_i32", i32, (i32 a), __builtin_clzg(u32(a ^ a >> 31), -1))
    ROW("s_bfm_b32 v_bfm_b32", u32, (u32 a, u32 b), ones(a & 31) << (b & 31))
    ROW("s_mul_i32 s_mulk_i32 v_mul_lo_u32", u32, (u32 a, u32 b), a * b)
    ROW("s_mul_hi_u32 v_mul_hi_u32", u32, (u32 a, u32 b), u64{a} * b >> 32)
    ROW("s_mul_hi_i32 v_mul_hi_i32", i32, (i32 a, i32 b), i64{a} * b >> 32)
    ROW("s_add_u32 v_add_co_u32", Flagged<u32>, (u32 a, u32 b), with_carry(u64{a} + b))
    ROW("s_sub_u32 v_sub_co_u32", Flagged<u32>, (u32 a, u32 b), with_carry(u64{a} - b))
    ROW("s_addc_u32 v_addc_co_u32", Flagged<u32>, (u32 a, u32 b, bool c), with_carry(u64{a} + b + c))
    ROW("s_subb_u32 v_subb_co_u32", Flagged<u32>, (u32 a, u32 b, bool c), with_carry(u64{a} - b - c))
    ORDERING(i16) ORDERING(u16) ORDERING(i32) ORDERING(u32) COMPARISON(i64) COMPARISON(u64)

    // The scalar unit
    BITWISE("and", a & b) BITWISE("andn2", a & ~b) BITWISE("nand", ~(a & b))
    BITWISE("or", a | b) BITWISE("orn2", a | ~b) BITWISE("nor", ~(a | b))
    BITWISE("xor", a ^ b) BITWISE("xnor", ~(a ^ b))
    ROW("s_not_b32", Flagged<u32>, (u32 a), nonzero(~a))
    ROW("s_not_b64", Flagged<u64>, (u64 a), nonzero(~a))
    ROW("s_add_i32 s_addk_i32", Flagged<i32>, (i32 a, i32 b), with_overflow(i64{a} + b))
    ROW("s_sub_i32", Flagged<i32>, (i32 a, i32 b), with_overflow(i64{a} - b))
    ROW("s_abs_i32", Flagged<i32>, (i32 a), nonzero(a < 0 ? -a : a))
    ROW("s_absdiff_i32", Flagged<i32>, (i32 a, i32 b), nonzero(a - b < 0 ? b - a : a - b))
    ROW("s_min_i32", Flagged<i32>, (i32 a, i32 b), {min(a, b), a < b})
    ROW("s_min_u32", Flagged<u32>, (u32 a, u32 b), {min(a, b), a < b})
    ROW("s_max_i32", Flagged<i32>, (i32 a, i32 b), {max(a, b), a >= b})
    ROW("s_max_u32", Flagged<u32>, (u32 a, u32 b), {max(a, b), a >= b})
    ROW("s_cselect_b32", u32, (u32 a, u32 b, bool scc), scc ? a : b)
    ROW("s_cselect_b64", u64, (u64 a, u64 b, bool scc), scc ? a : b)
    ROW("s_cmov_b32 s_cmovk_i32", u32, (u32 a, u32 old, bool scc), scc ? a : old)
    ROW("s_lshl_b32", Flagged<u32>, (u32 a, u32 b), nonzero(a << (b & 31)))
    ROW("s_lshl_b64", Flagged<u64>, (u64 a, u32 b), nonzero(a << (b & 63)))
    ROW("s_lshr_b32", Flagged<u32>, (u32 a, u32 b), nonzero(a >> (b & 31)))
    ROW("s_lshr_b64", Flagged<u64>, (u64 a, u32 b), nonzero(a >> (b & 63)))
    ROW("s_ashr_i32", Flagged<i32>, (i32 a, u32 b), nonzero(a >> (b & 31)))
    ROW("s_ashr_i64", Flagged<i64>, (i64 a, u32 b), nonzero(a >> (b & 63)))
    ROW("s_lshl1_add_u32", Flagged<u32>, (u32 a, u32 b), with_carry((u64{a} << 1) + b))
    ROW("s_lshl2_add_u32", Flagged<u32>, (u32 a, u32 b), with_carry((u64{a} << 2) + b))
    ROW("s_lshl3_add_u32", Flagged<u32>, (u32 a, u32 b), with_carry((u64{a} << 3) + b))
    ROW("s_lshl4_add_u32", Flagged<u32>, (u32 a, u32 b), with_carry((u64{a} << 4) + b))
    ROW("s_bfe_u32", Flagged<u32>, (u32 a, u32 b), nonzero(bit_field(a, b & 31, b >> 16 & 127)))
    ROW("s_bfe_i32", Flagged<i32>, (i32 a, u32 b), nonzero(bit_field(a, b & 31, b >> 16 & 127)))
    ROW("s_bfe_u64", Flagged<u64>, (u64 a, u32 b), nonzero(bit_field(a, b & 63, b >> 16 & 127)))
    ROW("s_bfe_i64", Flagged<i64>, (i64 a, u32 b), nonzero(bit_field(a, b & 63, b >> 16 & 127)))
    ROW("s_bfm_b64", u64, (u32 a, u32 b), ones(a & 63) << (b & 63))
    ROW("s_brev_b64", u64, (u64 a), __builtin_bitreverse64(a))
    ROW("s_sext_i32_i8", i32, (i32 a), bit_field(a, 0, 8))
    ROW("s_sext_i32_i16", i32, (i32 a), bit_field(a, 0, 16))
    ROW("s_bcnt1_i32_b32", Flagged<i32>, (u32 a), nonzero(__builtin_popcountg(a)))
    ROW("s_bcnt1_i32_b64", Flagged<i32>, (u64 a), nonzero(__builtin_popcountg(a)))
    ROW("s_ff1_i32_b64", i32, (u64 a), __builtin_ctzg(a, -1))
    ROW("s_flbit_i32_b64", i32, (u64 a), __builtin_clzg(a, -1))
    ROW("s_bitset0_b32", u32, (u32 a, u32 old), old & ~(1u << (a & 31)))
    ROW("s_bitset1_b32", u32, (u32 a, u32 old), old | 1u << (a & 31))
    ROW("s_bitset0_b64", u64, (u32 a, u64 old), old & ~(u64{1} << (a & 63)))
    ROW("s_bitset1_b64", u64, (u32 a, u64 old), old | u64{1} << (a & 63))
    ROW("s_bitcmp0_b32", bool, (u32 a, u32 b), ~a >> (b & 31) & 1)
    ROW("s_bitcmp1_b32", bool, (u32 a, u32 b), a >> (b & 31) & 1)
    ROW("s_bitcmp0_b64", bool, (u64 a, u32 b), ~a >> (b & 63) & 1)
    ROW("s_bitcmp1_b64", bool, (u64 a, u32 b), a >> (b & 63) & 1)
    ROW("s_pack_ll_b32_b16", u32, (u32 a, u32 b), (a & 0xffff) | b << 16)
    ROW("s_pack_lh_b32_b16", u32, (u32 a, u32 b), (a & 0xffff) | (b & 0xffff0000))
    ROW("s_pack_hh_b32_b16", u32, (u32 a, u32 b), a >> 16 | (b & 0xffff0000))

    // Bits, on the vector unit
    ROW("v_cndmask_b32", u32, (u32 a, u32 b, bool c), c ? b : a)
    ROW("v_not_b32", u32, (u32 a), ~a)
    ROW("v_and_b32", u32, (u32 a, u32 b), a & b)
    ROW("v_or_b32", u32, (u32 a, u32 b), a | b)
    ROW("v_xor_b32", u32, (u32 a, u32 b), a ^ b)
    ROW("v_xnor_b32", u32, (u32 a, u32 b), ~(a ^ b))
    ROW("v_or3_b32", u32, (u32 a, u32 b, u32 c), a | b | c)
    ROW("v_and_or_b32", u32, (u32 a, u32 b, u32 c), (a & b) | c)
    ROW("v_bfi_b32", u32, (u32 a, u32 b, u32 c), (a & b) | (~a & c))
    ROW("v_bfe_u32", u32, (u32 a, u32 b, u32 c), bit_field(a, b & 31, c & 31))
    ROW("v_bfe_i32", i32, (i32 a, u32 b, u32 c), bit_field(a, b & 31, c & 31))
    ROW("v_lshlrev_b16", u16, (u16 a, u16 b), b << (a & 15))
    ROW("v_lshlrev_b32", u32, (u32 a, u32 b), b << (a & 31))
    ROW("v_lshlrev_b64", u64, (u32 a, u64 b), b << (a & 63))
    ROW("v_lshrrev_b16", u16, (u16 a, u16 b), b >> (a & 15))
    ROW("v_lshrrev_b32", u32, (u32 a, u32 b), b >> (a & 31))
    ROW("v_lshrrev_b64", u64, (u32 a, u64 b), b >> (a & 63))
    ROW("v_ashrrev_i16", i16, (u16 a, i16 b), b >> (a & 15))
    ROW("v_ashrrev_i32", i32, (u32 a, i32 b), b >> (a & 31))
    ROW("v_ashrrev_i64", i64, (u32 a, i64 b), b >> (a & 63))
    ROW("v_lshl_or_b32", u32, (u32 a, u32 b, u32 c), a << (b & 31) | c)
    ROW("v_alignbit_b32", u32, (u32 a, u32 b, u32 c), (u64{a} << 32 | b) >> (c & 31))
    ROW("v_alignbyte_b32", u32, (u32 a, u32 b, u32 c), (u64{a} << 32 | b) >> (c & 3) * 8)
    ROW("v_perm_b32", u32, (u32 a, u32 b, u32 c), permuted_bytes(a, b, c))
    ROW("v_pack_b32_f16", u32, (f16 a, f16 b), round_to_fp16(a) | round_to_fp16(b) << 16)
    ROW("v_bcnt_u32_b32", u32, (u32 a, u32 b), __builtin_popcountg(a) + b)
    ROW("v_mbcnt_lo_u32_b32", u32, (u32 a, u32 b, Lane lane), __builtin_popcountg(a & ones(lane)) + b)
    ROW("v_mbcnt_hi_u32_b32", u32, (u32 a, u32 b, Lane lane),
        __builtin_popcountg(a & ones(lane) >> 32) + b)

    // Integers, on the vector unit. The clamp modifier makes another operation of some.
    ROW("v_add_u32 v_add_i32", u32, (u32 a, u32 b), a + b)
    ROW("v_sub_u32 v_sub_i32", u32, (u32 a, u32 b), a - b)
    ROW("v_subrev_u32", u32, (u32 a, u32 b), b - a)
    ROW("v_subrev_co_u32", Flagged<u32>, (u32 a, u32 b), with_carry(u64{b} - a))
    ROW("v_subbrev_co_u32", Flagged<u32>, (u32 a, u32 b, bool c), with_carry(u64{b} - a - c))
    ROW("v_add_u16 v_add_i16", u16, (u16 a, u16 b), a + b)
    ROW("v_sub_u16 v_sub_i16", u16, (u16 a, u16 b), a - b)
    ROW("v_subrev_u16", u16, (u16 a, u16 b), b - a)
    ROW("v_add_u32+clamp", u32, (u32 a, u32 b), saturated<u32>(f64(a) + b))
    ROW("v_sub_u32+clamp", u32, (u32 a, u32 b), saturated<u32>(f64(a) - b))
    ROW("v_add_i32+clamp", i32, (i32 a, i32 b), saturated<i32>(f64(a) + b))
    ROW("v_sub_i32+clamp", i32, (i32 a, i32 b), saturated<i32>(f64(a) - b))
    ROW("v_add_u16+clamp", u16, (u16 a, u16 b), saturated<u16>(a + b))
    ROW("v_sub_u16+clamp", u16, (u16 a, u16 b), saturated<u16>(a - b))
    ROW("v_add_i16+clamp", i16, (i16 a, i16 b), saturated<i16>(a + b))
    ROW("v_sub_i16+clamp", i16, (i16 a, i16 b), saturated<i16>(a - b))
    ROW("v_add3_u32", u32, (u32 a, u32 b, u32 c), a + b + c)
    ROW("v_xad_u32", u32, (u32 a, u32 b, u32 c), (a ^ b) + c)
    ROW("v_sad_u32", u32, (u32 a, u32 b, u32 c), max(a, b) - min(a, b) + c)
    ROW("v_add_lshl_u32", u32, (u32 a, u32 b, u32 c), (a + b) << (c & 31))
    ROW("v_lshl_add_u32", u32, (u32 a, u32 b, u32 c), (a << (b & 31)) + c)
    ROW("v_lshl_add_u64", u64, (u64 a, u32 b, u64 c), (a << (b & 7)) + c)
    ROW("v_mul_lo_u16", u16, (u16 a, u16 b), u32{a} * b)
    ROW("v_mad_u16 v_mad_i16 v_mad_legacy_u16 v_mad_legacy_i16", u16, (u16 a, u16 b, u16 c),
        u32{a} * b + c)
    ROW("v_mad_u32_u16", u32, (u16 a, u16 b, u32 c), u32{a} * b + c)
    ROW("v_mad_i32_i16", i32, (i16 a, i16 b, i32 c), a * b + c)
    ROW("v_mul_u32_u24", u32, (u32 a, u32 b), unsigned24(a) * unsigned24(b))
    ROW("v_mul_i32_i24", i32, (u32 a, u32 b), signed24(a) * signed24(b))
    ROW("v_mul_hi_u32_u24", u32, (u32 a, u32 b), unsigned24(a) * unsigned24(b) >> 32)
    ROW("v_mul_hi_i32_i24", i32, (u32 a, u32 b), signed24(a) * signed24(b) >> 32)
    ROW("v_mad_u32_u24", u32, (u32 a, u32 b, u32 c), unsigned24(a) * unsigned24(b) + c)
    ROW("v_mad_i32_i24", i32, (u32 a, u32 b, i32 c), signed24(a) * signed24(b) + c)
    ROW("v_mad_u64_u32", Flagged<u64>, (u32 a, u32 b, u64 c), {u64{a} * b + c, u64{a} * b + c < c})
    ROW("v_mad_i64_i32", Flagged<i64>, (i32 a, i32 b, i64 c),
        {i64{a} * b + c, __int128{a} * b + c < 0})
    ROW("v_dot2_i32_i16 v_dot2c_i32_i16", i32, (i32 a, i32 b, i32 c), dot(a, b, c, 16))
    ROW("v_dot4_i32_i8 v_dot4c_i32_i8", i32, (i32 a, i32 b, i32 c), dot(a, b, c, 8))
    ROW("v_dot8_i32_i4 v_dot8c_i32_i4", i32, (i32 a, i32 b, i32 c), dot(a, b, c, 4))
    ROW("v_dot2_u32_u16", u32, (u32 a, u32 b, u32 c), dot(a, b, c, 16))
    ROW("v_dot4_u32_u8", u32, (u32 a, u32 b, u32 c), dot(a, b, c, 8))
    ROW("v_dot8_u32_u4", u32, (u32 a, u32 b, u32 c), dot(a, b, c, 4))

    // Floating point. The hardware's approximations are computed exactly here.
    FLOATING(f16) FLOATING(f32) FLOATING(f64) DIVISION(f32) DIVISION(f64)
    ROW("v_fma_f16 v_fmac_f16 v_fma_legacy_f16", f16, (f16 a, f16 b, f16 c),
        rounded_to_odd(f64(a) * b + c))
    ROW("v_fma_f32 v_fmac_f32 v_fmaak_f32 v_fmamk_f32 v_fma_mix_f32", f32, (f32 a, f32 b, f32 c),
        __builtin_fmaf(a, b, c))
    ROW("v_fma_f64 v_fmac_f64", f64, (f64 a, f64 b, f64 c), __builtin_fma(a, b, c))
    ROW("v_fma_mixlo_f16 v_fma_mixhi_f16", f16, (f32 a, f32 b, f32 c), __builtin_fmaf(a, b, c))
    ROW("v_dot2_f32_f16 v_dot2c_f32_f16", f32, (u32 a, u32 b, f32 c),
        f64(fp16_half(a, 0) * fp16_half(b, 0)) + fp16_half(a, 1) * fp16_half(b, 1) + c)
    ROW("v_div_fixup_f16", f16, (f16 a, f16 b, f16 c), Division<f32>::fix_up(a, b, c))
    ROW("v_ldexp_f16", f16, (f16 a, i16 b), __builtin_ldexpf(a, b))
    ROW("v_ldexp_f32", f32, (f32 a, i32 b), __builtin_ldexpf(a, b))
    ROW("v_ldexp_f64", f64, (f64 a, i32 b), __builtin_ldexp(a, b))
    ROW("v_frexp_exp_i32_f32", i32, (f32 a), exponent_of(a))
    ROW("v_frexp_exp_i32_f64", i32, (f64 a), exponent_of(a))
    ROW("v_fract_f32", f32, (f32 a), a - a != 0 ? a - a : min(a - __builtin_floorf(a), 1 - 0x1p-24f))
    ROW("v_fract_f64", f64, (f64 a), a - a != 0 ? a - a : min(a - __builtin_floor(a), 1 - 0x1p-53))
    ROW("v_rcp_f16", f16, (f16 a), 1 / a)
    ROW("v_rsq_f16", f16, (f16 a), 1 / __builtin_sqrtf(a))
    ROW("v_sqrt_f16", f16, (f16 a), __builtin_sqrtf(a))
    ROW("v_exp_f16", f16, (f16 a), __builtin_exp2f(a))
    ROW("v_log_f16", f16, (f16 a), __builtin_log2f(a))
    ROW("v_rcp_f32 v_rcp_iflag_f32", f32, (f32 a), flushed(1 / flushed(a)))
    ROW("v_rsq_f32", f32, (f32 a), 1 / __builtin_sqrt(flushed(a)))
    ROW("v_sqrt_f32", f32, (f32 a), __builtin_sqrtf(flushed(a)))
    ROW("v_exp_f32", f32, (f32 a), flushed(__builtin_exp2f(a)))
    ROW("v_log_f32", f32, (f32 a), __builtin_log2f(flushed(a)))
    ROW("v_sin_f32", f32, (f32 turns), __builtin_sin((turns - __builtin_rint(turns)) * two_pi))
    ROW("v_cos_f32", f32, (f32 turns), __builtin_cos((turns - __builtin_rint(turns)) * two_pi))
    ROW("v_rcp_f64", f64, (f64 a), 1 / a)
    ROW("v_rsq_f64", f64, (f64 a), 1 / __builtin_sqrt(a))
    ROW("v_sqrt_f64", f64, (f64 a), __builtin_sqrt(a))
    ROW("cmp_class_f16", bool, (u16 a, u32 b), is_of_class<5, 10>(a, b))
    ROW("cmp_class_f32", bool, (u32 a, u32 b), is_of_class<8, 23>(a, b))
    ROW("cmp_class_f64", bool, (u64 a, u32 b), is_of_class<11, 52>(a, b))

    // Conversions
    ROW("v_cvt_f16_f32", f16, (f32 a), a)
    ROW("v_cvt_f32_f16", f32, (f16 a), a)
    ROW("v_cvt_f32_f64", f32, (f64 a), a)
    ROW("v_cvt_f64_f32", f64, (f32 a), a)
    ROW("v_cvt_f16_i16", f16, (i16 a), a)
    ROW("v_cvt_f16_u16", f16, (u16 a), a)
    ROW("v_cvt_f32_i32", f32, (i32 a), a)
    ROW("v_cvt_f32_u32", f32, (u32 a), a)
    ROW("v_cvt_f64_i32", f64, (i32 a), a)
    ROW("v_cvt_f64_u32", f64, (u32 a), a)
    ROW("v_cvt_i16_f16", i16, (f16 a), saturated<i16>(a))
    ROW("v_cvt_u16_f16", u16, (f16 a), saturated<u16>(a))
    ROW("v_cvt_i32_f32", i32, (f32 a), saturated<i32>(a))
    ROW("v_cvt_u32_f32", u32, (f32 a), saturated<u32>(a))
    ROW("v_cvt_i32_f64", i32, (f64 a), saturated<i32>(a))
    ROW("v_cvt_u32_f64", u32, (f64 a), saturated<u32>(a))
    ROW("v_cvt_flr_i32_f32", i32, (f32 a), saturated<i32>(__builtin_floorf(a)))
    ROW("v_cvt_rpi_i32_f32", i32, (f32 a), saturated<i32>(__builtin_floor(a + 0.5)))
    ROW("v_cvt_f32_ubyte0", f32, (u32 a), a & 255)
    ROW("v_cvt_f32_ubyte1", f32, (u32 a), a >> 8 & 255)
    ROW("v_cvt_f32_ubyte2", f32, (u32 a), a >> 16 & 255)
    ROW("v_cvt_f32_ubyte3", f32, (u32 a), a >> 24)
    ROW("v_cvt_off_f32_i4", f32, (i32 a), bit_field(a, 0, 4) / 16.0f)
    ROW("v_cvt_pk_i16_i32", u32, (i32 a, i32 b), u16(saturated<i16>(a)) | saturated<i16>(b) << 16)
    ROW("v_cvt_pk_u16_u32", u32, (u32 a, u32 b), saturated<u16>(a) | saturated<u16>(b) << 16)
    ROW("v_cvt_pkrtz_f16_f32", u32, (f32 a, f32 b), fp16_towards_zero(a) | fp16_towards_zero(b) << 16)
    ROW("v_cvt_pk_fp8_f32", u16, (f32 a, f32 b), to_byte<fp8_fnuz>(a) | to_byte<fp8_fnuz>(b) << 8)
    ROW("v_cvt_pk_bf8_f32", u16, (f32 a, f32 b), to_byte<bf8_fnuz>(a) | to_byte<bf8_fnuz>(b) << 8)
    ROW("v_cvt_f32_fp8", f32, (u32 a), FormatOf<fp8_fnuz>::decode(a & 255))
    ROW("v_cvt_f32_bf8", f32, (u32 a), FormatOf<bf8_fnuz>::decode(a & 255))

    // Atomics that are no ALU instruction. The first source is what memory holds.
    ROW("swap_32", u32, (u32, u32 a), a)
    ROW("swap_64", u64, (u64, u64 a), a)
    ROW("cmpswap_32", u32, (u32 old, u32 a, u32 expected), old == expected ? a : old)
    ROW("cmpswap_64", u64, (u64 old, u64 a, u64 expected), old == expected ? a : old)
    ROW("add_64", u64, (u64 old, u64 a), old + a)
    ROW("inc_32", u32, (u32 old, u32 a), old >= a ? 0 : old + 1)
    ROW("dec_32", u32, (u32 old, u32 a), old == 0 || old > a ? a : old - 1)
    ROW("pk_add_f16", u32, (u32 old, u32 a), round_to_fp16(fp16_half(old, 0) + fp16_half(a, 0)) |
                                             round_to_fp16(fp16_half(old, 1) + fp16_half(a, 1)) << 16)
    ROW("pk_add_bf16", u32, (u32 old, u32 a), round_to_bf16(bf16_half(old, 0) + bf16_half(a, 0)) |
                                              round_to_bf16(bf16_half(old, 1) + bf16_half(a, 1)) << 16)
    {},
};
// clang-format on

}  // namespace ckprof::interpreter
