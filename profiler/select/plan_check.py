"""The check that a candidate passes before a plan is made of it."""

import sys
from collections.abc import Sequence
from contextlib import closing, suppress

from ckprof.profiler.measure.worker import SetUpError, Worker, kept_worker
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.profiling import Profiler
from ckprof.profiler.select.stand_ins import CHECK_ONLY, StandIns
from ckprof.profiler.select.store.records import Record, fields_of
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, OutOfMemoryError


class TooLargeError(OutOfMemoryError):
    """No problem that the device has room for runs this candidate's binaries. Another's may."""


def run_check(problem: Problem, candidate: Candidate, device: DeviceInfo) -> Record:
    """The verdict on the candidate's binaries, as a record of `problem`.

    A worker process runs them, so that a crash or a hang costs the caller nothing. That process
    needs a GPU context, which is larger than the check itself. If the card has no room for it, or
    admits only one process, the check runs in the caller's context, as the plan would.
    """
    stand_ins = StandIns(problem, candidate, device)

    def judge(worker: Worker, problems: Sequence[Problem]) -> Record:
        records: list[Record] = []
        with Profiler(device, worker=worker) as profiler:
            profiler.journal.sink = records.append
            for small in problems:
                profiler.measure(small, [stand_ins.candidate_for(small)], CHECK_ONLY)
                if records[-1].status == "unsupported":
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
