"""Writes a run's verdicts to the store, each as soon as it exists."""

import logging
import time
import uuid
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property

from ckprof.profiler.measure.checking.version import checker_of
from ckprof.profiler.measure.finals import Entry
from ckprof.profiler.runtime.compilers.base import Compiler
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.store.database import Store, StoreError
from ckprof.profiler.select.store.keys import Toolchain, check_key, launch_key
from ckprof.profiler.select.store.records import FORMAT, Environment, Record, fields_of
from ckprof.registry.core.launch import Program
from ckprof.registry.core.problem import Problem

_MOST_REASON = 2000
_UNTIMED = dict.fromkeys(("time_us", "spread", "samples", "cold"))


class Journal:
    """If the store cannot be written, it warns once and stops recording."""

    def __init__(self, device: DeviceInfo, compiler: Compiler) -> None:
        self._device, self._compiler = device, compiler
        self._store: Store | None = Store()
        self._run = uuid.uuid4().hex
        self.sink: Callable[[Record], None] | None = None
        """If this is set, it receives the records instead of the store."""
        self.listener: Callable[[Record], None] | None = None
        """If this is set, it receives the records too, even if the store cannot be written."""
        self.label = ""
        """The user's name for the current problem."""

    @cached_property
    def _environment(self) -> Environment:
        return Environment.of(self._device, self._compiler)

    def add(
        self, problem: Problem, checked: Problem, program: Program, entry: Entry, *, searched: bool
    ) -> None:
        """Record one verdict about `problem`. `program` is what ran, on the problem `checked`."""
        if not ((store := self._store) or self.listener):
            return
        compiler, result, resources = self._compiler, entry.result, entry.result.resources
        toolchain = Toolchain(compiler.identity, compiler.unused_headers, self._device.target)
        fields = {
            "format": FORMAT,
            "run": self._run,
            "recorded_us": time.time_ns() // 1000,
            "op": problem.op,
            "problem": fields_of(problem),
            "checked_problem": None if checked == problem else fields_of(checked),
            "label": self.label,
            "uid": result.uid,
            "type_string": result.instance.type_string,
            "split_k": result.split_k,
            "status": result.status,
            "reason": result.reason and result.reason[:_MOST_REASON],
            **(asdict(result.timing) if result.timing else _UNTIMED),
            "thorough": entry.thorough,
            "estimate_us": result.estimate_us or None,
            "registers": resources and resources.registers,
            "spills": resources and resources.spills,
            "searched": searched,
            "compile_key": result.compile_key or toolchain.compile_key(program),
            "launch_key": launch_key(program),
            "environment": self._environment,
            "checker": checker_of(problem),
        }
        if result.status == "wrong":
            keys = toolchain.binary_keys(program)
            fields["check_key"] = check_key(checked, self._device, result.uid, result.split_k, keys)
        record = Record.model_validate(fields)
        if self.listener:
            self.listener(record)
        if self.sink:
            self.sink(record)
            return
        try:
            if store:
                store.add([record])
        except StoreError as error:
            if self._store:
                self._store = None
                logging.getLogger("ckprof").warning("results are not being recorded: %s", error)
