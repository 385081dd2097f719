"""Writes the folder of an export."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ckprof.profiler.io.exporting.earlier import earlier_plans
from ckprof.profiler.io.exporting.manifest import Record, file_of, format_of, program_record
from ckprof.profiler.io.exporting.plans_header import plans_header
from ckprof.profiler.io.outputs import Loss, Output, refusal, unless_it_matches, writing_to
from ckprof.profiler.io.reports.paths import without_folders
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.language import completed
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import compiler_for, cross_compiler
from ckprof.registry.core.launch import Program
from ckprof.registry.core.package import VERSION
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError

MANIFEST = "manifest.json"
_PLANS_HEADER = "ckprof_plans.h"
_HERE = Path(__file__).parent
_CODE_OBJECT = unless_it_matches(rb"\A\x7fELF", "a code object")
_HEADER = unless_it_matches(
    rb"\A/\* [^\n]*(`ckprof export`|The part of ckprof\.h)", "a header that `ckprof export` wrote"
)
_LOSSES: dict[str, Loss] = {
    "ckprof.h": _HEADER,
    "ckprof_driver.h": _HEADER,
    _PLANS_HEADER: _HEADER,
    MANIFEST: lambda _: None,  # Its plans are read and kept.
}


class Export:
    """Collects plans, and then writes them all. An emulated device gets the real GPU's code.

    The plans that the folder already has are kept, unless `force` is set.
    """

    def __init__(self, folder: Path, device: DeviceInfo, *, force: bool = False) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file; an export is a folder")
        self.plans: list[Record] = []
        self._named: list[tuple[str, Problem]] = []
        self._folder, self._device, self._force = folder, device, force
        self._compiler = cross_compiler(device.target) if device.emulated else compiler_for(device)
        self._files = {
            "ckprof.h": _HERE / "ckprof.h",
            "ckprof_driver.h": _HERE / f"{device.target.vendor}.h",
        }

    def check(self, named: Sequence[tuple[str, Problem]]) -> None:
        """Raise `InputError` if writing plans with these names would lose something."""
        if self._folder.exists():
            self._earlier_plans(named)
            for name in _LOSSES:
                self._output(name).check()

    def add(
        self, name: str, problem: Problem, program: Program, facts: Mapping[str, object]
    ) -> None:
        binaries = [build(self._compiler, launch) for launch in program.launches]
        program = replace(program, launches=tuple(map(completed, program.launches, binaries)))
        files = [file_of(binary, self._device.target) for binary in binaries]
        self._files |= {file: binary.path for file, binary in zip(files, binaries, strict=True)}
        described = {"name": name, "description": problem.describe(), **self._made_by()}
        described["compiler"] = next(
            (it.compiler for it in binaries if it.compiler), described["compiler"]
        )
        self.plans.append({**described, **facts, **program_record(problem, program, files)})
        self._named.append((name, problem))

    def write(self) -> int:
        """Write the folder, and return the number of earlier plans that were kept.

        No file is deleted, and code objects are named by their content, so programs that were built
        with an older export still run.
        """
        with writing_to(self._folder):
            (self._folder / "kernels").mkdir(parents=True, exist_ok=True)
        with _locked(self._folder):
            # A new plan takes the place of an earlier one for the same name and problem.
            every = (*self._earlier_plans(self._named), *self.plans)
            plans = list({(plan["name"], plan["op"]): _shareable(plan) for plan in every}.values())
            manifest = {"format": format_of(plans), **self._made_by(), "plans": plans}
            # If this is cut short, neither the manifest nor the header names a missing file.
            contents = {name: source.read_bytes() for name, source in self._files.items()}
            contents[MANIFEST] = json.dumps(manifest, indent=1).encode() + b"\n"
            contents[_PLANS_HEADER] = plans_header(plans).encode()
            for name in contents:
                self._output(name).check()
            for name, content in contents.items():
                self._output(name).write(content)
        return len(plans) - len(self.plans)

    def _made_by(self) -> Record:
        return {"ckprof": VERSION, "compiler": self._compiler.identity}

    def _output(self, name: str) -> Output:
        return Output(self._folder / name, _LOSSES.get(name, _CODE_OBJECT), self._force)

    def _earlier_plans(self, named: Sequence[tuple[str, Problem]]) -> list[Record]:
        manifest, header = self._folder / MANIFEST, self._folder / _PLANS_HEADER
        if self._force:
            return []
        if manifest.exists():
            return earlier_plans(manifest, self._device, named)
        if header.exists():
            raise refusal(header, f"has no {MANIFEST} beside it, so its plans cannot be kept")
        return []


def _shareable(plan: Record) -> Record:
    """Remove the folders from the selector's notes, which may name the store or a ranker."""
    return {**plan, "notes": [without_folders(str(text)) for text in plan.get("notes") or ()]}


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Lock the folder, so that exports of a parallel build keep each other's plans."""
    with ExitStack() as stack:
        with suppress(OSError):  # Some network file systems cannot lock a folder.
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
