"""Each convolution layer's share of the floor, ours and the peer's, as an SVG dot plot."""

from collections.abc import Iterator, Sequence
from html import escape

from benchmarks.measurements import Measurement

_DIRECTIONS = {
    "grouped_conv_bwd_data": "Backward data",
    "grouped_conv_fwd": "Forward",
    "grouped_conv_bwd_weight": "Backward weight",
}
_LABELS, _PANEL, _GAP, _TOP, _ROW = 250, 200, 36, 76, 17
_OURS, _PEER, _GRID = "#0b62c4", "#d9730d", "#dddddd"


def floor_plot(measurements: Sequence[Measurement], card: str) -> str:
    """One row for each layer, under its workload's name, and one panel for each direction."""
    by_key = {one.layer: one for one in measurements}
    rows: dict[tuple[str, str | None], None] = {}
    for workload, op, name in (key.split("/", 2) for key in by_key):
        if op in _DIRECTIONS:
            rows |= {(workload, None): None, (workload, name): None}
    width, bottom = _LABELS + len(_DIRECTIONS) * (_PANEL + _GAP), _TOP + len(rows) * _ROW
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 26}" '
        f'width="{width}" font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(8, 20, f"The floor's time over the measured time, on {card}", 'font-size="14"'),
        _dot(14, 38, _OURS) + _text(24, 42, "ckprof"),
        _dot(80, 38, _PEER) + _text(90, 42, "the vendor's library"),
    ]
    lefts = {op: _LABELS + index * (_PANEL + _GAP) for index, op in enumerate(_DIRECTIONS)}
    for op, left in lefts.items():
        parts += _axes(left, bottom, _DIRECTIONS[op])
    for index, (workload, layer) in enumerate(rows):
        y = _TOP + index * _ROW + _ROW // 2
        if layer is None:
            parts.append(_text(8, y + 4, workload.removeprefix("conv_"), 'font-weight="bold"'))
            continue
        parts.append(_text(_LABELS - 10, y + 4, layer, 'text-anchor="end"'))
        for op, left in lefts.items():
            one = by_key.get(f"{workload}/{op}/{layer}")
            if one and one.time_us and one.peer_us:
                ours, theirs = (
                    left + _PANEL * one.floor_us / t for t in (one.time_us, one.peer_us)
                )
                link = _line(theirs, y, ours, y, "#999999")
                parts.append(link + _dot(theirs, y, _PEER) + _dot(ours, y, _OURS))
    return "\n".join([*parts, "</svg>\n"])


def _axes(left: int, bottom: int, title: str) -> Iterator[str]:
    yield _text(left + _PANEL / 2, _TOP - 8, title, 'text-anchor="middle" font-weight="bold"')
    for percent in range(0, 101, 25):
        x = left + _PANEL * percent / 100
        label = _text(x, bottom + 16, f"{percent}%", 'text-anchor="middle"')
        yield _line(x, _TOP, x, bottom, _GRID) + label


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<path d="M{x1:.1f} {y1:.0f}L{x2:.1f} {y2:.0f}" stroke="{colour}"/>'


def _dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.0f}" r="4" fill="{colour}"/>'
