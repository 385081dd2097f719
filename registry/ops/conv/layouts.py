"""Other layouts than NHWGC. Inputs are transposed into the workspace, and outputs out of it."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Buffer, Config, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, Members, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.model import cached
from ckprof.registry.ops.conv.patches import Conv, with_joined_pixels
from ckprof.registry.ops.conv.problem import ConvProblem
from ckprof.registry.parts.vectors import widest_vector
from ckprof.registry.parts.workspace import Workspace, relocated

_THREADS = 256
_MOST_BLOCKS = (2**32 - 1) // _THREADS
_TILE_ELEMENTS = 4096
_VECTORS_PER_THREAD = 4
# Runs of this length fill whole sectors on both sides, and need no tile.
_LONG_RUN_BYTES = 64
# An odd number of words between the tile's lines spreads a column over the banks.
_PAD_BYTES = 4


class _Side(NamedTuple):
    """The rows or columns of a matrix. The batch never decides what is compiled."""

    per_image: int
    images: int | None = None

    @property
    def length(self) -> int:
        return self.per_image * (self.images or 1)

    def exceeds(self, length: int) -> bool:
        return self.images is not None or self.per_image > length


class _Swap(NamedTuple):
    """Turns [matrices, rows, columns, run] into [matrices, columns, rows, run]."""

    matrices: int
    rows: _Side
    columns: _Side
    run: int = 1


def plan_in_nhwgc(
    problem: Conv, plan: Callable[[Conv], ProgramPlan], *, joins_pixels: bool = True
) -> ProgramPlan:
    """Let a kernel that knows only NHWGC `plan` the problem, between the transpositions it needs.

    With `joins_pixels`, the kernel sees a patch embedding `with_joined_pixels`.
    """
    native = _in_nhwgc(problem)
    inner = plan(with_joined_pixels(native) if joins_pixels else native)
    if native is problem:
        return inner
    before, after, copies, workspace_bytes = _transpositions(problem, inner.workspace_bytes)
    launches = (relocated(launch, copies) for launch in inner.launches)
    return ProgramPlan((*before, *launches, *after), workspace_bytes)


@cached
def _in_nhwgc(problem: Conv) -> Conv:
    return problem if problem.layout == "NHWGC" else problem.model_copy(update={"layout": "NHWGC"})


def _transpositions(
    problem: ConvProblem, used_bytes: int
) -> tuple[list[LaunchPlan], list[LaunchPlan], dict[str, Buffer], int]:
    """The launches before and after the kernel, the copies, and the size of the whole workspace."""
    workspace = Workspace(used_bytes)
    before: list[LaunchPlan] = []
    after: list[LaunchPlan] = []
    copies: dict[str, Buffer] = {}
    for name, tensor in problem.tensors.items():
        outer = Buffer(name, tensor.element, tensor.size)
        for swap in _swaps(problem, name.removeprefix("d")) if tensor.size else ():
            if not (swap.rows.exceeds(1) and swap.columns.exceeds(1)):
                continue
            inner = workspace.take(tensor.element, tensor.size)
            if name in problem.inputs:
                before.append(_launch(swap, outer, inner))
            else:
                undone = swap._replace(rows=swap.columns, columns=swap.rows)
                after.insert(0, _launch(undone, inner, outer))
            copies[name] = outer = inner
    return before, after, copies, workspace.size_bytes


def _swaps(problem: ConvProblem, role: str) -> list[_Swap]:
    """What leads from a tensor's own order to that of NHWGC."""
    g, n = problem.g, problem.n
    if role == "w" and problem.orders.weights == "GKC*":
        return [_Swap(g * problem.k, _Side(problem.c), _Side(prod(problem.filter)))]
    if role not in ("x", "y"):
        return []
    channels, extents = (problem.c, problem.input) if role == "x" else (problem.k, problem.output)
    pixels = prod(extents)
    channels_last = _Swap(n, _Side(g * channels), _Side(pixels))
    return {
        "GN*C": [_Swap(1, _Side(g), _Side(pixels, n), channels)],
        "NGC*": [channels_last],
        "GNC*": [_Swap(1, _Side(g), _Side(1, n), channels * pixels), channels_last],
    }[problem.orders.activations]


def _launch(swap: _Swap, source: Buffer, target: Buffer) -> LaunchPlan:
    dtype = source.dtype
    config: Config = {
        "Element": dtype,
        "source": source,
        "target": target,
        "rows": Runtime(swap.rows.length, "int64"),
        "columns": Runtime(swap.columns.length, "int64"),
    }
    if swap.run * dtype.bytes >= _LONG_RUN_BYTES:
        vector = widest_vector(dtype, swap.run)
        entry, shared_bytes = "transpose_runs", 0
        blocks = ceil_div(source.size, vector * _VECTORS_PER_THREAD * _THREADS)
        more: Config = {
            "vector": vector,
            "vectors_per_thread": _VECTORS_PER_THREAD,
            "run": Runtime(swap.run, "int64"),
        }
    else:
        rows, columns = _tile(swap)
        row_tiles, column_tiles = (
            ceil_div(swap.rows.length, rows),
            ceil_div(swap.columns.length, columns),
        )
        line_bytes = round_up(rows * swap.run * dtype.bytes, 2 * _PAD_BYTES) + _PAD_BYTES
        entry, shared_bytes = "transpose_tiles", columns * line_bytes
        blocks = swap.matrices * row_tiles * column_tiles
        more = {
            "run": swap.run,
            "tile_rows": rows,
            "tile_columns": columns,
            "line_bytes": line_bytes,
            "source_vector": widest_vector(
                dtype, swap.columns.per_image * swap.run, columns * swap.run
            ),
            "target_vector": widest_vector(dtype, swap.rows.per_image * swap.run, rows * swap.run),
            "row_tiles": Runtime(row_tiles),
            "column_tiles": Runtime(column_tiles),
        }
    refuse_unless(blocks <= _MOST_BLOCKS, "a tensor is too large to transpose")
    work = Work(memory_bytes=2 * source.size * dtype.bytes, instructions=8 * source.size)
    parts = Members(config), Members(more)
    return LaunchPlan("conv/transpose.hpp", entry, parts, blocks, _THREADS, shared_bytes, work=work)


def _tile(swap: _Swap) -> tuple[int, int]:
    """Powers of two, as square as the matrix allows."""
    cells = _TILE_ELEMENTS >> (swap.run - 1).bit_length()
    rows = columns = 1
    while rows * columns < cells:
        more_rows, more_columns = swap.rows.exceeds(rows), swap.columns.exceeds(columns)
        if more_rows and (rows <= columns or not more_columns):
            rows *= 2
        elif more_columns:
            columns *= 2
        else:
            break
    return rows, columns
