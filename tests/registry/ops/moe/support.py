import numpy as np

from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.ops.moe.problem import MoeProblem
from tests.judging import assert_rounded_from, small_integers

BAD_IDS = (-1, 2**31 - 1, -(2**31), 1024, 2**16)


def moe(tokens=37, experts=5, top_k=2, n=24, k=40, dtype="bf16", **fields):
    return MoeProblem(dtype=dtype, tokens=tokens, experts=experts, top_k=top_k, n=n, k=k, **fields)


def supporting(problem, target, split_k=1):
    found = catalog().candidates("moe_gemm", target, dtype=problem.dtype.name)
    return [one for one in found if not one.refusal(problem, target, split_k)]


def shape_for(instance, **fields):
    """Several tiles of an expert, with tails along every axis."""
    m, n, k = instance.block
    tail = 3 if instance.fields.get("a_vector") == 1 else 16
    # wgmma's 8-bit sums are accurate enough only in a long reduction.
    steps = 64 if instance.atom.name == "wgmma_64xNx32" else 2
    problem = moe(m + 9, 3, 2, n + tail, steps * k + tail, **fields)
    return instance.in_own_kind(problem).changed()


def by_definition(problem, inputs):
    """One route at a time."""
    c = np.zeros((problem.tokens, problem.top_k, problem.n))
    a, b = (inputs[name].astype(np.float64) for name in "ab")
    for route, expert in np.ndenumerate(inputs["expert_ids"]):
        if 0 <= expert < problem.experts:
            weight = inputs["routing_weights"][route] if problem.routing_weights else 1
            c[route] = weight * (a[route if problem.combine else route[0]] @ b[expert])
    return c.sum(1) if problem.combine else c


def routed(problem, ids=None):
    """Small integers. By default the routing has an empty expert and bad ids."""
    drawn = problem.drawn_inputs(np.random.default_rng(1), exact=True)
    given = {} if ids is None else {"expert_ids": np.asarray(ids, np.int32)}
    return small_integers(problem) | drawn | given


def assert_right(problem, instance, device, split_k=1, inputs=None):
    inputs = inputs or routed(problem)
    got = Plan(problem, instance, device, split_k)(**inputs)["c"]
    where = f"{instance.type_string} on {device.spec}: {problem.describe()}"
    assert_rounded_from(got, by_definition(problem, inputs), device, where)
