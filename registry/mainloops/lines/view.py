"""A tensor as a set of lines, for `kernels/tile/line_view.hpp`."""

from collections.abc import Callable, Sequence
from math import gcd
from typing import NamedTuple, Self

from ckprof.registry.core.launch import Config, Launch, Runtime
from ckprof.registry.parts.modes import Mode, Run, axis_config, runs_of, size_of, widest_along

SIDES = ("data", "result", "channel")
_REFERENCE_THREADS, _MOST_REFERENCE_BLOCKS = 256, 2**16


def mode(extent: int, data: int, result: int = 0, channel: int = 0) -> Mode:
    """A mode with its stride in the large tensors, and in the two kinds of small ones.

    `result` indexes what lines are reduced to, such as means. `channel` indexes parameters.
    """
    return Mode(extent, {"data": data, "result": result, "channel": channel})


class LineView(NamedTuple):
    """The modes that number the lines, and those along a line. Both are listed fastest first."""

    kept: tuple[Mode, ...]
    reduced: tuple[Mode, ...]

    @classmethod
    def of(
        cls, modes: Sequence[Mode], keeps: Callable[[Mode], object], *, in_order: bool = False
    ) -> Self:
        """Modes are sorted as they lie in memory. `in_order` leaves the reduced ones as given."""
        given = [each for each in modes if each.extent != 1]
        ordered = sorted(given, key=lambda each: each.strides["data"])
        reduced = (each for each in (given if in_order else ordered) if not keeps(each))
        return cls(tuple(filter(keeps, ordered)), tuple(reduced))

    @classmethod
    def by(cls, modes: Sequence[Mode], side: str, *, in_order: bool = False) -> Self:
        """One line for each index of a small tensor."""
        return cls.of(modes, lambda each: each.strides[side], in_order=in_order)

    @property
    def lines(self) -> int:
        return size_of(self.kept)

    @property
    def length(self) -> int:
        return size_of(self.reduced)

    @property
    def columns(self) -> bool:
        """Whether neighbouring lines lie closer in memory than neighbouring positions."""
        if not (self.kept and self.reduced):
            return bool(self.kept)
        return self.kept[0].strides["data"] < self.reduced[0].strides["data"]

    @property
    def runs(self) -> list[Run]:
        """The large tensors' runs in the direction in which vectors lie."""
        return runs_of(self.kept if self.columns else self.reduced, "data")

    @property
    def is_contiguous(self) -> bool:
        """Whether each line is one run of memory."""
        return [run.stride for run in runs_of(self.reduced, "data")] == [1]

    def widest_vector(self, most: int) -> int:
        if self.columns:
            return widest_along(self.runs, runs_of(self.reduced, "data"), most)
        for side in ("data", *filter(self.varies, SIDES[1:])):
            first, *rest = runs_of(self.reduced, side)
            if first.stride == 1 or side == "data":
                most = widest_along([first, *rest], runs_of(self.kept, side), most)
            else:  # A vector must stay on one element of a small tensor.
                most = widest_along([Run(first.extent, 1)], (), 1 if first.stride else most)
        return most

    def varies(self, side: str) -> bool:
        """Whether a tensor's index changes along a line."""
        return any(each.strides[side] for each in self.reduced)

    def folded(self, unit: int) -> "LineView":
        """Views several packed rows as one, so that its columns are a multiple of `unit`.

        Each result then has several lines, which only a merge can combine.
        """
        if not (self.columns and self.reduced and self.length):
            return self
        (rows, *others), (width, stride) = self.reduced, self.runs[0]
        if (stride, rows.strides["data"]) != (1, width):
            return self
        count = gcd(rows.extent, unit // gcd(width, unit))
        if count in (1, rows.extent):
            return self
        inner = [each for each in self.kept if each.strides["data"] < width]
        fewer = Mode(rows.extent // count, {side: count * it for side, it in rows.strides.items()})
        kept = *inner, Mode(count, rows.strides), *self.kept[len(inner) :]
        return LineView(kept, (fewer, *others))

    def slices(self, count: int, side: str) -> "LineView":
        """Views `count` packed totals of each line, as one line for each index of `side`."""
        modes, stride = [], 1
        for each in self.kept:
            modes.append(Mode(each.extent, {**each.strides, "data": stride}))
            stride *= each.extent
        kept, reduced = LineView.by(modes, side)
        return LineView(kept, (*reduced, mode(count, stride)))

    def config(self, offset_bits: int, *, columns: bool) -> Config:
        def axis(modes: Sequence[Mode], side: str) -> Config | None:
            if not any(each.strides[side] for each in modes):
                return None
            return axis_config(runs_of(modes, side), index_bits=offset_bits)

        sides = {
            side: {
                "line": axis(self.kept, side),
                "position": axis(self.reduced, side),
                "runs_along": not columns and runs_of(self.reduced, side)[0].stride == 1,
            }
            for side in SIDES
        }
        sizes = {
            name: Runtime(size, "int32" if offset_bits == 32 else "int64")
            for name, size in (("lines", self.lines), ("length", self.length))
        }
        return {**sides, **sizes, "contiguous": self.is_contiguous or self.length <= 1}

    def reference_launch(self, header: str, entry: str, members: Config) -> Launch:
        """A launch of a kernel that is built on `kernels/tile/line_reference.hpp`."""

        def listed(modes: Sequence[Mode]) -> tuple[Config, ...]:
            return tuple(
                {
                    name: Runtime(value, "int64")
                    for name, value in (("extent", each.extent), *each.strides.items())
                }
                for each in modes or [mode(1, 0)]
            )

        config = {
            **members,
            "kept": listed(self.kept),
            "reduced": listed(self.reduced),
            "lines": Runtime(self.lines, "int64"),
            "length": Runtime(self.length, "int64"),
        }
        blocks = min(max(self.lines, 1), _MOST_REFERENCE_BLOCKS)
        return Launch(header, entry, config, blocks, _REFERENCE_THREADS, 8 * _REFERENCE_THREADS)
