"""Convolutions written as CK's tests write them, and an exact way to judge a kernel on one."""

import numpy as np

from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.core.cost import estimate_us
from ckprof.registry.ops.conv.problem import (
    ConvBwdDataProblem,
    ConvBwdWeightProblem,
    ConvFwdProblem,
)

PER_AXIS = ("filter", "input", "strides", "dilations", "left_pads", "right_pads")
FWD, DATA, WEIGHT = ConvFwdProblem.op, ConvBwdDataProblem.op, ConvBwdWeightProblem.op
MODELS = {FWD: ConvFwdProblem, DATA: ConvBwdDataProblem, WEIGHT: ConvBwdWeightProblem}
OTHER_LAYOUTS = ("GNHWC", "NGCHW", "NGCHW/GKYXC", "GNCHW")
AMD = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1151", "gfx1201")
# Per kind: the fields of its instances, and its choices of G, K and C.
DIRECT_KINDS = {
    "groups": ({"kernel": "direct", "folded": False}, (2, 5, 18), (2, 4, 8, 24), (3, 4, 8, 16)),
    "stems": ({"kernel": "direct", "folded": True}, (1,), (8, 24, 64), (1, 2, 3, 4, 6)),
    "depthwise": ({"kernel": "depthwise"}, (8, 11, 18, 36, 72), (1, 1, 2, 3), (1,)),
}


def conv(line, dtype="fp16", op=DATA, **fields):
    """`ndim G N K C filter input strides dilations left_pads right_pads`."""
    ndim, g, n, k, c, *rest = map(int, line.split())
    assert len(rest) == 6 * ndim
    axes = {name: rest[i * ndim : (i + 1) * ndim] for i, name in enumerate(PER_AXIS)}
    return MODELS[op](dtype=dtype, g=g, n=n, k=k, c=c, **axes, **fields)


def ck_shapes(shared_data, op=DATA):
    """The shapes of CK's own tests for one direction, the large ones included."""
    section, lines = "", []
    for line in (shared_data / "ck_test_shapes.txt").read_text().splitlines():
        if line.startswith("## "):
            section = line[3:]
        elif line[:1].isdigit() and section.startswith(op):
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


def random_problem(rng, op, widths, dtype):
    """Every axis has its own size, stride, dilation and pads."""
    ndim, (g, k, c) = rng.choice((1, 2, 2, 3)), map(rng.choice, widths)
    axes = []
    for _ in range(ndim):
        size = rng.randint(1, rng.choice((4, 4, 9)) if ndim < 3 else 3)
        stride, dilation = rng.choice((1, 1, 2, 2, 3)), rng.choice((1, 1, 1, 2, 3))
        left, right = rng.randint(0, 3), rng.randint(0, 3)
        least = max((size - 1) * dilation + 1 - left - right, 1)
        extent = least + rng.randint(0, (90, 20, 4)[ndim - 1])
        axes.append((size, extent, stride, dilation, left, right))
    numbers = (ndim, g, rng.randint(1, 4), k, c, *np.transpose(axes).flat)
    return conv(" ".join(map(str, numbers)), dtype, op)


def shipped(target, op=DATA, layout="NHWGC", **fields):
    """The shipped instances for a target that have these field values."""
    found = catalog().instances(op, target.name, fields.get("dtype"), layout)
    return [one for one in found if fields.items() <= {**one.fields, "kernel": one.kernel}.items()]


def supporting(problem, target, split_k=1, **fields):
    found = shipped(target, problem.op, problem.layout, dtype=problem.dtype.name, **fields)
    return [one for one in found if one.refusal(problem, target, split_k) is None]


def best(problem, target, **fields):
    found = supporting(problem, target, **fields)
    return min(found, key=lambda one: estimate_us(one.program(problem, target), target))


def run(problem, instance, device, inputs, split_k=1):
    [output] = Plan(problem, instance, device, split_k)(**inputs).values()
    return output.astype(np.float64)


def shapes_for(instance):
    """Shapes with tails along every axis, those that the instance is meant for first."""
    fields = instance.fields
    if instance.kernel.endswith("pointwise"):
        return PLANAR_SHAPES
    if instance.kernel == "hopper":
        return HOPPER_SHAPES
    if instance.kernel.startswith("depthwise"):
        return DEPTHWISE_SHAPES
    if fields.get("folded"):
        return STEM_SHAPES
    if instance.kernel.startswith("direct"):
        return DIRECT_SHAPES + ODD_SHAPES + DENSE_SHAPES + POINTWISE_SHAPES
    if fields.get("pointwise"):
        return POINTWISE_SHAPES
    if fields.get("merged_groups", 1) > 1:
        return DIRECT_SHAPES + DEPTHWISE_SHAPES
    return ODD_SHAPES + DENSE_SHAPES


