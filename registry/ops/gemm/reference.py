"""References for GEMM. They share no index arithmetic with the kernels that they check."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Launch, Program, Runtime
from ckprof.registry.core.problem import Array

if TYPE_CHECKING:
    from ckprof.registry.ops.gemm.problem import GemmProblem, Products

_THREADS, _TILE, _DEPTH = 256, 64, 16
_MOST_BLOCKS = 2**16


def reference(problem: "Products", inputs: Mapping[str, Array]) -> dict[str, Array]:
    outputs = {}
    for index, member in enumerate(problem.members):
        own = {name: inputs[problem.name_of(name, index)] for name in member.inputs}
        sums = own["a"].astype(np.float64) @ own["b"].astype(np.float64)
        outputs[problem.name_of("c", index)] = problem.fused.reference(sums, own)
    return outputs


def reference_program(problem: "Products") -> Program:
    """One launch for each member. No size or layout is compiled in."""
    members = enumerate(problem.members)
    return Program(tuple(_launch(problem, i, one) for i, one in members if one.matrix("c").size))


def _launch(problem: "Products", index: int, member: "GemmProblem") -> Launch:
    config: dict[str, Config | Runtime | int] = {}
    for name in ("a", "b", *member.fusion.tensors, "c"):
        tensor = member.stored(name)
        element = tensor.element.sum_type if name == "c" else tensor.element
        axes = ("outer", "inner", "row", "column")
        strides = zip(axes, (0, 0, *member.matrix(name).strides)[-4:], strict=True)
        config[name] = {
            "tensor": Buffer(problem.name_of(name, index), element, tensor.span),
            **{axis: Runtime(stride, "int64") for axis, stride in strides},
        }
    tiles = member.batch * ceil_div(member.m, _TILE) * ceil_div(member.n, _TILE)
    config |= {
        **{name: Runtime(getattr(member, name)) for name in "mnk"},
        "inner_count": Runtime((1, *member.batch_count)[-1]),
        "tiles": Runtime(tiles, "int64"),
        "tile": _TILE,
        "depth": _DEPTH,
        "fusion": problem.fused.config,
    }
    return Launch(
        "gemm/reference.hpp",
        "reference_gemm",
        {"Element": problem.operand_type, **config},
        min(tiles, _MOST_BLOCKS),
        _THREADS,
        shared_bytes=2 * _DEPTH * (_TILE + 1) * 8,
    )
