// Hopper's wgmma. Each wave of a warpgroup computes its own 16 rows as late as the hardware may, at
// the wait that needs them. Until then, nobody may write the operands. Sums of 8-bit floats are
// kept in fp32, which is finer than the hardware.
#pragma once

#include "arch/emulator/matrix_unit.hpp"

namespace ckprof::emulator {

struct WgmmaCall {
  Wgmma product;
  void* sums;
};

class WgmmaUnit {
 public:
  void reset() {
    pending.size = open_group = 0;
    has_begun = false;
  }

  void begin() { has_begun = true; }
  void commit() { ++open_group; }

  void issue(Thread* wave) {
    Pending& issued = pending.append();
    issued = {operands_of<WgmmaCall>(*wave).product, wave->site, ordering.now, open_group};
    for (int lane = 0; lane < lanes; ++lane) {
      const WgmmaCall& call = operands_of<WgmmaCall>(wave[lane]);
      issued.sums[lane] = call.sums;
      if (call.product.a_registers) move_bytes(issued.a[lane], call.product.a_registers, 16);
    }
    validate(issued.product, wave->site);
    for_each_run(issued.product, [&](int address, bool, float*, int) {
      shared_memory().start_async_read(address, wave->site);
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
  static constexpr int lanes = 32, warpgroup_waves = 4, rows = 16, max_columns = 256;
  static constexpr int depth_bytes = 32;

  struct Pending {
    Wgmma product;
    Site site;
    Mark issued;
    int group;
    void* sums[lanes];
    uint8 a[lanes][16];  // A, if it comes from registers.
  };

  static int wave_in_warpgroup() { return place.thread / lanes % warpgroup_waves; }

  void validate(const Wgmma& product, Site site) const {
    const char* name = product.element_bytes == 1   ? "wgmma_64xNx32"
                       : product.element_bytes == 2 ? "wgmma_64xNx16"
                                                    : "wgmma_64xNx8_tf32";
    require_offered(name, site);
    if ((place.thread / lanes / warpgroup_waves + 1) * warpgroup_waves * lanes > request.threads) {
      fault("missing lanes", site, "%s needs a whole group of %d waves", name, warpgroup_waves);
    }
    if (!has_begun) fault("missing fence", site, "%s comes before begin_group_products", name);
    for (const SharedMatrix& matrix :
         (SharedMatrix[]){product.a_registers ? product.b : product.a, product.b}) {
      const int line = matrix.line_bytes;
      if (line == 32 || line == 64 || line == 128) continue;
      fault("unsupported instruction", site, "%s has no swizzle for lines of %d bytes", name, line);
    }
  }

  static int address_of(const SharedMatrix& matrix, int line, int byte) {
    const int width = matrix.line_bytes;
    return swizzled(
        matrix.address + byte / width * matrix.panel_bytes + line * width + byte % width, width);
  }

  // Calls `visit(address, is_a, destination, stride)` for each 16 bytes that this wave needs.
  template <class Visit>
  static void for_each_run(const Wgmma& product, Visit visit) {
    const int size = product.element_bytes, run = 16 / size, depth = depth_bytes / size;
    const auto visit_operand = [&](const SharedMatrix& matrix, bool k_contiguous, int first,
                                   int count, float* values, int outer_stride, int k_stride) {
      for (int outer = 0; outer < count; outer += k_contiguous ? 1 : run) {
        for (int k = 0; k < depth; k += k_contiguous ? run : 1) {
          visit(k_contiguous ? address_of(matrix, first + outer, k * size)
                             : address_of(matrix, k, (first + outer) * size),
                values == a, values + outer * outer_stride + k * k_stride,
                k_contiguous ? k_stride : outer_stride);
        }
      }
    };
    if (!product.a_registers) {
      visit_operand(product.a, product.a_k_contiguous, wave_in_warpgroup() * rows, rows, a, depth,
                    1);
    }
    visit_operand(product.b, product.b_k_contiguous, 0, product.columns, b, 1, product.columns);
  }

  static void decode(Format format, const void* source, int bytes, float* values, int stride) {
    with_conversion(format, true, [&]<class Stored>(auto value_of) {
      for (int i = 0; i < bytes / int{sizeof(Stored)}; ++i) {
        values[i * stride] = value_of(static_cast<const Stored*>(source)[i]);
      }
    });
  }

  // As for mma.sync, a lane's four words of A lie in rows l/4 and l/4 + 8 of each half of k.
  static void decode_registers(const Pending& issued) {
    const int size = issued.product.element_bytes;
    for (int lane = 0; lane < lanes; ++lane) {
      for (int word = 0; word < 4; ++word) {
        const int row = lane / 4 + word % 2 * 8, byte = lane % 4 * 4 + word / 2 * 16;
        decode(issued.product.a_format, issued.a[lane] + 4 * word, 4,
               a + (row * depth_bytes + byte) / size, 1);
      }
    }
  }

  // The accumulator has the layout of mma.sync's, one 16 by 8 block after another.
  static void complete(const Pending& issued) {
    const Wgmma& product = issued.product;
    const int columns = product.columns, depth = depth_bytes / product.element_bytes;
    if (product.a_registers) decode_registers(issued);
    for_each_run(product, [&](int address, bool is_a, float* values, int stride) {
      const void* run = shared_memory().finish_async_read(address, issued.issued,
                                                          "product in flight", issued.site);
      decode(is_a ? product.a_format : product.b_format, run, 16, values, stride);
    });
    const auto for_each_sum = [&]<class Sum>(auto visit) {
      for (int lane = 0; lane < lanes; ++lane) {
        for (int item = 0; item < columns / 2; ++item) {
          const auto [row, column] = mma::c(lane, item % 4);
          visit(static_cast<Sum*>(issued.sums[lane])[item],
                c[row * columns + item / 4 * 8 + column]);
        }
      }
    };
    // One instruction's sum of int8 products is exact in fp32. Only the running total is not.
    const bool integers = product.a_format == Format::int8, adds = product.adds;
    for_each_sum.operator()<float>(
        [&](float& in_lane, float& in_matrix) { in_matrix = adds && !integers ? in_lane : 0; });
    accumulate(c, a, b, rows, columns, depth);
    if (integers) {
      for_each_sum.operator()<int32>(
          [&](int32& in_lane, float sum) { in_lane = (adds ? in_lane : 0) + int32(sum); });
    } else {
      for_each_sum.operator()<float>([](float& in_lane, float sum) { in_lane = sum; });
    }

    // The warpgroup reads B once, and the swizzles leave no bank conflicts.
    const int bytes = (rows * !product.a_registers + columns / warpgroup_waves) * depth_bytes;
    outcome.shared_bytes += bytes;
    outcome.shared_cycles += bytes / (request.shared_banks * 4);
    outcome.matrix_flop += 2 * rows * columns * depth;
  }

  List<Pending> pending;  // Oldest first.
  int open_group;
  bool has_begun;
  alignas(32) static inline float a[rows * depth_bytes], b[depth_bytes * max_columns],
      c[rows * max_columns];
};

inline WgmmaUnit wgmma_units[max_cluster_threads / 32];  // One for each wave.

inline WgmmaUnit& wgmma_unit() { return wgmma_units[wave_of(cluster_thread())]; }

void publish_to_group_unit() { shared_memory().publish(); }

void begin_group_products(Site site) {
  static constexpr Stop stop = {"begin_group_products", [](Thread*) { wgmma_unit().begin(); }};
  stop_at(stop, site);
}

void group_multiply_add(const Wgmma& product, void* sums, Site site) {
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
