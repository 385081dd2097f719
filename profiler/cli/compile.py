"""`ckprof compile`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ckprof.profiler.cli.ck_headers import CkHeaders
from ckprof.profiler.cli.options import (
    Families,
    Force,
    Json,
    Patterns,
    blaming,
    choose_instances,
    load_catalog,
)
from ckprof.profiler.cli.problems import (
    Words,
    on_target,
    refuse_misspelt,
    requests_of,
)
from ckprof.profiler.cli.status import Exit
from ckprof.profiler.io.formats.base import Request, split_k_of
from ckprof.profiler.io.outputs import Output, unless_it_matches, writing_to
from ckprof.profiler.io.reports.progress import progress
from ckprof.profiler.io.reports.resources import Compilation, print_compilations
from ckprof.profiler.io.reports.run_table import print_problem
from ckprof.profiler.io.reports.terminal import error, note, print_json, say
from ckprof.profiler.runtime.compilers.cache import Builder
from ckprof.profiler.runtime.devices.discovery import cross_compiler
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CompileError, InputError, UnsupportedError
from ckprof.registry.hardware.targets import TARGETS, Target, target_named
from ckprof.registry.reading import counted

_SUFFIXES = {"amd": (".s", ".hsaco"), "nvidia": (".ptx", ".cubin")}
_KIND = "a file that `ckprof compile` wrote"
# The source, the assembly and the code object all hold the kernel's symbol.
_GENERATED = unless_it_matches(
    rb"_KERNEL\(ckprof_|\.(globl|entry)\s+ckprof_|\A\x7fELF(?s:.*)\0ckprof_",
    _KIND,
)
_FOREIGN_SOURCE = unless_it_matches(rb'\A# Built by ckprof|#include "(arch/plain|ck_glue)/', _KIND)


def _loss(path: Path) -> str | None:
    """The symbol of a foreign kernel is its own, so its files are known by their source."""
    source = path.with_suffix(".cpp")
    return _GENERATED(path) if not source.is_file() or _FOREIGN_SOURCE(source) else None


def compile_command(
    context: typer.Context,
    words: Words = None,
    archs: Annotated[
        list[str] | None,
        typer.Option("--arch", metavar="A", help=f"{', '.join(TARGETS)}. Repeatable."),
    ] = None,
    everything: Annotated[
        bool,
        typer.Option(
            "--all",
            help="Every instance, for each of its targets, and for a sample problem where it "
            "refuses this one. Spills and scratch fail. OP and --arch narrow it.",
        ),
    ] = False,
    patterns: Patterns = None,
    split_k: Annotated[
        str | None, typer.Option(metavar="N", help="Compile for this split-K; 1 by default.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write sources, assembly and code objects to DIR/ARCH/."),
    ] = None,
    as_json: Json = False,
    families: Families = None,
    ck: CkHeaders = None,
    force: Force = False,
) -> Exit:
    """Show registers, occupancy and hot loops, with no GPU.

    \b
    ckprof compile grouped_conv_bwd_data --arch gfx942
    ckprof compile grouped_conv_bwd_data --arch gfx1100 --instance UID --out build
    ckprof compile --all
    """
    refuse_misspelt(words or [], context)
    known = load_catalog(families)
    request = _request(words or []) if words or not everything else None
    if not archs and not everything:
        raise InputError(f"--arch is missing; choose from {', '.join(TARGETS)}")
    with blaming("--arch"):
        targets = dict.fromkeys(map(target_named, archs or TARGETS))
    asked = split_k_of("--split-k", split_k) if split_k else request and request.split_k
    slices = asked if isinstance(asked, int) else 1
    # Someone who names an instance and no problem wants to see that instance.
    may_sample = everything or bool(patterns and len(words or ()) == 1)
    op = request.problem.op if request else None
    planned = []
    for target in targets:
        native = on_target([request], target)[0] if request else None
        dtype = native.problem.dtype.name if native and not may_sample else None
        instances = choose_instances(known, op, target, patterns, dtype)
        if not archs:
            instances = [each for each in instances if target.name in known.archs(each)]
        for instance in instances:
            problems = _problems(instance, native, may_sample)
            planned.append(_plan(instance, target, problems, slices))
    if out:
        _check_outputs(planned, out, force=force)

    if request and not as_json:
        print_problem(request)
        if may_sample:
            say("An instance that refuses it is compiled for a sample problem instead.", "dim")
        say()
    compilations = _build(planned)
    if as_json:
        for compilation in compilations:
            print_json(compilation.record)
    else:
        print_compilations(compilations)
    if out:
        _export(compilations, out, force=force)
    return _verdict(compilations, strict=everything)


def _request(words: Sequence[str]) -> Request:
    first, *others = requests_of(words)
    if others:
        raise InputError("compile takes one problem; choose a direction with -F")
    return first


def _problems(instance: Instance[Any], request: Request | None, may_sample: bool) -> list[Problem]:
    """Return the problems to try, in order. Samples take the instance's types and layout."""
    operation = operation_named(instance.op)
    given = request.problem if request else operation.example
    if not may_sample:
        return [given]
    return [instance.in_own_kind(problem) for problem in (given, *operation.samples)]


