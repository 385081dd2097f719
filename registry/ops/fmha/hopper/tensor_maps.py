"""The TMA tensor maps of attention, which stop at the end of each sequence."""

from math import gcd
from typing import NamedTuple

from ckprof.registry.core.launch import Config, Runtime, TensorMap
from ckprof.registry.errors import refuse_unless
from ckprof.registry.mainloops.tma import Mapped, mapped
from ckprof.registry.ops.fmha.problem import Attention
from ckprof.registry.ops.fmha.strides import given_strides
from ckprof.registry.parts.divisor import number

_LINE_ELEMENTS = 64
_AXIS_ROWS = 2**30


def panel_length(columns: int) -> int:
    return min(columns & -columns, _LINE_ELEMENTS)


class MappedRows(NamedTuple):
    """A tensor of heads as `MappedRows` in the kernel reads it through TMA."""

    tensor: Mapped
    batch_steps: int
    row_steps: int
    """The strides of the batch and the rows, in steps along the axis that ends a sequence."""
    head_step: int
    """0 if all heads are the same memory, or else 1."""
    is_dense: bool

    def boxed(self, columns: int, rows: int, heads: int = 1) -> TensorMap:
        """A box holds one panel of `rows` rows of each of `heads`."""
        return self.tensor.boxed((panel_length(columns), heads, rows))

    def config(self) -> Config:
        return {
            "batch_steps": Runtime(self.batch_steps),
            "row_steps": number(self.row_steps, baked=self.is_dense),
            "head_step": number(self.head_step, baked=self.is_dense),
        }


def mapped_rows(problem: Attention, name: str) -> MappedRows:
    """Describe a tensor so that TMA stops at the end of each sequence.

    TMA clips only at the end of an axis, but a sequence may end at any row. So the map has three
    row axes. The first has 2^30 rows, and a sequence uses its last ones. The second moves those
    rows to the sequence's end, in steps that divide the strides of both the batch and the rows. The
    third steps back by 2^30 rows, through a product that wraps around in 64 bits.
    """
    tensor = problem.tensors[name]
    batch, head_count, rows, size = tensor.shape
    batch_stride, head_stride, row_stride, element_stride = tensor.strides
    refuse_unless(element_stride == 1, f"needs {name} to run along the head")
    refuse_unless(row_stride > 0, f"needs the rows of {name} to differ")
    batch_stride *= batch > 1
    step = gcd(batch_stride, row_stride)
    batch_steps, row_steps = batch_stride // step, row_stride // step
    back = 2**64 // _AXIS_ROWS // tensor.element.bytes - row_stride
    axes = [
        (size, 1),
        (head_count if head_stride else 1, head_stride),
        (_AXIS_ROWS, row_stride),
        ((batch - 1) * batch_steps + rows * row_steps + 1, step),
        (_AXIS_ROWS + 1, back),
    ]
    found, is_dense = mapped(tensor.buffer(name), axes), name not in given_strides(problem)
    return MappedRows(found, batch_steps, row_steps, int(head_stride > 0), is_dense)
