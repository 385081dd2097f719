"""Problems for GEMM tests, and a way to judge a kernel that relies on NumPy alone."""

import random

from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.ops.gemm.grouped_problem import GroupedGemmProblem
from ckprof.registry.ops.gemm.problem import LAYOUT_LETTERS, GemmProblem

LAYOUTS = tuple(LAYOUT_LETTERS.values())
AMD = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1151", "gfx1201")
PORTABLE = ("tiled", "stream_k")


def gemm(m, n, k, dtype="fp16", **fields):
    model = GroupedGemmProblem if isinstance(m, tuple) else GemmProblem
    return model(m=m, n=n, k=k, dtype=dtype, **fields)


def ck_shapes(shared_data, section):
    """The sizes of one of CK's tests. A list of sizes becomes a tuple."""
    text = (shared_data / "ck_test_shapes.txt").read_text()
    lines = text.split(f"## {section}\n")[1].split("\n## ")[0].splitlines()
    return [
        [tuple(map(int, word.split(","))) if "," in word else int(word) for word in line.split()]
        for line in lines
        if line[:1].isdigit()
    ]


def ck_problems(shared_data, rng, dtypes=("fp16", "bf16")):
    """Each shape of CK's tests with a split-K that they use, in a seeded layout and type."""

    def kind():
        return {"layout": rng.choice(LAYOUTS), "dtype": rng.choice(dtypes)}

    for m, n, k in ck_shapes(shared_data, "gemm"):
        yield gemm(m, n, k, **kind()), rng.choice((1, 2, 3, 5, 8))
    for m, n, k, batch in ck_shapes(shared_data, "batched_gemm"):
        yield gemm(m, n, k, batch_count=(batch,), **kind()), 1
    for ms, n, k in ck_shapes(shared_data, "grouped_gemm"):
        yield gemm(ms, (n,) * len(ms), (k,) * len(ms), **kind()), rng.choice((1, 2))


def supporting(problem, target, split_k=1, **fields):
    """The shipped instances for a problem that have these field values."""
    return [
        one
        for one in catalog().candidates(problem.op, target, dtype=problem.dtype.name)
        if fields.items() <= {**one.fields, "kernel": one.kernel}.items()
        and (target.vendor == "nvidia" or one.kernel in PORTABLE)
        and one.refusal(problem, target, split_k) is None
    ]


def widest(problem, target, split_k=1, **fields):
    """The small-tiled one of those with the widest loads."""
    found = supporting(problem, target, split_k, **fields)
    found = [one for one in found if one.kernel in PORTABLE]
    return max(found, key=lambda one: (one.a_vector, -one.block.m * one.block.n))


def shape_for(instance):
    """A problem with tails along every axis, padded lines, and the least alignment it admits."""
    rng = random.Random(instance.uid)
    step = max(instance.a_vector, instance.b_vector, instance.c_vector)
    m, n, k = instance.block
    sizes = {"m": m + 3 * step, "n": n + step, "k": (instance.stages + 1) * k + step}
    fields = {"dtype": instance.dtype, "layout": instance.layout}
    if instance.dtype.is_integer:
        fields["c_dtype"] = rng.choice(("int8", "int32"))
    else:
        fields["fusion"] = rng.choice(("none", "none", "add_relu", "add_multiply"))
    stride = max(sizes.values()) + 2 * step
    strides = {f"stride_{name}": stride for name in "abc"}
    if instance.op == "grouped_gemm":
        sizes = {name: (step, 0, size) for name, size in sizes.items()}
        strides = dict.fromkeys(strides, (stride,) * 3)
    elif instance.kernel == "stream_k":
        fields |= {"partition": "one_tile", "grid": 3}
    return gemm(**sizes, **strides, **fields)


def run(problem, instance, device, inputs, split_k=1):
    return Plan(problem, instance, device, split_k)(**inputs)
