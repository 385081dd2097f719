"""Other layouts than NHWGC, which run between transpositions."""

import random
import re

import pytest

from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.devices.discovery import cross_compiler, describe
from ckprof.registry.core.cost import estimate_us
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import assert_exact, sample
from tests.registry.ops.conv.support import (
    FWD,
    MODELS,
    OTHER_LAYOUTS,
    conv,
    random_line,
    supporting,
)


def general(problem, target):
    return supporting(problem, target, bake="nothing", offset_bits=64)[0]


def transpositions(problem):
    launches = general(problem, TARGETS["gfx942"]).program(problem, TARGETS["gfx942"]).launches
    return sum(launch.entry.startswith("permute") for launch in launches)


@pytest.mark.parametrize("seed", sample(range(8), 1))
@pytest.mark.parametrize("layout", OTHER_LAYOUTS)
@pytest.mark.parametrize("op", MODELS)
def test_random_shapes(op, layout, seed):
    rng = random.Random(f"{op} {layout} {seed}")
    device = describe(rng.choice(("emu:sm_80", "emu:gfx942")))
    dtype = rng.choice([name for name in MODELS[op].dtypes if name != "tf32"])
    problem = conv(random_line(rng), dtype, op, layout=layout)
    assert_exact(problem, general(problem, device.target), device, rng.choice((1, 2)))


@pytest.mark.parametrize(
    ("layout", "dtype", "line"),
    [
        ("NGCHW", "fp16", "1 1 2 72 136 1 200 1 1 0 0"),
        ("NGCHW", "int8", "1 1 2 3 80 2 1101 1 1 0 0"),
        ("GNHWC", "fp32", "1 37 3 3 20 1 23 1 1 0 0"),
    ],
)
def test_tensors_of_several_tiles(layout, dtype, line):
    problem, device = conv(line, dtype, FWD, layout=layout), describe("emu:gfx942")
    assert_exact(problem, general(problem, device.target), device)


@pytest.mark.parametrize(
    ("layout", "line", "count"),
    [
        ("NGCHW", "1 2 2 4 4 3 9 1 1 0 0", 3),
        ("NGCHW/GKYXC", "1 2 2 4 4 3 9 1 1 0 0", 2),
        ("NGCHW", "1 2 2 4 4 1 9 1 1 0 0", 2),
        ("NGCHW", "1 2 2 1 1 3 9 1 1 0 0", 2),
        ("NGCHW", "1 1 2 4 1 3 9 1 1 0 0", 1),
        ("NGCHW", "1 2 2 4 4 1 1 1 1 0 0", 0),
        ("GNHWC", "1 2 2 4 4 3 9 1 1 0 0", 2),
        ("GNHWC", "1 1 2 4 4 3 9 1 1 0 0", 0),
    ],
)
@pytest.mark.parametrize("op", MODELS)
def test_a_transposition_that_changes_nothing_is_skipped(op, layout, line, count):
    assert transpositions(conv(line, op=op, layout=layout)) == count


def test_transpositions_count_in_the_estimate_and_the_workspace():
    target, line = TARGETS["gfx942"], "2 1 64 64 64 3 3 56 56 1 1 1 1 1 1 1 1"
    plain, other = (conv(line, op=FWD, layout=layout) for layout in ("NHWGC", "NGCHW"))
    direct, transposed = (general(each, target).program(each, target) for each in (plain, other))
    assert (direct.workspace_bytes, transposed.workspace_bytes) == (0, other.bytes)
    copying_us = 2 * other.bytes / target.card.bandwidth_gbps / 1e3
    assert estimate_us(transposed, target) > estimate_us(direct, target) + copying_us


def test_an_instance_refuses_another_layout():
    target, problem = TARGETS["gfx942"], conv("1 2 2 4 4 3 9 1 1 0 0")
    other = conv("1 2 2 4 4 3 9 1 1 0 0", layout="NGCHW")
    assert general(problem, target).refusal(other, target) == "is for layout=NHWGC"


def test_transpositions_store_whole_vectors_on_nvidia():
    pytest.importorskip("cuda.bindings.nvrtc")
    target, problem = TARGETS["sm_90a"], conv("1 1 2 64 64 1 784 1 1 0 0", layout="NGCHW")
    launch = general(problem, target).program(problem, target).launches[0]
    ptx = build(cross_compiler(target), launch).assembly_path.read_text()
    assert set(re.findall(r"st\.global\S*", ptx)) == {"st.global.v4.u32"}
