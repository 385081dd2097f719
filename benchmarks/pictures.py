"""Draw the manual's pictures of the run table and of the report. It needs no GPU."""

import argparse
import io
import json
import os
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from benchmarks.browser import chromium
from benchmarks.layers import all_layers, run
from benchmarks.measurements import Measurement
from benchmarks.records import Records
from benchmarks.report import DOCS
from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.reports import run_table
from ckprof.profiler.io.reports.page import page_of
from ckprof.profiler.io.review.files import read_outcomes
from ckprof.profiler.io.review.outcomes import Outcome, Row
from ckprof.profiler.measure.results import PeerResult, Report, Result, Timing
from ckprof.profiler.runtime.compilers.base import Resources
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.store.records import problem_from
from ckprof.registry.catalog.type_strings import parse_type_string
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import Target, target_named

_COLUMNS = 80
_WINDOW = {"width": 1280, "height": 920}
# Rich's own template loads a font from the web.
_SVG = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="700" role="img">
<style>
.{unique_id}-matrix {{ font: {char_height}px Menlo, Consolas, "DejaVu Sans Mono", monospace; }}
.{unique_id}-title {{ font: 18px sans-serif; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--table", type=Path, metavar="FILE", help="of `run --json`; its last problem is drawn"
    )
    parser.add_argument(
        "--report",
        nargs="+",
        metavar="FILE",
        help="of `run --json` or `store export`; by default the committed measurements",
    )
    parser.add_argument("--title", default="Convolutions of well-known models")
    parser.add_argument("--arch", default="sm_90a", help="whose committed measurements")
    parser.add_argument("--out", type=Path, default=DOCS.parent / "images", metavar="DIR")
    arguments = parser.parse_args()
    if arguments.table:
        record = json.loads(arguments.table.read_text().splitlines()[-1])
        (arguments.out / "table.svg").write_text(table_picture(record))
    target = target_named(arguments.arch)
    outcomes = read_outcomes(arguments.report)[0] if arguments.report else list(_committed(target))
    with chromium() as browser:
        page = browser.new_page(viewport=_WINDOW)
        page.set_content(page_of(outcomes, arguments.title))
        page.screenshot(path=arguments.out / "report.png")
    return 0


def _committed(target: Target) -> Iterator[Outcome]:
    measurements, card = Records(Measurement, target, None).read(), target.card
    for layer in all_layers():
        if layer.workload.startswith("conv") and (one := measurements.get(layer.key)):
            problem = layer.problem
            yield Outcome(
                problem,
                problem.describe(),
                [Row(one.winner, "ok", time_us=one.time_us)] * (one.status == "ok"),
                estimated=False,
                device=one.card,
                label=layer.name,
                flop=problem.flop,
                peers=[Row(one.peer, "ok", time_us=one.peer_us)] * bool(one.peer_us),
                peaks=(card.tflops(problem.operand_type), card.bandwidth_gbps),
            )


def table_picture(record: dict[str, Any]) -> str:
    """What `ckprof run` would have printed without `--json`."""
    if record["device"]["emulated"]:
        raise InputError("the picture is of a GPU's times, and this run was emulated")
    report = _report(record)
    os.environ.update(FORCE_COLOR="1", TERM="xterm", COLUMNS=str(_COLUMNS))
    with redirect_stdout(io.StringIO()) as printed:
        run_table.print_problem(Request(report.problem, record["op"], label=record["label"] or ""))
        run_table.print_device(report.device)
        run_table.print_report(report)
    screen = Console(file=io.StringIO(), record=True, width=_COLUMNS)
    screen.print(Text.from_ansi(printed.getvalue().rstrip()))
    return screen.export_svg(title="ckprof run", code_format=_SVG, unique_id="run")


def _report(record: dict[str, Any]) -> Report:
    def timing(of: dict[str, Any]) -> Timing | None:
        return Timing(of["time_us"], of["spread"], 0, of["cold"]) if of["time_us"] else None

    device, peer = record["device"], record["peer"]
    problem = problem_from(record["op"], record["problem"])
    results = tuple(
        Result(
            parse_type_string(each["type_string"]),
            timing=timing(each),
            resources=each["registers"] and Resources(each["registers"], spills=each["spills"]),
            **{key: each[key] for key in ("split_k", "status", "reason", "tied", "shared_bytes")},
        )
        for each in record["results"]
    )
    return Report(
        problem,
        DeviceInfo(device["spec"], device["name"], target_named(device["arch"]), 0),
        results,
        problem,
        record["floor_us"],
        record["empty_launch_us"],
        peer and PeerResult(peer["name"], timing(peer), peer["reason"]),
    )


if __name__ == "__main__":
    run(main)
