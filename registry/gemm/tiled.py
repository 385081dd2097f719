"""The kernels in which a block computes a whole tile, or one slice of its reduction."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.errors import refuse_unless
from ckprof.registry.gemm.grouped_problem import GroupedGemmProblem
from ckprof.registry.gemm.instance import GemmInstance, GroupedGemmInstance
from ckprof.registry.gemm.portable import Portable
from ckprof.registry.gemm.problem import GemmProblem, Products
from ckprof.registry.gemm.table import Tiling
from ckprof.registry.instance import SPLIT_K_SWEEP
from ckprof.registry.launch import MAX_BLOCKS, Buffer, Config, Launch, Program, Runtime, Work
from ckprof.registry.model import remembered
from ckprof.registry.targets import Target

_CLEAR_THREADS, _CLEAR_VECTOR = 256, 4
# The L2 cache adds a float about as quickly as it serves this many bytes.
_BYTES_PER_ATOMIC = 16


class Sliced(Portable):
    def _capacity(self, problem: Products) -> int:
        """The products in one launch's table."""
        return 1

    def _split_choices(self, problem: Products, target: Target) -> tuple[int, ...]:
        """Powers of two, and the split that just fills the card, as long as no slice is empty."""
        tiles = max(sum(map(self._tiles, problem.members)), 1)
        steps = ceil_div(problem.reduction_length, self.block.k)
        active = self._active_blocks(target)
        choices = sorted({*SPLIT_K_SWEEP, active // tiles})
        return (1, *(n for n in choices if 1 < n <= steps and n * tiles <= 4 * active))

    def _sliced(
        self, tiling: Tiling, target: Target, slices: int, *, atomic: bool, persistent: bool
    ) -> Program:
        pieces = tiling.tiles * slices
        refuse_unless(pieces <= MAX_BLOCKS // 2, "needs more blocks than one grid holds")
        blocks = min(pieces, self._active_blocks(target)) if persistent else pieces
        work = self._work(target, tiling, pieces, blocks)
        work = work._replace(utilisation=pieces / (ceil_div(pieces, blocks) * blocks))
        config: Config = {"persistent": persistent, "atomic": atomic, "slices": 1, "whole": True}
        if slices == 1 and not atomic:
            return Program((self._multiply("tiled", tiling, config, blocks, work),))

        slots = tiling.tiles if atomic else pieces
        partials = self._partials(slots)
        config = {**config, "slices": Runtime(slices), "whole": False, "partials": partials}
        if atomic:
            added_bytes = tiling.elements * slices * _BYTES_PER_ATOMIC
            work = work._replace(cache_bytes=work.cache_bytes + added_bytes)
        launches = [self._multiply("tiled", tiling, config, blocks, work)]
        if atomic:
            launches = [_clear(partials), replace(launches[0], deterministic=self.dtype.is_integer)]
        launches.append(self._finish("tiled", tiling, config, tiling.tiles, slots))
        return Program(tuple(launches), partials.size * partials.dtype.bytes)


class Tiled(Sliced, GemmInstance):
    """One block for each tile of C, or with split-K for each slice of a tile's reduction.

    Slices keep their sums unrounded in the workspace. A last launch rounds them, and applies the
    epilogue once.
    """

    kernel = "tiled"

    reduction: Literal["two_stage", "atomic"] = Field(
        default="two_stage",
        description="two_stage: slices are stored apart and added in order, which repeats bit for "
        "bit. atomic: they add into one cleared copy, which needs less workspace.",
    )

    def summary(self) -> str:
        return self._summary("atomic" * (self.reduction == "atomic"))

    def split_choices(self, problem: GemmProblem, target: Target) -> tuple[int, ...]:
        return self._split_choices(problem, target)

    def _program(self, problem: GemmProblem, target: Target, split_k: int) -> Program:
        tiling, atomic = self._tiling(problem, [0]), self.reduction == "atomic"
        return self._sliced(tiling, target, split_k, atomic=atomic, persistent=False)


class Grouped(Sliced, GroupedGemmInstance):
    """The tiles of up to 32 groups in one launch, whose argument lists their tensors."""

    kernel = "tiled"

    persistent: bool = Field(
        default=False, description="Launch only as many blocks as can be active, and let them loop."
    )

    def summary(self) -> str:
        return self._summary("loop" * self.persistent)

    def _capacity(self, problem: Products) -> int:
        # An argument may have 4 KiB.
        return 32 if len(problem.fusion.tensors) < 2 else 24

    def split_choices(self, problem: GroupedGemmProblem, target: Target) -> tuple[int, ...]:
        return self._split_choices(problem, target)

    def _program(self, problem: GroupedGemmProblem, target: Target, split_k: int) -> Program:
        programs = [
            self._sliced(tiling, target, split_k, atomic=False, persistent=self.persistent)
            for tiling in tilings_of(problem, self)
        ]
        return Program(
            tuple(launch for program in programs for launch in program.launches),
            max(program.workspace_bytes for program in programs),
        )


@remembered
def tilings_of(problem: Products, instance: Sliced) -> list[Tiling]:
    """One for each launch. Every split of a sweep has the same."""
    capacity, members = instance._capacity(problem), problem.busy_members
    # Long reductions start first, so that the launch does not end on one.
    order = sorted(members, key=lambda index: -members[index].k)
    return [
        instance._tiling(problem, order[first : first + capacity], capacity)
        for first in range(0, len(order), capacity)
    ]


def _clear(partials: Buffer) -> Launch:
    config: Config = {"Sum": partials.dtype, "partials": partials, "vector": _CLEAR_VECTOR}
    blocks = ceil_div(partials.size, _CLEAR_THREADS * _CLEAR_VECTOR)
    work = Work(memory_bytes=partials.size * partials.dtype.bytes)
    return Launch("gemm/partials.hpp", "clear_partials", config, blocks, _CLEAR_THREADS, work=work)
