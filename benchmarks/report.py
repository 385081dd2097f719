"""Write the tables and the plot of the docs from the committed measurements. It needs no GPU."""

import argparse
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean

from benchmarks.layers import all_layers, run
from benchmarks.measurements import Measurement
from benchmarks.plot import floor_plot
from benchmarks.records import Records
from ckprof.registry.hardware.targets import target_named

DOCS = Path(__file__).parents[1] / "docs" / "reference"
PAGE, PLOT = "results.md", "floor.svg"
# Its rows restrict the kernels on purpose, to compare them, so a mean would say nothing.
_COMPARISONS = "gemm_variants/"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="sm_90a", help="whose measurements")
    target = target_named(parser.parse_args().arch)
    write_report(in_file_order(Records(Measurement, target, None).read()), DOCS)
    return 0


def in_file_order(measurements: Mapping[str, Measurement]) -> list[Measurement]:
    return [measurements[layer.key] for layer in all_layers() if layer.key in measurements]


def write_report(measurements: Sequence[Measurement], folder: Path) -> None:
    cards = " and ".join(dict.fromkeys(one.card for one in measurements))
    lines = [
        "# Results",
        "",
        f"Measured on {cards}. `python -m benchmarks.measure` writes this page.",
        "A speed-up is the peer's time divided by ours. [Performance](performance.md) explains how",
        "to read these tables.",
        "",
        *summary(measurements),
    ]
    lines += ["", f"![Each convolution layer's share of the floor, ours and the peer's]({PLOT})"]
    for name, group in _by_peer(measurements):
        lines += ["", f"## {name}", "", *_layer_table(group)]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / PAGE).write_text("\n".join(lines) + "\n")
    (folder / PLOT).write_text(floor_plot(measurements, cards))


def summary(measurements: Sequence[Measurement]) -> Iterator[str]:
    """A layer that lacks a time shows in the count, so it cannot drop out of the mean unseen."""
    yield "| Workload | Peer | Layers | Speed-up, geometric mean | Least | Most |"
    yield "|---|---|--:|--:|--:|--:|"
    averaged = [one for one in measurements if not one.layer.startswith(_COMPARISONS)]
    for name, group in _by_peer(averaged):
        wanted = [one.speedup for one in group if not one.set_aside]
        ratios = [ratio for ratio in wanted if ratio]
        aside = " and ".join(dict.fromkeys(one.set_aside for one in group if one.set_aside))
        count = f"{len(ratios)}" + f" of {len(wanted)}" * (len(ratios) < len(wanted))
        figures = ("",) * 3
        if ratios:
            figures = (
                f"**{geometric_mean(ratios):.2f}**",
                f"{min(ratios):.2f}",
                f"{max(ratios):.2f}",
            )
        yield _row(name + f", without {aside}" * bool(aside), _usual_peer(group), count, *figures)


def _groups(measurements: Sequence[Measurement]) -> dict[str, list[Measurement]]:
    names = sorted({one.group for one in measurements})
    return {name: [one for one in measurements if one.group == name] for name in names}


def _by_peer(measurements: Sequence[Measurement]) -> Iterator[tuple[str, list[Measurement]]]:
    """A group with two peers comes twice."""
    for name, group in _groups(measurements).items():
        yield name, group
        if any(one.second_peer for one in group):
            yield f"{name}, second peer", [one.beside_second_peer for one in group]


def _usual_peer(group: Sequence[Measurement]) -> str:
    return Counter(one.peer for one in group).most_common(1)[0][0]


def _layer_table(group: Sequence[Measurement]) -> Iterator[str]:
    peer = _usual_peer(group)
    yield _row("Layer", "Winner", "Ours, µs", "Spread", f"{peer}, µs", "Speed-up", "Of the floor")
    yield "|---|---|--:|--:|--:|--:|--:|"
    for one in group:
        yield _row(
            one.name,
            one.winner,
            f"{one.time_us:.1f}" if one.time_us else one.status,
            f"{one.spread:.1%}" if one.time_us else "",
            f"{one.peer_us:.1f}" + f" ({one.peer})" * (one.peer != peer) if one.peer_us else "none",
            f"{one.speedup:.2f}" if one.speedup else "",
            f"{one.floor_us / one.time_us:.0%}" if one.time_us else "",
        )


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    run(main)
