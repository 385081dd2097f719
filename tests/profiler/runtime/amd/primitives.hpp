// Uses every primitive of arch.hpp, and the config's matrix instruction.
#pragma once

#include "arch/arch.hpp"

namespace ckprof {

template <class Config>
DEVICE void multiply(const Global<float>& sums) {
  using Atom = typename Config::Atom;
  using T = typename Config::Element;
  Vector<T, Atom::m * Atom::k * Atom::a_repeat / Atom::wave_size> operand{};
  Vector<float, Atom::m * Atom::n / Atom::wave_size> sum{};
  operand.set(0, load_shared<T, 1>(thread_index() * 4).get(0));
  multiply_add(typename Atom::Instruction{}, operand, operand, sum);
  interleave<1, 1, 0>();
  atomic_add(sums, thread_index(), sum.get(0));
}

template <class Config>
DEVICE void primitives(const Config& config) {
  const int index = multiply_high(thread_index(), uniform(block_index() + block_count()));
  store_shared(index * 16, load_global<4>(config.sums, index, index > 1));
  set_priority<1>();
  commit_copies();
  wait_copies<0, 0>();
  block_sync();
  schedule_barrier();
  multiply<Config>(config.sums);
  const auto pair = load_global<2>(config.sums, int64{index} * 2, index > 2);
  const auto rounded = pack_floats<bf16>(pair.get(0), to_float(from_float<fp16>(pair.get(1))));
  store_global(config.rounded, index * 2, rounded, index > 3);
  atomic_max(config.sums, index, 7u);
}

}  // namespace ckprof
