"""Scaled GEMM on the portable main loop. It cuts a product into tiles as plain GEMM does."""

from collections.abc import Callable
from math import gcd
from typing import NamedTuple

from ckprof.registry.arithmetic import round_up
from ckprof.registry.core.launch import Config, Work
from ckprof.registry.core.planning import LaunchPlan, ProgramPlan, members
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.atoms import Atom
from ckprof.registry.hardware.dtypes import BF16, FP16, INT4, DType
from ckprof.registry.hardware.targets import Target
from ckprof.registry.mainloops.pipeline import PIPELINE_IDENTITY
from ckprof.registry.mainloops.pipelined import Operand, PipelinedLoop
from ckprof.registry.mainloops.pipelined_fields import TILE_IDENTITY
from ckprof.registry.ops.gemm.matrices import require_alignment, require_matrix, result_names
from ckprof.registry.ops.gemm.portable import plan_tiles
from ckprof.registry.ops.gemm.table import product_table
from ckprof.registry.ops.scaled_gemm.problem import STRIP, ScaledGemmProblem
from ckprof.registry.ops.scaled_gemm.scales import OperandScales

SCALED_IDENTITY = ("dtype", "layout", "b_dtype", *PIPELINE_IDENTITY, *TILE_IDENTITY, "offset_bits")
_SCALE_SLOTS, _SCALE_BYTES, _SCALE_PAD = 2, 4, 16


def unpacked_type(a: DType, b: DType, atom: Atom) -> DType:
    """The type that is multiplied. bf16 holds every narrower one, and fp8 and bf8 hold int4."""
    if a.is_fp8 and BF16 not in atom.dtypes and b in (a, INT4):
        return a
    return FP16 if FP16 in (a, b) else BF16


def validate_scaled_loop(kernel: str, loop: PipelinedLoop) -> None:
    if set(loop.sources) == {FP16, BF16}:
        raise ValueError("no matrix instruction multiplies fp16 by bf16")
    if loop.uses_wgmma:
        raise ValueError(f"{kernel} needs an instruction that reads registers")
    if loop.is_interleaved and kernel != "unpacking":
        raise ValueError(f"{kernel} has no interleaved scheduler")
    for name, source, operand in zip("ab", loop.sources, (loop.a, loop.b), strict=True):
        if loop.pipeline.is_async and not operand.source_k_contiguous:
            raise ValueError("the async pipeline needs the layout mk_nk")
        if source.bits < 8 and not operand.source_k_contiguous:
            raise ValueError(f"{source} is packed along K, so {name} needs the layout mk_nk")


def scale_group(loop: PipelinedLoop, scales: OperandScales, grain: int) -> int:
    """The range of K within a step over which no scale changes.

    `grain` is the shortest range that the kernel can sum apart from the rest.
    """
    refuse_unless(
        not (loop.is_interleaved and scales.depth), "cannot interleave scales that change along K"
    )
    group = gcd(scales.depth, loop.block.k)
    refuse_unless(group % grain == 0, f"needs scale blocks of {grain} along K")
    return group


def require_shuffled_vectors(loop: PipelinedLoop) -> None:
    """Refuse a loop that cannot bring preshuffled weights into shared memory."""
    refuse_unless(
        loop.sources[1] != INT4 or loop.b.vector == 8, "cannot read preshuffled int4 so widely"
    )
    refuse_unless(loop.block.k.bit_count() == 1, "needs a block K that is a power of two")


def unpacking_work(loop: PipelinedLoop, work: Work, steps: float, group: int) -> Work:
    """Add narrower loads, unpacking and promotion to the `work` of a plain GEMM of `steps` steps.

    `group` is 0 where no scale changes along K.
    """
    (m, n, k), bits = loop.block, loop.element.bits
    sides = zip((m, n), loop.sources, strict=True)
    narrow = [(extent * k, source) for extent, source in sides if source.bits < bits]
    unpacking = sum(count * (2 if source.is_integer else 4) for count, source in narrow)
    promotion = 2 * m * n * k // group if group else 0
    spared_bytes = sum(count * (bits - source.bits) / 8 for count, source in narrow)
    return work._replace(
        instructions=work.instructions + (unpacking + promotion) * steps,
        cache_bytes=work.cache_bytes - spared_bytes * steps,
    )


