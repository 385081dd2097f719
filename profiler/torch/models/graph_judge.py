"""Decides which calls of a graph our kernels serve, while `torch.compile` is compiling it."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ckprof.profiler.torch.models.deciding import decide, key_of
from ckprof.profiler.torch.models.effort import Effort
from ckprof.profiler.torch.operators.kernels import Policy, device_of, load
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.registration import Step
from ckprof.registry.errors import InputError, UnsupportedError

POLICY: Policy = "nearby"
"""With dynamic shapes, a new size reuses a loaded kernel if it can, and otherwise selects one."""


class Example(NamedTuple):
    """A tensor of the graph, with the sizes of the call that is being compiled."""

    meta: TensorMeta
    requires_grad: bool

    @classmethod
    def of(cls, fake: Tensor, requires_grad: bool = False) -> Self:
        shape, strides = (tuple(map(_hint, it)) for it in (fake.shape, fake.stride()))
        return cls(TensorMeta(shape, strides, fake.dtype, fake.device), requires_grad)

    def real(self) -> Tensor:
        return self.meta.empty().requires_grad_(self.requires_grad)


def _hint(size: int | torch.SymInt) -> int:
    """Unlike `int`, this does not tie the graph to the size."""
    if (hint := size if isinstance(size, int) else size.node.hint) is None:
        raise UnsupportedError("a size depends on the data")
    return int(hint)


class Question(NamedTuple):
    """`make_step` takes the arguments, with a real tensor for each `Example` among them."""

    make_step: Callable[..., Step]
    arguments: tuple[Hashable, ...]

    def step(self) -> Step | None:
        real = (it.real() if isinstance(it, Example) else it for it in self.arguments)
        try:
            return self.make_step(*real)
        except (InputError, UnsupportedError):
            return None


@dataclass
class Judge:
    force: bool
    top: int
    min_gain_us: float
    _answers: dict[Question, bool] = field(default_factory=dict)

    def answers(self, questions: Sequence[Question]) -> list[bool]:
        """Whether our kernels serve each call."""
        if new := [each for each in dict.fromkeys(questions) if each not in self._answers]:
            # In the compiler's thread, every new tensor would be a fake one.
            with ThreadPoolExecutor(1) as pool:
                self._answers |= zip(new, pool.submit(self._decide, new).result(), strict=True)
        return [self._answers[each] for each in questions]

    def _decide(self, questions: Sequence[Question]) -> list[bool]:
        steps = [each.step() for each in questions]
        if self.force:
            return [step is not None and _loads(step) for step in steps]
        labelled = [("torch.compile", step) for step in steps if step]
        found = decide(labelled, self.top, self.min_gain_us, Effort())
        return [step is not None and found[key_of(step)].swapped for step in steps]


def _loads(step: Step) -> bool:
    try:
        for problem in step.problems:
            if not problem.is_empty:
                load(problem, device_of(step.operands[0].device))
    except UnsupportedError:
        return False
    return True
