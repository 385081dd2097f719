"""What all of Hopper's kernels share: the roles of a block's waves, and the copy engine's maps."""

from typing import NamedTuple

from ckprof.registry.errors import refuse_unless
from ckprof.registry.launch import Buffer, Config, TensorMap, Window
from ckprof.registry.pipelined import WIDEST_ACCESS_BYTES

BARRIER_BYTES = 16
PRODUCER_WAVES = 4
# Registers of the producer's waves and of each consumer's, by the number of consumer waves.
REGISTERS = {4: (0, 255), 8: (40, 232), 12: (32, 160), 16: (32, 112)}
_FEWEST_REGISTERS = 24
UNALIGNED = "TMA needs rows that start on multiples of 16 bytes"


def roles(
    consumer_waves: int, *, lean_producer: bool = False, busy_producer: bool = False
) -> Config:
    """For `take_roles`: how the waves divide the registers.

    A lean producer is one thread with little state. A busy one has waves that load scales too.
    """
    producer, consumer = REGISTERS[consumer_waves]
    spared = (producer - _FEWEST_REGISTERS) * PRODUCER_WAVES // consumer_waves // 8 * 8
    if lean_producer and spared > 0:
        producer, consumer = _FEWEST_REGISTERS, consumer + spared
    if busy_producer and producer:
        producer, consumer = producer + 8 * consumer_waves // PRODUCER_WAVES, consumer - 8
    return {
        "moves_registers": producer > 0,
        "producer_registers": producer,
        "consumer_registers": consumer,
    }


class Mapped(NamedTuple):
    """A tensor that the copy engine can take. Instances differ only in the boxes that they copy."""

    buffer: Buffer
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    window: Window | None

    def boxed(self, box: tuple[int, ...]) -> TensorMap:
        """A box without a window is completed with ones."""
        whole = box if self.window else (*box, 1, 1, 1)[: len(self.sizes)]
        return TensorMap(self.buffer, self.sizes, self.strides, whole, self.window)


def mapped(buffer: Buffer, axes: list[tuple[int, int]], window: Window | None = None) -> Mapped:
    """Over axes given as (size, stride), or the reason why the engine cannot take them."""
    granule = WIDEST_ACCESS_BYTES // buffer.dtype.bytes
    sizes = tuple(size for size, _ in axes)
    strides = tuple(stride if size > 1 else granule for size, stride in axes[1:])
    refuse_unless(
        buffer.offset % granule == 0 and all(s > 0 and s % granule == 0 for s in strides),
        UNALIGNED,
    )
    refuse_unless(
        min(sizes) > 0 and max(sizes) < 2**31 and max(strides) * buffer.dtype.bytes < 2**40,
        "a size or stride is outside TMA's range",
    )
    return Mapped(buffer, sizes, strides, window)


def mapped_results(buffer: Buffer, axes: list[tuple[int, int]]) -> Mapped:
    """For `store_box`: columns, rows and up to three more axes."""
    return mapped(buffer, [*axes, *[(1, 0)] * 3][:5])
