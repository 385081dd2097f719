"""Counts on kernels whose answers follow from the vendors' rules."""

import numpy as np
import pytest

from ckprof.profiler.runtime.devices.base import Counts
from ckprof.registry.hardware.targets import TARGETS


def read(words, address):
    return f"load_shared<float, {words}>({address});"


def write(words, address):
    return f"store_shared({address}, Vector<float, {words}>{{}});"


# Lanes 0 and 20 want different words of one bank; so do lanes 0 and 4.
APART = "lane == 20 ? 1024 : lane == 0 ? 0 : 16"
NEAR = "lane == 4 ? 1024 : lane == 0 ? 0 : 16"

# Target, the access of one wave, cycles, and the conflicts among them.
ACCESSES = [
    ("sm_80", read(1, "lane * 4"), 1, 0),
    ("sm_80", read(1, "0"), 1, 0),
    ("sm_80", read(1, "lane * 8"), 2, 1),
    ("sm_80", read(1, "lane * 128"), 32, 31),
    ("sm_80", read(1, "lane * 132"), 1, 0),
    ("sm_80", "load_shared<fp16, 1>(lane * 2);", 1, 0),
    ("sm_80", read(2, "lane * 8"), 2, 0),
    ("sm_80", read(4, "lane * 16"), 4, 0),
    ("sm_80", write(4, "lane * 32"), 8, 4),
    ("sm_80", read(4, APART), 4, 0),
    ("sm_80", read(4, NEAR), 5, 1),
    ("sm_80", "load_matrices<fp16, 4, false>(lane * 128);", 32, 28),
    ("sm_80", "load_matrices<fp16, 4, true>(lane * 128 + lane % 8 * 16);", 4, 0),
    ("sm_80", "load_matrices<fp16, 2, false>(lane * 64);", 8, 6),
    ("gfx942", read(1, "lane * 4"), 2, 0),
    ("gfx942", read(2, "lane * 8"), 4, 0),
    ("gfx942", read(4, "lane * 16"), 8, 0),
    ("gfx942", read(4, "lane * 128"), 64, 56),
    ("gfx942", read(4, APART), 9, 1),
    ("gfx942", read(4, NEAR), 8, 0),
    ("gfx942", "if (lane == 0 || lane == 4)" + write(4, NEAR), 2, 1),
    ("gfx950", read(2, "lane * 8"), 2, 0),
    ("gfx950", read(4, "lane * 16"), 4, 0),
    ("gfx950", read(4, "lane * 128"), 32, 28),
    ("gfx950", read(4, APART), 5, 1),
    ("gfx950", read(4, NEAR), 4, 0),
    ("gfx950", write(2, "lane * 8"), 4, 0),
    ("gfx1100", read(4, "lane * 16"), 4, 0),
    ("gfx1100", read(4, NEAR), 4, 0),
    ("gfx1201", read(4, NEAR), 5, 1),
]


@pytest.mark.parametrize(("arch", "body", "cycles", "conflicts"), ACCESSES)
def test_bank_cycles(run, arch, body, cycles, conflicts):
    counts = run(body, arch, threads=TARGETS[arch].wave_size, shared_bytes=8192)
    assert (counts.shared_cycles, counts.bank_conflicts) == (cycles, conflicts)


@pytest.mark.parametrize("seed", range(3))
def test_lanes_that_skip_an_access_do_not_shift_later_ones(run, seed):
    body = """
      const auto read_rows = [&](int base, int count) __attribute__((noinline)) {
        for (int row = lane; row < count; row += 32) load_shared<float, 1>(base + row * 4);
      };
      read_rows(0, 40);
      read_rows(1028, 64);
    """
    counts = run(body, threads=32, shared_bytes=2048, seed=seed)
    assert (counts.shared_cycles, counts.bank_conflicts) == (4, 0)


def test_bytes_count_only_what_moves(run):
    body = """
      copy_async<4>(thread * 16, config.data, thread * 4, thread < 10);
      commit_copies();
      wait_copies<0, 1>();
      store_global(config.data, 256 + thread * 2, load_shared<float, 2>(thread * 16), thread < 50);
      load_global<1>(config.data, thread, false);
    """
    counts = run(body, blocks=3, shared_bytes=1024, data=np.zeros(512, np.float32))
    # Per wave, the copy takes 4 cycles, and the read, which uses every other slot, twice its 2.
    assert counts == Counts(
        global_bytes=3 * (10 * 16 + 50 * 8),
        shared_bytes=3 * 64 * (16 + 8),
        shared_cycles=3 * 2 * (4 + 4),
        bank_conflicts=3 * 2 * 2,
        matrix_flop=0,
    )
