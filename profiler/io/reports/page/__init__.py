"""The HTML report: one file that holds its data, style and scripts, and loads nothing."""

import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import UTC, datetime
from html import escape
from math import inf
from pathlib import Path
from string import Template

from ckprof.profiler.io.reports.paths import without_folders
from ckprof.profiler.io.reports.records import Record
from ckprof.profiler.io.reports.terminal import gist, plain
from ckprof.profiler.io.review.comparison import Change
from ckprof.profiler.io.review.outcomes import OURS, Outcome, Row
from ckprof.profiler.measure.results import FAILED, USABLE
from ckprof.registry.core.package import VERSION

PAGE_MARK = rb'<p>ckprof \S+, [-0-9: ]+ UTC</p>\s*</footer>\s*<script id="data"'
"""Tells a page that any version of ckprof wrote from other HTML."""

_FOLDER = Path(__file__).parent
_SCRIPTS = ("elements.js", "table.js", "charts.js", "columns.js", "page.js")


def page_of(
    outcomes: Sequence[Outcome],
    title: str,
    notes: Sequence[str] = (),
    changes: Sequence[Change] = (),
) -> str:
    """`changes` lead from a baseline to some of the outcomes.

    Users' text reaches the page as JSON, and the scripts put it only into text nodes.
    """
    style = _text("page.css")
    script = '"use strict";\n' + "\n".join(map(_text, _SCRIPTS))
    data = json.dumps(_data(outcomes, notes, changes), separators=(",", ":"))
    return Template(_text("page.html")).substitute(
        title=escape(plain(title)),
        made=f"ckprof {VERSION}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        policy=f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'",
        style=style,
        script=script,
        data=data.replace("<", "\\u003c"),
    )


def _text(name: str) -> str:
    return (_FOLDER / name).read_text("utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


class _Numbering(dict[Hashable, int]):
    """Type strings and reasons are long and recur, so rows refer to them by number."""

    def __missing__(self, key: Hashable) -> int:
        return self.setdefault(key, len(self))


def _data(outcomes: Sequence[Outcome], notes: Sequence[str], changes: Sequence[Change]) -> Record:
    instances, reasons = _Numbering(), _Numbering()
    devices: dict[tuple[bool, str, str], list[Record]] = defaultdict(list)
    baselines = {id(change.new): _baseline(change) for change in changes}
    for outcome in outcomes:
        rows = [
            [
                instances[row.uid, plain(row.summary), plain(row.name)],
                *(row.split_k, row.status, reasons[_shareable(gist(row.reason))]),
                *(_rounded(row.time_us), _rounded(row.spread), row.registers, row.spills),
                row.shared_bytes,
            ]
            for row in _ranked(outcome)
        ]
        layer = {**_layer(outcome), "baseline": baselines.get(id(outcome)), "rows": rows}
        other = "" if outcome.source == OURS else outcome.source
        devices[outcome.estimated, other, outcome.device].append(layer)
    ours_first = sorted(devices.items(), key=lambda item: (bool(item[0][1]), item[0][0]))
    return {
        "devices": [
            {
                "name": (plain(name) or "an unnamed device") + f" by {other}" * bool(other),
                "estimated": estimated,
                "isOurs": not other,
                "layers": layers,
            }
            for (estimated, other, name), layers in ours_first
        ],
        "instances": list(instances),
        "reasons": list(reasons),
        "usable": USABLE,
        "failed": FAILED,
        "notes": notes,
    }


def _ranked(outcome: Outcome) -> list[Row]:
    def place(row: Row) -> tuple[bool, bool, float, bool]:
        is_out = row.status not in USABLE
        return row is not outcome.best, is_out, row.time_us or inf, row.status not in FAILED

    return sorted(outcome.rows, key=place)


def _layer(outcome: Outcome) -> Record:
    problem, best = outcome.problem, outcome.best
    peer = min(outcome.peers, key=lambda row: row.time_us or inf, default=None)
    is_alike = peer and best and not outcome.estimated and peer.cold == best.cold
    return {
        "label": plain(outcome.label),
        "title": _shareable(outcome.title),
        "op": problem.op.replace("grouped_conv", "conv") if problem else "",
        "type": problem and problem.operand_type.name,
        "count": outcome.count,
        "time": _rounded(outcome.time_us),
        "cold": best and best.cold,
        "flop": outcome.flop,
        "bytes": problem and problem.bytes,
        "neededFlop": problem and problem.needed_flop,
        "neededBytes": problem and problem.needed_bytes,
        "peaks": outcome.peaks,
        "peer": {"name": plain(peer.name), "time": peer.time_us} if peer and is_alike else None,
    }


def _baseline(change: Change) -> Record | None:
    if not (change.old and change.old.time_us):
        return None
    return {
        "name": "the baseline" if change.old.source == OURS else change.old.source,
        "time": _rounded(change.old.time_us),
        "unlike": plain(change.reason or "") if change.verdict == "unlike" else None,
    }


def _shareable(text: str) -> str:
    return plain(without_folders(text) or "")


def _rounded(value: float | None) -> float | None:
    return float(f"{value:.6g}") if value else None
