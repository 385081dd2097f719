"""What `ckprof compare` prints."""

from collections import Counter
from collections.abc import Sequence
from statistics import geometric_mean

from ckprof.profiler.io.reports.records import Record
from ckprof.profiler.io.reports.tables import Column, figure, is_wide, print_table, problem_names
from ckprof.profiler.io.reports.terminal import say, say_phrases
from ckprof.profiler.io.review.comparison import Change
from ckprof.profiler.io.review.outcomes import Outcome
from ckprof.registry.reading import counted

_STYLES = {"faster": "green", "slower": "red", "lost": "bold red", "unlike": "yellow"}
_MOST_LOST = 20


def change_record(change: Change, limit: float | None) -> Record:
    subject = change.subject
    problem = subject.problem
    return {
        "op": problem and problem.op,
        "problem": problem and problem.model_dump(mode="json"),
        "title": subject.title,
        "label": subject.label or None,
        "count": subject.count,
        "old": _side_record(change.old),
        "new": _side_record(change.new),
        "gain": change.gain,
        "noise": change.noise,
        "verdict": change.verdict,
        "reason": change.reason,
        "lost": [{"uid": row.uid, "name": row.name, "status": fate} for row, fate in change.lost],
        "fails": limit is not None and change.fails(limit),
    }


def _side_record(outcome: Outcome | None) -> Record | None:
    if not (outcome and (best := outcome.best)):
        return None
    return {
        "source": outcome.source,
        "device": outcome.device or None,
        **{key: getattr(best, key) for key in ("uid", "name", "split_k", "status")},
        "time_us": None if outcome.estimated else best.time_us,
        "estimate_us": best.time_us if outcome.estimated else None,
        **{key: getattr(best, key) for key in ("cold", "registers", "spills")},
    }


def names_of(changes: Sequence[Change]) -> list[str]:
    subjects = [change.subject for change in changes]
    known = iter(problem_names([(it.label, it.problem) for it in subjects if it.problem]))
    has_devices = len({each.device for each in subjects} - {""}) > 1
    return [
        (next(known) if each.problem else each.title) + f" on {each.device}" * has_devices
        for each in subjects
    ]


def print_changes(changes: Sequence[Change]) -> None:
    names = names_of(changes)
    counts = [change.subject.count for change in changes]
    old, new = _headings(changes)
    print_table(
        [
            Column("Problem", names, numeric=False, wraps=True),
            Column("Calls", [str(count) * (max(counts) > 1) for count in counts]),
            Column(f"{old}\nus", [_time(change.old) for change in changes]),
            Column(f"{new}\nus", [_time(change.new) for change in changes]),
            Column("Gain", [f"{it.gain:.2f}x" if it.gain else "" for it in changes]),
            Column("Noise", [f"{it.noise:.1%}" if it.noise else "" for it in changes]),
            Column("Regs", [_registers(change) for change in changes]),
            Column("Verdict", [change.verdict for change in changes], numeric=False),
            Column("Winner", [_winner(it) * is_wide() for it in changes], False, optional=True),
        ],
        [_STYLES.get(change.verdict, "") for change in changes],
    )
    say()
    reasons = Counter((change.verdict, change.reason) for change in changes if change.reason)
    for (verdict, reason), count in reasons.items():
        say(f"{count} {verdict}: {reason}.", _STYLES.get(verdict, ""))
    lost = [(name, *each) for name, it in zip(names, changes, strict=True) for each in it.lost]
    for name, row, fate in lost[:_MOST_LOST]:
        say(f"Lost kernel: {f'{row.uid} ' * bool(row.uid)}{row.summary} is {fate} in {name}", "red")
    if rest := len(lost[_MOST_LOST:]):
        say(f"... and {counted(rest, 'more lost kernel')}, which --json lists", "red")
    if any(side and side.estimated for change in changes for side in (change.old, change.new)):
        say("~ marks a model's estimate: the emulator times nothing.", "dim")
    verdicts = Counter(change.verdict for change in changes)
    say(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()) + ".", "bold")
    _print_totals([change for change in changes if change.is_judged])


def _headings(changes: Sequence[Change]) -> tuple[str, str]:
    """Name the two programs, unless both runs are of the same one."""
    old, new = (
        " and ".join(dict.fromkeys(side.source for side in sides if side))
        for sides in ([it.old for it in changes], [it.new for it in changes])
    )
    return (old, new) if old and new and old != new else ("Baseline", "Tuned")


def _print_totals(judged: Sequence[Change]) -> None:
    """Print one total for each device, since a sum over devices would mean nothing."""
    subjects = (change.subject for change in judged)
    for device, estimated in dict.fromkeys((it.device, it.estimated) for it in subjects):
        own = [change for change in judged if change.subject.device == device]
        old_ms, new_ms = (
            sum(it.subject.count * (getattr(it, side).time_us or 0) for it in own) / 1e3
            for side in ("old", "new")
        )
        mean = geometric_mean([change.gain or 1 for change in own])
        say_phrases(
            f"{'Estimated total' if estimated else 'Total'} of {counted(len(own), 'problem')}"
            f"{f' on {device}' * bool(device)}: {figure(old_ms)} ms, then {figure(new_ms)} ms, "
            f"a gain of {old_ms / new_ms:.2f}x; the geometric mean is {mean:.2f}x.",
            "bold",
        )


def _time(outcome: Outcome | None) -> str:
    return "~" * outcome.estimated + figure(outcome.time_us) if outcome and outcome.time_us else "-"


def _registers(change: Change) -> str:
    bests = [side and side.best for side in (change.old, change.new)]
    old, new = (
        f"{best.registers}{'!' * bool(best.spills)}" if best and best.registers else "?"
        for best in bests
    )
    return "" if old == new == "?" else old if old == new else f"{old}>{new}"


def _winner(change: Change) -> str:
    old, new = (side.best if side else None for side in (change.old, change.new))
    if new is None:
        return ""
    if old and (old.identity, old.split_k) == (new.identity, new.split_k):
        return "unchanged"
    split = f" split-K {new.split_k}" * (new.split_k > 1)
    return f"{(new.uid or '')[:8]} {new.summary}".strip() + split
