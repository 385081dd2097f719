"""The launches of `kernels/gemm/`, which run the portable main loop on every target."""

from typing import Literal

from pydantic import Field

from ckprof.registry.dtypes import BF16, DType
from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm.instance import require_alignment
from ckprof.registry.gemm.problem import GemmProblem, Products
from ckprof.registry.gemm.table import ProductTable, Tiling
from ckprof.registry.gemm_block import GemmBlock
from ckprof.registry.launch import Config, Deferred, Launch, Symbol, Work
from ckprof.registry.model import derived, remembered
from ckprof.registry.targets import Target

_OFFSET_LIMIT_BYTES = 2**31 - 1


class Portable(ProductTable, GemmBlock):
    """What the kernels on the portable main loop share."""

    offset_bits: Literal[32, 64] = Field(
        default=32, description="64 is for strides with which one tile's lines span 2 GiB or more."
    )

    @property
    def _offset(self) -> Symbol:
        return Symbol(f"int{self.offset_bits}")

    @derived
    def _element(self) -> DType:
        """A target without instructions for fp8 and bf8 has one for bf16, which holds them."""
        return BF16 if self.dtype.is_fp8 and BF16 in self.atom.dtypes else self.dtype

    def require_target(self, target: Target) -> None:
        self._require_gemm_target(target)
        refuse_unless(
            self.offset_bits == 32 or self.pipeline != "async" or target.vendor != "amd",
            "direct-to-LDS needs 32-bit offsets",
        )

    def _summary(self, *more: str) -> str:
        vectors = (self.a_vector, self.b_vector, self.c_vector)
        narrow = min(vectors) < min(16 // self.dtype.bytes, 8)
        words = (
            "wgmma" if self.atom.group_waves > 1 else "gemm",
            str(self.block),
            self._pipeline_word(),
            ("v" + ",".join(map(str, vectors))) * narrow,
            "i64" * (self.offset_bits == 64),
            *more,
        )
        return " ".join(filter(None, words))

    def _active_blocks(self, target: Target) -> int:
        """As many as are sure to run at once."""
        return target.card.compute_units * self.blocks_per_unit

    def _require_matrix(self, problem: Products, name: str) -> None:
        """Offsets count from a tile's corner, and run along the whole reduction."""
        operand = self._operands[name == "b"] if name in ("a", "b") else None
        vector = operand.vector if operand else self._output_vector(self._staged_type(problem))
        require_alignment(problem, name, vector)
        for member in _far_reaching(problem, name) if self.offset_bits == 32 else ():
            count, length = member.lines(name)
            if not operand:
                count, length = min(count, self.block.m), min(length, self.block.n)
            elif operand.source_k_contiguous:
                count = min(count, operand.extent)
            reach = (count - 1) * member.stride(name) + length
            refuse_unless(
                reach * member.element_of(name).bytes <= _OFFSET_LIMIT_BYTES, "needs 64-bit offsets"
            )

    def _work(self, target: Target, tiling: Tiling, pieces: int, blocks: int) -> Work:
        """For tiles that are cut into `pieces` in all, and dealt out to `blocks`."""
        steps = tiling.steps * tiling.tiles / pieces
        work = self._gemm_work(target, pieces, steps, tiling.memory_bytes)
        return work._replace(round_trips=work.round_trips * pieces / blocks)

    def _multiply(
        self, entry: str, tiling: Tiling, config: Config, blocks: int, work: Work
    ) -> Launch:
        problem, full = tiling.problem, Deferred(lambda: {**tiling.config, **config})
        header, output = f"gemm/{entry}.hpp", problem.output_type
        return self._gemm_launch(
            header, entry, full, blocks, output, work, fused=bool(problem.fused)
        )


@remembered
def _far_reaching(problem: Products, name: str) -> list[GemmProblem]:
    """The members in which a whole matrix is beyond 32-bit offsets, so that a tile may be."""
    busy = problem.busy_members.values()
    return [member for member in busy if member.matrix(name).span_bytes > _OFFSET_LIMIT_BYTES]
