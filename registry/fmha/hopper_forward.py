"""Attention's forward pass on Hopper."""

from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div, require_multiple
from ckprof.registry.divisor import divisor
from ckprof.registry.errors import refuse_unless
from ckprof.registry.fmha.append import append_launches
from ckprof.registry.fmha.geometry import geometry, head_strides, tiles_visited
from ckprof.registry.fmha.hopper import (
    TEAM_ROWS,
    WAVE_ROWS,
    HeadSize,
    HopperAttention,
    mapped_rows,
    panel_length,
    tile_queue,
)
from ckprof.registry.fmha.problem import ForwardAttention
from ckprof.registry.hopper_parts import BARRIER_BYTES, PRODUCER_WAVES, roles
from ckprof.registry.instance import Instance
from ckprof.registry.launch import Launch, Program, Value, Work
from ckprof.registry.model import GridField
from ckprof.registry.targets import Target


class _Layout(NamedTuple):
    """Shared memory holds the ring of keys and values, the queries, O's chunks, and barriers."""

    query_offset: int
    result_offset: int
    barriers: int
    end: int


class HopperForward(HopperAttention, Instance[ForwardAttention]):
    """Teams of four waves own 64 queries each, and share the keys and values that TMA streams in.

    A team takes one tile's softmax while the matrix unit sums the values of the tile before.
    """

    op = "fmha_fwd"
    kernel = "hopper"

    head_v: HeadSize = Field(description="Head size of V.")
    block: GridField = Field(description="Queries of one block, and the keys of one step.")
    queries: Literal["registers", "shared"] = Field(
        default="shared", description="Where the matrix unit reads Q."
    )
    query_stages: Literal[1, 2] = Field(default=1, description="Shared-memory buffers for Q.")
    cluster: Literal[1, 2] = Field(
        default=1, description="Blocks that share the loads of K and V by multicast."
    )

    @model_validator(mode="after")
    def _tile_suits_wgmma(self) -> Self:
        require_multiple("the block's queries", self.block.m, of=TEAM_ROWS, because="teams")
        require_multiple("the block's keys", self.block.n, of=16, because=str(self.atom))
        if self.block.m > 4 * TEAM_ROWS or self.block.n > 256:
            raise ValueError(f"a block may have 256 queries and keys; found {self.block}")
        return self

    def summary(self) -> str:
        notes = {"qr": self.queries == "registers", "c2": self.cluster == 2}
        words = (word for word, applies in notes.items() if applies)
        return " ".join((f"tma {self.block} d{self.head} s{self.stages}", *words))

    def require_target(self, target: Target) -> None:
        self._require_hopper_target(target, self._layout(buffers=1).end)

    def split_choices(self, problem: ForwardAttention, target: Target) -> tuple[int, ...]:
        return (1,)

    @property
    def _waves(self) -> int:
        return self.block.m // WAVE_ROWS

    def _layout(self, buffers: int) -> _Layout:
        size = self.dtype.bytes
        queries = self.stages * self.block.n * max(self.head, self.head_v) * size
        result = queries + self.query_stages * self.block.m * self.head * size
        barriers = result + buffers * self.block.m * panel_length(self.head_v) * size
        rings = (self.stages + self.query_stages) * BARRIER_BYTES
        return _Layout(queries, result, barriers, barriers + rings)

    def _program(self, problem: ForwardAttention, target: Target, split_k: int) -> Program:
        self._require_plain(problem, self.head_v, split_k)
        refuse_unless(not problem.logits_soft_cap, "has no soft cap")
        refuse_unless(
            not (problem.page_block_size or problem.cache_batch_idx),
            "has no paged or indexed cache",
        )
        rows, keys = self.block
        sharing = problem.h // problem.h_k
        packed = min(sharing & -sharing, WAVE_ROWS)
        chunks = range(1, self.head_v // panel_length(self.head_v) + 1)
        buffers = max(count for count in chunks if self._layout(count).end <= target.shared_bytes)
        layout = self._layout(buffers)
        tiles = ceil_div(problem.s * packed, rows * self.cluster)
        units = target.card.compute_units // self.cluster
        queue, clusters, utilisation = tile_queue(problem, tiles, problem.h // packed, units)
        config: dict[str, Value] = {
            "Element": self.dtype,
            "head": self.head,
            "head_v": self.head_v,
            "teams": rows // TEAM_ROWS,
            "block_keys": keys,
            "packed_heads": packed,
            "heads_per_key": divisor(sharing, baked=False),
            "holds_queries": self.queries == "registers",
            "cluster_blocks": self.cluster,
            "stages": self.stages,
            "query_stages": self.query_stages,
            "query_offset": layout.query_offset,
            "key_barriers": layout.barriers,
            "query_barriers": layout.barriers + self.stages * BARRIER_BYTES,
            "result": self._result(self._waves, self.head_v, layout.result_offset, buffers),
            **roles(self._waves),
            **queue,
            **geometry(problem),
        }
        boxes = {
            "q": (self.head, rows // packed, packed),
            "k": (self.head, keys // self.cluster),
            "v": (self.head_v, keys // self.cluster),
            "o": (self.head_v, WAVE_ROWS // packed, packed),
        }
        for name, box in boxes.items():
            config[name], config[f"{name}_rows"] = mapped_rows(problem, name, *box)
        if problem.lse:
            config["lse"] = head_strides("lse", problem.outputs["lse"])
        launch = Launch(
            "hopper/attention_forward.hpp",
            "hopper_attention_forward",
            config,
            blocks=clusters * self.cluster,
            threads=(self._waves + PRODUCER_WAVES) * self.atom.wave_size,
            shared_bytes=layout.end,
            work=self._work(problem, packed, utilisation),
            cluster_blocks=self.cluster,
        )
        return Program((*append_launches(problem), launch))

    def _work(self, problem: ForwardAttention, packed: int, utilisation: float) -> Work:
        rows, keys = self.block
        steps = tiles_visited(problem, rows * self.cluster // packed, keys) * self.cluster / packed
        heads = self.head + self.head_v
        return Work(
            dtype=self.dtype,
            matrix_flop=2 * rows * keys * heads * steps,
            instructions=8 * rows * keys * steps,
            memory_bytes=problem.needed_bytes,
            cache_bytes=0.4 * keys * heads * self.dtype.bytes * steps / self.cluster,
            round_trips=3,
            utilisation=utilisation,
        )
