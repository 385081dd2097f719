"""The main loop of `kernels/gemm/skinny.hpp`, which plain and scaled GEMM share."""

from typing import NamedTuple

from ckprof.registry.arithmetic import ceil_div, require_multiple
from ckprof.registry.core.launch import Config, Runtime, Work
from ckprof.registry.core.planning import LaunchPlan, Part, ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import Atom
from ckprof.registry.hardware.dtypes import FP32, DType
from ckprof.registry.hardware.targets import KIB, MAX_THREADS, Target
from ckprof.registry.mainloops.instructions import (
    matrix_efficiency,
    require_atom,
    validate_atom_type,
)
from ckprof.registry.model import Tile
from ckprof.registry.ops.gemm.matrices import require_alignment, result_names
from ckprof.registry.ops.gemm.partials import finish_launch, take_partials
from ckprof.registry.ops.gemm.problem import GemmProblem
from ckprof.registry.ops.gemm.table import ProductTable, product_table, tile_count
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.split_k import split_choices
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector
from ckprof.registry.parts.workspace import Workspace

# Each tile of rows reads all weights again.
_MOST_ROWS = 256
# One matrix instruction takes this many columns of B, and up to four lanes share a column.
_COLUMNS, _LANES_PER_COLUMN = 16, 4
# Keeps the rows that the lanes of a wave hold in different banks.
_STAGING_PAD = 4
# These are fitted to H100 times: the instructions that unpack a weight, and the cost of a byte of
# A. All blocks read the same bytes of A, and read them in pieces unless B is preshuffled.
_UNPACKING, _SHUFFLED_A_WEIGHT, _PLAIN_A_WEIGHT = 2, 0.3, 0.65


class SkinnyLoop(NamedTuple):
    """The waves of a block take turns along K, and load A and B straight into their fragments."""

    dtype: DType
    b_dtype: DType
    atom: Atom
    block: Tile
    waves: int
    blocks_per_unit: int

    def validate(self) -> None:
        atom, block = self.atom, self.block
        validate_atom_type(atom, self.dtype)
        if self.dtype.bits != 16:
            raise ValueError("dtype must have 16 bits")
        columns, rows = atom.tile
        if atom.group_waves > 1 or columns != _COLUMNS:
            raise ValueError(f"{atom} does not take {_COLUMNS} columns of B from registers")
        require_multiple("block M", block.m, of=rows, because=str(atom))
        require_multiple("block N", block.n, of=_COLUMNS, because="strips of B")
        panel = _LANES_PER_COLUMN * self._chunk
        require_multiple("block K", block.k, of=panel, because="panels of B")
        if self._threads > MAX_THREADS:
            raise ValueError(f"a block may have {MAX_THREADS} threads; use fewer waves")

    @property
    def summary(self) -> str:
        return f"skinny {self.block} w{self.waves}"

    @property
    def _chunk(self) -> int:
        """Weights in one load."""
        return 8 * WIDEST_ACCESS_BYTES // self.b_dtype.bits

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

    def split_choices(self, problem: GemmProblem, target: Target) -> tuple[int, ...]:
        """Every wave of a slice gets at least one step."""
        tiles = tile_count(problem, self.block)
        active = target.card.compute_units * self.blocks_per_unit
        return split_choices(tiles, problem.k // self.block.k, active, fewest_steps=self.waves)

    def plan(
        self,
        problem: GemmProblem,
        target: Target,
        split_k: int,
        kernel: tuple[str, str],
        *more: Part,
        preshuffled: bool = False,
    ) -> ProgramPlan:
        """`kernel` is a header and its entry point, whose config also has the parts `more`."""
        refuse_unless(problem.m <= _MOST_ROWS, f"is for at most {_MOST_ROWS} rows")
        require_alignment(problem, "a", widest_vector(self.dtype))
        if not preshuffled:
            require_alignment(problem, "b", self._chunk)
        for name in ("a", "b", *result_names(problem)):
            lines = self.block.n if name == "b" else self.block.m
            line_bytes = problem.stored_strides(name)[-1] * problem.stored(name).element.bytes
            refuse_unless(lines * line_bytes < 2**31, "needs 64-bit offsets")
        table = product_table(problem, self.block)
        workspace, blocks = Workspace(), table.tiles * split_k
        split, finish = members(slices=1), []
        if split_k > 1:
            partials = take_partials(workspace, FP32, self.block, blocks)
            split = members(slices=Runtime(split_k), atomic=False, partials=partials)
            finish = [finish_launch("tiled", table, split, partials, table.tiles, vector=1)]
        own: Part = _Block(self, problem)
        parts = own, members(whole=split_k == 1), split, table, *more
        shape = blocks, self._threads, self._shared_bytes, self.blocks_per_unit
        a_weight = _SHUFFLED_A_WEIGHT if preshuffled else _PLAIN_A_WEIGHT
        work = self._work(problem, table, target, split_k, a_weight)
        return ProgramPlan(
            (LaunchPlan(*kernel, parts, *shape, work), *finish), workspace.size_bytes
        )

    def _work(
        self,
        problem: GemmProblem,
        table: ProductTable,
        target: Target,
        slices: int,
        a_weight: float,
    ) -> Work:
        m, n, k = self.block
        depth, blocks = table.tiles * table.steps * k, table.tiles * slices
        a_bytes = a_weight * min(m, problem.m) * self.dtype.bytes
        per_weight = _UNPACKING if self.b_dtype != self.dtype else 1 / self._chunk
        return Work(
            dtype=self.dtype,
            matrix_flop=2 * m * n * depth,
            matrix_efficiency=matrix_efficiency(self.atom, target),
            instructions=per_weight * n * depth + (200 * self._threads + 50 * m * n) * blocks,
            memory_bytes=table.memory_bytes,
            cache_bytes=(a_bytes + n * self.b_dtype.bits / 8) * depth,
            shared_bytes=2 * self._shared_bytes * blocks,
            registers=target.register_budget(self._threads, self.blocks_per_unit),
            round_trips=2 + ceil_div(ceil_div(problem.k, k * slices), self.waves),
        )


class _Block(NamedTuple):
    """The members of the config that describe a block's tile."""

    loop: SkinnyLoop
    problem: GemmProblem

    def config(self) -> Config:
        loop, problem = self
        m, n, k = loop.block
        return {
            "Element": loop.dtype,
            "Atom": loop.atom,
            "block_k": k,
            "waves": loop.waves,
            "a_tile": {"extent": m, "source_k_contiguous": True},
            "b_tile": {"extent": n, "source_k_contiguous": True},
            "staged_row_bytes": loop.staged_row_bytes,
            "row_tiles": divisor(ceil_div(problem.m, m), baked=False),
            "column_tiles": divisor(ceil_div(problem.n, n), baked=False),
            "batched": bool(problem.batch_count),
        }
