"""Describes a candidate as named numbers, using only what every operation provides.

Trees only compare values, so nothing is scaled. A feature that a candidate lacks counts as 0.
"""

from collections.abc import Iterator, Sequence
from math import ceil, prod
from typing import Any, TypeAlias

from ckprof.profiler.select.candidates import Candidate
from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.cost import estimate_us, floor_us
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Work
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.core.problem import Problem
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Card, Target
from ckprof.registry.model import Model, Named, cached

Features: TypeAlias = dict[str, float]

_WORK = [name for name, kind in Work.__annotations__.items() if kind in (int, float)]
_AMOUNTS = [name for name, default in Work._field_defaults.items() if default == 0]
_MOST_AXES = 3
_MOST_FACTORS = 6
_MOST_ALIGNMENT = 128


def rate_ratios(trained: Card, card: Card, dtype: DType) -> Features:
    """The factors that turn a card's features into those of the card that a ranker was trained on.

    Each of these features is then the same share of what the card can do. All others either do not
    depend on the card, or are relative to it already.
    """
    memory = trained.bandwidth_gbps / card.bandwidth_gbps
    matrix = trained.tflops(dtype) / card.tflops(dtype)
    clocks = trained.compute_units * trained.clock_ghz / (card.compute_units * card.clock_ghz)
    ratios = {
        "matrix_flop": matrix,
        "instructions": trained.scalar_tflops / card.scalar_tflops,
        "memory_bytes": memory,
        "cache_bytes": clocks,
        "shared_bytes": clocks,
    }
    rates = {f"{name}_per_{unit}": ratios[name] for name in _AMOUNTS for unit in ("time", "floor")}
    return {**rates, "intensity": matrix / memory}


def problem_features(problem: Problem, target: Target) -> Features:
    return {
        **dict(_numbers("problem", problem)),
        # Rows that do not start on a cache line or a vector cost more, which estimates miss.
        **{
            f"problem.{name}.alignment": min(size & -size, _MOST_ALIGNMENT)
            for name, size in problem
            if type(size) is int
        },
        "flop": problem.needed_flop,
        "floor_us": floor_us(problem, target),
        "intensity": problem.needed_flop / max(problem.needed_bytes, 1),
        "cached": problem.needed_bytes / (target.card.cache_bytes or 1),
        "reduction": problem.reduction_length,
        "outputs": problem.output_size,
    }


def features_of(
    shared: Features, candidates: Sequence[Candidate], target: Target
) -> list[Features]:
    """The features of each candidate. `shared` holds those of their problem."""
    least_us = min(candidate.estimate_us for candidate in candidates)
    return [
        {
            **shared,
            **instance_features(candidate.instance),
            **_of_plan(candidate, shared, target),
            "estimate_us": candidate.estimate_us,
            "estimate_over_floor": candidate.estimate_us / (shared["floor_us"] or 1),
            "estimate_over_least": candidate.estimate_us / (least_us or 1),
        }
        for candidate in candidates
    ]


@cached
def instance_features(instance: Instance[Any]) -> Features:
    return {**dict(_numbers("instance", instance)), f"kernel={instance.kernel}": 1}


def _of_plan(candidate: Candidate, problem: Features, target: Target) -> Features:
    launches = candidate.plan.launches
    if not launches:
        return {}
    main = max(launches, key=lambda each: (each.work.matrix_flop, each.work.instructions))
    units, work = target.card.compute_units, main.work
    resident = max(1, target.resident_blocks(main.threads, main.shared_bytes, work.registers))
    rounds = main.blocks / (units * resident)
    balance = main.blocks / (ceil_div(main.blocks, units) * units or 1)
    main_us = estimate_us(ProgramPlan((main,)), target) if launches[1:] else candidate.estimate_us
    features = {
        "main_share": main_us / candidate.estimate_us,
        "padding": work.matrix_flop / (problem["flop"] or 1),
        "rereads": work.cache_bytes / (work.memory_bytes or 1),
        "latency": ceil(rounds) * work.round_trips / main_us,
        "split_k": candidate.split_k,
        "launches": len(launches),
        "workspace_per_output": candidate.plan.workspace_bytes / (problem["outputs"] or 1),
        "threads": main.threads,
        "shared_bytes": main.shared_bytes,
        "cluster_blocks": main.cluster_blocks if isinstance(main, LaunchPlan) else 1,
        "resident_blocks": resident,
        "resident_threads": resident * main.threads,
        "blocks_per_unit": main.blocks / units,
        "rounds": rounds,
        "balance": balance,
        "last_round": rounds % 1,
    }
    features |= {f"work.{name}": getattr(work, name) for name in _WORK}
    busy_us, threads = main_us * balance * work.utilisation, main.blocks * main.threads
    for unit, divisor in {"time": busy_us, "floor": problem["floor_us"], "thread": threads}.items():
        features |= {
            f"{name}_per_{unit}": getattr(work, name) / (divisor or 1) for name in _AMOUNTS
        }
    return features


def _numbers(prefix: str, model: Model) -> Iterator[tuple[str, float]]:
    for field, value in model:
        name = f"{prefix}.{field}"
        if isinstance(value, int | float):
            yield name, value
        elif isinstance(value, DType):
            # Only the width counts. By its name, a tree would learn which networks were measured in
            # fp16 and which in bf16.
            yield f"{name}.bits", value.bits
        elif isinstance(value, str | Named):
            yield f"{name}={value}", 1
        elif isinstance(value, tuple) and all(isinstance(item, int) for item in value):
            yield f"{name}.sum", sum(value)
            yield f"{name}.product", prod(map(float, value[-_MOST_FACTORS:]))
            for back, item in enumerate(value[::-1][:_MOST_AXES], start=1):
                yield f"{name}[-{back}]", item
