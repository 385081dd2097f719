"""`ckprof selftest`."""

import json
import platform
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from ckprof.profiler.cli.ck_headers import CkHeaders
from ckprof.profiler.cli.options import (
    DeviceSpec,
    Families,
    Force,
    Patterns,
    blaming,
    choose_device,
    choose_instances,
    load_catalog,
)
from ckprof.profiler.cli.status import Exit
from ckprof.profiler.io.outputs import Output, unless_it_matches
from ckprof.profiler.io.reports.paths import without_folders
from ckprof.profiler.io.reports.progress import progress
from ckprof.profiler.io.reports.records import device_record, report_record
from ckprof.profiler.io.reports.run_table import print_device
from ckprof.profiler.io.reports.tables import Column, print_table
from ckprof.profiler.io.reports.terminal import error, gist, say
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import FAILED, Report, Result
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.package import VERSION
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, UnsupportedError
from ckprof.registry.hardware.targets import Target

_SPLITS = (1, 2)
_REPORT = unless_it_matches(
    rb'(?s)\A\{\s*"ckprof": .*"families": \[', "a report that `ckprof selftest` wrote"
)


class Kind(NamedTuple):
    """Instances of one kind share their code and their matrix instruction."""

    op: str
    kernel: str
    dtype: str
    atom: str

    @classmethod
    def of(cls, instance: Instance[Any]) -> "Kind":
        atom = str(instance.fields.get("atom", ""))
        return cls(instance.op, instance.kernel, instance.dtype.name, atom)


def selftest_command(
    device_spec: DeviceSpec = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the report.")] = Path(
        "ckprof-selftest.json"
    ),
    patterns: Patterns = None,
    families: Families = None,
    ck: CkHeaders = None,
    force: Force = False,
) -> Exit:
    """Check every family on your device.

    Each kernel runs in each type and with each matrix instruction, on sample problems. The report
    holds the verdicts and the versions of ckprof, the compiler and the system. Nothing is sent.
    """
    device = choose_device(device_spec)
    kinds = defaultdict(list)
    for instance in choose_instances(load_catalog(families), None, device.target, patterns):
        kinds[Kind.of(instance)].append(instance)
    if not kinds:
        raise UnsupportedError(f"no instance suits {device.spec}")
    output = Output(out, _REPORT, force)
    with blaming("--out"):
        output.check()
    print_device(device)
    trials = defaultdict(list)
    for instances in kinds.values():
        for problem, split_k, instance in _trials(instances, device.target):
            trials[problem, split_k].append(instance)

    reports: list[Report] = []
    compiler = trouble = None
    try:
        compiler = compiler_for(device).identity
        for report in _run(trials, device):
            reports.append(report)  # An error must not lose the reports before it.
    except CkprofError as failure:
        trouble = str(failure)

    results: dict[Kind, list[Result]] = {kind: [] for kind in sorted(kinds)}
    for report in reports:
        for result in report.results:
            results[Kind.of(result.instance)].append(result)
    verdicts = {kind: _verdict(found) for kind, found in results.items()}
    record = {
        "ckprof": VERSION,
        "python": platform.python_version(),
        "system": platform.platform(),
        "device": {**device_record(device), "target_id": device.target_id},
        "compiler": compiler,
        "error": without_folders(trouble),
        "families": [{**kind._asdict(), "verdict": verdict} for kind, verdict in verdicts.items()],
        "runs": list(map(report_record, reports)),
    }
    output.write(json.dumps(record, indent=1).encode() + b"\n")
    _print_verdicts(results, verdicts)
    passed = sum(verdict == "ok" for verdict in verdicts.values())
    where = "the emulator, which proves nothing about a GPU" if device.emulated else device.name
    say(f"{passed} of {len(verdicts)} families passed on {where}.", "bold")
    say(f"The report is {out}. Please send it to ckprof's maintainers, whatever it says.")
    if trouble:
        error(trouble)
    return Exit.FINE if passed == len(verdicts) and not trouble else Exit.FAILED


def _trials(
    instances: Sequence[Instance[Any]], target: Target
) -> Iterator[tuple[Problem, int, Instance[Any]]]:
    """Pair each sample with the least-used instance that supports it. One also uses split-K."""
    turns = dict.fromkeys(instances, 0)
    for split_k in _SPLITS:
        for problem in operation_named(instances[0].op).samples:
            queue = sorted(turns, key=turns.__getitem__)
            able = (each for each in queue if not each.refusal(problem, target, split_k))
            if instance := next(able, None):
                turns[instance] += 1
                yield problem, split_k, instance
                if split_k > 1:
                    break


def _run(
    trials: dict[tuple[Problem, int], list[Instance[Any]]], device: DeviceInfo
) -> Iterator[Report]:
    from ckprof.profiler.select.profiling import Profiler

    with Profiler(device) as profiler, progress() as update:
        for number, ((problem, split_k), instances) in enumerate(trials.items()):
            update("checking", number, len(trials))
            options = Options(split_k=split_k, shrink=True, resources=False)
            yield profiler.profile(problem, instances, options)


def _verdict(results: Sequence[Result]) -> str:
    statuses = [result.status for result in results]
    failed = (status for status in statuses if status in FAILED)
    return next(failed, "ok" if "ok" in statuses else "not run")


def _print_verdicts(results: dict[Kind, list[Result]], verdicts: dict[Kind, str]) -> None:
    passed = [
        f"{sum(result.status == 'ok' for result in found)}/{len(found)}"
        for found in results.values()
    ]
    columns = [
        Column("Kernel", [f"{kind.op}.{kind.kernel}" for kind in results], False, wraps=True),
        Column("Type", [kind.dtype for kind in results], numeric=False),
        Column("Instruction", [kind.atom for kind in results], numeric=False),
        Column("Passed", passed),
        Column("Verdict", list(verdicts.values()), numeric=False),
    ]
    print_table(columns, ["red" * (verdict != "ok") for verdict in verdicts.values()])
    for result in (each for found in results.values() for each in found if each.status in FAILED):
        say(f"{result.uid}: {result.status}: {gist(result.reason)}", "red")
