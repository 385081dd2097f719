"""The check's pass with planted Inf and NaN."""

import random
from itertools import product

import numpy as np
import pytest

from ckprof.profiler.measure.checking.checker import Checker, OutOfBoundsWriteError, WrongError
from ckprof.profiler.measure.checking.memory import Arena, Region, poison_of
from ckprof.profiler.measure.checking.planting import has_plants
from ckprof.profiler.measure.checking.tolerance import rounded
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.devices.discovery import describe, open_device
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
)
from tests.kernels.faults.support import problem_of
from tests.profiler.measure.flawed import kit_for

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered")
EMULATOR = "emu:sm_89"
CONV = "--g 3 --n 2 --k 4 --c 5 --filter 3 --input 8x9 --left-pads 1"
GEMM = "--m 20 --n 24 --k 64"
LINES = [
    f"grouped_conv_fwd {CONV} --fusion bias_clamp",
    f"grouped_conv_bwd_data {CONV} --strides 2",
    f"grouped_conv_bwd_weight {CONV}",
    f"gemm {GEMM} --fusion add_relu --stride-a 72",
    f"gemm {GEMM} --dtype bf8 --c-dtype fp8",
    "grouped_gemm --m 8,0,20 --n 8,8,12 --k 16,8,8",
    "gemm_blockscale_wp --m 20 --n 24 --k 160",
    'contraction "mk,nk->mn" m=9 n=12 k=5 --dtype cfp64 --beta 1',
    "moe_gemm --tokens 20 --experts 3 --top-k 2 --n 8 --k 8 --combine true --routing-weights true",
    "pool_fwd --n 2 --c 8 --input 9x9 --filter 3 --reduce-op average",
]


class Pass:
    """The planted case of a problem, which judges answers that are computed here."""

    def __init__(self, arena, problem, on_device=False):
        kit = kit_for(arena.device, problem) if on_device else None
        self.arena, self.problem, self.checker = arena, problem, Checker(arena, problem, 0, kit)
        _, _, self.case = self.checker.cases
        self.inputs = {
            name: logical_view(arena.read(self.case.inputs[name], it.dtype), it)
            for name, it in problem.inputs.items()
        }

    def judge(self, outputs):
        for name, values in outputs.items():
            tensor = self.problem.outputs[name]
            flat = np.full(tensor.span_bytes, poison_of(tensor.element), np.uint8)
            logical_view(flat.view(tensor.dtype), tensor)[...] = rounded(values, tensor.dtype)
            self.arena.write(self.checker.outputs[name], flat)
        self.checker.judge(self.case, self.arena.allocate(0))


@pytest.fixture
def arena(request):
    with Arena(open_device(describe(getattr(request, "param", EMULATOR))), 0) as arena:
        yield arena


@pytest.mark.parametrize(
    ("arena", "on_device"),
    [(EMULATOR, False), (EMULATOR, True), pytest.param(None, True, marks=pytest.mark.gpu)],
    indirect=["arena"],
)
@pytest.mark.parametrize("line", LINES)
def test_exactly_the_references_outputs_must_be_non_finite(arena, on_device, line):
    planted = Pass(arena, problem_of(line), on_device)
    right = planted.problem.reference(planted.inputs)
    planted.judge(right)
    name, values = next(iter(right.items()))
    is_finite = np.isfinite(values)
    assert 0.5 <= is_finite.mean() < 1
    for where, value in ((is_finite, np.nan), (~is_finite, 0), (is_finite, 100)):
        wrong = values.copy()
        wrong[tuple(np.argwhere(where)[-1])] = value
        with pytest.raises(WrongError, match="with Inf and NaN planted"):
            planted.judge({**right, name: wrong})


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("is_plant", [False, True])
def test_a_change_to_the_planted_inputs_is_seen(arena, on_device, is_plant):
    planted = Pass(arena, problem_of(f"gemm {GEMM}"), on_device)
    right = planted.problem.reference(planted.inputs)
    offset = np.flatnonzero(np.isfinite(planted.inputs["a"]) != is_plant)[0]
    place = Region(planted.case.inputs["a"].address + 2 * int(offset), 2)
    arena.write(place, np.array([0 if is_plant else np.nan], np.float16))
    with pytest.raises(OutOfBoundsWriteError, match="changed its input a"):
        planted.judge(right)


