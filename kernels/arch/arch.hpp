// The only header through which kernels reach the hardware. Every back end defines the primitives
// below. A wave is NVIDIA's warp or AMD's wavefront, and shared memory is AMD's LDS.
//
// clang-format off
//   CKPROF_KERNEL(symbol, function, Config)   The entry point, which calls function(config).
//   thread_index(), block_index(), block_count()   threadIdx.x, blockIdx.x and gridDim.x.
//   uniform(x)                 readfirstlane: x is equal in all lanes, so it may be a scalar.
//                              On NVIDIA it is a shuffle, so the whole wave must take part.
//   block_sync()               __syncthreads or s_barrier. It orders accesses to shared memory, but
//                              does not wait for asynchronous copies.
//   block_sync_global()        The same, and it also orders the block's global accesses.
//   from_lane(word, lane), from_lane_xor<mask>(word)
//                              shfl or ds_bpermute. The whole wave must take part.
//
//   multiply_high(a, b)        umulhi: the upper half of a 32 by 32 bit product.
//   power_of_two(x), binary_log(x), reciprocal(x)
//                              Fast exp2, log2 and rcp, which are right to about two ulps.
//   to_float(x), from_float<T>(x), pack_floats<T>(low, high)   cvt, rounding to nearest even.
//   pack_floats<T, true>(low, high)   Faster, but any NaN must come from a T or from arithmetic.
//   multiply_add_pairs<T>(a, b, c)    Packed fma on two fp16 or bf16. The results must be exact.
//   permute_bytes(low, high, selector)   prmt or v_perm: four nibbles each choose one of 8 bytes.
//   mask_and_flip(bits, mask, flip)      lop3: (bits & mask) ^ flip.
//
//   load_global<N>(tensor, offset, valid)        A predicated load. It gives zeros unless valid.
//   load_global_once<N>(tensor, offset, valid)   A streaming load of 16 bytes, which L1 may drop.
//   prefetch_global(tensor, offset, valid)       Asks the L2 for an element, where the target can.
//   store_global(tensor, offset, vector, valid)  A predicated store.
//   atomic_add(tensor, offset, value), atomic_max(tensor, offset, value)
//   atomic_add_each(tensor, offset, floats, valid)   red, on neighbours aligned as one access.
//   load_shared<T, N>(address), store_shared(address, vector)
//   increment_shared(address)                    Adds 1 to an int32, atomically.
//   copy_async<N>(address, tensor, offset, valid)
//                              cp.async or direct-to-LDS. It writes zeros unless valid.
//   commit_copies(), wait_copies<groups, copies_per_group>()
//                              commit_group and wait_group. The newest groups stay in flight.
//   load_matrices<T, count, transposed>(address)   ldmatrix, where Target::has_matrix_load.
//   multiply_add(instruction, a, b, accumulator)   mma.sync, MFMA or WMMA; see basics.hpp.
//   multiply_add_scaled<A, B>(instruction, a, b, accumulator)   Scaled MFMA on two ScaledOperand.
//
//   schedule_barrier()         sched_barrier: the compiler moves no instruction across it.
//   set_priority<level>()      s_setprio: this wave's priority among the waves of its SIMD.
//   interleave<matrix, shared_reads, global_loads>()
//                              sched_group_barrier: asks for that mix in the code above the call.
//
// Targets with wgmma, which a warpgroup of four waves issues together, define
// CKPROF_HAS_GROUP_PRODUCTS and add:
//
//   publish_to_group_unit()    fence.proxy.async. Call it before the barrier, after writing shared
//                              memory that wgmma or TMA will read.
//   begin_group_products(), commit_group_products(), wait_group_products<pending>()
//                              wgmma.fence, wgmma.commit_group and wgmma.wait_group.
//   group_multiply_add<T, a_k_contiguous, b_k_contiguous>(a, b, accumulator)
//                              wgmma.mma_async, on two SharedMatrix.
//   claim_group_results(accumulator)   Keeps reads of the accumulator below the last wait.
// clang-format on
//
// hopper_async.hpp adds TMA, mbarriers, named barriers, clusters and setmaxnreg.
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

#if !defined(CKPROF_HAS_PREFETCH)
namespace ckprof {
template <class T, class Offset>
DEVICE void prefetch_global(const Global<T>&, Offset, bool) {}
}  // namespace ckprof
#endif
