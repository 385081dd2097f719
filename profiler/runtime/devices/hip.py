"""AMD GPUs, through hip-python."""

import ctypes
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ckprof.profiler.runtime.compilers.base import Binary
from ckprof.profiler.runtime.compilers.code_object import CodeObject
from ckprof.profiler.runtime.compilers.hiprtc import best_amd_compiler
from ckprof.profiler.runtime.compilers.source import parameter_offsets, symbol_of
from ckprof.profiler.runtime.devices.base import Backend, DeviceInfo, Gpu, UnusableGpuError
from ckprof.profiler.runtime.devices.presence import Vendor
from ckprof.profiler.runtime.rocm import load_runtime
from ckprof.registry.arithmetic import ceil_div
from ckprof.registry.core.launch import AnyLaunch, Launch
from ckprof.registry.core.problem import Array
from ckprof.registry.errors import DeviceError, OutOfMemoryError
from ckprof.registry.hardware.targets import TARGETS, Card, Target

_VISIBILITY = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_KFD = Path("/dev/kfd")
# HBM3 makes four transfers in each cycle of the clock that HIP reports.
_HAS_HBM3 = ("gfx942", "gfx950")


@cache
def _runtime() -> Any:
    library = load_runtime()
    try:
        from rocm.bindings import hip
        from rocm.bindings.util import paths
    except ImportError as error:
        raise DeviceError("hip-python 10 is not installed; install ckprof's hip extra") from error
    # At its first call, hip-python asks this function which file to open. It has no setting for
    # that, and its own search knows neither PyTorch's wheel nor a name with a version.
    search, paths.get_library_path = paths.get_library_path, lambda name: os.fsencode(library)
    try:
        is_recent = hip.has_symbol("hipGetDevicePropertiesR0600")
    finally:
        paths.get_library_path = search
    if not is_recent:
        raise DeviceError(f"ckprof needs ROCm 6 or later, and {library} is older")
    return hip


def _call(name: str, *arguments: object) -> Any:
    """The one output of a HIP call, if it has one. Failures are raised under HIP's own names."""
    hip = _runtime()
    status, *outputs = getattr(hip, name)(*arguments)
    if status != hip.hipError_t.hipSuccess:
        # HIP remembers the error, and PyTorch in this process would take it for its own.
        hip.hipGetLastError()
        full = status == hip.hipError_t.hipErrorOutOfMemory
        meaning = hip.hipGetErrorString(status)[1]
        raise (OutOfMemoryError if full else DeviceError)(f"{name}: {status.name} ({meaning})")
    return outputs[0] if outputs else None


@cache
def _exchange_capture_mode() -> Any:
    """hip-python takes this function's argument for an output, and so cannot set a mode."""
    return ctypes.CDLL(str(load_runtime())).hipThreadExchangeStreamCaptureMode


@contextmanager
def _relaxed() -> Iterator[None]:
    """Lets this thread make the calls that would otherwise invalidate a capture in progress."""
    mode = ctypes.c_int(_runtime().hipStreamCaptureMode.hipStreamCaptureModeRelaxed.value)
    _exchange_capture_mode()(ctypes.byref(mode))
    try:
        yield
    finally:
        _exchange_capture_mode()(ctypes.byref(mode))


def discover() -> list[DeviceInfo]:
    """The GPUs of a known target, under HIP's numbers, which follow `HIP_VISIBLE_DEVICES`."""
    _runtime()
    try:
        count = _call("hipGetDeviceCount")
    except DeviceError as error:
        raise DeviceError(f"ROCm sees no GPU: {error}; {_why_no_gpu()}") from error
    found = [_call("hipGetDeviceProperties", index) for index in range(count)]
    if not found:
        raise DeviceError(f"ROCm sees no GPU; {_why_no_gpu()}")
    known = [_describe(index, gpu) for index, gpu in enumerate(found) if _arch(gpu) in TARGETS]
    if not known:
        seen = ", ".join(f"{gpu.name} ({_arch(gpu)})" for gpu in found)
        wanted = ", ".join(name for name, target in TARGETS.items() if target.vendor == "amd")
        raise UnusableGpuError(f"ROCm sees {seen}, but ckprof has kernels for {wanted}")
    return known


def _why_no_gpu() -> str:
    hidden = [f"{name}={os.environ[name]!r}" for name in _VISIBILITY if name in os.environ]
    if hidden:
        return f"check {' and '.join(hidden)}"
    if not _KFD.exists():
        return (
            f"there is no {_KFD}, so load the amdgpu driver or, in a container, pass "
            f"{_KFD} and /dev/dri in"
        )
    if not os.access(_KFD, os.R_OK | os.W_OK):
        return f"you may not open {_KFD}, so join the group render and log in again"
    return "check that you may open /dev/dri/renderD*, and that this ROCm supports the card"


