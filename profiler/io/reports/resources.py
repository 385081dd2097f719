"""What `ckprof compile` prints."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

from ckprof.profiler.io.reports.tables import (
    Column,
    differences,
    instance_columns,
    kib,
    print_table,
)
from ckprof.profiler.io.reports.terminal import say, say_reasons
from ckprof.profiler.runtime.assembly.hot_loop import HotLoop, hot_loop
from ckprof.profiler.runtime.assembly.listing import parse
from ckprof.profiler.runtime.compilers.base import Binary, Resources
from ckprof.profiler.runtime.compilers.language import shared_bytes_of
from ckprof.profiler.runtime.compilers.source import symbol_of
from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import AnyLaunch
from ckprof.registry.core.problem import Problem
from ckprof.registry.hardware.targets import Target


@dataclass(frozen=True)
class Compilation:
    """One instance, compiled for one problem and target. Each figure is its worst launch's."""

    instance: Instance[Any]
    target: Target
    problem: Problem
    status: Literal["ok", "unsupported", "compile_error"]
    reason: str | None = None
    launches: tuple[AnyLaunch, ...] = ()
    binaries: tuple[Binary, ...] = ()

    @property
    def resources(self) -> Resources | None:
        used = [asdict(binary.resources) for binary in self.binaries if binary.resources]
        return (
            Resources(**{key: max(each[key] for each in used) for key in used[0]}) if used else None
        )

    @property
    def leaves_registers(self) -> bool:
        return bool((used := self.resources) and (used.spills or used.scratch_bytes))

    @property
    def occupancy(self) -> float | None:
        """The number of waves that can be resident on one SIMD."""
        target = self.target
        waves = (
            target.resident_blocks(
                launch.threads, shared_bytes_of(launch, binary), binary.resources.registers
            )
            * ceil_div(launch.threads, target.wave_size)
            / target.simds
            for launch, binary in zip(self.launches, self.binaries, strict=False)
            if binary.resources
        )
        return min(waves, default=None)

    @cached_property
    def hot_loop(self) -> HotLoop | None:
        if self.target.vendor != "amd":
            return None
        return hot_loop(
            (parse(binary.assembly_path.read_text()), symbol_of(launch))
            for launch, binary in zip(self.launches, self.binaries, strict=False)
        )

    @property
    def record(self) -> dict[str, Any]:
        used = self.resources
        return {
            "uid": self.instance.uid,
            "type_string": self.instance.type_string,
            "arch": self.target.name,
            "status": self.status,
            "reason": self.reason,
            **(asdict(used) if used else dict.fromkeys(each.name for each in fields(Resources))),
            "shared_bytes": max(map(shared_bytes_of, self.launches, self.binaries), default=None),
            "occupancy": self.occupancy,
            "hot_loop": asdict(self.hot_loop) if self.hot_loop else None,
            "problem": self.problem.model_dump(mode="json"),
        }


def print_compilations(compilations: Sequence[Compilation]) -> None:
    """Print one table for each target, and on AMD targets a second one for the hot loops."""
    for target, group in groupby(compilations, key=lambda each: each.target):
        tried = list(group)
        built = [each for each in tried if each.status == "ok"]
        say(f"For {target}", "bold")
        if built:
            _print_table(built, is_amd=target.vendor == "amd")
        if looping := [(each.instance, each.hot_loop) for each in built if each.hot_loop]:
            say()
            _print_hot_loops(looping, "MFMA" if target.wave_size == 64 else "WMMA")
        say_reasons("Refused", (each.reason for each in tried if each.status == "unsupported"))
        say()


def _print_table(built: Sequence[Compilation], *, is_amd: bool) -> None:
    records = [each.record for each in built]
    instances = [each.instance for each in built]

    def column(heading: str, key: str) -> Column:
        return Column(heading, ["" if row[key] is None else f"{row[key]:g}" for row in records])

    vector = [str((row["registers"] or 0) - (row["accumulator_registers"] or 0)) for row in records]
    registers = [Column("VGPRs" if is_amd else "Regs", vector)]
    if is_amd:
        registers += [column("AGPRs", "accumulator_registers"), column("SGPRs", "scalar_registers")]
    columns = [
        *instance_columns(instances),
        *registers,
        Column(
            f"{'LDS' if is_amd else 'Shared'}\nKiB", [kib(row["shared_bytes"]) for row in records]
        ),
        column("Spills", "spills"),
        column("Scratch\nbytes", "scratch_bytes"),
        column("Waves\n/SIMD", "occupancy"),
        differences(instances),
    ]
    print_table(columns, ["red" * each.leaves_registers for each in built])


def _print_hot_loops(looping: Sequence[tuple[Instance[Any], HotLoop]], matrix: str) -> None:
    instances, loops = zip(*looping, strict=True)

    def column(heading: str, name: str, form: str = "d") -> Column:
        values = (getattr(loop, name) for loop in loops)
        return Column(heading, ["" if value is None else format(value, form) for value in values])

    say("One trip of the hot loop", "bold")
    print_table(
        [
            *instance_columns(instances),
            column(matrix, "matrix_instructions"),
            column("Other", "other_instructions"),
            column(f"Other\n/{matrix}", "others_per_matrix", ".1f"),
            column("vmcnt\n(0)", "full_memory_waits"),
            column("lgkm\n(0)", "full_lds_waits"),
            column("Barr.", "barriers"),
            column(f"Among\n{matrix}s", "interleaved_share", ".0%"),
        ]
    )
    if any(loop.interleaved_share is not None for loop in loops):
        say(f"Among {matrix}s is the share of loads and LDS writes that lie between two.", "dim")
