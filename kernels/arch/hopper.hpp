// The wgmma primitives of arch.hpp for sm_90a. A warpgroup of four waves issues wgmma together.
#pragma once

#define CKPROF_HAS_GROUP_PRODUCTS

namespace ckprof {

// wgmma and TMA read through the async proxy, so they need this fence to see what threads wrote, or
// copied with cp.async.
DEVICE void publish_to_group_unit() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

DEVICE void begin_group_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE void commit_group_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int pending>
DEVICE void wait_group_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(pending) : "memory");
}

// The compiler assumes that the accumulator is ready as soon as wgmma is issued. This keeps reads
// of the accumulator below the wait.
template <int count>
DEVICE void claim_group_results(Vector<float, 4> (&sums)[count]) {
  UNROLL for (int i = 0; i < 4 * count; ++i) {
    asm volatile("" : "+f"(sums[i / 4].words[i % 4])::"memory");
  }
}

template <int count>
DEVICE void claim_group_results(Vector<int32, 4> (&sums)[count]) {
  UNROLL for (auto& four : sums) {
    UNROLL for (int32& sum : four.words) asm volatile("" : "+r"(sum)::"memory");
  }
}

// The wgmma matrix descriptor. It holds the start, the distance between panels and the distance
// between groups of eight lines, all in units of 16 bytes. Then comes the swizzle mode, which is 1,
// 2 or 3 for lines of 128, 64 or 32 bytes.
DEVICE uint64 descriptor_of(const SharedMatrix& matrix) {
  const uint32 swizzle = matrix.line_bytes == 128 ? 1 : matrix.line_bytes == 64 ? 2 : 3;
  const uint32 low = (shared_window(0) & 0x3ffff) / 16 + (matrix.panel_bytes / 16 << 16) +
                     static_cast<uint32>(matrix.address) / 16;
  const uint32 high = 8 * matrix.line_bytes / 16 | swizzle << 30;
  return uint64{high} << 32 | low;
}

// Inline assembly must spell out each register: first the accumulator, then eight other operands.
#define CKPROF_NAMES_2 "%0, %1, %2, %3, %4, %5, %6, %7"
#define CKPROF_NAMES_4 CKPROF_NAMES_2 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define CKPROF_NAMES_6 CKPROF_NAMES_4 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define CKPROF_NAMES_8 CKPROF_NAMES_6 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define CKPROF_NAMES_10 CKPROF_NAMES_8 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define CKPROF_NAMES_12 CKPROF_NAMES_10 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define CKPROF_NAMES_14 CKPROF_NAMES_12 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define CKPROF_NAMES_16 CKPROF_NAMES_14 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define CKPROF_NAMES_18 CKPROF_NAMES_16 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define CKPROF_NAMES_20 CKPROF_NAMES_18 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define CKPROF_NAMES_22 CKPROF_NAMES_20 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define CKPROF_NAMES_24 CKPROF_NAMES_22 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define CKPROF_NAMES_26 CKPROF_NAMES_24 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define CKPROF_NAMES_28 CKPROF_NAMES_26 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define CKPROF_NAMES_30 CKPROF_NAMES_28 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define CKPROF_NAMES_32 CKPROF_NAMES_30 ", %120, %121, %122, %123, %124, %125, %126, %127"

#define CKPROF_SUM "+f"
#define CKPROF_SIGNS ", 1, 1"
#define CKPROF_FOUR(i)                                                             \
  CKPROF_SUM(c[i].words[0]), CKPROF_SUM(c[i].words[1]), CKPROF_SUM(c[i].words[2]), \
      CKPROF_SUM(c[i].words[3])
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

#define CKPROF_WGMMA_TEXT(blocks, n, types, adds, b, layouts, a)                            \
  "{.reg .pred adds; setp.ne.b32 adds, %" #adds ", 0; wgmma.mma_async.sync.aligned.m64n" #n \
  "%" #types " {" CKPROF_NAMES_##blocks "}, " a ", %" #b ", adds" CKPROF_SIGNS "%" #layouts ";}"
#define CKPROF_WGMMA_OPERANDS \
  "C"(WgmmaTypes<T, Right>::text), "r"(int{adds}), "l"(descriptor_of(b)), "C"(Layouts::text)

