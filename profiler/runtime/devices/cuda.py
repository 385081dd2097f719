"""NVIDIA GPUs through the CUDA driver, on the primary context that PyTorch and others use too."""

import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from ckprof.profiler.runtime.compilers.base import Binary
from ckprof.profiler.runtime.compilers.nvrtc import Nvrtc, nvrtc_release
from ckprof.profiler.runtime.compilers.source import MAP_BYTES, parameter_offsets, symbol_of
from ckprof.profiler.runtime.devices.base import Backend, Bound, DeviceInfo, Gpu, UnusableGpuError
from ckprof.profiler.runtime.devices.presence import Vendor
from ckprof.registry.core.launch import AnyLaunch, Launch, TensorMap
from ckprof.registry.core.problem import Array
from ckprof.registry.errors import CompileError, DeviceError, OutOfMemoryError
from ckprof.registry.hardware.targets import TARGETS, Target

_CAPABILITIES = {
    int(name.removeprefix("sm_").removesuffix("a")): target
    for name, target in TARGETS.items()
    if target.vendor == "nvidia"
}
# The bandwidth of a large copy. It was measured on these cards. On others it is taken as a share of
# the peak rate of the memory's pins.
_MEASURED_GBPS = {
    "NVIDIA H100 80GB HBM3": TARGETS["sm_90a"].card.bandwidth_gbps,
    "NVIDIA H200": 4300,
}
_REACHABLE_BANDWIDTH = 0.91


@cache
def _driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError("cuda-bindings is not installed; install ckprof's cuda extra") from error
    try:
        [status] = driver.cuInit(0)
    except RuntimeError as error:
        raise DeviceError(f"the NVIDIA driver cannot be started: {error}") from error
    if status:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hint = "" if visible is None else f"; check CUDA_VISIBLE_DEVICES={visible!r}"
        raise DeviceError(f"the NVIDIA driver offers no GPU: {status.name}{hint}")
    return driver


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _require_driver_for_nvrtc() -> None:
    """A driver loads the code of every NVRTC of its own major release, but not of a later one."""
    version = ctypes.c_int()
    try:
        # The bindings cannot ask a driver that is much older than they are.
        _library().cuDriverGetVersion(ctypes.byref(version))
        needed = nvrtc_release()
    except OSError as error:
        raise DeviceError("no NVIDIA driver is installed (libcuda was not found)") from error
    except CompileError as error:
        raise DeviceError(str(error).removesuffix(".")) from error
    major, minor = divmod(version.value // 10, 100)
    if 0 < major < needed:  # The toolkit's stub library reports version 0.
        raise DeviceError(
            f"the NVIDIA driver supports CUDA {major}.{minor}, but ckprof compiles with CUDA "
            f"{needed}; update the driver"
        )


def _call(function: str, *arguments: object) -> Any:
    status, *results = getattr(_driver(), function)(*arguments)
    if status:
        raise _error(function, status)
    return results[0] if results else None


def _error(function: str, status: Any) -> Exception:
    kind = OutOfMemoryError if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else DeviceError
    return kind(f"{function} failed with {status.name}")


def discover() -> list[DeviceInfo]:
    _require_driver_for_nvrtc()
    described = [_describe(index) for index in range(_call("cuDeviceGetCount"))]
    if not any(described):
        kind = UnusableGpuError if described else DeviceError
        raise kind("there is no NVIDIA GPU of compute capability 8.0 or later")
    return [info for info in described if info]


def _describe(index: int) -> DeviceInfo | None:
    device = _call("cuDeviceGet", index)

    def attribute(name: str) -> int:
        code = getattr(_driver().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call("cuDeviceGetAttribute", code, device))

    capability = 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")
    if capability < min(_CAPABILITIES):
        return None
    name = _call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
    return DeviceInfo(
        spec=f"cuda:{index}",
        name=name,
        target=target_of(name, capability, attribute),
        memory_bytes=int(_call("cuDeviceTotalMem", device)),
        target_id="" if capability in _CAPABILITIES else f"sm_{capability}",
    )


def target_of(name: str, capability: int, attribute: Callable[[str], int]) -> Target:
    """The nearest older target of the table, with this device's own limits and rates."""
    known = _CAPABILITIES[max(older for older in _CAPABILITIES if older <= capability)]
    units = attribute("MULTIPROCESSOR_COUNT")
    # Memory moves data on both edges of a clock that is given in kHz.
    pin_gbps = 2 * attribute("MEMORY_CLOCK_RATE") * attribute("GLOBAL_MEMORY_BUS_WIDTH") / 8e6
    bandwidth_gbps = _MEASURED_GBPS.get(name, pin_gbps * _REACHABLE_BANDWIDTH)
    scale = units / known.card.compute_units
    own = {
        "name": name,
        "compute_units": units,
        "bandwidth_gbps": float(bandwidth_gbps or known.card.bandwidth_gbps),
        "cache_bytes": attribute("L2_CACHE_SIZE"),
        **{field: rate * scale for field, rate in known.card if field.endswith("_tflops")},
    }
    limits = {
        "shared_bytes": attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        "unit_shared_bytes": attribute("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"),
    }
    return known.model_copy(update={"card": known.card.model_copy(update=own), **limits})


@contextmanager
def _relaxed() -> Iterator[None]:
    """Lets this thread make the calls that would otherwise invalidate a capture in progress."""
    relaxed = _driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    previous = _call("cuThreadExchangeStreamCaptureMode", relaxed)
    try:
        yield
    finally:
        _call("cuThreadExchangeStreamCaptureMode", previous)


@dataclass
class _Function:
    handle: Any
    offsets: list[int]
    """Where each parameter starts."""
    most_shared_bytes: int = 0


def _dynamic_shared_bytes(launch: AnyLaunch) -> int:
    """All shared memory of our own kernels is dynamic."""
    return launch.shared_bytes if isinstance(launch, Launch) else launch.dynamic_shared_bytes


class _LaunchConfig(ctypes.Structure):
    """The driver's `CUlaunchConfig`."""

    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.c_void_p),
        ("attribute_count", ctypes.c_uint),
    )


