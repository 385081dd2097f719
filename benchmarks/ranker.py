"""Gather the table of measurements behind the shipped rankers, or rebuild them from it."""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, pairwise
from math import inf
from pathlib import Path
from typing import Any

from benchmarks.layers import chosen_gpu, run
from benchmarks.networks import entries
from benchmarks.search import shard
from ckprof.profiler.candidates import Candidate, shortlist
from ckprof.profiler.learning.ranker import SHIPPED_MODELS
from ckprof.profiler.learning.samples import Sample
from ckprof.profiler.learning.training import require_lightgbm, train
from ckprof.profiler.profiling import Options, Profiler
from ckprof.profiler.reports.training import print_outcome
from ckprof.profiler.results import FAILED, Report
from ckprof.profiler.store.records import Hardware, problem_from, problem_key
from ckprof.registry.catalog import catalog
from ckprof.registry.errors import InputError, OutOfMemoryError
from ckprof.registry.instance import Instance
from ckprof.registry.operation import operation_named
from ckprof.registry.problem import Problem

TABLE = Path(__file__).with_name("ranker_table.jsonl")
_UID_DIGITS = 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("gather", "fit"))
    parser.add_argument("--table", type=Path, default=TABLE, metavar="FILE")
    parser.add_argument("--op", nargs="+", default=[], help="only these operations")
    gathering = parser.add_argument_group("gather, which skips the problems that the table has")
    gathering.add_argument("--device", help="a GPU; by default the first")
    gathering.add_argument("--shard", default="1/1", metavar="I/N", help="every Nth layer")
    gathering.add_argument("--budget", type=float, default=inf, metavar="SECONDS")
    gathering.add_argument(
        "--prune", action="store_true", help="skip the values of split-K that a search skips"
    )
    fitting = parser.add_argument_group("fit, which needs no GPU")
    fitting.add_argument("--out", type=Path, default=SHIPPED_MODELS, metavar="DIR")
    arguments = parser.parse_args()
    arguments.op = [operation_named(name).name for name in arguments.op]
    return gather(arguments) if arguments.action == "gather" else fit(arguments)


def gather(arguments: argparse.Namespace) -> int:
    started, device, known = time.monotonic(), chosen_gpu(arguments), catalog()
    hardware, options = (
        Hardware.of(device),
        Options(prune=arguments.prune, quick=True, searched=True),
    )
    done = {
        problem_key(row["op"], row["problem"])
        for row in rows_of(arguments.table)
        if Hardware(**row["hardware"]).name == hardware.name
    }
    layers = [each for each in entries() if each.problems[0].op in arguments.op or not arguments.op]
    due = {
        problem: layer.network
        for layer in layers[shard(arguments.shard)]
        for problem in layer.problems
        if problem_key(problem.op, _fields(problem)) not in done
    }
    print(f"{device.name}: {len(due)} problems to measure", flush=True)
    failures = 0
    with Profiler(device) as profiler:

        def compiling() -> Iterator[tuple[Problem, list[Candidate]]]:
            for problem in due:
                offered = known.instances(problem.op, device.target, problem.dtype.name)
                candidates, _ = shortlist(problem, offered, device.target, options)
                profiler.compile_candidates(problem, candidates, options)
                yield problem, candidates

        for problem, candidates in _ahead(compiling(), 6):
            if time.monotonic() - started > arguments.budget:
                break
            profiler.journal.label = f"{due[problem]}:"
            try:
                report = profiler.measure(problem, candidates, options)
            except OutOfMemoryError as error:
                print(f"{problem.describe()}: {error}")
                continue
            failed = [each for each in report.results if each.status in FAILED]
            failures += len(failed)
            append(arguments.table, row_of(report, due[problem], pruned=arguments.prune))
            print(
                f"[{time.monotonic() - started:.0f} s] {due[problem]}, {problem.op}: "
                f"{len(candidates)} candidates",
                *(f"\n  {each.uid} {each.status} on {problem.describe()}" for each in failed[:3]),
                flush=True,
            )
    return 1 if failures else 0


def _ahead(items: Iterator[Any], count: int) -> Iterator[Any]:
    """The same items, each handed out only once `count` more have been made."""
    for _ in range(count):
        items = (item for item, _ in pairwise(chain(items, [None])))
    return items


def _fields(problem: Problem) -> dict[str, Any]:
    return problem.model_dump(mode="json")


def row_of(report: Report, network: str, *, pruned: bool) -> dict[str, Any]:
    times: dict[str, dict[int, float]] = defaultdict(dict)
    for result in report.results:
        if result.status == "ok" and result.time_us:
            times[result.uid[:_UID_DIGITS]][result.split_k] = float(f"{result.time_us:.4g}")
    return {
        "network": network,
        "op": report.problem.op,
        "problem": _fields(report.problem),
        "hardware": Hardware.of(report.device).model_dump(mode="json"),
        "pruned": pruned,
        "times_us": times,
    }


def append(table: Path, row: dict[str, Any]) -> None:
    """In one write, so that shards may share the file. A line that a kill cut is closed first."""
    with table.open("ab+", buffering=0) as file:
        file.seek(max(file.tell() - 1, 0))
        opening = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(opening + json.dumps(row, separators=(",", ":")).encode() + b"\n")


def rows_of(table: Path) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(table.read_text().splitlines() if table.exists() else (), 1):
        try:
            yield json.loads(line)
        except ValueError:
            print(f"{table}, line {number}: skipped, as it is not whole")


def fit(arguments: argparse.Namespace) -> int:
    require_lightgbm()
    groups: dict[tuple[str, str], list[dict[str, Any]]] = defaultdict(list)
    for row in rows_of(arguments.table):
        if row["op"] in arguments.op or not arguments.op:
            groups[Hardware(**row["hardware"]).name, row["op"]].append(row)
    if not groups:
        raise InputError(f"{arguments.table} holds nothing to fit; gather it on a GPU first")
    all_saved = True
    for (_, op), rows in sorted(groups.items()):
        offered = {each.uid[:_UID_DIGITS]: each for each in catalog().instances(op)}
        gone = {uid for row in rows for uid in row["times_us"]} - offered.keys()
        pruned = sum(row["pruned"] for row in rows)
        print(
            f"\n{op}: {len(rows)} problems, {pruned} of them pruned; {len(gone)} instances are gone"
        )
        try:
            outcome = train([sample_of(row, offered) for row in rows])
        except InputError as error:
            print(error)
            all_saved = False
            continue
        print_outcome(outcome, outcome.ranker.save(arguments.out) if outcome.helps else None)
        all_saved &= outcome.helps
    return 0 if all_saved else 1


def sample_of(row: dict[str, Any], offered: dict[str, Instance[Any]]) -> Sample:
    times_us = {
        (offered[uid], int(split_k)): time_us
        for uid in row["times_us"].keys() & offered.keys()
        for split_k, time_us in row["times_us"][uid].items()
    }
    problem = problem_from(row["op"], row["problem"])
    return Sample(Hardware(**row["hardware"]), problem, row["network"], times_us)


if __name__ == "__main__":
    run(main)
