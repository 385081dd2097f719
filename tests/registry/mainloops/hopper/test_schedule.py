"""What can be shown of the Hopper schedule without a GPU: its code, and its maps' geometry."""

import random
from itertools import product

import numpy as np
import pytest
from pydantic import ValidationError

import ckprof
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.discovery import cross_compiler
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.ops.conv.hopper.window import WindowAxis
from ckprof.registry.ops.gemm.hopper import HopperGemm
from tests.judging import sample
from tests.registry.ops.conv.support import FWD, MODELS, conv, problems_for, random_line, supporting
from tests.registry.ops.gemm.support import gemm

HOPPER = TARGETS["sm_90a"]
INSTANCES = [
    one
    for one in ckprof.instances(["gemm", *MODELS], "sm_90a")
    if one.kernel == "hopper" and one.dtype.bits == 16
]
TILE = {"dtype": "fp16", "layout": "mk_nk", "block": "128x128x64", "waves": "8x1", "stages": 4}


def problem_for(instance):
    if instance.op == "gemm":
        return gemm(200, 136, 328, instance.dtype, layout=instance.layout)
    return problems_for(instance, HOPPER)[0]


@pytest.mark.parametrize("instance", sample(INSTANCES, 12), ids=lambda one: one.uid)
def test_instance_compiles_to_tma_and_wgmma_without_spills(instance):
    launches = instance.program(problem_for(instance), HOPPER).launches
    [launch] = [one for one in launches if one.header.startswith("hopper/")]
    binary = build(cross_compiler(HOPPER), launch)
    assembly = binary.assembly_path.read_text()
    assert (binary.resources.spills, binary.resources.scratch_bytes) == (0, 0)
    assert "wgmma.mma_async" in assembly
    assert "cp.async.bulk.tensor" in assembly
    assert ("multicast" in assembly) == (launch.cluster_blocks > 1)
    assert launch.shared_bytes <= HOPPER.shared_bytes


def windows_of(axes, images):
    """The corner of each row's window, as the engine walks them."""
    corners = [range(axis.lower, axis.source + axis.upper, axis.step) for axis in axes]
    assert [len(along) for along in corners] == [axis.extent for axis in axes]
    return list(product(range(images), *corners))


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("direction", [WindowAxis.forward, WindowAxis.backward])
def test_a_tap_is_a_shift_along_the_rows_of_a_halo(seed, direction):
    rng = random.Random(seed)
    _, *axes = conv(random_line(rng)).volume
    if direction == WindowAxis.forward:
        axes = [axis._replace(stride=1) for axis in axes]
    plain = list(map(direction, axes))
    height, width = padded = [axis.with_halo() for axis in plain]
    source = 1 + np.arange(2 * height.source * width.source).reshape(2, height.source, -1)

    def read(image, y, x):
        inside = 0 <= y < height.source and 0 <= x < width.source and image < 2
        return source[image, y, x] if inside else 0

    rows = windows_of(padded, images=4)
    row_of = {corner: row for row, corner in enumerate(rows)}
    for image, y, x in windows_of(plain, images=2):
        for down, right in product(range(height.reach + 1), range(width.reach + 1)):
            shifted = rows[row_of[image, y, x] + down * width.extent + right]
            assert read(*shifted) == read(image, y + down, x + right)


def test_rows_share_their_padding():
    [axis] = conv("1 1 1 8 8 3 14 1 1 1 1").axes
    assert WindowAxis.forward(axis).with_halo().extent == 15


def test_no_size_of_a_gemm_is_compiled_in():
    instance = HopperGemm(**TILE)
    first, second = (
        source_of(instance.program(gemm(*sizes), HOPPER).launches[0], HOPPER)
        for sizes in ((1, 8, 8), (5000, 4096, 712))
    )
    assert first == second


def test_a_target_without_tma_refuses_it():
    reason = HopperGemm(**TILE).refusal(gemm(64, 64, 64), TARGETS["sm_80"])
    assert "sm_80" in reason


@pytest.mark.parametrize(
    "line",
    [
        "2 1 1 8 12 3 3 9 9 1 1 1 1 1 1 1 1",
        "2 1 1 8 8 3 3 40 40 9 9 1 1 1 1 1 1",
        "2 1 1 8 8 3 3 9 9 1 1 1 1 129 0 0 0",
        "3 1 1 8 8 3 3 3 9 9 40 1 1 1 1 1 16 0 0 0 0 0 0",
    ],
    ids=["unaligned channels", "long stride", "wide pad", "wide window in 3D"],
)
def test_what_tma_cannot_address_is_left_to_other_kernels(line):
    found = supporting(conv(line, op=FWD), HOPPER)
    assert found
    assert all(instance.kernel != "hopper" for instance in found)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"atom": "mma_16x8x16"}, "use wgmma"),
        ({"block": "128x128x16"}, "64 or 128 bytes"),
        ({"cluster": "2x2"}, "at most two blocks"),
        ({"block": "256x256x64"}, "may hold 200 sums"),
        ({"block": "192x256x64", "waves": "12x1"}, "192 columns"),
    ],
)
def test_an_impossible_instance_is_told_its_rule(change, rule):
    with pytest.raises(ValidationError, match=rule):
        HopperGemm(**TILE | change)
