"""Scaled GEMM for a few rows, as when a language model decodes."""

from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div, require_multiple
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Config, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import AtomField
from ckprof.registry.hardware.dtypes import FP32
from ckprof.registry.hardware.targets import KIB, MAX_THREADS, Target
from ckprof.registry.mainloops.instructions import (
    matrix_efficiency,
    require_atom,
    validate_atom_type,
)
from ckprof.registry.model import TileField
from ckprof.registry.ops.gemm.matrices import require_alignment, result_names
from ckprof.registry.ops.gemm.partials import finish_launch, take_partials
from ckprof.registry.ops.gemm.table import ProductTable, product_table, tile_count
from ckprof.registry.ops.scaled_gemm.problem import (
    CHUNK_BYTES,
    PANEL_CHUNKS,
    SCALED_KIND,
    STRIP,
    ATypeField,
    BTypeField,
    ScaledGemmProblem,
)
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.split_k import split_choices
from ckprof.registry.parts.workspace import Workspace

# Each tile of rows reads all weights again.
_MOST_ROWS = 256
# Keeps the rows that the lanes of a wave hold in different banks.
_STAGING_PAD = 4
# These are fitted to H100 times: the instructions for each weight, and the cost of a byte of A. All
# blocks read the same bytes of A, and read them in pieces unless the weights are preshuffled.
_UNPACKING, _SHUFFLED_A_WEIGHT, _PLAIN_A_WEIGHT = 2, 0.3, 0.65


