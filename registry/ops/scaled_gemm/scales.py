"""How an operand's scales cover it, and where each of them lies."""

from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import Buffer, Config, Runtime
from ckprof.registry.core.problem import Tensor, packed_strides
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.reading import quoted

MX_DEPTH = 32
"""The K of an MX block. The K of every other block of scales is a multiple of it."""
WHOLE = 0
_MOST_DIGITS = 6


def block_of(name: str, word: str) -> tuple[int, int]:
    """The rows of A or columns of B, and the values of k, that share one scale."""
    line, form = ("row", "MxK, such as 1x128") if name == "a" else ("column", "KxN, such as 128x1")
    if word in ("none", "tensor", line):
        return 1 if word == line else WHOLE, WHOLE
    parts = word.split("x")
    if len(parts) != 2 or not all(
        part.isdecimal() and len(part) <= _MOST_DIGITS and int(part) for part in parts
    ):
        raise ValueError(f"expected none, tensor, {line} or a block {form}; found {quoted(word)}")
    lines, depth = map(int, parts if name == "a" else reversed(parts))
    if depth % MX_DEPTH:
        raise ValueError(f"a block is {form}, and its K a multiple of {MX_DEPTH}; found {word}")
    return lines, depth


def require_one_depth(a_scale: str, b_scale: str) -> None:
    """Raise the `ValueError` that a model validator reports, if the blocks differ along K."""
    if len({block_of("a", a_scale)[1], block_of("b", b_scale)[1]} - {WHOLE}) > 1:
        raise ValueError(
            f"the blocks of a_scale ({a_scale}, MxK) and of b_scale ({b_scale}, KxN) "
            "must have the same K"
        )


def _spelling(name: str) -> AfterValidator:
    def spelt(word: str) -> str:
        lines, depth = block_of(name, word)
        return word if not depth else f"{lines}x{depth}" if name == "a" else f"{depth}x{lines}"

    return AfterValidator(spelt)


AScaleField = Annotated[
    str,
    BeforeValidator(str),
    _spelling("a"),
    Field(description="One scale of A for: none, tensor, row, or a block MxK such as 1x128."),
]
BScaleField = Annotated[
    str,
    BeforeValidator(str),
    _spelling("b"),
    Field(description="One scale of B for: none, tensor, column, or a block KxN such as 128x1."),
]


@dataclass(frozen=True)
class Scales:
    """One operand's scales. A line is a row of A or a column of B. Edge blocks may be partial."""

    name: str
    """The name of the tensor of scales."""
    element: DType
    batch_count: tuple[int, ...]
    lines: int
    """The lines that share one scale, or `WHOLE` if all do."""
    depth: int
    """The values of k that share one scale, or `WHOLE` if all do."""
    line_count: int
    k: int
    along_k: bool
    """Whether the scales of one line are neighbours in memory. Preshuffling transposes them."""

    @property
    def blocks(self) -> int:
        """The number of blocks across the lines."""
        return ceil_div(self.line_count, self.lines) if self.lines else 1

    @property
    def steps(self) -> int:
        """The number of blocks along K."""
        return ceil_div(self.k, self.depth) if self.depth else 1

    @property
    def strides(self) -> tuple[int, int]:
        """The distances to the next block across the lines, and to the next along K."""
        return (self.steps, 1) if self.along_k else (1, self.blocks)

    @property
    def tensor(self) -> Tensor:
        """The scales as a tensor whose axes are in the same order as its operand's."""
        order = 1 if self.name == "a_scale" else -1
        shape = (*self.batch_count, *(self.blocks, self.steps)[::order])
        return Tensor(shape, (*packed_strides(shape)[:-2], *self.strides[::order]), self.element)

    @property
    def config(self) -> Config:
        """What `kernels/scaled_gemm/scales.hpp` reads."""
        line_stride, step_stride = self.strides
        return {
            "tensor": Buffer(self.name, self.element, self.tensor.span),
            "lines": self.lines,
            "depth": self.depth,
            "along_k": self.along_k,
            "line_stride": Runtime(line_stride),
            "step_stride": Runtime(step_stride),
            "batch_stride": Runtime(self.blocks * self.steps, "int64"),
        }


class OperandScales(dict[str, Scales]):
    """The scales of each operand that has any, by the names "a" and "b"."""

    @property
    def depth(self) -> int:
        """The K of a block of scales, or 0 if none changes along K."""
        return max((scales.depth for scales in self.values()), default=0)

    def reachable(self) -> Self:
        """Return these scales, or refuse them if 32-bit offsets cannot reach them all."""
        for scales in self.values():
            reach_bytes = scales.blocks * scales.steps * scales.element.bytes
            refuse_unless(reach_bytes < 2**31, f"needs a smaller {scales.name}")
        return self

    def config(self) -> Config:
        """The members `a_scale` and `b_scale`. An operand without scales has None."""
        given = {scales.name: scales.config for scales in self.values()}
        return {"a_scale": None, "b_scale": None, **given}
