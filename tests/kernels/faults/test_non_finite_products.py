"""Inf and NaN in a GEMM, a contraction, a mixture of experts or a pooling reach only their outputs.

The expected values come from NumPy's own products, and not from the registry's references.
"""

import random

import numpy as np
import pytest

import ckprof
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.ops.pool.problem import PoolProblem
from tests.judging import small_integers
from tests.registry.ops.contraction.support import random_problem
from tests.registry.ops.gemm.support import LAYOUTS, gemm
from tests.registry.ops.moe.support import by_definition, moe, routed
from tests.registry.ops.scaled_gemm.support import BLOCKS, MX, exact_case, scaled

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered")
GPU = pytest.param(None, marks=pytest.mark.gpu, id="gpu")
SMALL, LARGE = (2, 9), (20, 70)


def on(*archs):
    return pytest.mark.parametrize("spec", [*(f"emu:{arch}" for arch in archs), GPU])


def plant(rng, array):
    """Inf, -Inf and NaN, mostly on the edges, which is where a tile meets foreign data."""
    for value in (np.inf, -np.inf, np.nan):
        index = [rng.choice((0, length - 1, rng.randrange(length))) for length in array.shape]
        array[tuple(index)] = np.array(value).astype(array.dtype)


def planted(rng, inputs, names):
    inputs = {name: np.array(values) for name, values in inputs.items()}
    for name in names:
        plant(rng, inputs[name])
    return inputs


def wide(array):
    return array.astype(complex if np.iscomplexobj(array) else float)


def sizes(rng, device, step=8):
    """With tails. On a GPU there are several tiles."""
    return [step * rng.randint(*(SMALL if device.emulated else LARGE)) for _ in "mnk"]


class Trials:
    """Runs one instance of each family that takes a problem, and notes the families."""

    def __init__(self, spec):
        self.device, self.rng, self.kernels = describe(spec), random.Random(spec or 0), set()
        self.is_hopper = self.device.target.has_tensor_copy

    def run(self, problem, inputs, expected, split_k=1):
        target = self.device.target
        found = list(catalog().candidates(problem.op, target, dtype=problem.dtype.name))
        self.rng.shuffle(found)
        found = [it for it in found if not it.refusal(problem, target, split_k)]
        families = {(it.kernel, "wgmma" in it.type_string): it for it in found}
        assert families, problem.describe()
        self.kernels |= {kernel for kernel, _ in families}
        for instance in families.values():
            outputs = Plan(problem, instance, self.device, split_k)(**inputs)
            for name, values in expected.items():
                where = f"{instance.type_string}, split-K {split_k}: {problem.describe()}"
                got, is_finite = wide(outputs[name]), np.isfinite(values)
                np.testing.assert_array_equal(np.isfinite(got), is_finite, where)
                np.testing.assert_allclose(
                    got[is_finite], values[is_finite], 2**-7, 0.1, True, where
                )
        everything = np.concatenate([np.isfinite(it).ravel() for it in expected.values()])
        assert 0 < everything.mean() < 1


@on("gfx950", "gfx1100")
def test_gemms(spec):
    trials = Trials(spec)
    rng, device = trials.rng, trials.device
    kinds = [
        ({}, 1),
        ({"dtype": "bf16", "fusion": "add"}, 3),
        ({"partition": "two_tile", "grid": 5}, 1),
        ({"dtype": "fp32" if "gfx11" in device.spec else "tf32", "batch_count": (3,)}, 2),
        ({"dtype": "fp8", "c_dtype": "bf16", "coarse_sums": True}, 1),
    ]
    for fields, split_k in kinds * (1 if device.emulated else 3):
        is_narrow = fields.get("dtype") == "fp8"
        step = 16 if is_narrow else 8
        layout = "mk_nk" if is_narrow else rng.choice(LAYOUTS)
        problem = gemm(*sizes(rng, device, step), layout=layout, **fields)
        inputs = planted(rng, small_integers(problem), problem.inputs)
        c = wide(inputs["a"]) @ wide(inputs["b"]) + wide(inputs.get("d0", np.zeros(())))
        trials.run(problem, inputs, {"c": c}, split_k)
    assert trials.kernels >= {"tiled", "stream_k", *["hopper"] * trials.is_hopper}


@on("sm_89", "gfx90a")
def test_grouped_gemms(spec):
    trials = Trials(spec)
    rng = trials.rng
    for split_k in (1, 2):
        m, n, k = zip(*(sizes(rng, trials.device) for _ in range(3)), strict=True)
        problem = gemm(m, n, k, rng.choice(("fp16", "bf16")), layout=rng.choice(LAYOUTS))
        inputs = planted(rng, small_integers(problem), ("a[1]", "b[1]", "b[2]"))
        c = {f"c[{i}]": wide(inputs[f"a[{i}]"]) @ wide(inputs[f"b[{i}]"]) for i in range(3)}
        trials.run(problem, inputs, c, split_k)


