// The contracts between the shared main loops and the parts that an operation supplies. The
// contract of a work tile on the Hopper schedule is in hopper/work_tile.hpp.
#pragma once

#include "tile/index.hpp"

namespace ckprof {

template <class T>
concept IsPredicatedOffset = requires(T place) {
  place.offset + 1;
  bool{place.valid};
};

// A K iterator is a position along the reduction. `advance()` moves it to the next step of the main
// loop. Its other members are a matter between the iterator and the views that read it.
template <class T>
concept IsKIterator = requires(T iterator) { iterator.advance(); };

// The part of an operand view that does not depend on the K iterator.
template <class T>
concept HasCursors = requires(const T& view, int outer, int k) {
  view.tensor.data;
  bool{T::k_contiguous};
  typename T::Cursor;
  view.cursor(outer, k);
};

// An operand view finds the elements of a tile of A or B in its `tensor`. `outer` is a row of A or
// a column of B, and `k_contiguous` says whether neighbours in memory differ in k or in `outer`.
//
// It works in two stages, so that the main loop repeats as little arithmetic as possible. A thread
// calls `cursor(outer, k)` once for each vector that it loads. In every step, `at(cursor,
// iterator)` turns that cursor into an offset.
template <class T, class KIterator>
concept IsOperandView =
    HasCursors<T> && requires(const T& view, const T::Cursor& cursor, const KIterator& iterator) {
      { view.at(cursor, iterator) } -> IsPredicatedOffset;
    };

// A result view finds a tile of C, or of a tensor that the epilogue reads. `row(index)` is the
// offset of the tile's first column in that row, and `columns` is how many of its columns exist.
template <class T>
concept IsResultView = requires(const T& view, int index) {
  view.tensor.data;
  { view.row(index) } -> IsPredicatedOffset;
  view.columns > 0;
};

// A writer takes results from the epilogue. `row` and `column` count from the tile's corner, and
// `values` is a Vector of neighbouring columns.
template <class T, class Values>
concept IsWriter = requires(const T& write, int row, int column, const Values& values) {
  write(row, column, values);
};

// A writer that reads memory may also offer `fetch<count>(row, column)`, and take the result as a
// fourth argument. A compiler cannot move a load above a store that may alias it, so the epilogue
// issues several fetches before it writes. This affects only speed.
template <class T, class Values>
concept IsFetchingWriter =
    IsWriter<T, Values> && requires(const T& write, int row, int column, const Values& values) {
      write(row, column, values, write.template fetch<Values::size>(row, column));
    };

// A pipeline's loader brings in the operands of one step after another.
template <class T>
concept IsLoader = requires(T& loader, int stage) {
  // Starts the loads of the next step. They go to registers or, in the async pipeline, straight to
  // this stage of shared memory.
  loader.fetch(stage);
  // Moves the fetched registers to the stage. The async pipeline does not call it.
  loader.store_to_shared(stage);
  // The number of copy instructions that one fetch issues.
  int{T::copies};
};

// A pipeline's consumer computes on one stage after another.
template <class T>
concept IsConsumer = requires(T& consumer, int stage) {
  // Comes before the step's barrier, and makes this thread's writes to shared memory visible to
  // whatever reads them after it.
  consumer.publish();
  // Comes before the next fetch, and may leave asynchronous work running.
  consumer.start(stage);
  // Comes after that fetch. When it returns, only the consumer's last `lag` steps may still be
  // reading their stages, where `lag` is the pipeline's template argument.
  consumer.finish(stage);
};

}  // namespace ckprof
