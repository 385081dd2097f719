// The one door to the hardware. Every back end defines the same primitives:
//
//   CKPROF_KERNEL(symbol, function, Config)   the entry point; calls function(config)
//   thread_index(), block_index(), block_count()
//   uniform(x)                    x is the same in all lanes, and may live in a scalar register
//   block_sync()                  orders shared-memory accesses, but does not wait for copies
//   block_sync_global()           the same, and also orders the block's global accesses
//   multiply_high(a, b)           the upper half of a 32 by 32 bit product
//   from_lane(word, lane), from_lane_xor<mask>(word)   another lane's; the whole wave takes part
//   power_of_two(x), binary_log(x), reciprocal(x) fast, and right to about two ulps
//   to_float(x), from_float<T>(x), pack_floats<T>(low, high)   rounding to nearest even
//   pack_floats<T, true>(low, high)               quicker, if any NaN came from a T or from
//   arithmetic multiply_add_pairs<T>(a, b, c)                on words of two fp16 or bf16, for
//   exact results permute_bytes(low, high, selector)            each of four nibbles chooses one of
//   eight bytes mask_and_flip(bits, mask, flip)               (bits & mask) ^ flip, in one
//   instruction if any
//
//   load_global<N>(tensor, offset, valid)         zeros, and no access, unless valid
//   load_global_once<N>(tensor, offset, valid)    16 bytes that the nearest cache need not keep
//   store_global(tensor, offset, vector, valid)
//   atomic_add(tensor, offset, value), atomic_max(tensor, offset, value)
//   atomic_add_each(tensor, offset, floats, valid)   neighbours, aligned as one access
//   load_shared<T, N>(address), store_shared(address, vector)
//   increment_shared(address)                     of an int32, atomically
//   copy_async<N>(address, tensor, offset, valid) global to shared; zeros unless valid
//   commit_copies(), wait_copies<groups, copies_per_group>()   leaves the newest groups in flight
//   load_matrices<T, count, transposed>(address)  ldmatrix, where Target::has_matrix_load
//   multiply_add(instruction, a, b, accumulator)  see basics.hpp
//   multiply_add_scaled<A, B>(instruction, a, b, accumulator)   on two ScaledOperand
//
//   schedule_barrier()            the compiler moves no instruction across it
//   set_priority<level>()         of this wave against the others on its SIMD
//   interleave<matrix, shared_reads, global_loads>()   asks for that mix in the code above it
//
// Targets with instructions that a group of waves issues together define
// CKPROF_HAS_GROUP_PRODUCTS, and add:
//
//   publish_to_group_unit()       before the barrier, for shared memory that the unit will read
//   begin_group_products(), commit_group_products(), wait_group_products<pending>()
//   group_multiply_add<T, a_k_contiguous, b_k_contiguous>(a, b, sums)   on two SharedMatrix
//   claim_group_results(sums)     after the last wait
//
// Global offsets count elements. An int32 offset must stay under 2^31 bytes; an int64 one has no
// limit. Shared addresses count bytes from the start of the block's shared memory. An access is 1,
// 2, 4, 8 or 16 bytes wide and aligned to its width. On AMD targets all lanes of a wave take part
// in a `copy_async`, and their addresses are consecutive.
#pragma once

#if defined(CKPROF_EMULATOR)
#include "arch/emulator.hpp"
#elif defined(__AMDGCN__)
#include "arch/amd.hpp"
#else
#include "arch/nvidia.hpp"
#endif

#if !defined(CKPROF_HAS_LOAD_ONCE)
#define load_global_once load_global
#endif
