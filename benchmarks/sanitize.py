"""Run every family of kernels under NVIDIA's compute-sanitizer, on small ragged problems."""

import argparse
import os
import pickle
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

from benchmarks.layers import run
from benchmarks.sanitized import Trial
from ckprof.profiler.io.formats.lists import read_source
from ckprof.profiler.runtime.compilers.base import Compiler
from ckprof.profiler.runtime.compilers.cache import Builder
from ckprof.profiler.runtime.compilers.source import source_of, symbol_of
from ckprof.profiler.runtime.devices.discovery import compiler_for, cross_compiler, describe
from ckprof.profiler.runtime.executable import Executable
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog.operations import operations
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import WORKSPACE, Buffer, Launch, Program
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target, target_named

_HERE = Path(__file__).parent
_MOST_PER_FAMILY = 3
_TRAITS = (
    *("pipeline", "atom", "reduction", "halo", "teams", "persistent", "schedule", "cluster"),
    *("stacked_rows", "planar_source"),
)
_COMMON_FLAGS = (
    "--print-limit=0",
    "--show-backtrace=no",
    "--destroy-on-device-error=kernel",
    "--num-cuda-barriers=64",
)
TOOLS = {
    # The driver's bindings probe for functions that an older driver lacks.
    "memcheck": ("--padding=4096", "--report-api-errors=no"),
    "racecheck": (),
    "synccheck": (),
}


class Choice(NamedTuple):
    problem: Problem
    instance: Instance[Any]
    program: Program

    @property
    def traits(self) -> set[object]:
        """The traits that make an instance run other code than the rest of its family."""
        fields = self.instance.fields
        kernels = {(it.header, it.entry, it.cluster_blocks > 1) for it in self.program.launches}
        return {self.problem, *kernels, *((name, fields.get(name)) for name in _TRAITS)}


def choices(target: Target) -> dict[str, list[Choice]]:
    """For each family on the target, the few runs that between them show the most traits."""
    requests, known = read_source(str(_HERE / "ragged.txt")).requests, catalog()
    offered: dict[str, list[Choice]] = defaultdict(list)
    for operation in operations():
        for instance in known.candidates(operation.name, target):
            family = offered[f"{instance.op}.{instance.kernel}"]
            for request in requests:
                problem = request.problem.native(target)
                split_k = 1 if request.split_k == "sweep" else request.split_k
                with suppress(UnsupportedError):
                    program = instance.program(problem, target, split_k)
                    family.append(Choice(problem, instance, program))
    if missed := [name for name, family in offered.items() if not family]:
        raise InputError(f"ragged.txt has no problem for {', '.join(missed)}")
    return {name: list(_covering(family)) for name, family in offered.items()}


def _covering(family: list[Choice]) -> Iterator[Choice]:
    random.Random(0).shuffle(family)
    seen: set[object] = set()
    for _ in range(_MOST_PER_FAMILY):
        choice = max(family, key=lambda it: len(it.traits - seen))
        if choice.traits <= seen:
            return
        seen |= choice.traits
        yield choice


def _planted(tool: str) -> Program:
    config = {"data": Buffer(WORKSPACE, FP32, 65)}
    threads = 32 if tool == "synccheck" else 64
    launch = Launch(str(_HERE / "planted.hpp"), f"planted_{tool}", config, 1, threads, 256)
    return Program((launch,), workspace_bytes=4 * 65)


def _built(compiler: Compiler, programs: dict[str, Program]) -> dict[str, Executable]:
    """A tool's report names only the kernel, so each symbol gets its program's tag."""

    def submit(launch: Launch, tag: str) -> tuple[Launch, Any]:
        tagged = replace(launch, entry=f"{launch.entry}_{tag}")
        source = source_of(launch, compiler.target)
        source = source.replace(f"({symbol_of(launch)},", f"({symbol_of(tagged)},")
        return tagged, builder.submit_source(compiler, source)

    with Builder() as builder:
        pending = {tag: [submit(it, tag) for it in programs[tag].launches] for tag in programs}
        return {
            tag: Executable(
                replace(programs[tag], launches=tuple(launch for launch, _ in pairs)),
                tuple(future.result() for _, future in pairs),
            )
            for tag, pairs in pending.items()
        }


