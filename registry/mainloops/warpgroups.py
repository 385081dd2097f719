"""Warp specialisation on Hopper: a producer warpgroup loads, and consumer warpgroups multiply."""

from ckprof.registry.core.launch import Config

BARRIER_BYTES = 16
"""A full and an empty mbarrier."""
PRODUCER_WAVES = 4
REGISTERS = {4: (0, 255), 8: (40, 232), 12: (32, 160), 16: (32, 112)}
"""The registers of a producer's lane and of a consumer's, by the number of consumer waves."""
_FEWEST_REGISTERS = 24


def roles(
    consumer_waves: int, *, lean_producer: bool = False, busy_producer: bool = False
) -> Config:
    """The members that tell `setmaxnreg` how the warpgroups divide the registers.

    A lean producer is one thread with little state. A busy one has waves that load scales or A too.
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