def with_zeros_as_padding(problem, inputs):
    """Every tap is multiplied, also where it falls on the padding."""
    arrays = {name: values.astype(float) for name, values in inputs.items()}
    pads = [(0, 0)] * 3 + [(axis.left_pad, axis.right_pad) for axis in problem.axes]
    x = np.pad(arrays.get("x", np.zeros(problem.x.shape)), pads)
    w, y = arrays.get("w", np.zeros(problem.w.shape)), arrays.get("dy", np.zeros(problem.y.shape))
    for taps in product(*map(range, problem.filter)):
        pairs = zip(taps, problem.axes, strict=True)
        window = x[..., *(slice(tap * it.dilation, None, it.stride) for tap, it in pairs)]
        window = window[..., *map(slice, problem.output)]
        if "y" in problem.outputs:
            y += np.einsum("gnchw,gkc->gnkhw", window, w[..., *taps])
        elif "dx" in problem.outputs:
            window += np.einsum("gnkhw,gkc->gnchw", y, w[..., *taps])
        else:
            w[..., *taps] = np.einsum("gnchw,gnkhw->gkc", window, y)
    inside = (slice(it.left_pad, it.left_pad + it.input) for it in problem.axes)
    results = {"y": y, "dx": x[..., *inside], "dw": w}
    return {name: results[name] for name in problem.outputs}


@pytest.mark.parametrize("model", [ConvFwdProblem, ConvBwdDataProblem, ConvBwdWeightProblem])
def test_padding_may_count_as_zeros_or_as_absent(arena, model):
    rng = random.Random(0)

    def pair(low, high):
        return rng.randint(low, high), rng.randint(low, high)

    for _ in range(25):
        problem = model(
            dtype="fp32", g=3, n=3, k=4, c=3, filter=pair(1, 3), input=pair(5, 9),
            strides=pair(1, 3), dilations=pair(1, 2), left_pads=pair(0, 3), right_pads=pair(0, 3),
        )  # fmt: skip
        planted = Pass(arena, problem)
        planted.judge(problem.reference(planted.inputs))
        planted.judge(with_zeros_as_padding(problem, planted.inputs))


@pytest.mark.parametrize(
    ("line", "foreign"),
    [
        # The other group, and then the next one.
        ("grouped_conv_fwd --g 2 --n 1 --k 4 --c 4 --filter 3 --input 3x3", lambda x: x[::-1]),
        (
            "grouped_conv_bwd_data --g 16 --n 2 --k 1 --c 1 --filter 3 --input 7x7 --left-pads 1",
            lambda dy: np.roll(dy, 1, axis=0),
        ),
        # The last column, which no window reads.
        (
            "grouped_conv_fwd --g 1 --n 1 --k 64 --c 3 --filter 7 --strides 2 --input 8x8",
            lambda x: np.roll(x, -1, axis=-1),
        ),
        # The first element of the next row.
        (f"gemm {GEMM}", lambda a: np.roll(a[:, :1], -1, axis=0)),
    ],
)
def test_foreign_data_times_zero_is_rejected(arena, line, foreign):
    planted = Pass(arena, problem_of(line))
    name, values = next(iter(planted.inputs.items()))
    spoiled = {**planted.inputs, name: values + 0 * foreign(values)}
    with pytest.raises(WrongError, match=r"with Inf and NaN planted, .* is nan, expected -?\d"):
        planted.judge(planted.problem.reference(spoiled))


@pytest.mark.parametrize(
    "line",
    [
        f"gemm {GEMM} --dtype int8",
        "fmha_fwd --b 1 --h 1 --s 64 --d 32",
        f"gemm_mx {GEMM} --dtype fp4",
    ],
)
def test_there_is_no_such_pass_without_nan_or_without_plain_sums(line):
    assert not has_plants(problem_of(line))
