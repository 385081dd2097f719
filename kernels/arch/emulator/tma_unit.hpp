// Hopper's TMA. A store reads shared memory as late as the hardware may, at the wait that needs it.
#pragma once

#include "arch/emulator/global_memory.hpp"
#include "arch/emulator/mbarriers.hpp"

namespace ckprof::emulator {

// Calls `visit(shared address, byte offset, bytes)` for each 16 bytes of a box. `bytes` is how many
// of them lie inside the tensor.
template <class Visit>
void for_each_run(const TmaBox& box, Site site, Visit visit) {
  const TensorMapFields& map = *box.map;
  const int size = map.element_bytes, line_bytes = map.box[0] * size, last = map.rank - 1;
  if (box.rank != map.rank || box.is_im2col != map.is_im2col) {
    fault("unsupported instruction", site, "the copy does not fit its tensor map's rank or mode");
  }
  if (box.address % 128) {
    fault("misaligned shared access", site, "TMA's box starts at address %d", box.address);
  }
  if (box.corner[0] * size % 16) {
    fault("misaligned global access", site, "TMA's box starts at element %d of a line",
          box.corner[0]);
  }
  int64 at[5];
  int lines = 1;
  for (int axis = 0; axis <= last; ++axis) at[axis] = box.corner[axis];
  for (int axis = 1; axis <= (map.is_im2col ? 1 : last); ++axis) lines *= map.box[axis];
  // A tiled copy runs through its box. An im2col copy runs through the window's positions.
  const auto advance = [&] {
    for (int axis = 1; axis < last; ++axis) {
      const int64 first = map.is_im2col ? map.lower[axis - 1] : box.corner[axis];
      const int64 end =
          map.is_im2col ? int64{map.sizes[axis]} + map.upper[axis - 1] : first + map.box[axis];
      if ((at[axis] += map.is_im2col ? map.steps[axis - 1] : 1) < end) return;
      at[axis] = first;
    }
    ++at[last];
  };
  for (int line = 0; line < lines; ++line, advance()) {
    uint64 offset = 0;  // It may wrap round, as in the hardware.
    bool is_inside = true;
    for (int axis = 1; axis <= last; ++axis) {
      const int64 index = at[axis] + (map.is_im2col && axis < last ? box.shift[axis - 1] : 0);
      is_inside &= index >= 0 && index < map.sizes[axis];
      offset += index * map.strides[axis - 1];
    }
    for (int byte = 0; byte < line_bytes; byte += 16) {
      const int64 start = at[0] * size + byte, left = int64{map.sizes[0]} * size - start;
      const int bytes = is_inside && start >= 0 && left > 0 ? smaller<int64>(left, 16) : 0;
      visit(swizzled(box.address + line * line_bytes + byte, line_bytes), offset + start, bytes);
    }
  }
}

// Calls `visit(host address, byte, count)` for the first `bytes` of a run.
template <class Visit>
void locate_run(Touch touch, const Global<char>& tensor, int64 offset, int bytes, Site site,
                Visit visit) {
  const uint8 count = bytes == 16 ? 16 : 1;
  for (int byte = 0; byte < bytes; byte += count) {
    visit(global_memory.locate(touch, &tensor, offset + byte, {count, 1, 8}, site), byte, count);
  }
}

// Loads into each of the cluster's first `blocks` blocks or, if that is 1, into the running block.
// `runs` calls its argument with the same parameters as `for_each_run` does.
template <class Runs>
void load_runs(const Global<char>& tensor, int barrier, int blocks, Site site, Runs runs) {
  MbarrierState* receivers[max_cluster_blocks];
  for (int i = 0; i < blocks; ++i) {
    receivers[i] = &mbarriers.at(blocks == 1 ? cluster_rank : i, barrier, site);
  }
  int loaded = 0;
  runs([&](int address, int64 offset, int bytes) {
    uint8 data[16] = {};
    locate_run(Touch::read, tensor, offset, bytes, site,
               [&](void* source, int byte, int count) { move_bytes(data + byte, source, count); });
    for (int i = 0; i < blocks; ++i) receivers[i]->load(address, data, site);
    loaded += 16;
  });
  for (int i = 0; i < blocks; ++i) receivers[i]->count_bytes(loaded);
}

void tma_load(const TmaBox& box, int barrier, int blocks, Site site) {
  load_runs(box.map->tensor, barrier, blocks, site,
            [&](auto visit) { for_each_run(box, site, visit); });
}

inline void require_whole_runs(int bytes, Site site) {
  if (bytes % 16) fault("unsupported instruction", site, "a bulk copy has %d bytes", bytes);
}

void bulk_load(int address, int barrier, Global<char> tensor, int64 offset, int bytes, Site site) {
  require_whole_runs(bytes, site);
  load_runs(tensor, barrier, 1, site, [&](auto visit) {
    for (int byte = 0; byte < bytes; byte += 16) visit(address + byte, offset + byte, 16);
  });
}

// The stores of one thread that have not read their shared memory yet. Each call is one group.
class StoreQueue {
 public:
  void reset() { runs.size = groups = 0; }

