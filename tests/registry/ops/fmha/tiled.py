"""Picking portable instances, and problems that suit them."""

from ckprof.registry.catalog import catalog
from tests.registry.ops.fmha.support import backward, forward

MAKERS = {"fmha_fwd": forward, "fmha_bwd": backward}


def shipped(op, target, **fields):
    wanted = {(name, str(value)) for name, value in fields.items()}
    return [
        one
        for one in catalog().instances(op, target)
        if one.kernel == "tiled" and wanted <= {(k, str(v)) for k, v in one.fields.items()}
    ]


def supporting(problem, target, split_k=1, **fields):
    found = shipped(problem.op, target, dtype=problem.dtype, **fields)
    return [one for one in found if not one.refusal(problem, target, split_k)]


def job(problem, split_k, target, rng):
    """For `assert_all_pass`, with any one instance that takes the problem."""
    return problem, [rng.choice(supporting(problem, target, split_k))], split_k


def ragged_problem(instance, d=None, **more):
    """Over a tile each way, under a window, with shared heads, and with every tail it takes."""
    tile, whole = max(instance.block), instance.padding == "npad"
    d = d or instance.max_head
    odd = instance.padding == "psskddv"
    granule = 1 if instance.pipeline != "async" else 8
    fields = {
        "h": 2,
        "h_k": 1,
        "s": tile + 5 * (not whole),
        "s_k": 2 * tile if whole else tile + 43,
        "d": d - 3 * granule * odd,
        "d_v": d - granule * odd,
        "mask": f"b:{tile},2",
        **({"lse": True} if instance.op == "fmha_fwd" else {}),
    }
    return MAKERS[instance.op](instance.dtype, **fields | more)
