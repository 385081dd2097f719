"""Launches a kernel on the machine-code engine, with the start state that HIP would give it."""

import ctypes
import re
import struct
from collections.abc import Iterable
from math import prod

from ckprof.profiler.runtime.assembly.listing import parse
from ckprof.profiler.runtime.devices.base import Counts
from ckprof.profiler.runtime.devices.emu_runtime import (
    ANYWHERE,
    KernelError,
    check_limits,
    run_engine,
)
from ckprof.profiler.runtime.devices.interpreter.alu import MODES
from ckprof.profiler.runtime.devices.interpreter.decoding import Code, padded
from ckprof.profiler.runtime.devices.interpreter.encoding import INTERPRETED, engine
from ckprof.profiler.runtime.devices.interpreter.xcd_reads import XcdReads
from ckprof.registry.core.launch import Dim3
from ckprof.registry.errors import DeviceError, UnsupportedError

_MOST_NAMED = 5
# The low fields of the MODE register, of two bits each, with the assembler's defaults.
_MODE_FIELDS = {
    "round_mode_32": 0,
    "round_mode_16_64": 0,
    "denorm_mode_32": 0,
    "denorm_mode_16_64": 3,
}
# What the runtime allows a kernel whose stack's size is not known, as with recursion.
_DYNAMIC_STACK_BYTES = 1024


class _Dispatch(ctypes.Structure):
    _fields_ = (
        ("code", ctypes.c_char_p),
        ("allocations", ctypes.POINTER(ctypes.c_uint64)),
        ("user_registers", ctypes.c_char_p),
        ("seed", ctypes.c_uint64),
        ("entry", ctypes.c_int),
        ("allocation_count", ctypes.c_int),
        ("user_register_count", ctypes.c_int),
        ("grid", ctypes.c_int * 3),
        ("block", ctypes.c_int * 3),
        ("block_id_registers", ctypes.c_int * 3),
        ("vector_registers", ctypes.c_int),
        ("shared_bytes", ctypes.c_int),
        ("scratch_bytes", ctypes.c_int),
        ("mode", ctypes.c_uint32),
        ("reads", XcdReads),
    )


