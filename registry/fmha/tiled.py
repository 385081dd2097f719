"""What attention's portable kernels share: their fields, and their tiles in shared memory."""

from abc import abstractmethod
from math import lcm
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import require_multiple, round_up
from ckprof.registry.atoms import AtomField
from ckprof.registry.dtypes import FP16, DType, ElementField
from ckprof.registry.errors import refuse_unless
from ckprof.registry.fmha.fields import MAX_HEAD, PAGE_GRANULE
from ckprof.registry.fmha.problem import Attention
from ckprof.registry.launch import Config, Symbol, Work
from ckprof.registry.model import Grid, GridField, derived
from ckprof.registry.pipelined import (
    WIDEST_ACCESS_BYTES,
    Pipelined,
    matrix_efficiency,
    require_atom,
    require_atom_type,
    widest_vector,
)
from ckprof.registry.targets import KIB, MAX_THREADS, Target

_HEAD_GRANULE = 16
# For each score.
_BIAS_INSTRUCTIONS = {"none": 0, "alibi": 3, "added": 30}
_DROPOUT_INSTRUCTIONS = 20


class SharedTile(NamedTuple):
    """An operand in shared memory; `kernels/tile/tile_copy.hpp` knows it by these names."""

    element: DType
    extent: int
    block_k: int
    vector: int
    pad: int
    pack: int
    steps: int = 1
    """Instructions that one read serves."""
    k_contiguous: bool = True
    transposed_k: int = 0
    offset: int = 0
    held: bool = False

    @property
    def bytes(self) -> int:
        lines = self.extent if self.k_contiguous else self.block_k
        return (self.extent * self.block_k + lines * self.pad) * self.element.bytes

    @property
    def end(self) -> int:
        return self.offset + self.bytes


class Heads(NamedTuple):
    """The head sizes that a kernel is compiled for, and the elements in one access along each."""

    d: int
    d_v: int
    vector: int
    v_vector: int


