"""A report as plain data, for JSON and CSV."""

import csv
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from ckprof.profiler.io.reports.paths import without_folders
from ckprof.profiler.io.reports.terminal import plain
from ckprof.profiler.measure.results import Report, Result, Timing
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.registry.core.problem import Problem

Record = dict[str, Any]

_RESULT_COLUMNS = (
    "uid", "split_k", "status", "reason", "time_us", "spread", "cold", "tflops", "gbps",
    "estimate_us", "registers", "spills", "shared_bytes", "workspace_bytes", "type_string",
)  # fmt: skip
_FORMULA_STARTS = ("=", "+", "-", "@")
_INNER_FORMULA = re.compile(r"(?<=[;\t\n])(?= *[=+@-])")


def device_record(device: DeviceInfo) -> Record:
    return {
        "name": device.name,
        "arch": device.target.name,
        "compute_units": device.target.card.compute_units,
        "emulated": device.emulated,
        "spec": device.spec,
    }


def problem_record(problem: Problem, device: DeviceInfo) -> Record:
    """The record of a run that has no results."""
    return {
        "op": problem.op,
        "problem": problem.model_dump(mode="json"),
        "flop": problem.flop,
        "bytes": problem.bytes,
        "device": device_record(device),
        "results": [],
        "best": None,
        "best_split_k": None,
    }


def report_record(report: Report) -> Record:
    best, card = report.best, report.device.target.card
    peers = [
        {
            "name": peer.name,
            "reason": without_folders(peer.reason),
            **rates(peer.timing, report.problem),
        }
        for peer in report.peers
    ]
    return {
        **problem_record(report.problem, report.device),
        "results": [_result_record(result, report.problem) for result in report.results],
        "best": best and best.uid,
        "best_split_k": best and best.split_k,
        "checked_problem": report.checked_problem.model_dump(mode="json"),
        "floor_us": report.floor_us,
        "peak_tflops": card.tflops(report.problem.operand_type),
        "peak_gbps": card.bandwidth_gbps,
        "empty_launch_us": report.empty_launch_us,
        "peer": None,
        **dict(zip(("peer", "second_peer"), peers, strict=False)),
    }


def rates(timing: Timing | None, problem: Problem) -> Record:
    """Only a measured time has rates."""
    if timing is None:
        return dict.fromkeys(("time_us", "spread", "cold", "tflops", "gbps"))
    return {
        "time_us": timing.time_us,
        "spread": timing.spread,
        "cold": timing.cold,
        "tflops": problem.flop / timing.time_us / 1e6,
        "gbps": problem.bytes / timing.time_us / 1e3,
    }


def _result_record(result: Result, problem: Problem) -> Record:
    return {
        "uid": result.uid,
        "type_string": result.instance.type_string,
        "split_k": result.split_k,
        "status": result.status,
        "reason": without_folders(result.reason),
        **rates(result.timing, problem),
        "tied": result.tied,
        "estimate_us": result.estimate_us,
        "registers": result.resources and result.resources.registers,
        "spills": result.resources and result.resources.spills,
        "shared_bytes": result.shared_bytes,
        "workspace_bytes": result.workspace_bytes,
        "counts": result.counts and asdict(result.counts),
        "compile_key": result.compile_key,
        "compiler": result.compiler,
    }


class CsvWriter:
    """One row for each result of a record, under a single header."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        fields = dict.fromkeys(name for each in problems for name in type(each).model_fields)
        context = ("label", "count", "device", "arch", "emulated", "floor_us")
        columns = ("op", *fields, *context, *_RESULT_COLUMNS)
        self._writer = csv.DictWriter(
            sys.stdout, columns, extrasaction="ignore", lineterminator="\n"
        )
        self._writer.writeheader()

    def write(self, record: Mapping[str, Any]) -> None:
        device = record["device"]
        shared = {**record, **record["problem"], **device, "device": device["name"]}
        rows = list(record["results"])
        for peer in filter(None, map(record.get, ("peer", "second_peer"))):
            rows.append({**peer, "status": "peer", "type_string": peer["name"]})
        for row in rows or [{}]:
            self._writer.writerow({key: _cell(value) for key, value in (shared | row).items()})
        sys.stdout.flush()


def _cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from taking text for a formula, or a UID for a number."""
    if isinstance(value, list):
        return "x".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6g}"
    if not isinstance(value, str):
        return value
    is_live = value.lstrip().startswith(_FORMULA_STARTS) or value.replace("e", "", 1).isdecimal()
    # A spreadsheet that splits at semicolons or tabs would start a cell inside the text.
    return "'" * is_live + _INNER_FORMULA.sub("'", plain(value))