class Kernel:
    """One kernel of a gfx942 assembly file."""

    def __init__(self, assembly: str, symbol: str) -> None:
        self._listing = parse(assembly)
        self._metadata = self._listing.metadata(symbol)
        self._descriptor = self._listing.descriptors[symbol]
        self._entry = self._listing.labels[symbol]
        self._code = Code(self._listing)
        self._mode = sum(
            self._setting(f"float_{name}", default) << 2 * place
            for place, (name, default) in enumerate(_MODE_FIELDS.items())
        )
        if self._mode not in MODES:
            raise UnsupportedError(f"the machine-code engine lacks the float mode {self._mode:#x}")

    def run(
        self,
        argument: bytes,
        *,
        grid: Dim3,
        block: Dim3,
        dynamic_shared_bytes: int = 0,
        allocations: Iterable[range] = ANYWHERE,
        seed: int = 0,
        reads: XcdReads | None = None,
    ) -> Counts:
        """Run to the end, or to the first fault, which is raised as `KernelError`.

        `argument` has the explicit parameters, whose pointers are host addresses. An instruction
        that the engine lacks raises `UnsupportedError`. `seed` orders the waves. `reads` is filled
        in with the XCDs that load each cache line.
        """
        shared_bytes = self._metadata[".group_segment_fixed_size"] + dynamic_shared_bytes
        scratch_bytes = self._metadata[".private_segment_fixed_size"]
        scratch_bytes += _DYNAMIC_STACK_BYTES * self._metadata.get(".uses_dynamic_stack", False)
        check_limits(INTERPRETED, prod(grid), prod(block), shared_bytes)
        if prod(block) > (most := self._metadata[".max_flat_workgroup_size"]):
            raise DeviceError(f"invalid launch: {prod(block)} threads; the kernel allows {most}")
        arguments = padded(self._with_hidden(argument, grid, block, dynamic_shared_bytes))
        # HSA's dispatch packet counts the grid in threads.
        threads = (blocks * size for blocks, size in zip(grid, block, strict=True))
        packet = padded(struct.pack("4x3H2x5I", *block, *threads, scratch_bytes, shared_bytes))
        user_registers = self._user_registers(packet, arguments)
        own = (arguments, packet, *self._code.data.values())
        spans = [*allocations, *(range(at := ctypes.addressof(it), at + len(it)) for it in own)]
        bounds = [bound for span in spans for bound in (span.start, span.stop)]
        dispatch = _Dispatch(
            code=self._code.packed,
            allocations=(ctypes.c_uint64 * len(bounds))(*bounds),
            user_registers=user_registers,
            seed=seed,
            entry=self._entry,
            allocation_count=len(spans),
            user_register_count=len(user_registers) // 4,
            grid=grid,
            block=block,
            block_id_registers=self._block_id_registers(len(user_registers) // 4),
            vector_registers=self._code.vector_registers,
            shared_bytes=shared_bytes,
            scratch_bytes=scratch_bytes,
            mode=self._mode,
            reads=reads or XcdReads(),
        )
        try:
            return run_engine(engine().ckprof_interpret, dispatch)
        except KernelError as fault:
            raise self._explained(str(fault)) from None

    def _setting(self, name: str, default: int = 0) -> int:
        return int(self._descriptor.get(name, default))

    def _with_hidden(self, argument: bytes, grid: Dim3, block: Dim3, shared_bytes: int) -> bytes:
        """The whole argument segment. Hidden arguments that are not named here are zero."""
        hidden = {
            **{f"hidden_block_count_{axis}": size for axis, size in zip("xyz", grid, strict=True)},
            **{f"hidden_group_size_{axis}": size for axis, size in zip("xyz", block, strict=True)},
            "hidden_grid_dims": 3,
            "hidden_dynamic_lds_size": shared_bytes,
        }
        segment = bytearray(argument.ljust(self._metadata[".kernarg_segment_size"], b"\0"))
        for each in self._metadata.get(".args", ()):
            kind, start, size = each[".value_kind"], each[".offset"], each[".size"]
            if kind.startswith("hidden_"):
                segment[start : start + size] = hidden.get(kind, 0).to_bytes(size, "little")
            elif start + size > len(argument):
                raise DeviceError(
                    f"invalid launch: the arguments have {len(argument)} bytes, but one of the "
                    f"kernel's parameters ends at byte {start + size}"
                )
        return bytes(segment)

    def _user_registers(
        self, packet: "ctypes.Array[ctypes.c_char]", arguments: "ctypes.Array[ctypes.c_char]"
    ) -> bytes:
        """Those that the descriptor asks for, in the hardware's order."""
        offered = {
            "dispatch_ptr": struct.pack("Q", ctypes.addressof(packet)),
            "queue_ptr": bytes(8),
            "kernarg_segment_ptr": struct.pack("Q", ctypes.addressof(arguments)),
            "dispatch_id": bytes(8),
            "private_segment_size": struct.pack("I", self._metadata[".private_segment_fixed_size"]),
        }
        asked = (value for name, value in offered.items() if self._setting(f"user_sgpr_{name}"))
        start = 4 * self._setting("user_sgpr_kernarg_preload_offset")
        preloaded = arguments.raw[start:][: 4 * self._setting("user_sgpr_kernarg_preload_length")]
        return (b"".join(asked) + preloaded).ljust(4 * self._setting("user_sgpr_count"), b"\xff")

    def _block_id_registers(self, first: int) -> tuple[int, ...]:
        asked = [self._setting(f"system_sgpr_workgroup_id_{axis}", axis == "x") for axis in "xyz"]
        return tuple(first + sum(asked[:axis]) if asked[axis] else -1 for axis in range(3))

    def _explained(self, fault: str) -> Exception:
        """The fault with its instruction, or the refusal of that instruction."""
        line = int(found[1]) if (found := re.search(r"\(assembly:(\d+)\)$", fault)) else 0
        unknown = self._code.unknown
        if line in unknown:
            names = list(dict.fromkeys([unknown[line], *unknown.values()]))[:_MOST_NAMED]
            return UnsupportedError(f"the machine-code engine lacks {', '.join(names)}")
        if line:
            fault += f"\n  at {self._listing.instructions[self._listing.lines.index(line)].text}"
        is_refusal = fault.startswith("unsupported instruction")
        return UnsupportedError(fault) if is_refusal else KernelError(fault)
