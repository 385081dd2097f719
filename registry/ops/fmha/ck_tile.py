"""CK Tile's own kernel for the forward pass of attention."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.ck_tile.instance import (
    KERNEL,
    WAVE_SIZE,
    Shape,
    launch_of,
    require_cdna,
    require_plain,
    validate_dtype,
)
from ckprof.registry.ck_tile.source import Given
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Work
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.model import TileField
from ckprof.registry.ops.fmha.problem import ForwardAttention
from ckprof.registry.reading import Scalar

_SIZES = ("b", "h", "h_k", "s", "s_k", "d", "d_v")
_SUPPORTED = ("dtype", *_SIZES, "scale", "mask", "layout", "o_layout", "lse")
_ASYNC_VECTOR = 8


class CkTileForward(Instance[ForwardAttention]):
    """CK Tile's `FmhaFwdKernel` in batch mode, compiled from the user's headers.

    The problem decides whether the mask and the log-sum-exp are compiled in.
    """

    op = ForwardAttention.op
    kernel = KERNEL
    identity = (
        "dtype", "head_size", "qk_block", "pv_block", "warps", "qk_warp_tile", "pv_warp_tile",
        "pipeline", "pad_s", "pad_s_k", "pad_d", "pad_d_v", "occupancy",
    )  # fmt: skip

    head_size: Literal[32, 64, 96, 128, 192, 256] = Field(description="The largest d; CK's bk0max.")
    qk_block: TileField = Field(description="Queries, keys and step along d: bm0, bn0 and bk0.")
    pv_block: TileField = Field(description="Queries, d_v and step along keys: bm0, bn1 and bk1.")
    warps: Literal[1, 2, 4, 8] = Field(description="Waves, which share out the queries.")
    qk_warp_tile: TileField = Field(description="A wave's matrix instructions for Q K^T.")
    pv_warp_tile: TileField = Field(description="The same for P V.")
    pipeline: Literal["qr", "qr_async"] = Field(
        default="qr_async", description="Q stays in registers. qr_async copies K straight to LDS."
    )
    pad_s: bool = Field(default=True, description="Allow the queries to end within a tile.")
    pad_s_k: bool = Field(default=True, description="The same for the keys.")
    pad_d: bool = Field(default=True, description="Allow a d below head_size.")
    pad_d_v: bool = Field(default=True, description="Allow a d_v below pv_block's N.")
    occupancy: int = Field(
        default=-1, ge=-1, le=8, description="Blocks per compute unit; with -1, CK chooses."
    )

    @model_validator(mode="after")
    def _tile_is_possible(self) -> Self:
        validate_dtype(self.dtype)
        if self.pv_block.m != self.qk_block.m:
            raise ValueError("qk_block and pv_block must have the same number of queries")
        if self.qk_block.m % (self.warps * self.qk_warp_tile.m):
            raise ValueError("qk_block.m must be a multiple of warps times qk_warp_tile.m")
        if self.pipeline == "qr_async" and not (self.pad_s and self.pad_d and self.pad_d_v):
            raise ValueError("the pipeline qr_async needs pad_s, pad_d and pad_d_v")
        # CK compiles such a tile, but copies only a part of K to LDS.
        if self.pipeline == "qr_async" and self.qk_block.k > self.pv_block.k:
            raise ValueError("with the pipeline qr_async, qk_block.k may be at most pv_block.k")
        if self.head_size == 96 and not self.pad_d:
            raise ValueError("the head_size 96 needs pad_d, because CK reads 128 elements")
        if not self.occupancy:
            raise ValueError("occupancy is 0, but must be -1 or positive")
        return self

    @property
    def threads(self) -> int:
        return self.warps * WAVE_SIZE

    @property
    def shared_bytes(self) -> int:
        """The LDS that its tiles need at least. CK decides the exact amount."""
        steps = (tile.n * tile.k for tile in (self.qk_block, self.pv_block))
        return max(steps) * self.dtype.bytes

    def require_target(self, target: Target) -> None:
        require_cdna(target, self.shared_bytes)

    def summary(self) -> str:
        tile = f"{self.qk_block.m}x{self.qk_block.n} d{self.head_size}/{self.pv_block.n}"
        return f"CK {tile} w{self.warps} {self.pipeline}" + " pad" * self.pad_s_k

    def problem_parameters(self, problem: ForwardAttention, split_k: int) -> dict[str, Scalar]:
        return {"has_mask": bool(problem.mask), "lse": problem.lse}

    def _plan(self, problem: ForwardAttention, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(split_k == 1, "has no split-K")
        require_plain(problem, _SUPPORTED)
        refuse_unless(not problem.mask.sinks, "has no sink keys")
        self._require_sizes(problem)
        tensors = problem.tensors
        given: Given = {
            **{name: tensors[name].buffer(name) for name in "qkvo"},
            "lse": tensors["lse"].buffer("lse") if problem.lse else None,
            **{name: getattr(problem, name) for name in _SIZES},
            **{f"{name}_strides": tensors[name].strides[:3] for name in "qkvo"},
            "scale": problem.softmax_scale,
            **{f"mask_{it}": getattr(problem.mask, it) for it in ("from_bottom", "left", "right")},
        }
        grid = problem.h, ceil_div(problem.s, self.qk_block.m), problem.b
        shape = Shape(grid, self.threads, self.shared_bytes, self._work(problem))
        return ProgramPlan((launch_of(self, problem, split_k, given, shape),))

    def _require_sizes(self, problem: ForwardAttention) -> None:
        """CK's kernel has no support check. These are the rules of its generated dispatcher."""
        for name, most in (("d", self.head_size), ("d_v", self.pv_block.n)):
            size = getattr(problem, name)
            # CK leaves smaller heads to smaller tiles, and each instance is slow to compile.
            fits = size <= most and (size > most // 2 or most <= 32)
            refuse_unless(fits, f"is for a {name} of {most // 2 + 1 if most > 32 else 1} to {most}")
            is_whole = getattr(self, f"pad_{name}") or size == most
            refuse_unless(is_whole, f"{name} is not {most}, and pad_{name} is off")
            is_aligned = self.pipeline != "qr_async" or size % _ASYNC_VECTOR == 0
            refuse_unless(is_aligned, f"{name} is not a multiple of {_ASYNC_VECTOR}")
        for name, extent in (("s", self.qk_block.m), ("s_k", self.qk_block.n)):
            is_whole = getattr(self, f"pad_{name}") or getattr(problem, name) % extent == 0
            refuse_unless(is_whole, f"{name} is not a multiple of the tile, and pad_{name} is off")

    def _work(self, problem: ForwardAttention) -> Work:
        (queries, keys, _), width = self.qk_block, self.head_size + self.pv_block.n
        blocks = problem.b * problem.h * ceil_div(problem.s, queries)
        steps = ceil_div(problem.s_k, keys) * problem.area / (problem.b * problem.s * problem.s_k)
        step_bytes = keys * width * self.dtype.bytes
        return Work(
            dtype=self.dtype,
            matrix_flop=2 * blocks * steps * queries * keys * width,
            instructions=8 * blocks * steps * queries * keys,
            memory_bytes=problem.needed_bytes,
            cache_bytes=blocks * steps * step_bytes,
            shared_bytes=blocks * steps * step_bytes * (1 + self.warps),
            registers=64 + queries * (keys + width) // self.threads,
            round_trips=1 + steps,
        )