def scaled_operand(problem, name, inputs):
    values = wide(inputs[name])
    if scales := problem.scales.get(name):
        block = (scales.lines or 9999, scales.depth or 9999)[:: 1 if name == "a" else -1]
        rows, columns = (np.arange(n) // size for n, size in zip(values.shape, block, strict=True))
        values = values * wide(inputs[scales.name])[np.ix_(rows, columns)]
    return values


@on("sm_89", "gfx950")
def test_scaled_gemms(spec):
    trials = Trials(spec)
    rng = trials.rng
    kinds = [
        {**BLOCKS, "coarse_sums": True},
        MX,
        {"a_scale": "row", "b_scale": "column", "preshuffle": True},
        {"dtype": "bf16", "b_dtype": "int8", "b_scale": "128x1", "preshuffle": True, "m": 13},
        {"dtype": "bf8", **MX},
    ]
    for fields in kinds:
        m, n, k = sizes(rng, trials.device, 16)
        problem = scaled(**{"m": m, "n": n, "k": 2 * k + 128, **fields})
        plain = problem.changed(preshuffle=False)
        few_lines = [it.name for it in plain.scales.values() if it.lines == 1]
        floats = [name for name in "ab" if not plain.element_of(name).is_integer]
        inputs = planted(rng, exact_case(plain)[0], [*floats, *few_lines])
        c = scaled_operand(plain, "a", inputs) @ scaled_operand(plain, "b", inputs)
        if problem.preshuffle:
            weights = {name: values for name, values in inputs.items() if name[0] == "b"}
            inputs |= ckprof.preshuffle(problem, **weights)
        trials.run(problem, inputs, {"c": c}, 1 if "m" in fields else rng.choice((1, 1, 2)))
    special = {"microscaled"} if "gfx950" in trials.device.spec else {"skinny"}
    assert trials.kernels >= {"unpacking", "preshuffled", *special, *["hopper"] * trials.is_hopper}


@on("sm_89")
def test_contractions(spec):
    trials = Trials(spec)
    rng = trials.rng
    for dtype, beta in (("fp16", None), ("bf16", 2), ("fp64", None), ("cfp32", -1)):
        problem = random_problem(rng, aligned=True, most=2**18, dtype=dtype, beta=beta)
        inputs = planted(rng, small_integers(problem), problem.inputs)
        e = np.einsum(problem.einsum, wide(inputs["a"]), wide(inputs["b"]))
        e = e + beta * wide(inputs["d"]) if beta else e
        trials.run(problem, inputs, {"e": e}, rng.choice((1, 2)))


@on("sm_89", "gfx1201")
def test_mixtures_of_experts(spec):
    trials = Trials(spec)
    rng = trials.rng
    for number, dtype in enumerate(("fp16", "bf16", "fp8", "bf16")):
        tokens, n, k = sizes(rng, trials.device, 16)
        fields = {"combine": number % 2 == 1, "routing_weights": number > 0}
        fields["coarse_sums"] = dtype == "fp8"
        layout = "mk_nk" if dtype == "fp8" else rng.choice(("mk_nk", "mk_kn"))
        problem = moe(tokens + 3, rng.randint(3, 6), 2, n, k, dtype, layout=layout, **fields)
        inputs = planted(rng, routed(problem), sorted(problem.inputs.keys() - {"expert_ids"}))
        trials.run(problem, inputs, {"c": by_definition(problem, inputs)}, 1 + (number == 3))
    assert trials.kernels >= {"tiled", *["hopper"] * trials.is_hopper}


@on("gfx942")
@pytest.mark.parametrize(("reduce_op", "reduce"), [("max", np.max), ("average", np.mean)])
def test_pooling(spec, reduce_op, reduce):
    trials = Trials(spec)
    rng = trials.rng
    for size, stride in ((2, 3), (3, 2), (7, 1)):
        fields = {"filter": (size, size), "strides": (stride, stride), "reduce_op": reduce_op}
        problem = PoolProblem(dtype="fp16", n=2, c=rng.choice((3, 8)), input=(9, 12), **fields)
        inputs = planted(rng, small_integers(problem), ["x"] * 4)
        windows = np.lib.stride_tricks.sliding_window_view(wide(inputs["x"]), (size, size), (2, 3))
        trials.run(problem, inputs, {"y": reduce(windows[:, :, ::stride, ::stride], axis=(4, 5))})
