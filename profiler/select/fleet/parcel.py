"""An order as plain data, for a machine that has none of the user's families, models or headers."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

from ckprof.profiler.runtime.compilers import eviction
from ckprof.profiler.runtime.compilers.cache import own_headers, unwritable
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.fleet.station import Order
from ckprof.profiler.select.profiling import checked_problem
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Program
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import UnsupportedError
from ckprof.registry.home import in_home, make_folder, write_file


@dataclass(frozen=True)
class _Built:
    """Stands in for an instance on one problem, with all that a profiler asks of it."""

    uid: str
    type_string: str
    checked: Program | UnsupportedError
    """For the problem that is run, which on the emulator may be a smaller one."""

    def program(self, *question: object) -> Program:
        if isinstance(self.checked, UnsupportedError):
            raise self.checked
        return self.checked


@dataclass(frozen=True)
class Parcel:
    order: Order
    headers: Mapping[Path, bytes]
    """The user's own, by their paths on the machine that packed it."""

    @classmethod
    def of(cls, order: Order, device: DeviceInfo) -> Self:
        problem = checked_problem(order.problem, device, order.options)
        named: set[str] = set()

        def built(candidate: Candidate) -> Candidate:
            instance = candidate.instance
            checked: Program | UnsupportedError = candidate.program
            try:
                if problem != order.problem:
                    checked = instance.program(problem, device.target, candidate.split_k)
            except UnsupportedError as error:
                checked = error
            if isinstance(checked, Program):
                named.update(launch.header for launch in checked.launches)
            return _standing_in(candidate, _Built(instance.uid, instance.type_string, checked))

        rivals = [(built(candidate), entry) for candidate, entry in order.rivals]
        plain = replace(
            order,
            pending=list(map(built, order.pending)),
            rivals=[
                (each, replace(entry, result=replace(entry.result, instance=each.instance)))
                for each, entry in rivals
            ],
        )
        return cls(plain, {path: path.read_bytes() for name in named for path in own_headers(name)})

    def unpack(self) -> Order:
        """Compile keys do not depend on where a header lies, so they are the packer's."""
        if not self.headers:
            return self.order
        digest = hashlib.sha256(repr(sorted(self.headers.items())).encode()).hexdigest()[:32]
        root = eviction.use(in_home("headers", digest))
        try:
            for path, text in self.headers.items():
                _put(in_home("headers", digest, *path.parts[1:]), text)
        except OSError as error:
            raise unwritable(error) from error

        def moved(program: Program) -> Program:
            launches = (
                replace(each, header=f"{root}{path}") if path in self.headers else each
                for each in program.launches
                for path in [Path(os.path.normpath(each.header))]
            )
            return replace(program, launches=tuple(launches))

        def here(candidate: Candidate) -> Candidate:
            built = cast(_Built, candidate.instance)
            if isinstance(built.checked, Program):
                built = replace(built, checked=moved(built.checked))
            return replace(
                _standing_in(candidate, built), plan=ProgramPlan.of(moved(candidate.program))
            )

        return replace(
            self.order,
            pending=list(map(here, self.order.pending)),
            rivals=[(here(candidate), entry) for candidate, entry in self.order.rivals],
        )


def _standing_in(candidate: Candidate, built: _Built) -> Candidate:
    return replace(candidate, instance=cast(Instance[Any], built))


def _put(path: Path, text: bytes) -> None:
    """The stations of one machine may write the same file while another compiles it."""
    if not (path.is_file() and path.read_bytes() == text):
        make_folder(path.parent)
        write_file(path, text)
        eviction.added(path)
