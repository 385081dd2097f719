"""Refuses arrays that share memory where a kernel would write one and use the other."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ckprof.registry.core.fusion import TENSOR_NAMES
from ckprof.registry.core.launch import WORKSPACE, Program
from ckprof.registry.core.problem import Array, Problem, Tensor
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import INT8

# The inputs of which an epilogue reads one element for each that it writes. A contraction has `d`.
_ADDENDS = (*TENSOR_NAMES, "d")
# Whether two strided arrays share an element is a hard question in general.
_MOST_WORK = 10**5


class Aliasing:
    """For the device arrays of one plan. Views that interleave in one buffer are fine."""

    def __init__(self, problem: Problem, program: Program) -> None:
        workspace = Tensor.packed((program.workspace_bytes,), INT8)
        tensors = {**problem.tensors, WORKSPACE: workspace}
        rules = _Rules(tensors, {*problem.outputs, WORKSPACE}, program)
        # Callers come back with the same buffers.
        self._require = lru_cache(maxsize=256)(rules.require_apart)

    def require_apart(self, addresses: Mapping[str, int]) -> None:
        self._require(tuple(addresses.items()))


@dataclass(frozen=True)
class _Rules:
    tensors: Mapping[str, Tensor]
    written: set[str]
    program: Program

    def require_apart(self, addresses: tuple[tuple[str, int], ...]) -> None:
        starts = dict(addresses)
        for pair in self._neighbours(starts):
            output, other = sorted(pair, key=lambda name: name not in self.written)
            if output not in self.written:
                continue
            if starts[output] == starts[other] and self._may_replace(output, other):
                continue
            if _share_memory(*(_placed(self.tensors[name], starts[name]) for name in pair)):
                raise _overlap(output, other)

    def _neighbours(self, starts: Mapping[str, int]) -> Iterator[tuple[str, str]]:
        """The pairs whose ranges of addresses meet."""
        open_ranges: list[tuple[int, str]] = []
        for name in sorted(starts, key=starts.__getitem__):
            if size_bytes := self.tensors[name].span_bytes:
                open_ranges = [(end, other) for end, other in open_ranges if end > starts[name]]
                yield from ((other, name) for _, other in open_ranges)
                open_ranges.append((starts[name] + size_bytes, name))

    def _may_replace(self, output: str, addend: str) -> bool:
        """C may be the very array that D is, as in BLAS.

        ckprof's own kernels keep partial sums in the workspace, and write each element once, after
        they have read its addends. Nothing says that a user's kernel does so.
        """
        (kind, _, group), (_, _, output_group) = addend.partition("["), output.partition("[")
        return (
            kind in _ADDENDS
            and group == output_group
            and self.tensors[output] == self.tensors[addend]
            and not any(Path(launch.header).is_absolute() for launch in self.program.launches)
        )


def require_distinct(outputs: Mapping[str, Array]) -> None:
    """For NumPy outputs. They are copied out after the launches, so they may overlap inputs."""
    seen: dict[str, Array] = {}
    for name, array in outputs.items():
        in_bytes = Tensor((*array.shape, array.itemsize), (*map(abs, array.strides), 1), INT8)
        if in_bytes.overlaps or in_bytes.distinct < in_bytes.size:
            raise InputError(
                f"{name} is an output, but with strides of {array.strides} bytes some of its "
                "elements share memory"
            )
        for other, earlier in seen.items():
            if _share_memory(array, earlier):
                raise _overlap(name, other)
        seen[name] = array


def _overlap(output: str, other: str) -> InputError:
    return InputError(f"{output} is written, but shares memory with {other}; give it its own")


def _share_memory(first: Array, second: Array) -> bool:
    try:
        return np.shares_memory(first, second, max_work=_MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _placed(tensor: Tensor, address: int) -> Array:
    """A NumPy array at a device's address, whose elements must never be read."""
    width = tensor.element.bytes
    interface = {
        "version": 3,
        "data": (address, True),
        "typestr": f"|V{width}",
        "shape": tensor.shape,
        "strides": tuple(stride * width for stride in tensor.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
