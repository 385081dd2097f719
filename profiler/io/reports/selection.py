"""What `ckprof select` and `ckprof tune` print."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ckprof.profiler.io.reports.records import Record, device_record
from ckprof.profiler.io.reports.tables import (
    Column,
    figure,
    instance_columns,
    kib,
    print_table,
    problem_names,
    share,
    share_columns,
    shares_of,
    total_line,
)
from ckprof.profiler.io.reports.terminal import gist, say, say_reasons
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.choices import Choice
from ckprof.profiler.select.selection import Selector
from ckprof.registry.catalog.type_strings import parse_type_string
from ckprof.registry.core.cost import floor_us
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Problem
from ckprof.registry.reading import counted

if TYPE_CHECKING:
    from ckprof.profiler.select.fleet.jobs import Job

_MOST_PLACES = 10


class Explanation:
    """The whole ranking, the rejected candidates, and the answer to each `--why-not`."""

    def __init__(
        self, selector: Selector, places: list[Choice], rank: int, asked: Sequence[Instance[Any]]
    ) -> None:
        self._selector, self.places, self.rank = selector, places, rank
        placed = {choice.key for choice in places}
        supported = {uid for uid, _ in placed}
        # A ranked instance is not listed as rejected just because it refuses some split-K.
        self.rejected = [
            each
            for each in selector.rejected
            if (each.uid, each.split_k) not in placed
            and not (each.uid in supported and each.status == "unsupported")
        ]
        self.why_not = {instance.uid: self._why_not(instance) for instance in asked}

    def _why_not(self, instance: Instance[Any]) -> str:
        for place, choice in enumerate(self.places, start=1):
            if choice.candidate.instance == instance:
                fate = "is the choice" if place == self.rank else f"has rank {place}"
                return f"{fate}: {_evidence(choice)}"
        device = self._selector.device
        reasons = (gist(each.reason) for each in self.rejected if each.uid == instance.uid)
        refusal = next(reasons, None) or instance.refusal(self._selector.problem, device.target)
        return f"is out: {refusal or f'it is not on offer for {device.target}'}"


def _evidence(choice: Choice) -> str:
    estimate = f"estimated at {figure(choice.candidate.estimate_us)} us"
    if choice.time_us:
        return f"measured at {figure(choice.time_us)} us" + ", stored" * (choice.source == "store")
    if choice.source == "actor_critic" and choice.score is None:
        return f"not on the ranker's shortlist; {estimate}"
    if choice.source == "actor_critic":
        return f"the ranker predicts {choice.score:.0%} of its favourite's speed; {estimate}"
    if choice.source == "cost_model":
        return f"{estimate} by the cost model"
    return f"passed on the emulator, which measures no times; {estimate}"


def _subject(problem: Problem, device: DeviceInfo) -> Record:
    fields = problem.model_dump(mode="json")
    return {"op": problem.op, "problem": fields, "device": device_record(device)}


def _choice_record(choice: Choice) -> Record:
    candidate = choice.candidate
    return {
        "uid": candidate.instance.uid,
        "split_k": candidate.split_k,
        "source": choice.source,
        "time_us": choice.time_us,
        "estimate_us": candidate.estimate_us,
        "score": choice.score,
        "workspace_bytes": candidate.plan.workspace_bytes,
    }


def selection_record(selector: Selector, choice: Choice, why: Explanation | None) -> Record:
    record = {
        **_choice_record(choice),
        "type_string": choice.candidate.instance.type_string,
        "checked": selector.has_passed(choice),
        **_subject(selector.problem, selector.device),
        "notes": [*selector.warnings, *selector.notes],
    }
    if why:
        keys = ("uid", "split_k", "status", "reason")
        record["ranking"] = list(map(_choice_record, why.places))
        record["rejected"] = [{key: getattr(each, key) for key in keys} for each in why.rejected]
        record["why_not"] = why.why_not
    return record


def print_choice(selector: Selector, choice: Choice, why: Explanation | None) -> None:
    problem, candidate = selector.problem, choice.candidate
    say(f"{problem.op} on {selector.device.spec}: {problem.describe()}", "dim")
    split = f", split-K {candidate.split_k}" * (candidate.split_k > 1)
    say(f"{candidate.instance.uid}  {candidate.instance.summary()}{split}", "bold")
    say(f"From {choice.source}: {_evidence(choice)}.")
    if not why:
        return
    shown = [
        (place, each)
        for place, each in enumerate(why.places, start=1)
        if place <= _MOST_PLACES or place == why.rank
    ]
    choices, candidates = [each for _, each in shown], [each.candidate for _, each in shown]
    workspaces = [each.plan.workspace_bytes for each in candidates]
    say()
    columns = [
        Column("Rank", [str(place) for place, _ in shown]),
        *instance_columns([each.instance for each in candidates]),
        Column("Split\nK", [str(each.split_k) * (each.split_k > 1) for each in candidates]),
        Column("Source", [each.source for each in choices], numeric=False),
        Column("Time\nus", [figure(each.time_us) for each in choices]),
        Column("Score", [share(each.score, 1) for each in choices]),
        Column("Estimate\nus", [figure(each.estimate_us) for each in candidates]),
        Column("Workspace\nKiB", [kib(size or None) for size in workspaces]),
    ]
    print_table(columns, ["bold" * (place == why.rank) for place, _ in shown])
    if more := len(why.places) - len(shown):
        say(f"and {more} more, which --json lists", "dim")
    say_reasons("Out", (gist(each.reason) for each in why.rejected))
    for uid, answer in why.why_not.items():
        say(f"{uid} {answer}.")


def _best_us(job: "Job") -> float | None:
    return job.best.figure_us if job.best else None


def job_records(jobs: Sequence["Job"], device: DeviceInfo) -> list[Record]:
    shares = shares_of([job.count for job in jobs], list(map(_best_us, jobs)))
    return [_job_record(job, part, device) for job, part in zip(jobs, shares, strict=True)]


def _job_record(job: "Job", part: float | None, device: DeviceInfo) -> Record:
    best = job.best
    return {
        **_subject(job.problem, device),
        "label": job.label or None,
        "count": job.count,
        "share": part,
        "best": best and best.uid,
        "best_split_k": best and best.split_k,
        "time_us": best and best.time_us,
        "estimate_us": best and best.estimate_us,
        "checked_problem": best and (best.checked_problem or best.problem),
        "measured": job.measured,
        "known": job.known,
        "finished": job.finished,
    }


def print_jobs(jobs: Sequence["Job"], device: DeviceInfo) -> None:
    """Print each problem's winner, starting with the problems that take the most time."""
    jobs = sorted(jobs, key=lambda job: -job.count * (_best_us(job) or 0))
    counts, best_us = [job.count for job in jobs], list(map(_best_us, jobs))
    bests = [job.best for job in jobs]
    times = [best.time_us if best else None for best in bests]
    floors = [floor_us(job.problem, device.target) for job in jobs]
    names = [
        f"{best.uid[:8]} {parse_type_string(best.type_string).summary()}"
        + f", split-K {best.split_k}" * (best.split_k > 1)
        if best
        else "none"
        for best in bests
    ]
    problems = problem_names([(job.label, job.problem) for job in jobs])
    estimates = [best.estimate_us if best and device.emulated else None for best in bests]
    print_table(
        [
            *share_columns(counts, best_us),
            Column("Best", names, numeric=False),
            Column("Time\nus", list(map(figure, times))),
            Column("Of\nfloor", list(map(share, floors, times))),
            Column("Estimate\nus", list(map(figure, estimates))),
            Column("Done", ["" if job.finished else "no" for job in jobs], numeric=False),
            Column("Problem", problems, numeric=False, wraps=True),
        ]
    )
    say(total_line(counts, best_us, not device.emulated))
    measured, known = sum(job.measured for job in jobs), sum(job.known for job in jobs)
    say(f"Tried {counted(measured, 'candidate')}; the store had {known} already.")
    if device.emulated:
        smaller = sum(bool(best and best.checked_problem) for best in bests)
        say(
            "The emulator measures no times: each winner is the best estimate that passed"
            + f", {smaller} of them on a smaller problem" * bool(smaller)
            + "."
        )
