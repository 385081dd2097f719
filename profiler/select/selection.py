"""Choosing the instance for a problem."""

import logging
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, islice, tee
from typing import TYPE_CHECKING, Any, Literal

from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import FAILED, Report, Result
from ckprof.profiler.runtime.devices.base import DeviceInfo, Gpu
from ckprof.profiler.runtime.devices.discovery import describe_or_warn, open_device
from ckprof.profiler.select.candidates import Candidate, shortlist
from ckprof.profiler.select.learning.ranker import Ranker, ranker_for
from ckprof.profiler.select.proposals import Limits, Proposer
from ckprof.profiler.select.store.database import StoreError
from ckprof.profiler.select.store.history import History
from ckprof.profiler.select.store.records import Hardware, Record, problem_from
from ckprof.profiler.select.store.verdicts import Verdicts
from ckprof.registry.catalog import Catalog, catalog
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, CompileError, InputError, UnsupportedError
from ckprof.registry.reading import counted, unknown

if TYPE_CHECKING:
    from ckprof.profiler.select.plan import Plan
    from ckprof.profiler.select.profiling import Progress

Source = Literal["store", "actor_critic", "cost_model", "brute_force"]
ALGORITHMS = ("brute_force", "actor_critic")
_HIPTENSOR_NAMES = {"default": "brute_force", "default_patient": "brute_force"}
# A search or a check would spoil the times of another search on the same device.
_MEASURING = threading.Lock()

device_named = cache(describe_or_warn)
"""One object for each device, by which instances know that they have met its target."""


class CheckError(CkprofError):
    """Every instance that supports the problem failed its check."""


class CaptureError(CkprofError):
    """The choice needs a check or a search, but a graph is being captured."""


@dataclass(frozen=True)
class Choice:
    """A candidate, and the grounds for its place."""

    candidate: Candidate
    source: Source
    time_us: float | None = None
    """Measured."""
    score: float | None = None
    """The ranker's: predicted speed, as a share of its favourite's. None off its shortlist."""
    checked: bool = False
    """Whether its binaries are known to have passed a check."""

    @property
    def key(self) -> tuple[str, int]:
        return self.candidate.instance.uid, self.candidate.split_k


def algorithm_named(name: str | None) -> str | None:
    if name is None:
        return None
    word = str(name).lower().replace("-", "_").removeprefix("hiptensor_algo_")
    if (word := _HIPTENSOR_NAMES.get(word, word)) not in ALGORITHMS:
        raise InputError(unknown("algo", str(name), ALGORITHMS))
    return word


