"""The problem model, its two references and its peer."""

import random

import numpy as np
import pytest
from pydantic import ValidationError

from ckprof.profiler.measure.checking.case import HostCase
from ckprof.profiler.measure.checking.device_case import DeviceCase
from ckprof.profiler.measure.checking.memory import Arena
from ckprof.profiler.measure.checking.tolerance import Tolerance
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.devices.discovery import describe, open_device
from ckprof.registry.hardware.targets import TARGETS
from tests.profiler.measure.flawed import kit_for
from tests.registry.ops.pool.support import (
    OPTIONS,
    awkward_data,
    by_definition,
    pool,
    random_problem,
    supporting,
)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_reference_follows_the_definition(options):
    rng = random.Random(0)
    for dtype, layout in (("fp32", "NHWC"), ("fp16", "NCHW"), ("int8", "NHWC")) * 2:
        problem = random_problem(rng, c=3, dtype=dtype, layout=layout, **options)
        x = awkward_data(problem)
        got, expected = problem.reference({"x": x}), by_definition(problem, x)
        assert got.keys() == expected.keys() == problem.outputs.keys()
        for name in got:
            np.testing.assert_allclose(got[name], expected[name], 1e-12, err_msg=problem.describe())


@pytest.mark.parametrize(
    ("geometry", "output"),
    [
        (((6, 7), (1, 1), (2, 2)), (3, 4)),  # No window starts past the image.
        (((6, 7), (3, 2), (2, 2)), (3, 4)),
        (((5, 8), (3, 3), (2, 3)), (2, 3)),
    ],
)
def test_ceil_mode(geometry, output):
    assert pool(*geometry, ceil_mode=True).output == output


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"left_pads": (0, 2)}, "only padding along W"),
        ({"right_pads": (2, 0)}, "only padding along H"),
        ({"dilations": (1, 8), "left_pads": (0, 1)}, "only padding along W"),
        ({"dilations": (6, 1)}, "spans 7 along H"),
        ({"strides": (0, 1)}, "strides"),
        ({"dilations": (1,)}, "dilations has 1 values"),
        ({"reduce_op": "average", "return_index": True}, "has no index"),
        ({"reduce_op": "avg", "propagate_nan": False}, "propagate_nan"),
        ({"count_pads": False}, "count_pads"),
        ({"n": 2**24, "return_index": True}, "indices are int32"),
        ({"dtype": "tf32"}, "unknown data type"),
    ],
)
def test_an_impossible_problem_names_its_cause(fields, cause):
    with pytest.raises(ValidationError, match=cause):
        pool((6, 7), (2, 2), **fields)


def test_bytes_follow_ck_and_the_floor_skips_unread_inputs():
    problem = pool((9, 12), (2, 1), (3, 2), return_index=True)
    assert problem.bytes == 2 * 8 * (9 * 12 * 2 + 3 * 6 * (2 + 4))
    assert problem.needed_bytes == 2 * 8 * (6 * 6 * 2 + 3 * 6 * (2 + 4))


def test_a_stand_in_is_small_and_keeps_its_edges_and_its_instances():
    problem = pool((113, 200), (3, 2), (2, 3), n=128, c=520, left_pads=(1, 0), ceil_mode=True)
    small, target = problem.shrink(2**24), TARGETS["gfx942"]
    assert small.x.size < 2**19
    assert [axis.right_pad for axis in small.axes] == [axis.right_pad for axis in problem.axes]
    assert set(supporting(small, target)) >= set(supporting(problem, target))


@pytest.mark.parametrize(
    "fields",
    [
        {"return_index": True, "layout": "NCHW"},
        {"reduce_op": "average", "dtype": "fp32"},
        {"reduce_op": "average", "dtype": "int8", "count_pads": False},
    ],
    ids=str,
)
@pytest.mark.parametrize("on_device", [False, True])
def test_the_check_passes_the_definition_and_fails_one_wrong_element(fields, on_device):
    geometry = {"left_pads": (1, 0), "right_pads": (0, 1), "dilations": (1, 2), "ceil_mode": True}
    problem = pool((7, 9), (3, 2), (2, 3), c=3, **geometry, **fields)
    device = open_device(describe("emu:gfx942"))
    with Arena(device, 0) as arena:
        kit = [kit_for(device, problem)] if on_device else []
        case = (DeviceCase if on_device else HostCase)(arena, problem, 0, False, *kit)
        case.solve()
        x = logical_view(arena.read(case.inputs["x"], problem.x.dtype), problem.x)
        for name, right in by_definition(problem, x).items():
            tensor = problem.outputs[name]
            flat, output = np.empty(tensor.size, tensor.dtype), arena.allocate(tensor.span_bytes)
            logical_view(flat, tensor)[...] = right
            tolerance = Tolerance(*problem.error_bounds(name, exact=False))
            arena.write(output, flat)
            assert case.mismatch(name, output, tolerance) is None
            flat[-1] += 1 if tensor.element.is_integer else 1e-3
            arena.write(output, flat)
            assert case.mismatch(name, output, tolerance).startswith(f"{name}[1, 2, 3, 2] is")


@pytest.mark.parametrize("options", [OPTIONS[i] for i in (0, 1, 4, 5)], ids=str)
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_pytorch_agrees_with_the_reference(options, ndim):
    torch = pytest.importorskip("torch")
    from ckprof.profiler.torch.peers.pool import prepare

    geometry = ((6, 8, 7)[:ndim], (3, 2, 3)[:ndim], (2, 3, 1)[:ndim])
    pads = (1, 0, 1)[:ndim]
    problem = pool(*geometry, dtype="fp32", left_pads=pads, ceil_mode=True, **options)
    torch.manual_seed(0)
    tensors = {
        name: torch.randint(9, [it.size], dtype=getattr(torch, it.dtype.name)).as_strided(
            it.shape, it.strides
        )
        for name, it in (problem.inputs | problem.outputs).items()
    }
    got = prepare(problem, tensors).run()
    for name, expected in problem.reference({"x": tensors["x"].numpy()}).items():
        np.testing.assert_allclose(got[name].numpy(), expected, 1e-6)
