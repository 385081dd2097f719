// The producer is the one thread that fills the ring by TMA. It runs ahead into the next work tile
// while the consumers store.
#pragma once

#include "hopper/ring.hpp"
#include "tile/tile_copy.hpp"

namespace ckprof {

template <class Config>
class Producer {
  using Stages = Ring<Config>;
  using A = typename Config::ATile;
  using B = typename Config::BTile;

 public:
  DEVICE explicit Producer(int rank) : rank_(rank) {}

  template <class WorkTile>
  DEVICE void feed(WorkTile work_tile) {
    NO_UNROLL for (int step = 0; step < work_tile.steps; ++step) {
      const bool new_a = !gathers_a<Config> && (!Stages::holds_a || work_tile.starts_a());
      Stages::empty(ring_.stage).wait(ring_.parity ^ 1);
      if (Stages::holds_a && new_a) claim_a_slot();
      Stages::full(ring_.stage).arrive_expecting(B::loaded_bytes + (new_a ? A::loaded_bytes : 0));
      if (new_a) {
        load<A, Config::cluster_n>(ring_.a_address(), [&](auto box, int row, int k) INLINE_LAMBDA {
          work_tile.load_a(box, row, k);
        });
      }
      load<B, Config::cluster_m>(ring_.b_address(), [&](auto box, int column, int k) INLINE_LAMBDA {
        work_tile.load_b(box, column, k);
      });
      work_tile.advance();
      ring_.advance();
      ++fed_;
    }
  }

  DEVICE void finish() { ring_.outlive_readers(); }

 private:
  // Loads one box for each panel. Blocks that share the operand each multicast some of its lines.
  template <class Operand, int sharers, class Load>
  DEVICE void load(int stage_address, Load load_box) const {
    using Tile = OperandTile<Config, Operand>;
    const int line = sharers == 1 ? 0 : rank_ * (Tile::lines / sharers);
    UNROLL for (int panel = 0; panel < Tile::panels; ++panel) {
      const int address = Operand::offset + panel * Tile::panel_bytes + line * Tile::line_bytes;
      const TmaLoad<sharers> box{stage_address + address, Stages::full(ring_.stage)};
      const int position = panel * Tile::panel_length;
      load_box(box, Operand::k_contiguous ? line : position,
               Operand::k_contiguous ? position : line);
    }
  }

  // Waits until the oldest slot of A is free. Its last reader is the step just before the first
  // step of the next oldest slot.
  DEVICE void claim_a_slot() {
    const int age = fed_ - first_steps_[0] + 1;
    if (age < Stages::stages) {
      const bool last_lap = age > ring_.stage;
      Stages::empty(ring_.stage - age + last_lap * Stages::stages).wait(ring_.parity ^ last_lap);
    }
    UNROLL for (int i = 1; i < tracked; ++i) first_steps_[i - 1] = first_steps_[i];
    first_steps_[tracked - 1] = fed_;
    ring_.next_a();
  }

  static constexpr int tracked = Config::a_slots - 1;

  const int rank_;
  Stages ring_;
  uint32 fed_ = 0;
  uint32 first_steps_[tracked] = {};  // The first step of each recent tile of A, oldest first.
};

}  // namespace ckprof