def _arch(properties: Any) -> str:
    return str(properties.gcnArchName).partition(":")[0]


def _describe(index: int, properties: Any) -> DeviceInfo:
    target = TARGETS[_arch(properties)]
    name = properties.name or f"AMD {target}"
    return DeviceInfo(
        spec=f"hip:{index}",
        name=name,
        target=target.model_copy(update={"card": _own_card(target, name, index, properties)}),
        memory_bytes=properties.totalGlobalMem,
        target_id=properties.gcnArchName,
    )


def _own_card(target: Target, name: str, index: int, properties: Any) -> Card:
    """Scale the typical card's rates to this card, or to this partition of one.

    On RDNA, HIP counts work-group processors. A partition keeps the whole card's bandwidth and
    cache, since it may use more than its share of both.
    """
    card = target.card
    units, clock_ghz = properties.multiProcessorCount, properties.clockRate / 1e6 or card.clock_ghz
    scale = units * clock_ghz / (card.compute_units * card.clock_ghz)
    # HIP's figures leave out the Infinity Cache and the faster signalling of GDDR and LPDDR, so
    # they can only raise the typical card's.
    transfers_khz = properties.memoryClockRate * (4 if target.name in _HAS_HBM3 else 2)
    own = {
        "name": name,
        "compute_units": units,
        "xcds": _xcds(card, index, units),
        "clock_ghz": clock_ghz,
        "bandwidth_gbps": max(card.bandwidth_gbps, transfers_khz * properties.memoryBusWidth / 8e6),
        "cache_bytes": max(card.cache_bytes, properties.l2CacheSize),
        **{key: rate * scale for key, rate in card if key.endswith("_tflops")},
    }
    return card.model_copy(update=own)


def _xcds(typical: Card, index: int, units: int) -> int:
    """ROCm 6 cannot report them. There, each XCD is taken to be as large as the typical card's."""
    if typical.xcds == 1:
        return 1
    attribute = _runtime().hipDeviceAttribute_t.hipDeviceAttributeNumberOfXccs
    try:
        return max(int(_call("hipDeviceGetAttribute", attribute, index)), 1)
    except DeviceError:
        return ceil_div(units * typical.xcds, typical.compute_units)


@dataclass(frozen=True)
class _Function:
    handle: Any
    argument_type: type[ctypes.Structure]
    """hip-python passes only a `Structure` on unchanged; other values become 8-byte pointers."""
    code: bytes
    """HIP may read the code object as late as the first launch."""


