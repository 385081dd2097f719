"""`ckprof selftest`."""

import json
import platform
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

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
from ckprof.profiler.cli.selftest_workload import print_workload, time_all, why_no_ck, workload
from ckprof.profiler.cli.status import Exit
from ckprof.profiler.io.outputs import Output, unless_it_matches
from ckprof.profiler.io.reports.paths import without_folders
from ckprof.profiler.io.reports.progress import progress
from ckprof.profiler.io.reports.records import device_record, report_record
from ckprof.profiler.io.reports.run_table import print_device
from ckprof.profiler.io.reports.tables import Column, print_table
from ckprof.profiler.io.reports.terminal import error, gist, say, say_reasons
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import FAILED, Report, Result
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.profiler.select.store.records import Record
from ckprof.profiler.torch.peers import pytorch_peer
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.package import VERSION
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, InputError, UnsupportedError
from ckprof.registry.hardware.targets import Target

if TYPE_CHECKING:
    from ckprof.profiler.select.profiling import Profiler

_SPLITS = (1, 2)
# A trial has few kernels, so it takes several trials to keep all cores compiling.
_COMPILED_AHEAD = 12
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
    budget: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="Start no problem of the workload after this."),
    ] = 540,
    force: Force = False,
) -> Exit:
    """Check every family on your device, and time a small workload.

    Each kernel runs in each type and with each matrix instruction, on sample problems. A GPU then
    times the workload beside the vendor's library and CK Tile's kernels, where those are installed.
    The report holds no personal data, and nothing is sent.
    """
    from ckprof.profiler.select.profiling import Profiler

    if not budget >= 0:
        raise InputError(f"--budget is {budget}, but must be 0 or more seconds")
    started_s, device, known = time.monotonic(), choose_device(device_spec), load_catalog(families)
    chosen = choose_instances(known, None, device.target, patterns)
    kinds = defaultdict(list)
    for instance in chosen:
        kinds[Kind.of(instance)].append(instance)
    if not kinds:
        raise UnsupportedError(f"no instance suits {device.spec}")
    output = Output(out, _REPORT, force)
    with blaming("--out"):
        output.check()
    print_device(device)
    no_ck = why_no_ck()
    jobs = [] if device.emulated else workload(known, chosen, device.target, with_ck=not no_ck)
    # Without a workload, the checks may take all the time that they need.
    checks_end_s = started_s + budget / 2 if jobs else inf

    reports: list[Report] = []
    measurements: list[Record] = []
    compiler = trouble = None
    try:
        compiler = compiler_for(device).identity
        with Profiler(device) as profiler, progress() as update:
            for report in _run(profiler, kinds.values(), checks_end_s, update):
                reports.append(report)  # An error must not lose the reports before it.
            profiler.journal.listener = measurements.append
            options = Options(peer=pytorch_peer, searched=not patterns)
            for number in time_all(profiler, jobs, options, started_s + budget):
                update("timing", number, len(jobs))
    except CkprofError as failure:
        trouble = str(failure)

    results: dict[Kind, list[Result]] = {kind: [] for kind in sorted(kinds)}
    for report in reports:
        for result in report.results:
            results[Kind.of(result.instance)].append(result)
    verdicts = {kind: _verdict(found) for kind, found in results.items()}
    card = device.target.card.model_dump(mode="json")
    record = {
        "ckprof": VERSION,
        "python": platform.python_version(),
        "system": platform.platform(),
        "device": {**device_record(device), "target_id": device.target_id, "card": card},
        "compiler": compiler,
        "error": without_folders(trouble),
        "families": [{**kind._asdict(), "verdict": verdict} for kind, verdict in verdicts.items()],
        "runs": list(map(report_record, reports)),
        "with_ck_tile": not no_ck,
        "workload": [job.record for job in jobs],
        "records": list(map(_shareable, measurements)),
    }
    output.write(json.dumps(record, indent=1).encode() + b"\n")
    _print_verdicts(results, verdicts)
    passed = sum(verdict == "ok" for verdict in verdicts.values())
    where = "the emulator, which proves nothing about a GPU" if device.emulated else device.name
    say(f"{passed} of {len(verdicts)} families passed on {where}.", "bold")
    if jobs:
        say()
        print_workload(jobs)
        say_reasons("Without CK Tile", [no_ck] if no_ck else [])
    say(f"The report is {out}. Please send it to ckprof's maintainers, whatever it says.")
    if trouble:
        error(trouble)
    has_failure = trouble or passed < len(verdicts) or any(job.failures for job in jobs)
    return Exit.FAILED if has_failure else Exit.FINE


def _shareable(record: Record) -> dict[str, Any]:
    """The record as `store export` writes it."""
    fields = record.model_dump(mode="json", exclude_unset=True)
    return {**fields, "reason": without_folders(record.reason)}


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
    profiler: "Profiler",
    kinds: Iterable[Sequence[Instance[Any]]],
    stop_at_s: float,
    update: Callable[[str, int, int], None],
) -> Iterator[Report]:
    """Every kind has its first trial. The further ones follow, for as long as there is time."""
    trials = defaultdict(list)
    for instances in kinds:
        for turn, (problem, split_k, each) in enumerate(_trials(instances, profiler.device.target)):
            options = Options(split_k=split_k, shrink=True, resources=False)
            trials[turn > 0, problem, options].append(each)
    queue = sorted(trials.items(), key=lambda trial: trial[0][0])
    submitted = 0
    for number, ((is_further, problem, options), instances) in enumerate(queue):
        if is_further and time.monotonic() >= stop_at_s:
            return
        update("checking", number, len(queue))
        for (_, later, its_options), its_instances in queue[submitted : number + _COMPILED_AHEAD]:
            profiler.compile_ahead(later, its_instances, its_options)
        submitted = number + _COMPILED_AHEAD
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
