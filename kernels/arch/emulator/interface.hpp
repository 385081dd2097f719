// What the emulator's runtime exports to kernels. runtime.hpp defines all of it.
#pragma once

// Forced inlining and unrolling would buy the host little speed for much compile time.
#define DEVICE inline
#define INLINE_LAMBDA
#define UNROLL
#define NO_UNROLL

#define CKPROF_EXPORT __attribute__((visibility("default")))

#include "arch/basics.hpp"

#pragma GCC visibility push(default)
namespace ckprof::emulator {

// A line of a kernel's source.
struct Site {
  const char* file;
  int line;
  int trace;  // From `trace_calls`, or 0.
};

// Which thread is running.
struct ThreadPosition {
  int thread, block, blocks;
};

// The sizes of a global access, of its elements and of its offset.
struct alignas(4) Form {
  uint8 bytes, element_bytes, offset_bytes;
};

enum class Format { fp16, bf16, fp32, fp64, int8, fp8, fp8_fnuz, bf8, bf8_fnuz };

// A matrix instruction with the type of its operands. Each has one address in a kernel.
struct Opcode {
  const char* name;
  Format format;
};

// The same for a scaled instruction of `size` by `size`, with the `scaled_format` of A and of B.
struct ScaledOpcode {
  const char* name;
  int size, formats[2];
};

struct ScaledFragments {
  ScaledOperand operands[2];
  float* sums;
};

// One wgmma, of 64 rows by `columns`, over 32 bytes of k.
struct Wgmma {
  SharedMatrix a, b;
  bool a_k_contiguous, b_k_contiguous;
  Format a_format, b_format;
  int element_bytes, columns;
  bool adds;                // If not, the product replaces the accumulator.
  const void* a_registers;  // If set, these 16 bytes of the lane stand in for `a`.
};

// The emulator's TMA descriptor, which profiler/runtime/devices/emu_tensor_map.py encodes.
struct TensorMapFields {
  Global<char> tensor;
  uint64 strides[4];  // In bytes, from the second axis on.
  uint32 sizes[5];
  int box[5];
  int lower[3], upper[3], steps[3];  // The window of an im2col map.
  uint8 rank, element_bytes;
  bool is_im2col;
};

// One TMA copy, between the box at `corner` and shared memory at `address`.
struct TmaBox {
  const TensorMapFields* map;
  int address, rank;
  int corner[5];
  bool is_im2col;
  int shift[3];  // What an im2col copy adds to each position.
};

extern ThreadPosition place;
extern int cluster_rank;
extern float fp16_values[1 << 16];

uint16 round_to_fp16(float value);
uint16 round_to_bf16(float value);

// Returns a number that stands for the caller's call stack.
int trace_calls();

int uniform(int value, Site site);
void block_sync(Site site);
uint32 from_lane(uint32 word, int lane, Site site);
bool in_any_lane(bool holds, Site site = {__builtin_FILE(), __builtin_LINE()});

// `tensor` points to a Global of any element type.
void load_global(const void* tensor, int64 offset, Form form, void* vector, Site site);
void store_global(const void* tensor, int64 offset, Form form, const void* vector, Site site);
void* update_global(const void* tensor, int64 offset, Form form, Site site);

void load_shared(int address, int bytes, void* vector, Site site);
void store_shared(int address, int bytes, const void* vector, Site site);
void increment_shared(int address, Site site);

// If `tensor` is null, this copies zeros.
void copy_async(int address, const void* tensor, int64 offset, Form form, Site site);
void commit_copies();
void wait_copies(int groups, int copies_per_group, Site site);

void load_matrices(int address, int count, bool transposed, void* vector, Site site);
void multiply_add(const Opcode& opcode, const void* a, const void* b, void* c, Site site);
void multiply_add_scaled(const ScaledOpcode& opcode, const ScaledFragments& fragments, Site site);

void publish_to_group_unit();
void begin_group_products(Site site);
void group_multiply_add(const Wgmma& product, void* sums, Site site);
void commit_group_products(Site site);
void wait_group_products(int pending, Site site);

void wave_sync(Site site);
// Requires all lanes of the wave, but orders no accesses.
void converge(Site site);
void named_barrier(int number, int threads, bool waits, Site site);
void cluster_sync(bool orders_accesses, Site site);
uint32 load_from_block(int rank, int address, Site site);
void store_matrices(int address, bool transposed, const void* vector, Site site);

void initialise_mbarrier(int address, int arrivals, Site site);
void arrive_at_mbarrier(int rank, int address, int bytes, Site site);
void wait_at_mbarrier(int address, uint32 parity, Site site);

// `barrier` is the address of an mbarrier. The offsets of bulk copies count bytes.
void tma_load(const TmaBox& box, int barrier, int blocks, Site site);
void tma_store(const TmaBox& box, Site site);
void bulk_load(int address, int barrier, Global<char> tensor, int64 offset, int bytes, Site site);
void bulk_reduce_add(Global<char> tensor, int64 offset, int address, int bytes, Site site);
void wait_tma_stores(int pending);

}  // namespace ckprof::emulator
#pragma GCC visibility pop

namespace ckprof {
using emulator::in_any_lane;
}

#include "arch/amd_arithmetic.hpp"
