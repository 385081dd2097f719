"""The translation unit of a CK Tile kernel. It is compiled twice: for the GPU and for the host."""

from collections.abc import Iterator, Mapping
from textwrap import indent
from typing import TypeAlias

from ckprof.registry.ck_tile.adaptor import Adaptor, adaptor_for
from ckprof.registry.ck_tile.headers import include_folder
from ckprof.registry.core.launch import Buffer, Parameter, Runtime, Unit
from ckprof.registry.reading import Scalar

LANGUAGE = "ck_tile"
SYMBOL = "ckprof_ck_tile"
HOST_SYMBOL = "ckprof_ck_tile_answer"

Given: TypeAlias = Mapping[str, int | float | tuple[int, ...] | Buffer | None]
"""The problem as CK's host code gets it. None is a null pointer."""

_UNIT = """\
#include "ck_glue/host_call.hpp"

{includes}

namespace ckprof {{

{type}

#ifdef __HIP_DEVICE_COMPILE__
extern "C" __global__ __launch_bounds__(Kernel::kBlockSize, blocks_per_cu)
void {symbol}({arguments} arguments) {{
  Kernel{{}}(arguments);
}}
#else
struct Given {{
{members}
}};

static void plan(const Given& given) {{
{launch}
}}

extern "C" __attribute__((visibility("default")))
const Answer* {host_symbol}(const Given* given) {{
  answer = {{}};
  try {{
    plan(*given);
  }} catch (...) {{
    refuse("its host code threw an exception");
  }}
  return &answer;
}}
#endif

}}  // namespace ckprof
"""


def unit_of(op: str, parameters: Mapping[str, Scalar], given: Given) -> Unit:
    """The kernel with these template parameters. Only the types of `given` appear in it."""
    include = include_folder()
    adaptor = adaptor_for(include)
    spelling = adaptor.spelling_of(op)
    text = _UNIT.format(
        includes=_includes(adaptor, op),
        type=adaptor.filled(spelling.type, parameters),
        symbol=SYMBOL,
        arguments=adaptor.filled(spelling.arguments, parameters),
        members=indent("\n".join(_members(given)), "  "),
        launch=indent(adaptor.filled(spelling.launch, parameters), "  "),
        host_symbol=HOST_SYMBOL,
    )
    return Unit(LANGUAGE, text, spelling.flags, (str(include),))


def declaration_of(adaptor: Adaptor, op: str, parameters: Mapping[str, Scalar]) -> str:
    """The kernel's type as a CK project would declare it."""
    spelling = adaptor.spelling_of(op)
    flags = f" Compile it with {' '.join(spelling.flags)}." if spelling.flags else ""
    return (
        f"// This is for the CK Tile of {adaptor.contents.release}.{flags}\n"
        f"{_includes(adaptor, op)}\n\n{adaptor.filled(spelling.type, parameters)}"
    )


def parameters_of(given: Given) -> tuple[Parameter, ...]:
    """The members of the struct `Given`, in order."""
    flat = (each for it in given.values() for each in (it if isinstance(it, tuple) else (it,)))
    return tuple(map(_parameter, flat))


def _parameter(value: int | float | Buffer | None) -> Parameter:
    if isinstance(value, Buffer):
        return value
    if value is None:
        return Runtime(0, "uint64")
    return Runtime(value, "float") if isinstance(value, float) else Runtime(int(value))


def _members(given: Given) -> Iterator[str]:
    for name, value in given.items():
        match value:
            case tuple():
                yield f"int {name}[{len(value)}];"
            case int():
                yield f"int {name};"
            case float():
                yield f"float {name};"
            case _:
                yield f"void* {name};"


def _includes(adaptor: Adaptor, op: str) -> str:
    return "\n".join(f'#include "{name}"' for name in adaptor.spelling_of(op).includes)
