"""The kernel for the gradient of pooling."""

from math import prod
from typing import Literal, NamedTuple, Self

from pydantic import Field, model_validator

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Config, Symbol, Work
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.lines.problem import FloatField, buffers
from ckprof.registry.ops.conv.axis import as_volume
from ckprof.registry.ops.pool.backward import PoolBackwardProblem, overlapping
from ckprof.registry.ops.pool.window import axes_config, offset, require_channels, require_reach
from ckprof.registry.parts.divisor import divisor
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, Width

_MOST_VECTORS_IN_FLIGHT, _MOST_ELEMENTS_IN_FLIGHT = 4, 12


class GatherPoolGradient(Instance[PoolBackwardProblem]):
    """Each thread sums what one vector of dx gets from the windows that hold its elements.

    Nothing is cleared first or added atomically. The window is compiled in.
    """

    op = PoolBackwardProblem.op
    kernel = "gather"
    identity = ("dtype", "threads", "vector", "offset_bits")

    dtype: FloatField
    threads: Literal[64, 128, 256, 512, 1024] = Field(description="Threads in a block.")
    vector: Width = Field(
        description="Channels that one thread stores at once, or in NCHW columns."
    )
    offset_bits: Literal[32, 64] = Field(
        default=32, description="64 is for tensors of 2 GiB or more."
    )

    @model_validator(mode="after")
    def _vector_fits(self) -> Self:
        if self.vector > (widest := WIDEST_ACCESS_BYTES // self.dtype.bytes):
            raise ValueError(f"vector may be at most {widest} for {self.dtype}")
        return self

    def summary(self) -> str:
        return f"gather {self.threads}t v{self.vector}" + " i64" * (self.offset_bits == 64)

    def require_target(self, target: Target) -> None:
        """It needs only what every target has."""

    def _plan(self, problem: PoolBackwardProblem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(split_k == 1, "has no split-K")
        has_planes = problem.x.strides[-1] == 1
        channels, columns = (1, self.vector) if has_planes else (self.vector, 1)
        require_channels(problem, channels)
        refuse_unless(
            problem.input[-1] % columns == 0, "the width is not a multiple of the vector width"
        )
        require_reach(problem, self.offset_bits)
        *outer, width = problem.axes
        windows = prod(map(overlapping, outer)) * overlapping(width, columns)
        tasks = problem.x.size // self.vector
        most_loads = _MOST_ELEMENTS_IN_FLIGHT if channels == 1 else _MOST_VECTORS_IN_FLIGHT
        rounds = ceil_div(windows, most_loads)
        loads = ceil_div(windows, rounds)
        read_bytes = sum(tensor.element.bytes for tensor in problem.inputs.values())
        per_task = 50 + self.vector * (2 + 3 * problem.reduction_length) + 24 * windows
        work = Work(
            instructions=tasks * per_task * self.offset_bits / 32,
            memory_bytes=problem.bytes,
            cache_bytes=problem.bytes + problem.y.size * read_bytes,
            registers=24 + self.vector + loads * ceil_div(channels * read_bytes, 4),
            round_trips=rounds,
        )
        parts, blocks = (_Gather(self, problem, columns, loads),), ceil_div(tasks, self.threads)
        launch = LaunchPlan(
            "pool/gradient.hpp", "pool_gradient", parts, blocks, self.threads, work=work
        )
        return ProgramPlan((launch,))


class _Gather(NamedTuple):
    instance: GatherPoolGradient
    problem: PoolBackwardProblem
    columns: int
    loads_in_flight: int

    def config(self) -> Config:
        problem, vector, bits = self.problem, self.instance.vector, self.instance.offset_bits
        channels = problem.x.strides[-1]
        axes = axes_config(problem, bits, baked=True)
        for name, axis, span in zip(
            axes, as_volume(problem.axes), (1, 1, self.columns), strict=True
        ):
            axes[name] = {
                **axes[name],
                "overlapping": overlapping(axis, span),
                "all_overlap": overlapping(axis, span) == axis.output,
                "tasks": divisor(axis.input // span, baked=False),
            }
        return {
            "Offset": Symbol(f"int{bits}"),
            "vector": vector,
            "columns": self.columns,
            "loads_in_flight": self.loads_in_flight,
            "count_pads": problem.count_pads,
            **buffers(problem, "dy", "indices", "dx"),
            **axes,
            "vectors": divisor(channels * self.columns // vector, baked=False),
            "tasks": offset(problem.x.size // vector, bits),
            "y_image": offset(channels * prod(problem.output), bits),
        }
