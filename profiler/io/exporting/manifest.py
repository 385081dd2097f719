"""Describes a chosen kernel as plain data, with all that a program needs to launch it."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.compilers.base import Binary
from ckprof.profiler.runtime.compilers.source import blank_argument, parameter_offsets, symbol_of
from ckprof.registry.core.launch import (
    WORKSPACE,
    AnyLaunch,
    Buffer,
    ForeignLaunch,
    Program,
    TensorMap,
)
from ckprof.registry.core.problem import Problem
from ckprof.registry.hardware.targets import Target

FORMAT = 2
Record: TypeAlias = dict[str, Any]


def format_of(plans: Sequence[Record]) -> int:
    """Format 2 adds foreign launches. A folder without any stays readable as format 1."""
    return FORMAT if any("foreign" in it for plan in plans for it in plan["launches"]) else 1


def file_of(binary: Binary, target: Target) -> str:
    return f"kernels/{binary.key}.{'hsaco' if target.vendor == 'amd' else 'cubin'}"


def program_record(problem: Problem, program: Program, files: Sequence[str]) -> Record:
    tensors = _tensor_records(problem)
    indices = {tensor["name"]: index for index, tensor in enumerate(tensors)} | {WORKSPACE: -1}
    launches = zip(program.launches, files, strict=True)
    return {
        "workspace_bytes": program.workspace_bytes,
        "tensors": tensors,
        "launches": [_launch_record(launch, file, indices) for launch, file in launches],
    }


def _tensor_records(problem: Problem) -> list[Record]:
    contents = {}
    for name, array in problem.default_inputs().items():
        flat = np.zeros(problem.inputs[name].span, problem.inputs[name].dtype)
        logical_view(flat, problem.inputs[name])[...] = array
        contents[name] = flat.tobytes().hex()
    return [
        {
            "name": name,
            "dtype": tensor.element.name,
            "read": name in problem.inputs,
            "written": name in problem.outputs,
            "bytes": tensor.span_bytes,
            "shape": tensor.shape,
            "strides": tensor.strides,
            "contents": contents.get(name),
        }
        for name, tensor in problem.tensors.items()
    ]


def _launch_record(launch: AnyLaunch, file: str, indices: dict[str, int]) -> Record:
    def place(offset: int, value: Buffer | TensorMap) -> Record:
        buffer = value if isinstance(value, Buffer) else value.buffer
        return {
            "offset": offset,
            "tensor": indices[buffer.name],
            "start_bytes": buffer.start_bytes,
            "map": _map_record(value) if isinstance(value, TensorMap) else None,
        }

    argument, places = blank_argument(launch)
    foreign = {}
    if isinstance(launch, ForeignLaunch):
        foreign = {
            "grid": launch.grid,
            "block": launch.block,
            "dynamic_shared_bytes": launch.dynamic_shared_bytes,
            "parameter_offsets": parameter_offsets(launch),
        }
    return {
        "file": file,
        "symbol": symbol_of(launch),
        "blocks": launch.blocks,
        "threads": launch.threads,
        "shared_bytes": launch.shared_bytes,
        "argument": argument.hex(),
        "places": [place(*each) for each in places],
        **({"foreign": foreign} if foreign else {}),
    }


def _map_record(tensor_map: TensorMap) -> Record:
    window = tensor_map.window
    return {
        "element_bytes": tensor_map.buffer.dtype.bytes,
        "sizes": tensor_map.sizes,
        "stride_bytes": tensor_map.stride_bytes,
        "box": tensor_map.box,
        "steps": tensor_map.steps,
        "lower": window.lower if window else (),
        "upper": window.upper if window else (),
    }
