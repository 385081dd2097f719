from itertools import product

import numpy as np
from pydantic import ValidationError

from ckprof.profiler.measure.checking.tolerance import Tolerance, worst_element
from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.ops.pool.problem import PoolProblem

OPTIONS = (
    {},
    {"return_index": True},
    {"propagate_nan": False},
    {"return_index": True, "propagate_nan": False},
    {"reduce_op": "average"},
    {"reduce_op": "average", "count_pads": False},
)


def pool(input, filter, strides=None, n=2, c=8, dtype="fp16", **fields):
    fields["strides"] = strides or (1,) * len(input)
    return PoolProblem(dtype=dtype, n=n, c=c, input=input, filter=filter, **fields)


def supporting(problem, target):
    found = catalog().candidates("pool_fwd", target, dtype=problem.dtype.name)
    return [one for one in found if not one.refusal(problem, target)]


def random_problem(rng, fewest_taps=1, **fields):
    """Each axis has its own size, stride, dilation and pads."""
    while True:
        axes = range(rng.choice((1, 2, 2, 3, 3)))
        ranges = {
            "input": (1, 12),
            "filter": (1, 3 if fewest_taps <= 8 else 9),
            "strides": (1, 3),
            "dilations": (1, 2),
            "left_pads": (0, 2),
            "right_pads": (0, 2),
        }
        sizes = {name: tuple(rng.randint(*ends) for _ in axes) for name, ends in ranges.items()}
        try:
            problem = pool(**sizes, ceil_mode=rng.random() < 0.4, **fields)
        except ValidationError:
            continue
        if problem.taps >= fewest_taps:
            return problem


def problem_for(instance, rng, **options):
    layout = rng.choice(("NHWC", "NCHW")) if instance.vector == 1 else "NHWC"
    fields = {"dtype": instance.dtype, "c": 3 * instance.vector, "layout": layout}
    return random_problem(rng, instance.slices, **fields, **options)


def awkward_data(problem):
    """Negative, with ties. Channel 0 is all NaN, 1 is all -inf, and the rest have some of both."""
    rng = np.random.default_rng(0)
    if problem.dtype.is_integer:
        return rng.integers(-128, -120, problem.x.shape).astype(np.int8)
    x = rng.integers(-8, 0, problem.x.shape).astype(np.float64)
    lowest = -np.inf if problem.dtype.bits > 8 else -240
    x[0][rng.random(x[0].shape) < 0.1] = np.nan
    x[0][rng.random(x[0].shape) < 0.1] = lowest
    x[0, :1], x[0, 1:2] = np.nan, lowest
    return x.astype(problem.x.dtype)


def by_definition(problem, x):
    """One element at a time."""
    y, indices, x = np.zeros(problem.y.shape), np.zeros(problem.y.shape), x.astype(np.float64)
    for n, c, *output in np.ndindex(y.shape):
        geometry = zip(
            output,
            problem.strides,
            problem.left_pads,
            problem.filter,
            problem.dilations,
            strict=True,
        )
        taps = list(product(*([o * s - p + f * d for f in range(w)] for o, s, p, w, d in geometry)))
        real = [(n, c, *at) for at in taps if min(at) >= 0 and np.less(at, problem.input).all()]
        if problem.is_max:
            nan_rank = 1 if problem.propagate_nan else -1
            best = max(real, key=lambda at: (nan_rank, 0) if np.isnan(x[at]) else (0, x[at]))
            y[n, c, *output], indices[n, c, *output] = x[best], np.dot(best, problem.x.strides)
        else:
            padded = [
                at for at in taps if np.less(at, np.add(problem.input, problem.right_pads)).all()
            ]
            mean = sum(x[at] for at in real) / len(padded if problem.count_pads else real)
            y[n, c, *output] = int(mean) if problem.dtype.is_integer else mean
    return {"y": y, "indices": indices} if problem.return_index else {"y": y}


def assert_right(problem, instance, device):
    x = awkward_data(problem)
    got = Plan(problem, instance, device)(x=x)
    where = f"{instance.type_string} on {device.spec}: {problem.describe()}"
    for name, expected in problem.reference({"x": x}).items():
        is_nan = np.isnan(expected)
        assert (np.isnan(got[name].astype(np.float64)) == is_nan).all(), where
        tolerance = Tolerance(*problem.error_bounds(name, exact=False))
        assert not worst_element(got[name][~is_nan], expected[~is_nan], tolerance), where
