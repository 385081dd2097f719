"""GEMM on the Hopper schedule."""

from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm.instance import GemmInstance, require_alignment
from ckprof.registry.gemm.problem import GemmProblem
from ckprof.registry.gemm.table import ProductTable
from ckprof.registry.hopper_block import HopperBlock, Schedule
from ckprof.registry.hopper_parts import tensor_map
from ckprof.registry.launch import Buffer, Config, Program, Runtime, Symbol
from ckprof.registry.model import remembered
from ckprof.registry.targets import Target


class HopperProducts(ProductTable, HopperBlock):
    """The launches of `kernels/hopper/gemm.hpp`, and of the kernels that extend its job."""

    takes_bytes = True

    @property
    def _offset(self) -> Symbol:
        return Symbol("int32")

    @property
    def _stacked(self) -> int:
        return self.cluster.m

    def _require_products_target(self, target: Target) -> None:
        refuse_unless(self.cluster.n == 1, "GEMM's clusters lie along M")
        self._require_hopper_target(target)

    def _split_choices(self, problem: GemmProblem, target: Target) -> tuple[int, ...]:
        return self._filling_splits(self._tiles(problem) // self._stacked, problem.k, target)

    def _require_matrix(self, member: GemmProblem, name: str) -> None:
        """The maps of A and B make their own demands."""
        if name not in ("a", "b"):
            require_alignment(member, name, self._output_vector(self._staged_type(member)))
            reach_bytes = self.block.m * member.stride(name) * member.output_type.bytes
            refuse_unless(reach_bytes < 2**31, "needs 64-bit offsets")

    def _products(
        self,
        name: str,
        problem: GemmProblem,
        target: Target,
        split_k: int,
        more: Config,
        scale_columns: int = 0,
    ) -> Program:
        """By the kernel of that name, whose config has `more` than a plain GEMM's."""
        refuse_unless(len(problem.batch_count) < 2, "takes one batch axis")
        tiling = self._tiling(problem, [0])
        whole, slots = split_k == 1, tiling.tiles * split_k
        config: dict[str, Config | Buffer | Runtime | int] = {
            "whole": whole,
            "atomic": False,
            "slices": 1 if whole else Runtime(split_k),
        }
        maps = {
            operand: tensor_map(*_lines(problem, operand), box)
            for operand, box in zip("ab", self._boxes, strict=True)
        }
        partials = self._partials(slots)
        if not whole:
            m, n, _ = self.block
            config["partials"] = partials
            maps["c"] = self._store_map(partials, [(n, 1), (m, n), (slots, m * n)])
        elif self.c_vector == 8 and not problem.fused:
            maps["c"] = self._store_map(*_lines(problem, "c"))
        schedule = Schedule(
            jobs=slots // self._stacked,
            steps=tiling.steps / split_k,
            staged=self._staged_type(problem) if whole else partials.dtype,
            by_engine="c" in maps,
            memory_bytes=tiling.memory_bytes,
            depth=self.block.k,
            scale_columns=scale_columns,
        )
        full = {**tiling.config, **config, **maps, **more}
        launch = self._hopper_launch(f"hopper/{name}.hpp", f"hopper_{name}", full, schedule, target)
        if whole:
            return Program((launch,))
        finish = self._finish("tiled", tiling, config, tiling.tiles, slots)
        return Program((launch, finish), partials.size * partials.dtype.bytes)


class HopperGemm(GemmInstance, HopperProducts):
    """Persistent blocks that stream tiles through Hopper's TMA and wgmma.

    Tiles go down bands of rows, to share the L2 cache. The slices of split-K keep their sums
    unrounded in the workspace; a second launch adds them in order and applies the epilogue once.
    """

    kernel = "hopper"

    def summary(self) -> str:
        return f"tma {self._hopper_words()}"

    def require_target(self, target: Target) -> None:
        self._require_products_target(target)

    def split_choices(self, problem: GemmProblem, target: Target) -> tuple[int, ...]:
        return self._split_choices(problem, target)

    def _program(self, problem: GemmProblem, target: Target, split_k: int) -> Program:
        self._require_accuracy(problem, problem.k)
        return self._products("gemm", problem, target, split_k, {})


@remembered
def _lines(problem: GemmProblem, name: str) -> tuple[Buffer, list[tuple[int, int]]]:
    """A matrix's buffer, and its axes: along a line, across the lines, and the batch."""
    tensor, (count, length) = problem.matrix(name), problem.lines(name)
    axes = [(length, 1), (count, problem.stride(name)), (problem.batch, tensor.strides[0])]
    return tensor.buffer(name), axes
