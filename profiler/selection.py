"""Choosing the instance for a problem."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ckprof.profiler.devices.base import DeviceInfo
from ckprof.profiler.plan import Plan
from ckprof.profiler.profiling import Options, Profiler
from ckprof.profiler.results import FAILED, Report
from ckprof.registry.errors import CkprofError, InputError, UnsupportedError
from ckprof.registry.instance import Instance
from ckprof.registry.problem import Problem

ALGORITHMS = ("brute_force",)


class CheckError(CkprofError):
    """Every instance that supports the problem failed its check."""


def select(
    problem: Problem,
    instances: Sequence[Instance[Any]],
    device: DeviceInfo,
    *,
    algo: str | None = None,
    instance: Instance[Any] | None = None,
    check: bool = False,
) -> Plan:
    """A plan for the best of `instances`, or for `instance`, which is checked only on request.

    Brute force checks and times every candidate. The emulator cannot time, so there it takes the
    best-estimated candidate that passes.
    """
    if algo is not None and algo not in ALGORITHMS:
        raise InputError(f"unknown algo {algo!r}; choose from {', '.join(ALGORITHMS)}")
    if instance is None:
        options = Options(resources=False, first_pass=device.emulated)
    else:
        plan = Plan(problem, instance, device)
        if not check:
            return plan
        instances, options = [instance], Options(split_k=1, time=False, resources=False)
    with Profiler(device) as profiler:
        report = profiler.profile(problem, instances, options)
    if report.best is None:
        raise _why_none(report)
    return Plan(problem, report.best.instance, device, report.best.split_k, checked=True)


def _why_none(report: Report) -> CkprofError:
    for result in report.results:
        if result.status in FAILED:
            return CheckError(f"no instance passed; {result.uid}: {result.status}, {result.reason}")
    reasons = Counter(result.reason for result in report.results).most_common(3)
    return UnsupportedError(
        f"no instance supports {report.problem.describe()} on {report.device.spec}"
        + "".join(f"\n  {count} x {reason}" for reason, count in reasons)
    )