def _logs(
    program: str, device: str, trials: dict[str, list[Trial]], folder: Path, deadline_s: float
) -> dict[str, str]:
    """Run the tools side by side. Each log holds the output of the tool and of the program."""
    processes = []
    for tool, flags in TOOLS.items():
        (folder / f"{tool}.pickle").write_bytes(pickle.dumps(trials[tool]))
        subject = ("-m", "benchmarks.sanitized", device, folder / f"{tool}.pickle")
        command = [program, f"--tool={tool}", *_COMMON_FLAGS, *flags, sys.executable, *subject]
        (folder / f"{tool}.log").write_text("")
        with (folder / f"{tool}.log").open("a") as log:
            processes.append(
                subprocess.Popen(command, stdout=log, stderr=log, cwd=_HERE.parent, process_group=0)
            )
    end_s = time.monotonic() + deadline_s
    try:
        with suppress(subprocess.TimeoutExpired):
            for process in processes:
                process.wait(end_s - time.monotonic())
    finally:
        for process in processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    return {tool: (folder / f"{tool}.log").read_text(errors="replace") for tool in TOOLS}


def verdict(log: str, tags: Sequence[str]) -> str:
    """A tool's verdict on some trials. They pass only if the tool found the planted fault."""
    if any(re.search(rf"ckprof_\w+_{tag}\b", log) for tag in tags):
        return "REPORTED"
    outcomes = dict(re.findall(r"trial (\w+): (\w+)", log))
    if any(tag not in outcomes for tag in tags):
        return "NOT RUN"
    if any(outcomes[tag] != "passed" for tag in tags):
        return "FAILED"
    return "clean" if re.search(r"ckprof_planted_\w+", log) else "UNPROVEN"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument(
        "--family", default=["*"], nargs="+", metavar="GLOB", help="such as 'gemm.*'"
    )
    parser.add_argument("--compile-only", metavar="ARCH", nargs="?", const="sm_90a")
    parser.add_argument("--deadline", type=float, default=300, metavar="SECONDS")
    parser.add_argument("--out", type=Path, metavar="DIR", help="for the tools' logs")
    arguments = parser.parse_args()
    program = shutil.which("compute-sanitizer")
    if arguments.compile_only:
        compiler = cross_compiler(target_named(arguments.compile_only))
    elif not program:
        raise InputError("compute-sanitizer is not on the PATH; it comes with the CUDA toolkit")
    else:
        compiler = compiler_for(describe(arguments.device))

    families = {
        name: {f"{choice.instance.uid}_{number}": choice for number, choice in enumerate(found)}
        for name, found in choices(compiler.target).items()
        if any(fnmatch(name, pattern) for pattern in arguments.family)
    }
    if not families:
        raise InputError(f"no family matches {' or '.join(arguments.family)}")
    chosen = {tag: choice for family in families.values() for tag, choice in family.items()}
    programs = {tag: choice.program for tag, choice in chosen.items()}
    built = _built(compiler, programs | {tool: _planted(tool) for tool in TOOLS})
    if arguments.compile_only or not program:
        print(f"compiled {len(chosen)} instances of {len(families)} families")
        return 0

    folder = (arguments.out or Path(mkdtemp(prefix="ckprof-sanitize-"))).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    shared = [Trial(tag, built[tag], choice.problem) for tag, choice in chosen.items()]
    # The planted fault comes last, since it may spoil the context.
    trials = {tool: [*shared, Trial(tool, built[tool], None)] for tool in TOOLS}
    logs = _logs(program, arguments.device, trials, folder, arguments.deadline)

    verdicts = {
        name: [verdict(log, list(family)) for log in logs.values()]
        for name, family in families.items()
    }
    planted = [verdict(log, [tool]) for tool, log in logs.items()]
    rows = {"family": list(TOOLS), **verdicts, "(a planted fault)": planted}
    for name, cells in rows.items():
        print(f"{name:40}", *(f"{cell:10}" for cell in cells), *families.get(name, ()))
    print(f"The logs are in {folder}")
    return 0 if all(cell == "clean" for cells in verdicts.values() for cell in cells) else 1


if __name__ == "__main__":
    run(main)
