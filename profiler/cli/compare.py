"""`ckprof compare`."""

import re
from collections.abc import Sequence
from typing import Annotated

import typer

from ckprof.profiler.cli.options import IgnoredColumns, Json, TableOp
from ckprof.profiler.cli.status import Exit, worst
from ckprof.profiler.io.reports.comparison import change_record, names_of, print_changes
from ckprof.profiler.io.reports.terminal import error, note, print_json
from ckprof.profiler.io.review.comparison import Change, change_of, paired
from ckprof.profiler.io.review.files import read_outcomes
from ckprof.registry.errors import InputError
from ckprof.registry.reading import counted, quoted

_PERCENTAGE = re.compile(r"([0-9]{1,6}(?:\.[0-9]*)?|\.[0-9]+) ?(%?)")
_MOST_NAMED = 10


def compare_command(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The baseline.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The tuned run.")],
    fail_over: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT",
            help="Exit 1 if a problem is slower by more than this, or a kernel is lost.",
        ),
    ] = None,
    noise: Annotated[
        str, typer.Option(metavar="PERCENT", help="A smaller difference is never a change.")
    ] = "2%",
    op: TableOp = None,
    ignored_columns: IgnoredColumns = None,
    as_json: Json = False,
) -> Exit:
    """Compare two runs, problem by problem.

    Each file is the output of `run --json`, `store export` or one of CK's programs, or holds the
    times of hipblaslt-bench, rocblas-bench, TunableOp or AITER.

    \b
    ckprof compare before.jsonl after.jsonl --fail-over 5%
    ckprof compare a8w8_tuned_gemm.csv ours.jsonl
    """
    limit = None if fail_over is None else _share("--fail-over", fail_over)
    least_noise = _share("--noise", noise)
    if old == new == "-":
        raise InputError("only one of the two runs can be standard input")
    sides = [read_outcomes([path], op, ignored_columns or ()) for path in (old, new)]
    for text in (text for _, notes in sides for text in notes):
        note(text)
    pairs, is_by_order = paired(*(outcomes for outcomes, _ in sides))
    tabled = {it.meaning for outcomes, _ in sides for it in outcomes if it.is_tabled}
    if unused := tabled - {it.meaning for pair in pairs for it in pair if it}:
        note(f"left out {counted(len(unused), 'problem')} that only the table has")
    if is_by_order:
        note("problems are paired by their order, since a log does not name them")
    changes = [change_of(pair, least_noise) for pair in pairs]
    if as_json:
        for change in changes:
            print_json(change_record(change, limit))
    else:
        print_changes(changes)
    return _status(changes, limit)


def _share(option: str, text: str) -> float:
    if not (match := _PERCENTAGE.fullmatch(text.strip())):
        raise InputError(f"{option} is {quoted(text)}, but must be a percentage such as 5%")
    if 0 < (value := float(match[1])) < 1 and not match[2]:
        raise InputError(f"{option} {text} is ambiguous; write {value:g}% or {100 * value:g}%")
    return value / 100


def _status(changes: Sequence[Change], limit: float | None) -> Exit:
    unlike = [change for change in changes if change.verdict == "unlike"]
    cause = unlike and f"cannot judge {counted(len(unlike), 'problem')}: {unlike[0].reason}"
    if limit is None:
        if cause:
            note(cause)
        return Exit.FINE
    failing = [
        pair for pair in zip(names_of(changes), changes, strict=True) if pair[1].fails(limit)
    ]
    for name, change in failing[:_MOST_NAMED]:
        error(f"{name}: {_complaint(change, limit)}")
    if rest := len(failing[_MOST_NAMED:]):
        error(f"and {counted(rest, 'other problem')}")
    if noisy := sum(it.verdict == "same" and it.is_slower_by(limit) for it in changes):
        note(f"{counted(noisy, 'problem')} slower by over {100 * limit:g}%, but within noise")
    if cause:
        error(cause)
    return worst([Exit.FAILED] * bool(failing) + [Exit.BAD_INPUT] * bool(unlike))


def _complaint(change: Change, limit: float) -> str:
    if change.verdict == "lost":
        return f"lost: {change.reason}"
    if change.verdict == "slower" and change.gain and change.is_slower_by(limit):
        return f"{1 / change.gain - 1:.1%} slower" + ", by estimate" * change.subject.estimated
    row, fate = change.lost[0]
    return f"lost {counted(len(change.lost), 'kernel')}: {row.identity} is {fate}"
