"""Reads the output of ckProfiler and CK Tile's examples from a log.

That output rarely names its problem, but an echoed command line does. Without one, a problem is
known by its tensors' descriptions and its position. Any line may start with a time or a rank.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import isfinite

from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.formats.lines import command_in, read_line
from ckprof.profiler.io.review.outcomes import OURS, Outcome, Row
from ckprof.profiler.measure.results import Status
from ckprof.registry.core.instance import uid_of
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, InputError
from ckprof.registry.reading import quoted

_MOST_COLUMNS = 20_000
_ESTIMATED = " (estimated)"
_NUMBER = r"[-+.\w]{1,30}"
_RATES = (
    rf" {{0,20}}(?P<ms>{_NUMBER}) ms(?:, (?P<tflops>{_NUMBER}) TFlops)?(?:, {_NUMBER} GB/s)?"
    r"(?:, (?P<name>.*))?"
)
_BEST = re.compile(
    rf"(?:Best Perf for (?P<about>[^:]{{1,400}}?) ?:|Best Perf:|best perf =){_RATES}"
)
_PERF = re.compile(rf"Perf:{_RATES}")
_EXAMPLE = re.compile(
    rf"Run [\w ]{{1,30}}kernel with (?P<about>M ?=.{{1,600}}?)(?: :)? (?P<ms>{_NUMBER}) ms, "
    rf"(?P<tflops>{_NUMBER}) TFlops"
)
_EXAMPLE_FAILS = re.compile(r"veri?fi?cation result is: ?fail")
_EXAMPLE_IS_HOT = re.compile(r" -(?:flush_cache=(?:0|false)|rotating_count=[01])\b")
_EXAMPLE_ROTATES = re.compile(r"tile_example_(?:streamk_)?gemm_(?!multi)")
_ROTATION = re.compile(r"rotating count: (\d{1,9})")
_ATTENTION = re.compile(
    r"(?P<about>\[\w+\|(?:batch|group)\|[\w-]+\] b:.{1,2000}?mask:[^,]+(?:, v:[rc])?"
    r"(?:, (?:rotary_dim|num_splits|page_block_size|cache_batch_idx):[^,]+)*)(?P<rest>.*)"
)
_ATTENTION_RATES = re.compile(rf", (?P<ms>{_NUMBER}) ms, (?P<tflops>{_NUMBER}) TFlops")
_ATTENTION_STEP_MS = 0.001
_BLOCK_LINE = re.compile(r"(?<!\S)(name|avg_time|tflops|GB/s): ?(.*)")
_TENSOR = re.compile(r"\b\w+: (dim \d, )?lengths \{.*")
_FOUND = re.compile(r"found \d+ instances")
_ARGUMENT = re.compile(r" -?\d| -\w+=")
_SPLIT = re.compile(r"(?:,| ) ?(?:SplitK|KBatch)(?: =)? (-?\d{1,9})$")
_NUMBERED = re.compile(r" \(instance \d+\)")
_OURS = re.compile(r"\w+\.\w+<[^<>]*>")
_VERDICTS: tuple[tuple[re.Pattern[str], Status], ...] = (
    (re.compile(r"^(.+) does not support this problem$"), "unsupported"),
    (re.compile(r"\[Not supported\] (.+)"), "unsupported"),
    (re.compile(r"\[Error\] (.+)"), "wrong"),
    (re.compile(r"Error: Incorrect results! ?(\w+\.\w+<.*)?"), "wrong"),
    (re.compile(r"Error: fault! (.+)"), "fault"),
    (re.compile(r"Error: timeout! (.+)"), "timeout"),
    (re.compile(r"Error: compile_error! (.+)"), "compile_error"),
)
_UNNAMED = "an instance that the log does not name"


def holds_time(line: str) -> bool:
    return any(it.search(line[:_MOST_COLUMNS]) for it in (_PERF, _BEST, _EXAMPLE, _ATTENTION))


@dataclass
class _Call:
    """The output of one invocation of CK's program."""

    problem: Problem | None = None
    command: str = ""
    """The command line. It identifies the problem even if ckprof cannot express that."""
    about: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    winner: Row | None = None
    flop: float | None = None
    estimated: bool = False
    has_ended: bool = False
    cold: bool | None = None


