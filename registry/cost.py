"""The floor of a problem, and the cost model that orders candidates before any is run."""

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.launch import Launch, Program
from ckprof.registry.problem import Problem
from ckprof.registry.targets import Target

_LAUNCH_US = 2.0
_ROUND_TRIP_US = 0.7
_CACHE_BYTES_PER_CLOCK = 28
_SHARED_BYTES_PER_CLOCK = 128
# Units overlap imperfectly: the p-norm of their busy times lies between their maximum and sum.
_OVERLAP_NORM = 2.5


def floor_us(problem: Problem, target: Target) -> float:
    """The time that the needed arithmetic or the needed traffic takes at the card's best rate."""
    arithmetic_us = problem.needed_flop / target.card.tflops(problem.operand_type) / 1e6
    return max(arithmetic_us, problem.needed_bytes / target.card.bandwidth_gbps / 1e3)


def estimate_us(program: Program, target: Target) -> float:
    """A modelled time on the target's card. It is never a measurement."""
    return sum([_launch_us(launch, target) for launch in program.launches])


def _launch_us(launch: Launch, target: Target) -> float:
    card, work = target.card, launch.work
    unit_clocks_per_us = card.compute_units * card.clock_ghz * 1e3
    matrix_tflops = card.tflops(work.dtype) * work.matrix_efficiency if work.dtype else 1
    unit_times_us = (
        work.matrix_flop / matrix_tflops / 1e6,
        2 * work.instructions / card.scalar_tflops / 1e6,
        work.cache_bytes / _CACHE_BYTES_PER_CLOCK / unit_clocks_per_us,
        work.shared_bytes / _SHARED_BYTES_PER_CLOCK / unit_clocks_per_us,
    )
    blocks_on_busiest_unit = ceil_div(launch.blocks, card.compute_units)
    balance = launch.blocks / (blocks_on_busiest_unit * card.compute_units) * work.utilisation
    resident = max(1, target.resident_blocks(launch.threads, launch.shared_bytes, work.registers))
    times_us = (
        *[time_us / balance for time_us in unit_times_us],
        work.memory_bytes / card.bandwidth_gbps / 1e3,
        ceil_div(blocks_on_busiest_unit, resident) * work.round_trips * _ROUND_TRIP_US,
    )
    return _LAUNCH_US + float(sum([t**_OVERLAP_NORM for t in times_us]) ** (1 / _OVERLAP_NORM))