def _pointers_into(argument: bytearray, offsets: Sequence[int]) -> Any:
    """The driver takes an array with a pointer to each parameter. It keeps `argument` alive."""
    each = [ctypes.pointer(ctypes.c_char.from_buffer(argument, offset)) for offset in offsets]
    return (ctypes.POINTER(ctypes.c_char) * len(each))(*each)


class CudaDevice(Gpu):
    """Any thread may call it, and finds its own current context unchanged afterwards."""

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        device = _call("cuDeviceGet", int(info.spec.partition(":")[2]))
        self._context = _call("cuDevicePrimaryCtxRetain", device)
        self._functions: dict[tuple[str, str], _Function] = {}

    def _call(self, function: str, *arguments: object) -> Any:
        _call("cuCtxPushCurrent", self._context)
        try:
            return _call(function, *arguments)
        finally:
            _driver().cuCtxPopCurrent()

    @_relaxed()
    def allocate(self, size_bytes: int) -> int:
        try:
            return int(self._call("cuMemAlloc", max(size_bytes, 1)))
        except OutOfMemoryError:
            raise OutOfMemoryError(
                f"{self.info.spec} is out of memory: {size_bytes:,} more bytes do not fit"
            ) from None

    @_relaxed()
    def free(self, address: int) -> None:
        self._call("cuMemFree", address)

    @_relaxed()
    def upload(self, address: int, source: Array) -> None:
        self._call("cuMemcpyHtoD", address, source.ctypes.data, source.nbytes)
        self.synchronize()  # A copy from pageable memory returns once it is staged.

    def download(self, destination: Array, address: int) -> None:
        self._call("cuMemcpyDtoH", destination.ctypes.data, address, destination.nbytes)

    def copy(self, destination: int, source: int, size_bytes: int, stream: int = 0) -> None:
        self._call("cuMemcpyDtoDAsync", destination, source, size_bytes, stream)

    def fill(self, address: int, byte: int, size_bytes: int, stream: int = 0) -> None:
        self._call("cuMemsetD8Async", address, byte, size_bytes, stream)

    @_relaxed()
    def load(self, binary: Binary, launch: AnyLaunch) -> _Function:
        name = binary.key, symbol_of(launch)
        if name not in self._functions:
            module = self._call("cuModuleLoadData", binary.path.read_bytes())
            handle = self._call("cuModuleGetFunction", module, symbol_of(launch).encode())
            self._functions[name] = _Function(handle, parameter_offsets(launch))
        function = self._functions[name]
        if (shared_bytes := _dynamic_shared_bytes(launch)) > function.most_shared_bytes:
            # Without this a block gets at most 48 KiB.
            limit = _driver().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._call("cuFuncSetAttribute", function.handle, limit, shared_bytes)
            function.most_shared_bytes = shared_bytes
        return function

    def launch(
        self, function: _Function, launch: AnyLaunch, argument: bytes, stream: int = 0
    ) -> None:
        self.bound([Bound(function, launch, bytearray(argument))])(stream)

    def bound(self, launches: Sequence[Bound]) -> Callable[[int], None]:
        """It calls the driver's library directly, since the bindings cost as much as a launch."""
        library, context = _library(), ctypes.c_void_p(int(self._context))
        push, pop = library.cuCtxPushCurrent_v2, library.cuCtxPopCurrent_v2
        start, starts = library.cuLaunchKernelEx, []
        for function, launch, argument in launches:
            config = _LaunchConfig(launch.grid, launch.block, _dynamic_shared_bytes(launch))
            handle = ctypes.c_void_p(int(function.handle))
            pointers = _pointers_into(argument, function.offsets)
            starts.append((config, (ctypes.byref(config), handle, pointers, None)))

        def enqueue(stream: int) -> None:
            if not (status := push(context)):
                try:
                    for config, arguments in starts:
                        config.stream = stream
                        if status := start(*arguments):
                            break
                finally:
                    pop(None)
            if status:
                raise _error("cuLaunchKernelEx", _driver().CUresult(status))

        return enqueue

    def synchronize(self, stream: int = 0) -> None:
        self._call("cuStreamSynchronize", stream)

    def encode_map(self, tensor_map: TensorMap, address: int) -> bytes:
        return self.map_encoder(tensor_map)(address)

    def map_encoder(self, tensor_map: TensorMap) -> Callable[[int], bytes]:
        """Giving a map another address takes a tenth of the time of encoding it again."""
        encoded = None

        def at(address: int) -> bytes:
            nonlocal encoded
            if encoded is None:
                encoded = self._encoded(tensor_map, address)
            else:
                self._call("cuTensorMapReplaceAddress", encoded, address)
            return ctypes.string_at(encoded.getPtr(), MAP_BYTES)

        return at

    def _encoded(self, tensor_map: TensorMap, address: int) -> Any:
        driver, window, box = _driver(), tensor_map.window, tensor_map.box
        size, rank = tensor_map.buffer.dtype.bytes, len(tensor_map.sizes)
        tensor = (
            getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * size}"),
            rank,
            address,
            [driver.cuuint64_t(extent) for extent in tensor_map.sizes],
            [driver.cuuint64_t(stride) for stride in tensor_map.stride_bytes],
        )
        options = (
            [driver.cuuint32_t(step) for step in tensor_map.steps],
            driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{box[0] * size}B"),
            driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        if window:
            corners = list(window.lower), list(window.upper)
            return self._call("cuTensorMapEncodeIm2col", *tensor, *corners, *box, *options)
        extents = [driver.cuuint32_t(extent) for extent in box]
        return self._call("cuTensorMapEncodeTiled", *tensor, extents, *options)

    def create_stream(self) -> int:
        return int(
            self._call("cuStreamCreate", int(_driver().CUstream_flags.CU_STREAM_NON_BLOCKING))
        )

    def is_capturing(self, stream: int) -> bool:
        return bool(self._call("cuStreamIsCapturing", stream))

    def allocate_in_order(self, size_bytes: int, stream: int) -> int:
        return int(self._call("cuMemAllocAsync", size_bytes, stream))

    def free_in_order(self, address: int, stream: int) -> None:
        self._call("cuMemFreeAsync", address, stream)

    def capture(self, stream: int, enqueue: Callable[[], None]) -> object:
        mode = _driver().CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self._call("cuStreamBeginCapture", stream, mode)
        try:
            enqueue()
        finally:
            graph = self._call("cuStreamEndCapture", stream)
        executable = self._call("cuGraphInstantiate", graph, 0)
        self._call("cuGraphDestroy", graph)
        return executable

    def replay(self, graph: object, stream: int) -> None:
        self._call("cuGraphLaunch", graph, stream)

    def destroy_graph(self, graph: object) -> None:
        self._call("cuGraphExecDestroy", graph)

    def record(self, stream: int) -> object:
        event = self._call("cuEventCreate", 0)
        self._call("cuEventRecord", event, stream)
        return event

    def elapsed_us(self, start: object, end: object) -> float:
        self._call("cuEventSynchronize", end)
        return float(self._call("cuEventElapsedTime", start, end)) * 1e3

    def destroy_event(self, event: object) -> None:
        self._call("cuEventDestroy", event)


BACKENDS = (
    Backend(
        kind="cuda",
        preference=2,
        discover=discover,
        open=cache(CudaDevice),  # Modules stay loaded for good, so plans share one device object.
        compiler=cache(lambda info: Nvrtc(info.target, info.target_id)),
        vendor=Vendor("NVIDIA", "0x10de", ("dev/nvidia0", "usr/lib/wsl/lib/libcuda.so.1")),
    ),
)
