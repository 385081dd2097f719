"""What a GEMM kernel needs of its matrices: aligned vectors, and offsets that do not overflow."""

from math import gcd

from ckprof.registry.errors import UnsupportedError, refuse_unless
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.mainloops.pipelined import PipelinedLoop
from ckprof.registry.model import cached
from ckprof.registry.ops.gemm.problem import GemmProblem, Products
from ckprof.registry.parts.vectors import widest_vector

_OFFSET_LIMIT_BYTES = 2**31 - 1


def result_names(problem: Products) -> tuple[str, ...]:
    """The matrices that the epilogue reads or writes."""
    return *problem.fusion.tensors, "c"


def staged_type(problem: Products, element: DType) -> DType:
    """The type in which results reach the writer. A fused epilogue gets unrounded sums."""
    return element.sum_type if problem.fused else problem.output_type


def is_aligned(problem: Products, name: str, vector: int) -> bool:
    return gcd(*_common_factors(problem, name)) % vector == 0


def has_aligned_lines(problem: Products, name: str) -> bool:
    """Whether every line starts on a multiple of 16 bytes, wherever it ends."""
    _, strides = _common_factors(problem, name)
    return strides % widest_vector(problem.dtype) == 0


def require_alignment(problem: Products, name: str, vector: int) -> None:
    """Refuse a matrix that cannot be read or written in whole, aligned vectors."""
    lengths, strides = _common_factors(problem, name)
    if lengths % vector:
        raise UnsupportedError(f"the lines of {name} are not a multiple of the vector width")
    if strides % vector:
        raise UnsupportedError(f"a stride of {name} is not a multiple of the vector width")


def require_matrix(loop: PipelinedLoop, problem: Products, name: str) -> None:
    """Refuse a matrix that the portable main loop cannot address."""
    operand = {"a": loop.a, "b": loop.b}.get(name)
    vector = operand.vector if operand else loop.output_vector(staged_type(problem, loop.element))
    require_alignment(problem, name, vector)
    require_reach(loop, problem, name)


def require_reach(loop: PipelinedLoop, problem: Products, name: str) -> None:
    """Offsets count from a tile's corner. In A and B they must reach along the whole of K."""
    operand = {"a": loop.a, "b": loop.b}.get(name)
    for member in _huge_members(problem, name) if loop.offset_bits == 32 else ():
        count, length = member.lines(name)
        if not operand:
            count, length = min(count, loop.block.m), min(length, loop.block.n)
        elif operand.source_k_contiguous:
            count = min(count, operand.extent)
        reach = (count - 1) * member.stride(name) + length
        refuse_unless(
            reach * member.element_of(name).bytes <= _OFFSET_LIMIT_BYTES, "needs 64-bit offsets"
        )


@cached
def _common_factors(problem: Products, name: str) -> tuple[int, int]:
    """The common factor of the lengths of a matrix's lines, and that of the strides in use."""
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


@cached
def _huge_members(problem: Products, name: str) -> list[GemmProblem]:
    """The members whose matrix exceeds 32-bit offsets. Only there can a tile exceed them."""
    busy = problem.busy_members.values()
    return [member for member in busy if member.matrix(name).span_bytes > _OFFSET_LIMIT_BYTES]
