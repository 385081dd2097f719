"""GEMM on the Hopper schedule."""

from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm.instance import GemmInstance, require_alignment
from ckprof.registry.gemm.problem import GemmProblem
from ckprof.registry.gemm.table import ProductTable
from ckprof.registry.hopper_block import HopperBlock, Schedule
from ckprof.registry.hopper_parts import Mapped, mapped, mapped_results
from ckprof.registry.launch import Buffer, Config, Deferred, Program, Runtime, Symbol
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

    def _require_matrix(self, problem: GemmProblem, name: str) -> None:
        """The maps of A and B make their own demands."""
        if name not in ("a", "b"):
            require_alignment(problem, name, self._output_vector(self._staged_type(problem)))
            reach_bytes = self.block.m * problem.stride(name) * problem.output_type.bytes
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
        a, b, c = _mapped(problem, "a"), _mapped(problem, "b"), None
        if not whole:
            m, n, _ = self.block
            config["partials"] = partials = self._partials(slots)
            c = mapped_results(partials, [(n, 1), (m, n), (slots, m * n)])
        elif self.c_vector == 8 and not problem.fused:
            c = _mapped(problem, "c")
        schedule = Schedule(
            jobs=slots // self._stacked,
            steps=tiling.steps / split_k,
            staged=self._staged_type(problem) if whole else self._sum_type,
            by_engine=c is not None,
            memory_bytes=tiling.memory_bytes,
            depth=self.block.k,
            scale_columns=scale_columns,
        )
        full = Deferred(
            lambda: {
                **tiling.config,
                **config,
                "a": a.boxed(self._boxes[0]),
                "b": b.boxed(self._boxes[1]),
                **({"c": self._store_map(c)} if c else {}),
                **more,
            }
        )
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
def _mapped(problem: GemmProblem, name: str) -> Mapped:
    """A matrix's axes are along a line, across the lines, and the batch."""
    tensor, (count, length) = problem.matrix(name), problem.lines(name)
    axes = [(length, 1), (count, problem.stride(name)), (problem.batch, tensor.strides[0])]
    return (mapped_results if name == "c" else mapped)(tensor.buffer(name), axes)
