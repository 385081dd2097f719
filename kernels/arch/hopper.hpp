// The group primitives of arch.hpp for sm_90a: wgmma, which four waves issue together.
#pragma once

#define CKPROF_HAS_GROUP_PRODUCTS

namespace ckprof {

// Shared memory that threads wrote, or copied with cp.async, is read by another proxy.
DEVICE void publish_to_group_unit() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

DEVICE void begin_group_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE void commit_group_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int pending>
DEVICE void wait_group_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

// The compiler takes the sums for ready as soon as the instruction is issued. This keeps their
// readers below the wait.
template <int count>
DEVICE void claim_group_results(Vector<float, 4> (&sums)[count]) {
  UNROLL for (auto& four : sums) {
    UNROLL for (float& sum : four.words) asm volatile("" : "+f"(sum)::"memory");
  }
}

// Its fields count 16 bytes: the start, the distance between panels, that between groups of eight
// lines, and the swizzle (1, 2 and 3 for lines of 128, 64 and 32 bytes).
DEVICE uint64 descriptor_of(const SharedMatrix& matrix) {
  const uint32 swizzle = matrix.line_bytes == 128 ? 1 : matrix.line_bytes == 64 ? 2 : 3;
  const uint32 low = (shared_window(0) & 0x3ffff) / 16 + (matrix.panel_bytes / 16 << 16) +
                     static_cast<uint32>(matrix.address) / 16;
  const uint32 high = 8 * matrix.line_bytes / 16 | swizzle << 30;
  return uint64{high} << 32 | low;
}

// Inline assembly needs each register spelt out. The descriptors come first, so that the sums
// have the same numbers at every width.
#define CKPROF_NAMES_2 "%2, %3, %4, %5, %6, %7, %8, %9"
#define CKPROF_NAMES_4 CKPROF_NAMES_2 ", %10, %11, %12, %13, %14, %15, %16, %17"
#define CKPROF_NAMES_6 CKPROF_NAMES_4 ", %18, %19, %20, %21, %22, %23, %24, %25"
#define CKPROF_NAMES_8 CKPROF_NAMES_6 ", %26, %27, %28, %29, %30, %31, %32, %33"
#define CKPROF_NAMES_10 CKPROF_NAMES_8 ", %34, %35, %36, %37, %38, %39, %40, %41"
#define CKPROF_NAMES_12 CKPROF_NAMES_10 ", %42, %43, %44, %45, %46, %47, %48, %49"
#define CKPROF_NAMES_14 CKPROF_NAMES_12 ", %50, %51, %52, %53, %54, %55, %56, %57"
#define CKPROF_NAMES_16 CKPROF_NAMES_14 ", %58, %59, %60, %61, %62, %63, %64, %65"
#define CKPROF_NAMES_18 CKPROF_NAMES_16 ", %66, %67, %68, %69, %70, %71, %72, %73"
#define CKPROF_NAMES_20 CKPROF_NAMES_18 ", %74, %75, %76, %77, %78, %79, %80, %81"
#define CKPROF_NAMES_22 CKPROF_NAMES_20 ", %82, %83, %84, %85, %86, %87, %88, %89"
#define CKPROF_NAMES_24 CKPROF_NAMES_22 ", %90, %91, %92, %93, %94, %95, %96, %97"
#define CKPROF_NAMES_26 CKPROF_NAMES_24 ", %98, %99, %100, %101, %102, %103, %104, %105"
#define CKPROF_NAMES_28 CKPROF_NAMES_26 ", %106, %107, %108, %109, %110, %111, %112, %113"
#define CKPROF_NAMES_30 CKPROF_NAMES_28 ", %114, %115, %116, %117, %118, %119, %120, %121"
#define CKPROF_NAMES_32 CKPROF_NAMES_30 ", %122, %123, %124, %125, %126, %127, %128, %129"

#define CKPROF_AFTER_2 "%10, %11"
#define CKPROF_AFTER_4 "%18, %19"
#define CKPROF_AFTER_6 "%26, %27"
#define CKPROF_AFTER_8 "%34, %35"
#define CKPROF_AFTER_10 "%42, %43"
#define CKPROF_AFTER_12 "%50, %51"
#define CKPROF_AFTER_14 "%58, %59"
#define CKPROF_AFTER_16 "%66, %67"
#define CKPROF_AFTER_18 "%74, %75"
#define CKPROF_AFTER_20 "%82, %83"
#define CKPROF_AFTER_22 "%90, %91"
#define CKPROF_AFTER_24 "%98, %99"
#define CKPROF_AFTER_26 "%106, %107"
#define CKPROF_AFTER_28 "%114, %115"
#define CKPROF_AFTER_30 "%122, %123"
#define CKPROF_AFTER_32 "%130, %131"

#define CKPROF_FOUR(i) \
  "+f"(c[i].words[0]), "+f"(c[i].words[1]), "+f"(c[i].words[2]), "+f"(c[i].words[3])
#define CKPROF_PAIR(i) CKPROF_FOUR(i), CKPROF_FOUR(i + 1)
#define CKPROF_SUMS_2 CKPROF_PAIR(0)
#define CKPROF_SUMS_4 CKPROF_SUMS_2, CKPROF_PAIR(2)
#define CKPROF_SUMS_6 CKPROF_SUMS_4, CKPROF_PAIR(4)
#define CKPROF_SUMS_8 CKPROF_SUMS_6, CKPROF_PAIR(6)
#define CKPROF_SUMS_10 CKPROF_SUMS_8, CKPROF_PAIR(8)
#define CKPROF_SUMS_12 CKPROF_SUMS_10, CKPROF_PAIR(10)
#define CKPROF_SUMS_14 CKPROF_SUMS_12, CKPROF_PAIR(12)
#define CKPROF_SUMS_16 CKPROF_SUMS_14, CKPROF_PAIR(14)
#define CKPROF_SUMS_18 CKPROF_SUMS_16, CKPROF_PAIR(16)
#define CKPROF_SUMS_20 CKPROF_SUMS_18, CKPROF_PAIR(18)
#define CKPROF_SUMS_22 CKPROF_SUMS_20, CKPROF_PAIR(20)
#define CKPROF_SUMS_24 CKPROF_SUMS_22, CKPROF_PAIR(22)
#define CKPROF_SUMS_26 CKPROF_SUMS_24, CKPROF_PAIR(24)
#define CKPROF_SUMS_28 CKPROF_SUMS_26, CKPROF_PAIR(26)
#define CKPROF_SUMS_30 CKPROF_SUMS_28, CKPROF_PAIR(28)
#define CKPROF_SUMS_32 CKPROF_SUMS_30, CKPROF_PAIR(30)

#define CKPROF_WGMMA_OF(blocks, n, type)                                                   \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type             \
               " {" CKPROF_NAMES_##blocks "}, %0, %1, 1, 1, 1, " CKPROF_AFTER_##blocks ";" \
               : "+l"(left), "+l"(right), CKPROF_SUMS_##blocks                             \
               : "n"(int{!a_k_contiguous}), "n"(int{!b_k_contiguous}));