def plan_scaled_tiles(
    kernel: str,
    loop: PipelinedLoop,
    problem: ScaledGemmProblem,
    target: Target,
    split_k: int,
    *,
    group: int,
    load_widths: tuple[int, int],
    scaled_work: Callable[[PipelinedLoop, Work, float, int], Work],
) -> ProgramPlan:
    """Plan plain GEMM's tiles, and let `kernel` multiply them.

    `load_widths` are the elements in one load of A and of B. `scaled_work` is the kernel's
    counterpart of `unpacking_work`.
    """
    if problem.preshuffle:
        refuse_unless(loop.block.n % STRIP == 0, "does not cover whole strips of b")
    stages = scale_stages(loop, problem.scales, group, target)
    table = product_table(problem, loop.block, offset_bits=loop.offset_bits)
    for name, operand, width in zip("ab", (loop.a, loop.b), load_widths, strict=True):
        _require_operand(problem, name, operand, width, loop.offset_bits)
    for name in result_names(problem):
        require_matrix(loop, problem, name)

    (multiply, *finish), workspace_bytes = plan_tiles(loop, table, target, split_k)
    assert isinstance(multiply, LaunchPlan)
    steps = table.steps * table.tiles
    multiply = multiply._replace(
        header=f"scaled_gemm/{kernel}.hpp",
        entry=f"{kernel}_gemm",
        parts=(
            *multiply.parts,
            problem.scales.reachable(),
            members(preshuffled=problem.preshuffle),
            stages,
        ),
        shared_bytes=stages.addresses[-1],
        work=scaled_work(loop, multiply.work, steps, group if problem.scales.depth else 0),
    )
    return ProgramPlan((multiply, *finish), workspace_bytes)


def _require_operand(
    problem: ScaledGemmProblem, name: str, operand: Operand, width: int, offset_bits: int
) -> None:
    element, (count, length) = problem.element_of(name), problem.lines(name)
    stride_bytes = problem.stored_strides(name)[-1] * element.stored.bytes
    if name == "b" and problem.preshuffle:
        count, length = round_up(count, STRIP), stride_bytes * 8 // element.bits
    else:
        require_alignment(problem, name, width)
    count = min(count, operand.extent) if operand.source_k_contiguous else count
    reach_bytes = (count - 1) * stride_bytes + length * element.bits // 8
    refuse_unless(offset_bits == 64 or reach_bytes < 2**31, "needs 64-bit offsets")


class ScaleStages(NamedTuple):
    """The scales of A and of B in shared memory, behind the tiles."""

    group: int
    pitches: list[int]
    """For A and for B, the words that the scales of one group take."""
    addresses: list[int]
    """Where the scales of A start, where those of B start, and where those of B end."""

    def config(self) -> Config:
        stages = zip(("a_stage", "b_stage"), self.addresses, self.pitches, strict=False)
        return {
            "scale_group": self.group,
            **{name: {"address": address, "pitch": pitch} for name, address, pitch in stages},
        }


def scale_stages(
    loop: PipelinedLoop, given: OperandScales, group: int, target: Target, column_run: int = 0
) -> ScaleStages:
    """Find room for the scales. `column_run` is that of `ScaleView`, if it is not the tile's N."""
    pitches, addresses = [], [loop.shared_bytes]
    m, n, _ = loop.block
    for name, extent, run in (("a", m, m), ("b", n, column_run or n)):
        pitch = 0
        if (scales := given.get(name)) and scales.depth:
            # The padding makes the groups start in different banks.
            pitch = extent + _SCALE_PAD if scales.lines % run or run == 1 else extent // run
        size = _SCALE_SLOTS * (loop.block.k // group) * pitch * _SCALE_BYTES
        pitches.append(pitch)
        addresses.append(round_up(addresses[-1] + size, 16))
    refuse_unless(
        addresses[-1] <= target.shared_budget(loop.pipeline.blocks_per_unit),
        "has no room in shared memory for these scales",
    )
    return ScaleStages(group, pitches, addresses)
