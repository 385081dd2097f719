"""Problems for scaled GEMM, and data and answers that owe nothing to the registry's reference."""

import random

import numpy as np

import ckprof
from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.hardware.dtypes import E8M0, INT4
from ckprof.registry.ops.scaled_gemm.problem import ScaledGemmProblem
from tests.judging import assert_rounded_from

PORTABLE = ("unpacking", "preshuffled", "microscaled", "general")
BLOCKS = {"a_scale": "1x128", "b_scale": "128x128"}
MX = {"a_scale": "1x32", "b_scale": "32x1", "scale_dtype": "e8m0"}
SCALES = (
    {},
    {"a_scale": "tensor", "b_scale": "tensor"},
    {"a_scale": "row", "b_scale": "column"},
    {"a_scale": "tensor", "scale_dtype": "e8m0"},
    {"a_scale": "1x64"},
    {"b_scale": "32x1", "scale_dtype": "fp16"},
    {"a_scale": "row", "b_scale": "128x1", "scale_dtype": "bf16"},
    {"a_scale": "24x96", "b_scale": "96x10"},
    {"a_scale": "128x256", "b_scale": "column"},
    BLOCKS,
    MX,
)


def scaled(m, n, k, dtype="fp8", **fields):
    return ScaledGemmProblem(m=m, n=n, k=k, dtype=dtype, **fields)


def shipped(target=None):
    return [one for one in catalog().instances("scaled_gemm", target) if one.kernel in PORTABLE]


def supporting(problem, target, split_k=1, **fields):
    return [
        one
        for one in catalog().candidates(problem.op, target, dtype=problem.dtype.name)
        if one.kernel in PORTABLE
        and fields.items() <= {**one.fields, "kernel": one.kernel}.items()
        and one.refusal(problem, target, split_k) is None
    ]


def one_per_kernel(problem, target, split_k=1):
    """The last of each, which has the smallest tile."""
    return list({one.kernel: one for one in supporting(problem, target, split_k)}.values())


def shape_for(instance, target):
    """A problem with tails along every axis, padded lines, and a seeded kind of scales."""
    rng, (m, n, k) = random.Random(instance.uid), instance.block
    b_dtype = getattr(instance, "b_dtype", instance.dtype)
    depth = max(3 * k, 256) + (64 if b_dtype.bits == 6 else 32)
    fields = {"b_dtype": b_dtype, "stride_a": depth + 64, "stride_c": n + 32}
    fields["fusion"] = rng.choice(("none", "none", "add_relu"))
    weights = [{"stride_b": depth + 128}, *[{"preshuffle": True}] * (b_dtype.bits != 6)]
    problems = [
        scaled(m + 3, n + 8, depth, instance.dtype, **fields, **scales, **form)
        for scales in (*SCALES, *[MX] * 4)
        for form in weights
    ]
    return rng.choice([one for one in problems if not instance.refusal(one, target)])


def packed(values, dtype, axis):
    """By way of single bits."""
    if dtype.bits >= 8:
        return values.astype(dtype.numpy)
    codes = np.moveaxis(values.astype(dtype.numpy).view(np.uint8), axis, -1)
    bits = np.unpackbits(codes[..., None], axis=-1, count=dtype.bits, bitorder="little")
    bits = bits.reshape(*codes.shape[:-1], codes.shape[-1] * dtype.bits)
    return np.moveaxis(np.packbits(bits, axis=-1, bitorder="little"), -1, axis)


def exact_case(problem, seed=0):
    """Inputs whose sums are exact in fp32, and the unrounded answer."""
    rng, inputs, values = np.random.default_rng(seed), {}, {}
    for name, k_axis in (("a", -1), ("b", -2)):
        dtype, shape = problem.element_of(name), problem.matrix(name).shape
        numbers = rng.integers(*((-8, 8) if dtype == INT4 else (-4, 5)), shape)
        inputs[name], values[name] = packed(numbers, dtype, k_axis), numbers.astype(float)
        if (word := getattr(problem, f"{name}_scale")) == "none":
            continue
        whole = {"tensor": "9999x9999", "row": "1x9999", "column": "9999x1"}
        rows, columns = map(int, whole.get(word, word).split("x"))
        tensor = problem.inputs[f"{name}_scale"]
        scales = rng.choice((0.5, 2, 4) if tensor.element == E8M0 else (-1, 2, 3), tensor.shape)
        inputs[f"{name}_scale"] = scales.astype(tensor.dtype)
        for *batch, row, column in np.ndindex(scales.shape):
            block = (
                slice(it * size, (it + 1) * size) for it, size in ((row, rows), (column, columns))
            )
            values[name][*batch, *block] *= scales[*batch, row, column]
    for name in problem.fusion.tensors:
        inputs[name] = rng.integers(-3, 4, problem.inputs[name].shape).astype(
            problem.output_type.numpy
        )
    if problem.preshuffle:
        inputs |= ckprof.preshuffle(problem, **{k: v for k, v in inputs.items() if k[0] == "b"})
    return inputs, problem.fused.reference(values["a"] @ values["b"], inputs)


def assert_exact(problem, instance, device, split_k=1):
    inputs, expected = exact_case(problem)
    got = Plan(problem, instance, device, split_k)(**inputs)["c"]
    where = f"{instance.type_string} on {device.spec}, split-K {split_k}: {problem.describe()}"
    assert_rounded_from(got, expected, device, where)
