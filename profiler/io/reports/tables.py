"""Tables that fit the terminal, and the way numbers are written in them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log10
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from ckprof.profiler.io.reports.terminal import console, plain
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.hardware.targets import KIB
from ckprof.registry.reading import counted, spelling

WIDE = 120
"""On terminals at least this wide, tables show whole UIDs and more about each instance."""
_UID_PREFIX = 8
_LEAST_FLEXIBLE = 12
_RULED = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


@dataclass(frozen=True)
class Column:
    """A heading and its cells. Columns with no text at all are left out."""

    heading: str
    cells: Sequence[str]
    numeric: bool = True
    wraps: bool = False
    """Whether its cells wrap onto further lines when the terminal is narrow."""
    optional: bool = False
    """Whether it gets only the room that the other columns leave."""

    @property
    def width(self) -> int:
        return max(map(len, (*self.heading.splitlines(), *self.cells)), default=0)


def is_wide() -> bool:
    return console().width >= WIDE


def print_table(columns: Sequence[Column], styles: Sequence[str] = ()) -> None:
    """Numbers are never cut. Text columns shrink first, and then lines exceed the screen."""
    screen = console()
    gap = 2 if is_wide() else 1
    columns = [column for column in columns if any(column.cells)]
    rigid = [column for column in columns if not (column.wraps or column.optional)]
    room = screen.width + gap - sum(column.width + gap for column in rigid)
    table = Table(box=_RULED, show_edge=False, pad_edge=False, padding=(0, gap - 1, 0, 0))
    shown, total = [], -gap
    for column in columns:
        width = column.width
        if column.wraps or column.optional:
            if column.optional and room - gap < min(width, _LEAST_FLEXIBLE):
                continue
            width = min(width, max(room - gap, _LEAST_FLEXIBLE))
            room -= width + gap
        table.add_column(
            column.heading,
            width=width,
            justify="right" if column.numeric else "left",
            no_wrap=not column.wraps,
            overflow="fold" if column.wraps else "crop",
        )
        cells = column.cells
        shown.append([_whole_words(cell, width) for cell in cells] if column.optional else cells)
        total += width + gap
    for index, row in enumerate(zip(*shown, strict=True)):
        table.add_row(*(Text(plain(cell)) for cell in row), style=styles[index] if styles else "")
    screen.width = max(screen.width, total)
    screen.print(table)


def _whole_words(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3].rpartition(" ")[0] + " ..."


def short_uid(uid: str) -> str:
    """A prefix is enough for `ckprof show`."""
    return uid if is_wide() else uid[:_UID_PREFIX]


def plain_names(labelled: Sequence[tuple[str, Problem]]) -> list[str]:
    """Name each problem by its label, and add its description if the label is not unique."""
    namesakes = Counter((label, problem.op) for label, problem in set(labelled))
    return [
        label
        if label and namesakes[label, problem.op] == 1
        else f"{label}: " * bool(label) + problem.describe()
        for label, problem in labelled
    ]


def problem_names(labelled: Sequence[tuple[str, Problem]]) -> list[str]:
    """A layer's passes share its label, so the operation is named where there are several."""
    is_mixed = len({problem.op for _, problem in labelled}) > 1
    return [
        name + f" ({problem.op.removeprefix('grouped_conv_')})" * is_mixed
        for name, (_, problem) in zip(plain_names(labelled), labelled, strict=True)
    ]


def shares_of(counts: Sequence[int], times_us: Sequence[float | None]) -> list[float | None]:
    """Return each problem's fraction of the time of all calls."""
    totals = [count * time if time else None for count, time in zip(counts, times_us, strict=True)]
    whole = sum(filter(None, totals))
    return [total and total / whole for total in totals]


def share_columns(counts: Sequence[int], times_us: Sequence[float | None]) -> list[Column]:
    has_repeats = max(counts, default=1) > 1
    return [
        Column("Share", [f"{part:.1%}" if part else "" for part in shares_of(counts, times_us)]),
        Column("Calls", [str(count) * has_repeats for count in counts]),
    ]


def total_line(counts: Sequence[int], times_us: Sequence[float | None], measured: bool) -> str:
    timed = [(count, time) for count, time in zip(counts, times_us, strict=True) if time]
    if not timed:
        return "No problem has a time."
    total_ms = sum(count * time for count, time in timed) / 1e3
    calls, left = counted(sum(count for count, _ in timed), "call"), len(counts) - len(timed)
    without = f", without {counted(left, 'problem')} with no result" * bool(left)
    return (
        f"{'Total' if measured else 'Estimated total'}: {figure(total_ms)} ms in {calls}{without}."
    )


def instance_columns(instances: Sequence[Instance[Any]], marks: Sequence[str] = ()) -> list[Column]:
    names = [instance.summary() for instance in instances]
    if marks:
        names = [f"{name} {mark}".strip() for name, mark in zip(names, marks, strict=True)]
    return [
        Column("UID", [short_uid(instance.uid) for instance in instances], numeric=False),
        Column("Instance", names, numeric=False, wraps=True),
    ]


def differences(instances: Sequence[Instance[Any]]) -> Column:
    """List the fields that vary within a kernel, starting with those that the summary omits."""
    seen: dict[tuple[str, str], set[object]] = defaultdict(set)
    for instance in instances:
        for name, value in instance:
            seen[instance.kernel, name].add(value)
    cells = []
    for instance in instances:
        summary, fields = instance.summary(), instance.fields
        is_shown = {
            name: all(instance.model_copy(update={name: v}).summary() != summary for v in others)
            for name, value in instance
            if (others := seen[instance.kernel, name] - {value})
            and not (isinstance(fields[name], str) and fields[name] in summary.split())
        }
        names = sorted(is_shown, key=is_shown.__getitem__)
        cells.append(" ".join(f"{name}={spelling(fields[name])}" for name in names))
    return Column("Differs in", cells, numeric=False, optional=True)


def figure(value: float | None) -> str:
    """Format with three significant digits, but keep every digit before the decimal point."""
    if value is None:
        return ""
    return f"{value:.{max(0, 2 - floor(log10(value)))}f}" if value >= 1 else f"{value:.3g}"


def share(part: float | None, whole: float | None) -> str:
    return f"{part / whole:.0%}" if part is not None and whole else ""


def kib(size_bytes: int | None) -> str:
    return "" if size_bytes is None else f"{size_bytes / KIB:.1f}".removesuffix(".0")
