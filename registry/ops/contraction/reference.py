"""References for contraction. They share no index arithmetic with the kernels that they check."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Launch, Program, Runtime
from ckprof.registry.core.problem import Array
from ckprof.registry.hardware.dtypes import CFP64, FP64, DType
from ckprof.registry.parts.modes import MOST_MODES, Mode

if TYPE_CHECKING:
    from ckprof.registry.ops.contraction.problem import ContractionProblem

_SIDE, _TILE = 16, 64
_MOST_BLOCKS = 2**16


def _wide(problem: "ContractionProblem") -> DType:
    return CFP64 if problem.dtype.is_complex else FP64


def reference(problem: "ContractionProblem", inputs: Mapping[str, Array]) -> Array:
    """Operands are rounded to the compute type, and scalars to the type that they are passed in."""
    wide, scalar = _wide(problem).numpy, problem.dtype.sum_type.numpy.type
    a, b = (inputs[name].astype(problem.operand_type.numpy).astype(wide) for name in "ab")
    result = np.zeros(problem.tensor("e").shape, wide)
    if problem.alpha:
        result += wide.type(scalar(problem.alpha)) * np.einsum(problem.einsum, a, b, optimize=True)
    if problem.beta:
        result += wide.type(scalar(problem.beta)) * inputs["d"].astype(wide)
    return result


def reference_program(problem: "ContractionProblem") -> Program:
    """No size, rank or order of modes is compiled in."""

    def listed(modes: tuple[Mode, ...]) -> tuple[Config, ...]:
        return tuple(
            {"extent": Runtime(extent), **{x: Runtime(strides.get(x, 0), "int64") for x in "abde"}}
            for extent, strides in (*modes, *[Mode(1, {})] * (MOST_MODES - len(modes)))
        )

    groups, wide = problem.groups, _wide(problem)
    m, n, k, batch = groups.sizes
    tiles = batch * ceil_div(m, _TILE) * ceil_div(n, _TILE)
    config: Config = {
        "Wide": wide,
        "Operand": problem.operand_type,
        **{name: problem.tensor(name).buffer(name) for name in "ab"},
        "d": None if problem.beta is None else problem.tensor("d").buffer("d"),
        "e": Buffer("e", problem.dtype.sum_type, problem.tensor("e").span),
        **{f"{name}_modes": listed(modes) for name, modes in groups._asdict().items()},
        **{name: Runtime(size) for name, size in zip("mnk", (m, n, k), strict=True)},
        **problem.scalars_config,
        "tiles": Runtime(tiles, "int64"),
        "tile": _TILE,
        "side": _SIDE,
    }
    shared_bytes = 2 * _SIDE * (_TILE + 1) * wide.bytes
    header, blocks = "contraction/reference.hpp", min(tiles, _MOST_BLOCKS)
    launch = Launch(header, "reference_contraction", config, blocks, _SIDE**2, shared_bytes)
    return Program((launch,))
