"""A brief search for the problems of a model that have no stored winner yet."""

from collections.abc import Mapping
from itertools import chain, islice

from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.profiling import Profiler
from ckprof.profiler.select.store.database import Store, StoreError
from ckprof.profiler.select.store.records import Record
from ckprof.profiler.torch.models.effort import SPENT, Effort
from ckprof.profiler.torch.operators.kernels import selector_for
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError

_OPTIONS = Options(quick=True, searched=True, shrink=True, resources=False)


def _keep(record: Record) -> None:
    """A swap is decided from the store, so one that cannot be written is an error."""
    Store().add([record])


def search(
    device: DeviceInfo, labels: Mapping[Problem, str], top: int, effort: Effort
) -> dict[Problem, str]:
    """Check and time each problem's `top` candidates. Return a reason wherever none passes."""
    due: dict[Problem, list[Candidate]] = {}
    reasons: dict[Problem, str] = {}
    with Profiler(device) as profiler:
        profiler.journal.sink = _keep
        for problem in labels:
            try:
                # No check is needed here, because `measure` checks each candidate.
                [first], others = selector_for(problem, device).choose(check=False)
            except CkprofError as error:
                reasons[problem] = str(error)
                continue
            if first.source != "store":
                due[problem] = [each.candidate for each in islice(chain([first], others), top)]
                profiler.compile_candidates(problem, due[problem], _OPTIONS)
        for problem, candidates in effort.through("searching", list(due.items())):
            if effort.is_spent:
                reasons[problem] = SPENT
                continue
            profiler.journal.label = labels[problem]
            try:
                report = profiler.measure(problem, candidates, _OPTIONS)
            except StoreError:
                raise
            except CkprofError as error:
                reasons[problem] = str(error)
                continue
            if not report.best:
                failed = report.results[0]
                reasons[problem] = f"{failed.uid}: {failed.status}, {failed.reason}"
    return reasons
