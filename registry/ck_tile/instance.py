"""What every instance of CK Tile's own kernels needs.

Its fields are the template parameters that one can choose, and the problem decides the others.
Planning compiles nothing: it refuses what it can foresee, and estimates the grid. CK's own host
code has the last word on support, grid and arguments when the kernel is loaded.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from ckprof.registry.ck_tile.adaptor import adaptor_for, adaptors
from ckprof.registry.ck_tile.headers import include_folder
from ckprof.registry.ck_tile.source import SYMBOL, Given, declaration_of, parameters_of, unit_of
from ckprof.registry.core.launch import Dim3, ForeignLaunch, Work
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import UnsupportedError, refuse_unless
from ckprof.registry.hardware.dtypes import BF16, FP16, DType
from ckprof.registry.hardware.targets import KIB, Target
from ckprof.registry.reading import Scalar

KERNEL = "ck_tile"
WAVE_SIZE = 64


@runtime_checkable
class CkTileInstance(Protocol):
    """An `Instance` whose `kernel` is `ck_tile`."""

    op: ClassVar[str]

    @property
    def fields(self) -> dict[str, Scalar]: ...

    def __iter__(self) -> Iterator[tuple[str, Any]]: ...

    def problem_parameters(self, problem: Any, split_k: int) -> dict[str, Scalar]:
        """The template parameters that follow from the problem."""


class Shape(NamedTuple):
    """A launch as the cost model sees it."""

    grid: Dim3
    threads: int
    shared_bytes: int
    work: Work


def launch_of(
    instance: CkTileInstance, problem: Problem, split_k: int, given: Given, shape: Shape
) -> ForeignLaunch:
    return ForeignLaunch(
        unit_of(instance.op, _template_parameters(instance, problem, split_k), given),
        SYMBOL,
        parameters_of(given),
        shape.grid,
        (shape.threads, 1, 1),
        static_shared_bytes=shape.shared_bytes,
        work=shape.work,
        deterministic=split_k == 1,
    )


def cpp_type(instance: CkTileInstance, problem: Problem) -> str:
    """Its C++ type for this problem, as the user's release spells it, or else the newest."""
    adaptor = adaptors()[0]
    with suppress(UnsupportedError):
        adaptor = adaptor_for(include_folder())
    return declaration_of(adaptor, instance.op, _template_parameters(instance, problem, 1))


def _template_parameters(
    instance: CkTileInstance, problem: Problem, split_k: int
) -> dict[str, Scalar]:
    """What an adaptor can name. A tile such as `block` also gives `block_m` and its kin."""
    extents = {
        f"{name}_{axis}": extent
        for name, value in instance
        if isinstance(value, tuple)
        for axis, extent in zip("mnk", value, strict=False)
    }
    return instance.fields | extents | instance.problem_parameters(problem, split_k)


def validate_dtype(dtype: DType) -> None:
    if dtype not in (FP16, BF16):
        raise ValueError(f"dtype is {dtype}, but must be fp16 or bf16")


def require_cdna(target: Target, shared_bytes: int) -> None:
    refuse_unless(target.wave_size == WAVE_SIZE, "needs the MFMA instructions of AMD's CDNA")
    refuse_unless(
        shared_bytes <= target.shared_bytes,
        f"needs {shared_bytes // KIB} KiB of LDS; {target} has {target.shared_bytes // KIB} KiB",
    )


def require_plain(problem: Problem, supported: Collection[str]) -> None:
    """Refuse a problem that sets any field besides these, or that 32-bit offsets cannot reach."""
    for name in problem.model_dump(exclude_defaults=True):
        refuse_unless(name in supported, f"is not built for problems that set {name}")
    for tensor in problem.tensors.values():
        refuse_unless(tensor.size > 0, "takes no empty tensor")
        refuse_unless(tensor.span_bytes < 2**31, "takes no tensor of 2 GiB or more")
        refuse_unless(max(tensor.strides) < 2**31, "takes no stride of 2^31 or more")