class Selector:
    """Ranks the candidates of one problem. It does no more than the places asked for need.

    `named` instances were chosen by the caller, so a failure in the store does not rule them out.
    `shrink` is for callers that will not run the answer on the emulator: it lets the emulator judge
    an instance by a smaller problem even if that needs other binaries. `known` says which instances
    are retired. Nothing is run while `stream`, or PyTorch's current stream, is being captured.
    """

    def __init__(
        self,
        problem: Problem,
        instances: Sequence[Instance[Any]],
        device: DeviceInfo,
        limits: Limits | None = None,
        *,
        named: bool = False,
        progress: "Progress | None" = None,
        shrink: bool = False,
        history: History | None = None,
        known: Catalog | None = None,
        stream: int = 0,
    ) -> None:
        self.problem, self.device = problem, device
        self._instances = [each for each in instances if each.is_of_kind(problem)] or instances
        self._limits, self._named, self._progress = limits or Limits(), named, progress
        self._shrink, self._known, self._stream = shrink, known, stream
        self._proposer = Proposer(problem, device.target, self._limits)
        self._rejected: dict[tuple[str, int], Result] = {}
        self.notes: list[str] = []
        """How the choice came about."""
        self.warnings: list[str] = []
        """What stood in its way."""
        self.failures: list[Result] = []
        """The candidates that failed when this selection ran them."""
        try:
            self.history = history or History.read(problem, device, self._instances)
        except StoreError as error:
            self.warnings.append(f"choosing without stored results: {error}")
            self.history = History.empty(problem, device)
        self._verdicts = Verdicts(problem, device, self.history)

    @property
    def rejected(self) -> list[Result]:
        """What is out so far, each with its reason."""
        proposed = {(each.uid, each.split_k): each for each in self._proposer.rejected}
        return list((proposed | self._rejected).values())

    def choose(
        self, algo: str | None = None, rank: int = 1, *, check: bool = True
    ) -> tuple[list[Choice], Iterator[Choice]]:
        """The first `rank` places, of which the last is the answer, and those after them.

        With `check`, the answer's binaries have passed a check, now or earlier.
        """
        if not isinstance(rank, int) or rank < 1:
            raise InputError(f"rank must be 1 or more; found {rank!r}")
        if (algo := algorithm_named(algo)) == "brute_force":
            ranking = self._measured(first_pass=self.device.emulated and rank == 1)
        else:
            ranking = self._predicted() if algo else self._stored_then_predicted()
        places = list(islice(ranking, min(rank - 1, 2**31)))
        answer = next(filter(None, map(self._checked, ranking)) if check else ranking, None)
        if answer is None:
            raise self._why_none(len(places), rank)
        return [*places, answer], ranking

    def has_passed(self, choice: Choice) -> bool:
        """Whether its binaries are known to have passed a check. This runs nothing."""
        with suppress(CompileError):  # Without a compiler there are no binaries.
            verdict = None if choice.checked else self._verdict(choice.candidate)
            return verdict.status == "ok" if verdict else choice.checked
        return False

    def _stored_then_predicted(self) -> Iterator[Choice]:
        """The stored results come after the predicted favourites that no run has tried."""
        predicted, stored = self._predicted(), self._stored()
        untried: list[Choice] = []
        if winner := next(stored, None):
            stored, rivals = tee(chain([winner], stored))
            tried = cache(lambda: [each.candidate for each in rivals])
            for choice in predicted:
                if self._was_outrun(choice.candidate, tried):
                    predicted = chain([choice], predicted)
                    break
                if not untried:
                    self.notes.append(
                        f"the stored runs did not try {choice.key[0]} at split-K {choice.key[1]}, "
                        "which looks better than all that they tried"
                    )
                untried.append(choice)
                yield choice
        seen = {choice.key for choice in untried}
        for choice in chain(stored, predicted):
            if choice.key not in seen:
                seen.add(choice.key)
                yield choice

    def _was_outrun(self, candidate: Candidate, tried: Callable[[], list[Candidate]]) -> bool:
        """Whether the store has a time for this candidate, or for one that looks at least as good.

        A time is never compared with an estimate, which may be off by a large factor.
        """
        verdict = self.history.verdict(candidate.instance, candidate.split_k)
        if verdict and self.history.ranks(verdict):
            return True
        as_good = [each for each in tried() if each.estimate_us <= candidate.estimate_us]
        if not self._ranker:
            return bool(as_good)
        # A full search leaves out a split-K if the same instance has a better estimate at another.
        if any(each.instance == candidate.instance for each in as_good):
            return True
        return self.ranked([*tried(), candidate])[0].candidate is not candidate

    def _stored(self) -> Iterator[Choice]:
        """The stored passes that still hold, best first."""
        history = self.history
        if history.other_compilers and not history.has_search:
            self.notes.append("the stored results are stale: they are from another compiler")
        if not (contenders := history.contenders()):
            return
        if not (history.has_search or self._named):
            self.notes.append("only named instances were run, so the store holds no winner")
            return
        for place, record in enumerate(contenders):
            found = self._candidate_of(record)
            if isinstance(found, str):
                if not (place or self._named):
                    self.notes.append(f"the stored winner {record.uid} {found}")
            elif (verdict := history.verdict(found.instance, found.split_k)) is None:
                if not place:
                    self.notes.append(
                        f"the stored result of {record.uid} is stale: the kernel or check changed"
                    )
            elif verdict is record:
                yield Choice(found, "store", record.time_us)

    def _candidate_of(self, record: Record) -> Candidate | str:
        """Or why there is none. A type string is enough, so the instance need not be declared."""
        try:
            instance = self.history.instance_of(record)
        except InputError:
            return "is not on offer: its kernel is unknown here"
        if instance.uid not in self._offered_uids:
            if self._named:
                return "was not named"
            declared = (self._known or catalog()).declaration(instance)
            if declared and declared.retired:
                return "is not on offer: it is retired"
        found = self._proposer.candidate(instance, record.split_k)
        return str(found.reason) if isinstance(found, Result) else found

    @cached_property
    def _offered_uids(self) -> set[str]:
        return {each.uid for each in self._instances}

    def _predicted(self) -> Iterator[Choice]:
        for choice in self._proposals():
            candidate = choice.candidate
            failure = self.history.failure(candidate.instance, candidate.split_k)
            if failure and not self._named:
                reason = f"in an earlier run: {failure.reason}"
                self._reject(replace(candidate.result, status=failure.status, reason=reason))
                continue
            if failure:
                self.warnings.append(f"{failure.uid} failed in an earlier run: {failure.reason}")
            yield choice

    def _proposals(self) -> Iterator[Choice]:
        """The ranker's shortlist comes first. Others are planned only if more are asked for."""
        ranker, proposer, instances = self._ranker, self._proposer, self._instances
        first = self.ranked(ranker.propose(proposer, instances)) if ranker else []
        yield from first
        seen = {choice.key for choice in first}
        others = self.ranked(proposer.propose(instances))
        yield from (replace(each, score=None) for each in others if each.key not in seen)

    def ranked(self, candidates: Sequence[Candidate]) -> list[Choice]:
        """In the ranker's order. With no ranker, they keep that of their estimates."""
        if not self._ranker:
            return [Choice(candidate, "cost_model") for candidate in candidates]
        scored = self._ranker.ranked(self.problem, candidates, self.device.target)
        return [Choice(candidate, "actor_critic", score=score) for candidate, score in scored]

    @cached_property
    def _ranker(self) -> Ranker | None:
        ranker, device, op = None, self.device, self.problem.op
        try:
            ranker = ranker_for(Hardware.of(device).name, op)
        except InputError as error:
            self.warnings.append(str(error))
        if ranker and ranker.knows(self._instances):
            self.notes.append(f"a model that was trained on {ranker.problems} problems ranks")
            return ranker
        lacking = f"this kind of {op}" if ranker else op
        self.notes.append(f"the cost model ranks: {device.name} has no trained model for {lacking}")
        return None

    def _all_candidates(self) -> list[Candidate]:
        options = Options(prune=False)
        found, left_out = shortlist(self.problem, self._instances, self.device.target, options)
        for result in left_out:
            self._reject(result)
        for candidate in found:
            if reason := self._limits.objection(candidate):
                self._reject(replace(candidate.result, status="pruned", reason=reason))
        return [each for each in found if (each.instance.uid, each.split_k) not in self._rejected]

    def _measured(self, *, first_pass: bool) -> Iterator[Choice]:
        """The emulator cannot time, so there the best estimate that passes is the best."""
        candidates = {(each.instance.uid, each.split_k): each for each in self._all_candidates()}
        searched = self._limits == Limits() and not self._named
        options = Options(resources=False, first_pass=first_pass, searched=searched)
        passed = []
        report = self._run(list(candidates.values()), options)
        is_whole = report.checked_problem == self.problem
        for result in report.results:
            if result.status == "ok":
                candidate = candidates[result.uid, result.split_k]
                passed.append(Choice(candidate, "brute_force", result.time_us, checked=is_whole))
            else:
                self._reject(result)
                self.failures += [result] * (result.status in FAILED)
        return iter(passed)

    def _checked(self, choice: Choice) -> Choice | None:
        """None if its binaries fail. They are run only if no verdict on them is known."""
        problem, candidate = self.problem, choice.candidate
        verdict = self._verdict(candidate)
        if not (self._is_final(verdict) or choice.checked or problem.is_empty):
            if self._shrink and self.device.emulated:
                from ckprof.profiler.select.stand_ins import StandIns

                stand_ins = StandIns(problem, candidate, self.device)
                if small := stand_ins.for_source_only():
                    self.notes.append(
                        f"{choice.key[0]} compiles in sizes that are too large for the emulator, "
                        f"so only its source was checked: {small.describe()}"
                    )
                    problem, candidate = small, stand_ins.candidate_for(small)
            self._require_no_capture()
            with _MEASURING:
                # Another thread may have checked them in the meantime.
                if not self._is_final(verdict := self._verdict(candidate)):
                    passed = self._passes(problem, candidate)
                    return replace(choice, checked=problem is self.problem) if passed else None
        # A pass that this selection has just seen lifts every failure but a wrong answer.
        if not verdict or verdict.status == "ok" or (choice.checked and verdict.status != "wrong"):
            return replace(choice, checked=problem is self.problem)
        reason = f"in an earlier run: {verdict.reason}"
        self._reject(replace(candidate.result, status=verdict.status, reason=reason))
        self.notes.append(f"{verdict.uid} is passed over, since it failed {reason}")
        return None

    def _verdict(self, candidate: Candidate) -> Record | None:
        keys = self._verdicts.toolchain.binary_keys(candidate.program)
        return self._verdicts.of(candidate.instance, candidate.split_k, keys)

    def _is_final(self, verdict: Record | None) -> bool:
        """A named instance gets another try after a failure that may have been the machine's."""
        return verdict is not None and (verdict.status in ("ok", "wrong") or not self._named)

    def _passes(self, problem: Problem, candidate: Candidate) -> bool:
        from ckprof.profiler.select.plan_check import TooLargeError, run_check

        result = candidate.result
        try:
            verdict = run_check(problem, candidate, self.device)
        except TooLargeError as error:
            self._reject(replace(result, status="unsupported", reason=str(error)))
            self.warnings.append(f"{result.uid} {error}")
            return False
        self._verdicts.add(verdict, self._verdicts.toolchain.binary_keys(candidate.program))
        if verdict.status != "ok":
            checked = problem_from(verdict.op, verdict.checked_problem or verdict.problem)
            failure = replace(result, status=verdict.status, reason=verdict.reason)
            self._reject(failure)
            self.failures.append(failure)
            self.warnings.append(
                f"{result.uid} failed its check on {checked.describe()}: {verdict.reason}"
            )
        return verdict.status == "ok"

    def _require_no_capture(self) -> None:
        if _is_capturing(self.device, self._stream):
            raise CaptureError(
                f"a graph is being captured, so no kernel can be checked or timed for "
                f"{self.problem.op}, {self.problem.describe()}.\n"
                "  Make the same call once before the capture begins."
            )

    def _run(self, candidates: Sequence[Candidate], options: Options) -> Report:
        from ckprof.profiler.select.profiling import Profiler

        self._require_no_capture()
        options = replace(options, shrink=self._shrink)
        with _MEASURING, Profiler(self.device) as profiler:
            report = profiler.measure(self.problem, candidates, options, self._progress)
        if report.checked_problem != self.problem:
            self.notes.append(
                f"the emulator ran a smaller problem: {report.checked_problem.describe()}"
            )
        with suppress(StoreError):
            self.history = History.read(self.problem, self.device, self._instances)
            self._verdicts = Verdicts(self.problem, self.device, self.history)
        return report

    def _reject(self, result: Result) -> None:
        self._rejected[result.uid, result.split_k] = result

    def _why_none(self, places: int, rank: int) -> CkprofError:
        rejected = self.rejected
        if places:
            return UnsupportedError(f"there is no rank {rank} among {counted(places, 'candidate')}")
        for result in rejected:
            if result.status in FAILED:
                verdict = f"{result.uid}: {result.status}, {result.reason}"
                return CheckError(f"no instance passed; {verdict}")
        if self._named and rejected:
            return UnsupportedError(f"instance {rejected[0].uid} {rejected[0].reason}")
        # What only the limits rule out is the more useful news.
        rejected = [result for result in rejected if result.status == "pruned"] or rejected
        reasons = Counter(result.reason for result in rejected).most_common(3)
        return UnsupportedError(
            f"no instance supports {self.problem.describe()} on {self.device.spec}"
            + "".join(f"\n  {count} x {reason}" for reason, count in reasons)
        )


def _is_capturing(device: DeviceInfo, stream: int) -> bool:
    """No driver call tells whether any stream is being captured, so each has to be named."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        return True
    return bool(stream) and isinstance(gpu := open_device(device), Gpu) and gpu.is_capturing(stream)


def select(
    problem: Problem,
    instances: Sequence[Instance[Any]],
    device: DeviceInfo,
    *,
    algo: str | None = None,
    instance: Instance[Any] | None = None,
    check: bool = True,
    limits: Limits | None = None,
    rank: int = 1,
    stream: int = 0,
) -> "Plan":
    """A plan for the best of `instances`, or for `instance` at its best split-K."""
    from ckprof.profiler.select.plan import Plan

    offered = instances if instance is None else [instance]
    selector = Selector(problem, offered, device, limits, named=instance is not None, stream=stream)
    [*_, choice], _ = selector.choose(algo, rank, check=check)
    log = logging.getLogger("ckprof")
    for level, texts in ((logging.INFO, selector.notes), (logging.WARNING, selector.warnings)):
        for text in texts:
            log.log(level, text)
    best = choice.candidate
    return Plan(
        problem, best.instance, device, best.split_k, checked=choice.checked, source=choice.source
    )
