// The matrix instructions, carried out once all lanes of a wave have reached them.
#pragma once

#include "arch/emulator/lane_maps.hpp"
#include "arch/emulator/numbers.hpp"
#include "arch/emulator/scheduler.hpp"
#include "arch/emulator/sums.hpp"

namespace ckprof::emulator {

constexpr int max_matrix_size = 32 * 32;

struct Fragments {
  const void *a, *b;
  void* c;
};

// A lane map as offsets into a row-major matrix, lane after lane.
struct Layout {
  int items;
  uint16 offsets[max_matrix_size];

  void tabulate(LaneMap map, int columns, int elements) {
    items = elements / request.wave_size;
    for (int i = 0; i < elements; ++i) {
      const Position position = map(i / items, i % items);
      offsets[i] = position.row * columns + position.column;
    }
  }

  // Calls `visit(lane, item, offset)` for every element of every lane.
  template <class Visit>
  void for_each(Visit visit) const {
    const uint16* offset = offsets;
    for (int lane = 0, lanes = request.wave_size, count = items; lane < lanes; ++lane) {
      for (int item = 0; item < count; ++item) visit(lane, item, *offset++);
    }
  }
};

inline void require_offered(const char* name, Site site) {
  for (const char* const* offered = request.instructions; *offered; ++offered) {
    if (!__builtin_strcmp(*offered, name)) return;
  }
  fault("unsupported instruction", site, "%s has no %s", request.target, name);
}

// Calls `convert<Stored>(value_of)`, where `value_of` turns a `Stored` operand into a float.
template <class Convert>
void with_conversion(Format format, bool is_tf32, Convert convert) {
  const auto by_to_float = [&]<class Stored>() {
    convert.template operator()<Stored>([](Stored value) { return to_float(value); });
  };
  if (format == Format::fp16) {
    convert.template operator()<uint16>([](uint16 bits) { return fp16_values[bits]; });
  } else if (format == Format::bf16) {
    convert.template operator()<uint16>([](uint16 bits) { return bf16_value(bits); });
  } else if (format == Format::int8) {
    by_to_float.template operator()<int8>();
  } else if (format == Format::fp8) {
    by_to_float.template operator()<fp8>();
  } else if (format == Format::fp8_fnuz) {
    by_to_float.template operator()<fp8_fnuz>();
  } else if (format == Format::bf8) {
    by_to_float.template operator()<bf8>();
  } else if (format == Format::bf8_fnuz) {
    by_to_float.template operator()<bf8_fnuz>();
  } else if (is_tf32) {
    convert.template operator()<float>([](float value) { return truncate_to_tf32(value); });
  } else {
    convert.template operator()<float>([](float value) { return value; });
  }
}

class MatrixUnit {
 public:
  void reset() {
    opcode = nullptr;
    flushes_subnormals = false;
    for (const char* target : flushing_targets) {
      flushes_subnormals |= !__builtin_strcmp(target, request.target);
    }
  }

  void perform(Thread* wave) {
    if (wave->variant != opcode) decode(static_cast<const Opcode*>(wave->variant), wave->site);
    if (instruction->repeats == 2) {
      require_repeated(wave, &Fragments::a, "A");
      require_repeated(wave, &Fragments::b, "B");
    }
    const int m = instruction->m, n = instruction->n, k = instruction->k;
    outcome.matrix_flop += 2 * m * n * k;
    if (opcode->format == Format::fp64) return perform_doubles(wave, n, k);
    // One instruction's sum of int8 products is exact in fp32. Only the running total is not.
    const bool integers = opcode->format == Format::int8;
    const auto floats = [&](int lane) { return sums_of<float>(wave[lane]); };
    gather(a, a_layout, wave, &Fragments::a);
    gather(b, b_layout, wave, &Fragments::b);
    c_layout.for_each(
        [&](int lane, int item, int at) { c[at] = integers ? 0 : floats(lane)[item]; });
    add_products(m, n, k);
    c_layout.for_each([&](int lane, int item, int at) {
      if (integers) {
        sums_of<int32>(wave[lane])[item] += static_cast<int32>(c[at]);
      } else {
        floats(lane)[item] = c[at];
      }
    });
  }

 private:
  using Operand = const void* Fragments::*;

  template <class Sum>
  static Sum* sums_of(Thread& thread) {
    return static_cast<Sum*>(operands_of<Fragments>(thread).c);
  }

