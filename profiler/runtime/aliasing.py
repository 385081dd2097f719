"""Refuses arrays that share memory where a kernel would write one and use the other."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from ckprof.registry.core.fusion import TENSOR_NAMES
from ckprof.registry.core.launch import WORKSPACE, Launch, Program
from ckprof.registry.core.problem import Array, Problem, Tensor
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import INT8

# The inputs of which an epilogue reads one element for each that it writes. A contraction has `d`.
_ADDENDS = (*TENSOR_NAMES, "d")
# Deciding whether two strided arrays share an element can take very long, so NumPy's search is cut.
_MOST_WORK = 10**5
_MOST_REMEMBERED = 256


class Aliasing:
    """Checks the device arrays of one plan. Views that interleave in one buffer are allowed."""

    def __init__(self, problem: Problem, program: Program) -> None:
        workspace = Tensor.packed((program.workspace_bytes,), INT8)
        self._tensors = {**problem.tensors, WORKSPACE: workspace}
        self._written = {*problem.outputs, WORKSPACE}
        self._has_user_kernel = any(
            not isinstance(each, Launch) or Path(each.header).is_absolute()
            for each in program.launches
        )
        self._accepted: set[tuple[tuple[str, int], ...]] = set()
        """The sets of addresses that have passed. Callers usually pass the same buffers again."""

    def require_apart(self, starts: Mapping[str, int]) -> None:
        if (key := tuple(starts.items())) in self._accepted:
            return
        for pair in self._neighbours(starts):
            output, other = sorted(pair, key=lambda name: name not in self._written)
            if output not in self._written:
                continue
            if starts[output] == starts[other] and self._may_replace(output, other):
                continue
            if _share_memory(*(_placed(self._tensors[name], starts[name]) for name in pair)):
                raise _overlap(output, other)
        if len(self._accepted) >= _MOST_REMEMBERED:
            self._accepted.clear()
        self._accepted.add(key)

    def _neighbours(self, starts: Mapping[str, int]) -> Iterator[tuple[str, str]]:
        """The pairs of tensors whose address ranges overlap."""
        open_ranges: list[tuple[int, str]] = []
        for name in sorted(starts, key=starts.__getitem__):
            if size_bytes := self._tensors[name].span_bytes:
                open_ranges = [(end, other) for end, other in open_ranges if end > starts[name]]
                yield from ((other, name) for _, other in open_ranges)
                open_ranges.append((starts[name] + size_bytes, name))

    def _may_replace(self, output: str, addend: str) -> bool:
        """Whether the output may be the same array as an addend, as C may be D in BLAS.

        ckprof's own kernels keep partial sums in the workspace, and write each element once, after
        they have read its addends. A user's kernel might not do so.
        """
        (kind, _, group), (_, _, output_group) = addend.partition("["), output.partition("[")
        return (
            kind in _ADDENDS
            and group == output_group
            and self._tensors[output] == self._tensors[addend]
            and not self._has_user_kernel
        )


def require_distinct(outputs: Mapping[str, Array]) -> None:
    """Refuse NumPy outputs that overlap themselves or each other.

    They may overlap inputs, because they are copied out only after the launches.
    """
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
