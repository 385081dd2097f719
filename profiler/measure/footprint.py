"""The memory that profiling a problem takes, known before anything is compiled or allocated."""

import mmap
import os

from ckprof.profiler.measure.checking.device_case import stays_on_device
from ckprof.profiler.measure.checking.planting import has_plants
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.timing import sets_needed
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import InputError, OutOfMemoryError
from ckprof.registry.hardware.targets import MIB

MOST_EMULATORS = 4
_MOST_EMULATED_FLOP = 10**12
# These are per element. NumPy works in float64, and holds several arrays at once.
_NUMPY_INPUT_BYTES, _NUMPY_OUTPUT_BYTES = 32, 96


def room_for_workspace(problem: Problem, device: DeviceInfo, options: Options) -> int:
    """The bytes that the problem's check and timing leave free, or an error if they do not fit."""
    on_device, on_host = _parts(problem, device, options)
    if not device.emulated:
        _left(os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE, on_host, "the host has")
        return _left(device.memory_bytes, on_device, f"{device.spec} has")
    # Each worker has its own copy, and half of the machine is left to others.
    share = device.memory_bytes // (2 * MOST_EMULATORS)
    room_bytes = _left(share, on_device | on_host, f"a worker of {device.spec} may take")
    if problem.flop > _MOST_EMULATED_FLOP:
        raise InputError(
            f"the emulator runs at most {_MOST_EMULATED_FLOP:.0e} FLOP, and would have to run "
            f"{problem.flop:.1e} for {problem.describe()}"
        )
    return room_bytes


def require_room(workspace_bytes: int, room_bytes: int) -> None:
    if workspace_bytes > room_bytes:
        raise OutOfMemoryError(
            f"its workspace takes {_size(workspace_bytes)}, and {_size(room_bytes)} are left for it"
        )


def _parts(
    problem: Problem, device: DeviceInfo, options: Options
) -> tuple[dict[str, int], dict[str, int]]:
    """Bytes on the device and on the host, by what they are for."""
    inputs, outputs = problem.inputs.values(), problem.outputs.values()
    input_bytes = sum(tensor.span_bytes for tensor in inputs)
    set_bytes = input_bytes + sum(tensor.span_bytes for tensor in outputs)
    cases = 2 + has_plants(problem) if options.verify else 0
    on_device = {"tensors": set_bytes, "the check's other inputs": input_bytes * max(cases - 1, 0)}
    if options.time and not (options.hot_cache or device.emulated):
        copies = sets_needed(set_bytes, device.target.card.cache_bytes) - 1
        on_device["rotation"] = copies * set_bytes
    if not stays_on_device(problem, device):
        wide_bytes = _NUMPY_INPUT_BYTES * sum(tensor.parts.size for tensor in inputs)
        wide_bytes += _NUMPY_OUTPUT_BYTES * sum(tensor.parts.size for tensor in outputs)
        return on_device, {"NumPy's reference": 3 * set_bytes + wide_bytes}
    answer_bytes = sum(tensor.span * tensor.element.sum_type.bytes for tensor in outputs)
    if bounded_reference := problem.bounded_reference(second=False):
        originals = sum(problem.inputs[name].span_bytes for name in bounded_reference.completed)
        answer_bytes = 2 * answer_bytes + originals
    return on_device | {"the reference": cases * answer_bytes}, {}


def _left(limit_bytes: int, parts: dict[str, int], whose: str) -> int:
    if (needed := sum(parts.values())) > limit_bytes:
        shares = ", ".join(f"{_size(size)} for {name}" for name, size in parts.items() if size)
        raise OutOfMemoryError(
            f"the problem needs {_size(needed)} of memory, but {whose} {_size(limit_bytes)}.\n"
            f"  That is {shares}."
        )
    return limit_bytes - needed


def _size(size_bytes: int) -> str:
    return f"{size_bytes / MIB:,.0f} MiB" if size_bytes >= 10 * MIB else f"{size_bytes:,} bytes"
