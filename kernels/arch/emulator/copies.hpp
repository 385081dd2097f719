// Asynchronous copies. Each lands as late as the hardware allows, at the wait that needs it.
#pragma once

#include "arch/emulator/global_memory.hpp"
#include "arch/emulator/scheduler.hpp"

namespace ckprof::emulator {

struct Copy {
  const void* source;
  int address, bytes;
  int group;
};

struct CopyQueue {
  List<Copy> copies;  // Oldest first.
  int open_group;

  void reset() { copies.size = open_group = 0; }

  int size_of(int group) {
    int size = 0;
    for (const Copy& copy : copies) size += copy.group == group;
    return size;
  }
};

inline CopyQueue copy_queues[max_cluster_threads];

// AMD's instruction takes one shared address for the wave, and each lane writes at its own offset.
inline void require_consecutive(Thread* wave) {
  const Copy& first = operands_of<Copy>(wave[0]);
  for (int lane = 1; lane < request.wave_size; ++lane) {
    const Copy& copy = operands_of<Copy>(wave[lane]);
    const int expected = first.address + lane * first.bytes;
    if (copy.address == expected && copy.bytes == first.bytes) continue;
    place.thread += lane;
    fault("scattered copy", wave->site,
          "copies %d bytes to shared address %d, but %s puts this lane's %d at %d", copy.bytes,
          copy.address, request.target, first.bytes, expected);
  }
}
inline constexpr Stop at_copy = {"copy_async", require_consecutive};

void copy_async(int address, const void* tensor, int64 offset, Form form, Site site) {
  static constexpr uint8 zeros[16] = {};
  if (!(request.copy_widths & form.bytes)) {
    fault("unsupported instruction", site, "%s has no %d-byte copy_async", request.target,
          form.bytes);
  }
  if (request.is_amd && form.offset_bytes == 8) {
    fault("unsupported instruction", site, "%s has no copy_async with a 64-bit offset",
          request.target);
  }
  CopyQueue& queue = copy_queues[cluster_thread()];
  const void* source =
      tensor ? global_memory.locate(Touch::read, tensor, offset, form, site) : zeros;
  const Copy copy = {source, address, form.bytes, queue.open_group};
  if (request.is_amd) stop_at(at_copy, site, &copy);
  shared_memory().start_copy(address, form.bytes, own_mark(), site);
  wave_log.add_access(call_path(), Direction::write, address, form.bytes);
  queue.copies.append() = copy;
}

void commit_copies() { ++copy_queues[cluster_thread()].open_group; }

void wait_copies(int groups, int copies_per_group, Site site) {
  CopyQueue& queue = copy_queues[cluster_thread()];
  const int first_kept = queue.open_group - groups;
  int landed = 0;
  for (; landed < queue.copies.size && queue.copies[landed].group < first_kept; ++landed) {
    const Copy& copy = queue.copies[landed];
    shared_memory().finish_copy(copy.address, copy.bytes, copy.source, own_mark());
  }
  if (!landed) return;
  // AMD lets the newest `groups * copies_per_group` instructions stay in flight, whatever they are.
  for (int group = first_kept; request.is_amd && group < queue.open_group; ++group) {
    if (queue.size_of(group) >= copies_per_group) continue;
    fault("short copy group", site,
          "wait_copies counts on %d copies per group, but a newer group has %d, so the copy to "
          "shared address %d may still be in flight",
          copies_per_group, queue.size_of(group), queue.copies[landed - 1].address);
  }
  queue.copies.drop_first(landed);
}

}  // namespace ckprof::emulator
