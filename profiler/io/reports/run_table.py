"""A report as a table for people."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.reports.records import rates
from ckprof.profiler.io.reports.tables import (
    Column,
    differences,
    figure,
    instance_columns,
    is_wide,
    kib,
    print_table,
    problem_names,
    share,
    share_columns,
    short_uid,
    total_line,
)
from ckprof.profiler.io.reports.terminal import gist, say, say_phrases, say_reasons
from ckprof.profiler.measure.results import FAILED, USABLE, PeerResult, Report, Result, Timing
from ckprof.profiler.runtime.devices.base import Counts, DeviceInfo
from ckprof.registry.reading import counted

_MOST_ROWS = 15


def print_problem(request: Request) -> None:
    """Print the decoded problem first, so that a mistyped number shows before any work."""
    problem = request.problem
    origin = [f"line {request.line}"] * bool(request.line) + [request.label] * bool(request.label)
    calls = f", called {request.count} times" * (request.count > 1)
    say(problem.op + (f" ({': '.join(origin)})" if origin else "") + calls, "bold")
    sizes = f"{figure(problem.flop / 1e9)} GFLOP, {figure(problem.bytes / 1e6)} MB"
    say_phrases(f"{problem.describe()}; {sizes}")


def print_device(device: DeviceInfo) -> None:
    say(f"On {device.spec}: {device.name}")


def print_report(report: Report) -> None:
    usable = [result for result in report.results if result.status in USABLE]
    failed = [result for result in report.results if result.status in FAILED]
    if usable or failed:
        say()
        _print_results(report, usable[:_MOST_ROWS] + failed)
        if hidden := len(usable[_MOST_ROWS:]):
            say(f"... and {hidden} more, which --json and --format csv list", "dim")
        say()
    for result in failed:
        say(
            f"{result.uid}, split-K {result.split_k}: {result.status}: {gist(result.reason)}", "red"
        )
    for heading, status in (("Pruned", "pruned"), ("Refused", "unsupported")):
        say_reasons(heading, (each.reason for each in report.results if each.status == status))
    if usable:
        say_phrases(_method(report, usable), "dim")
    for peer in report.peers:
        if not peer.timing:
            say(f"No time for {peer.name}: {peer.reason}")
    if best := report.best:
        say(_conclusion(report, best), "bold")


def _print_results(report: Report, results: Sequence[Result]) -> None:
    instances = [result.instance for result in results]
    splits = [f"split-K {result.split_k}" * (result.split_k > 1) for result in results]
    columns = [
        Column("#", [_rank(result, rank) for rank, result in enumerate(results, start=1)]),
        *instance_columns(instances, splits),
    ]
    timings = [result.timing for result in results]
    if any(timings):
        columns += _measured(report, timings)
    else:
        columns += _modelled(report, results)
    columns += [
        Column("Regs", [_registers(result) for result in results]),
        Column("Shared\nKiB", [kib(each.shared_bytes) * is_wide() for each in results]),
        Column("Check", [result.status for result in results], numeric=False),
    ]
    if is_wide():
        columns.append(differences(instances))
    styles = [
        "red" if result.status in FAILED else "bold" * (result is report.best) for result in results
    ]
    for peer in [peer for peer in report.peers if peer.timing and any(timings)]:
        cells = {each.heading: each.cells[0] for each in _measured(report, [peer.timing])}
        cells |= {"UID": "peer", "Instance": peer.name}
        if (ratio := _peer_ratio(report, peer)) is not None:
            cells["Check"] = f"{ratio:.2f}x"
        columns = [
            replace(column, cells=[*column.cells, cells.get(column.heading, "")])
            for column in columns
        ]
        styles.append("cyan")
    print_table(columns, styles)


def _rank(result: Result, rank: int) -> str:
    if result.status not in USABLE:
        return ""
    return "=" if result.tied and rank > 1 else str(rank)


def _registers(result: Result) -> str:
    resources = result.resources
    return f"{resources.registers}{'!' * bool(resources.spills)}" if resources else ""


def _measured(report: Report, timings: Sequence[Timing | None]) -> list[Column]:
    rows = [rates(timing, report.problem) for timing in timings]
    return [
        Column("Time\nus", [figure(row["time_us"]) for row in rows]),
        Column("IQR", [f"{timing.spread:.1%}" if timing else "" for timing in timings]),
        Column("TFLOP\n/s", [figure(row["tflops"]) for row in rows]),
        Column("GB/s", [figure(row["gbps"]) for row in rows]),
        Column("Of\nfloor", [share(report.floor_us, row["time_us"]) for row in rows]),
    ]


def _modelled(report: Report, results: Sequence[Result]) -> list[Column]:
    def counts(heading: str, cell: Callable[[Counts], str]) -> Column:
        return Column(heading, [cell(each.counts) if each.counts else "" for each in results])

    checked = report.checked_problem
    estimates = [result.estimate_us for result in results]
    floors = [share(report.floor_us, estimate) * is_wide() for estimate in estimates]
    return [
        Column("Est.\nus", list(map(figure, estimates))),
        Column("Est. of\nfloor", floors),
        counts(
            "Bytes\nmoved", lambda seen: f"{seen.global_bytes / (checked.needed_bytes or 1):.1f}x"
        ),
        counts("Bank\nconfl.", lambda seen: share(seen.bank_conflicts, seen.shared_cycles)),
        counts("Useful\nmatrix", lambda seen: share(checked.needed_flop, seen.matrix_flop)),
    ]


def _method(report: Report, usable: Sequence[Result]) -> str:
    """Explain how the table's figures were obtained, and what its marks mean."""
    sentences = []
    timing = usable[0].timing
    if timing:
        cache = "exceed" if timing.cold else "fit in"
        sentences.append(f"Times are medians, over buffers that {cache} the cache.")
    else:
        card = report.device.target.card.name
        sentences.append(f"Nothing was timed: Est. is a model's estimate for one {card}.")
    floor = f"The floor is {figure(report.floor_us)} us"
    empty = report.empty_launch_us
    sentences.append(floor + (f"; an empty launch takes {figure(empty)} us." if empty else "."))
    if any(result.tied for result in usable[1:_MOST_ROWS]):
        sentences.append("= is within noise of the best.")
    if any(result.resources and result.resources.spills for result in usable[:_MOST_ROWS]):
        sentences.append("! marks spills.")
    built = {f"{it.instance.kernel} by {it.compiler}": None for it in usable if it.compiler}
    if built:
        sentences.append(f"Compiled: {', '.join(built)}.")
    if any(result.counts for result in usable):
        sentences.append("Bytes moved is a multiple of those needed.")
    if report.checked_problem != report.problem:
        done = "Checked and counted" if usable[0].status == "ok" else "Counted"
        sentences.append(f"{done} on a smaller problem: {report.checked_problem.describe()}.")
    return " ".join(sentences)


