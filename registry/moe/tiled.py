"""The mixture of experts on the portable main loop."""

from typing import Literal

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.divisor import divisor
from ckprof.registry.dtypes import FP32
from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm_block import GemmBlock
from ckprof.registry.instance import SPLIT_K_SWEEP
from ckprof.registry.launch import MAX_BLOCKS, Buffer, Deferred, Launch, Program, Runtime, Symbol
from ckprof.registry.moe.instance import MoeInstance
from ckprof.registry.moe.problem import MoeProblem
from ckprof.registry.moe.sorting import Sorting
from ckprof.registry.targets import Target

_BAND_ROWS = 2048


class TiledMoe(MoeInstance, GemmBlock):
    """A launch sorts the routes; then each block multiplies a tile of one expert's rows.

    Rows of A are gathered on their way to shared memory. With `combine` or split-K, sums stay
    unrounded in the workspace, and a last launch adds them in order.
    """

    kernel = "tiled"

    offset_bits: Literal[32, 64] = Field(
        default=32, description="64 is for an A, or an expert's B, of 2 GiB or more."
    )

    def summary(self) -> str:
        words = (
            "wgmma" if self.atom.group_waves > 1 else "gemm",
            str(self.block),
            self._pipeline_word(),
            f"v{self.a_vector}" * (self.a_vector * self.dtype.bytes < 16),
            "i64" * (self.offset_bits == 64),
        )
        return " ".join(filter(None, words))

    def require_target(self, target: Target) -> None:
        self._require_gemm_target(target)
        refuse_unless(
            self.offset_bits == 32 or self.pipeline != "async" or target.vendor != "amd",
            "direct-to-LDS needs 32-bit offsets",
        )

    def split_choices(self, problem: MoeProblem, target: Target) -> tuple[int, ...]:
        tiles = Sorting.of(problem, self.block.m).usual_tiles * ceil_div(problem.n, self.block.n)
        steps = ceil_div(problem.k, self.block.k)
        most_blocks = 4 * target.card.compute_units * self.blocks_per_unit
        return (1, *(n for n in SPLIT_K_SWEEP if 1 < n <= steps and n * tiles <= most_blocks))

    def _program(self, problem: MoeProblem, target: Target, split_k: int) -> Program:
        b_line = problem.k if self._k_contiguous[1] else problem.n
        lines = {"a": (problem.k, self.a_vector), "b": (b_line, self.b_vector)}
        for name, (length, vector) in {**lines, "c": (problem.n, self.c_vector)}.items():
            refuse_unless(
                length % vector == 0, f"the lines of {name} are not a multiple of the vector width"
            )
        reach_bytes = max(problem.a.size, problem.k * problem.n) * self.dtype.bytes
        refuse_unless(self.offset_bits == 64 or reach_bytes < 2**31, "needs 64-bit offsets")

        sorting = Sorting.of(problem, self.block.m)
        return self._after(sorting, target, split_k)

    def _multiply(self, sorting: Sorting, results: Buffer, target: Target, slices: int) -> Launch:
        """The grid has room for the worst routing. Blocks without rows end at once."""
        problem, buffers = sorting.problem, sorting.problem.buffers
        bands = ceil_div(sorting.most_tiles * self.block.m, max(_BAND_ROWS, self.block.m))
        counts = {
            "band_tiles": ceil_div(sorting.most_tiles, bands),
            "column_tiles": ceil_div(problem.n, self.block.n),
            "bands": bands,
            "routes_per_row": 1 if problem.combine else problem.top_k,
        }
        blocks = counts["band_tiles"] * bands * counts["column_tiles"] * slices
        refuse_unless(blocks <= MAX_BLOCKS, "needs more blocks than one grid holds")
        config = Deferred(
            lambda: {
                "Offset": Symbol(f"int{self.offset_bits}"),
                "a": buffers["a"],
                "b": buffers["b"],
                "results": results,
                **sorting.buffers,
                **{name: divisor(count, baked=False) for name, count in counts.items()},
                **{name: Runtime(getattr(problem, name)) for name in ("experts", "n", "k")},
                "most_tiles": Runtime(sorting.most_tiles),
                "slices": Runtime(slices) if results.dtype == FP32 else 1,
            }
        )
        busy = sorting.usual_tiles * counts["column_tiles"] * slices
        steps = ceil_div(problem.k, self.block.k) / slices
        work = self._gemm_work(target, busy, steps, problem.needed_bytes)
        work = work._replace(round_trips=(work.round_trips + 2) * min(busy / blocks, 1))
        return self._gemm_launch("moe/tiled.hpp", "moe_tiled", config, blocks, results.dtype, work)
