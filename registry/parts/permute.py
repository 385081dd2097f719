"""The launch of `kernels/tile/permute.hpp`, which copies a tensor into another order of modes."""

from collections.abc import Sequence
from math import gcd
from typing import Literal, NamedTuple, Self

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Buffer, Config, Runtime, Symbol, Work
from ckprof.registry.core.planning import LaunchPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.modes import Mode, axis_config, by_stride, runs_of, size_of, widest_along
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector

_THREADS, _VECTORS_PER_THREAD = 256, 4
_MOST_BLOCKS = (2**32 - 1) // _THREADS
# Runs of this length fill whole sectors in both tensors, and need no tile.
_LONG_RUN_BYTES = 64
_SIDES = ("source", "target")


class Permutation(NamedTuple):
    """Turns [matrices, rows, columns, run] into [matrices, columns, rows, run].

    Modes are listed fastest first, and have a stride in `source` and in `target`. Without rows,
    both tensors run along the columns. If there are several matrices, they are packed.
    """

    rows: Sequence[Mode]
    columns: Sequence[Mode]
    run: int = 1
    matrices: int = 1

    @classmethod
    def transposing(cls, matrices: int, rows: int, columns: int, run: int) -> Self:
        """The transposition of packed matrices."""
        row = Mode(rows, {"source": columns * run, "target": run})
        column = Mode(columns, {"source": run, "target": rows * run})
        return cls([row], [column], run, matrices)

    @classmethod
    def of(cls, modes: Sequence[Mode]) -> Self:
        """Deal any modes out to rows and columns, so that the matrix is about square."""
        orders = by_stride(modes, "target"), by_stride(modes, "source")
        if not modes or orders[0][0] is orders[1][0]:
            return cls([], orders[0])
        sides: tuple[list[Mode], list[Mode]] = [], []
        taken: set[int] = set()
        for _ in modes:
            shorter = min((0, 1), key=lambda side: size_of(sides[side]))
            mode = next(mode for mode in orders[shorter] if id(mode) not in taken)
            taken.add(id(mode))
            sides[shorter].append(mode)
        return cls(*sides)

    @classmethod
    def coalescing(cls, modes: Sequence[Mode], dtype: DType) -> Self:
        """Each side gets the modes that continue it in its own tensor, while they are free.

        Unlike `of`, this keeps the accesses of both tensors together if a fastest mode is short.
        """
        ordered, run = _joined(by_stride(modes, "target")), 1
        if ordered and all(ordered[0].strides[side] == 1 for side in _SIDES):
            if len(ordered) == 1 or ordered[0].extent * dtype.bytes >= _LONG_RUN_BYTES:
                return cls([], ordered)
            run = ordered.pop(0).extent
        orders = [ordered, list(by_stride(ordered, "source"))]
        if not ordered or orders[0][0] is orders[1][0]:
            return cls([], ordered, run)
        sides: tuple[list[Mode], list[Mode]] = [], []
        free = {id(mode) for mode in ordered}
        while unfinished := [it for it in (0, 1) if orders[it] and id(orders[it][0]) in free]:
            shorter = min(unfinished, key=lambda side: size_of(sides[side]))
            sides[shorter].append(orders[shorter].pop(0))
            free.remove(id(sides[shorter][-1]))
        # The other modes fill the tiles of the shorter side, unless its runs are too short.
        short, long = sorted(sides, key=size_of)
        is_enough = size_of(short) * run * dtype.bytes >= _LONG_RUN_BYTES
        (short if is_enough else long).extend(mode for mode in ordered if id(mode) in free)
        return cls(*sides, run)

    def axes(self, side: str, *, tiled: bool) -> dict[str, Sequence[Mode]]:
        """The modes `along` the lines of the source or the target, and those `across` them."""
        run = [Mode(self.run, dict.fromkeys(_SIDES, 1))] * (self.run > 1)
        if not tiled:
            return {"along": [*run, *self.rows, *self.columns], "across": []}
        along, across = (self.columns, self.rows) if side == "source" else (self.rows, self.columns)
        return {"along": [*run, *along], "across": across}

    def widest(self, side: str, dtype: DType, *, tiled: bool) -> int:
        """The most elements that one access to the source or the target can take."""
        along, across = (runs_of(modes, side) for modes in self.axes(side, tiled=tiled).values())
        return widest_along(along, across, widest_vector(dtype))


