"""A case that never leaves the device: kernels make its data, its reference and its verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ckprof.profiler.measure.checking.case import Case, addresses_of
from ckprof.profiler.measure.checking.memory import Arena, Region, poison_of
from ckprof.profiler.measure.checking.planting import Plant
from ckprof.profiler.measure.checking.tolerance import (
    EXACT,
    Tolerance,
    element_name,
    worst_element,
)
from ckprof.profiler.runtime.compilers.base import Binary
from ckprof.profiler.runtime.compilers.source import Source, argument_of, source_of
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.bounded_reference import allowed_name, drawn_name, expected_name
from ckprof.registry.core.launch import (
    WORKSPACE,
    AnyLaunch,
    Buffer,
    Config,
    Launch,
    Program,
    Runtime,
)
from ckprof.registry.core.problem import Array, Problem, Tensor
from ckprof.registry.hardware.dtypes import FP32, FP64

_HEADER = "check/check.hpp"
_THREADS = 256
_MOST_BLOCKS = 8192
_ELEMENTS_PER_THREAD = 16
_CHUNK = 4096
# Up to these sizes NumPy takes a few milliseconds.
_HOST_ELEMENTS = 2**18
_HOST_FLOP = 2**28

EMPTY_LAUNCH = Launch(_HEADER, "do_nothing", {}, blocks=1, threads=64)


@dataclass(frozen=True)
class Kit:
    """The check's own kernels, by their source. The parent compiles them for its workers."""

    binaries: Mapping[Source, Binary]

    def run(self, arena: Arena, launch: AnyLaunch, regions: Mapping[str, Region]) -> None:
        device = arena.device
        function = device.load(self.binaries[source_of(launch, device.info.target)], launch)
        device.launch(function, launch, argument_of(launch, addresses_of(regions)), arena.stream)


def stays_on_device(problem: Problem, device: DeviceInfo) -> bool:
    """Whether the problem is large enough to be checked by kernels, and suits them.

    Those kernels address elements by offset, so they cannot handle overlapping axes.
    """
    tensors = problem.tensors.values()
    if not problem.has_device_reference:
        return False
    large = sum(tensor.span for tensor in tensors) > _HOST_ELEMENTS or problem.flop > _HOST_FLOP
    return large and not device.emulated and not any(tensor.overlaps for tensor in tensors)


def kit_launches(problem: Problem) -> list[AnyLaunch]:
    """One launch of every kernel that a `DeviceCase` runs."""
    drawn = problem.drawn_inputs(np.random.default_rng(0), exact=False)
    bounded_reference = problem.bounded_reference(second=False)
    completed = bounded_reference.completed if bounded_reference else ()
    return [
        *(
            _input_launch(entry, tensor.parts, seed=0, exact=False, scale=1)
            for entry in ("generate", "judge_input")
            for name, tensor in problem.inputs.items()
            if name not in drawn
        ),
        *(_unchanged_launch(problem.inputs[name]) for name in completed),
        *(bounded_reference.completing_program().launches if bounded_reference else ()),
        *(
            _output_launch(it.parts, EXACT, bool(bounded_reference))
            for it in problem.outputs.values()
        ),
        *problem.reference_program().launches,
    ]


