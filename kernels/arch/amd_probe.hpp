// The kernel that hiprtc must build before it is given real ones. Compiling it also compiles every
// builtin that amd.hpp uses for the target.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

template <class Config>
DEVICE void probe(const Config&) {
  block_sync();
}

}  // namespace ckprof
