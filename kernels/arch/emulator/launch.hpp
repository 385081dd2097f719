// The launch in progress: what Python asked for, what it gets back, and how a fault ends it.
// profiler/runtime/devices/emu_runtime.py mirrors the structs.
#pragma once

#include "arch/emulator/fiber.hpp"

namespace ckprof::emulator {

constexpr int max_threads = 1024;
constexpr int max_cluster_blocks = 8, max_cluster_threads = max_cluster_blocks * max_threads;
constexpr int max_wave_size = 64;
constexpr int max_calls = 48;

struct Allocation {
  uint64 start, end;
};

struct Request {
  void (*kernel)(const void* argument);
  const void* argument;
  const Allocation* allocations;
  int allocation_count;
  int blocks, threads, shared_bytes, cluster_blocks;
  uint64 seed;

  const char* target;
  const char* const* instructions;  // Ends with a null.
  int wave_size, shared_banks;
  int copy_widths;  // The sum of the widths, each a power of two, that `copy_async` may have.
  bool is_amd, has_matrix_load;
  bool sanitizes;
};

struct Outcome {
  int64 global_bytes, shared_bytes, shared_cycles, bank_conflicts, matrix_flop;
  char fault[512];  // Empty if there was none.
  // Return addresses, innermost first, of the faulting thread and of the one that it clashed with.
  uint64 calls[max_calls], other_calls[max_calls];
};

ThreadPosition place;
int cluster_rank;
inline Request request;
inline Outcome outcome;
inline Fiber caller;  // The host thread's own stack.

inline int lane_index() { return place.thread & (request.wave_size - 1); }

// Threads are also numbered through their cluster. There, each block starts with a new wave.
inline int block_stride() { return (request.threads + request.wave_size - 1) & -request.wave_size; }
inline int cluster_thread() { return cluster_rank * block_stride() + place.thread; }
inline int wave_of(int thread) { return thread >> __builtin_ctz(request.wave_size); }
inline int cluster_waves() { return wave_of(request.cluster_blocks * block_stride()); }

inline void copy_calls(int trace, uint64* calls);

// Abandons every fiber and returns to Python. Each launch sets up all state anew.
[[noreturn, gnu::cold, gnu::format(printf, 3, 4)]] inline void fault(const char* kind, Site site,
                                                                     const char* format, ...) {
  char detail[256], line[160] = "";
  __builtin_va_list values;
  __builtin_va_start(values, format);
  __builtin_vsnprintf(detail, sizeof detail, format, values);
  __builtin_va_end(values);
  if (site.file) __builtin_snprintf(line, sizeof line, " (%s:%d)", site.file, site.line);
  __builtin_snprintf(outcome.fault, sizeof outcome.fault, "%s in block %d, thread %d: %s%s", kind,
                     place.block, place.thread, detail, line);
  copy_calls(site.trace, outcome.calls);
  Fiber abandoned;
  abandoned.switch_to(caller);
  __builtin_unreachable();
}

// A growing array of plain data. It keeps its memory for later launches.
template <class T>
struct List {
  T* items;
  int size, capacity;

  void resize(int new_size) {
    if (new_size > capacity) [[unlikely]] {
      void* grown = new_size < 1 << 30 ? realloc(items, sizeof(T) * 2 * new_size) : nullptr;
      if (!grown) fault("out of memory", {}, "the host cannot hold the emulator's records");
      items = static_cast<T*>(grown);
      capacity = 2 * new_size;
    }
    size = new_size;
  }

  void assign_zeros(int new_size) {
    resize(new_size);
    __builtin_memset(items, 0, size * sizeof(T));
  }

  T& append() {
    resize(size + 1);
    return items[size - 1];
  }

  void drop_first(int count) {
    size -= count;
    __builtin_memmove(items, items + count, size * sizeof(T));
  }

  T& operator[](int index) { return items[index]; }
  T* begin() { return items; }
  T* end() { return items + size; }
};

constexpr int trace_bits = 19;

// Stores each distinct call stack of the launch once. They are numbered from 1.
class Traces {
 public:
  void reset() {
    chains.size = 0;
    for (int& bucket : buckets) bucket = 0;
  }

  int number_of(uint64 path, const Frame* frame) {
    int& bucket = buckets[path >> (64 - bucket_bits)];
    for (int number = bucket; number; number = chains[number - 1].next_in_bucket) {
      if (chains[number - 1].path == path) return number;
    }
    if (chains.size + 1 == 1 << trace_bits) return 0;
    Chain& chain = chains.append() = {path, bucket};
    for (int depth = 0; frame->caller && depth < max_calls; frame = frame->caller) {
      chain.calls[depth++] = frame->return_address;
    }
    return bucket = chains.size;
  }

  const uint64* calls_of(int number) { return chains[number - 1].calls; }

 private:
  static constexpr int bucket_bits = 12;

  struct Chain {
    uint64 path;
    int next_in_bucket;
    uint64 calls[max_calls];
  };

  List<Chain> chains;
  int buckets[1 << bucket_bits];
};

inline Traces traces;

inline void copy_calls(int trace, uint64* calls) {
  if (trace) __builtin_memcpy(calls, traces.calls_of(trace), max_calls * sizeof(uint64));
}

}  // namespace ckprof::emulator
