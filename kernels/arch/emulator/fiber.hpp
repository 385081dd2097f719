// Fibers: stacks that take turns on one host thread. A switch saves only the registers that a call
// must preserve, which makes it many times cheaper than the C library's `swapcontext`.
#pragma once

#include "arch/emulator/host.hpp"

// Saves the caller's stack pointer in `*from` and resumes the fiber that was saved as `to`.
extern "C" __attribute__((visibility("hidden"))) void ckprof_switch_fiber(void** from, void* to);

namespace ckprof::emulator {

#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .p2align 4
ckprof_switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");
// The first frame holds six registers, the address to resume at, and the return address that a call
// would have pushed.
constexpr int first_frame_words = 8, resume_word = 6;
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .p2align 4
ckprof_switch_fiber:
  stp x29, x30, [sp, #-160]!
  stp x19, x20, [sp, #16];  stp x21, x22, [sp, #32];  stp x23, x24, [sp, #48]
  stp x25, x26, [sp, #64];  stp x27, x28, [sp, #80]
  stp d8, d9, [sp, #96];    stp d10, d11, [sp, #112]
  stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp, #16];  ldp x21, x22, [sp, #32];  ldp x23, x24, [sp, #48]
  ldp x25, x26, [sp, #64];  ldp x27, x28, [sp, #80]
  ldp d8, d9, [sp, #96];    ldp d10, d11, [sp, #112]
  ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
  ldp x29, x30, [sp], #160
  ret
  .popsection
)");
constexpr int first_frame_words = 20, resume_word = 1;
#else
#error "The emulator runs on x86-64 and AArch64."
#endif

class Fiber {
 public:
  // Maps the stack, once. Only the pages that get used cost memory.
  bool reserve(int index) {
    constexpr int read_write = 3, private_anonymous_unreserved = 0x4022;
    constexpr int stack_bytes = 1 << 20, guard_bytes = 1 << 16;
    if (top) return true;
    void* stack = mmap(nullptr, stack_bytes, read_write, private_anonymous_unreserved, -1, 0);
    if (stack == reinterpret_cast<void*>(-1)) return false;
    mprotect(stack, guard_bytes, 0);
    // Equally aligned stacks would all compete for the same few sets of the host's caches.
    top = static_cast<char*>(stack) + stack_bytes - index * 576 % 32768;
    return true;
  }

  // The next switch to this fiber calls `entry`, which must not return.
  void restart(void (*entry)()) {
    void** frame = reinterpret_cast<void**>(top) - first_frame_words;
    __builtin_memset(frame, 0, first_frame_words * sizeof(void*));
    frame[resume_word] = reinterpret_cast<void*>(entry);
    saved = frame;
  }

  void switch_to(Fiber& next) { ckprof_switch_fiber(&saved, next.saved); }

 private:
  void* saved;
  char* top;
};

// A stack frame. A fiber's first frame has no caller, which ends a backtrace.
struct Frame {
  const Frame* caller;
  uint64 return_address;
};

// A hash of the calls that led here.
__attribute__((always_inline)) inline uint64 call_path() {
  uint64 hash = 0;
  auto frame = static_cast<const Frame*>(__builtin_frame_address(0));
  for (; frame->caller; frame = frame->caller) {
    hash = (hash + frame->return_address) * 0x9e3779b97f4a7c15;
  }
  return hash;
}

}  // namespace ckprof::emulator