class Log:
    """Parses a log line by line. Lines that it does not recognise are ignored."""

    def __init__(self) -> None:
        self.size = 0
        """The number of lines that it has kept."""
        self._calls = [_Call()]
        self._block: dict[str, str] | None = None

    def add(self, line: str) -> None:
        call = self._calls[-1]
        before = len(call.rows) + len(call.about)
        self._take(line)
        self.size += call is not self._calls[-1] or len(call.rows) + len(call.about) > before

    def _take(self, line: str) -> None:
        line = line[:_MOST_COLUMNS].strip()
        if self._block is not None and (match := _BLOCK_LINE.search(line)):
            self._block[match[1]] = match[2]
            return
        self._close_block()
        if "Best configuration parameters" in line:
            self._block = {}
        elif match := _BEST.search(line):
            self._conclude(match["ms"], match["tflops"], match["name"], match["about"])
        elif match := _PERF.search(line):
            call = self._open()
            call.rows.append(_timed(call, match["ms"], match["tflops"], match["name"]))
        elif match := _EXAMPLE.search(line):
            self._example(match["about"], match["ms"], match["tflops"], line)
        elif _EXAMPLE_FAILS.search(line):
            call = self._calls[-1]
            call.rows = [replace(row, status="wrong", time_us=None) for row in call.rows]
        elif match := _ROTATION.search(line):
            self._open().cold = int(match[1]) > 1
        elif match := _ATTENTION.search(line):
            self._attention(match["about"], match["rest"])
        elif match := _TENSOR.search(line):
            self._open(is_start=True).about.append(match[0])
        elif _FOUND.search(line):
            self._open(is_start=True)
        elif command := " ".join(command_in(line).split()):
            has_arguments = bool(_ARGUMENT.search(command))
            self._calls.append(_Call(_problem_of(command), command * has_arguments))
        else:
            self._verdict(line)

    def outcomes(self) -> list[Outcome]:
        self._close_block()
        seen: Counter[str] = Counter()
        outcomes: list[Outcome] = []
        for call in self._calls:
            if not (call.rows or call.winner):
                continue
            seen[about := call.command or "; ".join(call.about)] += 1
            problem = call.problem
            title = problem.describe() if problem else about or f"problem {len(outcomes) + 1}"
            flop = problem.flop if problem else call.flop
            is_ours = call.estimated or any(row.uid for row in call.rows)
            source = OURS if is_ours else "CK"
            key = problem or (about, seen[about])
            outcome = Outcome(key, title, _rows(call), call.estimated, flop=flop, source=source)
            outcomes.append(replace(outcome, winner=call.winner, is_exhaustive=bool(call.rows)))
        return outcomes

    def _open(self, *, is_start: bool = False) -> _Call:
        call = self._calls[-1]
        if call.has_ended or (is_start and call.rows):
            self._calls.append(_Call())
        return self._calls[-1]

    def _conclude(self, ms: str, tflops: str | None, name: str | None, about: str | None) -> None:
        call = self._open()
        if about:
            # The split-K that won is no part of the problem.
            if split := _SPLIT.search(about):
                about, name = about[: split.start()], f"{name}, KBatch {split[1]}"
            call.about = [" ".join(about.split())]
        winner, call.has_ended = _timed(call, ms, tflops, name), True
        # If no instance applies, CK still prints a summary, which has no name and no time.
        if winner.name != _UNNAMED and (winner.time_us or call.rows):
            call.winner = winner
        elif not call.rows:
            call.rows.append(Row(_UNNAMED, "unsupported"))

    def _close_block(self) -> None:
        block, self._block = self._block, None
        if block and "avg_time" in block:
            split = next((m[0] for m in map(_SPLIT.search, block.values()) if m), "")
            ms = block["avg_time"].partition(",")[0].removesuffix("ms").strip()
            self._conclude(ms, block.get("tflops"), block.get("name", "") + split, None)

    def _example(self, about: str, ms: str, tflops: str, line: str) -> None:
        call = self._open(is_start=True)
        call.about, call.has_ended = [" ".join(about.split())], True
        if _EXAMPLE_ROTATES.match(call.command):
            call.cold = not _EXAMPLE_IS_HOT.search(call.command)
        name = "the example's kernel" + _ESTIMATED * (_ESTIMATED in line)
        call.rows.append(_timed(call, ms, tflops, name))

    def _attention(self, about: str, rest: str) -> None:
        call = self._open(is_start=True)
        call.about, call.has_ended = [about], True
        rates = _ATTENTION_RATES.search(rest)
        if "valid:n" in rest or not rates:
            call.rows.append(Row("attention", "wrong" if "valid:n" in rest else "unsupported"))
            return
        name = rest[: rates.start()].strip(", ") or "attention"
        name += _ESTIMATED * (_ESTIMATED in rest)
        row = _timed(call, rates["ms"], rates["tflops"], name)
        # The line has three decimals, so a difference of one step may be rounding alone.
        step = 1.5e3 * _ATTENTION_STEP_MS / row.time_us if row.time_us else 0
        call.rows.append(replace(row, spread=step))

    def _verdict(self, line: str) -> None:
        for pattern, status in _VERDICTS:
            if match := pattern.search(line):
                self._open().rows.append(_named(match[1], status))
                return


def _problem_of(command: str) -> Problem | None:
    with suppress(CkprofError, ValueError):
        [request] = read_line(command)
        return request.problem if isinstance(request, Request) else None
    return None


def _figure(word: str) -> float:
    try:
        value = float(word)
    except ValueError:
        raise InputError(f"{quoted(word)} stands where a number should") from None
    # CK prints inf and nan for an untimed run, and the largest float for no run at all.
    return value if isfinite(value) and 1e-9 < value < 1e12 else 0


def _timed(call: _Call, ms: str, tflops: str | None, name: str | None) -> Row:
    time_ms = _figure(ms)
    call.estimated |= _ESTIMATED in (name or "")
    call.flop = time_ms * _figure(tflops or "0") * 1e9 or call.flop
    return replace(_named(name, "ok"), time_us=time_ms * 1e3 or None, cold=call.cold)


def _named(text: str | None, status: Status) -> Row:
    name = _NUMBERED.sub("", (text or "").replace(_ESTIMATED, ""))
    split = _SPLIT.search(name)
    name = (name[: split.start()] if split else name).strip()
    uid = uid_of(name) if _OURS.fullmatch(name) else None
    return Row(name or _UNNAMED, status, uid, max(int(split[1]), 1) if split else 1)


def _rows(call: _Call) -> list[Row]:
    """The winner gets the summary's time, because `gemm` times it again for longer."""
    if (winner := call.winner) is None:
        return call.rows
    key = winner.name, winner.split_k, winner.status
    return [winner, *(row for row in call.rows if (row.name, row.split_k, row.status) != key)]
