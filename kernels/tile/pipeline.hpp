// The software pipeline of every portable main loop. It keeps a loader's loads ahead of the
// consumer that uses them. tile/concepts.hpp describes both.
#pragma once

#include "tile/concepts.hpp"

namespace ckprof {

namespace pipeline {
struct prefetch {};       // One stage; the next step waits in registers.
struct double_buffer {};  // The same with two stages, which saves one barrier per step.
struct async {};          // Several stages, filled without passing through registers.
}  // namespace pipeline

template <class Config>
inline constexpr bool is_async = is_same<typename Config::Pipeline, pipeline::async>;

template <class Config, IsLoader Loader, int lag = 0>
class Pipeline {
 public:
  // The first loads start here, so that whatever comes before `run` hides their latency.
  DEVICE Pipeline(Loader& loader, int steps) : loader_(loader), steps_(steps) {
    UNROLL for (int step = 0; step < ahead; ++step) fetch(step, step);
  }

  // Other waves may still be reading shared memory when this returns.
  template <IsConsumer Consumer>
  DEVICE void run(Consumer& consumer) {
    int stage = 0, refilled = ahead % stages;
    NO_UNROLL for (int step = 0; step < steps_; ++step) {
      if constexpr (is_async<Config>) {
        wait_copies<ahead - 1, Loader::copies>();
      } else {
        if constexpr (stages == 1) block_sync();
        loader_.store_to_shared(stage);
      }
      consumer.publish();
      // After this barrier every wave sees this step, and none still reads the stage that is
      // written next.
      block_sync();
      consumer.start(stage);
      fetch(step + ahead, refilled);
      consumer.finish(stage);
      stage = next(stage);
      refilled = next(refilled);
    }
  }

 private:
  static constexpr int stages = Config::stages;
  static constexpr int ahead = is_async<Config> ? stages - 1 - lag : 1;
  static_assert(ahead > 0 && (is_async<Config> || lag == 0));
  static_assert(stages * Config::stage_bytes <= Config::shared_bytes);

  static DEVICE int next(int stage) { return stage + 1 == stages ? 0 : stage + 1; }

  DEVICE void fetch(int step, int stage) {
    if (step < steps_) {
      loader_.fetch(stage);
    } else if constexpr (is_async<Config> && Target::counts_copies) {
      // From here on there are fewer copies in flight than `run` assumes.
      wait_copies<0, 0>();
    }
    // An empty group is committed too, because `wait_copies` counts groups even in the last steps.
    if constexpr (is_async<Config>) commit_copies();
  }

  Loader& loader_;
  const int steps_;
};

}  // namespace ckprof
