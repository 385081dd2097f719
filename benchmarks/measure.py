"""Check and time each layer's winner beside the vendor's library, and print Markdown tables."""

import sys
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.layers import Layer, chosen_gpu, chosen_layers, common_parser, run
from benchmarks.search import account, peer_us
from benchmarks.winners import Winner, Winners
from ckprof.profiler.profiling import Options, Profiler
from ckprof.profiler.results import Report
from ckprof.registry.catalog import catalog
from ckprof.registry.conv.problem import ConvProblem
from ckprof.registry.errors import InputError
from ckprof.registry.gemm.problem import GemmProblem


def main() -> int:
    parser = common_parser(__doc__)
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the tables here too")
    arguments = parser.parse_args()
    layers = chosen_layers(arguments)
    device = chosen_gpu(arguments)
    winners = Winners(device.target, arguments.winners).read()
    if unsearched := [layer.name for layer in layers if layer.key not in winners]:
        raise InputError(
            f"no winner on {device.target} for {', '.join(unsearched)}; "
            "run python -m benchmarks.search first"
        )
    known = catalog()
    jobs = {
        layer: (
            layer.problem,
            [known.lookup(winners[layer.key].type_string)],
            Options(split_k=winners[layer.key].split_k, peer=True),
        )
        for layer in layers
    }
    reports: dict[Layer, Report] = {}
    with Profiler(device) as profiler:
        for job in jobs.values():
            profiler.compile_ahead(*job)
        # The vendor's library tunes itself on the host's clock too, and must find it quiet.
        profiler.wait_for_compiles()
        for layer, job in jobs.items():
            reports[layer] = profiler.profile(*job)
            print(account(layer, reports[layer], shown=1), file=sys.stderr, flush=True)
            if arguments.out:
                arguments.out.write_text(markdown(reports, winners))
    print(markdown(reports, winners), end="")
    return 0 if all(report.best for report in reports.values()) else 1


def speedup(report: Report) -> float | None:
    theirs_us, ours_us = peer_us(report), report.best and report.best.time_us
    return theirs_us / ours_us if theirs_us and ours_us else None


def set_aside(layer: Layer) -> str | None:
    """What a layer is called if means leave it out, because it would say little about the rest."""
    problem = layer.problem
    if isinstance(problem, ConvProblem) and problem.g * problem.c == 3:
        return "the stem"
    if isinstance(problem, GemmProblem) and problem.dtype.bits == 8:
        return str(problem.dtype)
    # The vendor's library is far from its best there, so the floor is the better yardstick.
    return "the odd size" if isinstance(problem, GemmProblem) and problem.n % 2 else None


def markdown(reports: Mapping[Layer, Report], winners: Mapping[str, Winner]) -> str:
    card = next(iter(reports.values())).device.name
    peers = (report.peer.name for report in reports.values() if report.peer and report.peer.timing)
    peer = next(peers, "the vendor's library")
    lines = [f"Measured on {card}, beside {peer}. Speed-up is its time over ours.", ""]
    lines += [
        "| Workload | Layers | Speed-up, geometric mean | Least | Most |",
        "|---|--:|--:|--:|--:|",
    ]
    groups = {
        workload: {layer: reports[layer] for layer in layers}
        for workload, layers in groupby(reports, lambda layer: layer.workload)
    }
    lines += [_mean_row(workload, group) for workload, group in groups.items()]
    correlations = [winners[layer.key].rank_correlation for layer in reports]
    if known := [value for value in correlations if value is not None]:
        lines += [
            "",
            f"In the search, the rank correlation of estimate against time had a median of "
            f"{median(known):.2f} over {len(known)} layers.",
        ]
    for workload, group in groups.items():
        lines += ["", f"### {workload}", "", *_layer_table(group, peer)]
    return "\n".join(lines) + "\n"


def _mean_row(workload: str, reports: Mapping[Layer, Report]) -> str:
    """A layer that lacks a time shows in the count, so it cannot drop out of the mean unseen."""
    wanted = [speedup(report) for layer, report in reports.items() if not set_aside(layer)]
    ratios = [ratio for ratio in wanted if ratio]
    aside = " and ".join(dict.fromkeys(filter(None, map(set_aside, reports))))
    name = workload + f", without {aside}" * bool(aside)
    count = f"{len(ratios)}" + f" of {len(wanted)}" * (len(ratios) < len(wanted))
    if not ratios:
        return f"| {name} | {count} | | | |"
    mean = geometric_mean(ratios)
    return f"| {name} | {count} | **{mean:.2f}** | {min(ratios):.2f} | {max(ratios):.2f} |"


def _layer_table(reports: Mapping[Layer, Report], peer: str) -> Iterator[str]:
    yield f"| Layer | Winner | Ours, us | Spread | {peer}, us | Speed-up | Share of the floor |"
    yield "|---|---|--:|--:|--:|--:|--:|"
    for layer, report in reports.items():
        result, theirs_us, ratio = report.results[0], peer_us(report), speedup(report)
        timing = result.timing
        stand_in = f" ({report.peer.name})" if report.peer and report.peer.name != peer else ""
        cells = (
            layer.name,
            result.instance.summary() + f", split-K {result.split_k}" * (result.split_k > 1),
            f"{timing.time_us:.1f}" if timing else result.status,
            f"{timing.spread:.1%}" if timing else "",
            f"{theirs_us:.1f}{stand_in}" if theirs_us else "none",
            f"{ratio:.2f}" if ratio else "",
            f"{report.floor_us / timing.time_us:.0%}" if timing else "",
        )
        yield f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    run(main)