  void add_products(int m, int n, int k) {
    const bool is_fp16 = opcode->format == Format::fp16, is_bf16 = opcode->format == Format::bf16;
    const bool is_dot2 = instruction->products == Products::dot2;
    const float smallest_normal = is_fp16 ? 0x1p-14f : 0x1p-126f;
    const bool flushes = (flushes_subnormals && (is_fp16 || is_bf16)) || (is_dot2 && is_bf16);
    if (flushes) {
      flush(a, m * k, smallest_normal);
      flush(b, k * n, smallest_normal);
    }
    if (instruction->products == Products::bf16x3) {
      split(a, a_low, m * k);
      split(b, b_low, k * n);
      accumulate(c, a_low, b, m, n, k);
      accumulate(c, a, b_low, m, n, k);
    }
    if (is_dot2) {
      dot2::accumulate(c, a, b, smallest_normal);
    } else {
      accumulate(c, a, b, m, n, k);
    }
    if (flushes) flush(c, m * n, 0x1p-126f);
  }

  void perform_doubles(Thread* wave, int n, int depth) const {
    double left[16 * 8], right[16 * 8];
    const auto collect = [&](double* matrix, const Layout& layout, Operand operand) {
      layout.for_each([&](int lane, int item, int at) {
        matrix[at] = static_cast<const double*>(operands_of<Fragments>(wave[lane]).*operand)[item];
      });
    };
    collect(left, a_layout, &Fragments::a);
    collect(right, b_layout, &Fragments::b);
    c_layout.for_each([&](int lane, int item, int at) {
      double& sum = sums_of<double>(wave[lane])[item];
      for (int k = 0; k < depth; ++k) sum += left[at / n * depth + k] * right[k * n + at % n];
    });
  }

  void decode(const Opcode* wanted, Site site) {
    require_offered(wanted->name, site);
    for (const Instruction& known : instructions) {
      if (!__builtin_strcmp(known.name, wanted->name)) instruction = &known;
    }
    const int m = instruction->m, n = instruction->n, k = instruction->k;
    a_layout.tabulate(instruction->a, k, m * k * instruction->repeats);
    b_layout.tabulate(instruction->b, n, k * n * instruction->repeats);
    c_layout.tabulate(instruction->c, n, m * n);
    opcode = wanted;
  }

  void require_repeated(Thread* wave, Operand operand, const char* name) const {
    const auto vector = [&](int lane) { return operands_of<Fragments>(wave[lane]).*operand; };
    const int bytes = opcode->format == Format::int8 ? 16 : 32;
    for (int lane = 16; lane < 32; ++lane) {
      if (!__builtin_memcmp(vector(lane), vector(lane - 16), bytes)) continue;
      place.thread += lane;
      fault("operand not repeated", wave->site, "%s needs lane %d to hold the same %s as lane %d",
            instruction->name, lane, name, lane - 16);
    }
  }

  void gather(float* matrix, const Layout& layout, Thread* wave, Operand operand) const {
    const auto convert = [&]<class Stored>(auto value_of) {
      layout.for_each([&](int lane, int item, int at) {
        const void* vector = operands_of<Fragments>(wave[lane]).*operand;
        matrix[at] = value_of(static_cast<const Stored*>(vector)[item]);
      });
    };
    with_conversion(opcode->format, instruction->products == Products::tf32, convert);
  }

  // Leaves the high parts in `values`.
  static void split(float* values, float* low_parts, int count) {
    for (int i = 0; i < count; ++i) {
      const float high = bf16_value(round_to_bf16(high_part_before_rounding(values[i])));
      low_parts[i] = bf16_value(round_to_bf16(values[i] - high));
      values[i] = high;
    }
  }

  bool flushes_subnormals;
  const Opcode* opcode;
  const Instruction* instruction;
  Layout a_layout, b_layout, c_layout;
  alignas(32) float a[max_matrix_size], b[max_matrix_size], c[max_matrix_size];
  alignas(32) float a_low[max_matrix_size], b_low[max_matrix_size];
};

inline MatrixUnit matrix_unit;

void multiply_add(const Opcode& opcode, const void* a, const void* b, void* c, Site site) {
  static constexpr Stop stop = {"multiply_add", [](Thread* wave) { matrix_unit.perform(wave); }};
  const Fragments fragments = {a, b, c};
  stop_at(stop, site, &fragments, &opcode);
}

}  // namespace ckprof::emulator
