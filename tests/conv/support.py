"""Convolutions written as CK's tests write them, and an exact way to judge a kernel on one."""

import numpy as np

from ckprof.profiler.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.conv.problem import ConvBwdDataProblem

PER_AXIS = ("filter", "input", "strides", "dilations", "left_pads", "right_pads")


def conv(line, dtype="fp16"):
    """`ndim G N K C filter input strides dilations left_pads right_pads`."""
    ndim, g, n, k, c, *rest = map(int, line.split())
    assert len(rest) == 6 * ndim
    axes = {name: rest[i * ndim : (i + 1) * ndim] for i, name in enumerate(PER_AXIS)}
    return ConvBwdDataProblem(dtype=dtype, g=g, n=n, k=k, c=c, **axes)


def ck_shapes(shared_data):
    """The backward-data shapes of CK's own tests."""
    section, lines = "", []
    for line in (shared_data / "ck_test_shapes.txt").read_text().splitlines():
        if line.startswith("## "):
            section = line[3:]
        elif line[:1].isdigit() and section.startswith("grouped_conv_bwd_data"):
            lines.append(line)
    return list(dict.fromkeys(lines))


def random_line(rng, widths=((1, 1), (2, 1), (3, 5), (4, 4), (8, 8), (16, 8), (24, 24), (40, 16))):
    """A small problem in which every axis has its own size, stride, dilation and pads."""
    ndim = rng.randint(1, 3)
    k, c = rng.choice(widths)
    axes = []
    for _ in range(ndim):
        size = rng.randint(1, 4 if ndim < 3 else 3)
        stride, dilation = rng.choice((1, 1, 2, 3)), rng.choice((1, 1, 2, 3))
        left, right = rng.randint(0, 3), rng.randint(0, 3)
        least = max((size - 1) * dilation + 1 - left - right, 1)
        extent = least + rng.randint(0, (40, 11, 4)[ndim - 1])
        axes.append((size, extent, stride, dilation, left, right))
    groups = rng.choice((8, 11, 18, 36) if c == 1 else (1, 2, 3, 5))
    numbers = (ndim, groups, rng.randint(1, 3), k, c, *np.transpose(axes).flat)
    return " ".join(map(str, numbers))


def shipped(target, **fields):
    """The shipped instances for a target that have these field values."""
    found = catalog().instances(op=ConvBwdDataProblem.op, arch=target.name)
    return [one for one in found if fields.items() <= {**one.fields, "kernel": one.kernel}.items()]


def supporting(problem, target, split_k=1, **fields):
    found = shipped(target, dtype=problem.dtype.name, **fields)
    return [one for one in found if one.refusal(problem, target, split_k) is None]


def small_integers(problem, seed=0):
    """Inputs whose sums are exact in fp32, so that a result can be compared bit for bit."""
    rng = np.random.default_rng(seed)
    return {
        name: rng.integers(-3, 4, tensor.shape).astype(tensor.dtype)
        for name, tensor in problem.inputs.items()
    }


def run(problem, instance, device, inputs, split_k=1):
    return Plan(problem, instance, device, split_k)(**inputs)["dx"].astype(np.float64)


def assert_exact(problem, instance, device, split_k=1):
    inputs = small_integers(problem)
    expected = problem.reference(inputs)["dx"].astype(problem.dtype.numpy).astype(np.float64)
    where = f"{instance.type_string} on {device.spec}, split-K {split_k}: {problem.describe()}"
    np.testing.assert_array_equal(run(problem, instance, device, inputs, split_k), expected, where)


def shapes_for(instance):
    """Shapes with tails along every axis, of which each instance supports at least three."""
    fields = instance.fields
    if instance.kernel == "depthwise":
        return DEPTHWISE_SHAPES
    if instance.kernel == "direct":
        return DIRECT_SHAPES
    if fields["pointwise"]:
        return POINTWISE_SHAPES
    return DIRECT_SHAPES + DEPTHWISE_SHAPES if fields["merged_groups"] > 1 else DENSE_SHAPES


DENSE_SHAPES = (
    "2 2 3 72 40 3 2 9 11 2 1 1 2 1 0 2 1",
    "2 1 2 64 264 3 3 12 12 1 1 1 1 1 1 1 1",
    "3 1 2 136 24 2 3 1 5 6 7 1 2 3 2 1 1 1 1 0 0 1 0",
)
POINTWISE_SHAPES = (
    "2 2 3 72 40 1 1 9 11 1 1 1 1 0 0 0 0",
    "2 1 2 256 256 1 1 16 16 1 1 1 1 0 0 0 0",
    "1 3 5 136 88 1 61 1 1 0 0",
)
DIRECT_SHAPES = (
    "2 19 3 8 8 3 3 15 19 1 1 1 1 1 1 1 1",
    "2 22 2 4 4 3 2 13 10 2 1 1 2 1 0 2 1",
    "2 5 5 24 24 1 3 7 7 1 2 1 1 0 1 0 1",
    "3 18 2 8 8 2 1 2 5 6 7 1 1 1 2 1 1 1 0 1 0 0 0",
    "1 10 3 16 8 3 101 1 1 1 1",
)
DEPTHWISE_SHAPES = (
    "2 104 3 1 1 3 3 15 19 1 1 1 1 1 1 1 1",
    "2 40 2 1 1 3 2 13 10 2 1 1 2 1 0 2 1",
    "3 24 2 1 1 2 1 2 5 6 7 1 1 2 2 1 1 1 0 1 0 0 0",
    "1 48 3 2 1 3 101 1 1 1 1",
)
