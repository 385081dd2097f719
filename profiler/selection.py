"""Choosing the instance for a problem."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from ckprof.profiler.candidates import Candidate, shortlist
from ckprof.profiler.devices.base import DeviceInfo
from ckprof.profiler.devices.discovery import describe_or_warn
from ckprof.profiler.learning.ranker import Ranker, ranker_for
from ckprof.profiler.options import Options
from ckprof.profiler.proposals import Limits, Proposer
from ckprof.profiler.results import FAILED, Report, Result
from ckprof.profiler.store.database import StoreError
from ckprof.profiler.store.history import History
from ckprof.profiler.store.records import Hardware
from ckprof.registry.errors import CkprofError, InputError, UnsupportedError
from ckprof.registry.instance import Instance
from ckprof.registry.problem import Problem
from ckprof.registry.reading import counted, unknown

if TYPE_CHECKING:
    from ckprof.profiler.plan import Plan
    from ckprof.profiler.profiling import Progress

Source = Literal["store", "actor_critic", "cost_model", "brute_force"]
ALGORITHMS = ("brute_force", "actor_critic")
_HIPTENSOR_NAMES = {"default": "brute_force", "default_patient": "brute_force"}
# Two searches on one device would spoil each other's times.
_MEASURING = threading.Lock()

device_named = cache(describe_or_warn)
"""One object for each device, by which instances know that they have met its target."""


class CheckError(CkprofError):
    """Every instance that supports the problem failed its check."""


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
    """Whether it passed a check during this selection."""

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
    With `shrink`, the emulator checks a smaller problem of the same kind if this one is large.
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
    ) -> None:
        self.problem, self.device = problem, device
        self._instances = [each for each in instances if each.is_of_kind(problem)] or instances
        self._limits, self._named, self._progress = limits or Limits(), named, progress
        self._shrink, self.shrank = shrink, False
        self._proposer = Proposer(problem, device.target, self._limits)
        self._rejected: dict[tuple[str, int], Result] = {}
        self.notes: list[str] = []
        """How the choice came about."""
        self.warnings: list[str] = []
        """What stood in its way."""
        try:
            self.history = history or History.read(problem, device)
        except StoreError as error:
            self.warnings.append(f"choosing without stored results: {error}")
            self.history = History.empty(problem, device)

    @property
    def rejected(self) -> list[Result]:
        """What is out so far, each with its reason."""
        proposed = {(each.uid, each.split_k): each for each in self._proposer.rejected}
        return list((proposed | self._rejected).values())

    def choose(
        self, algo: str | None = None, rank: int = 1, *, check: bool = False
    ) -> tuple[list[Choice], Iterator[Choice]]:
        """The first `rank` places, of which the last is the answer, and those after them."""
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

    def _stored_then_predicted(self) -> Iterator[Choice]:
        seen = set()
        for choice in self._stored():
            seen.add(choice.key)
            yield choice
        yield from (choice for choice in self._predicted() if choice.key not in seen)

    def _stored(self) -> Iterator[Choice]:
        history = self.history
        if history.other_compilers and not history.last_search:
            self.notes.append("the stored results are stale: they are from another compiler")
        if not (contenders := history.contenders()):
            return
        if not (history.last_search or self._named):
            self.notes.append("only named instances were run, so the store holds no winner")
            return
        offered = {each.uid: each for each in self._instances}
        for place, record in enumerate(contenders):
            instance = offered.get(record.uid)
            if instance is None:
                why = None if self._named else "is not on offer"
            elif isinstance(found := self._proposer.candidate(instance, record.split_k), Result):
                why = found.reason
            elif (verdict := history.verdict(instance, record.split_k)) and history.ranks(verdict):
                yield Choice(found, "store", verdict.time_us)
                continue
            elif record.run == history.last_search or not place:
                # It may still be the best, so those that it beat cannot claim to be.
                self.notes.append(f"the stored result of {record.uid} is stale: its kernel changed")
                if record.run == history.last_search:
                    return
                continue
            if why and not place:
                self.notes.append(f"the stored winner {record.uid} {why}")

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
        """The ranker's shortlist, or the best estimate. Others are built if more are asked for."""
        ranker, proposer, instances = self._ranker, self._proposer, self._instances
        leading = ranker.propose(proposer, instances) if ranker else proposer.favourite(instances)
        first = self.ranked(leading)
        yield from first
        seen = {choice.key for choice in first}
        others = self.ranked(proposer.propose(instances) or self._all_candidates())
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
        for result in self._run(list(candidates.values()), options).results:
            if result.status == "ok":
                candidate = candidates[result.uid, result.split_k]
                passed.append(Choice(candidate, "brute_force", result.time_us, checked=True))
            else:
                self._reject(result)
        return iter(passed)

    def _checked(self, choice: Choice) -> Choice | None:
        candidate = choice.candidate
        if not (choice.checked or self.history.has_passed(candidate.instance, candidate.split_k)):
            [result] = self._run([candidate], Options(time=False, resources=False)).results
            if result.status != "ok":
                self._reject(result)
                self.warnings.append(f"{result.uid} failed its check: {result.reason}")
                return None
        return replace(choice, checked=True)

    def _run(self, candidates: Sequence[Candidate], options: Options) -> Report:
        from ckprof.profiler.profiling import Profiler

        options = replace(options, shrink=self._shrink)
        with _MEASURING, Profiler(self.device) as profiler:
            report = profiler.measure(self.problem, candidates, options, self._progress)
        if report.checked_problem != self.problem:
            self.shrank = True
            self.notes.append(
                f"the emulator ran a smaller problem: {report.checked_problem.describe()}"
            )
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


def select(
    problem: Problem,
    instances: Sequence[Instance[Any]],
    device: DeviceInfo,
    *,
    algo: str | None = None,
    instance: Instance[Any] | None = None,
    check: bool = False,
    limits: Limits | None = None,
    rank: int = 1,
) -> "Plan":
    """A plan for the best of `instances`, or for `instance` at its best split-K."""
    from ckprof.profiler.plan import Plan

    offered = instances if instance is None else [instance]
    selector = Selector(problem, offered, device, limits, named=instance is not None)
    [*_, choice], _ = selector.choose(algo, rank, check=check)
    log = logging.getLogger("ckprof")
    for level, texts in ((logging.INFO, selector.notes), (logging.WARNING, selector.warnings)):
        for text in texts:
            log.log(level, text)
    best = choice.candidate
    return Plan(
        problem, best.instance, device, best.split_k, checked=choice.checked, source=choice.source
    )
