"""What an instance does to solve a problem, as plain data."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Literal, NamedTuple, Self, TypeAlias

from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.hardware.atoms import Atom
from ckprof.registry.hardware.dtypes import DType

WORKSPACE = "workspace"
MAX_BLOCKS = 2**31 - 1

Dim3: TypeAlias = tuple[int, int, int]


@dataclass(frozen=True)
class Buffer:
    """Elements `offset` to `offset + size` of a named tensor, or of the workspace.

    The kernel sees a `Global<T>`. Every tensor starts on a multiple of 16 bytes.
    """

    name: str
    dtype: DType
    size: int
    offset: int = 0

    @property
    def start_bytes(self) -> int:
        return self.offset * self.dtype.bytes


@dataclass(frozen=True)
class Runtime:
    """A number that is passed at launch instead of being compiled in."""

    value: int | float
    kind: Literal["int32", "uint32", "int64", "uint64", "float", "double"] = "int32"

    def __post_init__(self) -> None:
        if isinstance(self.value, float) and "int" in self.kind:
            raise InputError(
                f'{self.value} is no {self.kind}; write Runtime({self.value}, "float") to pass it'
            )


@dataclass(frozen=True)
class Symbol:
    """A type that the kernel headers declare."""

    name: str


@dataclass(frozen=True)
class Window:
    """The positions that an im2col copy runs through: per spatial axis, from `lower` to the
    tensor's last position plus `upper`, in `steps`.
    """

    lower: tuple[int, ...]
    upper: tuple[int, ...]
    steps: tuple[int, ...]


@dataclass(frozen=True)
class TensorMap:
    """A buffer as Hopper's TMA addresses it. The first axis is the contiguous one.

    The box's first extent is one line in shared memory, which is swizzled as in a `SharedTile`.
    Nothing here is compiled in. Maps go at the top level of a config.
    """

    buffer: Buffer
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    """They count elements, and leave out the first axis."""
    box: tuple[int, ...]
    """The extents of one copy. With a window, they are its channels and its positions."""
    window: Window | None = None

    @property
    def stride_bytes(self) -> tuple[int, ...]:
        return tuple(stride * self.buffer.dtype.bytes for stride in self.strides)

    @property
    def steps(self) -> tuple[int, ...]:
        return (1, *self.window.steps, 1) if self.window else (1,) * len(self.sizes)


Leaf: TypeAlias = bool | int | DType | Atom | Symbol | Buffer | Runtime | TensorMap | None
Value: TypeAlias = "Leaf | Config | tuple[Config, ...]"
Config: TypeAlias = Mapping[str, Value]
"""The members of a kernel's config struct.

Plain numbers become `static constexpr` members and `Runtime` ones data members, so a kernel reads
`config.channels` without knowing whether its instance baked the value in. A tuple of
like configs becomes an array. None becomes an `Absent` member, which takes no room.
"""


class Work(NamedTuple):
    """What one launch asks of the hardware, for the cost model. Sums are over all blocks."""

    dtype: DType | None = None
    matrix_flop: float = 0
    """The work that is issued to the matrix unit in `dtype`, padding included."""
    matrix_efficiency: float = 1
    """The share of the card's matrix rate that the instruction can reach."""
    instructions: float = 0
    """The other instructions, counted once for each lane that executes them."""
    memory_bytes: float = 0
    cache_bytes: float = 0
    """The bytes requested from the last-level cache, re-reads included."""
    shared_bytes: float = 0
    registers: int = 32
    """An estimate for one lane."""
    round_trips: float = 1
    """How many memory latencies one block waits for, one after the other."""
    utilisation: float = 1
    """The share of the blocks' time that holds work, where they get unequal amounts."""


@dataclass(frozen=True)
class Launch:
    """One kernel launch on a one-dimensional grid."""

    header: str
    """The path of the kernel's source, relative to `kernels/`."""
    entry: str
    """A function template of that header, called with the config struct."""
    config: Config
    blocks: int
    threads: int
    shared_bytes: int = 0
    blocks_per_unit: int = 1
    """Blocks that must fit on a compute unit; the compiler limits registers to match."""
    work: Work = Work()  # noqa: RUF009 (it is immutable)
    cluster_blocks: int = 1
    deterministic: bool = True
    """False if blocks add floats to one place with atomics, so that the last bits vary."""
    keeps_subnormals: bool = True
    """False lets gfx90a's matrix instructions read subnormal fp16 operands as zero."""

    @property
    def grid(self) -> Dim3:
        return self.blocks, 1, 1

    @property
    def block(self) -> Dim3:
        return self.threads, 1, 1


@dataclass(frozen=True)
class Unit:
    """The translation unit of a foreign kernel, and how it is built."""

    language: str
    """The name of a `Language` in `profiler/runtime/compilers/languages/`, which builds it."""
    text: str
    flags: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    """Absolute include folders. The content of the headers counts, and not where they lie."""
    attachment: bytes = field(default=b"", compare=False, repr=False)
    """Anything else that the language needs. It is no part of the compile key."""


@dataclass(frozen=True)
class Packed:
    """A parameter as opaque bytes, such as a struct that the kernel's own host code filled."""

    content: bytes
    places: tuple[tuple[int, Buffer], ...] = ()
    """The offsets at which the start of a buffer is written, as 8 bytes, before each launch."""
    alignment: int = 8

    @classmethod
    def of(cls, letter: str, number: int | float) -> Self:
        """A number in the type that `letter` names in the `struct` module."""
        try:
            content = struct.pack(letter, number)
        except (struct.error, OverflowError):
            raise UnsupportedError(f"has a parameter whose type cannot hold {number}") from None
        return cls(content, alignment=len(content))


Parameter: TypeAlias = Buffer | Runtime | Packed
"""One parameter of a foreign kernel. A `Buffer` is a plain pointer here."""


@dataclass(frozen=True)
class ForeignLaunch:
    """A launch of a kernel that is not written against `kernels/arch/`: HIP, CK Tile or Triton.

    It is always compiled to the target's machine code, for the emulator too. Some facts are known
    only after compiling, so the unit's language completes the launch when it is loaded. Until then
    its symbol, shape and parameters need only be good enough for the cost model, and must differ
    between problems that are launched differently.
    """

    unit: Unit
    symbol: str
    parameters: tuple[Parameter, ...]
    grid: Dim3
    block: Dim3
    dynamic_shared_bytes: int = 0
    static_shared_bytes: int = 0
    """What the kernel declares itself. Only the cost model and reports use it."""
    work: Work = Work()  # noqa: RUF009 (it is immutable)
    deterministic: bool = True

    @property
    def blocks(self) -> int:
        return prod(self.grid)

    @property
    def threads(self) -> int:
        return prod(self.block)

    @property
    def shared_bytes(self) -> int:
        return self.static_shared_bytes + self.dynamic_shared_bytes

    def emit(self) -> Self:
        """It has no config to emit, so it serves as its own plan."""
        return self


AnyLaunch: TypeAlias = Launch | ForeignLaunch


@dataclass(frozen=True)
class Program:
    """Launches that run in order on one stream. The workspace starts with arbitrary contents."""

    launches: tuple[AnyLaunch, ...]
    workspace_bytes: int = 0