def permute_launch(
    permutation: Permutation,
    source: Buffer,
    target: Buffer,
    huge: Permutation | None = None,
    *,
    block_bytes: int = 0,
    elementwise: Config | None = None,
) -> LaunchPlan:
    """Plan the copy. Sizes are passed at launch; only their alignment is compiled in.

    By default tiles are square and indices have 32 bits. `huge` is the same permutation for a huge,
    odd batch. It then decides all that is compiled, so that one binary serves every batch: indices
    have 64 bits, and tiles are fitted to the sides that the batch does not lengthen.

    `block_bytes` asks for fitted tiles of about that size. `elementwise` converts each element; see
    `transformed` in the kernel.
    """
    like, run = huge or permutation, permutation.run
    dtype = max(source.dtype, target.dtype, key=lambda each: each.bytes)
    rows, columns = size_of(permutation.rows), size_of(permutation.columns)
    size = permutation.matrices * rows * columns * run
    refuse_unless(huge is not None or size <= 2**30, "would copy more than 2^30 elements")
    index: Literal["int32", "int64"] = "int64" if huge else "int32"
    tiled = bool(like.rows) and run * dtype.bytes < _LONG_RUN_BYTES

    vectors = {side: like.widest(side, dtype, tiled=tiled) for side in _SIDES}
    if tiled:
        edge = 64 if dtype.bytes <= 4 else 32
        tile_rows = tile_columns = edge
        if huge or block_bytes:
            tile_rows, tile_columns = _fitted_tile(like, block_bytes // dtype.bytes or edge * edge)
        vectors["source"] = gcd(vectors["source"], tile_columns * run)
        vectors["target"] = gcd(vectors["target"], tile_rows * run)
        # Lines are an odd number of words apart, which spreads a column over the banks.
        word_bytes = max(dtype.bytes, 4)
        line_bytes = round_up(tile_rows * run * dtype.bytes, 2 * word_bytes) + word_bytes
        down, across = ceil_div(rows, tile_rows), ceil_div(columns, tile_columns)
        # A wave writes to lines that are one vector apart. Lines 32 apart would share their banks.
        skew_bytes = 2 * word_bytes
        entry = "permute_tiles"
        shared_bytes = tile_columns * line_bytes + (tile_columns - 1) // 32 * skew_bytes
        blocks = permutation.matrices * down * across
        shape = members(
            run=run,
            tile_rows=tile_rows,
            tile_columns=tile_columns,
            line_bytes=line_bytes,
            skew_bytes=skew_bytes,
            # Blocks that run together should cover one side whole, which keeps their runs long.
            columns_first=bool(block_bytes) and across < down,
            rows=Runtime(rows, index),
            columns=Runtime(columns, index),
            matrix_size=Runtime(rows * columns * run, "int64"),
            row_tiles=divisor(down, baked=False),
            column_tiles=divisor(across, baked=False),
        )
    else:
        assert permutation.matrices == 1, "long runs need one matrix"
        vectors = dict.fromkeys(_SIDES, min(vectors.values()))
        entry, shared_bytes = "permute_runs", 0
        count = ceil_div(block_bytes, WIDEST_ACCESS_BYTES * _THREADS) or _VECTORS_PER_THREAD
        blocks = ceil_div(size, vectors["source"] * count * _THREADS)
        shape = members(vectors_per_thread=count, size=Runtime(size, index))
    refuse_unless(blocks <= _MOST_BLOCKS, "a tensor is too large to transpose")

    # A packed transposition hardly computes offsets. Other permutations divide for each access.
    dividing = sum(30 / vector for vector in vectors.values()) + 4 * tiled
    memory_bytes = size * (source.dtype.bytes + target.dtype.bytes)
    is_packed = huge and not block_bytes
    work = Work(instructions=size * (8 if is_packed else dividing), memory_bytes=memory_bytes)

    def side_config(side: str, tensor: Buffer) -> Config:
        axes, patterns = {}, like.axes(side, tiled=tiled)
        for name, modes in permutation.axes(side, tiled=tiled).items():
            axis = axis_config(runs_of(modes, side, patterns[name]), index_bits=64 if huge else 32)
            strides = [run.stride for run in runs_of(patterns[name], side)]
            axes[name] = {**axis, "contiguous": strides == [1]}
        return {"tensor": tensor, "vector": vectors[side], **axes}

    sides = members(source=side_config("source", source), target=side_config("target", target))
    parts = (
        members(Element=target.dtype, Index=Symbol(index), elementwise=elementwise),
        shape,
        sides,
    )
    return LaunchPlan("tile/permute.hpp", entry, parts, blocks, _THREADS, shared_bytes, work=work)


def _joined(modes: Sequence[Mode]) -> list[Mode]:
    """Join the modes that continue one another in both tensors, and drop those of length 1."""
    joined: list[Mode] = []
    for mode in (each for each in modes if each.extent > 1):
        last = joined[-1] if joined else mode
        if all(mode.strides[side] == last.extent * last.strides[side] for side in _SIDES):
            joined[-1] = Mode(last.extent * mode.extent, last.strides)
        else:
            joined.append(mode)
    return joined


def _fitted_tile(permutation: Permutation, most_elements: int) -> tuple[int, int]:
    """The rows and columns of a tile: powers of two, as square as the matrix allows."""
    height, width = size_of(permutation.rows), size_of(permutation.columns)
    most_runs = most_elements >> (permutation.run - 1).bit_length()
    rows = columns = 1
    while rows * columns < most_runs and (rows < height or columns < width):
        if rows < height and (rows <= columns or columns >= width):
            rows *= 2
        else:
            columns *= 2
    return rows, columns
