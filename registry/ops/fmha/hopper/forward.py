"""Attention's forward pass on Hopper."""

from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div, require_multiple
from ckprof.registry.core.launch import Config, Value, Work
from ckprof.registry.core.planning import LaunchPlan, Part, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.tma import require_tma_target
from ckprof.registry.mainloops.warpgroups import BARRIER_BYTES, PRODUCER_WAVES, roles
from ckprof.registry.model import GridField
from ckprof.registry.ops.fmha.append import append_launches
from ckprof.registry.ops.fmha.geometry import geometry, head_strides, tiles_visited
from ckprof.registry.ops.fmha.hopper import common
from ckprof.registry.ops.fmha.hopper.common import WARPGROUP_ROWS, WAVE_ROWS, HopperAttention
from ckprof.registry.ops.fmha.hopper.scheduler import tile_scheduler
from ckprof.registry.ops.fmha.hopper.tensor_maps import MappedRows, mapped_rows, panel_length
from ckprof.registry.ops.fmha.problem import ForwardAttention
from ckprof.registry.parts.divisor import divisor

HeadSize = Literal[64, 96, 128, 192, 256]


class _Layout(NamedTuple):
    """Shared memory holds the ring of keys and values, the queries, O's chunks, and barriers."""

    query_offset: int
    result_offset: int
    barriers: int
    end: int


class HopperForward(HopperAttention[ForwardAttention]):
    """Consumer warpgroups own 64 queries each, and share the keys and values that TMA streams in.

    A warpgroup takes one tile's softmax while wgmma multiplies the previous tile's P by V.
    """

    op = "fmha_fwd"
    kernel = "hopper"
    identity = (
        "dtype", "atom", "head", "stages", "head_v", "block", "queries", "query_stages", "cluster",
    )  # fmt: skip

    head: HeadSize = Field(description="Head size of Q and K. TMA pads a smaller one with zeros.")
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
        require_multiple(
            "the block's queries", self.block.m, of=WARPGROUP_ROWS, because="warpgroups"
        )
        require_multiple("the block's keys", self.block.n, of=16, because=str(self.atom))
        if self.block.m > 4 * WARPGROUP_ROWS or self.block.n > 256:
            raise ValueError(f"a block may have 256 queries and keys; found {self.block}")
        return self

    def summary(self) -> str:
        notes = {"qr": self.queries == "registers", "c2": self.cluster == 2}
        words = (word for word, applies in notes.items() if applies)
        return " ".join((f"tma {self.block} d{self.head} s{self.stages}", *words))

    def require_target(self, target: Target) -> None:
        require_tma_target(self.atom, self._layout(buffers=1).end, target)

    def _layout(self, buffers: int) -> _Layout:
        size = self.dtype.bytes
        queries = self.stages * self.block.n * max(self.head, self.head_v) * size
        result = queries + self.query_stages * self.block.m * self.head * size
        barriers = result + buffers * self.block.m * panel_length(self.head_v) * size
        rings = (self.stages + self.query_stages) * BARRIER_BYTES
        return _Layout(queries, result, barriers, barriers + rings)

    def _plan(self, problem: ForwardAttention, target: Target, split_k: int) -> ProgramPlan:
        common.require_supported(problem, self.head, self.head_v, split_k)
        refuse_unless(not problem.logits_soft_cap, "has no soft cap")
        refuse_unless(
            not (problem.page_block_size or problem.cache_batch_idx),
            "has no paged or indexed cache",
        )
        rows = self.block.m
        sharing = problem.h // problem.h_k
        packed = min(sharing & -sharing, WAVE_ROWS)
        chunks = range(1, self.head_v // panel_length(self.head_v) + 1)
        buffers = max(count for count in chunks if self._layout(count).end <= target.shared_bytes)
        layout = self._layout(buffers)
        tiles = ceil_div(problem.s * packed, rows * self.cluster)
        units = target.card.compute_units // self.cluster
        scheduler = tile_scheduler(problem, tiles, problem.h // packed, units)
        tensors = {name: mapped_rows(problem, name) for name in "qkvo"}
        launch = LaunchPlan(
            "hopper/attention_forward.hpp",
            "hopper_attention_forward",
            (_Block(self, problem, tensors, scheduler, layout, buffers, packed),),
            blocks=scheduler.clusters * self.cluster,
            threads=(rows // WAVE_ROWS + PRODUCER_WAVES) * self.atom.wave_size,
            shared_bytes=layout.end,
            work=self._work(problem, packed, scheduler.utilisation),
            cluster_blocks=self.cluster,
        )
        return ProgramPlan((*append_launches(problem), launch))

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


class _Block(NamedTuple):
    instance: HopperForward
    problem: ForwardAttention
    tensors: dict[str, MappedRows]
    scheduler: Part
    layout: _Layout
    buffers: int
    """The number of the epilogue's buffers."""
    packed: int
    """The query heads that share a tile's rows."""

    def config(self) -> Config:
        instance, problem, tensors, scheduler, layout, buffers, packed = self
        rows, keys = instance.block
        waves = rows // WAVE_ROWS
        config: dict[str, Value] = {
            "Element": instance.dtype,
            "head": instance.head,
            "head_v": instance.head_v,
            "warpgroups": rows // WARPGROUP_ROWS,
            "block_keys": keys,
            "packed_heads": packed,
            "heads_per_key": divisor(problem.h // problem.h_k, baked=False),
            "holds_queries": instance.queries == "registers",
            "cluster_blocks": instance.cluster,
            "stages": instance.stages,
            "query_stages": instance.query_stages,
            "query_offset": layout.query_offset,
            "key_barriers": layout.barriers,
            "query_barriers": layout.barriers + instance.stages * BARRIER_BYTES,
            "result": common.result_config(
                instance.dtype, instance.atom, waves, instance.head_v, layout.result_offset, buffers
            ),
            **roles(waves),
            **scheduler.config(),
            **geometry(problem),
        }
        boxes = {
            "q": (instance.head, rows // packed, packed),
            "k": (instance.head, keys // instance.cluster),
            "v": (instance.head_v, keys // instance.cluster),
            "o": (instance.head_v, WAVE_ROWS // packed, packed),
        }
        for name, box in boxes.items():
            config[name], config[f"{name}_rows"] = tensors[name].boxed(*box), tensors[name].config()
        config["lse"] = head_strides("lse", problem.outputs["lse"]) if problem.lse else None
        return config
