// Hopper's wgmma. Each wave of a warpgroup computes its own 16 rows as late as the hardware may, at
// the wait that needs them. Until then, nobody may write the operands.
#pragma once

#include "arch/emulator/matrix_unit.hpp"

namespace ckprof::emulator {

struct WgmmaCall {
  Wgmma product;
  float* sums;
};

class WgmmaUnit {
 public:
  static constexpr const char* name = "wgmma_64xNx16";

  void reset() {
    pending.size = open_group = 0;
    has_begun = false;
  }

  void begin() { has_begun = true; }
  void commit() { ++open_group; }

  void issue(Thread* wave) {
    Pending& issued = pending.append();
    issued = {operands_of<WgmmaCall>(*wave).product, wave->site, shared_memory.interval(),
              open_group};
    for (int lane = 0; lane < lanes; ++lane) {
      issued.sums[lane] = operands_of<WgmmaCall>(wave[lane]).sums;
    }
    validate(issued.product, wave->site);
    for_each_run(issued.product, [&](int address, float*, int) {
      shared_memory.require_published(address, wave->site);
    });
  }

  void wait(int groups_left) {
    int done = 0;
    for (; done < pending.size && pending[done].group < open_group - groups_left; ++done) {
      complete(pending[done]);
    }
    pending.drop_first(done);
  }

 private:
  static constexpr int lanes = 32, warpgroup_waves = 4, rows = 16, depth = 16, max_columns = 256;

  struct Pending {
    Wgmma product;
    Site site;
    SharedMemory::Mark issued;
    int group;
    float* sums[lanes];
  };

  static int wave_in_warpgroup() { return place.thread / lanes % warpgroup_waves; }

  void validate(const Wgmma& product, Site site) const {
    require_offered(name, site);
    if ((place.thread / lanes / warpgroup_waves + 1) * warpgroup_waves * lanes > request.threads) {
      fault("missing lanes", site, "%s needs a whole group of %d waves", name, warpgroup_waves);
    }
    if (!has_begun) fault("missing fence", site, "%s comes before begin_group_products", name);
    for (const SharedMatrix& matrix : (SharedMatrix[]){product.a, product.b}) {
      const int line = matrix.line_bytes;
      if (line == 32 || line == 64 || line == 128) continue;
      fault("unsupported instruction", site, "%s has no swizzle for lines of %d bytes", name, line);
    }
  }

  // wgmma reads 16 bytes at a time, and XORs address bits 7 and up into bits 4 and up.
  static int address_of(const SharedMatrix& matrix, int line, int position) {
    const int width = matrix.line_bytes, byte = position * 2;
    const int address =
        matrix.address + byte / width * matrix.panel_bytes + line * width + byte % width;
    return address ^ (address >> 7 & (width / 16 - 1)) << 4;
  }

  // Calls `visit(address, destination, stride)` for each run of 8 elements that this wave needs.
  template <class Visit>
  static void for_each_run(const Wgmma& product, Visit visit) {
    const auto visit_operand = [&](const SharedMatrix& matrix, bool k_contiguous, int first,
                                   int count, float* values, int outer_stride, int k_stride) {
      for (int outer = 0; outer < count; outer += k_contiguous ? 1 : 8) {
        for (int k = 0; k < depth; k += k_contiguous ? 8 : 1) {
          visit(k_contiguous ? address_of(matrix, first + outer, k)
                             : address_of(matrix, k, first + outer),
                values + outer * outer_stride + k * k_stride,
                k_contiguous ? k_stride : outer_stride);
        }
      }
    };
    visit_operand(product.a, product.a_k_contiguous, wave_in_warpgroup() * rows, rows, a, depth, 1);
    visit_operand(product.b, product.b_k_contiguous, 0, product.columns, b, 1, product.columns);
  }

  // The accumulator has the layout of mma.sync's, one 16 by 8 block after another.
  static void complete(const Pending& issued) {
    const Wgmma& product = issued.product;
    const int columns = product.columns;
    for_each_run(product, [&](int address, float* values, int stride) {
      const auto halves = static_cast<const uint16*>(
          shared_memory.read_since(issued.issued, address, 16, several, issued.site));
      for (int i = 0; i < 8; ++i) {
        values[i * stride] =
            product.format == Format::fp16 ? fp16_values[halves[i]] : bf16_value(halves[i]);
      }
    });
    const auto for_each_sum = [&](auto visit) {
      for (int lane = 0; lane < lanes; ++lane) {
        for (int item = 0; item < columns / 2; ++item) {
          const auto [row, column] = mma::c(lane, item % 4);
          visit(issued.sums[lane][item], c[row * columns + item / 4 * 8 + column]);
        }
      }
    };
    for_each_sum([](float& in_lane, float& in_matrix) { in_matrix = in_lane; });
    accumulate(c, a, b, rows, columns, depth);
    for_each_sum([](float& in_lane, float& in_matrix) { in_lane = in_matrix; });

    // The warpgroup reads B once, and the swizzles leave no bank conflicts.
    const int bytes = (rows + columns / warpgroup_waves) * depth * 2;
    outcome.shared_bytes += bytes;
    outcome.shared_cycles += bytes / (request.shared_banks * 4);
    outcome.matrix_flop += 2 * rows * columns * depth;
  }

  List<Pending> pending;  // Oldest first.
  int open_group;
  bool has_begun;
  alignas(32) static inline float a[rows * depth], b[depth * max_columns], c[rows * max_columns];
};

inline WgmmaUnit wgmma_units[max_threads / 32];  // One for each wave.

inline WgmmaUnit& wgmma_unit() { return wgmma_units[place.thread / 32]; }

void publish_to_group_unit() { shared_memory.publish(); }

void begin_group_products(Site site) {
  static constexpr Stop stop = {"begin_group_products", [](Thread*) { wgmma_unit().begin(); }};
  stop_at(stop, site);
}

void group_multiply_add(const Wgmma& product, float* sums, Site site) {
  static constexpr Stop stop = {"group_multiply_add",
                                [](Thread* wave) { wgmma_unit().issue(wave); }};
  const WgmmaCall call = {product, sums};
  stop_at(stop, site, &call);
}

void commit_group_products(Site site) {
  static constexpr Stop stop = {"commit_group_products", [](Thread*) { wgmma_unit().commit(); }};
  stop_at(stop, site);
}

void wait_group_products(int pending, Site site) {
  static constexpr Stop stop = {"wait_group_products",
                                [](Thread* wave) { wgmma_unit().wait(operands_of<int>(*wave)); }};
  stop_at(stop, site, &pending);
}

}  // namespace ckprof::emulator
