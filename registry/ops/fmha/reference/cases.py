"""The two cases of attention's check, one with flat scores and one with sharp scores."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ckprof.registry.core.bounded_reference import Answer, BoundedReference
from ckprof.registry.core.launch import Program
from ckprof.registry.core.problem import Array
from ckprof.registry.ops.fmha.reference import device, host
from ckprof.registry.ops.fmha.reference.accuracy import (
    ABSORBING,
    Accuracy,
    accuracy_of,
    lowest_bias,
    score_magnitude,
)
from ckprof.registry.ops.fmha.side_inputs import FLAT, SHARP, plant_blocks

if TYPE_CHECKING:
    from ckprof.registry.ops.fmha.problem import Attention, BackwardAttention, ForwardAttention  # noqa: F401


_Problem = TypeVar("_Problem", bound="Attention")


@dataclass(frozen=True)
class AttentionReference(BoundedReference, Generic[_Problem]):
    """Input rows that belong to no sequence, and those that are yet to be appended, hold NaN.

    In the sharp case, a bias in bf16 or fp32 also holds masks as models write them. Of every seven
    rows, the fourth holds only the type's lowest number. In the sixth, that number masks one third
    of the keys and minus infinity masks another third. In any type, some whole blocks of the bias
    hold minus infinity, and some hold zero.
    """

    problem: _Problem
    sharp: bool

    @property
    def occasion(self) -> str:
        return "with sharp scores, " * self.sharp

    @property
    def _deviation(self) -> float:
        return SHARP if self.sharp else FLAT

    def magnitude(self, name: str) -> float:
        return score_magnitude(self.problem, self._deviation) if name in ("q", "k", "k_new") else 1

    @property
    def _old_keys(self) -> slice:
        return slice(-getattr(self.problem, "s_knew", 0) or None)

    @property
    def _padded(self) -> tuple[str, ...]:
        problem = self.problem
        keys = problem.total_keys - problem.b * getattr(problem, "s_knew", 0)
        used = {"q": problem.total_queries, "do": problem.total_queries, "k": keys, "v": keys}
        return tuple(
            name
            for name, tensor in problem.inputs.items()
            if name in used and used[name] < tensor.shape[0] * tensor.shape[2]
        )

    @property
    def _lowest_bias(self) -> float:
        """The number to plant in an added bias, or 0 for none.

        None is planted in fp16. Its lowest number would blur the scores without absorbing them,
        which would hide faults.
        """
        lowest = lowest_bias(self.problem)
        return lowest if self.sharp and -lowest >= ABSORBING else 0.0

    @property
    def completed(self) -> tuple[str, ...]:
        return self._padded + ("bias",) * (self.problem.bias == "added")

    def complete(self, drawn: Mapping[str, Array]) -> dict[str, Array]:
        found = {name: np.full(drawn[name].shape, np.nan) for name in self._padded}
        for _, queries, keys in host.rows_of(self.problem, drawn) if found else ():
            for name, values in found.items():
                batch, row = (it[self._old_keys] for it in keys) if name in ("k", "v") else queries
                values[batch, :, row] = drawn[name][batch, :, row]
        if self.problem.bias == "added":
            # With the tensor's own strides, elements that share their memory stay equal.
            tensor = self.problem.inputs["bias"]
            strides = [8 * stride for stride in tensor.strides]
            bias = found["bias"] = as_strided(np.zeros(tensor.span), tensor.shape, strides)
            bias[...] = drawn["bias"]
            if self._lowest_bias and tensor.strides[2]:
                bias[..., 3::7, :] = bias[..., 5::7, ::3] = self._lowest_bias
                bias[..., 5::7, 1::3] = -np.inf
            if self.sharp:
                plant_blocks(bias, masked=-np.inf, unmasked=0)
        return found

    def completing_program(self) -> Program:
        return device.completing_program(self.problem, self._padded, self._lowest_bias, self.sharp)


class ForwardReference(AttentionReference["ForwardAttention"]):
    @property
    def _accuracy(self) -> Accuracy:
        problem = self.problem
        return accuracy_of(problem, self._deviation, problem.s_k, problem.logits_soft_cap)

    def answers(self, inputs: Mapping[str, Array]) -> dict[str, Answer]:
        return host.forward(self.problem, inputs, self._accuracy)

    def answering_program(self) -> Program:
        return device.forward_program(self.problem, self._accuracy)


class BackwardReference(AttentionReference["BackwardAttention"]):
    """The inputs `o` and `lse` come from the forward reference."""

    @property
    def _accuracy(self) -> Accuracy:
        problem = self.problem
        terms = max(problem.s_k, problem.s * problem.h // problem.h_k)
        return accuracy_of(problem, self._deviation, terms)

    @property
    def completed(self) -> tuple[str, ...]:
        return (*super().completed, "o", "lse")

    def complete(self, drawn: Mapping[str, Array]) -> dict[str, Array]:
        found = super().complete(drawn)
        saved = host.forward(self.problem.forward, {**drawn, **found}, self._accuracy)
        return found | {name: answer.expected for name, answer in saved.items()}

    def completing_program(self) -> Program:
        saving = device.saving_launch(self.problem, self._accuracy)
        return device.program_of([*super().completing_program().launches, saving])

    def answers(self, inputs: Mapping[str, Array]) -> dict[str, Answer]:
        return host.backward(self.problem, inputs, self._accuracy)

    def answering_program(self) -> Program:
        return device.backward_program(self.problem, self._accuracy)
