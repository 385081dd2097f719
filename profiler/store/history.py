"""What the store says about one problem on one model of device, and how much of it still holds."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import Any, Self

from ckprof.profiler.devices.base import DeviceInfo
from ckprof.profiler.devices.discovery import compiler_for
from ckprof.profiler.store.database import Store
from ckprof.profiler.store.keys import Toolchain, launch_key
from ckprof.profiler.store.records import Hardware, Record, problem_from
from ckprof.registry.cost import floor_us
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.instance import Instance
from ckprof.registry.problem import Problem


class History:
    """A verdict holds while the candidate would compile to the same code and launch it alike."""

    def __init__(self, problem: Problem, records: Sequence[Record], toolchain: Toolchain) -> None:
        self._problem, self._toolchain = problem, toolchain
        ours = [each for each in records if each.environment.compiler == toolchain.identity]
        self.other_compilers = len(records) - len(ours)
        """How many records are stale for that reason alone."""
        self._records: dict[tuple[str, int], list[Record]] = defaultdict(list)
        for record in ours:
            self._records[record.uid, record.split_k].append(record)
        self._keys: dict[object, tuple[str, str] | None] = {}
        self._cold = any(record.cold for record in ours)
        self._least_us = floor_us(problem, toolchain.target) / 2 if ours else 0
        self.last_search = next((each.run for each in reversed(ours) if each.searched), None)
        """The latest run that chose among all instances."""

    @classmethod
    def read(cls, problem: Problem, device: DeviceInfo) -> Self:
        """May raise `StoreError`. With no record, it needs no compiler."""
        if not (records := Store().about(problem, Hardware.of(device))):
            return cls.empty(problem, device)
        compiler = compiler_for(device)
        toolchain = Toolchain(compiler.identity, compiler.unused_headers, device.target)
        return cls(problem, records, toolchain)

    @classmethod
    def empty(cls, problem: Problem, device: DeviceInfo) -> Self:
        return cls(problem, (), Toolchain("", (), device.target))

    def verdict(self, instance: Instance[Any], split_k: int) -> Record | None:
        """The record that stands for a candidate, if any still holds."""
        records = self._records.get((instance.uid, split_k), ())
        return self._standing([each for each in records if self._holds(each, instance)])

    def failure(self, instance: Instance[Any], split_k: int) -> Record | None:
        records = self._records.get((instance.uid, split_k), ())
        if all(record.status in ("ok", "unchecked") for record in records):
            return None
        found = self.verdict(instance, split_k)
        return found if found and found.status != "ok" else None

    def has_passed(self, instance: Instance[Any], split_k: int, compile_key: str = "") -> bool:
        """Whether it passed on this very problem, and not only on a smaller one."""
        records = self._records.get((instance.uid, split_k), [])
        records = [each for each in records if compile_key in ("", each.compile_key)]
        return not self.failure(instance, split_k) and any(
            each.status == "ok" and not each.checked_problem and self._holds(each, instance)
            for each in records
        )

    def contenders(self) -> list[Record]:
        """The candidates that passed, best first, before asking whether that still holds."""
        return sorted(filter(self.ranks, self.latest()), key=standing_us)

    def latest(self) -> list[Record]:
        """For each candidate, the record that stands for its latest keys."""
        standing = (
            self._standing([each for each in records if _keys(each) == _keys(records[-1])])
            for records in self._records.values()
        )
        return list(filter(None, standing))

    def ranks(self, record: Record) -> bool:
        """Whether it is a pass that can be compared with the others. Hot times yield to cold."""
        if record.status != "ok" or record.environment.hardware.emulated:
            return record.status == "ok"
        return record.cold == self._cold and (record.time_us or 0) >= self._least_us

    def _standing(self, records: Sequence[Record]) -> Record | None:
        """A wrong answer stands for good, since a race may pass the next time. Other failures may
        be the machine's, so a later pass lifts them. Of the passes, the best measured one stands.
        """
        judged = [record for record in records if record.status != "unchecked"]
        if wrong := [record for record in judged if record.status == "wrong"]:
            return wrong[-1]
        if not judged or judged[-1].status != "ok":
            return judged[-1] if judged else None
        passes = (record for record in judged if record.status == "ok")
        return max(passes, key=lambda each: (self.ranks(each), each.thorough, each.recorded_us))

    def _holds(self, record: Record, instance: Instance[Any]) -> bool:
        question = record.uid, record.split_k, str(record.checked_problem)
        if question not in self._keys:
            self._keys[question] = None
            with suppress(InputError, UnsupportedError):
                smaller = record.checked_problem and problem_from(record.op, record.checked_problem)
                target = self._toolchain.target
                program = instance.program(smaller or self._problem, target, record.split_k)
                self._keys[question] = self._toolchain.compile_key(program), launch_key(program)
        return self._keys[question] == _keys(record)


def standing_us(record: Record) -> float:
    """Records of one device are all timed or all emulated, so times never meet estimates."""
    return record.figure_us or inf


def _keys(record: Record) -> tuple[str, str]:
    return record.compile_key, record.launch_key