class Skinny(Instance[ScaledGemmProblem]):
    """The waves of a block take turns along K, and load A and B straight into their fragments.

    Weights are unpacked in registers, and may be preshuffled or not. Even a narrow B fills the
    device in one launch.
    """

    op = ScaledGemmProblem.op
    keeps_subnormals = False
    kernel = "skinny"
    identity = ("layout", "dtype", "b_dtype", "atom", "block", "waves", "blocks_per_unit")
    kind = SCALED_KIND

    dtype: ATypeField
    b_dtype: BTypeField
    layout: Literal["mk_nk"] = Field(default="mk_nk", description="A and B both run along K.")
    atom: AtomField = Field(description="Matrix instruction.")
    block: TileField = Field(description="M and N of a block's tile, and K of one wave's step.")
    waves: int = Field(ge=1, le=32, description="Waves that share the tile's reduction.")
    blocks_per_unit: int = Field(
        default=1, ge=1, le=16, description="Blocks that must fit on a compute unit."
    )

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        atom, block = self.atom, self.block
        validate_atom_type(atom, self.dtype)
        if self.dtype.bits != 16 or self.b_dtype.bits not in (4, 8):
            raise ValueError("dtype must have 16 bits, and b_dtype 4 or 8")
        columns, rows = atom.tile
        if atom.group_waves > 1 or columns != STRIP:
            raise ValueError(f"{atom} does not take {STRIP} columns of B from registers")
        require_multiple("block M", block.m, of=rows, because=str(atom))
        require_multiple("block N", block.n, of=STRIP, because="strips of B")
        require_multiple("block K", block.k, of=PANEL_CHUNKS * self._chunk, because="panels of B")
        if self._threads > MAX_THREADS:
            raise ValueError(f"a block may have {MAX_THREADS} threads; use fewer waves")
        return self

    def summary(self) -> str:
        return f"skinny {self.block} w{self.waves}"

    @property
    def _chunk(self) -> int:
        """Weights in one load."""
        return 8 * CHUNK_BYTES // self.b_dtype.bits

    @property
    def _threads(self) -> int:
        return self.waves * self.atom.wave_size

    @property
    def staged_row_bytes(self) -> int:
        return (self.block.n + _STAGING_PAD) * FP32.bytes

    @property
    def _shared_bytes(self) -> int:
        return self.waves * self.block.m * self.staged_row_bytes

    def require_target(self, target: Target) -> None:
        require_atom(self.atom, target)
        budget = target.shared_budget(self.blocks_per_unit)
        refuse_unless(
            self._shared_bytes <= budget,
            f"needs {self._shared_bytes / KIB:.4g} KiB of shared memory; {target} leaves it "
            f"{budget / KIB:.4g} KiB. Use fewer waves or a smaller block",
        )

    def split_choices(self, problem: ScaledGemmProblem, target: Target) -> tuple[int, ...]:
        """Every wave of a slice gets at least one step."""
        tiles = tile_count(problem, self.block)
        active = target.card.compute_units * self.blocks_per_unit
        return split_choices(tiles, problem.k // self.block.k, active, fewest_steps=self.waves)

    def _require_matrix(self, problem: ScaledGemmProblem, name: str) -> None:
        if name == "a":
            require_alignment(problem, name, CHUNK_BYTES // self.dtype.bytes)
        elif name == "b" and not problem.preshuffle:
            require_alignment(problem, name, self._chunk)
        lines = self.block.n if name == "b" else self.block.m
        line_bytes = problem.stored_strides(name)[-1] * problem.stored(name).element.bytes
        refuse_unless(lines * line_bytes < 2**31, "needs 64-bit offsets")

    def _plan(self, problem: ScaledGemmProblem, target: Target, split_k: int) -> ProgramPlan:
        k = self.block.k
        refuse_unless(problem.m <= _MOST_ROWS, f"is for at most {_MOST_ROWS} rows")
        refuse_unless(problem.scales.depth % k == 0, f"needs scale blocks of {k} along K")
        table = product_table(problem, self.block)
        for name in ("a", "b", *result_names(problem)):
            self._require_matrix(problem, name)
        workspace, blocks = Workspace(), table.tiles * split_k
        split, finish = members(slices=1), []
        if split_k > 1:
            partials = take_partials(workspace, FP32, self.block, blocks)
            split = members(slices=Runtime(split_k), atomic=False, partials=partials)
            finish = [finish_launch("tiled", table, split, partials, table.tiles, vector=1)]
        parts = (
            _Block(self, problem),
            members(whole=split_k == 1),
            split,
            table,
            problem.scales.reachable(),
        )
        shape = blocks, self._threads, self._shared_bytes, self.blocks_per_unit
        work = self._work(problem, table, target, split_k)
        multiply = LaunchPlan("scaled_gemm/skinny.hpp", "skinny_gemm", parts, *shape, work)
        return ProgramPlan((multiply, *finish), workspace.size_bytes)

    def _work(
        self, problem: ScaledGemmProblem, table: ProductTable, target: Target, slices: int
    ) -> Work:
        m, n, k = self.block
        depth, blocks = table.tiles * table.steps * k, table.tiles * slices
        a_weight = _SHUFFLED_A_WEIGHT if problem.preshuffle else _PLAIN_A_WEIGHT
        a_bytes = a_weight * min(m, problem.m) * self.dtype.bytes
        return Work(
            dtype=self.dtype,
            matrix_flop=2 * m * n * depth,
            matrix_efficiency=matrix_efficiency(self.atom, target),
            instructions=_UNPACKING * n * depth + (200 * self._threads + 50 * m * n) * blocks,
            memory_bytes=table.memory_bytes,
            cache_bytes=(a_bytes + n * self.b_dtype.bits / 8) * depth,
            shared_bytes=2 * self._shared_bytes * blocks,
            registers=target.register_budget(self._threads, self.blocks_per_unit),
            round_trips=2 + ceil_div(ceil_div(problem.k, k * slices), self.waves),
        )


class _Block(NamedTuple):
    """The members of the config that describe a block's tile."""

    instance: Skinny
    problem: ScaledGemmProblem

    def config(self) -> Config:
        instance, problem = self
        m, n, k = instance.block
        return {
            "Element": instance.dtype,
            "Atom": instance.atom,
            "block_k": k,
            "waves": instance.waves,
            "a_tile": {"extent": m, "source_k_contiguous": True},
            "b_tile": {"extent": n, "source_k_contiguous": True},
            "staged_row_bytes": instance.staged_row_bytes,
            "preshuffled": problem.preshuffle,
            "row_tiles": divisor(ceil_div(problem.m, m), baked=False),
            "column_tiles": divisor(ceil_div(problem.n, n), baked=False),
            "batched": bool(problem.batch_count),
        }
