"""`ckprof run`."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeAlias

import typer

from ckprof.profiler.cli.ck_headers import CkHeaders, mention_ck
from ckprof.profiler.cli.options import (
    Batch,
    DeviceSpec,
    Families,
    IgnoredColumns,
    Json,
    Patterns,
    Sources,
    choose_device,
    choose_instances,
    load_catalog,
)
from ckprof.profiler.cli.problems import (
    Words,
    read_requests,
    refuse_misspelt,
)
from ckprof.profiler.cli.status import Exit, reported, worst
from ckprof.profiler.io.formats.base import Request, split_k_of
from ckprof.profiler.io.formats.ckprofiler import usual_lines
from ckprof.profiler.io.formats.commands import commands
from ckprof.profiler.io.reports import run_table
from ckprof.profiler.io.reports.progress import progress
from ckprof.profiler.io.reports.records import CsvWriter, problem_record, report_record
from ckprof.profiler.io.reports.terminal import error, gist, note, print_json, say
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import FAILED, Report
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.torch.peers import pytorch_peer
from ckprof.registry.catalog import Catalog
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import CkprofError, InputError

Format: TypeAlias = Literal["table", "ck", "csv", "json"]


def run_command(
    context: typer.Context,
    words: Words = None,
    sources: Sources = None,
    device_spec: DeviceSpec = None,
    patterns: Patterns = None,
    ignored_columns: IgnoredColumns = None,
    batch: Batch = None,
    split_k: Annotated[
        str | None,
        typer.Option(metavar="N|sweep", help="Replace every problem's split-K; 0 also sweeps."),
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Try only the N best-estimated candidates."),
    ] = None,
    peer: Annotated[
        bool, typer.Option("--peer", help="Time the vendor's library too, through PyTorch.")
    ] = False,
    hot_cache: Annotated[
        bool,
        typer.Option("--hot-cache", help="Time on one set of buffers, as CK does by default."),
    ] = False,
    sanitize: Annotated[
        bool,
        typer.Option(
            "--sanitize", help="On the emulator, name the lines of bad accesses and of races."
        ),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the decoded problems and run nothing.")
    ] = False,
    as_json: Json = False,
    form: Annotated[
        Format | None,
        typer.Option("--format", help="ck prints ckProfiler's lines. The default is table."),
    ] = None,
    families: Families = None,
    ck: CkHeaders = None,
) -> Exit:
    """Check and time a problem's instances.

    \b
    ckprof run grouped_conv_bwd_data
    ckprof run grouped_conv_bwd_data 1 1 1 1 0 1 2 32 8 4 4 3 3 56 56 1 1 1 1 1 1 1 1
    ckprof run grouped_conv_bwd_data --g 32 --n 8 --k 4 --c 4 --filter 3 --input 56x56
    ckprof run --from layers.txt --json
    """
    refuse_misspelt(words or [], context)
    if as_json and form not in (None, "json"):
        raise InputError(f"--json and --format {form} exclude each other")
    slices = None if split_k is None else split_k_of("--split-k", split_k)
    form = "json" if as_json else form or "table"
    device = choose_device(device_spec, fall_back=True)
    if device.fallback_reason:
        # Programs read the other formats, so there the reason goes to standard error.
        (say if form == "table" else note)(device.fallback_reason)
    device = _sanitized(device) if sanitize else device
    known = load_catalog(families)
    requests, status = read_requests(
        words or [], sources or [], ignored_columns or [], batch, device.target
    )
    requests = [replace(request, split_k=slices or request.split_k) for request in requests]
    candidates = {
        (op, dtype): choose_instances(known, op, device.target, patterns, dtype)
        for op, dtype in {(each.problem.op, each.problem.dtype.name) for each in requests}
    }
    if not requests:
        return status
    output = ResultPrinter(form, device, known, requests)
    if dry_run:
        for request in requests:
            output.decoded(request)
        return status
    if not patterns:
        mention_ck(known, (each.problem for each in requests), device.target)
    jobs = [(each, candidates[each.problem.op, each.problem.dtype.name]) for each in requests]
    options = Options(
        top=top, peer=pytorch_peer if peer else None, hot_cache=hot_cache, searched=not patterns
    )
    return worst([status, profile_all(jobs, options, output)])


def _sanitized(device: DeviceInfo) -> DeviceInfo:
    if not device.emulated:
        tool = "; for the GPU's own binary, use compute-sanitizer"
        raise InputError(
            f"--sanitize works on the emulator, and {device.spec} is a GPU.\n"
            f"  Add --device emu:{device.target}{tool * (device.target.vendor == 'nvidia')}."
        )
    return replace(device, sanitized=True)


class ResultPrinter:
    """Prints each problem's results as soon as they exist."""

    def __init__(
        self, form: Format, device: DeviceInfo, known: Catalog, requests: Sequence[Request]
    ) -> None:
        self.form, self.device, self._known = form, device, known
        self._csv = CsvWriter(request.problem for request in requests) if form == "csv" else None

    def decoded(self, request: Request) -> None:
        if self.form in ("table", "ck"):
            run_table.print_problem(request)
        else:
            self._record(problem_record(request.problem, self.device), request)

    def starting(self, request: Request) -> None:
        if self.form == "table":
            run_table.print_problem(request)
            run_table.print_device(self.device)
        else:
            note(f"{request.problem.op} on {self.device.spec}: {request.problem.describe()}")

    def finished(self, request: Request, report: Report) -> None:
        if self.form == "table":
            run_table.print_report(report)
        elif self.form == "ck":
            op, dtype = report.problem.op, report.problem.dtype.name
            offered = self._known.candidates(op, self.device.target, dtype=dtype)
            uids = dict.fromkeys(
                [each.uid for each in offered] + [each.uid for each in report.results]
            )
            command = commands().get(request.command)
            write = request.write or (command.write if command else usual_lines)
            for line in write(report, list(uids)):
                print(line, flush=True)
        else:
            self._record(report_record(report), request)
        if self.form != "table":
            _note_caveats(report)
        if request.print_tensors:
            from ckprof.profiler.io.reports.tensors import print_tensors

            print_tensors(report, sys.stdout if self.form in ("table", "ck") else sys.stderr)

    def _record(self, record: dict[str, Any], request: Request) -> None:
        record |= {"line": request.line, "label": request.label or None, "count": request.count}
        if self._csv:
            self._csv.write(record)
        else:
            print_json(record)


