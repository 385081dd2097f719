"""What the kernels of a mixture of experts share."""

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.divisor import divisor
from ckprof.registry.errors import refuse_unless
from ckprof.registry.instance import Instance
from ckprof.registry.launch import Buffer, Config, Launch, Program, Runtime, Work
from ckprof.registry.moe.problem import LayoutField, MoeProblem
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


def combine_launch(problem: MoeProblem, partials: Buffer) -> Launch:
    """From fp32 sums, by route, slice and column, to C."""
    vector = widest_vector(partials.dtype, problem.n)
    chunks = ceil_div(problem.n, vector * _COMBINE_THREADS)
    config: Config = {
        "Output": problem.c.element,
        "vector": vector,
        "partials": partials,
        "c": problem.buffers["c"],
        "chunks": divisor(chunks, baked=False),
        "terms": Runtime(terms := partials.size // problem.c.size),
        "n": Runtime(problem.n),
    }
    traffic = partials.size * partials.dtype.bytes
    work = Work(
        instructions=(40 * problem.c.size + 8 * partials.size) / vector,
        memory_bytes=traffic,
        cache_bytes=2 * traffic,
        round_trips=1 + terms / 4,
    )
    blocks = problem.c.size // problem.n * chunks
    return Launch("moe/combine.hpp", "combine_rows", config, blocks, _COMBINE_THREADS, work=work)
