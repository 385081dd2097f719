"""Plans and selection."""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe
from ckprof.profiler.select.plan import Plan
from ckprof.profiler.select.selection import CheckError, select
from ckprof.registry.core.problem import Tensor
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.hardware.dtypes import BF16, FP32
from tests.profiler.measure.clocked import Clocked
from tests.profiler.measure.flawed import Flawed, pointwise

PROBLEM = pointwise()
DEVICES = ["emu:sm_80", pytest.param(None, marks=pytest.mark.gpu, id="gpu")]


def integers(problem=PROBLEM, seed=0):
    """Inputs in NumPy's own order, which is not the problem's, and their exact answer."""
    random = np.random.default_rng(seed)
    dy, w = (random.integers(-2, 3, tensor.shape) for tensor in problem.inputs.values())
    dx = np.einsum("gnkx,gkc->gncx", dy, w[..., 0])
    return {"dy": dy.astype(problem.dtype.numpy), "w": w.astype(problem.dtype.numpy)}, dx


@pytest.fixture(scope="module")
def plan():
    return Plan(PROBLEM, Flawed(), describe("emu:sm_80"))


@pytest.mark.parametrize("spec", DEVICES)
@pytest.mark.parametrize("problem", [PROBLEM, pointwise(dtype=BF16), pointwise(n=0)])
def test_numpy_arrays_of_any_strides(spec, problem):
    plan = Plan(problem, Flawed(dtype=problem.dtype), describe(spec))
    inputs, expected = integers(problem)
    dx = plan(**inputs)["dx"]
    assert (dx.dtype, dx.shape) == (problem.dtype.numpy, expected.shape)
    assert (dx == expected).all()
    backwards = inputs["dy"][..., ::-1].copy()[..., ::-1]
    wide = np.full((*expected.shape, 2), 7, dx.dtype)
    given = wide[..., 0]
    assert plan(dy=backwards, w=np.asfortranarray(inputs["w"]), dx=given)["dx"] is given
    assert (given == expected).all()
    assert (wide[..., 1] == 7).all()


@pytest.mark.parametrize("spec", DEVICES)
def test_threads_share_a_plan(spec):
    plan = Plan(PROBLEM, Flawed(), describe(spec))
    cases = [integers(seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda case: (plan(**case[0])["dx"] == case[1]).all(), cases))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros(1)}, "unknown tensor 'x'; the plan reads dy, w and writes dx"),
        ({"w": np.zeros((80, 5), "f2")}, r"w has shape \(80, 5\), but .* \(1, 80, 5, 1\)"),
        ({"w": np.zeros((1, 80, 5, 1))}, "w has dtype float64, but the problem needs float16"),
        ({"w": [1, 2]}, "w must be a NumPy array or support DLPack; found list"),
        ({"dx": np.broadcast_to(np.float16(0), (1, 2, 5, 7))}, "read-only"),
        ({"workspace": np.zeros(15, "u1")}, "workspace has 15 bytes, but the plan needs 16"),
        ({"stream": "default"}, "stream must be a raw handle"),
    ],
)
def test_a_wrong_argument_is_named(plan, change, message):
    with pytest.raises(InputError, match=message):
        plan(**{**integers()[0], **change})


def test_a_missing_input_is_named(plan):
    with pytest.raises(InputError, match="needs the input w"):
        plan(dy=integers()[0]["dy"])


class Lent:
    """An array in the emulator's memory that says it is on a CUDA device."""

    def __init__(self, device, tensor, values=None, shift=0, place=(2, 0)):
        size = tensor.span_bytes
        memory = (ctypes.c_uint8 * size).from_address(device.allocate(size + shift) + shift)
        self.array = logical_view(np.frombuffer(memory, tensor.dtype), tensor)
        self.array[...] = np.nan if values is None else values
        self.place = place

    def __dlpack_device__(self):
        return self.place

    def __dlpack__(self, stream):
        self.stream = stream
        return self.array.__dlpack__()


@pytest.fixture
def lending(monkeypatch):
    device = Clocked()
    monkeypatch.setattr("ckprof.profiler.select.plan.open_device", lambda info: device)
    monkeypatch.setattr(
        "ckprof.profiler.select.plan.compiler_for", lambda _: compiler_for(device.info)
    )
    inputs, expected = integers()
    tensors = {**PROBLEM.inputs, **PROBLEM.outputs}
    arrays = {name: Lent(device, tensor, inputs.get(name)) for name, tensor in tensors.items()}

    def plan(flaw="none"):
        return Plan(PROBLEM, Flawed(flaw=flaw), replace(device.info, spec="cuda:0"))

    return device, plan, arrays, expected


def test_device_arrays_are_used_in_place_also_by_a_graph(lending):
    device, make_plan, arrays, expected = lending
    plan = make_plan()
    graph = device.capture(5, lambda: plan(stream=5, **arrays))
    assert np.isnan(arrays["dx"].array).all()
    device.replay(graph, 5)
    assert (arrays["dx"].array == expected).all()
    assert arrays["dy"].stream == 5
    with pytest.raises(InputError, match="dy, w, dx must be on the device"):
        device.capture(5, lambda: plan(stream=5, **integers()[0]))


