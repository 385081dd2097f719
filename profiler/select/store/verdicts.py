"""Whether a candidate's binaries have passed a check, at this size of a problem or at any other."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.store.database import Store, StoreError, count_addition
from ckprof.profiler.select.store.history import History, holds, standing, toolchain_of
from ckprof.profiler.select.store.keys import Toolchain, check_key, joined_key
from ckprof.profiler.select.store.records import Record, fields_of
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem

_unstored: defaultdict[tuple[Path, str], list[Record]] = defaultdict(list)
"""The verdicts that are not in the store. They are kept for the life of the process."""


class Verdicts:
    """Reads and adds the verdicts that apply to one problem on one model of device."""

    def __init__(self, problem: Problem, device: DeviceInfo, history: History) -> None:
        self._problem, self._device, self._history = problem, device, history
        self._store = Store()

    @cached_property
    def toolchain(self) -> Toolchain:
        known = self._history.toolchain
        return known if known.identity else toolchain_of(self._device)

    def of(self, instance: Instance[Any], split_k: int, keys: Sequence[str]) -> Record | None:
        """The deciding pass or failure, or None if the binaries have not been checked yet.

        `keys` are the binaries' compile keys. A wrong answer at any size comes first, then a
        verdict on this problem itself, and then any other verdict at another size.
        """
        key = check_key(self._problem, self._device, instance.uid, split_k, keys)
        records = list(_unstored.get((self._store.path, key), ()))
        with suppress(StoreError):
            records[:0] = self._store.checks(key)
        if not instance.knows_its_limits:
            fields = fields_of(self._problem)
            records = [it for it in records if it.status == "wrong" or it.problem == fields]
        shared = standing([each for each in records if holds(each, instance, self.toolchain)])
        if shared and shared.status == "wrong":
            return shared
        history, compile_key = self._history, joined_key(keys)
        own = history.failure(instance, split_k) or history.pass_of(instance, split_k, compile_key)
        return own or shared

    def add(self, record: Record, keys: Sequence[str]) -> None:
        """Keep the outcome of a check, so that it counts for every size.

        A compile error is not stored. The compiler may only have run out of memory, and it is cheap
        for the next process to try again.
        """
        key = check_key(self._problem, self._device, record.uid, record.split_k, keys)
        record = record.model_copy(update={"check_key": key})
        if record.status != "compile_error":
            try:
                self._store.add([record])
                return
            except StoreError as error:
                _warn_once(f"checks are not being recorded: {error}")
        _unstored[self._store.path, key].append(record)
        count_addition(record)


@cache
def _warn_once(text: str) -> None:
    logging.getLogger("ckprof").warning(text)