#define CKPROF_WGMMA(blocks, n)                        \
  if constexpr (count == blocks && is_same<T, fp16>) { \
    CKPROF_WGMMA_OF(blocks, n, "f16")                  \
  } else if constexpr (count == blocks) {              \
    CKPROF_WGMMA_OF(blocks, n, "bf16")                 \
  }

template <class T, bool a_k_contiguous, bool b_k_contiguous, int count>
DEVICE void group_multiply_add(const SharedMatrix& a, const SharedMatrix& b,
                               Vector<float, 4> (&c)[count]) {
  static_assert(count % 2 == 0 && count <= 32);
  uint64 left = descriptor_of(a), right = descriptor_of(b);
  CKPROF_WGMMA(2, 16)
  CKPROF_WGMMA(4, 32)
  CKPROF_WGMMA(6, 48)
  CKPROF_WGMMA(8, 64)
  CKPROF_WGMMA(10, 80)
  CKPROF_WGMMA(12, 96)
  CKPROF_WGMMA(14, 112)
  CKPROF_WGMMA(16, 128)
  CKPROF_WGMMA(18, 144)
  CKPROF_WGMMA(20, 160)
  CKPROF_WGMMA(22, 176)
  CKPROF_WGMMA(24, 192)
  CKPROF_WGMMA(26, 208)
  CKPROF_WGMMA(28, 224)
  CKPROF_WGMMA(30, 240)
  CKPROF_WGMMA(32, 256)
}

}  // namespace ckprof
