"""Copies of A and B in the workspace, for kernels that cannot read the matrices as they lie."""

from collections.abc import Callable

from ckprof.registry.arithmetic import round_up
from ckprof.registry.core.launch import Buffer
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.model import cached
from ckprof.registry.ops.gemm.matrices import is_aligned
from ckprof.registry.ops.gemm.problem import PACKED, GemmProblem
from ckprof.registry.parts.modes import copied_modes
from ckprof.registry.parts.pad import Matrices, pad_launch
from ckprof.registry.parts.permute import Permutation, permute_launch
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES, widest_vector
from ckprof.registry.parts.workspace import Workspace, relocated

# Long lines start on cache lines, so that loading one line of a tile touches only one of those.
_CACHE_LINE_BYTES, _LONG_LINE_BYTES = 128, 1024


def unaligned_operands(problem: GemmProblem) -> tuple[str, ...]:
    """Those of A and B whose lines do not consist of whole, aligned 16-byte vectors."""
    return tuple(it for it in "ab" if not is_aligned(problem, it, widest_vector(problem.dtype)))


def plan_on_padded(
    problem: GemmProblem,
    names: tuple[str, ...],
    plan: Callable[[GemmProblem], ProgramPlan],
    dtype: DType | None = None,
) -> ProgramPlan:
    """Copy these operands into lines that end with zeros, and run `plan` on the copies.

    The problem keeps its sizes, so a kernel's last vector of a line reaches into those zeros. If
    both operands are copied, they may be widened to `dtype`.
    """
    if not names:
        return plan(problem)
    refuse_unless(len(problem.batch_count) < 2, "cannot pad a matrix with two batch axes")
    padded = _with_padded_strides(problem, names, dtype or problem.dtype)
    inner = plan(padded)
    workspace = Workspace(inner.workspace_bytes)
    copies: dict[str, Buffer] = {}
    padding: list[LaunchPlan] = []
    for name in names:
        given, wanted = _given(problem, name), _padded(padded, name)
        copies[name] = workspace.take(padded.dtype, wanted.size)
        padding.append(pad_launch(problem.matrix(name).buffer(name), given, copies[name], wanted))
    launches = (relocated(launch, copies, resizes=True) for launch in inner.launches)
    return ProgramPlan((*padding, *launches), workspace.size_bytes)


def plan_on_transposed_b(
    problem: GemmProblem, plan: Callable[[GemmProblem], ProgramPlan]
) -> ProgramPlan:
    """Copy a B that runs along N into aligned lines along K, and run `plan` on the copy."""
    refuse_unless(len(problem.batch_count) < 2, "cannot transpose a matrix with two batch axes")
    refuse_unless(problem.k > 0, "leaves an empty reduction to kernels that copy nothing")
    transposed = _with_transposed_b(problem)
    inner = plan(transposed)
    workspace, given = Workspace(inner.workspace_bytes), _given(problem, "b")
    wanted = _padded(transposed, "b")
    copy = workspace.take(problem.dtype, wanted.size)
    sides = (
        (given.batch, given.matrix_stride, wanted.matrix_stride),
        (problem.k, given.line_stride, 1),
        (problem.n, 1, wanted.line_stride),
    )
    source = problem.matrix("b").buffer("b")
    copying = permute_launch(Permutation.of(copied_modes(sides)), source, copy)
    launches = (relocated(launch, {"b": copy}) for launch in inner.launches)
    return ProgramPlan((copying, *launches), workspace.size_bytes)


@cached
def _with_transposed_b(problem: GemmProblem) -> GemmProblem:
    is_shared = problem.batch_count and not _given(problem, "b").matrix_stride
    packed = problem.changed(
        layout=problem.layout.replace("kn", "nk"),
        stride_b=PACKED,
        batch_stride_b=(0,) if is_shared else (),
    )
    return _with_padded_strides(packed, ("b",), problem.dtype)


def _given(problem: GemmProblem, name: str) -> Matrices:
    """A matrix that the whole batch shares is copied once."""
    matrix_stride = problem.matrix(name).strides[0] if problem.batch_count else 0
    count = problem.batch if matrix_stride else 1
    return Matrices(count, *problem.lines(name), matrix_stride, problem.stride(name))


def _padded(problem: GemmProblem, name: str) -> Matrices:
    count, lines, length, *_ = _given(problem, name)
    size = problem.dtype.bytes
    granule = _CACHE_LINE_BYTES if length * size >= _LONG_LINE_BYTES else WIDEST_ACCESS_BYTES
    return Matrices.packed(count, lines, round_up(length, granule // size))


@cached
def _with_padded_strides(problem: GemmProblem, names: tuple[str, ...], dtype: DType) -> GemmProblem:
    coarse_sums = problem.coarse_sums and dtype.is_fp8
    typed = problem.changed(dtype=dtype, c_dtype=problem.output_type, coarse_sums=coarse_sums)
    strides: dict[str, int | tuple[int, ...]] = {}
    for name in names:
        is_shared = problem.batch_count and not _given(problem, name).matrix_stride
        strides[f"stride_{name}"] = _padded(typed, name).length
        strides[f"batch_stride_{name}"] = (0,) if is_shared else ()
    return typed.changed(**strides)
