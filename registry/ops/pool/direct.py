"""The pooling kernel."""

from math import prod
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div, require_multiple
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Buffer, Config, Runtime, Symbol, Work
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import KIB, MAX_THREADS, Target
from ckprof.registry.ops.conv.axis import Axis, as_volume
from ckprof.registry.ops.pool.problem import PoolProblem, PoolTypeField
from ckprof.registry.ops.pool.window import axes_config, offset, require_channels, require_reach
from ckprof.registry.parts.divisor import divisor, number
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, Width

_SECTOR_BYTES = 32


class DirectPool(Instance[PoolProblem]):
    """Each thread reduces the windows of a few neighbouring channels, read from global memory.

    The problem's reduction and its options are compiled in. In NCHW, every channel counts as an
    image of its own.
    """

    op = PoolProblem.op
    kernel = "direct"
    identity = ("dtype", "threads", "vector", "rows", "slices", "bakes", "offset_bits")

    dtype: PoolTypeField
    threads: int = Field(ge=32, le=MAX_THREADS, description="Threads in a block.")
    vector: Width = Field(description="Channels that one thread loads and stores at once.")
    rows: int = Field(default=1, ge=1, le=64, description="Rows of y that one thread computes.")
    slices: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256] = Field(
        default=1, description="Threads that share a window, for large ones with few outputs."
    )
    bakes: Literal["nothing", "filter"] = Field(
        default="filter",
        description="filter: window, strides, dilations and pads are compiled in. Sizes never are.",
    )
    offset_bits: Literal[32, 64] = Field(
        default=32, description="64 is for tensors of 2 GiB or more."
    )

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        require_multiple("threads", self.threads, of=self.slices, because="slices")
        if self.vector > (widest := WIDEST_ACCESS_BYTES // self.dtype.bytes):
            raise ValueError(f"vector may be at most {widest} for {self.dtype}")
        if self.slices > 1 and self.rows > 1:
            raise ValueError("with slices, rows must be 1")
        return self

    def summary(self) -> str:
        words = (
            f"pool {self.threads}t v{self.vector}",
            f"r{self.rows}" * (self.rows > 1),
            f"/{self.slices}" * (self.slices > 1),
            "any" * (self.bakes == "nothing"),
            "i64" * (self.offset_bits == 64),
        )
        return " ".join(filter(None, words))

    def _shared_bytes(self, indexed: bool) -> int:
        return self.threads * self.vector * (8 if indexed else 4) * (self.slices > 1)

    def require_target(self, target: Target) -> None:
        refuse_unless(
            self.threads % target.wave_size == 0,
            f"the waves of {target} have {target.wave_size} lanes",
        )
        refuse_unless(
            self._shared_bytes(indexed=True) <= target.shared_bytes,
            f"needs more than the {target.shared_bytes // KIB} KiB of shared memory of {target}",
        )

    def _plan(self, problem: PoolProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(split_k == 1, "has no split-K")
        require_channels(problem, self.vector)
        refuse_unless(self.slices <= problem.taps, "has more slices than the window has taps")
        require_reach(problem, self.offset_bits)

        _, height, _ = as_volume(problem.axes)
        strips = ceil_div(height.output, self.rows)
        tasks = problem.y.size // height.output * strips // self.vector
        blocks = ceil_div(tasks * self.slices, self.threads)
        own_taps = ceil_div(problem.taps, self.slices)
        rounds = ceil_div(own_taps, self._most_loads_in_flight)
        loads_in_flight = (
            ceil_div(own_taps, rounds) if self.is_baked else self._most_loads_in_flight
        )
        windows = _Windows(self, problem, loads_in_flight, strips, tasks)
        shape = blocks, self.threads, self._shared_bytes(problem.return_index)
        work = self._work(problem, height, blocks, rounds, loads_in_flight)
        launch = LaunchPlan("pool/direct.hpp", "pool_direct", (windows,), *shape, work=work)
        return ProgramPlan((launch,))

    @property
    def is_baked(self) -> bool:
        return self.bakes == "filter"

    @property
    def _most_loads_in_flight(self) -> int:
        """8-bit floats get fewer, because converting them takes many registers."""
        if self.dtype.bits == 8 and not self.dtype.is_integer:
            return min(ceil_div(16, self.vector), 4)
        return 9 if self.is_baked else 4

    def _work(
        self, problem: PoolProblem, height: Axis, blocks: int, rounds: int, loads_in_flight: int
    ) -> Work:
        rows, threads = min(self.rows, height.output), blocks * self.threads
        per_element = (5 if problem.return_index else 2) + 4 * (self.dtype.bits == 8)
        is_unrolled = self.is_baked and rounds == self.slices == 1
        per_tap = self.vector * per_element + (4 if is_unrolled else 16 if self.is_baked else 40)
        per_window = (
            rounds * loads_in_flight * per_tap + 40 + 6 * self.vector * self.slices.bit_length()
        )
        # A row is read once by each strip that needs it, and a plane once by each window.
        read_rows = min(rows * height.filter, (rows - 1) * height.stride + height.window)
        planes = prod(axis.products / axis.used_inputs for axis in problem.axes[:-2])
        rereads = planes * max(read_rows * height.output / rows / height.used_inputs, 1)
        run_bytes = self.threads // self.slices * self.vector * self.dtype.bytes
        return Work(
            instructions=threads
            * (60 + rows * per_window)
            * (1.5 if self.offset_bits == 64 else 1),
            memory_bytes=problem.needed_bytes,
            cache_bytes=problem.needed_bytes * rereads * max(_SECTOR_BYTES / run_bytes, 1),
            registers=24 + loads_in_flight * ceil_div(self.vector * self.dtype.bytes, 4),
            round_trips=rows * rounds + self.slices.bit_length() / 8,
        )


class _Windows(NamedTuple):
    instance: DirectPool
    problem: PoolProblem
    loads_in_flight: int
    strips: int
    """The height of y is cut into this many strips of `rows` rows."""
    tasks: int
    """A task is one vector of channels in one strip."""

    def config(self) -> Config:
        instance, problem = self.instance, self.problem
        channels = problem.x.strides[-1]
        options = ("is_max", "return_index", "propagate_nan", "count_pads")
        return {
            "Element": instance.dtype,
            "Offset": Symbol(f"int{instance.offset_bits}"),
            **{name: getattr(instance, name) for name in ("vector", "rows", "slices")},
            **{name: getattr(problem, name) for name in options},
            "loads_in_flight": self.loads_in_flight,
            **{name: Buffer(name, it.element, it.size) for name, it in problem.tensors.items()},
            **axes_config(problem, instance.offset_bits, baked=instance.is_baked),
            "taps": number(problem.taps, baked=instance.is_baked),
            "vectors": divisor(channels // instance.vector, baked=False),
            "strips": divisor(self.strips, baked=False),
            "tasks": self._offset(self.tasks),
            "x_image": self._offset(channels * prod(problem.input)),
            "y_image": self._offset(channels * prod(problem.output)),
        }

    def _offset(self, value: int) -> Runtime:
        return offset(value, self.instance.offset_bits)