class HipDevice(Gpu):
    """One GPU. Every call leaves the calling thread's current device as it found it."""

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self._index = int(info.spec.partition(":")[2])
        self._hip = _runtime()
        self._functions: dict[tuple[str, str], _Function] = {}

    @contextmanager
    def _current(self) -> Iterator[None]:
        previous = _call("hipGetDevice")
        if previous == self._index:
            yield
            return
        _call("hipSetDevice", self._index)
        try:
            yield
        finally:
            _call("hipSetDevice", previous)

    def _call(self, name: str, *arguments: object) -> Any:
        with self._current():
            return _call(name, *arguments)

    @_relaxed()
    def allocate(self, size_bytes: int) -> int:
        try:
            # hipMalloc(0) gives a null pointer, which callers could not tell from another.
            return int(self._call("hipMalloc", max(size_bytes, 1)))
        except OutOfMemoryError as error:
            raise OutOfMemoryError(
                f"{self.info.spec} is out of memory: {size_bytes:,} more bytes do not fit in its "
                f"{self.info.memory_bytes:,} (hipErrorOutOfMemory)"
            ) from error

    @_relaxed()
    def free(self, address: int) -> None:
        self._call("hipFree", address)

    def upload(self, address: int, source: Array) -> None:
        kind = self._hip.hipMemcpyKind.hipMemcpyHostToDevice
        self._call("hipMemcpy", address, source.ctypes.data, source.nbytes, kind)
        # From pageable memory, hipMemcpy may return once the data is staged.
        self.synchronize()

    def download(self, destination: Array, address: int) -> None:
        kind = self._hip.hipMemcpyKind.hipMemcpyDeviceToHost
        self._call("hipMemcpy", destination.ctypes.data, address, destination.nbytes, kind)

    def copy(self, destination: int, source: int, size_bytes: int, stream: int = 0) -> None:
        kind = self._hip.hipMemcpyKind.hipMemcpyDeviceToDevice
        self._call("hipMemcpyAsync", destination, source, size_bytes, kind, stream)

    def fill(self, address: int, byte: int, size_bytes: int, stream: int = 0) -> None:
        self._call("hipMemsetAsync", address, byte, size_bytes, stream)

    @_relaxed()
    def load(self, binary: Binary, launch: AnyLaunch) -> _Function:
        if (name := (binary.key, symbol_of(launch))) not in self._functions:
            code = binary.path.read_bytes()
            argument_bytes = _argument_bytes(code, launch)
            module = self._call("hipModuleLoadData", code)
            handle = self._call("hipModuleGetFunction", module, symbol_of(launch).encode())
            fields = [("content", ctypes.c_ubyte * argument_bytes)]
            argument_type = type("Argument", (ctypes.Structure,), {"_fields_": fields})
            self._functions[name] = _Function(handle, argument_type, code)
        return self._functions[name]

    def launch(
        self, function: _Function, launch: AnyLaunch, argument: bytes, stream: int = 0
    ) -> None:
        expected = ctypes.sizeof(function.argument_type)
        if len(argument) != expected:
            raise DeviceError(
                f"{symbol_of(launch)} takes {expected} bytes of arguments, not {len(argument)}"
            )
        packed = function.argument_type.from_buffer_copy(argument)
        # All LDS of our own kernels is static.
        shared_bytes = 0 if isinstance(launch, Launch) else launch.dynamic_shared_bytes
        shape = (*launch.grid, *launch.block, shared_bytes)
        self._call("hipModuleLaunchKernel", function.handle, *shape, stream, None, (packed,))

    def synchronize(self, stream: int = 0) -> None:
        self._call("hipStreamSynchronize", stream)

    def create_stream(self) -> int:
        return int(self._call("hipStreamCreateWithFlags", self._hip.hipStreamNonBlocking))

    def is_capturing(self, stream: int) -> bool:
        # The default stream cannot be captured, and asking about it fails while another one is.
        idle = self._hip.hipStreamCaptureStatus.hipStreamCaptureStatusNone
        return stream != 0 and self._call("hipStreamIsCapturing", stream) != idle

    def allocate_in_order(self, size_bytes: int, stream: int) -> int:
        return int(self._call("hipMallocAsync", size_bytes, stream))

    def free_in_order(self, address: int, stream: int) -> None:
        self._call("hipFreeAsync", address, stream)

    def capture(self, stream: int, enqueue: Callable[[], None]) -> object:
        mode = self._hip.hipStreamCaptureMode.hipStreamCaptureModeThreadLocal
        self._call("hipStreamBeginCapture", stream, mode)
        try:
            enqueue()
        except BaseException:
            # The stream is usable again only once its capture has ended. The first error is the
            # cause, so any that follow from it are dropped.
            with suppress(DeviceError):
                self._call("hipGraphDestroy", self._call("hipStreamEndCapture", stream))
            raise
        graph = self._call("hipStreamEndCapture", stream)
        try:
            return self._call("hipGraphInstantiateWithFlags", graph, 0)
        finally:
            self._call("hipGraphDestroy", graph)

    def replay(self, graph: object, stream: int) -> None:
        self._call("hipGraphLaunch", graph, stream)

    def destroy_graph(self, graph: object) -> None:
        self._call("hipGraphExecDestroy", graph)

    def record(self, stream: int) -> object:
        event = self._call("hipEventCreate")
        self._call("hipEventRecord", event, stream)
        return event

    def elapsed_us(self, start: object, end: object) -> float:
        self._call("hipEventSynchronize", end)
        return 1e3 * float(self._call("hipEventElapsedTime", start, end))

    def destroy_event(self, event: object) -> None:
        self._call("hipEventDestroy", event)


def _argument_bytes(code: bytes, launch: AnyLaunch) -> int:
    """The size of the kernel's arguments. Raises if the metadata does not match the launch."""
    kernel, offsets = CodeObject.read(code, symbol_of(launch)), parameter_offsets(launch)
    found = [offset for offset, _ in kernel.arguments]
    # Our own kernels are compiled for one size of block, and others for any up to a limit.
    least_threads = kernel.threads if isinstance(launch, Launch) else 1
    if found != offsets or not least_threads <= launch.threads <= kernel.threads:
        raise DeviceError(
            f"expected {kernel.symbol} with {launch.threads} threads and arguments at {offsets}, "
            f"but the code object has it with {kernel.threads} and {found}"
        )
    return max(map(sum, kernel.arguments), default=0)


BACKENDS = (
    Backend(
        kind="hip",
        preference=1,
        discover=discover,
        open=cache(HipDevice),  # Modules stay loaded for good, so plans share one device object.
        compiler=lambda info: best_amd_compiler(info.target, info.target_id),
        vendor=Vendor("AMD", "0x1002", ("dev/kfd",)),
    ),
)
