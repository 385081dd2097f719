"""TMA, mbarriers, named barriers and clusters, and the faults that leaving out a step gives."""

import numpy as np
import pytest

from ckprof.profiler.runtime.devices.emu_tensor_map import encoded_map
from ckprof.registry.core.launch import Buffer, Runtime, TensorMap, Window
from ckprof.registry.errors import DeviceError
from ckprof.registry.hardware.dtypes import FP32

HOPPER = {"on": "sm_90a", "headers": ("arch/hopper_async.hpp",)}
STEPS = ("initialise", "wait_full", "wait_empty", "publish", "lanes_meet", "wait_store")

# One lane of wave 1 streams three boxes through one stage. Wave 0 doubles each, and stores it.
RING = """
  constexpr int bytes = 8 * 128;
  const Mbarrier full{2 * bytes}, empty{2 * bytes + 8};
  if (thread == 0 && config.initialise) full.initialise(1), empty.initialise(32);
  block_sync();
  if (thread >= 32) {
    if (!elect_one()) return;
    for (int step = 0; step < 3; ++step) {
      if (step && config.wait_empty) empty.wait((step - 1) % 2);
      if (step && !config.wait_empty) full.wait((step - 1) % 2);
      full.arrive_expecting(config.announced);
      TmaLoad<1>{0, full}.tile(config.from, config.column, 8 * step - 2, 0);
    }
    return;
  }
  for (int step = 0; step < 3; ++step) {
    if (config.wait_full) full.wait(step % 2);
    if (config.wait_store) wait_tma_stores<0>();
    wave_sync();
    for (int at = lane * 4; at < bytes; at += 128) {
      store_shared(bytes + at, Word{{2 * load_shared<float, 1>(at).get(0)}});
    }
    empty.arrive();
    if (config.publish) publish_to_group_unit();
    if (config.lanes_meet) wave_sync();
    if (elect_one()) tma_store_box(config.to, bytes, 0, 8 * step, 0, 0, 0);
  }
  wait_tma_stores<0>();
"""


def stream(run, seed=0, **changes):
    source = np.arange(1, 20 * 28 + 1, dtype=np.float32).reshape(20, 28)
    out = np.full((23, 32), -1, np.float32)
    maps = {
        "from": TensorMap(Buffer("source", FP32, source.size), (27, 20, 1), (28, 4), (32, 8, 1)),
        "to": TensorMap(
            Buffer("out", FP32, out.size), (28, 23, 1, 1, 1), (32, 4, 4, 4), (32, 8, 1, 1, 1)
        ),
    }
    values = {**dict.fromkeys(STEPS, 1), "announced": 1024, "column": 0, **changes}
    members = {name: Runtime(value) for name, value in values.items()}
    run(RING, **HOPPER, shared_bytes=2064, seed=seed, source=source, out=out, **maps, **members)
    expected = np.pad(2 * source[:, :27], ((2, 1), (0, 1)))
    np.testing.assert_array_equal(out, np.pad(expected, ((0, 0), (0, 4)), constant_values=-1))


@pytest.mark.parametrize("seed", range(3))
def test_boxes_are_filled_with_zeros_and_clipped(run, seed):
    stream(run, seed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"initialise": 0}, "before it is initialised"),
        ({"wait_full": 0}, "copy in flight|missing barrier|deadlock"),
        ({"wait_empty": 0}, "copy in flight|missing barrier|deadlock"),
        ({"publish": 0}, "missing fence"),
        ({"lanes_meet": 0}, "missing barrier"),
        ({"wait_store": 0}, "store in flight"),
        ({"announced": 2048}, "deadlock .* waits at an mbarrier"),
        ({"column": 1}, "misaligned global access"),
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(3))
def test_no_step_can_be_left_out(run, change, message, seed):
    with pytest.raises(DeviceError, match=message):
        stream(run, seed, **change)


def test_im2col_runs_through_the_window_and_on_into_the_next_image(run):
    images = np.arange(1, 2 * 4 * 5 * 8 + 1, dtype=np.float32).reshape(2, 4, 5, 8)
    window = Window(lower=(-1, -1), upper=(-1, -1), steps=(2, 1))
    tensor = TensorMap(Buffer("x", FP32, images.size), (8, 5, 4, 2), (8, 40, 160), (8, 16), window)
    out = np.zeros((16, 8), np.float32)
    body = """
      const Mbarrier full{512};
      if (thread == 0) {
        full.initialise(1);
        full.arrive_expecting(512);
        TmaLoad<1>{0, full}.im2col(config.map, 0, 1, 1, 0, 2, 1);
      }
      block_sync();
      full.wait(0);
      const int swizzled = thread * 16 ^ thread * 2 & 16;
      store_global(config.out, thread * 4, load_shared<float, 4>(swizzled), true);
    """
    run(body, **HOPPER, threads=32, shared_bytes=520, x=images, out=out, map=tensor)
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    rows = padded[:, 1:5, 2::2].reshape(-1, 8)  # The tap (1, 2) of a 3x3 filter.
    np.testing.assert_array_equal(out, rows[7:23])


EXCHANGE = """
  store_shared(thread * 4, Vector<uint32, 1>{{uint32(100 * block_index() + thread)}});
  if (config.orders) cluster_sync_shared(); else cluster_sync();
  const uint32 word = load_from_block((block_index() + 1) % 4, (thread ^ 32) * 4);
  store_global(config.out, block_index() * 64 + thread, Word{{float(word)}}, true);
  if (config.stays) cluster_sync();
"""


def exchange(run, orders=1, stays=1):
    out = np.zeros((2, 4, 64), np.float32)
    flags = {"orders": Runtime(orders), "stays": Runtime(stays)}
    run(EXCHANGE, **HOPPER, blocks=8, cluster_blocks=4, shared_bytes=256, out=out, **flags)
    neighbours = np.roll(np.arange(8).reshape(2, 4), -1, axis=1)
    np.testing.assert_array_equal(out, 100 * neighbours[..., None] + (np.arange(64) ^ 32))


def test_blocks_of_a_cluster_read_each_other_s_shared_memory(run):
    exchange(run)
    with pytest.raises(DeviceError, match="missing barrier"):
        exchange(run, orders=0)
    with pytest.raises(DeviceError, match=r"missing block .* has ended"):
        exchange(run, stays=0)


def test_a_named_barrier_orders_only_the_waves_that_it_joins(run):
    body = """
      if (thread < 32) {
        store_shared(lane * 4, Word{{float(lane)}});
        named_barrier_arrive(1, 64);
      } else if (thread / 32 <= config.readers) {
        if (thread < 64) named_barrier_sync(1, 64);
        store_global(config.out, lane, load_shared<float, 1>(124 - lane * 4), true);
      }
    """
    out = np.zeros(32, np.float32)
    run(body, **HOPPER, threads=96, shared_bytes=128, out=out, readers=Runtime(1))
    np.testing.assert_array_equal(out, np.arange(32)[::-1])
    with pytest.raises(DeviceError, match="missing barrier"):
        run(body, **HOPPER, threads=96, shared_bytes=128, out=out, readers=Runtime(2))


@pytest.mark.parametrize(
    ("strides", "box", "rule"),
    [((30, 4), (32, 8, 1), "16 bytes"), ((28, 4), (4, 8, 1), "32, 64 or 128"),
     ((28, 4), (32, 257, 1), "256 elements")],
)  # fmt: skip
def test_a_map_that_the_driver_would_refuse_is_refused(strides, box, rule):
    with pytest.raises(DeviceError, match=rule):
        encoded_map(TensorMap(Buffer("a", FP32, 600), (27, 20, 1), strides, box), 256)
