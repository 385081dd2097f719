"""What an operation asks of the main loop."""

from typing import NamedTuple

from ckprof.registry.core.launch import Buffer, Config
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.mainloops.lines.view import LineView


class LineTask(NamedTuple):
    """A kernel that calls `run_lines`, its tensors, and what its arithmetic costs."""

    header: str
    entry: str
    view: LineView
    inputs: tuple[Buffer, ...]
    """The large tensors that it reads. They have one type and one layout."""
    members: Config
    """The rest of its config struct."""
    words: int
    """The size of its reducer, in 32-bit words."""
    reduce_instructions: float
    """For each element, as are the next two."""
    apply_instructions: float = 0
    written_bytes: int = 0
    """It is 0 if there is no elementwise pass."""
    line_registers: int = 0
    """What a thread keeps for each of its lines, apart from the reducer."""
    element_registers: int = 2
    """What a thread needs for each element of the vector that it is working on."""
    readings: int = 2
    """How often it goes through a line. A second reduction makes that 3."""
    uses_positions: bool = False
    """Whether its terms hold their positions along the line."""

    @property
    def dtype(self) -> DType:
        return self.inputs[0].dtype

    @property
    def read_bytes(self) -> int:
        """For each element."""
        return len(self.inputs) * self.dtype.bytes

    @property
    def reach_bytes(self) -> int:
        """No tensor is larger. The small ones have at most eight bytes for each line."""
        return max(self.inputs[0].size * max(self.dtype.bytes, 2), 8 * self.view.lines)
