"""The check that a candidate passes before a plan is made of it."""

import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from ckprof.profiler.measure.worker import SetUpError, Worker, kept_worker
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.language import completed
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.choices import Account, Choice
from ckprof.profiler.select.measuring import measuring
from ckprof.profiler.select.profiling import Profiler
from ckprof.profiler.select.stand_ins import CHECK_ONLY, StandIns
from ckprof.profiler.select.store.records import Record, fields_of, problem_from
from ckprof.profiler.select.store.verdicts import Verdicts
from ckprof.registry.core.launch import ForeignLaunch
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CompileError, InputError, OutOfMemoryError, UnsupportedError


class TooLargeError(OutOfMemoryError):
    """Every problem that runs this candidate's binaries is too large for the device."""


@dataclass
class PlanCheck:
    """Decides whether a choice may be used. See `Selector` for `named`, `shrink` and `stream`."""

    problem: Problem
    device: DeviceInfo
    verdicts: Verdicts
    account: Account
    named: bool
    shrink: bool
    stream: int

    def has_passed(self, choice: Choice) -> bool:
        """Whether its binaries are known to have passed a check. This runs nothing."""
        with suppress(CompileError):  # Without a compiler there are no binaries.
            verdict = None if choice.checked else self._verdict(choice.candidate)
            return verdict.status == "ok" if verdict else choice.checked
        return False

    def checked(self, choice: Choice) -> Choice | None:
        """The choice, or None if its binaries fail. They are run only if no verdict is known."""
        problem, candidate = self.problem, choice.candidate
        if reason := self._late_refusal(candidate):
            self.account.rule_out(candidate, "unsupported", reason)
            return None
        verdict = self._verdict(candidate)
        if not (self._is_final(verdict) or choice.checked or problem.is_empty):
            problem, candidate = self._affordable(candidate)
            with measuring(self.problem, self.device, self.stream):
                # Another thread may have checked them in the meantime.
                if not self._is_final(verdict := self._verdict(candidate)):
                    passed = self._passes(problem, candidate)
                    return replace(choice, checked=problem is self.problem) if passed else None
        # A pass that this selection has just seen overrides every failure but a wrong answer.
        if not verdict or verdict.status == "ok" or (choice.checked and verdict.status != "wrong"):
            return replace(choice, checked=problem is self.problem)
        reason = f"in an earlier run: {verdict.reason}"
        self.account.rule_out(candidate, verdict.status, reason)
        self.account.notes.append(f"{verdict.uid} is passed over, since it failed {reason}")
        return None

    def _late_refusal(self, candidate: Candidate) -> str | None:
        """A foreign kernel may refuse the real problem, although it takes the checked ones."""
        try:
            with suppress(CompileError):  # The check reports that.
                for launch in candidate.plan.launches:
                    if isinstance(launch, ForeignLaunch):
                        completed(launch, build(compiler_for(self.device), launch))
        except UnsupportedError as error:
            return str(error)
        return None

    def _affordable(self, candidate: Candidate) -> tuple[Problem, Candidate]:
        """What to check. With `shrink`, the emulator may check another build of the same source."""
        if self.shrink and self.device.emulated:
            stand_ins = StandIns(self.problem, candidate, self.device)
            if small := stand_ins.for_source_only():
                self.account.notes.append(
                    f"{candidate.instance.uid} needs a check that is too large for the "
                    f"emulator, so only its source was checked: {small.describe()}"
                )
                return small, stand_ins.candidate_for(small)
        return self.problem, candidate

    def _binary_keys(self, candidate: Candidate) -> list[str]:
        return self.verdicts.toolchain.binary_keys(candidate.program)

    def _verdict(self, candidate: Candidate) -> Record | None:
        return self.verdicts.of(candidate.instance, candidate.split_k, self._binary_keys(candidate))

    def _is_final(self, verdict: Record | None) -> bool:
        """A named instance gets another try after a failure that the machine may have caused."""
        return verdict is not None and (verdict.status in ("ok", "wrong") or not self.named)

    def _passes(self, problem: Problem, candidate: Candidate) -> bool:
        account, uid = self.account, candidate.instance.uid
        try:
            verdict = _run_check(problem, candidate, self.device)
        except TooLargeError as error:
            account.rule_out(candidate, "unsupported", str(error))
            account.warnings.append(f"{uid} {error}")
            return False
        if verdict.status == "unsupported":
            account.rule_out(candidate, verdict.status, verdict.reason)
            return False
        self.verdicts.add(verdict, self._binary_keys(candidate))
        if verdict.status != "ok":
            checked = problem_from(verdict.op, verdict.checked_problem or verdict.problem)
            account.failures.append(account.rule_out(candidate, verdict.status, verdict.reason))
            account.warnings.append(
                f"{uid} failed its check on {checked.describe()}: {verdict.reason}"
            )
        return verdict.status == "ok"


def _run_check(problem: Problem, candidate: Candidate, device: DeviceInfo) -> Record:
    """Check the candidate's binaries on small problems, and return a record about `problem`.

    A worker process runs them, so that a crash or a hang does not harm the caller. That process
    needs a GPU context, which takes more memory than the check itself. If the card has no room for
    it, or admits only one process, the check runs in the caller's context, as the plan would.
    """
    stand_ins = StandIns(problem, candidate, device)
    is_foreign = any(isinstance(launch, ForeignLaunch) for launch in candidate.plan.launches)

    def judge(worker: Worker, problems: Sequence[Problem]) -> Record:
        records: list[Record] = []
        with Profiler(device, worker=worker) as profiler:
            profiler.journal.sink = records.append
            for small in problems:
                profiler.measure(small, [stand_ins.candidate_for(small)], CHECK_ONLY)
                # A foreign kernel may refuse once it is compiled. Our own can only lack memory.
                if records[-1].status == "unsupported" and not is_foreign:
                    raise OutOfMemoryError(records[-1].reason)
                if records[-1].status != "ok":
                    return _about(problem, small, records[-1])
        return _about(problem, problems[0], records[0])

    problems = stand_ins.problems()
    try:
        fallbacks = () if device.emulated else (SetUpError, OutOfMemoryError)
        with suppress(*fallbacks), kept_worker(device) as worker:
            return judge(worker, problems)
        _release_pytorch_cache()
        problems = stand_ins.problems(frugal=True)
        with closing(Worker(device, in_process=True)) as worker:
            return judge(worker, problems)
    except (OutOfMemoryError, InputError) as error:
        if stand_ins.fits(problems[0]):
            raise
        raise TooLargeError(
            f"cannot be checked: the smallest problem with its binaries is "
            f"{problems[0].describe()}, and {error}"
        ) from error


def _about(problem: Problem, checked: Problem, record: Record) -> Record:
    smaller = None if checked == problem else record.problem
    return record.model_copy(update={"problem": fields_of(problem), "checked_problem": smaller})


def _release_pytorch_cache() -> None:
    """On a full card, most of the unused memory lies in PyTorch's allocator."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
