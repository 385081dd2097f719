"""The TMA tensor maps of attention, which stop at the end of each sequence."""

from typing import NamedTuple

from ckprof.registry.core.launch import Config, Runtime, TensorMap
from ckprof.registry.errors import refuse_unless
from ckprof.registry.mainloops.tma import Mapped, mapped
from ckprof.registry.ops.fmha.problem import Attention

_LINE_ELEMENTS = 64
_AXIS_ROWS = 2**30


def panel_length(columns: int) -> int:
    return min(columns & -columns, _LINE_ELEMENTS)


class MappedRows(NamedTuple):
    """A tensor of heads as `MappedRows` in the kernel reads it through TMA."""

    tensor: Mapped
    batch_rows: int

    def boxed(self, columns: int, rows: int, heads: int = 1) -> TensorMap:
        """A box holds one panel of `rows` rows of each of `heads`."""
        return self.tensor.boxed((panel_length(columns), heads, rows))

    def config(self) -> Config:
        return {"batch_rows": Runtime(self.batch_rows)}


def mapped_rows(problem: Attention, name: str) -> MappedRows:
    """Describe a tensor so that TMA stops at the end of each sequence.

    TMA clips only at the end of an axis, but a sequence may end at any row. So the map has three
    row axes. The first has 2^30 rows, and a sequence uses its last ones. The second moves those
    rows to the sequence's end. The third steps back by 2^30 rows, through a product that wraps
    around in 64 bits.
    """
    tensor = problem.tensors[name]
    batch, head_count, _, size = tensor.shape
    batch_stride, head_stride, row_stride, element_stride = tensor.strides
    refuse_unless(element_stride == 1, f"needs {name} to run along the head")
    batch_rows = batch_stride // row_stride
    back = 2**64 // _AXIS_ROWS // tensor.element.bytes - row_stride
    axes = [
        (size, 1),
        (head_count, head_stride),
        (_AXIS_ROWS, row_stride),
        (batch * batch_rows + 1, row_stride),
        (_AXIS_ROWS + 1, back),
    ]
    return MappedRows(mapped(tensor.buffer(name), axes), batch_rows)