class DeviceCase(Case):
    def __init__(
        self,
        arena: Arena,
        problem: Problem,
        seed: int,
        exact: bool,
        kit: Kit,
        plants: Sequence[Plant] = (),
    ) -> None:
        super().__init__(arena, problem, seed, exact, plants)
        self._kit = kit
        self._verdict = arena.allocate(4)
        seeds = np.random.SeedSequence([seed, exact]).generate_state(len(self.inputs), np.uint64)
        self._seeds = dict(zip(self.inputs, map(int, seeds), strict=True))
        self._generated = {name: it for name, it in self.inputs.items() if name not in self._data}
        completed = self.bounded_reference.completed if self.bounded_reference else ()
        self._originals = {name: arena.allocate(self.inputs[name].size_bytes) for name in completed}
        """For each completed input: at first its random numbers, and later a copy of its values."""
        self._planted = {name: self._offsets_of_plants(name) for name in self._generated}
        for name, region in (self._generated | self._originals).items():
            regions = {"tensor": region, "verdict": self._verdict, "planted": self._planted[name]}
            kit.run(arena, self._input_launch("generate", name), regions)
        if self.bounded_reference:
            drawn = {drawn_name(name): region for name, region in self._originals.items()}
            self._run(self.bounded_reference.completing_program(), drawn)
        for name, original in self._originals.items():
            arena.copy(original, self.inputs[name])
        self._plant()

    def _offsets_of_plants(self, name: str) -> Region:
        offsets = np.array([it.offset for it in self.plants if it.name == name], np.float64)
        if not offsets.size:
            return Region(self._verdict.address, 0)
        region = self.arena.allocate(offsets.nbytes)
        self.arena.write(region, offsets)
        return region

    def _run(self, program: Program, regions: Mapping[str, Region]) -> None:
        workspace = self.arena.allocate(program.workspace_bytes)
        for launch in program.launches:
            self._kit.run(self.arena, launch, {**self.inputs, **regions, WORKSPACE: workspace})

    def solve(self) -> None:
        def allocate() -> dict[str, Region]:
            return {
                name: self.arena.allocate(tensor.span * tensor.element.sum_type.bytes)
                for name, tensor in self.problem.outputs.items()
            }

        self._expected, self._allowed = allocate(), allocate() if self.bounded_reference else {}
        if self.bounded_reference:
            regions = {expected_name(name): region for name, region in self._expected.items()}
            regions |= {allowed_name(name): region for name, region in self._allowed.items()}
            self._run(self.bounded_reference.answering_program(), regions)
        else:
            self._run(self.problem.reference_program(), self._expected)

    def changed_input(self) -> str | None:
        for name, region in self._generated.items():
            launch = self._input_launch("judge_input", name)
            regions = {"tensor": region, "planted": self._planted[name]}
            if original := self._originals.get(name):
                launch, regions["original"] = _unchanged_launch(self.problem.inputs[name]), original
            if self._first_bad(launch, **regions) is not None:
                return name
        return super().changed_input()

    def mismatch(self, name: str, output: Region, tolerance: Tolerance) -> str | None:
        tensor, expected = self.problem.outputs[name].parts, self._expected[name]
        allowed = self._allowed.get(name)
        launch = _output_launch(tensor, tolerance, bool(allowed))
        first = self._first_bad(launch, tensor=output, expected=expected, own=allowed or expected)
        if first is None:
            return None
        count = min(_CHUNK, tensor.span - first)
        got = self.arena.read(output, tensor.dtype, first, count)
        wanted = self.arena.read(expected, tensor.element.sum_type.numpy, first, count)
        offsets = first + np.arange(count)
        held = _holds(tensor, offsets)
        if (got[~held].view(np.uint8) != poison_of(tensor.element)).any():
            return f"wrote into a gap of {name}"
        own = self.arena.read(allowed, np.float32, first, count)[held] if allowed else None
        # The kernel judges in fp32, so at the very edge NumPy may find nothing.
        position, values = worst_element(got[held], wanted[held], tolerance, own) or (
            0,
            "or an element soon after it is at the edge of the tolerance",
        )
        return f"{element_name(name, tensor, int(offsets[held][position]))} {values}"

    def _input_launch(self, entry: str, name: str) -> Launch:
        tensor, scale = self.problem.inputs[name].parts, self._scale(name)
        plants = self._planted[name].size_bytes // FP64.bytes
        return _input_launch(entry, tensor, self._seeds[name], self.exact, scale, plants)

    def _first_bad(self, launch: Launch, **regions: Region) -> int | None:
        """Run a comparing kernel, and return the offset of the first chunk in which it finds an
        error.
        """
        self.arena.fill(self._verdict, 0)
        self._kit.run(self.arena, launch, {**regions, "verdict": self._verdict})
        [verdict] = self.arena.read(self._verdict, np.uint32)
        return int(~verdict) * _CHUNK if verdict else None


def _holds(tensor: Tensor, offsets: Array) -> Array:
    """Which offsets are those of elements, and not of gaps."""
    inside = np.ones(offsets.shape, bool)
    for stride, length in reversed(tensor.runs):
        index, offsets = np.divmod(offsets, stride)
        inside &= index < length
    inside &= offsets == 0
    return inside


def _input_launch(
    entry: str, tensor: Tensor, seed: int, exact: bool, scale: float, plants: int = 0
) -> Launch:
    config: Config = {
        "seed": Runtime(seed, "uint64"),
        "exact": Runtime(int(exact)),
        "scale": Runtime(scale, "float"),
        "planted": Buffer("planted", FP64, plants),
    }
    return _launch(entry, tensor, config)


def _unchanged_launch(tensor: Tensor) -> Launch:
    return _launch(
        "judge_copy", tensor, {"original": Buffer("original", tensor.element, tensor.span)}
    )


def _output_launch(tensor: Tensor, tolerance: Tolerance, has_own_bounds: bool) -> Launch:
    config: Config = {
        "expected": Buffer("expected", tensor.element.sum_type, tensor.span),
        "absolute": Runtime(tolerance.absolute, "float"),
        "relative": Runtime(tolerance.relative, "float"),
        "drift": Runtime(tolerance.drift, "float"),
        "any_non_finite": Runtime(int(tolerance.any_non_finite)),
        "own": Buffer("own", FP32, tensor.span) if has_own_bounds else None,
        "own_share": Runtime(tolerance.own, "float") if has_own_bounds else None,
    }
    return _launch("judge_output", tensor, config)


def _launch(entry: str, tensor: Tensor, more: Config) -> Launch:
    runs = tuple(
        {"stride": Runtime(stride, "int64"), "length": Runtime(length, "int64")}
        for stride, length in reversed(tensor.runs)
    )
    config: Config = {
        "Element": tensor.element,
        "poison": poison_of(tensor.element),
        "runs": runs if tensor.distinct < tensor.span else None,
        "chunk": _CHUNK,
        "tensor": Buffer("tensor", tensor.element, tensor.span),
        "verdict": Buffer("verdict", FP32, 1),
        **more,
    }
    blocks = ceil_div(max(tensor.span, 1), _THREADS * _ELEMENTS_PER_THREAD)
    return Launch(_HEADER, entry, config, min(blocks, _MOST_BLOCKS), _THREADS)
