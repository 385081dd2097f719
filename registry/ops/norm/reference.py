"""The normalisations in NumPy, on logical axes. They share no indexing with the kernels."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ckprof.registry.core.problem import Array

if TYPE_CHECKING:
    from ckprof.registry.ops.norm.backward import NormBackwardProblem
    from ckprof.registry.ops.norm.forward import NormForwardProblem
    from ckprof.registry.ops.norm.problem import NormProblem

_CEILINGS = {"relu": np.inf, "relu6": 6}


class _Arrays(dict[str, Array]):
    """The inputs in fp64, shaped to broadcast against [n, groups, channels of a group, pixels]."""

    def __init__(self, problem: "NormProblem", inputs: Mapping[str, Array]) -> None:
        groups = problem.c if problem.is_batch else problem.groups
        self.problem, self.axes = problem, (0, 2, 3) if problem.is_batch else (2, 3)
        channels = (groups, problem.c // groups, 1)
        for name, values in inputs.items():
            shape: tuple[int, ...] = (problem.n, *channels[:2], problem.pixels)
            if name in ("gamma", "beta"):
                shape = channels
            elif name.endswith(("mean", "rstd", "var")):
                shape = (-1, groups, 1, 1)
            self[name] = values.astype(np.float64).reshape(shape)

    def average(self, values: Array) -> Array:
        return np.asarray(values.sum(self.axes, keepdims=True) / max(self.problem.count, 1))

    def affine(self, z: Array) -> Array:
        return np.asarray(z * self.get("gamma", 1) + self.get("beta", 0))

    def outputs(self, **found: Array) -> dict[str, Array]:
        return {name: found[name].reshape(it.shape) for name, it in self.problem.outputs.items()}


def _sigmoid(values: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -values)))


def _is_clamped(given: _Arrays, ceiling: float) -> Array:
    """The side of a ReLU's corner on which an element lies is defined in fp32."""
    single = {name: it.astype(np.float32) for name, it in given.items()}
    scaled = (single["x"] - single.get("mean", 0)) * single["rstd"] * single.get("gamma", 1)
    beta = single.get("beta", 0)
    return np.asarray((scaled <= -beta) | (scaled >= ceiling - beta))


def forward(
    problem: "NormForwardProblem", inputs: Mapping[str, Array], quantised_range: int | None
) -> dict[str, Array]:
    given = _Arrays(problem, inputs)
    x, found = given["x"], {}
    if problem.adds_before:
        x = (
            (x + given["residual"])
            .astype(np.float32)
            .astype(problem.dtype.numpy)
            .astype(np.float64)
        )
    if problem.training:
        mean = given.average(x) if problem.centred else np.zeros(())
        variance = given.average((x - mean) ** 2)
    else:
        mean, variance = given["running_mean"], given["running_var"]
    rstd = 1 / np.sqrt(variance + problem.epsilon)
    y = given.affine((x - mean) * rstd) + (given["residual"] if problem.adds_after else 0)
    if problem.activation in _CEILINGS:
        y = np.clip(y, 0, _CEILINGS[problem.activation])
    elif problem.activation == "silu":
        y = y * _sigmoid(y)
    if quantised_range:
        found["scale"] = np.abs(y).max(given.axes, keepdims=True) / quantised_range
        y = y / np.where(found["scale"], found["scale"], 1)
    if problem.momentum is not None:
        share, count = problem.momentum if problem.count else 0, problem.count
        unbiased = variance * count / max(count - 1, 1)
        found["new_mean"] = (1 - share) * given["running_mean"] + share * mean
        found["new_var"] = (1 - share) * given["running_var"] + share * unbiased
    return given.outputs(y=y, sum=x, mean=mean, rstd=rstd, **found)


def backward(problem: "NormBackwardProblem", inputs: Mapping[str, Array]) -> dict[str, Array]:
    given = _Arrays(problem, inputs)
    z, dy = (given["x"] - given.get("mean", 0)) * given["rstd"], given["dy"]
    if "y" in given:
        dy = np.where(given["y"] <= 0, 0, dy)
    elif problem.activation in _CEILINGS:
        dy = np.where(_is_clamped(given, _CEILINGS[problem.activation]), 0, dy)
    elif problem.activation == "silu":
        sigmoid = _sigmoid(y := given.affine(z))
        dy = dy * (sigmoid + y * sigmoid * (1 - sigmoid))
    g = dy * given.get("gamma", 1)
    if problem.training:
        g = g - z * given.average(g * z) - (given.average(g) if problem.centred else 0)
    dx = given["rstd"] * g + given.get("dsum", 0)
    return given.outputs(dx=dx, dresidual=dy, dgamma=(dy * z).sum((0, 3)), dbeta=dy.sum((0, 3)))
