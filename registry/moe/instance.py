"""What the kernels of a mixture of experts share."""

from abc import abstractmethod

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.divisor import divisor
from ckprof.registry.dtypes import FP32
from ckprof.registry.errors import refuse_unless
from ckprof.registry.instance import Instance
from ckprof.registry.launch import Buffer, Deferred, Launch, Program, Runtime, Work
from ckprof.registry.moe.problem import LayoutField, MoeProblem
from ckprof.registry.moe.sorting import Sorting
from ckprof.registry.pipelined import widest_vector
from ckprof.registry.targets import Target

_COMBINE_THREADS = 128


class MoeInstance(Instance[MoeProblem]):
    """A kernel for one layout. Sizes are passed at launch, and routing is read on the device."""

    op = MoeProblem.op
    kind = ("dtype", "layout")

    layout: LayoutField

    def program(self, problem: MoeProblem, target: Target, split_k: int = 1) -> Program:
        if problem.op == self.op and problem.dtype == self.dtype:
            refuse_unless(problem.layout == self.layout, "is for another layout")
        return super().program(problem, target, split_k)

    @property
    def _k_contiguous(self) -> tuple[bool, bool]:
        return True, self.layout == "mk_nk"

    @abstractmethod
    def _multiply(self, sorting: Sorting, results: Buffer, target: Target, slices: int) -> Launch:
        """Into C, or into fp32 sums by route, slice and column."""

    def _after(self, sorting: Sorting, target: Target, split_k: int) -> Program:
        """The sorting launch, and those that follow it."""
        problem = sorting.problem
        if split_k == 1 and not problem.combine:
            multiply = self._multiply(sorting, problem.buffers["c"], target, 1)
            return Program((sorting.launch(target), multiply), sorting.workspace_bytes)
        partials = sorting.further(FP32, problem.routes * split_k * problem.n)
        multiply = self._multiply(sorting, partials, target, split_k)
        launches = (sorting.launch(target), multiply, combine_launch(problem, partials))
        return Program(launches, (partials.offset + partials.size) * FP32.bytes)


def combine_launch(problem: MoeProblem, partials: Buffer) -> Launch:
    """From fp32 sums, by route, slice and column, to C."""
    vector = widest_vector(partials.dtype, problem.n)
    chunks = ceil_div(problem.n, vector * _COMBINE_THREADS)
    terms = partials.size // problem.c.size
    config = Deferred(
        lambda: {
            "Output": problem.c.element,
            "vector": vector,
            "partials": partials,
            "c": problem.buffers["c"],
            "chunks": divisor(chunks, baked=False),
            "terms": Runtime(terms),
            "n": Runtime(problem.n),
        }
    )
    traffic = partials.size * partials.dtype.bytes
    work = Work(
        instructions=(40 * problem.c.size + 8 * partials.size) / vector,
        memory_bytes=traffic,
        cache_bytes=2 * traffic,
        round_trips=1 + terms / 4,
    )
    blocks = problem.c.size // problem.n * chunks
    return Launch("moe/combine.hpp", "combine_rows", config, blocks, _COMBINE_THREADS, work=work)
