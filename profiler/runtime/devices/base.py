"""What a back end provides. Devices know nothing of operations; failures raise `DeviceError`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from ckprof.profiler.runtime.compilers.base import Binary, Compiler
from ckprof.profiler.runtime.devices.presence import Vendor
from ckprof.registry.core.launch import AnyLaunch, TensorMap
from ckprof.registry.core.problem import Array
from ckprof.registry.errors import DeviceError
from ckprof.registry.hardware.targets import Target


class UnusableGpuError(DeviceError):
    """This machine has a GPU, but ckprof cannot use it."""


@dataclass(frozen=True)
class DeviceInfo:
    """A device as it can be described without creating a context on it."""

    spec: str
    """What `--device` takes: `cuda:0`, `hip:1`, `emu:gfx942`."""
    name: str
    target: Target
    """For a real GPU, its `card` holds the figures of that GPU."""
    memory_bytes: int
    emulated: bool = False
    target_id: str = ""
    """The compiler's name for the chip, if that is more exact, as in `gfx942:sramecc+:xnack-`."""
    sanitized: bool = False
    """Whether every access is checked. Tensors then get allocations of their exact sizes."""
    interprets: bool = False
    """Whether the emulator runs our own kernels as machine code, instead of from their source."""
    fallback_reason: str = field(default="", compare=False)
    """Why the machine's GPU cannot be used, if this emulator was taken in its place."""


@dataclass(frozen=True)
class Counts:
    """What the emulator saw a candidate do, on the problem that was checked."""

    global_bytes: int
    shared_bytes: int
    shared_cycles: int
    """Cycles in which the shared-memory banks were busy."""
    bank_conflicts: int
    """How many of those cycles were caused by bank conflicts."""
    matrix_flop: int
    """The work that was issued to the matrix unit, padding included."""


class Bound(NamedTuple):
    """A loaded launch, with the memory in which its caller keeps the arguments."""

    function: Any
    launch: AnyLaunch
    argument: bytearray


class Device(ABC):
    """Memory and kernels. Addresses and streams are plain integers; stream 0 is the default."""

    info: DeviceInfo

    @abstractmethod
    def allocate(self, size_bytes: int) -> int:
        """Memory aligned to 256 bytes, or `OutOfMemoryError`. A size of 0 is fine."""

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def upload(self, address: int, source: Array) -> None:
        """Copy a contiguous array in. It has arrived when this returns."""

    @abstractmethod
    def download(self, destination: Array, address: int) -> None:
        """Fill a contiguous array. Synchronise the stream that wrote the data first."""

    @abstractmethod
    def copy(self, destination: int, source: int, size_bytes: int, stream: int = 0) -> None: ...

    @abstractmethod
    def fill(self, address: int, byte: int, size_bytes: int, stream: int = 0) -> None: ...

    @abstractmethod
    def load(self, binary: Binary, launch: AnyLaunch) -> Any:
        """Load a kernel, and return a handle for `launch`. A binary is loaded only once."""

    @abstractmethod
    def launch(
        self, function: Any, launch: AnyLaunch, argument: bytes, stream: int = 0
    ) -> None: ...

    def bound(self, launches: Sequence[Bound]) -> Callable[[int], None]:
        """A function that makes these launches on a stream, with their latest arguments.

        Only one thread may call it at a time.
        """

        def enqueue(stream: int) -> None:
            for function, launch, argument in launches:
                self.launch(function, launch, bytes(argument), stream)

        return enqueue

    @abstractmethod
    def synchronize(self, stream: int = 0) -> None:
        """Wait for the stream, and raise if a kernel on it faulted."""

    def take_counts(self) -> Counts | None:
        """What the launches since the last call did. Only the emulator counts that."""
        return None

    def encode_map(self, tensor_map: TensorMap, address: int) -> bytes:
        """The bytes of a TMA descriptor. Only targets with `has_tensor_copy` support this."""
        raise DeviceError(f"{self.info.spec} has no TMA")

    def map_encoder(self, tensor_map: TensorMap) -> Callable[[int], bytes]:
        """`encode_map` for one map at many addresses. Only one thread may call it at a time."""
        return partial(self.encode_map, tensor_map)


class Gpu(Device):
    """A device whose kernels can be timed.

    `allocate`, `free` and `load` do not disturb a capture. The garbage collector may free a plan's
    memory at any time.
    """

    @abstractmethod
    def create_stream(self) -> int: ...

    @abstractmethod
    def is_capturing(self, stream: int) -> bool: ...

    @abstractmethod
    def allocate_in_order(self, size_bytes: int, stream: int) -> int:
        """Allocate in stream order. During a capture, the graph owns the memory."""

    @abstractmethod
    def free_in_order(self, address: int, stream: int) -> None: ...

    @abstractmethod
    def capture(self, stream: int, enqueue: Callable[[], None]) -> object:
        """A graph of what `enqueue` puts on the stream."""

    @abstractmethod
    def replay(self, graph: object, stream: int) -> None: ...

    @abstractmethod
    def destroy_graph(self, graph: object) -> None: ...

    @abstractmethod
    def record(self, stream: int) -> object:
        """A new event, recorded on the stream."""

    @abstractmethod
    def elapsed_us(self, start: object, end: object) -> float:
        """The time between two events, after waiting for the second."""

    @abstractmethod
    def destroy_event(self, event: object) -> None: ...


@dataclass(frozen=True)
class Backend:
    """One kind of device. Each module of this package lists its own in `BACKENDS`."""

    kind: str
    """The word before the colon in `--device`."""
    preference: int
    """The default device comes from the back end with the lowest number that has one."""
    discover: Callable[[], list[DeviceInfo]]
    """Raises `DeviceError`, saying what is missing, when there is none."""
    open: Callable[[DeviceInfo], Device]
    compiler: Callable[[DeviceInfo], Compiler]
    vendor: Vendor | None = None
    """The maker of its GPUs. The emulator has none."""
