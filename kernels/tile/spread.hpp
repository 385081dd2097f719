// Places memory instructions among matrix instructions by hand, for the `interleaved` scheduler.
#pragma once

#include "tile/unroll.hpp"

namespace ckprof {

// Calls product(i) for each of `products` matrix instructions, and slot(Constant<j>) for each of
// `slots` pieces of other work, which it spaces evenly among them. The first slot follows the first
// product. The compiler keeps this order, and only adds the waits that it needs.
template <int products, int slots, class Product, class Slot>
DEVICE void spread(Product product, Slot slot) {
  for_each_constant<slots>([&](auto constant) INLINE_LAMBDA {
    constexpr int j = decltype(constant)::value;
    constexpr int first = ceil_div(j * products, slots), end = ceil_div((j + 1) * products, slots);
    UNROLL for (int i = first; i < end; ++i) product(i);
    schedule_barrier();
    slot(constant);
    schedule_barrier();
  });
}

}  // namespace ckprof
