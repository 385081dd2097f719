"""The C++ text of a launch, and the bytes of its one argument.

Both come from the same walk over the config, so they cannot disagree. Only numbers and the names
of ckprof's own tables reach the text.
"""

import ctypes
from collections.abc import Iterator, Mapping
from typing import Any

from ckprof.registry.atoms import Atom
from ckprof.registry.dtypes import DType
from ckprof.registry.launch import Buffer, Config, Launch, Runtime, Symbol, Value
from ckprof.registry.targets import Target

_SCALARS = {
    "int32": ctypes.c_int32,
    "uint32": ctypes.c_uint32,
    "int64": ctypes.c_int64,
    "uint64": ctypes.c_uint64,
    "float": ctypes.c_float,
}


class _Global(ctypes.Structure):
    _fields_ = (("address", ctypes.c_uint64), ("size", ctypes.c_int64))


def symbol_of(launch: Launch) -> str:
    """The kernel's name in the binary."""
    return f"ckprof_{launch.entry}"


def source_of(launch: Launch, target: Target) -> str:
    """A whole translation unit. Run-time values do not appear in it."""
    facts = {
        "wave_size": target.wave_size,
        "shared_banks": target.shared_banks,
        "simds": target.simds,
        "has_matrix_load": target.has_matrix_load,
        "counts_copies": target.vendor == "amd",
        "coalesces_neighbours_only": target.vendor == "amd",
    }
    shape = {
        "threads": launch.threads,
        "shared_bytes": launch.shared_bytes,
        "blocks_per_unit": launch.blocks_per_unit,
    }
    size = ctypes.sizeof(_structure(launch.config))
    lines = (
        *_declare("Target", facts),
        "};",
        f'#include "{launch.header}"',
        "namespace ckprof {",
        *_declare("Config", {**shape, **launch.config}),
        "};",
        f"static_assert(sizeof(Config) == {size});",
        "}  // namespace ckprof",
        f"CKPROF_KERNEL({symbol_of(launch)}, ckprof::{launch.entry}, ckprof::Config)",
    )
    return "\n".join(lines) + "\n"


def argument_of(launch: Launch, addresses: Mapping[str, int]) -> bytes:
    """The config struct as the kernel receives it, given where each named buffer starts."""
    return bytes(_filled(_structure(launch.config), launch.config, addresses))


def _declare(name: str, config: Config) -> Iterator[str]:
    yield f"struct {name} {{"
    for key, value in config.items():
        yield from (f"  {line}" for line in _member(key, value))


def _member(key: str, value: Value) -> Iterator[str]:
    match value:
        case bool():
            yield f"static constexpr bool {key} = {str(value).lower()};"
        case int():
            kind = "int" if abs(value) < 2**31 else "long long"
            yield f"static constexpr {kind} {key} = {value};"
        case DType() | Symbol():
            yield f"using {key} = {value.name};"
        case Atom():
            layout = {name: size for name, size in value if isinstance(size, int)}
            tags = {"Instruction": f"instruction::{value}", "Lanes": f"lanes::{value.lanes}"}
            yield from _declare(key, {**{k: Symbol(v) for k, v in tags.items()}, **layout})
            yield "};"
        case Buffer():
            yield f"Global<{value.dtype}> {key};"
        case Runtime():
            yield f"{value.kind} {key};"
        case _:
            yield from _declare(key.title().replace("_", ""), value)
            yield f"}} {key};"


def _structure(config: Config) -> Any:
    fields: list[tuple[str, Any]] = []
    for key, value in config.items():
        if isinstance(value, Buffer):
            fields.append((key, _Global))
        elif isinstance(value, Runtime):
            fields.append((key, _SCALARS[value.kind]))
        elif isinstance(value, Mapping):
            fields.append((key, _structure(value)))
    # C++ gives a struct without data members one byte.
    return type("Config", (ctypes.Structure,), {"_fields_": fields or [("empty", ctypes.c_char)]})


def _filled(structure: Any, config: Config, addresses: Mapping[str, int]) -> Any:
    filled = structure()
    for key, value in config.items():
        if isinstance(value, Buffer):
            start = addresses[value.name] + value.offset * value.dtype.bytes
            setattr(filled, key, _Global(start, value.size))
        elif isinstance(value, Runtime):
            setattr(filled, key, value.value)
            if value.kind != "float" and getattr(filled, key) != value.value:
                raise OverflowError(f"{key} = {value.value} does not fit {value.kind}")
        elif isinstance(value, Mapping):
            setattr(filled, key, _filled(type(getattr(filled, key)), value, addresses))
    return filled
