"""References for scaled GEMM. Both multiply each element by its scale before any sum."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ckprof.registry.core.launch import Config, Launch, Program, Runtime
from ckprof.registry.core.problem import Array
from ckprof.registry.ops.gemm import reference as plain
from ckprof.registry.ops.scaled_gemm.scales import Scales
from ckprof.registry.ops.scaled_gemm.storage import numbers_of

if TYPE_CHECKING:
    from ckprof.registry.ops.scaled_gemm.problem import ScaledGemmProblem


def reference(problem: "ScaledGemmProblem", inputs: Mapping[str, Array]) -> dict[str, Array]:
    a, b = (_scaled(problem, name, inputs) for name in "ab")
    return {"c": problem.fused.reference(a @ b, inputs)}


def _scaled(problem: "ScaledGemmProblem", name: str, inputs: Mapping[str, Array]) -> Array:
    values = numbers_of(problem, name, inputs[name]).astype(np.float64)
    scales = problem.scales.get(name)
    return times_scales(values, scales, inputs[scales.name]) if scales else values


def times_scales(values: Array, scales: Scales, factors: Array) -> Array:
    """Multiply each element of A or B by its scale. `factors` is the tensor of `scales`."""
    block = (scales.lines, scales.depth)[:: 1 if scales.name == "a_scale" else -1]
    rows, columns = (
        np.arange(length) // (size or length + 1)
        for length, size in zip(values.shape[-2:], block, strict=True)
    )
    return np.asarray(values * factors.astype(np.float64)[..., rows[:, None], columns])


def reference_program(problem: "ScaledGemmProblem") -> Program:
    shuffled: Config | None = None
    if problem.preshuffle:
        strips, chunks = problem.stored("b").shape[-4:-2]
        shuffled = {"strips": Runtime(strips), "chunks": Runtime(chunks)}
    launches = (
        replace(
            launch,
            header="scaled_gemm/reference.hpp",
            entry="reference_scaled_gemm",
            config={**launch.config, **problem.scales.config(), "shuffled": shuffled},
        )
        for launch in plain.reference_program(problem).launches
        if isinstance(launch, Launch)
    )
    return Program(tuple(launches))
