"""Seeded inputs on a device, and the outputs that they must give."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ckprof.profiler.measure.checking.memory import Arena, Region, poison_of
from ckprof.profiler.measure.checking.planting import Plant
from ckprof.profiler.measure.checking.tolerance import (
    SMALLEST_MAGNITUDE,
    Tolerance,
    bounded_tolerance,
    drift_on,
    input_scale,
    is_scalable,
    tolerance_for,
    worst_element,
)
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.registry.core.problem import Array, Problem, Tensor
from ckprof.registry.hardware.dtypes import E8M0
from ckprof.registry.hardware.packing import pack


def addresses_of(regions: Mapping[str, Region]) -> dict[str, int]:
    return {name: region.address for name, region in regions.items()}


class Case(ABC):
    """One set of inputs, and the outputs that are expected of it.

    An exact case holds the integers 1 and 2 with either sign. Any other case holds real values, or
    for an integer or packed type, values of its whole range. E8M0 keeps only the exponent.
    `input_scale` applies to all cases. If the problem has bounded references, those define both
    cases, and both hold real values. `plants` replace a few of the numbers with Inf or NaN.
    """

    def __init__(
        self, arena: Arena, problem: Problem, seed: int, exact: bool, plants: Sequence[Plant] = ()
    ) -> None:
        self.arena, self.problem, self.seed, self.plants = arena, problem, seed, plants
        self.bounded_reference = problem.bounded_reference(second=exact)
        self.exact = exact and not self.bounded_reference
        self.occasion = (
            self.bounded_reference.occasion
            if self.bounded_reference
            else "on small integers, " * exact
        )
        self.occasion += "with Inf and NaN planted, " * bool(plants)
        self.inputs = {
            name: arena.allocate(tensor.span_bytes) for name, tensor in problem.inputs.items()
        }
        self._data: dict[str, Array] = {}
        """The memory of the inputs that were made on the host."""
        for name, values in problem.drawn_inputs(np.random.default_rng(seed), exact).items():
            self._upload(name, problem.inputs[name], values)

    def _upload(self, name: str, tensor: Tensor, values: Array) -> None:
        flat = np.full(tensor.span_bytes, poison_of(tensor.element), np.uint8).view(tensor.dtype)
        np.copyto(logical_view(flat, tensor), values, "unsafe", where=~np.isnan(values))
        self._data[name] = flat
        self.arena.write(self.inputs[name], flat)

    def _plant(self) -> None:
        """Write the planted values. This is the last step of making the inputs."""
        tensors = self.problem.inputs
        for name, offset, value in self.plants:
            number = np.array([value]).astype(tensors[name].parts.dtype)
            address = self.inputs[name].address + offset * number.nbytes
            self.arena.write(Region(address, number.nbytes), number)
            if name in self._data:
                self._data[name][offset] = number[0]

    def _scale(self, name: str) -> float:
        if self.bounded_reference:
            return self.bounded_reference.magnitude(name)
        return input_scale(self.problem) if is_scalable(self.problem.inputs[name].element) else 1

    def tolerance(self, name: str) -> Tolerance:
        """An output is a sum of products, unless its problem gives error bounds of its own."""
        element = self.problem.outputs[name].element
        if self.bounded_reference:
            return bounded_tolerance(element)
        if bounds := self.problem.error_bounds(name, self.exact):
            tolerance = Tolerance(*bounds)
        else:
            drift = drift_on(self.arena.device.info.target, self.problem)
            tolerance = tolerance_for(self.problem, element, self.exact, drift)
        return replace(tolerance, any_non_finite=bool(self.plants))

    @abstractmethod
    def solve(self) -> None:
        """Compute the reference, which `mismatch` needs."""

    def changed_input(self) -> str | None:
        """The name of an input that no longer holds its data."""
        for name, flat in self._data.items():
            if self.arena.read(self.inputs[name], np.uint8).tobytes() != flat.tobytes():
                return name
        return None

    @abstractmethod
    def mismatch(self, name: str, output: Region, tolerance: Tolerance) -> str | None:
        """A wrong element of an output, with the value found and the value expected."""


class HostCase(Case):
    """A case whose data, reference and comparison are all computed by NumPy."""

    def __init__(
        self, arena: Arena, problem: Problem, seed: int, exact: bool, plants: Sequence[Plant] = ()
    ) -> None:
        super().__init__(arena, problem, seed, exact, plants)
        random = np.random.default_rng([seed, exact])
        for name, tensor in problem.inputs.items():
            if name not in self._data:
                self._upload(
                    name, tensor.parts, self._draw(random, tensor.parts) * self._scale(name)
                )
        if self.bounded_reference:
            for name, values in self.bounded_reference.complete(self._arrays()).items():
                self._upload(name, problem.inputs[name], values)
        self._plant()

    def _draw(self, random: np.random.Generator, tensor: Tensor) -> Array:
        if held := tensor.element.holds:
            count = tensor.span * 8 // held.bits
            small = random.choice((-2, -1, 1, 2), count).astype(held.numpy).view(np.uint8)
            codes = small if self.exact else random.integers(0, 2**held.bits, count)
            return logical_view(np.ascontiguousarray(pack(codes, held)), tensor)
        magnitudes = (
            random.integers(1, 3 if self.exact else 128, tensor.shape)
            if self.exact or tensor.element.is_integer
            else random.uniform(SMALLEST_MAGNITUDE, 1, tensor.shape)
        )
        if tensor.element == E8M0:
            return np.asarray(np.exp2(np.floor(np.log2(magnitudes))))
        return np.asarray(magnitudes * random.choice((-1, 1), tensor.shape))

    def _arrays(self) -> dict[str, Array]:
        tensors = self.problem.inputs
        return {
            name: logical_view(flat.view(tensors[name].dtype), tensors[name])
            for name, flat in self._data.items()
        }

    def solve(self) -> None:
        answers = self.bounded_reference.answers(self._arrays()) if self.bounded_reference else {}
        self._allowed = {name: answer.allowed for name, answer in answers.items()}
        self._expected = {name: answer.expected for name, answer in answers.items()}
        with np.errstate(invalid="ignore"):  # Planted infinities may cancel.
            self._expected = self._expected or self.problem.reference(self._arrays())

    def mismatch(self, name: str, output: Region, tolerance: Tolerance) -> str | None:
        tensor, expected = self.problem.outputs[name].parts, self._expected[name]
        if np.iscomplexobj(expected):
            expected = np.stack((expected.real, expected.imag), axis=-1)
        flat = self.arena.read(output, tensor.dtype)
        got = logical_view(flat, tensor)
        if worst := worst_element(got, expected, tolerance, self._allowed.get(name)):
            position, values = worst
            return f"{name}{list(map(int, np.unravel_index(position, tensor.shape)))} {values}"
        poison = poison_of(tensor.element)
        got[...] = np.full(flat.itemsize, poison, np.uint8).view(flat.dtype)
        return f"wrote into a gap of {name}" if (flat.view(np.uint8) != poison).any() else None
