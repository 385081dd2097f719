"""Chooses the instance for a problem: from the store, by prediction, or by running them all."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import FAILED, Result
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import describe_or_warn
from ckprof.profiler.select.choices import Account, Choice
from ckprof.profiler.select.measuring import measuring
from ckprof.profiler.select.plan import Plan
from ckprof.profiler.select.plan_check import PlanCheck
from ckprof.profiler.select.prediction import Predictor
from ckprof.profiler.select.profiling import Profiler, Progress
from ckprof.profiler.select.proposals import Limits, Proposer
from ckprof.profiler.select.store.database import StoreError
from ckprof.profiler.select.store.history import History
from ckprof.profiler.select.store.verdicts import Verdicts
from ckprof.profiler.select.stored_ranking import StoredRanking
from ckprof.registry.catalog import Catalog
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, InputError, UnsupportedError
from ckprof.registry.reading import counted, unknown

ALGORITHMS = ("brute_force", "actor_critic")
_HIPTENSOR_NAMES = {"default": "brute_force", "default_patient": "brute_force"}

device_named = cache(describe_or_warn)
"""Describes each device once, so that the driver is asked and a fallback is logged only once."""


class CheckError(CkprofError):
    """Every instance that supports the problem failed its check."""


def algorithm_named(name: str | None) -> str | None:
    if name is None:
        return None
    word = str(name).lower().replace("-", "_").removeprefix("hiptensor_algo_")
    if (word := _HIPTENSOR_NAMES.get(word, word)) not in ALGORITHMS:
        raise InputError(unknown("algo", str(name), ALGORITHMS))
    return word


class Selector:
    """Ranks the candidates of one problem lazily, so that only the places asked for cost time.

    `named` means that the caller chose the instances, so a stored failure does not rule them out.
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
        progress: Progress | None = None,
        shrink: bool = False,
        known: Catalog | None = None,
        stream: int = 0,
    ) -> None:
        self.problem, self.device = problem, device
        self._instances = [each for each in instances if each.is_of_kind(problem)] or instances
        self._limits, self._named, self._progress = limits or Limits(), named, progress
        self._shrink, self._known, self._stream = shrink, known, stream
        self._account = account = Account()
        self.notes, self.warnings, self.failures = account.notes, account.warnings, account.failures
        try:
            self._history = History.read(problem, device, self._instances)
        except StoreError as error:
            self.warnings.append(f"choosing without stored results: {error}")
            self._history = History.empty(problem, device)
        self._proposer = Proposer(problem, device.target, self._limits)
        self._predictor = Predictor(problem, self._instances, device, account)
        verdicts = Verdicts(problem, device, self._history)
        self._check = PlanCheck(problem, device, verdicts, account, named, shrink, stream)
        self.has_passed = self._check.has_passed

    @property
    def rejected(self) -> list[Result]:
        """The candidates that are ruled out so far, each with its reason."""
        proposed = {(each.uid, each.split_k): each for each in self._proposer.rejected}
        return list((proposed | self._account.rejected).values())

    def choose(
        self, algo: str | None = None, rank: int = 1, *, check: bool = True
    ) -> tuple[list[Choice], Iterator[Choice]]:
        """Return the first `rank` places, of which the last is the answer, and the later ones.

        With `check`, the answer's binaries have passed a check, now or earlier.
        """
        if not isinstance(rank, int) or rank < 1:
            raise InputError(f"rank must be 1 or more; found {rank!r}")
        if (algo := algorithm_named(algo)) == "brute_force":
            ranking = self._measured(first_pass=self.device.emulated and rank == 1)
        else:
            ranking = self._predicted() if algo else self._stored_then_predicted()
        places = list(islice(ranking, min(rank - 1, 2**31)))
        answer = next(filter(None, map(self._check.checked, ranking)) if check else ranking, None)
        if answer is None:
            raise self._why_none(len(places), rank)
        return [*places, answer], ranking

    def _stored_then_predicted(self) -> Iterator[Choice]:
        stored = StoredRanking(
            self._history, self._predictor, self._proposer, self._account, self._named, self._known
        )
        return stored.merged_with(self._predicted())

    def _predicted(self) -> Iterator[Choice]:
        """The predicted ranking, without the candidates that failed in an earlier run."""
        for choice in self._predictor.choices(self._proposer):
            candidate = choice.candidate
            if failure := self._history.failure(candidate.instance, candidate.split_k):
                reason = f"in an earlier run: {failure.reason}"
                if not self._named:
                    self._account.rule_out(candidate, failure.status, reason)
                    continue
                self.warnings.append(f"{failure.uid} failed {reason}")
            yield choice

    def _measured(self, *, first_pass: bool) -> Iterator[Choice]:
        """Run every candidate. The emulator cannot time, so it ranks its passes by estimate."""
        problem, device = self.problem, self.device
        candidates = {each.key: each for each in self._proposer.everything(self._instances)}
        searched = self._limits == Limits() and not self._named
        options = Options(
            resources=False, first_pass=first_pass, searched=searched, shrink=self._shrink
        )
        with measuring(problem, device, self._stream), Profiler(device) as profiler:
            report = profiler.measure(problem, list(candidates.values()), options, self._progress)
        if not (is_whole := report.checked_problem == problem):
            self.notes.append(
                f"the emulator ran a smaller problem: {report.checked_problem.describe()}"
            )
        with suppress(StoreError):
            self._history = History.read(problem, device, self._instances)
            self._check.verdicts = Verdicts(problem, device, self._history)
        passed = []
        for result in report.results:
            if result.status == "ok":
                candidate = candidates[result.uid, result.split_k]
                passed.append(Choice(candidate, "brute_force", result.time_us, checked=is_whole))
            else:
                self._account.reject(result)
        self.failures += (result for result in report.results if result.status in FAILED)
        return iter(passed)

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
        # If the caller's limits ruled some out, those reasons are the most useful ones.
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
    check: bool = True,
    limits: Limits | None = None,
    rank: int = 1,
    stream: int = 0,
) -> Plan:
    """A plan for the best of `instances`, or for `instance` at its best split-K."""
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
