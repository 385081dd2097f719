// Checks a global access against its tensor, its offset's type and the live allocations.
#pragma once

#include "arch/emulator/sanitizer.hpp"

namespace ckprof::emulator {

class GlobalMemory {
 public:
  void reset() {
    for (Allocation& allocation : recent) allocation = {};
  }

  void* locate(Touch touch, const void* any_tensor, int64 offset, Form form, Site site) {
    const auto& tensor = *static_cast<const Global<char>*>(any_tensor);
    const int bytes = form.bytes, shift = __builtin_ctz(form.element_bytes);
    const int elements = (bytes + form.element_bytes - 1) >> shift;
    const uint64 base = reinterpret_cast<uint64>(tensor.data), address = base + (offset << shift);
    const auto refuse = [&](const char* kind, const char* remark) {
      if (request.sanitizes) sanitizer.report_unwritten();
      fault(kind, site, "%s %d bytes at address 0x%llx, element %lld of %lld%s",
            Sanitizer::verbs[int(touch)], bytes, address, offset, tensor.size, remark);
    };
    if (offset < 0 || offset > tensor.size - elements) refuse("global access out of bounds", "");
    if (form.offset_bytes < 8 && (offset << shift) + bytes > int64{1} << 31) {
      refuse("offset overflow", "; a 32-bit offset must stay under 2^31 bytes");
    }
    if (address & (bytes - 1)) refuse("misaligned global access", "");
    if (!is_allocated(base, address, address + bytes)) {
      refuse("global access out of bounds", ", which lies in no allocation");
    }
    if (request.sanitizes) sanitizer.touch_global(touch, address, bytes, offset, site);
    outcome.global_bytes += bytes;
    return reinterpret_cast<void*>(address);
  }

 private:
  bool is_allocated(uint64 base, uint64 start, uint64 end) {
    const auto holds = [&](Allocation it) { return it.start <= start && end <= it.end; };
    Allocation& guess = recent[base * 0x9e3779b97f4a7c15 >> 58];
    for (int i = 0; !holds(guess); ++i) {
      if (i == request.allocation_count) return false;
      guess = request.allocations[i];
    }
    return true;
  }

  Allocation recent[64];  // By a hash of the tensor's base.
};

inline GlobalMemory global_memory;

}  // namespace ckprof::emulator
