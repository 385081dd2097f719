"""What the instances of all GEMM kernels share."""

from math import gcd
from typing import ClassVar, TypeVar

from pydantic import Field

from ckprof.registry.errors import UnsupportedError, refuse_unless
from ckprof.registry.gemm.grouped_problem import GroupedGemmProblem
from ckprof.registry.gemm.problem import GemmProblem, Layout, Products
from ckprof.registry.instance import Instance
from ckprof.registry.launch import Program
from ckprof.registry.model import remembered
from ckprof.registry.targets import Target

ProductsType = TypeVar("ProductsType", bound=Products)


class ProductsInstance(Instance[ProductsType]):
    """A kernel for one layout.

    The epilogue, which is the fusion and the type that it rounds to, is the problem's and is
    compiled in. Sizes, strides and scalars are passed at launch.
    """

    kind = ("dtype", "layout")

    layout: Layout = Field(description="Axes of A and of B in memory order. C is row-major.")

    def program(self, problem: ProductsType, target: Target, split_k: int = 1) -> Program:
        if problem.op == self.op and problem.dtype == self.dtype:
            refuse_unless(problem.layout == self.layout, "is for another layout")
            self._require_partition(problem)
        return super().program(problem, target, split_k)

    def _require_partition(self, problem: ProductsType) -> None:
        """Refuse a problem that asks for its tiles to be dealt out in another way."""


class GemmInstance(ProductsInstance[GemmProblem]):
    """A kernel for one product, or for a batch of equal ones."""

    op = GemmProblem.op
    is_stream_k: ClassVar[bool] = False

    def _require_partition(self, problem: GemmProblem) -> None:
        refuse_unless(
            problem.partition == "any" or problem.needs_stream_k == self.is_stream_k,
            f"{'uses' if self.is_stream_k else 'does not use'} stream-K",
        )


class GroupedGemmInstance(ProductsInstance[GroupedGemmProblem]):
    """A kernel for products of different sizes."""

    op = GroupedGemmProblem.op


def require_alignment(problem: Products, name: str, vector: int) -> None:
    """Refuse a matrix that cannot be read or written in whole, aligned vectors."""
    lengths, strides = _common_factors(problem, name)
    if lengths % vector:
        raise UnsupportedError(f"the lines of {name} are not a multiple of the vector width")
    if strides % vector:
        raise UnsupportedError(f"a stride of {name} is not a multiple of the vector width")


@remembered
def _common_factors(problem: Products, name: str) -> tuple[int, int]:
    """Of the lengths of a matrix's lines, and of the strides that are ever taken."""
    lengths, strides = [], []
    for member in problem.busy_members.values():
        if (tensor := member.matrix(name)).size:
            count, length = member.lines(name)
            axes = (
                *zip(member.batch_count, tensor.strides, strict=False),
                (count, member.stride(name)),
            )
            lengths.append(length)
            strides += [stride for extent, stride in axes if extent != 1]
    return gcd(*lengths), gcd(*strides)
