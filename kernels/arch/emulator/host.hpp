// The little that the runtime needs of the C library. No headers are used, so it builds on a
// machine without any; the loading process supplies the functions.
#pragma once

#include "arch/emulator/interface.hpp"

#pragma GCC visibility push(default)
extern "C" {
void* realloc(void* memory, __SIZE_TYPE__ bytes);
void* mmap(void* address, __SIZE_TYPE__ bytes, int protection, int flags, int file, long offset);
int mprotect(void* address, __SIZE_TYPE__ bytes, int protection);
}
#pragma GCC visibility pop

namespace ckprof::emulator {

// Compiles to a single move for each width that an access can have.
inline void move_bytes(void* destination, const void* source, int bytes) {
  switch (bytes) {
    case 1:
      __builtin_memcpy(destination, source, 1);
      break;
    case 2:
      __builtin_memcpy(destination, source, 2);
      break;
    case 4:
      __builtin_memcpy(destination, source, 4);
      break;
    case 8:
      __builtin_memcpy(destination, source, 8);
      break;
    default:
      __builtin_memcpy(destination, source, 16);
  }
}

// A seeded generator that gives the same numbers on every machine.
struct Random {
  uint64 state;

  uint32 below(uint32 bound) {
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 32) * bound >> 32;
  }

  void permutation(int* items, int count) {
    for (int i = 0; i < count; ++i) {
      const int other = below(i + 1);
      items[i] = items[other];
      items[other] = i;
    }
  }
};

}  // namespace ckprof::emulator
