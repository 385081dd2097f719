"""The C++ text of a launch, and the bytes of its arguments.

For our own kernels, both come from the same config, so they cannot disagree. Only numbers
and the names in ckprof's own tables reach the text.
"""

import ctypes
import struct
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, TypeAlias, overload

from ckprof.registry.core.launch import (
    AnyLaunch,
    Buffer,
    Config,
    ForeignLaunch,
    Launch,
    Packed,
    Parameter,
    Runtime,
    Symbol,
    TensorMap,
    Unit,
    Value,
)
from ckprof.registry.hardware.atoms import Atom
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target

_SCALARS = {
    "int32": ctypes.c_int32,
    "uint32": ctypes.c_uint32,
    "int64": ctypes.c_int64,
    "uint64": ctypes.c_uint64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}
MAP_BYTES, _MAP_ALIGNMENT = 128, 64

Source: TypeAlias = str | Unit
MapEncoder = Callable[[TensorMap, int], bytes]
"""Gives the driver's encoding of a map whose tensor starts at an address."""
write_address = struct.Struct("Q").pack_into
"""Takes a kernel's argument, an offset in it, and the address to put there."""


class _Global(ctypes.Structure):
    _fields_ = (("address", ctypes.c_uint64), ("size", ctypes.c_int64))


def symbol_of(launch: AnyLaunch) -> str:
    """The kernel's name in the binary."""
    return launch.symbol if isinstance(launch, ForeignLaunch) else f"ckprof_{launch.entry}"


@overload
def source_of(launch: Launch, target: Target) -> str: ...
@overload
def source_of(launch: AnyLaunch, target: Target) -> Source: ...
def source_of(launch: AnyLaunch, target: Target) -> Source:
    """A whole translation unit. Run-time values do not appear in it."""
    if isinstance(launch, ForeignLaunch):
        return launch.unit
    facts = {
        "wave_size": target.wave_size,
        "shared_banks": target.shared_banks,
        "simds": target.simds,
        "xcds": target.card.xcds,
        "has_matrix_load": target.has_matrix_load,
        "guards_subnormals": target.flushes_subnormals and launch.keeps_subnormals,
        "counts_copies": target.vendor == "amd",
        "coalesces_neighbours_only": target.vendor == "amd",
    }
    shape = {
        "threads": launch.threads,
        "shared_bytes": launch.shared_bytes,
        "blocks_per_unit": launch.blocks_per_unit,
    }
    config = _maps_first(launch.config)
    size = ctypes.sizeof(_structure(config))
    entry = f"{symbol_of(launch)}, ckprof::{launch.entry}, ckprof::Config"
    lines = (
        *_declare("Target", facts),
        "};",
        f'#include "{launch.header}"',
        "namespace ckprof {",
        *_declare("Config", {**shape, **config}),
        "};",
        f"static_assert(sizeof(Config) == {size});",
        "}  // namespace ckprof",
        f"CKPROF_KERNEL({entry})"
        if launch.cluster_blocks == 1
        else f"CKPROF_CLUSTER_KERNEL({entry}, {launch.cluster_blocks})",
    )
    return "\n".join(lines) + "\n"


def argument_of(
    launch: AnyLaunch, addresses: Mapping[str, int], encode: MapEncoder | None = None
) -> bytes:
    """The arguments as the kernel receives them, given where each named buffer starts."""
    blank, places = blank_argument(launch)
    argument = bytearray(blank)
    for offset, value in places:
        if isinstance(value, Buffer):
            write_address(argument, offset, _start(value, addresses))
        else:
            assert encode is not None, "only a device can encode a tensor map"
            argument[offset : offset + MAP_BYTES] = encode(value, _start(value.buffer, addresses))
    return bytes(argument)


def blank_argument(launch: AnyLaunch) -> tuple[bytes, list[tuple[int, Buffer | TensorMap]]]:
    """The argument without addresses, and the offsets of the members that need one."""
    if isinstance(launch, ForeignLaunch):
        blank = bytearray()
        places: list[tuple[int, Buffer | TensorMap]] = []
        for offset, packed in _laid_out(launch):
            blank += bytes(offset - len(blank)) + packed.content
            places += [(offset + within, buffer) for within, buffer in packed.places]
        return bytes(blank), places
    config = _maps_first(launch.config)
    structure = _structure(config)
    return bytes(_filled(structure, config)), list(_places(structure, config, 0))


def parameter_offsets(launch: AnyLaunch) -> list[int]:
    """Where each of the kernel's parameters starts in the bytes of its arguments."""
    return [0] if isinstance(launch, Launch) else [offset for offset, _ in _laid_out(launch)]


def _laid_out(launch: ForeignLaunch) -> Iterator[tuple[int, Packed]]:
    """Both vendors place parameters as C places the members of a struct."""
    end = 0
    for packed in map(_packed, launch.parameters):
        start = end + -end % packed.alignment
        yield start, packed
        end = start + len(packed.content)