def profile_all(
    jobs: Sequence[tuple[Request, list[Instance[Any]]]],
    options: Options,
    output: ResultPrinter,
) -> Exit:
    """An error in one problem does not stop the next. A repeated problem is profiled once."""
    from ckprof.profiler.select.profiling import Profiler

    statuses, runs = [], []
    reports: dict[object, Report] = {}
    with Profiler(output.device) as profiler:
        if options.hot_cache:
            # In the store, these times would pass for tuning and decide what is selected.
            profiler.journal.sink = lambda record: None
        for number, (request, instances) in enumerate(jobs):
            if number and output.form == "table":
                say()
            output.starting(request)
            problem, profiler.journal.label = request.problem, request.label
            asked = replace(
                options,
                split_k=request.split_k,
                verify=request.verify,
                time=request.time,
                shrink=True,
            )
            try:
                if (problem, asked) not in reports:
                    with progress() as update:
                        reports[problem, asked] = profiler.profile(
                            problem, instances, asked, update
                        )
                report = reports[problem, asked]
                output.finished(request, report)
            except CkprofError as trouble:
                statuses.append(reported(trouble))
            else:
                statuses.append(_verdict(report))
                runs.append((request, report))
    if len(runs) > 1 and output.form == "table":
        say()
        run_table.print_summary(runs)
    return worst(statuses)


def _note_caveats(report: Report) -> None:
    """Print the caveats that the table includes and the other formats have no place for."""
    if report.best and report.checked_problem != report.problem:
        note(f"the emulator ran a smaller problem: {report.checked_problem.describe()}")
    for peer in report.peers:
        if not peer.timing:
            note(f"no time for {peer.name}: {peer.reason}")


def _verdict(report: Report) -> Exit:
    if failed := [result for result in report.results if result.status in FAILED]:
        first = failed[0]
        more = f" (and {len(failed) - 1} more)" * (len(failed) > 1)
        has_calls = report.device.sanitized and first.status == "fault"
        reason = first.reason if has_calls else gist(first.reason)
        error(f"{first.uid} failed{more}: {first.status}: {reason}")
        return Exit.FAILED
    if report.best is None:
        reasons = Counter(result.reason for result in report.results).most_common(1)
        lack = f"none on offer is for {report.problem.dtype}"
        cause = f"the commonest reason: {reasons[0][0]}" if reasons else lack
        error(f"no instance supports this problem on {report.device.spec}; {cause}")
        return Exit.UNSUPPORTED
    return Exit.FINE
