"""Attention as kernels compute it, by NumPy in fp32, with faults on demand."""

import numpy as np

from ckprof.profiler.measure.checking.case import HostCase
from ckprof.profiler.measure.checking.device_case import DeviceCase
from ckprof.profiler.measure.checking.tolerance import bounded_tolerance
from ckprof.profiler.runtime.arrays import logical_view
from tests.profiler.measure.flawed import kit_for

TILE = 32


def solved(arena, problem, sharp=False, on_device=False):
    kit = [kit_for(arena.device, problem)] if on_device else []
    case = (DeviceCase if on_device else HostCase)(arena, problem, 0, sharp, *kit)
    case.solve()
    return case


def inputs_of(case):
    return {
        name: logical_view(case.arena.read(case.inputs[name], tensor.dtype), tensor)
        for name, tensor in case.problem.inputs.items()
    }


def verdict(case, name, values):
    """The check's objection to these values, of which NaN stands for an untouched element."""
    tensor = case.problem.outputs[name]
    flat = np.full(tensor.span_bytes, 0xFF, np.uint8).view(tensor.dtype)
    np.copyto(logical_view(flat, tensor), values, "unsafe", where=~np.isnan(values))
    region = case.arena.allocate(tensor.span_bytes)
    case.arena.write(region, flat)
    return case.mismatch(name, region, bounded_tolerance(tensor.element))


def _one_head(inputs, *names):
    return [inputs[name][0, 0].astype(np.float32) for name in names]


def _rounded(values, problem):
    return values.astype(problem.dtype.numpy).astype(np.float32)


def forward(problem, inputs, dropped_tile=None, rescales=True):
    """One head without a mask. The running maximum may be stale by 8 in base 2."""
    q, k, v = _one_head(inputs, "q", "k", "v")
    staleness = 8 if problem.dtype.bits > 8 else 0
    top, total = np.full((len(q), 1), -np.inf, np.float32), np.zeros((len(q), 1), np.float32)
    o = np.zeros((len(q), v.shape[1]), np.float32)
    for tile, first in enumerate(range(0, len(k), TILE)):
        if tile == dropped_tile:
            continue
        scores = q @ k[first : first + TILE].T * np.float32(problem.softmax_scale / np.log(2))
        newest = scores.max(axis=1, keepdims=True)
        raised = np.where(newest > top + staleness, newest, top)
        factor, top, weights = np.exp2(top - raised), raised, np.exp2(scores - raised)
        total = total * factor + weights.sum(axis=1, keepdims=True)
        o = o * (factor if rescales else 1) + _rounded(weights, problem) @ v[first : first + TILE]
    lse = (top + np.log2(total))[:, 0] * np.float32(np.log(2))
    return {"o": (o / total)[None, None], "lse": lse[None, None]}


def backward(problem, inputs, dropped=np.s_[:0], with_delta=True):
    """One head without a mask. `dropped` are scores that it forgets."""
    q, k, v, o, do, lse = _one_head(inputs, "q", "k", "v", "o", "do", "lse")
    scale = np.float32(problem.softmax_scale)
    weights = _rounded(np.exp(q @ k.T * scale - lse[:, None]), problem)
    weights[dropped] = 0
    delta = (do * o).sum(axis=1, keepdims=True) * with_delta
    ds = _rounded(weights * (do @ v.T - delta) * scale, problem)
    found = {"dq": ds @ k, "dk": ds.T @ q, "dv": weights.T @ do}
    return {name: values[None, None] for name, values in found.items()}