def _packed(parameter: Parameter) -> Packed:
    if isinstance(parameter, Buffer):
        return Packed(bytes(8), ((0, parameter),))
    if isinstance(parameter, Packed):
        return parameter
    scalar: Any = _SCALARS[parameter.kind](parameter.value)  # type: ignore[arg-type]
    if "int" in parameter.kind and scalar.value != parameter.value:
        raise OverflowError(f"{parameter.value} does not fit {parameter.kind}")
    return Packed(bytes(scalar), alignment=ctypes.sizeof(scalar))


def _maps_first(config: Config) -> Config:
    """Put the tensor maps first, where they are aligned without padding between members."""
    return {**{k: v for k, v in config.items() if _holds_maps(v)}, **config}


def _holds_maps(value: Value) -> bool:
    """Whether a member is a tensor map, or a table whose entries are made of tensor maps."""
    if isinstance(value, tuple):
        return all(isinstance(member, TensorMap) for member in value[0].values())
    return isinstance(value, TensorMap)


def _start(buffer: Buffer, addresses: Mapping[str, int]) -> int:
    return addresses[buffer.name] + buffer.start_bytes


def _declare(name: str, config: Config) -> list[str]:
    members = [f"  {line}" for key, value in config.items() for line in _member(key, value)]
    return [f"struct {name} {{", *members]


def _member(key: str, value: Value) -> list[str]:
    match value:
        case None:
            return [f"static constexpr Absent {key}{{}};"]
        case bool():
            return [f"static constexpr bool {key} = {str(value).lower()};"]
        case int():
            kind = "int" if abs(value) < 2**31 else "long long"
            return [f"static constexpr {kind} {key} = {value};"]
        case DType() | Symbol():
            return [f"using {key} = {value.name};"]
        case Atom():
            layout = {name: size for name, size in value if isinstance(size, int)}
            tags = {"Instruction": f"instruction::{value}", "Lanes": f"lanes::{value.lanes}"}
            return [*_declare(key, {**{k: Symbol(v) for k, v in tags.items()}, **layout}), "};"]
        case Buffer():
            return [f"Global<{value.dtype}> {key};"]
        case TensorMap():
            return [f"TensorMap {key};"]
        case Runtime():
            return [f"{value.kind} {key};"]
        case tuple():
            return [*_declare(key.title().replace("_", ""), value[0]), f"}} {key}[{len(value)}];"]
        case _:
            return [*_declare(key.title().replace("_", ""), value), f"}} {key};"]


def _structure(config: Config) -> Any:
    fields: list[tuple[str, Any]] = []
    for key, value in config.items():
        if isinstance(value, Buffer):
            fields.append((key, _Global))
        elif isinstance(value, Runtime):
            fields.append((key, _SCALARS[value.kind]))
        elif isinstance(value, TensorMap):
            fields.append((key, ctypes.c_uint8 * MAP_BYTES))
        elif isinstance(value, Mapping):
            fields.append((key, _structure(value)))
        elif isinstance(value, tuple):
            fields.append((key, _structure(value[0]) * len(value)))
    if any(map(_holds_maps, config.values())):
        size = ctypes.sizeof(_structure_of(*fields))
        fields.append(("padding", ctypes.c_uint8 * (-size % _MAP_ALIGNMENT)))
    return _structure_of(*fields)


@cache
def _structure_of(*fields: tuple[str, Any]) -> Any:
    # C++ gives a struct without data members one byte.
    return type("Config", (ctypes.Structure,), {"_fields_": fields or [("empty", ctypes.c_char)]})


def _places(structure: Any, config: Config, start: int) -> Iterator[tuple[int, Buffer | TensorMap]]:
    """The members that depend on an address, with their offsets."""
    for key, kind in structure._fields_:
        value, offset = config.get(key), start + getattr(structure, key).offset
        if isinstance(value, Buffer | TensorMap):
            yield offset, value
        elif isinstance(value, Mapping):
            yield from _places(kind, value, offset)
        elif isinstance(value, tuple):
            for index, item in enumerate(value):
                yield from _places(kind._type_, item, offset + index * ctypes.sizeof(kind._type_))


def _filled(structure: Any, config: Config) -> Any:
    filled = structure()
    for key, value in config.items():
        if isinstance(value, Buffer):
            setattr(filled, key, _Global(0, value.size))
        elif isinstance(value, Runtime):
            setattr(filled, key, value.value)
            if "int" in value.kind and getattr(filled, key) != value.value:
                raise OverflowError(f"{key} = {value.value} does not fit {value.kind}")
        elif isinstance(value, Mapping):
            setattr(filled, key, _filled(type(getattr(filled, key)), value))
        elif isinstance(value, tuple):
            array = getattr(filled, key)
            array[:] = [_filled(type(array[0]), item) for item in value]
    return filled
