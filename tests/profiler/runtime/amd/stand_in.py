"""A stand-in for libamdhip64, which the real hip-python loads.

The library forwards each C call to the method of `Runtime` with the same name. Those take HIP's C
arguments as integers and return its status codes. Modules must be real code objects for the
GPU's target; a launch runs their source on the emulator, or a foreign kernel's machine code. Its
clock counts launches, so its times mean nothing. Each copy of the library is a runtime of its own,
as with the real one.

    STAND_IN_GPUS     target ids, separated by commas
    STAND_IN_CARDS    for each GPU `units MHz memory-MHz bus-bits [XCDs]`, separated by commas
    STAND_IN_MEMORY   bytes on each
    STAND_IN_FAIL     `call=status`, to make that call fail
"""

# ruff: noqa: N802  (The methods have the names of the C functions.)

import ctypes
import inspect
import itertools
import os
import struct
import traceback
from dataclasses import dataclass, field, replace

from ckprof.profiler.runtime.compilers.base import Binary
from ckprof.profiler.runtime.compilers.code_object import CodeObject
from ckprof.profiler.runtime.compilers.host import HostCompiler
from ckprof.profiler.runtime.compilers.zig import run_zig
from ckprof.profiler.runtime.devices.discovery import describe, open_device
from ckprof.registry.core.launch import ForeignLaunch, Launch, Unit
from ckprof.registry.errors import DeviceError, OutOfMemoryError
from ckprof.registry.home import home

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_DEVICE = 1, 2, 100, 101
NO_BINARY_FOR_GPU, INVALID_HANDLE, NOT_FOUND, ILLEGAL_ADDRESS = 209, 400, 500, 700
LAUNCH_FAILURE, CAPTURE_UNSUPPORTED, UNKNOWN = 719, 900, 999
COMPUTE_UNITS = 38
RELAXED, NUMBER_OF_XCCS = 2, 10018
RUNTIMES = []
"""Those that this process has called."""

_MOST_ARGUMENTS = 11
_TICK_MS = 0.01
_MEANING = ctypes.create_string_buffer(b"reported by the stand-in")

# Every argument of these calls travels in an integer register or a stack slot, so one signature
# serves them all. The library only ever lives in a Python process.
_LIBRARY = """
typedef unsigned long Word;
int PyGILState_Ensure(void), PyRun_SimpleString(const char*), sprintf(char*, const char*, ...);
void PyGILState_Release(int);
static Word (*volatile stand_in_dispatch)(const char*, const Word*);

static Word forward(const char* name, const Word* arguments) {
  if (!stand_in_dispatch) {
    const int state = PyGILState_Ensure();
    char line[128];
    sprintf(line,
            "__import__('importlib')"
            ".import_module('tests.profiler.runtime.amd.stand_in').attach(%lu)",
            (Word)&stand_in_dispatch);
    PyRun_SimpleString(line);
    PyGILState_Release(state);
  }
  return stand_in_dispatch(name, arguments);
}

#define CALL(name) \\
  Word name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, \\
            Word k) { return forward(#name, (Word[]){a, b, c, d, e, f, g, h, i, j, k}); }
"""


def install(rocm_path):
    """Build the library into a folder that can then serve as `ROCM_PATH`."""
    calls = (f"CALL({name})\n" for name in vars(Runtime) if name.startswith("hip"))
    build_library(_LIBRARY + "".join(calls), rocm_path / "lib" / "libamdhip64.so")


def build_library(text, library, *link_options):
    """Compile C that includes nothing into a shared library."""
    source, unit = library.with_name("stand_in.c"), library.with_name("stand_in.o")
    library.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(text)
    run_zig("clang", "-fPIC", "-c", source, "-o", unit)
    run_zig("ld.lld", "-shared", unit, *link_options, "-o", library)


def attach(slot_address):
    word = ctypes.c_uint64
    signature = ctypes.CFUNCTYPE(word, ctypes.c_char_p, ctypes.POINTER(word * _MOST_ARGUMENTS))
    runtime = Runtime()
    runtime.callback = signature(runtime.dispatch)
    RUNTIMES.append(runtime)
    _put(slot_address, "Q", ctypes.cast(runtime.callback, ctypes.c_void_p).value)


class StatusError(Exception):
    """Ends a call with a status other than success."""


def _require(condition, status):
    if not condition:
        raise StatusError(status)


def _put(address, form, *values):
    packed = struct.pack(form, *values)
    ctypes.memmove(address, packed, len(packed))


def _get(address, form):
    return struct.unpack(form, ctypes.string_at(address, struct.calcsize(form)))


def _int(word):
    """A 32-bit argument, whose register's upper half holds anything."""
    return word & 0xFFFFFFFF


@dataclass
class Stream:
    captured: list | None = None


@dataclass
class Gpu:
    target_id: str
    handles: dict = field(default_factory=lambda: {0: Stream()})
    opened: object = None

    @property
    def emulator(self):
        if self.opened is None:
            info = describe(f"emu:{self.target_id.partition(':')[0]}")
            self.opened = open_device(replace(info, memory_bytes=_memory_bytes()))
        return self.opened


