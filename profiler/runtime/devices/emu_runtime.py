"""Runs one launch of a host binary on the runtime in `kernels/arch/emulator/`."""

import ctypes
import threading
from collections.abc import Iterable
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.host import RuntimeCompiler
from ckprof.profiler.runtime.devices.base import Counts
from ckprof.registry.core.launch import MAX_BLOCKS, Launch
from ckprof.registry.errors import DeviceError, OutOfMemoryError
from ckprof.registry.hardware.targets import MAX_THREADS, TARGETS, Target

ANYWHERE = (range(2**64 - 1),)
"""Allows every address, for memory that the emulator did not allocate."""

_MOST_CALLS = 48
_MOST_CLUSTER_BLOCKS = 8
_RUNTIME = Launch("arch/emulator/runtime.hpp", "emulate", {}, blocks=1, threads=1)

# ctypes releases the interpreter's lock, and the runtime's state belongs to the whole process.
_running = threading.Lock()


class KernelError(DeviceError):
    """A fault, with the call stack of the faulting thread and of any that it raced with."""

    calls: tuple[int, ...] = ()
    other_calls: tuple[int, ...] = ()


class _Request(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("argument", ctypes.c_char_p),
        ("allocations", ctypes.POINTER(ctypes.c_uint64)),
        ("allocation_count", ctypes.c_int),
        ("blocks", ctypes.c_int),
        ("threads", ctypes.c_int),
        ("shared_bytes", ctypes.c_int),
        ("cluster_blocks", ctypes.c_int),
        ("seed", ctypes.c_uint64),
        ("target", ctypes.c_char_p),
        ("instructions", ctypes.POINTER(ctypes.c_char_p)),
        ("wave_size", ctypes.c_int),
        ("shared_banks", ctypes.c_int),
        ("copy_widths", ctypes.c_int),
        ("is_amd", ctypes.c_bool),
        ("has_matrix_load", ctypes.c_bool),
        ("sanitizes", ctypes.c_bool),
    )


class _Outcome(ctypes.Structure):
    _fields_ = (
        ("global_bytes", ctypes.c_int64),
        ("shared_bytes", ctypes.c_int64),
        ("shared_cycles", ctypes.c_int64),
        ("bank_conflicts", ctypes.c_int64),
        ("matrix_flop", ctypes.c_int64),
        ("fault", ctypes.c_char * 512),
        ("calls", ctypes.c_uint64 * _MOST_CALLS),
        ("other_calls", ctypes.c_uint64 * _MOST_CALLS),
    )


def open_library(path: Path, mode: int) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path), mode)
    except OSError as error:
        raise DeviceError(f"the emulator cannot load a binary: {error}") from error


@cache
def runtime() -> ctypes.CDLL:
    """Built on first use. Its symbols are global, so that kernels link to it as they load."""
    any_target = next(iter(TARGETS.values()))
    binary = build(RuntimeCompiler(any_target), _RUNTIME)
    return open_library(binary.path, ctypes.RTLD_GLOBAL)


@cache
def load_kernel(path: Path, symbol: str) -> int:
    """The address of a kernel in a `HostCompiler`'s binary, which stays loaded."""
    runtime()
    kernel = getattr(open_library(path, ctypes.RTLD_LOCAL), symbol, None)
    if kernel is None:
        raise DeviceError(f"{path} has no kernel {symbol}")
    return ctypes.cast(kernel, ctypes.c_void_p).value or 0


def check_limits(
    target: Target, blocks: int, threads: int, shared_bytes: int, cluster_blocks: int = 1
) -> None:
    # AMD's dispatch packet counts the grid in threads, in 32 bits.
    addressable = (2**32 - 1) // max(threads, 1) if target.vendor == "amd" else MAX_BLOCKS
    for count, least, most, what in (
        (threads, 1, MAX_THREADS, "threads per block"),
        (shared_bytes, 0, target.shared_bytes, "bytes of shared memory"),
        (blocks, 1, min(MAX_BLOCKS, addressable), "blocks"),
        (
            cluster_blocks,
            1,
            _MOST_CLUSTER_BLOCKS if target.has_tensor_copy else 1,
            "blocks per cluster",
        ),
    ):
        if not least <= count <= most:
            raise DeviceError(f"invalid launch: {count} {what}; {target} allows {least} to {most}")
    if blocks % cluster_blocks:
        raise DeviceError(f"invalid launch: {blocks} blocks in clusters of {cluster_blocks}")


def emulate(
    kernel: int,
    argument: bytes,
    target: Target,
    *,
    blocks: int,
    threads: int,
    shared_bytes: int = 0,
    cluster_blocks: int = 1,
    allocations: Iterable[range] = ANYWHERE,
    seed: int = 0,
    sanitizes: bool = False,
) -> Counts:
    """Run a kernel to its end, or to its first fault, which is raised as `KernelError`.

    The pointers in `argument` are host addresses. `seed` orders blocks, waves and lanes.
    """
    check_limits(target, blocks, threads, shared_bytes, cluster_blocks)
    bounds = [bound for span in allocations for bound in (span.start, span.stop)]
    names = [*(name.encode() for name in target.atoms), None]
    request = _Request(
        kernel=kernel,
        argument=argument,
        allocations=(ctypes.c_uint64 * len(bounds))(*bounds),
        allocation_count=len(bounds) // 2,
        blocks=blocks,
        threads=threads,
        shared_bytes=shared_bytes,
        cluster_blocks=cluster_blocks,
        seed=seed,
        target=target.name.encode(),
        instructions=(ctypes.c_char_p * len(names))(*names),
        wave_size=target.wave_size,
        shared_banks=target.shared_banks,
        copy_widths=sum(target.async_copy_bytes),
        is_amd=target.vendor == "amd",
        has_matrix_load=target.has_matrix_load,
        sanitizes=sanitizes,
    )
    return run_engine(runtime().ckprof_emulate, request)


def run_engine(entry: Any, request: ctypes.Structure) -> Counts:
    """Call either engine's entry point, which returns an `Outcome`, and raise its fault."""
    with _running:
        entry.restype = ctypes.POINTER(_Outcome)
        if not (result := entry(ctypes.byref(request))):
            raise OutOfMemoryError("the emulator cannot map the stacks of its threads")
        outcome = result.contents
        if outcome.fault:
            fault = KernelError(outcome.fault.decode(errors="replace"))
            fault.calls = tuple(filter(None, outcome.calls))
            fault.other_calls = tuple(filter(None, outcome.other_calls))
            raise fault
        return Counts(**{field.name: getattr(outcome, field.name) for field in fields(Counts)})