class TiledAttention(Pipelined):
    """A block that owns a tile of one side, queries or keys, and streams the other past it."""

    dtype: ElementField
    atom: AtomField = Field(description="Matrix instruction; fixes wave size and lane layout.")
    block: GridField = Field(description="Rows that a block owns, by rows that it streams a step.")
    waves: GridField = Field(
        description="Waves along the block's rows, and along the head. The latter share out the "
        "results, which saves registers, but each computes all the scores."
    )
    max_head: int = Field(
        ge=_HEAD_GRANULE,
        le=MAX_HEAD,
        description="The largest head size. A problem's own are compiled in, rounded up to what "
        "the instruction needs.",
    )
    padding: Literal["npad", "pssk", "psskddv"] = Field(
        description="npad: lengths are whole tiles. pssk: any lengths. In both, head sizes need no "
        "rounding and accesses have 16 bytes. psskddv: any lengths, head sizes and alignment."
    )
    resident: Literal["shared", "registers"] = Field(
        default="shared",
        description="Where an operand that the block owns stays: Q forward, V or dO backward.",
    )

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        require_atom_type(self.atom, self._element)
        if self._element != self.dtype and self.pipeline == "async":
            raise ValueError(f"{self.dtype} must pass through registers to become {self._element}")
        if self.atom.group_waves > 1 or self.atom.k > 32:
            raise ValueError(f"{self.atom} does not take scores from one wave's registers")
        rows, columns = self.atom.tile
        because = "waves by instruction"
        require_multiple("block M", self.block.m, of=self.waves.m * rows, because=because)
        require_multiple("block N", self.block.n, of=lcm(columns, self.atom.k), because="atom")
        require_multiple("max_head", self.max_head, of=self._result_granule, because=because)
        if PAGE_GRANULE % self.block.n:
            raise ValueError(f"block N is {self.block.n}, but must divide {PAGE_GRANULE}")
        if self.threads > MAX_THREADS:
            raise ValueError(
                f"waves={self.waves} makes {self.threads} threads; {MAX_THREADS} is the most"
            )
        return self

    @derived
    def threads(self) -> int:
        return self.waves.m * self.waves.n * self.atom.wave_size

    @property
    def _element(self) -> DType:
        """Of the tiles in shared memory. An instruction without fp8 gets it widened, exactly."""
        return FP16 if self.dtype.bits == 8 and FP16 in self.atom.dtypes else self.dtype

    def _summary(self, *more: str) -> str:
        held = "r" * (self.resident == "registers")
        words = (str(self.block), f"w{self.threads // self.atom.wave_size}{held}", self.padding)
        bounds = (self._pipeline_word(), f"d{self.max_head}", f"b{self.blocks_per_unit}")
        return " ".join(filter(None, (*words, *bounds, *more)))

    @abstractmethod
    def _shared_bytes(self, heads: Heads) -> int: ...

    @derived
    def _most_shared_bytes(self) -> int:
        return self._shared_bytes(Heads(self.max_head, self.max_head, self._widest, self._widest))

    def require_target(self, target: Target) -> None:
        require_atom(self.atom, target)
        refuse_unless(target.reads(self.dtype), f"the fp8 of {target} is {target.fp8}")
        refuse_unless(
            self.pipeline != "async" or target.vendor == "nvidia",
            f"{target} cannot copy straight into padded tiles",
        )
        refuse_unless(
            target.resident_blocks(self.threads, 0, 1) >= self.blocks_per_unit,
            f"{target} cannot hold {self.blocks_per_unit} blocks of {self.threads} threads",
        )
        self._require_shared(self._most_shared_bytes, target)

    def _require_shared(self, needed: int, target: Target) -> None:
        budget = target.shared_budget(self.blocks_per_unit)
        refuse_unless(
            needed <= budget,
            f"needs {needed / KIB:.4g} KiB of shared memory; with blocks_per_unit="
            f"{self.blocks_per_unit}, {target} has {budget / KIB:.4g} KiB. "
            "Use fewer stages or a smaller block",
        )

    @property
    def _widest(self) -> int:
        return WIDEST_ACCESS_BYTES // self._element.bytes

    @property
    def _depth_granule(self) -> int:
        return lcm(_HEAD_GRANULE, self.atom.k)

    @property
    def _result_granule(self) -> int:
        return lcm(self._depth_granule, self.atom.tile[1] * self.waves.n)

    def _heads(self, problem: Attention, target: Target, d_granule: int, v_run: int) -> Heads:
        """`v_run` is the length of V's contiguous runs."""
        heads = Heads(
            round_up(problem.d, d_granule),
            round_up(problem.d_v, self._result_granule),
            widest_vector(self._element, problem.d),
            widest_vector(self._element, v_run),
        )
        refuse_unless(max(heads[:2]) <= self.max_head, f"takes head sizes up to {self.max_head}")
        refuse_unless(
            self.padding == "psskddv" or heads[:2] == (problem.d, problem.d_v),
            "does not pad the head size",
        )
        narrowest = min(heads[2:])
        refuse_unless(
            self.padding == "psskddv" or narrowest == self._widest, "needs 16-byte accesses"
        )
        self._require_copy_width(target, narrowest * self.dtype.bytes)
        return heads

    def _require_lengths(self, problem: Attention, query_rows: int, key_rows: int) -> None:
        whole = problem.s % query_rows == 0 and problem.s_k % key_rows == 0
        refuse_unless(
            self.padding != "npad" or (whole and not problem.has_table),
            "needs equal lengths that are whole tiles",
        )

    @property
    def _transposes_on_read(self) -> bool:
        return self.atom.lanes == "quads" and self._element.bits == 16

    def _tile(self, extent: int, depth: int, vector: int, offset: int = 0) -> SharedTile:
        """With k contiguous. Lines are padded, so a lane's addresses differ by constants."""
        if self.atom.lanes == "quads":
            steps, pack = 1, self._widest
        else:
            instructions = depth // self.atom.k
            steps = max(min(self._widest // self.atom.k_per_lane, instructions & -instructions), 1)
            pack = min(self._widest, steps * self.atom.k_per_lane)
        return SharedTile(
            self._element, extent, depth, vector, self._widest, pack, steps, offset=offset
        )

    def _across(self, tile: SharedTile) -> SharedTile:
        """The same memory, for a product whose k runs across its lines."""
        # Without ldmatrix a lane reads a square, of which this keeps 16 registers at most.
        weave = 4 * WIDEST_ACCESS_BYTES // (self.atom.k_per_lane * self._element.bytes)
        pack = self._widest if self._transposes_on_read else min(weave, 4)
        return tile._replace(
            extent=tile.block_k, block_k=tile.extent, k_contiguous=False, steps=1, pack=pack
        )

    def _tile_config(self, tile: SharedTile) -> Config:
        fields = {name: value for name, value in tile._asdict().items() if name != "element"}
        pipeline = Symbol(f"pipeline::{self.pipeline}")
        return {"Element": tile.element, "Pipeline": pipeline, "threads": self.threads, **fields}

    def _product(self, rows: int, right: SharedTile, waves: Grid) -> Config:
        """For an `Accumulator`."""
        return {
            "Element": self._element,
            "Atom": self.atom,
            **({} if self._transposes_on_read else {"always_weaves": True}),
            "threads": self.threads,
            "waves_m": waves.m,
            "waves_n": waves.n,
            "a_tile": {"extent": rows},
            "b_tile": self._tile_config(right),
        }

    def _result(self, right: SharedTile, output: DType, size: int, room: int) -> Config:
        """The same for the block's own rows, and their way out through `room` shared bytes."""
        band_rows = self.waves.m * self.atom.tile[0]
        bands = self.block.m // band_rows
        row_bytes = right.extent * output.bytes + WIDEST_ACCESS_BYTES
        fitting = [n for n in range(1, bands + 1) if bands % n == 0]
        staged = max((n for n in fitting if n * band_rows * row_bytes <= room), default=0)
        epilogue = self.epilogue if staged and output.bits < 32 else "direct"
        return {
            **self._product(self.block.m, right, self.waves),
            "Epilogue": Symbol(f"epilogue::{epilogue}"),
            "c_tile": {
                "Staged": output,
                "vector": widest_vector(output, size),
                "staged_bands": staged,
                "staged_row_bytes": row_bytes,
            },
        }

    def _frame(self, stage_bytes: int) -> Config:
        return {
            **self._pipeline_config(),
            "stage_bytes": stage_bytes,
            "own_rows": self.block.m,
            "step_rows": self.block.n,
            "padded_rows": self.padding != "npad",
            "padded_head": self.padding == "psskddv",
        }

    def _work(
        self,
        problem: Attention,
        target: Target,
        blocks: int,
        steps: float,
        heads: Heads,
        *,
        depth: int,
        width: int,
        memory_bytes: float,
        busy_share: float = 1,
    ) -> Work:
        """For `steps` in all. A step's first products total `depth`, its second ones `width`."""
        (m, n), size = self.block, self._element.bytes
        columns = (depth * self.waves.n + width) * busy_share
        streamed = n * (heads.d + heads.d_v)
        read = columns * n * self.waves.m + m * depth * busy_share * (self.resident == "shared")
        loads = n * (heads.d / heads.vector + heads.d_v / heads.v_vector)
        extra = _BIAS_INSTRUCTIONS[problem.bias] + _DROPOUT_INSTRUCTIONS * bool(problem.p_drop)
        per_score = (8 + extra + (self.padding != "npad") / 8) * self.waves.n * busy_share
        return Work(
            dtype=self._element,
            matrix_flop=2 * m * n * columns * steps,
            matrix_efficiency=matrix_efficiency(self.atom, target),
            instructions=(per_score * m * n + 6 * loads + 100 * self.threads) * steps
            + 600 * self.threads * blocks,
            memory_bytes=memory_bytes,
            cache_bytes=(streamed * steps + m * (depth + width) * blocks) * size,
            shared_bytes=(read + streamed) * size * steps,
            registers=min(
                m * (width + n * self.waves.n) // self.threads + 80,
                target.register_budget(self.threads, self.blocks_per_unit),
            ),
            round_trips=3 + steps / blocks / max(self.stages - 1, 1),
        )

    def _slice_choices(self, target: Target, blocks: int, steps: int) -> tuple[int, ...]:
        """First the split that just fills the card, as long as each slice has a few steps."""
        registers = target.register_budget(self.threads, self.blocks_per_unit)
        resident = target.resident_blocks(self.threads, self._most_shared_bytes, registers)
        active = target.card.compute_units * max(resident, 1)
        most = max(min(steps // 4, 128), 1)
        filling = min(max(active // max(blocks, 1), 1), most)
        others = (n for n in (2, 4, 8, 16, 32, 64) if n <= most and n * blocks <= 4 * active)
        return tuple(dict.fromkeys((filling, 1, *others)))
