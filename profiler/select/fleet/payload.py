"""An order as plain data, for a machine that has none of the user's families, models or headers."""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Self

from pydantic import GetPydanticSchema

from ckprof.profiler.runtime.compilers import eviction
from ckprof.profiler.runtime.compilers.cache import own_headers, unwritable
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.fleet.workers import Order
from ckprof.profiler.select.profiling import checked_problem
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import AnyLaunch, Launch, Program, Unit
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import UnsupportedError
from ckprof.registry.hardware.targets import Target
from ckprof.registry.home import in_home, make_folder, write_file


class PlannedInstance(Instance[Problem]):
    """An instance that the sender has already planned, for the one problem that will be run.

    It keeps the original's type string and UID, but the receiver needs none of its Python code.
    """

    original: str
    """The type string of the instance that was planned."""
    outcome: Annotated[Program | str, GetPydanticSchema(lambda _, handler: handler(object))]
    """Its program, or the reason why it refused the problem. Pydantic does not look inside."""

    @property
    def type_string(self) -> str:
        return self.original

    def summary(self) -> str:
        return self.original

    def require_target(self, target: Target) -> None:
        """The sender has checked the target."""

    def plan(self, problem: Problem, target: Target, split_k: int = 1) -> ProgramPlan:
        """The sender has also checked that the problem is of this instance's kind."""
        return self._plan(problem, target, split_k)

    def _plan(self, problem: Problem, target: Target, split_k: int) -> ProgramPlan:
        if isinstance(self.outcome, str):
            raise UnsupportedError(self.outcome)
        return ProgramPlan.of(self.outcome)


@dataclass(frozen=True)
class Payload:
    """What is sent to a node. Every instance in its order is a `PlannedInstance`."""

    order: Order
    headers: Mapping[Path, bytes]
    """The user's own headers, by their paths on the sender's machine."""

    @classmethod
    def of(cls, order: Order, device: DeviceInfo) -> Self:
        problem = checked_problem(order.problem, device, order.options)
        named: dict[str | Unit, AnyLaunch] = {}

        def planned(candidate: Candidate) -> Candidate:
            instance = candidate.instance
            outcome: Program | str
            try:
                outcome = instance.program(problem, device.target, candidate.split_k)
                named.update(
                    (it.header if isinstance(it, Launch) else it.unit, it)
                    for it in outcome.launches
                )
            except UnsupportedError as error:  # The emulator's smaller problem may be refused.
                outcome = str(error)
            sent = PlannedInstance(
                dtype=problem.dtype, original=instance.type_string, outcome=outcome
            )
            return replace(candidate, instance=sent)

        plain = _mapped(order, planned)
        paths = {path for launch in named.values() for path in own_headers(launch)}
        return cls(plain, {path: path.read_bytes() for path in paths})

    def unpack(self) -> Order:
        """Write the headers into this machine's home, and point the launches at those copies.

        A compile key does not depend on where a header lies, so the keys stay the sender's.
        """
        if not self.headers:
            return self.order
        digest = hashlib.sha256(repr(sorted(self.headers.items())).encode()).hexdigest()[:32]
        root = eviction.use(in_home("headers", digest))
        try:
            for path, text in self.headers.items():
                _put(in_home("headers", digest, *path.parts[1:]), text)
        except OSError as error:
            raise unwritable(error) from error

        def here(name: str) -> str:
            """The copy of a header or of a folder. Only ckprof's own headers are relative."""
            path = Path(os.path.normpath(name))
            return f"{root}{path}" if path.is_absolute() else name

        def pointed(launch: AnyLaunch) -> AnyLaunch:
            if isinstance(launch, Launch):
                return replace(launch, header=here(launch.header))
            folders = tuple(map(here, launch.unit.folders))
            return replace(launch, unit=replace(launch.unit, folders=folders))

        def moved(program: Program) -> Program:
            return replace(program, launches=tuple(map(pointed, program.launches)))

        def relocated(candidate: Candidate) -> Candidate:
            sent = candidate.instance
            if isinstance(sent, PlannedInstance) and isinstance(sent.outcome, Program):
                sent = sent.model_copy(update={"outcome": moved(sent.outcome)})
            return replace(candidate, instance=sent, plan=ProgramPlan.of(moved(candidate.program)))

        return _mapped(self.order, relocated)


def _mapped(order: Order, change: Callable[[Candidate], Candidate]) -> Order:
    """The order with `change` applied to every candidate, those of its rivals included."""
    rivals = [
        (changed, replace(entry, result=replace(entry.result, instance=changed.instance)))
        for candidate, entry in order.rivals
        for changed in [change(candidate)]
    ]
    return replace(order, pending=list(map(change, order.pending)), rivals=rivals)


def _put(path: Path, text: bytes) -> None:
    """An unchanged file is left alone, because another worker may be compiling it right now."""
    if not (path.is_file() and path.read_bytes() == text):
        make_folder(path.parent)
        write_file(path, text)
        eviction.added(path)
