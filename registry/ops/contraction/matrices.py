"""A contraction as a batch of matrix products: the order of its modes, and what that allows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import inf
from typing import Self

from ckprof.registry.arithmetic import round_up
from ckprof.registry.core.launch import Buffer, Config
from ckprof.registry.model import cached
from ckprof.registry.ops.contraction.problem import ContractionProblem, Groups
from ckprof.registry.parts.modes import Mode, Run, axis_config, by_stride, runs_of, widest_along
from ckprof.registry.parts.vectors import WIDEST_ACCESS_BYTES
from ckprof.registry.parts.workspace import Workspace

OPERANDS = ("left", "right")
_AXES = {"left": "mk", "right": "nk", "d": "mn", "e": "mn"}
_RUN_BYTES = 64
# Instances that differ only in their tiles repeat the same questions about the same matrices.
_recent = lru_cache(maxsize=128)


def least_stride(modes: Iterable[Mode], name: str) -> float:
    """The smallest stride, other than 0, that these modes have in a tensor."""
    return min((mode.strides[name] for mode in modes if mode.strides[name]), default=inf)


@dataclass(frozen=True, eq=False)
class Matrices:
    """`left` (M by K) times `right` (K by N) gives `e`. Modes are listed fastest first."""

    groups: Groups
    buffers: Mapping[str, Buffer]
    workspace_bytes: int = 0

    @staticmethod
    @cached
    def of(problem: ContractionProblem) -> "Matrices":
        """Results are stored along N, so A and B trade places if E runs along a mode of A."""
        m, n, k, shared = problem.groups
        swaps = least_stride(m, "e") < least_stride(n, "e")
        roles = dict(zip("ba" if swaps else "ab", OPERANDS, strict=True)) | {"d": "d", "e": "e"}
        groups = (
            tuple(Mode(x.extent, {roles[name]: s for name, s in x.strides.items()}) for x in group)
            for group in ((n, m, k, shared) if swaps else (m, n, k, shared))
        )
        buffers = {
            roles[name]: Buffer(name, problem.dtype, problem.tensor(name).span)
            for name in problem.names
        }
        return Matrices(Groups(*groups), buffers)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return self.groups.sizes

    @cached_property
    def layout(self) -> str:
        """The group of modes that each operand is contiguous along, such as `kn`."""
        m, n, k, _ = self.groups
        left = "k" if least_stride(k, "left") <= least_stride(m, "left") else "m"
        return left + ("k" if least_stride(k, "right") <= least_stride(n, "right") else "n")

    def modes(self, name: str) -> list[Mode]:
        return [mode for group in (*_AXES[name], "shared") for mode in getattr(self.groups, group)]

    @_recent
    def runs(self, name: str, group: str) -> list[Run]:
        return runs_of(getattr(self.groups, group), name)

    @_recent
    def lines(self, name: str, along: str) -> tuple[list[Run], list[Run], list[Run]]:
        """A matrix's runs along its lines, across them, and through the batch."""
        across = _AXES[name].replace(along, "")
        return self.runs(name, along), self.runs(name, across), self.runs(name, "shared")

    @_recent
    def widest(self, name: str, along: str) -> int:
        first, across, shared = self.lines(name, along)
        most = WIDEST_ACCESS_BYTES // self.buffers[name].dtype.bytes
        return widest_along(first, (*across, *shared), most)

    def ordered(self, **leaders: Sequence[str]) -> Self:
        """Sort each group's modes by their strides in its first leader, which by default is E.

        If a second leader is contiguous along another mode, that mode comes next, after a short
        run of the first. A tile then covers whole sectors of both tensors.
        """
        run = _RUN_BYTES // self.buffers["e"].dtype.bytes
        groups = []
        for group, modes in zip(Groups._fields, self.groups, strict=True):
            first, *others = leaders.get(group, ("e",))
            modes = by_stride(modes, first)
            if others and modes and (second := by_stride(modes, others[0])[0]) is not modes[0]:
                head, rest = modes[0], [mode for mode in modes[1:] if mode is not second]
                if head.extent > run and head.extent % run == 0:
                    longer = {name: stride * run for name, stride in head.strides.items()}
                    head, rest = Mode(run, head.strides), [Mode(head.extent // run, longer), *rest]
                modes = (head, second, *rest)
            groups.append(modes)
        return replace(self, groups=Groups(*groups))

    def packed(self, name: str, along: str) -> Self:
        """Move one tensor to the workspace, as a batch of plain matrices with aligned lines."""
        dtype, reach = self.buffers[name].dtype, 1
        groups = self.groups._asdict()
        for group in (along, _AXES[name].replace(along, ""), "shared"):
            modes = []
            for extent, strides in groups[group]:
                modes.append(Mode(extent, {**strides, name: reach}))
                reach *= extent
            groups[group], reach = tuple(modes), round_up(reach, WIDEST_ACCESS_BYTES // dtype.bytes)
        workspace = Workspace(self.workspace_bytes)
        buffers = {**self.buffers, name: workspace.take(dtype, reach)}
        return type(self)(Groups(**groups), buffers, workspace.size_bytes)

    def config(self, name: str, *, any_rank: bool) -> Config:
        axes = zip(("outer", "inner", "shared"), (*_AXES[name], "shared"), strict=True)
        return {
            "tensor": self.buffers[name],
            **{key: axis_config(self.runs(name, group), any_rank=any_rank) for key, group in axes},
        }
