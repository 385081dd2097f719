"""How much of the matrix rate a main loop can issue on an AMD target.

A wave issues its instructions in order, and barriers keep the waves of a block together. So while
a block does anything outside its matrix instructions, only another block can use the matrix unit.
The constants are rough, and have not been fitted to a card.
"""

from typing import NamedTuple

from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target

_LDS_LATENCY_CLOCKS = 64
_BARRIER_CLOCKS = 16
# The shortest MFMA of 16-bit types keeps the matrix unit busy for four times as long as it takes to
# issue. Other instructions can issue for the rest of that time.
_FREE_SHARE_OF_MFMA = 0.75


class Trip(NamedTuple):
    """One trip of a block round its main loop."""

    dtype: DType
    matrix_flop: float
    instructions: float
    """The other instructions, counted once for each lane that executes them."""
    barriers: int
    awaited_bytes: float
    """What must pass through LDS before the first matrix instruction: the tile and its first reads.
    """
    is_interleaved: bool = False
    """Whether those accesses and all other instructions lie among the matrix instructions."""

    def matrix_efficiency(self, target: Target, blocks: int) -> float:
        """The share of the time in which the matrix unit works, if `blocks` blocks share it."""
        if target.vendor != "amd" or not self.matrix_flop:
            return 1
        card, is_rdna = target.card, target.wave_size == 32
        flop_per_clock = card.tflops(self.dtype) * 1e3 / (card.compute_units * card.clock_ghz)
        matrix = self.matrix_flop / flop_per_clock
        others = self.instructions / (target.simds * (32 if is_rdna else 16))
        idle = float(self.barriers * _BARRIER_CLOCKS)
        if not self.is_interleaved:
            idle += self.awaited_bytes / (4 * target.shared_banks) + 2 * _LDS_LATENCY_CLOCKS
        # WMMA runs on the vector ALU, so no other block can hide the other instructions.
        busy = matrix + others * is_rdna
        if not is_rdna:
            idle += max(others - self.is_interleaved * _FREE_SHARE_OF_MFMA * matrix, 0)
        return matrix / busy * (1 - (idle / (busy + idle)) ** blocks)