def problems_for(instance, target):
    """Those of its shapes that it supports, in its own direction, types and layout."""
    kind = {name: getattr(instance, name) for name in instance.kind}
    problems = (conv(line, op=instance.op, **kind) for line in shapes_for(instance))
    return [problem for problem in problems if instance.refusal(problem, target) is None]


HOPPER_SHAPES = (
    "2 2 70 72 40 3 2 19 23 1 1 1 2 1 0 2 1",
    "3 4 3 56 136 2 3 2 7 6 9 2 1 1 2 1 1 1 1 0 0 1 0",
    "1 2 5 264 24 4 301 1 1 2 1",
    "2 1 3 40 80 3 3 12 14 1 1 1 1 1 1 1 1",
)
ODD_SHAPES = (
    "2 1 2 72 3 7 5 21 18 2 2 1 1 3 2 3 1",
    "3 3 2 5 7 2 3 2 5 6 7 1 2 3 2 1 1 1 1 0 0 1 0",
)
DENSE_SHAPES = (
    "2 2 3 72 40 3 2 9 11 2 1 1 2 1 0 2 1",
    "2 1 2 64 264 3 3 12 12 1 1 1 1 1 1 1 1",
    "3 1 2 136 24 2 3 1 5 6 7 1 2 3 2 1 1 1 1 0 0 1 0",
    "2 2 3 80 48 3 2 9 11 2 1 1 2 1 0 2 1",
    "2 1 2 144 272 3 3 10 13 1 1 1 1 1 1 1 1",
    "3 3 2 48 16 2 3 3 5 6 7 1 1 1 1 1 1 1 1 1 0 1 1",
)
POINTWISE_SHAPES = (
    "2 2 3 72 40 1 1 9 11 1 1 1 1 0 0 0 0",
    "2 1 2 256 256 1 1 16 16 1 1 1 1 0 0 0 0",
    "1 3 5 136 88 1 61 1 1 0 0",
    "1 3 5 144 80 1 61 1 1 0 0",
    "3 2 2 16 176 1 1 1 3 5 7 1 1 1 1 1 1 0 0 0 0 0 0",
)
PLANAR_SHAPES = (
    "2 2 3 72 40 1 1 12 14 1 1 1 1 0 0 0 0",
    "3 1 2 280 136 1 1 1 2 6 26 1 1 1 1 1 1 0 0 0 0 0 0",
    "2 1 5 21 48 1 1 14 14 1 1 1 1 0 0 0 0",
    "1 1 7 40 200 1 88 1 1 0 0",
    "2 3 4 24 16 1 1 7 7 1 1 1 1 0 0 0 0",
)
DIRECT_SHAPES = (
    "2 19 3 8 8 3 3 15 19 1 1 1 1 1 1 1 1",
    "2 22 2 4 4 3 2 13 10 2 1 1 2 1 0 2 1",
    "2 5 5 24 24 1 3 7 7 1 2 1 1 0 1 0 1",
    "3 18 2 8 8 2 1 2 5 6 7 1 1 1 2 1 1 1 0 1 0 0 0",
    "1 10 3 16 8 3 101 1 1 1 1",
    "2 7 2 8 8 2 3 11 12 2 1 1 2 1 0 2 1",
)
STEM_SHAPES = (
    "2 1 2 24 3 5 5 21 37 2 2 1 1 2 2 2 1",
    "2 1 3 32 3 3 3 9 19 1 1 1 1 1 1 1 1",
    "2 1 2 16 4 4 4 12 28 4 4 1 1 0 0 0 0",
    "1 1 3 40 1 7 101 2 1 3 3",
)
DEPTHWISE_SHAPES = (
    "2 104 3 1 1 3 3 15 19 1 1 1 1 1 1 1 1",
    "2 40 2 1 1 3 2 13 10 2 1 1 2 1 0 2 1",
    "3 24 2 1 1 2 1 2 5 6 7 1 1 2 2 1 1 1 0 1 0 0 0",
    "1 48 3 2 1 3 101 1 1 1 1",
)
