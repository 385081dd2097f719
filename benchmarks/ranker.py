"""Fit the shipped rankers to the table of measurements, and judge them on the held-out networks."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import correlation, median

import numpy as np
from numpy.typing import ArrayLike

import ckprof
from benchmarks.layers import run
from benchmarks.networks import entries
from benchmarks.table import TABLE, UID_DIGITS, Row, read
from ckprof.profiler.select.learning.judging import Case, Shares, cases_of, single_instance_shares
from ckprof.profiler.select.learning.ranker import SHIPPED_MODELS
from ckprof.profiler.select.learning.samples import Sample
from ckprof.profiler.select.learning.training import fit
from ckprof.profiler.select.store.records import Hardware
from ckprof.registry.catalog import catalog


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, default=TABLE, metavar="FILE")
    parser.add_argument("--out", type=Path, default=SHIPPED_MODELS, metavar="DIR")
    arguments = parser.parse_args()
    hardware, rows = read(arguments.table)
    print(f"Share of the best speed on {hardware.name}: mean / 10th percentile / worst.\n")
    print("| Operation | Trained on | Unseen | `actor_critic` | Cost model | Single instance |")
    print("|---|--:|--:|--:|--:|--:|")
    totals: list[list[float]] = [[], [], []]
    trained, correlations = 0, []
    for op in sorted({row.op for row in rows}):
        seen, unseen = (cases_in(hardware, op, part) for part in split(rows))
        ranker = fit(seen)
        ranker.save(arguments.out)
        shares = (
            [case.share(ranker) for case in unseen],
            [case.share(None) for case in unseen],
            single_instance_shares(unseen, seen),
        )
        _print_row(f"`{op}`", len(seen), shares)
        trained += len(seen)
        correlations += [
            correlation(ranks([each.estimate_us for each in case.candidates]), ranks(case.times_us))
            for case in unseen
        ]
        for total, more in zip(totals, shares, strict=True):
            total += more
    _print_row("All", trained, totals)
    print(f"\nThe cost model's rank correlation has a median of {median(correlations):.2f}.")
    return 0


def ranks(values: ArrayLike) -> list[float]:
    """The ranks for Spearman's coefficient, in which equal values share their mean rank."""
    ordered = np.sort(values)
    return list((ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2)


def split(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """The rows for training, and the held-out rows."""
    held_out = {entry.network for entry in entries() if entry.held_out}
    return (
        [row for row in rows if row.network not in held_out],
        [row for row in rows if row.network in held_out and row.whole],
    )


def cases_in(hardware: Hardware, op: str, rows: Sequence[Row]) -> list[Case]:
    """Instances that are gone are left out."""
    by_uid = {each.uid[:UID_DIGITS]: each for each in catalog().instances(op, hardware.arch)}
    samples = []
    for row in (row for row in rows if row.op == op):
        times_us = {
            (by_uid[uid], split_k): time_us
            for uid in row.times_us.keys() & by_uid.keys()
            for split_k, time_us in row.times_us[uid].items()
        }
        samples.append(Sample(hardware, ckprof.parse(row.line)[0], row.network, times_us))
    return cases_of(samples)


def _print_row(name: str, trained: int, shares: Sequence[Sequence[float]]) -> None:
    def cell(figures: Iterable[float]) -> str:
        return " / ".join(f"{each:.1%}" for each in figures)

    cells = (cell(Shares.of(each)) if each else "" for each in shares)
    print(f"| {name} | {trained} | {len(shares[0])} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    run(main)