def _peer_ratio(report: Report, peer: PeerResult | None) -> float | None:
    best = report.best
    if not (best and best.time_us and peer and peer.timing):
        return None
    return peer.timing.time_us / best.time_us


def _conclusion(report: Report, best: Result) -> str:
    name = f"{best.uid}, split-K {best.split_k}" + ", unchecked" * (best.status == "unchecked")
    if best.time_us is None:
        return f"Best by estimate: {name}"
    line = f"Best: {name}, {figure(best.time_us)} us"
    for peer in report.peers:
        if ratio := _peer_ratio(report, peer):
            line += f", {ratio:.2f}x the speed of {peer.name}"
    return line


def print_summary(runs: Sequence[tuple[Request, Report]]) -> None:
    """Print each problem's winner, starting with the problems that take the most time."""
    measured = any(report.best and report.best.timing for _, report in runs)

    def time_us(report: Report) -> float | None:
        best = report.best
        return (best.time_us if measured else best.estimate_us) if best else None

    merged: dict[tuple[int, str], tuple[Request, Report]] = {}
    for request, report in runs:
        # Lines that ask for the same work share one report.
        if earlier := merged.get((id(report), request.label)):
            request = replace(earlier[0], count=earlier[0].count + request.count)
        merged[id(report), request.label] = request, report
    runs = sorted(merged.values(), key=lambda run: -run[0].count * (time_us(run[1]) or 0))
    requests, reports = zip(*runs, strict=True)
    winners, times_us = [report.best for report in reports], list(map(time_us, reports))
    counts = [request.count for request in requests]
    ratios = [_peer_ratio(report, report.peer) for report in reports]
    floors = [share(each.floor_us, time) for each, time in zip(reports, times_us, strict=True)]
    names = problem_names([(each.label, each.problem) for each in requests])
    say(f"Best for each of {counted(len(runs), 'problem')}, by share of the total time", "bold")
    print_table(
        [
            *share_columns(counts, times_us),
            Column("Line", [str(request.line or "") for request in requests]),
            Column("Problem", names, numeric=False, wraps=True),
            Column("UID", [short_uid(it.uid) if it else "none" for it in winners], numeric=False),
            Column(
                "Split\nK", [str(it.split_k) * (it.split_k > 1) if it else "" for it in winners]
            ),
            Column("Time\nus" if measured else "Est.\nus", list(map(figure, times_us))),
            Column("Of\nfloor" if measured else "Est. of\nfloor", floors),
            Column("Peer\n/best", [f"{ratio:.2f}x" if ratio else "" for ratio in ratios]),
        ]
    )
    say(total_line(counts, times_us, measured))
