"""The floor of a problem, and the cost model that orders candidates before any is run."""

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import AnyLaunch, Program, Work
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.core.problem import Problem
from ckprof.registry.hardware.targets import Card, Target

_LAUNCH_US = 2.0
_ROUND_TRIP_US = 0.7
_CACHE_BYTES_PER_CLOCK = 28
_SHARED_BYTES_PER_CLOCK = 128
# Units overlap imperfectly: the p-norm of their busy times lies between their maximum and sum.
_OVERLAP_NORM = 2.5


def floor_us(problem: Problem, target: Target) -> float:
    """The time that the needed arithmetic or the needed traffic takes at the card's best rate."""
    return max(arithmetic_us(problem, target), _memory_us(problem.needed_bytes, target.card))


def arithmetic_us(problem: Problem, target: Target) -> float:
    return problem.needed_flop / target.card.tflops(problem.operand_type) / 1e6


def estimate_us(program: ProgramPlan | Program, target: Target) -> float:
    """A modelled time on the target's card. It is never a measurement."""
    return sum([_launch_us(launch, target) for launch in program.launches])


def _launch_us(launch: LaunchPlan | AnyLaunch, target: Target) -> float:
    card, work, blocks = target.card, launch.work, launch.blocks
    units = card.compute_units
    blocks_on_busiest_unit = ceil_div(blocks, units)
    balance = blocks / (blocks_on_busiest_unit * units) * work.utilisation
    resident = target.resident_blocks(launch.threads, launch.shared_bytes, work.registers) or 1
    matrix_us, scalar_us, cache_us, shared_us = _unit_times_us(work, card)
    return _LAUNCH_US + _overlapped(
        matrix_us / balance,
        scalar_us / balance,
        cache_us / balance,
        shared_us / balance,
        _memory_us(work.memory_bytes, card),
        ceil_div(blocks_on_busiest_unit, resident) * work.round_trips * _ROUND_TRIP_US,
    )


def _unit_times_us(work: Work, card: Card) -> tuple[float, float, float, float]:
    """How long the matrix unit, the ALUs, the cache and shared memory are busy on a full card."""
    unit_clocks_per_us = card.compute_units * card.clock_ghz * 1e3
    matrix_tflops = card.tflops(work.dtype) * work.matrix_efficiency if work.dtype else 1
    return (
        work.matrix_flop / matrix_tflops / 1e6,
        2 * work.instructions / card.scalar_tflops / 1e6,
        work.cache_bytes / _CACHE_BYTES_PER_CLOCK / unit_clocks_per_us,
        work.shared_bytes / _SHARED_BYTES_PER_CLOCK / unit_clocks_per_us,
    )


def _memory_us(size_bytes: float, card: Card) -> float:
    return size_bytes / card.bandwidth_gbps / 1e3


def _overlapped(*times_us: float) -> float:
    total = 0.0
    for time_us in times_us:
        total += time_us**_OVERLAP_NORM
    return float(total ** (1 / _OVERLAP_NORM))
