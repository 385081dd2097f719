"""CK Tile's GEMM main loops, on which its convolutions run too."""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.ck_tile.instance import WAVE_SIZE, Shape, validate_dtype
from ckprof.registry.core.launch import Buffer, ForeignLaunch, Work
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import FP32, DType
from ckprof.registry.hardware.targets import MAX_THREADS, Target
from ckprof.registry.model import Grid, GridField, Model, Tile, TileField
from ckprof.registry.parts.clear import clear
from ckprof.registry.parts.reduce import FEW_SLICES, sum_slices
from ckprof.registry.parts.split_k import split_choices
from ckprof.registry.parts.vectors import widest_vector
from ckprof.registry.parts.workspace import Workspace
from ckprof.registry.reading import Scalar

LOOP_IDENTITY = ("dtype", "block", "warps", "warp_tile", "pipeline", "scheduler")
LAUNCH_IDENTITY = ("blocks_per_cu", "group_num", "m01")
WARP_TILES = (Tile(32, 32, 8), Tile(32, 32, 16), Tile(16, 16, 16), Tile(16, 16, 32))
# The pipeline `mem` keeps this much in flight on a compute unit, in two to eight stages.
_BYTES_IN_FLIGHT = 32 * 1024


class Product(NamedTuple):
    """The sizes of one GEMM for each group."""

    m: int
    n: int
    k: int
    groups: int = 1


BlockField = Annotated[TileField, Field(description="M, N and K handled by one block per step.")]
WarpsField = Annotated[GridField, Field(description="Waves along M and N.")]
WarpTileField = Annotated[
    TileField, Field(description="M, N and K of a wave's matrix instructions.")
]
PipelineField = Annotated[
    Literal["compv1", "mem", "compv3", "compv4"],
    Field(
        description="compv1 is the basic loop, mem prefetches deeply, compv3 interleaves loads "
        "with matrix instructions, and compv4 does so with two buffers in LDS."
    ),
]
SchedulerField = Annotated[
    Literal["intrawave", "interwave"],
    Field(description="With interwave, which needs mem, waves take turns."),
]
BlocksPerCuField = Annotated[int, Field(ge=1, le=8, description="CK's kBlockPerCu.")]
GroupNumField = Annotated[
    int, Field(ge=1, le=1024, description="Large groups in the order of the tiles.")
]
M01Field = Annotated[int, Field(ge=1, le=1024, description="Rows of tiles that run together.")]


class CkLoop(NamedTuple):
    """The main loop that an instance's fields of the same names describe."""

    dtype: DType
    block: Tile
    warps: Grid
    warp_tile: Tile
    pipeline: str
    scheduler: str
    blocks_per_cu: int

    @classmethod
    def of(cls, instance: Model) -> Self:
        return cls(*(getattr(instance, name) for name in cls._fields))

    def validate(self) -> None:
        validate_dtype(self.dtype)
        if self.warp_tile not in WARP_TILES:
            choices = ", ".join(map(str, WARP_TILES))
            raise ValueError(f"warp_tile is {self.warp_tile}, but must be one of {choices}")
        for axis, extent, warps, each in zip(
            "mnk", self.block, (*self.warps, 1), self.warp_tile, strict=True
        ):
            if extent % (warps * each):
                raise ValueError(
                    f"block.{axis} is {extent}, but must be a multiple of the {warps * each} "
                    "that its waves cover"
                )
        if self.threads > MAX_THREADS:
            raise ValueError(f"warps is {self.warps}, but a block has at most 16 waves")
        if self.scheduler == "interwave" and self.pipeline != "mem":
            raise ValueError("the scheduler interwave needs the pipeline mem")

    @property
    def threads(self) -> int:
        return self.warps.m * self.warps.n * WAVE_SIZE

    @property
    def shared_bytes(self) -> int:
        """The LDS that its tiles need at least. CK decides the exact amount."""
        return self._step_bytes * (2 if self.pipeline == "compv4" else 1)

    @property
    def _step_bytes(self) -> int:
        return (self.block.m + self.block.n) * self.block.k * self.dtype.bytes

    @property
    def summary(self) -> str:
        return f"CK {self.block} w{self.warps} {self.pipeline}"

    @property
    def takes_any_tail(self) -> bool:
        """Whether one variant of the main loop serves every long K."""
        return self.pipeline in ("compv1", "compv3")

    def variant_of(self, steps: int) -> int:
        """The fewest steps along K that take the same variant of the main loop.

        CK compiles a variant for each number of steps that its prefetching can leave over. Its host
        code confirms this choice before a launch.
        """
        stages = 2
        if self.pipeline == "mem":
            in_flight = _BYTES_IN_FLIGHT // max(4 * WAVE_SIZE // self.threads, 1)
            stages = min(max(ceil_div(in_flight, self._step_bytes), 2), 8)
        period = 1 if self.takes_any_tail else stages
        return min(steps, stages + 1 + (steps - stages - 1) % period)

    def steps(self, product: Product, split_k: int) -> int:
        return ceil_div(product.k, self.block.k * split_k)

    def _tiles(self, product: Product) -> int:
        return ceil_div(product.m, self.block.m) * ceil_div(product.n, self.block.n)

    def parameters(self, product: Product, output: DType, split_k: int) -> dict[str, Scalar]:
        return {
            "steps": self.variant_of(self.steps(product, split_k)),
            "base_pipeline": self.pipeline,
            "double_smem_buffer": self.pipeline == "compv4",
            "c_dtype": (output if split_k == 1 else FP32).name,
            "memory_operation": "set" if split_k == 1 else "atomic_add",
        }

    def split_choices(self, product: Product, target: Target, *, first: bool) -> tuple[int, ...]:
        tiles, steps = self._tiles(product) * product.groups, self.steps(product, 1)
        active = target.card.compute_units * self.blocks_per_cu
        return split_choices(tiles, steps, active, fills_first=first)

    def shape(self, product: Product, split_k: int, memory_bytes: int) -> Shape:
        (m, n, k), steps = self.block, self.steps(product, split_k)
        tiles = self._tiles(product)
        all_steps = tiles * product.groups * split_k * steps
        read_bytes = (m * self.warps.n + n * self.warps.m) * k * self.dtype.bytes
        work = Work(
            dtype=self.dtype,
            matrix_flop=2 * m * n * k * all_steps,
            memory_bytes=memory_bytes,
            cache_bytes=self._step_bytes * all_steps,
            shared_bytes=(self._step_bytes + read_bytes) * all_steps,
            registers=64 + (m * n + self._step_bytes // 4) // self.threads,
            round_trips=1 + steps / 2,
        )
        return Shape((tiles, product.groups, split_k), self.threads, self.shared_bytes, work)


def summed(output: Buffer, split_k: int, launch: Callable[[Buffer], ForeignLaunch]) -> ProgramPlan:
    """Plan a kernel that writes a packed output, or with split-K adds to it atomically.

    As in CK's examples with two stages, the slices add in fp32 and a last launch rounds the sums.
    """
    if split_k == 1:
        return ProgramPlan((launch(output),))
    if output.dtype == FP32:
        return ProgramPlan((*clear(output), launch(output)))
    workspace = Workspace()
    sums = workspace.take(FP32, output.size)
    refuse_unless(workspace.size_bytes < 2**31, "would need 2 GiB or more for its sums")
    rounding = sum_slices(sums, output, widest_vector(FP32, output.size), FEW_SLICES)
    return ProgramPlan((*clear(sums), launch(sums), rounding), workspace.size_bytes)
