"""The launch of `kernels/tile/pad.hpp`, which adds zeros to matrices or cuts them off again."""

from typing import NamedTuple, Self

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.vectors import widest_vector

_THREADS, _VECTORS_PER_THREAD = 256, 4
_INSTRUCTIONS_PER_PIECE = 10


class Matrices(NamedTuple):
    """`batch` matrices of `lines` lines, each with `length` contiguous elements."""

    batch: int
    lines: int
    length: int
    matrix_stride: int
    line_stride: int

    @classmethod
    def packed(cls, batch: int, lines: int, length: int) -> Self:
        return cls(batch, lines, length, lines * length, length)

    @property
    def size(self) -> int:
        return self.batch * self.lines * self.length


def pad_launch(source: Buffer, given: Matrices, target: Buffer, wanted: Matrices) -> LaunchPlan:
    """Copy what `given` and the packed `wanted` have in common, and fill the rest with zeros.

    Sizes are passed at launch; only their alignment is compiled in.
    """
    refuse_unless(wanted.size < 2**31, "would pad 2^31 elements or more")
    dtype, vector = target.dtype, widest_vector(target.dtype)
    piece = widest_vector(dtype, *given[2:], wanted.length, source.offset)
    config = members(
        Element=dtype,
        piece=piece,
        vectors_per_thread=_VECTORS_PER_THREAD,
        crosses_lines=wanted.length % vector != 0,
        matrices=Runtime(wanted.batch),
        lines=divisor(wanted.lines, baked=False),
        length=divisor(wanted.length, baked=False),
        source={
            "tensor": source,
            "lines": Runtime(given.lines),
            "length": Runtime(given.length),
            "matrix_stride": Runtime(given.matrix_stride, "int64"),
            "line_stride": Runtime(given.line_stride, "int64"),
        },
        target=target,
    )
    work = Work(
        instructions=_INSTRUCTIONS_PER_PIECE * wanted.size / piece,
        memory_bytes=given.size * source.dtype.bytes + wanted.size * dtype.bytes,
    )
    blocks = ceil_div(wanted.size, vector * _VECTORS_PER_THREAD * _THREADS)
    return LaunchPlan("tile/pad.hpp", "pad", (config,), blocks, _THREADS, work=work)