def _plan(
    instance: Instance[Any], target: Target, problems: Sequence[Problem], split_k: int
) -> Compilation:
    reasons = []
    for problem in problems:
        try:
            launches = instance.program(problem, target, split_k).launches
        except UnsupportedError as refusal:
            reasons.append(str(refusal))
        else:
            return Compilation(instance, target, problem, "ok", launches=launches)
    return Compilation(instance, target, problems[0], "unsupported", reasons[0])


def _build(planned: Sequence[Compilation]) -> list[Compilation]:
    compilations: list[Compilation] = []
    with Builder() as builder, progress() as update:
        futures = [
            [builder.submit(cross_compiler(each.target), launch) for launch in each.launches]
            for each in planned
        ]
        for each, pending in zip(planned, futures, strict=True):
            update("compiling", len(compilations), len(planned))
            try:
                compilations.append(replace(each, binaries=tuple(one.result() for one in pending)))
            except CompileError as failure:
                compilations.append(replace(each, status="compile_error", reason=str(failure)))
    return compilations


def _outputs(compilation: Compilation, number: int, out: Path, *, force: bool) -> list[Output]:
    """Return the output files of one launch: its source, assembly and code object."""
    target = compilation.target
    stem = compilation.instance.uid + f"-{number}" * (number > 0)
    suffixes = (".cpp", *_SUFFIXES[target.vendor])
    return [Output(out / target.name / (stem + suffix), _loss, force) for suffix in suffixes]


def _check_outputs(planned: Sequence[Compilation], out: Path, *, force: bool) -> None:
    with blaming("--out"), writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
        for each in planned:
            for number in range(len(each.launches)):
                (out / each.target.name).mkdir(exist_ok=True)
                for output in _outputs(each, number, out, force=force):
                    output.check()


def _export(compilations: Sequence[Compilation], out: Path, *, force: bool) -> None:
    for each in compilations:
        for number, binary in enumerate(each.binaries):
            paths = (binary.source_path, binary.assembly_path, binary.path)
            for path, output in zip(paths, _outputs(each, number, out, force=force), strict=True):
                output.write(path.read_bytes())
    note(f"wrote {counted(sum(len(each.binaries) for each in compilations), 'kernel')} to {out}")


def _verdict(compilations: Sequence[Compilation], *, strict: bool) -> Exit:
    faults: dict[str, list[str]] = {}
    for each in compilations:
        name = f"{each.instance.uid} on {each.target}"
        if each.status == "compile_error":
            faults.setdefault(each.reason or "", []).append(name)
        elif strict and each.status == "unsupported":
            faults.setdefault(f"refuses every sample problem: {each.reason}", []).append(name)
        elif strict and (used := each.resources) and each.leaves_registers:
            fault = f"{counted(used.spills, 'spill')}, {used.scratch_bytes} bytes of scratch"
            faults.setdefault(fault, []).append(name)
    for fault, names in faults.items():
        error(f"{', '.join(names[:4])}{f' and {len(names) - 4} more' * (len(names) > 4)}: {fault}")
    if faults:
        return Exit.FAILED
    if not (built := sum(each.status == "ok" for each in compilations)):
        raise UnsupportedError("no instance supports this problem on these targets")
    if strict:
        note(f"{built} compiled, with no spills and no scratch")
    return Exit.FINE
