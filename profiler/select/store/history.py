"""The stored records of one problem on one model of device, and which of them are still valid."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from math import inf
from typing import Any, Self

from ckprof.profiler.measure.checking.version import checker_of
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.keys import Toolchain, launch_key
from ckprof.profiler.select.store.records import Hardware, Record, problem_from
from ckprof.registry.catalog.type_strings import parse_type_string
from ckprof.registry.core.cost import floor_us
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, UnsupportedError


class History:
    """`records` are oldest first. `instances` are used in place of parsing their type strings,
    which fails for a kernel that is not registered.
    """

    def __init__(
        self,
        problem: Problem,
        records: Sequence[Record],
        toolchain: Toolchain,
        instances: Iterable[Instance[Any]] = (),
    ) -> None:
        self._problem, self.toolchain, self._instances = problem, toolchain, instances
        ours = [each for each in records if each.environment.compiler == toolchain.identity]
        self.other_compilers = len(records) - len(ours)
        """How many records are stale because another compiler made them."""
        self._records: dict[tuple[str, int], list[Record]] = defaultdict(list)
        for record in ours:
            self._records[record.uid, record.split_k].append(record)
        self._holding: dict[object, bool] = {}
        self._least_us = floor_us(problem, toolchain.target) / 2 if ours else 0
        self.has_search = any(each.searched for each in ours)
        """Whether some run chose among all instances, and not only among named ones."""

    @classmethod
    def read(
        cls, problem: Problem, device: DeviceInfo, instances: Iterable[Instance[Any]] = ()
    ) -> Self:
        """May raise `StoreError`. With no record, it needs no compiler."""
        if not (records := Store().about(problem, Hardware.of(device))):
            return cls.empty(problem, device)
        return cls(problem, records, toolchain_of(device), instances)

    @classmethod
    def empty(cls, problem: Problem, device: DeviceInfo) -> Self:
        return cls(problem, (), Toolchain("", (), device.target))

    def verdict(self, instance: Instance[Any], split_k: int) -> Record | None:
        """The record that decides about a candidate, among those that are still valid."""
        records = self._records.get((instance.uid, split_k), ())
        return self._standing([each for each in records if self._holds(each, instance)])

    def failure(self, instance: Instance[Any], split_k: int) -> Record | None:
        records = self._records.get((instance.uid, split_k), ())
        if all(record.status in ("ok", "unchecked") for record in records):
            return None
        found = self.verdict(instance, split_k)
        return found if found and found.status != "ok" else None

    def pass_of(self, instance: Instance[Any], split_k: int, compile_key: str) -> Record | None:
        """A pass of exactly these binaries, on this problem or on a smaller one with its traits."""
        for record in self._records.get((instance.uid, split_k), ()):
            is_pass = (record.status, record.compile_key) == ("ok", compile_key)
            if is_pass and self._holds(record, instance):
                smaller = record.checked_problem
                if not smaller or problem_from(record.op, smaller).traits == self._problem.traits:
                    return record
        return None

    def contenders(self) -> list[Record]:
        """The comparable passes, best first. The caller must still ask whether each is valid.

        A candidate has one for each version of its kernel that was run.
        """
        versions = defaultdict(list)
        for candidate, records in self._records.items():
            for record in records:
                versions[candidate, _keys(record)].append(record)
        found = filter(None, map(self._standing, versions.values()))
        return sorted(filter(self.ranks, found), key=standing_us)

    def latest(self) -> list[Record]:
        """For each candidate, the deciding record of the kernel version that was run last."""
        found = (
            self._standing([each for each in records if _keys(each) == _keys(records[-1])])
            for records in self._records.values()
        )
        return list(filter(None, found))

    def ranks(self, record: Record) -> bool:
        """Whether it is a pass that can be compared with the others.

        A time with a hot cache does not count if there are times with a cold cache.
        """
        if record.status != "ok" or record.check_key:
            return False
        if record.environment.hardware.emulated:
            return True
        is_plausible = record.time_us is not None and record.time_us >= self._least_us
        return is_plausible and (record.cold or not self._has_cold_times)

    def instance_of(self, record: Record) -> Instance[Any]:
        """Raises `InputError` if the record is of a kernel that is unknown here."""
        return self._by_uid.get(record.uid) or parse_type_string(record.type_string)

    @cached_property
    def _by_uid(self) -> dict[str, Instance[Any]]:
        return {each.uid: each for each in self._instances}

    @cached_property
    def _has_cold_times(self) -> bool:
        def is_stale(record: Record) -> bool:
            try:
                return not self._holds(record, self.instance_of(record))
            except InputError:
                return False

        records = (record for records in self._records.values() for record in records)
        return any(record.cold and not is_stale(record) for record in records)

    def _standing(self, records: Sequence[Record]) -> Record | None:
        """The deciding record. Of several passes, that is the best measured and then the latest."""
        found = standing(records)
        if not found or found.status != "ok":
            return found
        passes = (record for record in reversed(records) if record.status == "ok")
        return max(passes, key=lambda each: (self.ranks(each), each.thorough))

    def _holds(self, record: Record, instance: Instance[Any]) -> bool:
        question = record.uid, record.split_k, str(record.checked_problem), _keys(record)
        if question not in self._holding:
            self._holding[question] = holds(record, instance, self.toolchain, self._problem)
        return self._holding[question]


def holds(
    record: Record, instance: Instance[Any], toolchain: Toolchain, problem: Problem | None = None
) -> bool:
    """Whether the record is still valid: the checker, the code and the launches are unchanged.

    `problem` is the record's own, if the caller has it already.
    """
    try:
        if record.checked_problem or not problem:
            problem = problem_from(record.op, record.checked_problem or record.problem)
        if record.checker != checker_of(problem):
            return False
        program = instance.program(problem, toolchain.target, record.split_k)
    except (InputError, UnsupportedError):
        return False
    today = toolchain.compile_key(program), launch_key(program)
    return today == (record.compile_key, record.launch_key)


def standing(records: Sequence[Record]) -> Record | None:
    """The record that decides, of some about one candidate that are given oldest first.

    A wrong answer decides permanently, since a data race may pass the next time. The machine may
    have caused any other failure, so a later pass overrides it.
    """
    judged = [record for record in records if record.status != "unchecked"]
    wrong = [record for record in judged if record.status == "wrong"]
    return (wrong or judged)[-1] if judged else None


def standing_us(record: Record) -> float:
    """The sort key. A device's records are all timed or all emulated, so these are comparable."""
    return record.figure_us or inf


def toolchain_of(device: DeviceInfo) -> Toolchain:
    compiler = compiler_for(device)
    return Toolchain(compiler.identity, compiler.unused_headers, device.target)


def _keys(record: Record) -> tuple[str, str, int]:
    return record.compile_key, record.launch_key, record.checker