  void add(const Global<char>& tensor, int64 offset, int address, int bytes, bool adds, Site site) {
    if (!bytes) return;
    shared_memory().start_async_read(address, site);
    runs.append() = {tensor, offset, address, bytes, groups, adds, ordering.now, site};
  }

  void commit() { ++groups; }

  void wait(int groups_left) {
    int done = 0;
    for (; done < runs.size && runs[done].group < groups - groups_left; ++done) finish(runs[done]);
    runs.drop_first(done);
  }

  void require_finished() {
    if (!runs.size) return;
    fault("store in flight", runs[0].site, "ends before it has waited for this TMA store");
  }

 private:
  struct Run {
    Global<char> tensor;
    int64 offset;
    int address, bytes, group;
    bool adds;
    Mark started;
    Site site;
  };

  static void finish(const Run& run) {
    const auto data = static_cast<const char*>(
        shared_memory().finish_async_read(run.address, run.started, "store in flight", run.site));
    outcome.shared_bytes += 16;
    locate_run(run.adds ? Touch::update : Touch::write, run.tensor, run.offset, run.bytes, run.site,
               [&](void* destination, int byte, int count) {
                 if (!run.adds) return move_bytes(destination, data + byte, count);
                 for (int i = 0; i < 4; ++i) {
                   static_cast<float*>(destination)[i] += reinterpret_cast<const float*>(data)[i];
                 }
               });
  }

  List<Run> runs;  // Oldest first.
  int groups;
};

inline StoreQueue store_queues[max_cluster_threads];

void tma_store(const TmaBox& box, Site site) {
  for (const int index : box.corner) {
    if (index < 0) fault("unsupported instruction", site, "TMA stores at a negative coordinate");
  }
  StoreQueue& queue = store_queues[cluster_thread()];
  for_each_run(box, site, [&](int address, int64 offset, int bytes) {
    queue.add(box.map->tensor, offset, address, bytes, false, site);
  });
  queue.commit();
}

void bulk_reduce_add(Global<char> tensor, int64 offset, int address, int bytes, Site site) {
  require_whole_runs(bytes, site);
  StoreQueue& queue = store_queues[cluster_thread()];
  for (int byte = 0; byte < bytes; byte += 16) {
    queue.add(tensor, offset + byte, address + byte, 16, true, site);
  }
  queue.commit();
}

void wait_tma_stores(int pending) { store_queues[cluster_thread()].wait(pending); }

inline void require_stores_finished(Thread* wave) {
  for (int lane = 0; lane < lanes_of(wave); ++lane) {
    place.thread = wave + lane - threads;
    store_queues[cluster_thread()].require_finished();
  }
}

}  // namespace ckprof::emulator
