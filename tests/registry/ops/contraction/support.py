"""Problems for contraction tests, and a judge that relies on `numpy.einsum` alone."""

import random
from string import ascii_letters

import numpy as np

from ckprof.profiler.io.formats.lists import read_source
from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.ops.contraction.notation import extents_text
from ckprof.registry.ops.contraction.problem import NARROWER, TYPES, ContractionProblem
from tests.judging import drift_of, small_integers

KINDS = [
    {"dtype": dtype, "compute_type": compute_type}
    for dtype in TYPES
    for compute_type in ("native", *NARROWER.get(dtype, ()))
]


def contraction(einsum, extents, dtype="fp16", **fields):
    return ContractionProblem(einsum=einsum, extents=extents, dtype=dtype, **fields)


def supporting(problem, target, split_k=1, **fields):
    """The shipped instances for a problem that have these field values."""
    return [
        one
        for one in catalog().candidates(problem.op, target, dtype=problem.dtype.name)
        if fields.items() <= {**one.fields, "kernel": one.kernel}.items()
        and one.refusal(problem, target, split_k) is None
    ]


def general(problem, target):
    [instance] = supporting(problem, target, offset_bits=64)
    return instance


def hiptensor_problems(shared_data):
    listings = [read_source(str(it)) for it in sorted(shared_data.glob("hiptensor/contraction*"))]
    assert len(listings) == 6
    assert all(it.requests and not it.faults and not it.lacking for it in listings)
    return list(dict.fromkeys(request.problem for it in listings for request in it.requests))


def random_problem(rng, *, aligned=False, most=2**19, **fields):
    """Up to six modes of each kind, in any order, with gaps. `aligned` leaves room for vectors."""
    while True:
        letters = iter(ascii_letters)
        counts = [rng.randint(int(aligned), 3 if aligned else 6) for _ in "mnk"]
        m, n, k, shared = ([next(letters) for _ in range(x)] for x in (*counts, rng.randint(0, 2)))
        extents = {x: rng.choice((1, 2, 2, 3, 5)) for x in m + n + k + shared}
        modes = {"a": m + k + shared, "b": n + k + shared, "e": m + n + shared}
        modes = {name: rng.sample(them, len(them)) for name, them in modes.items()}
        if aligned:
            extents |= {them[-1]: rng.choice((8, 16, 24, 64)) for them in modes.values()}
        if extents and np.prod(list(extents.values()), dtype=float) <= most:
            break
    if fields.get("beta") is not None:
        modes["d"] = modes["e"]
    for name, them in modes.items():
        order = them[::-1] if aligned else rng.sample(them, len(them))
        strides, reach = {}, 1
        for letter in order:
            strides[letter] = reach
            reach = reach * extents[letter] + rng.choice((0, 0, 8 if aligned else 3))
        fields[f"strides_{name}"] = tuple(strides[letter] for letter in them)
    a, b, e = ("".join(modes[name]) for name in "abe")
    return contraction(f"{a},{b}->{e}", extents_text(extents), **fields)


def shape_for(instance):
    """Two modes of each kind and a shared one, with tails and the least alignment it admits."""
    rng = random.Random(instance.uid)
    step = max(getattr(instance, f"{side}_vector", 8) for side in "abc")
    m, n, k = (max(size // step // 2, 1) * step + step for size in instance.block)
    left = "akbl" if instance.layout[0] == "k" else "kalb"
    right = "ckdl" if instance.layout[1] == "k" else "kcld"
    if getattr(instance, "permutes", False):
        left, right = rng.choice(((left, "ldck"), ("lbka", "ldkc")))
    scale = 1 + 2j if instance.dtype.is_complex else 2
    return contraction(
        f"s{left},s{right}->ascbd",
        f"s=2 a=3 b={m} c=2 d={n} k=5 l={k}",
        instance.dtype,
        compute_type=getattr(instance, "compute_type", "native"),
        **rng.choice(({}, {"alpha": scale}, {"alpha": scale, "beta": -scale})),
    )


def assert_agrees(problem, instance, device, split_k=1):
    """Sums of small integers are exact, so only scalars with fractions leave any error."""
    inputs = small_integers(problem)
    got = Plan(problem, instance, device, split_k)(**inputs)["e"]
    a, b, *d = (array.astype(complex) for array in inputs.values())
    expected = problem.alpha * np.einsum(problem.einsum, a, b, optimize=True)
    expected = np.asarray(expected + problem.beta * d[0] if d else expected)
    expected = (expected if problem.dtype.is_complex else expected.real).astype(got.dtype)
    whole = all(np.round(x) == x for x in (problem.alpha, problem.beta or 0))
    margin = 0 if whole else 8 * problem.dtype.unit_roundoff * np.abs(expected).max()
    where = f"{instance.type_string} on {device.spec}, split-K {split_k}: {problem.describe()}"
    if problem.operand_type.bits == 16 and drift_of(device):
        # A sum that lies halfway between two values of the output may then round either way.
        margin += drift_of(device) + 2 * problem.dtype.unit_roundoff * np.abs(expected).max()
    np.testing.assert_allclose(
        got.astype(complex), expected.astype(complex), 0, margin, equal_nan=False, err_msg=where
    )
