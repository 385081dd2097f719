"""Attention's forward pass on Hopper."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div, require_multiple
from ckprof.registry.core.launch import Config, Runtime, Value, Work
from ckprof.registry.core.planning import LaunchPlan, Part, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.tma import require_tma_target
from ckprof.registry.mainloops.warpgroups import BARRIER_BYTES, PRODUCER_WAVES, REGISTERS, roles
from ckprof.registry.model import AddedLater, Grid, GridField
from ckprof.registry.ops.fmha.append import append_launches
from ckprof.registry.ops.fmha.geometry import (
    geometry,
    input_buffer,
    is_decoding,
    kv_cache,
    tiles_visited,
)
from ckprof.registry.ops.fmha.hopper import common
from ckprof.registry.ops.fmha.hopper.bias import BiasBuffer, TileMap, differs_by_head, tile_map
from ckprof.registry.ops.fmha.hopper.common import WARPGROUP_ROWS, WAVE_ROWS, HopperAttention
from ckprof.registry.ops.fmha.hopper.scheduler import TileScheduler, tile_scheduler
from ckprof.registry.ops.fmha.hopper.tensor_maps import MappedRows, mapped_rows, panel_length
from ckprof.registry.ops.fmha.problem import ForwardAttention
from ckprof.registry.ops.fmha.rows import Rows, allocate_slices, combine_slices, slice_counts
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.split_k import split_choices
from ckprof.registry.parts.workspace import Workspace

HeadSize = Literal[64, 96, 128, 192, 256]
# With fewer spare registers than this, a bias matrix or dropout makes the compiler spill.
_BIAS_REGISTERS = 48
_MOST_CLUSTER_BLOCKS, _CLUSTER_FILL = 8, 0.85


class _Layout(NamedTuple):
    """Shared memory holds the ring of keys and values, the queries, O's chunks, the bias and
    the barriers.
    """

    stages: int
    buffers: int
    """The number of the epilogue's buffers."""
    query_offset: int
    result_offset: int
    bias_offset: int
    barriers: int
    end: int


class _Packing(NamedTuple):
    """GQA packing: the rows of a tile interleave heads of Q that share their keys."""

    rows: int
    """The rows that one query takes, which is a power of two."""
    heads: int


def _packing(problem: ForwardAttention, splits: bool) -> _Packing:
    """A TMA store would write every row, so only slices can leave some rows without a head."""
    sharing = problem.h // problem.h_k
    if problem.p_drop or differs_by_head(problem) or not problem.inputs["q"].strides[1]:
        return _Packing(1, 1)
    if splits and is_decoding(problem) and sharing <= WAVE_ROWS:
        return _Packing(1 << (sharing - 1).bit_length(), sharing)
    packed = min(sharing & -sharing, WAVE_ROWS)
    return _Packing(packed, packed)


