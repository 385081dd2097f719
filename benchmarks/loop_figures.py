"""The figures by which CK's developers tune, for one instance's gfx942 machine code."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from ckprof.profiler.io.reports.resources import Compilation
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.ck_toolchains import Bundled
from ckprof.profiler.runtime.compilers.language import completed
from ckprof.profiler.runtime.compilers.source import argument_of, symbol_of
from ckprof.profiler.runtime.devices.base import Counts
from ckprof.profiler.runtime.devices.discovery import cross_compiler
from ckprof.profiler.runtime.devices.interpreter.encoding import INTERPRETED
from ckprof.profiler.runtime.devices.interpreter.launch import Kernel
from ckprof.profiler.runtime.devices.interpreter.xcd_reads import LINE_BYTES, XcdReads
from ckprof.registry.arithmetic import round_up
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Dim3
from ckprof.registry.core.problem import Problem
from ckprof.registry.hardware.targets import MIB, Target

_MFMA = re.compile(r"v_mfma_f32_(\d+x\d+x\d+)_f16")


@dataclass(frozen=True)
class Figures:
    """The fields up to `interleaved_share` are those of `ckprof compile --json`."""

    type_string: str
    compiler: str
    registers: int
    spills: int
    scratch_bytes: int
    occupancy: float
    matrix_instructions: int
    other_instructions: int
    full_memory_waits: int
    full_lds_waits: int
    barriers: int
    interleaved_share: float
    matrix_shape: str
    lds_over_ideal: float
    """One block's cycles of the LDS banks, over those that it would take without conflicts."""
    l2_mib: float
    """What the L2 cache of an XCD fetches of the inputs on average, if it never evicts a line."""

    @property
    def others_per_matrix(self) -> float:
        return _per_mfma(self.other_instructions, self.matrix_instructions, self.matrix_shape)


def compiled(instance: Instance[Any], problem: Problem, target: Target) -> Compilation:
    launches = instance.program(problem, target).launches
    binaries = tuple(build(cross_compiler(target), launch) for launch in launches)
    return Compilation(instance, target, problem, "ok", launches=launches, binaries=binaries)


def waste_of(instance: Instance[Any], problem: Problem) -> tuple[int, float]:
    """Kernels are ranked by their scratch, and then by their other instructions."""
    built = compiled(instance, problem, INTERPRETED)
    loop = built.hot_loop
    assert loop, f"{instance.type_string} has no hot loop"
    others = _per_mfma(loop.other_instructions, loop.matrix_instructions, _matrix_shape(built))
    return built.record["scratch_bytes"], others


def figures_of(instance: Instance[Any], problem: Problem, shallow: Problem) -> Figures:
    """`shallow` is the problem with a shorter sum, so that all of its blocks can be interpreted.

    It has the same blocks in the same order, so each input is fetched by as many XCDs.
    """
    whole = compiled(instance, problem, INTERPRETED)
    assert whole.hot_loop, f"{instance.type_string} has no hot loop"
    _, fetches = _interpret(compiled(instance, shallow, INTERPRETED))
    fetched_bytes = sum(it.span_bytes * fetches[name] for name, it in problem.inputs.items())
    static = whole.record | asdict(whole.hot_loop)
    return Figures(
        **{name: static[name] for name in static.keys() & Figures.__annotations__},
        compiler=whole.binaries[-1].compiler or Bundled().name,
        matrix_shape=_matrix_shape(whole),
        lds_over_ideal=lds_over_ideal(whole),
        l2_mib=fetched_bytes / INTERPRETED.card.xcds / MIB,
    )


def lds_over_ideal(built: Compilation) -> float:
    counts, _ = _interpret(built, grid=(1, 1, 1))
    return counts.shared_cycles / (counts.shared_cycles - counts.bank_conflicts)


def _matrix_shape(built: Compilation) -> str:
    [shape] = set(_MFMA.findall(built.binaries[-1].assembly_path.read_text()))
    return str(shape)


def _per_mfma(others: int, mfmas: int, shape: str) -> float:
    """An MFMA counts by its work, so one of 16x16x16 is half of one of 32x32x8."""
    return others * (32 * 32 * 8) / (mfmas * prod(map(int, shape.split("x"))))


def _interpret(built: Compilation, grid: Dim3 | None = None) -> tuple[Counts, Mapping[str, float]]:
    """Run the last launch on zeros. Return its counts, and how often each tensor is fetched."""
    binary, tensors = built.binaries[-1], built.problem.tensors
    launch = completed(built.launches[-1], binary)
    sizes = [round_up(tensor.span_bytes, LINE_BYTES) for tensor in tensors.values()]
    memory = np.zeros(sum(sizes) + LINE_BYTES, np.uint8)
    bounds = list(accumulate(sizes, initial=round_up(memory.ctypes.data, LINE_BYTES)))
    spans = dict(zip(tensors, map(range, bounds, bounds[1:]), strict=True))
    reads = XcdReads.watching(range(bounds[0], bounds[-1]))
    counts = Kernel(binary.assembly_path.read_text(), symbol_of(launch)).run(
        argument_of(launch, {name: span.start for name, span in spans.items()}),
        grid=grid or launch.grid,
        block=launch.block,
        allocations=spans.values(),
        reads=reads,
    )
    return counts, {name: reads.fetched_bytes(span) / len(span) for name, span in spans.items()}