def _card(index):
    if cards := os.environ.get("STAND_IN_CARDS"):
        return list(map(int, cards.split(",")[index].split()))
    return [COMPUTE_UNITS, 2100, 0, 0]


def _memory_bytes():
    return int(os.environ.get("STAND_IN_MEMORY", 2**31))


class Runtime:
    def __init__(self):
        gpus = [Gpu(name) for name in os.environ["STAND_IN_GPUS"].split(",") if name]
        if "HIP_VISIBLE_DEVICES" in os.environ:
            listed = os.environ["HIP_VISIBLE_DEVICES"].split(",")
            gpus = [gpus[int(index)] for index in itertools.takewhile(str.isdecimal, listed)]
        self.gpus, self.current = gpus, 0
        self.numbers = itertools.count(0x1000)
        self.clock_ms = 0.0
        self.capture_mode = 0
        self.last_launch = None
        self.last_error = self.fault = self.modules_loaded = 0

    def dispatch(self, name, words):
        failing, _, status = os.environ.get("STAND_IN_FAIL", "").partition("=")
        call = getattr(self, name.decode())
        try:
            _require(name.decode() != failing, int(status or 0))
            return call(*words.contents[: len(inspect.signature(call).parameters)]) or 0
        except StatusError as error:
            [self.last_error] = error.args
        except OutOfMemoryError:
            self.last_error = OUT_OF_MEMORY
        except DeviceError:
            self.last_error = INVALID_VALUE
        except Exception:
            traceback.print_exc()
            self.last_error = UNKNOWN
        return self.last_error

    @property
    def gpu(self):
        return self.gpus[self.current]

    def create(self, out, thing):
        handle = next(self.numbers)
        self.gpu.handles[handle] = thing
        _put(out, "Q", handle)

    def find(self, handle):
        """Stricter than HIP: a handle is valid only while its own device is current."""
        _require(handle in self.gpu.handles, INVALID_HANDLE)
        return self.gpu.handles[handle]

    def destroy(self, handle):
        self.find(handle)
        del self.gpu.handles[handle]

    def enqueue(self, stream, work):
        if (captured := self.find(stream).captured) is not None:
            captured.append(work)
        else:
            self.clock_ms += _TICK_MS
            work()

    def refuse_in_capture(self):
        streams = [it for it in self.gpu.handles.values() if isinstance(it, Stream)]
        _require(all(stream.captured is None for stream in streams), CAPTURE_UNSUPPORTED)

    def refuse_unless_relaxed(self):
        if self.capture_mode != RELAXED:
            self.refuse_in_capture()

    def hipGetErrorString(self, status):
        return ctypes.addressof(_MEANING)

    def hipGetLastError(self):
        error, self.last_error = self.last_error, 0
        return error

    def hipGetDeviceCount(self, out):
        _put(out, "i", len(self.gpus))
        _require(self.gpus, NO_DEVICE)

    def hipGetDevicePropertiesR0600(self, out, index):
        ctypes.memset(out, 0, 1472)
        _put(out, "256s", b"Stand-in")
        _put(out + 288, "Q", _memory_bytes())
        units, mhz, memory_mhz, bus_bits, *_ = _card(_int(index))
        _put(out + 348, "i", mhz * 1000)
        _put(out + 388, "i", units)
        _put(out + 608, "i", memory_mhz * 1000)
        _put(out + 612, "i", bus_bits)
        _put(out + 616, "i", 4 << 20)
        _put(out + 1160, "256s", self.gpus[_int(index)].target_id.encode())

    def hipDeviceGetAttribute(self, out, attribute, index):
        """A card without a count of XCDs answers as under ROCm 6, which lacks that attribute."""
        xcds = _card(_int(index))[4:]
        _require(_int(attribute) == NUMBER_OF_XCCS and xcds, INVALID_VALUE)
        _put(out, "i", xcds[0])

    def hipGetDevice(self, out):
        _put(out, "i", self.current)

    def hipSetDevice(self, index):
        _require(_int(index) < len(self.gpus), INVALID_DEVICE)
        self.current = _int(index)

    def hipThreadExchangeStreamCaptureMode(self, mode):
        previous, [self.capture_mode] = self.capture_mode, _get(mode, "i")
        _put(mode, "i", previous)

    def hipMallocAsync(self, out, size, stream):
        _require(self.find(stream).captured is not None, INVALID_VALUE)
        _put(out, "Q", self.gpu.emulator.allocate(size))

    def hipFreeAsync(self, address, stream):
        """The memory stays, for the graph's replays."""
        _require(self.find(stream).captured is not None, INVALID_VALUE)

    def hipMalloc(self, out, size):
        self.refuse_unless_relaxed()
        _put(out, "Q", size and self.gpu.emulator.allocate(size))

    def hipFree(self, address):
        self.refuse_unless_relaxed()
        self.gpu.emulator.free(address)

    def hipMemcpy(self, destination, source, size, kind):
        self.refuse_in_capture()
        on_device = {1: destination, 2: source}[_int(kind)]
        self.gpu.emulator.copy(on_device, on_device, size)  # Fails outside an allocation.
        ctypes.memmove(destination, source, size)

    def hipMemcpyAsync(self, destination, source, size, kind, stream):
        _require(_int(kind) == 3, INVALID_VALUE)
        self.enqueue(stream, lambda: self.gpu.emulator.copy(destination, source, size))

    def hipMemsetAsync(self, address, byte, size, stream):
        self.enqueue(stream, lambda: self.gpu.emulator.fill(address, _int(byte), size))

    def hipModuleLoadData(self, out, image):
        self.refuse_unless_relaxed()
        # An ELF file ends with its section table.
        table, entry_bytes, entries = _get(image, "<40xQ10xHH")
        code = ctypes.string_at(image, table + entry_bytes * entries)
        kernel = CodeObject.read(code)
        suits = set(kernel.target_id.split(":")) <= set(self.gpu.target_id.split(":"))
        _require(suits, NO_BINARY_FOR_GPU)
        cached = next(path for path in home().glob("*/*/kernel.bin") if path.read_bytes() == code)
        source = Binary("", cached, None).source_path.read_text()
        twin = cached
        if source.startswith("struct Target"):
            twin = cached.with_name(f"host-{os.getpid()}-{next(self.numbers)}.so")
            twin.write_bytes(HostCompiler(self.gpu.emulator.info.target).compile(source).code)
        self.modules_loaded += 1
        self.create(out, (kernel, Binary("", twin, None)))

    def hipModuleGetFunction(self, out, module, name):
        kernel, twin = self.find(module)
        _require(ctypes.string_at(name).decode() == kernel.symbol, NOT_FOUND)
        self.create(out, (kernel, twin))

    def hipModuleLaunchKernel(self, function, gx, gy, gz, bx, by, bz, lds, stream, params, extra):
        kernel, twin = self.find(function)
        pointer_tag, pointer, size_tag, size_pointer, end_tag = _get(extra, "5Q")
        argument = ctypes.string_at(pointer, *_get(size_pointer, "Q"))
        _require((pointer_tag, size_tag, end_tag, params) == (1, 2, 3, 0), INVALID_VALUE)
        grid, block = tuple(map(_int, (gx, gy, gz))), tuple(map(_int, (bx, by, bz)))
        _require(len(argument) == max(map(sum, kernel.arguments)), INVALID_VALUE)
        if twin.path.suffix == ".so":
            entry = kernel.symbol.removeprefix("ckprof_")
            launch = Launch("", entry, {}, grid[0], kernel.threads, kernel.shared_bytes)
            _require((grid, block, _int(lds)) == (launch.grid, launch.block, 0), INVALID_VALUE)
        else:
            launch = ForeignLaunch(Unit("", ""), kernel.symbol, (), grid, block, _int(lds))
            _require(launch.threads <= kernel.threads, INVALID_VALUE)
        self.last_launch = grid, block, argument
        emulator = self.gpu.emulator

        def run():
            try:
                emulator.launch(emulator.load(twin, launch), launch, argument)
            except DeviceError:
                self.fault = ILLEGAL_ADDRESS

        self.enqueue(stream, run)

    def hipStreamCreateWithFlags(self, out, flags):
        self.create(out, Stream())

    def hipStreamSynchronize(self, stream):
        _require(self.find(stream).captured is None, CAPTURE_UNSUPPORTED)
        _require(not self.fault, self.fault)

    def hipStreamIsCapturing(self, stream, out):
        _put(out, "i", self.find(stream).captured is not None)

    def hipStreamBeginCapture(self, stream, mode):
        _require(stream, CAPTURE_UNSUPPORTED)
        self.find(stream).captured = []

    def hipStreamEndCapture(self, stream, out):
        self.create(out, self.find(stream).captured)
        self.find(stream).captured = None

    def hipGraphInstantiateWithFlags(self, out, graph, flags):
        self.create(out, tuple(self.find(graph)))

    def hipGraphLaunch(self, graph, stream):
        # Only timing builds long graphs, and it reads no results: the clock alone goes through all.
        nodes = self.find(graph)
        for work in nodes if len(nodes) <= 3 else [lambda: None] * len(nodes):
            self.enqueue(stream, work)

    def hipGraphDestroy(self, graph):
        self.destroy(graph)

    def hipGraphExecDestroy(self, graph):
        self.destroy(graph)

    def hipEventCreate(self, out):
        self.create(out, [])

    def hipEventRecord(self, event, stream):
        self.find(stream)
        self.find(event)[:] = [self.clock_ms]

    def hipEventSynchronize(self, event):
        self.find(event)
        _require(not self.fault, self.fault)

    def hipEventElapsedTime(self, out, start, end):
        _require(self.find(start) and self.find(end), INVALID_HANDLE)
        _put(out, "f", self.find(end)[0] - self.find(start)[0])

    def hipEventDestroy(self, event):
        self.destroy(event)
