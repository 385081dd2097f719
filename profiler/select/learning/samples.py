"""The measurements that a ranker learns from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.history import History
from ckprof.profiler.select.store.keys import Toolchain
from ckprof.profiler.select.store.records import Hardware, Record, problem_from
from ckprof.registry.catalog.type_strings import parse_type_string
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError

_instance = cache(parse_type_string)


@dataclass(frozen=True)
class Sample:
    """One problem, with the times of its candidates by instance and split-K."""

    hardware: Hardware
    problem: Problem
    network: str
    """The network's name, if known. Its problems are never split between training and testing."""
    times_us: dict[tuple[Instance[Any], int], float]


def network_of(label: str) -> str:
    """The words before a colon, or else the first word: `ResNet-50 conv2` is of `ResNet-50`."""
    return (label.partition(":")[0] if ":" in label else label.partition(" ")[0]).strip()


def stored_samples(
    store: Store, device: str, keys: Sequence[str], left_out: Counter[str]
) -> Iterator[Sample]:
    """A sample of each problem, with its valid times from the compiler that measured it last."""
    toolchains: dict[object, Toolchain] = {}
    for key in keys:
        records = store.under(key, device)
        latest = records[-1].environment
        hardware, facts = latest.hardware, (latest.compiler, latest.unused_headers)
        try:
            problem = problem_from(records[-1].op, records[-1].problem)
            toolchain = toolchains.setdefault(facts, Toolchain(*facts, hardware.target))
        except InputError:
            left_out["unknown to this version"] += 1
            continue
        history = History(problem, records, toolchain)
        contenders = history.contenders()
        times_us = dict(_current_times(history, contenders))
        if len(times_us) > 1 and history.has_search:
            label = next((record.label for record in records if record.label), "")
            yield Sample(hardware, problem, network_of(label), times_us)
        else:
            stale = len(times_us) < len(contenders)
            left_out["stale" if stale else "without a search among several candidates"] += 1


def _current_times(
    history: History, contenders: Sequence[Record]
) -> Iterator[tuple[tuple[Instance[Any], int], float]]:
    for contender in contenders:
        with suppress(InputError):
            instance = _instance(contender.type_string)
            record = history.verdict(instance, contender.split_k)
            if record and record.time_us and history.ranks(record):
                yield (instance, record.split_k), record.time_us