#define CKPROF_FROM_SHARED(blocks, n, types, adds, b, layouts, first, ...)         \
  if constexpr (count == blocks) {                                                 \
    asm volatile(CKPROF_WGMMA_TEXT(blocks, n, types, adds, b, layouts, "%" #first) \
                 : CKPROF_SUMS_##blocks                                            \
                 : CKPROF_WGMMA_OPERANDS, "l"(descriptor_of(a)));                  \
  }
#define CKPROF_FROM_REGISTERS(blocks, n, types, adds, b, layouts, a0, a1, a2, a3)            \
  if constexpr (count == blocks) {                                                           \
    asm volatile(CKPROF_WGMMA_TEXT(blocks, n, types, adds, b, layouts,                       \
                                   "{%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}")               \
                 : CKPROF_SUMS_##blocks                                                      \
                 : CKPROF_WGMMA_OPERANDS, "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), \
                   "r"(a.words[3]));                                                         \
  }
#define CKPROF_EACH_WIDTH(form)                          \
  static_assert(count % 2 == 0 && count <= 32);          \
  form(2, 16, 8, 9, 10, 11, 12, 13, 14, 15);             \
  form(4, 32, 16, 17, 18, 19, 20, 21, 22, 23);           \
  form(6, 48, 24, 25, 26, 27, 28, 29, 30, 31);           \
  form(8, 64, 32, 33, 34, 35, 36, 37, 38, 39);           \
  form(10, 80, 40, 41, 42, 43, 44, 45, 46, 47);          \
  form(12, 96, 48, 49, 50, 51, 52, 53, 54, 55);          \
  form(14, 112, 56, 57, 58, 59, 60, 61, 62, 63);         \
  form(16, 128, 64, 65, 66, 67, 68, 69, 70, 71);         \
  form(18, 144, 72, 73, 74, 75, 76, 77, 78, 79);         \
  form(20, 160, 80, 81, 82, 83, 84, 85, 86, 87);         \
  form(22, 176, 88, 89, 90, 91, 92, 93, 94, 95);         \
  form(24, 192, 96, 97, 98, 99, 100, 101, 102, 103);     \
  form(26, 208, 104, 105, 106, 107, 108, 109, 110, 111); \
  form(28, 224, 112, 113, 114, 115, 116, 117, 118, 119); \
  form(30, 240, 120, 121, 122, 123, 124, 125, 126, 127); \
  form(32, 256, 128, 129, 130, 131, 132, 133, 134, 135)

// The parts of the instruction's text that depend on template arguments.
template <class Left, class Right>
struct WgmmaTypes;
#define CKPROF_WGMMA_TYPES(Left, Right, suffix) \
  template <>                                   \
  struct WgmmaTypes<Left, Right> {              \
    static constexpr char text[] = suffix;      \
  };
CKPROF_WGMMA_TYPES(fp16, fp16, "k16.f32.f16.f16")
CKPROF_WGMMA_TYPES(bf16, bf16, "k16.f32.bf16.bf16")
CKPROF_WGMMA_TYPES(tf32, tf32, "k8.f32.tf32.tf32")
CKPROF_WGMMA_TYPES(fp8, fp8, "k32.f32.e4m3.e4m3")
CKPROF_WGMMA_TYPES(fp8, bf8, "k32.f32.e4m3.e5m2")
CKPROF_WGMMA_TYPES(bf8, fp8, "k32.f32.e5m2.e4m3")
CKPROF_WGMMA_TYPES(bf8, bf8, "k32.f32.e5m2.e5m2")
CKPROF_WGMMA_TYPES(int8, int8, "k32.s32.s8.s8")

// The transpose flags, one for each operand in shared memory. Only 16-bit operands have one.
template <bool... k_contiguous>
struct WgmmaLayouts {
  static constexpr char text[] = "";
};
template <bool only>
struct WgmmaLayouts<only> {
  static constexpr char text[] = {',', only ? '0' : '1', 0};
};
template <bool a, bool b>
struct WgmmaLayouts<a, b> {
  static constexpr char text[] = {',', a ? '0' : '1', ',', b ? '0' : '1', 0};
};

// If `adds` is false, the product replaces the accumulator.
template <class T, bool a_k_contiguous, bool b_k_contiguous, class Right = T, int count>
DEVICE void group_multiply_add(const SharedMatrix& a, const SharedMatrix& b,
                               Vector<float, 4> (&c)[count], bool adds = true) {
  static_assert(sizeof(T) == 2 || (a_k_contiguous && b_k_contiguous));
  using Layouts =
      Conditional<sizeof(T) == 2, WgmmaLayouts<a_k_contiguous, b_k_contiguous>, WgmmaLayouts<>>;
  CKPROF_EACH_WIDTH(CKPROF_FROM_SHARED);
}

// This form takes A in registers, laid out as for mma.sync. They must not change until the wait.
template <class T, bool b_k_contiguous, class Right = T, int count>
DEVICE void group_multiply_add(const Vector<T, 16 / sizeof(T)>& left, const SharedMatrix& b,
                               Vector<float, 4> (&c)[count], bool adds = true) {
  const auto a = bit_cast<Vector<uint32, 4>>(left);
  static_assert(sizeof(T) == 2 || b_k_contiguous);
  using Layouts = Conditional<sizeof(T) == 2, WgmmaLayouts<b_k_contiguous>, WgmmaLayouts<>>;
  CKPROF_EACH_WIDTH(CKPROF_FROM_REGISTERS);
}

// The form for integers takes other registers, and cannot negate its operands.
#undef CKPROF_SUM
#undef CKPROF_SIGNS
#define CKPROF_SUM "+r"
#define CKPROF_SIGNS ""

template <class T, bool a_k_contiguous, bool b_k_contiguous, class Right = T, int count>
DEVICE void group_multiply_add(const SharedMatrix& a, const SharedMatrix& b,
                               Vector<int32, 4> (&c)[count], bool adds = true) {
  static_assert(a_k_contiguous && b_k_contiguous);
  using Layouts = WgmmaLayouts<>;
  CKPROF_EACH_WIDTH(CKPROF_FROM_SHARED);
}

}  // namespace ckprof
