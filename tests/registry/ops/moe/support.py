import math

import ml_dtypes
import numpy as np

from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.ops.moe.problem import MoeProblem
from tests.judging import assert_rounded_from, drift_of, small_integers

BAD_IDS = (-1, 2**31 - 1, -(2**31), 1024, 2**16)
SCALES = {
    "none": {},
    "tensor": {"a_scale": "tensor", "b_scale": "tensor"},
    "token": {"a_scale": "row", "b_scale": "column"},
    "block": {"a_scale": "1x128", "b_scale": "128x128"},
}
ACTIVATIONS = {
    "none": lambda x: x,
    "silu": lambda x: x / (1 + np.exp(-x.clip(-700))),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf, [float])(x / math.sqrt(2))) / 2,
}


def moe(tokens=37, experts=5, top_k=2, n=24, k=40, dtype="bf16", **fields):
    return MoeProblem(dtype=dtype, tokens=tokens, experts=experts, top_k=top_k, n=n, k=k, **fields)


def supporting(problem, target, split_k=1):
    found = catalog().candidates("moe_gemm", target, dtype=problem.dtype.name)
    return [one for one in found if not one.refusal(problem, target, split_k)]


def shape_for(instance, **fields):
    """Several tiles of an expert, with tails along every axis."""
    m, n, k = instance.block
    tail = 3 if instance.fields.get("a_vector") == 1 else 16
    # wgmma's sums of fp8 are accurate enough only in a long reduction.
    is_coarse = instance.atom.name == "wgmma_64xNx32" and instance.dtype.is_fp8
    steps = 64 if is_coarse and not fields.get("coarse_sums") else 2
    # A gate of an odd number of 64 columns ends inside a block of scales.
    columns = 2 * (192 if instance.kernel == "hopper" else n // 2 + tail)
    sizes = {"n": columns if fields.get("gated") else n + tail, "k": steps * k + tail}
    if "x" in fields.get("a_scale", ""):
        sizes["k"] = max(sizes["k"], 128 + tail)
    return moe(m + 9, 3, 2, dtype=instance.dtype, layout=instance.layout, **sizes | fields)


def scales_of(word, scales, rows, columns):
    """One scale for each element of a matrix, by the word of the problem's field."""
    words = {"tensor": (rows, columns), "row": (1, columns), "column": (rows, 1)}
    block = words.get(word) or tuple(map(int, word.split("x")))
    return np.kron(scales, np.ones(block))[:rows, :columns]


def requantised(problem, row):
    """Each element becomes the nearest number of fp8 times its block's scale."""
    depth = problem.k if problem.a_scale == "row" else int(problem.a_scale[2:])
    fp8, values = problem.dtype.numpy, []
    for block in np.split(row, range(depth, problem.k, depth)):
        scale = 2.0**-126
        while np.abs(block).max() / scale > float(ml_dtypes.finfo(fp8).max):
            scale *= 2
        values.append((block / scale).astype(fp8).astype(np.float64) * scale)
    return np.concatenate(values)


def by_definition(problem, inputs):
    """One route at a time."""
    c = np.zeros((problem.tokens, problem.top_k, problem.n))
    a, b = (inputs[name].astype(np.float64) for name in "ab")
    if problem.a_dtype:
        a = np.apply_along_axis(lambda row: requantised(problem, row), -1, a) if a.size else a
    elif problem.a_scale != "none":
        rows, scales = math.prod(a.shape[:-1]), inputs["a_scale"]
        scales = scales.reshape(math.prod(scales.shape[:-1]), scales.shape[-1])
        a *= scales_of(problem.a_scale, scales, rows, problem.k).reshape(a.shape)
    if problem.b_scale != "none":
        b *= [scales_of(problem.b_scale, it, problem.k, problem.n) for it in inputs["b_scale"]]
    for route, expert in np.ndenumerate(inputs["expert_ids"]):
        if 0 <= expert < problem.experts:
            weight = inputs["routing_weights"][route] if problem.routing_weights else 1
            c[route] = weight * (a[route if problem.combine else route[0]] @ b[expert])
    if problem.gated:
        gate, up = np.split(c, 2, axis=-1)
        return ACTIVATIONS[problem.activation](gate) * up
    return c.sum(1) if problem.combine else ACTIVATIONS[problem.activation](c)


def routed(problem, ids=None):
    """Small integers. By default the routing has an empty expert and bad ids.

    Scales are small multiples of a power of two. Where there is an activation, the sums are brought
    into the range in which it bends.
    """
    drawn = problem.drawn_inputs(np.random.default_rng(1), exact=True)
    given = {} if ids is None else {"expert_ids": np.asarray(ids, np.int32)}
    inputs, random = small_integers(problem), np.random.default_rng(2)
    for name in (name for name in problem.inputs if name.endswith("_scale")):
        inputs[name] = random.integers(1, 6, inputs[name].shape).astype(np.float32) / 16
    if problem.a_dtype:
        # Some of these are rounded, some are ties, and the rows reach different powers of two.
        limits = np.resize((0, 3, 28, 29, 30, 31, 60), (*problem.a.shape[:-1], 1))
        inputs["a"] = random.integers(-limits, limits + 1, problem.a.shape).astype(problem.a.dtype)
    if problem.activation != "none" and not (problem.scales or problem.dtype.is_integer):
        inputs["a"] = (inputs["a"] / 16).astype(problem.a.dtype)
    return inputs | drawn | given


def assert_right(problem, instance, device, split_k=1, inputs=None):
    inputs = inputs or routed(problem)
    got = Plan(problem, instance, device, split_k)(**inputs)["c"]
    where = f"{instance.type_string} on {device.spec}: {problem.describe()}"
    right = by_definition(problem, inputs)
    if problem.activation == "none":
        assert_rounded_from(got, right, device, where)
    else:
        rounding = problem.output_type.unit_roundoff * 1.001
        slack = 2**-22 * np.abs(right).max(initial=1) + drift_of(device)
        np.testing.assert_allclose(got.astype(np.float64), right, rounding, slack, err_msg=where)