def test_each_stream_has_its_workspace_unless_one_is_given(lending):
    device, make_plan, arrays, expected = lending
    plan = make_plan("wears_out")

    def is_fresh(**options):
        return (plan(**arrays, **options)["dx"].array == expected).all()

    assert [is_fresh(stream=stream) for stream in (1, 2, 1)] == [True, True, False]
    workspace = Lent(device, Tensor((4,), (1,), FP32), 0)
    assert is_fresh(stream=1, workspace=workspace)
    assert workspace.array[0] == 1


def test_a_device_array_that_does_not_fit_is_refused(lending):
    device, make_plan, arrays, _ = lending
    plan = make_plan()
    wrong = {
        "strides": Lent(device, replace(PROBLEM.x, strides=(70, 35, 7, 1))),
        "multiple of 16 bytes": Lent(device, PROBLEM.x, shift=2),
        "dtype float32": Lent(device, replace(PROBLEM.x, element=FP32)),
        "another device": Lent(device, PROBLEM.x, place=(2, 1)),
    }
    for message, dx in wrong.items():
        with pytest.raises(InputError, match=f"dx .*{message}"):
            plan(**{**arrays, "dx": dx})
    with pytest.raises(InputError, match="pass the output too"):
        plan(dy=arrays["dy"], w=arrays["w"])


@pytest.mark.gpu
def test_pytorch_tensors_in_a_pytorch_graph(gpu):
    torch = pytest.importorskip("torch")
    problem = pointwise(dtype=BF16)
    plan = Plan(problem, Flawed(dtype=BF16), gpu)
    inputs, expected = integers(problem)
    arrays = {
        name: torch.empty_strided(tensor.shape, tensor.strides, dtype=torch.bfloat16, device="cuda")
        for name, tensor in problem.tensors.items()
    }
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        plan(stream=torch.cuda.current_stream().cuda_stream, **arrays)
    for name, values in inputs.items():
        arrays[name].copy_(torch.from_numpy(values.astype(np.float32)))
    for run in (graph.replay, lambda: plan(**arrays)):
        arrays["dx"].fill_(np.nan)
        run()
        assert (arrays["dx"].float().cpu().numpy() == expected).all()


def test_brute_force_on_the_emulator_takes_the_best_estimate_that_passes():
    instances = [Flawed(flaw="hang", cost=4), Flawed(cost=3), Flawed(cost=2), Flawed(flaw="zeros")]
    plan = select(PROBLEM, instances, describe("emu:sm_80"), algo="brute_force")
    assert (plan.instance, plan.checked) == (Flawed(cost=2), True)


def test_a_named_instance_is_checked_unless_the_caller_opts_out():
    device, broken = describe("emu:sm_80"), Flawed(flaw="one_nan")
    assert not select(PROBLEM, [], device, instance=broken, check=False).checked
    assert select(PROBLEM, [], device, instance=Flawed()).checked
    with pytest.raises(CheckError, match="is nan"):
        select(PROBLEM, [], device, instance=broken)


def test_selection_says_why_it_has_no_answer():
    device = describe("emu:sm_80")
    with pytest.raises(UnsupportedError, match="2 x needs a pointwise filter"):
        select(pointwise(g=2), [Flawed(), Flawed(cost=2)], device)
    with pytest.raises(UnsupportedError, match="is for dtype=bf16"):
        select(PROBLEM, [], device, instance=Flawed(dtype=BF16))
    with pytest.raises(InputError, match="unknown algo 'best'; choose from brute_force"):
        select(PROBLEM, [Flawed()], device, algo="best")


def test_arrays_that_change_after_a_call_are_checked_again(lending):
    device, make_plan, arrays, expected = lending
    plan = make_plan()
    plan(**arrays)
    moved = Lent(device, PROBLEM.x)
    assert (plan(**{**arrays, "dx": moved})["dx"].array == expected).all()
    wrong = {
        "shape": moved.array[:, :1],
        "strides": np.lib.stride_tricks.as_strided(moved.array, strides=(0, 0, 0, 2)),
        "dtype": moved.array.view(np.int16),
        "multiple of 16": Lent(device, PROBLEM.x, shift=2).array,
    }
    for message, moved.array in wrong.items():
        with pytest.raises(InputError, match=message):
            plan(**{**arrays, "dx": moved})


def test_pytorch_tensors_skip_dlpack_only_on_their_own_stream(lending, monkeypatch):
    class Stand(Lent):
        is_cuda, requires_grad = True, False
        dtype = property(lambda self: self.array.dtype)
        shape = property(lambda self: self.array.shape)
        get_device = is_conj = is_neg = staticmethod(int)

        def stride(self):
            return self.array.strides

        def data_ptr(self):
            return self.array.ctypes.data

    _, make_plan, arrays, expected = lending
    native = SimpleNamespace(_cuda_getCurrentRawStream=lambda index: 5)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Stand, _C=native))
    for array in arrays.values():
        array.__class__ = Stand
    plan = make_plan()
    for stream, exported_for in ((5, 5), (5, None), (6, 6), (6, 6)):
        arrays["dx"].array[...], arrays["dy"].stream = np.nan, None
        assert (plan(stream=stream, **arrays)["dx"].array == expected).all()
        assert arrays["dy"].stream == exported_for
