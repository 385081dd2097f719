"""How Hopper's attention reads a bias matrix.

See `kernels/hopper/attention_bias.hpp` and `kernels/hopper/attention_tile_map.hpp`.
"""

from math import prod
from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div, round_up
from ckprof.registry.core.launch import Buffer, Config, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan
from ckprof.registry.core.problem import packed_strides
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import INT32
from ckprof.registry.model import Grid
from ckprof.registry.ops.fmha.problem import Attention, BackwardAttention
from ckprof.registry.ops.fmha.scoring import bias_strides
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector
from ckprof.registry.parts.workspace import Workspace

_WORDS_PER_ROW, _MOST_COLUMNS = 4, 128
_MOST_THREADS, _WAVE_SIZE = 512, 32


def differs_by_head(problem: Attention) -> bool:
    return (
        problem.has_bias_matrix and problem.bias_per_head and problem.inputs["bias"].strides[1] > 0
    )


def _alignment(problem: Attention) -> int:
    """The elements of the widest access that every row of the bias starts and ends on."""
    return widest_vector(problem.bias_type, problem.s_k, *problem.inputs["bias"].strides[:3])


class BiasBuffer(NamedTuple):
    """A consumer wave's shared memory for an added bias. It has a line for each query."""

    lines: int = 0
    line_bytes: int = 0
    alignment: int = 0

    @classmethod
    def of(cls, problem: Attention, queries: int, keys: int) -> "BiasBuffer":
        """A line has one more chunk, which holds an unaligned end and spreads lines over banks."""
        if problem.bias != "added":
            return cls()
        return cls(
            queries, keys * problem.bias_type.bytes + WIDEST_ACCESS_BYTES, _alignment(problem)
        )

    def tight(self, problem: Attention) -> "BiasBuffer":
        """Drop the spare chunk if the rows are aligned, which costs bank conflicts."""
        is_aligned = self.alignment * problem.bias_type.bytes == WIDEST_ACCESS_BYTES
        return self._replace(line_bytes=self.line_bytes - WIDEST_ACCESS_BYTES * is_aligned)

    @property
    def bytes(self) -> int:
        return self.lines * self.line_bytes

    def config(self, problem: Attention, offset: int) -> Config:
        if not self.lines:
            return {}
        sizes = {"bytes": self.bytes, "line_bytes": self.line_bytes, "alignment": self.alignment}
        return {"matrix": bias_strides(problem), "bias_buffer": {"offset": offset, **sizes}}


class TileMap(NamedTuple):
    """The flags of each tile of a mask, and the bits of a boolean one."""

    problem: Attention
    tile: Grid
    """The rows and the columns of the scores that one flag covers."""
    extents: tuple[int, ...]
    """Sequences, heads, tiles of rows and tiles of columns. A broadcast axis has only one."""
    flags: Buffer
    bits: Buffer | None

    @property
    def _of_keys(self) -> bool:
        return isinstance(self.problem, BackwardAttention)

    def config(self) -> Config:
        problem, tile, extents, flags, bits = self
        axes = zip(
            ("batch", "head", "row", "column"), extents, packed_strides(extents), strict=True
        )
        return {
            **{f"{name}_stride": Runtime(stride * (extent > 1)) for name, extent, stride in axes},
            "rows": tile.m,
            "columns": tile.n,
            "length": Runtime(problem.s if self._of_keys else problem.s_k),
            "flags": flags,
            "bits": bits,
        }

    def launch(self) -> LaunchPlan:
        threads = min(round_up(self.tile.m * _WORDS_PER_ROW, _WAVE_SIZE), _MOST_THREADS)
        bias, blocks = self.problem.inputs["bias"], prod(self.extents)
        work = Work(
            instructions=6 * blocks * self.tile.m * _MOST_COLUMNS,
            memory_bytes=bias.distinct * bias.element.bytes,
        )
        header, shared_bytes = "hopper/attention_tile_map.hpp", threads // _WAVE_SIZE * INT32.bytes
        return LaunchPlan(
            header,
            "map_tiles",
            (_Mapping(self, self._of_keys),),
            blocks,
            threads,
            shared_bytes,
            work=work,
        )


class _Mapping(NamedTuple):
    tile_map: TileMap
    of_keys: bool

    def config(self) -> Config:
        problem, extents = self.tile_map.problem, self.tile_map.extents
        counts = zip(("heads", "row_tiles", "column_tiles"), extents[1:], strict=True)
        return {
            "rows_are_keys": self.of_keys,
            "vector": 1 if self.of_keys else _alignment(problem),
            "matrix": bias_strides(problem),
            "queries": Runtime(problem.s),
            "keys": Runtime(problem.s_k),
            "tile_map": self.tile_map.config(),
            **{name: divisor(count, baked=False) for name, count in counts},
        }


def tile_map(problem: Attention, tile: Grid, workspace: Workspace) -> TileMap | None:
    """Plan a map for a boolean mask, or for an added bias that the heads share.

    A bias that differs by head seldom hides whole tiles, and mapping it could double its traffic.
    """
    if not problem.has_bias_matrix or (problem.bias == "added" and differs_by_head(problem)):
        return None
    refuse_unless(tile.n <= _MOST_COLUMNS, f"takes a mask only in steps of up to {_MOST_COLUMNS}")
    bias = problem.inputs["bias"]
    axes = zip(bias.shape, bias.strides, strict=True)
    batch, heads, *lengths = (length if stride else 1 for length, stride in axes)
    rows, columns = lengths[::-1] if isinstance(problem, BackwardAttention) else lengths
    extents = batch, heads, ceil_div(rows, tile.m), ceil_div(columns, tile.n)
    flags, words = workspace.take(INT32, prod(extents)), prod(extents) * tile.m * _WORDS_PER_ROW
    bits = workspace.take(INT32, words) if problem.bias == "boolean" else None
    return TileMap(problem, tile, extents, flags, bits)