class HopperForward(HopperAttention[ForwardAttention]):
    """Consumer warpgroups own 64 queries each, and share the keys and values that TMA streams in.

    A warpgroup takes one tile's softmax while wgmma multiplies the previous tile's P by V.
    Split-K cuts the keys into slices, whose results are then combined.
    """

    op = "fmha_fwd"
    kernel = "hopper"
    identity = (
        "dtype", "atom", "head", "stages", "head_v", "block", "queries", "query_stages", "cluster",
        "combine",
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
    combine: Annotated[Literal["launch", "cluster"], AddedLater] = Field(
        default="launch",
        description="What combines the slices of split-KV: a second launch, or for decoding the "
        "blocks of a cluster, each of which has one slice.",
    )

    @model_validator(mode="after")
    def _tile_suits_wgmma(self) -> Self:
        require_multiple(
            "the block's queries", self.block.m, of=WARPGROUP_ROWS, because="warpgroups"
        )
        require_multiple("the block's keys", self.block.n, of=16, because=str(self.atom))
        if self.block.m > 4 * WARPGROUP_ROWS or self.block.n > 256:
            raise ValueError(f"a block may have 256 queries and keys; found {self.block}")
        if self.combine == "cluster" and (self.block.m, self.cluster) != (WARPGROUP_ROWS, 1):
            raise ValueError(f"combine=cluster needs {WARPGROUP_ROWS} queries and cluster=1")
        return self

    def summary(self) -> str:
        notes = {
            "qr": self.queries == "registers",
            "c2": self.cluster == 2,
            "cc": self.combine == "cluster",
        }
        words = (word for word, applies in notes.items() if applies)
        return " ".join((f"tma {self.block} d{self.head} s{self.stages}", *words))

    def require_target(self, target: Target) -> None:
        require_tma_target(self.atom, self._layout(self.stages, 1, BiasBuffer()).end, target)

    def _layout(self, stages: int, buffers: int, bias: BiasBuffer) -> _Layout:
        size = self.dtype.bytes
        queries = stages * self.block.n * max(self.head, self.head_v) * size
        result = queries + self.query_stages * self.block.m * self.head * size
        of_bias = result + buffers * self.block.m * panel_length(self.head_v) * size
        barriers = of_bias + self.block.m // WAVE_ROWS * bias.bytes
        end = barriers + (stages + self.query_stages) * BARRIER_BYTES
        return _Layout(stages, buffers, queries, result, of_bias, barriers, end)

    def _fitting_layout(self, bias: BiasBuffer, target: Target) -> _Layout:
        """The ring gets what the bias leaves, and the epilogue gets the rest."""
        stages = common.most_stages(self.stages, lambda it: self._layout(it, 1, bias).end, target)
        chunks = range(self.head_v // panel_length(self.head_v), 0, -1)
        layouts = (self._layout(stages, count, bias) for count in chunks)
        return next(layout for layout in layouts if layout.end <= target.shared_bytes)

    @property
    def _spare_registers(self) -> int:
        """What O, S, P and a held Q leave of a consumer's registers."""
        held = (
            self.head_v // 2
            + 3 * self.block.n // 4
            + self.head // 4 * (self.queries == "registers")
        )
        return REGISTERS[self.block.m // WAVE_ROWS][1] - held

    def _tiles(self, problem: ForwardAttention, packing: _Packing) -> int:
        return ceil_div(problem.s * packing.rows, self.block.m * self.cluster)

    def split_choices(self, problem: ForwardAttention, target: Target) -> tuple[int, ...]:
        packing = _packing(problem, splits=True)
        tiles = problem.b * problem.h // packing.heads * self._tiles(problem, packing)
        steps, units = (
            ceil_div(problem.s_k, self.block.n),
            target.card.compute_units // self.cluster,
        )
        if self.combine == "cluster":
            # Clusters do not fill a card, because each must lie within one GPC.
            most = min(_MOST_CLUSTER_BLOCKS, steps, int(_CLUSTER_FILL * units) // max(tiles, 1))
            return tuple(range(most, 1, -1)) if most > 1 and is_decoding(problem) else (1,)
        if is_decoding(problem):
            return slice_counts(tiles, steps, units, decodes=True)
        return split_choices(tiles, steps, units) if tiles < units else (1,)

    def _plan(self, problem: ForwardAttention, target: Target, split_k: int) -> ProgramPlan:
        common.require_supported(problem, self.head, self.head_v)
        rows, keys = self.block
        refuse_unless(problem.page_block_size % keys == 0, f"needs pages of whole steps of {keys}")
        packing, workspace = _packing(problem, split_k > 1), Workspace()
        bias = BiasBuffer.of(problem, WAVE_ROWS, keys)
        layout = self._fitting_layout(bias, target)
        masks = tile_map(problem, Grid(rows * self.cluster // packing.rows, keys), workspace)
        in_cluster = split_k > 1 and self.combine == "cluster"
        slices = (
            allocate_slices(workspace, problem, split_k) if split_k > 1 and not in_cluster else {}
        )
        heads, units = (
            problem.h // packing.heads * split_k,
            target.card.compute_units // self.cluster,
        )
        scheduler = tile_scheduler(problem, self._tiles(problem, packing), heads, units)
        if in_cluster:
            self._require_cluster_combine(problem, layout, scheduler, split_k)
            scheduler = scheduler.without_persistence()
        tensors = {name: mapped_rows(problem, name) for name in "qkvo"}
        parts = (
            _Block(self, problem, tensors, scheduler, layout, packing),
            _Options(problem, bias, layout.bias_offset, masks, slices, split_k),
        )
        launch = LaunchPlan(
            "hopper/attention_forward.hpp",
            "hopper_attention_forward",
            parts,
            blocks=scheduler.clusters * self.cluster,
            threads=(rows // WAVE_ROWS + PRODUCER_WAVES) * self.atom.wave_size,
            shared_bytes=layout.end,
            work=self._work(problem, packing, scheduler, split_k),
            cluster_blocks=split_k if in_cluster else self.cluster,
        )
        before = (*append_launches(problem), *([masks.launch()] if masks else []))
        after = combine_slices(problem, slices, split_k) if slices else ()
        return ProgramPlan((*before, launch, *after), workspace.size_bytes)

    def _require_cluster_combine(
        self, problem: ForwardAttention, layout: _Layout, scheduler: TileScheduler, split_k: int
    ) -> None:
        refuse_unless(
            split_k <= _MOST_CLUSTER_BLOCKS, f"combines at most {_MOST_CLUSTER_BLOCKS} slices"
        )
        refuse_unless(scheduler.tiles == 1, "combines slices only for one tile of queries")
        refuse_unless(problem.bias != "added", "does not combine slices with an added bias")
        slice_bytes = self.block.m * (self.head_v + 8) * FP32.bytes
        refuse_unless(slice_bytes <= layout.query_offset, "has too small a ring to hold a slice")

    def _work(
        self, problem: ForwardAttention, packing: _Packing, scheduler: TileScheduler, split_k: int
    ) -> Work:
        rows, keys = self.block
        steps = tiles_visited(problem, rows * self.cluster // packing.rows, keys) / packing.heads
        # Storing a slice takes about half as long as a step.
        steps += scheduler.work_tiles / 2 * (split_k > 1)
        steps *= self.cluster
        heads = self.head + self.head_v
        per_score = 8 + common.score_instructions(problem, problem.logits_soft_cap)
        if (problem.has_bias_matrix or problem.p_drop) and self._spare_registers < _BIAS_REGISTERS:
            per_score += 2  # A few registers spill.
        return Work(
            dtype=self.dtype,
            matrix_flop=2 * rows * keys * heads * steps,
            instructions=per_score * rows * keys * steps,
            memory_bytes=problem.needed_bytes,
            cache_bytes=0.4 * keys * heads * self.dtype.bytes * steps / self.cluster,
            round_trips=3 + (split_k > 1 and self.combine == "cluster"),
            utilisation=scheduler.utilisation,
        )


class _Block(NamedTuple):
    instance: HopperForward
    problem: ForwardAttention
    tensors: dict[str, MappedRows]
    scheduler: Part
    layout: _Layout
    packing: _Packing

    def config(self) -> Config:
        instance, problem, tensors, scheduler, layout, (packed, tile_heads) = self
        rows, keys = instance.block
        waves = rows // WAVE_ROWS
        config: dict[str, Value] = {
            "Element": instance.dtype,
            "head": instance.head,
            "head_v": instance.head_v,
            "warpgroups": rows // WARPGROUP_ROWS,
            "block_keys": keys,
            "packed_heads": packed,
            "tile_heads": tile_heads,
            "heads_per_key": divisor(problem.h // problem.h_k, baked=False),
            "holds_queries": instance.queries == "registers",
            "cluster_blocks": instance.cluster,
            "stages": layout.stages,
            "query_stages": instance.query_stages,
            "query_offset": layout.query_offset,
            "key_barriers": layout.barriers,
            "query_barriers": layout.barriers + layout.stages * BARRIER_BYTES,
            "result": common.result_config(
                instance.dtype,
                instance.atom,
                waves,
                instance.head_v,
                layout.result_offset,
                layout.buffers,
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
        return config


class _Options(NamedTuple):
    """The members for what only some problems have."""

    problem: ForwardAttention
    bias: BiasBuffer
    bias_offset: int
    masks: TileMap | None
    slices: dict[str, Rows]
    """The slices' results in the workspace, unless a cluster combines them."""
    split_k: int

    def config(self) -> Config:
        problem, bias, bias_offset, masks, slices, split_k = self
        lse = slices.get("lse") or (Rows.of(problem, "lse") if problem.lse else None)
        in_cluster = split_k > 1 and not slices
        split: Config = {
            "slices": divisor(split_k, baked=in_cluster),
            "o": (slices.get("o") or Rows.of(problem, "o")).config(),
            "columns": Runtime(problem.d_v),
        }
        return {
            "lse": lse.config() if lse else None,
            "remainders": slices["remainders"].config() if "remainders" in slices else None,
            "split": split if split_k > 1 else None,
            "combines_in_cluster": in_cluster,
            "rows_are_keys": False,
            **common.modifiers_config(problem, problem.logits_soft_cap),
            **kv_cache(problem),
            **bias.config(problem, bias_offset),
            "tile_map": masks.config() if masks else None,
            "sink_logits": input_buffer(problem, "sink_logits"),
        }
