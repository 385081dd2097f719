// Lets ckprof ask a CK Tile kernel's own host code for its arguments, its grid and its support.
// It needs no HIP runtime and no GPU. Include it before the headers of CK's operations.
#pragma once

#include <cstring>
#include <source_location>
#include <sstream>
#include <vector>

#include "ck_tile/core.hpp"

#ifndef __HIP_DEVICE_COMPILE__
namespace ckprof {

// `_Answer` in profiler/runtime/compilers/languages/ck_tile.py has the same layout.
struct Answer {
  const char* refusal;
  const void* arguments;  // It stays null if the kernel does not support the problem.
  unsigned size_bytes, alignment;
  dim3 grid, block;
};

inline Answer answer;

inline void refuse(const char* reason) {
  if (!answer.refusal) answer.refusal = reason;
}

template <class Arguments>
void launch(const Arguments& arguments, dim3 grid, dim3 block) {
  static char kept[sizeof(Arguments)];
  std::memcpy(kept, &arguments, sizeof kept);
  answer = {nullptr, kept, sizeof kept, alignof(Arguments), grid, block};
}

template <int size>
std::vector<int> list(const int (&values)[size]) {
  return {values, values + size};
}

}  // namespace ckprof

// CK prints why it refuses a problem, and in places only if its logging is on. These overloads keep
// the reason instead, and turn the logging on in the support check alone.
namespace ck_tile {

template <size_t length>
void CK_TILE_ERROR(const char (&reason)[length]) {
  ckprof::refuse(reason);
}

__forceinline__ bool EnvIsEnabled(env::CK_TILE_LOGGING,
                                  std::source_location caller = std::source_location::current()) {
  return __builtin_strstr(caller.function_name(), "IsSupportedArgument");
}

}  // namespace ck_tile

// CK asks the device for its generation, to learn the size of a wave.
extern "C" hipError_t hipGetDevice(int* index) {
  *index = 0;
  return hipSuccess;
}

extern "C" hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
  std::strcpy(properties->gcnArchName, CKPROF_ARCH);
  properties->major = 9;
  return hipSuccess;
}
#endif
