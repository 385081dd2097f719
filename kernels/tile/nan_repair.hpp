// Keeps infinities and NaNs where they belong, in kernels that multiply real values by zeros which
// the operation's definition does not have.
//
// Such a product is either zero or NaN, so a sum that is not NaN is right. A block therefore stores
// its results as usual, and votes on whether any sum was not finite. Only if one was does it read
// its results back, and compute each NaN again from the terms of the definition alone. The
// accumulators are no longer in use by then, so this slow path needs no registers of its own. It
// stops at the first term that makes the sum NaN again, which keeps a tensor full of NaNs cheap.
#pragma once

#include "tile/accumulator.hpp"

namespace ckprof {

DEVICE bool is_nan(float value) { return value != value; }

// Detects infinities and NaNs, with one multiply-add for every two values. It also reports values
// so large that their product overflows, which only costs a needless pass over the results.
class NonFiniteDetector {
 public:
  DEVICE bool saw_non_finite() const { return is_nan(total_ - total_); }

  template <int N>
  DEVICE void see(const Vector<float, N>& values) {
    UNROLL for (int i = 0; i < N; i += 2) {
      total_ += values.get(i) * values.get(smaller(i + 1, N - 1));
    }
  }

  // A non-finite operand of a matrix instruction makes a whole row or column of results non-finite.
  // So a lane needs to check only the diagonal of its accumulator.
  template <class Layout>
  DEVICE void see_sums(const typename Layout::Sums& sums) {
    constexpr int rows = Layout::rows_per_lane, columns = Layout::columns_per_lane;
    Vector<float, larger(rows, columns)> diagonal;
    UNROLL for (int i = 0; i < diagonal.size; ++i) {
      diagonal.set(i, sums.get(i % rows * columns + i % columns));
    }
    see(diagonal);
  }

 private:
  float total_ = 0;
};

template <class Config>
DEVICE bool has_non_finite(const Accumulator<Config>& accumulator) {
  NonFiniteDetector detector;
  UNROLL for (const auto& row_block : accumulator.sums) {
    UNROLL for (const auto& sums : row_block) {
      detector.see_sums<typename Accumulator<Config>::Layout>(sums);
    }
  }
  return detector.saw_non_finite();
}

// A block's vote, in a word of shared memory. A barrier must lie between `clear` and `cast`.
struct Vote {
  int address;

  DEVICE void clear() const {
    if (thread_index() == 0) store_shared(address, Vector<int32, 1>{});
  }
  DEVICE void cast(bool condition) const {
    if (condition) increment_shared(address);
  }
  // Every thread of the block must call this.
  DEVICE bool has_any() const {
    block_sync();
    return uniform(load_shared<int32, 1>(address).get(0)) != 0;
  }
};

#if !defined(CKPROF_HAS_BLOCK_VOTE)
// Returns whether any thread's condition holds. It overwrites the first word of shared memory.
DEVICE bool in_any_thread(bool condition) {
  const Vote vote{0};
  block_sync();
  vote.clear();
  block_sync();
  vote.cast(condition);
  return vote.has_any();
}
#endif

// Waits until the block's threads can read each other's results, and then spreads the calls
// visit(0) to visit(count - 1) over them.
template <class Config, class Visit>
DEVICE void revisit_results(int count, Visit visit) {
  block_sync_global();
  NO_UNROLL for (int index = thread_index(); index < count; index += Config::threads) visit(index);
}

template <class T, class Offset>
DEVICE float load_float(const Global<T>& tensor, Offset offset, bool valid) {
  return to_float(load_global<1>(tensor, offset, valid).get(0));
}

// A product with an invalid factor is absent from the sum, whatever the other factor is.
template <class T, class Offset>
DEVICE float product_if_valid(const Global<T>& a, const PredicatedOffset<Offset>& in_a,
                              const Global<T>& b, const PredicatedOffset<Offset>& in_b) {
  const bool valid = in_a.valid & in_b.valid;
  return load_float(a, in_a.offset, valid) * load_float(b, in_b.offset, valid);
}

}  // namespace ckprof
