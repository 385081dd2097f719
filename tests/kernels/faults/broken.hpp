// A kernel that goes wrong in the way that `config.flaw` says. Tests find lines by their comments.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

DEVICE void fetch(const Global<float>& data, int index) {
  load_global<1>(data, index, true);  // fetch
}

DEVICE void put(int word) {
  store_shared(4 * word, Vector<float, 1>{});  // put
}

DEVICE void get(int word) {
  load_shared<float, 1>(4 * word);  // get
}

template <class Config>
DEVICE void broken(const Config& config) {
  const int thread = thread_index(), flaw = config.flaw;
  const auto& data = config.data;
  if (flaw == 1) fetch(data, thread + 65);  // past the tensor
  if (flaw == 2) put(thread + 193);         // past the block

  put(thread);                      // own word
  if (flaw == 5) get(thread ^ 32);  // too early
  block_sync();
  get(thread ^ 1);                                                // neighbour's word
  if (flaw == 3) get(64);                                         // unwritten
  if (flaw == 4) fetch(data, load_shared<int32, 1>(256).get(0));  // unwritten index
  if (flaw == 6) put(thread);                                     // overwrite

  const int byte = 256 + (flaw == 7 ? thread & ~1 : thread);
  if (flaw == 7 || flaw == 0) store_shared(byte, Vector<int8, 1>{});  // even byte
  copy_async<1>(512 + 4 * thread, data, 64, true);                    // copy
  commit_copies();
  if (flaw == 8) get(128 + thread);  // before the wait
  wait_copies<0, 1>();
  get(128 + thread);

  const bool is_first = block_index() == 0;
  store_global(data, thread, Vector<float, 1>{}, is_first);  // own element
  if (flaw != 9) block_sync();
  if (is_first) fetch(data, thread ^ 1);  // neighbour's element

  store_global(data, 127, Vector<float, 1>{}, flaw == 10 && is_first && !thread);  // clear
  if (!is_first || flaw == 0) atomic_add(data, 127, 1.0f);                         // add

  Vector<float, 4> registers;
  if (flaw == 11) registers.set(thread, 0);  // register
  if (flaw == 12 && thread < 9) {
    block_sync();  // one barrier
  } else {
    block_sync();  // another barrier
  }
}

}  // namespace ckprof
