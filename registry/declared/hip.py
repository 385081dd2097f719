"""Declares a plain HIP or CUDA kernel."""

import json
import linecache
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ckprof.registry.catalog.declarations import Site
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Buffer, ForeignLaunch, Packed, Parameter, Runtime, Unit
from ckprof.registry.core.problem import Problem
from ckprof.registry.declared.expressions import blaming, listed
from ckprof.registry.declared.kernel import (
    Argument,
    Common,
    Declarer,
    Tuning,
    Values,
    argument,
    padded,
)
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import BF16, FP16, FP32, FP64, INT8, TF32, DType
from ckprof.registry.reading import quoted, read_file, spelling

ORIGIN = "#line 1"
"""It stands before an inline source. The attachment of the unit says where that really lies."""
_MOST_MIB = 16
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_BRACKETED = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_KERNEL = re.compile(
    rf"__global__(?:\s+|void\b|static\b|__\w+__\s*(?:{_BRACKETED})?)+?(?!__)(\w+)\s*({_BRACKETED})"
)
_FUNCTION = re.compile(r"(?:\w+::)*(\w+)\s*(<.*>)?", re.DOTALL)
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_C_TYPES = {
    FP32: "float",
    TF32: "float",
    FP64: "double",
    INT8: "int8_t",
    FP16: "__half",
    BF16: "__nv_bfloat16",
}
_TYPE_HEADERS = {FP16: "#include <cuda_fp16.h>", BF16: "#include <cuda_bf16.h>"}


def hip_kernel(
    op: str | type[Problem],
    source: str | os.PathLike[str],
    *,
    grid: str | int,
    block: str | int,
    tune: Tuning | None = None,
    restrict: str | Iterable[str] = (),
    arguments: str | None = None,
    function: str | None = None,
    name: str | None = None,
    dtypes: str | Iterable[str] | None = None,
    clear: str | Iterable[str] = (),
    shared_bytes: str | int = 0,
    flags: str | Iterable[str] = (),
    include: str | Iterable[str] = (),
    deterministic: bool = False,
) -> list[Instance[Any]]:
    """Declare an instance of a `__global__` function for each setting in `tune`, and return them.

    `source` is the text, or its file relative to the calling one. Each tunable parameter is a macro
    there, and so is `DTYPE`. `grid`, `block`, `restrict` and `arguments` are expressions over
    the tunable parameters, the problem's fields and its tensors, as in grid="cdiv(n, BLOCK), m".
    docs/guide/any_kernel.md explains the other arguments.
    """
    site = Site.of_caller()
    with blaming(site.place):
        declarer = Declarer(Common(op, tune, restrict, dtypes, clear), site)
        text, unit = _unit(str(source), listed(include), site)
        code = _COMMENT.sub(" ", text)
        kernels = dict(_KERNEL.findall(code))
        function = function or _only(kernels)
        if not (parts := _FUNCTION.fullmatch(function.strip())):
            raise InputError(f"function is {quoted(function)}; write name or name<A, B>")
        if arguments is None:
            arguments = ", ".join(map(declarer.name_for, _parameter_names(kernels, parts[1])))
        passed = declarer.expression(arguments, "arguments")
        blocks, threads = declarer.expression(grid, "grid"), declarer.expression(block, "block")
        shared, options = declarer.expression(shared_bytes, "shared_bytes"), listed(flags)

        def launch(values: Values) -> ForeignLaunch:
            settings = {tunable: spelling(values[tunable]) for tunable in declarer.tunables}
            return ForeignLaunch(
                replace(
                    unit,
                    text=_instantiated(unit.text, function, settings, values["dtype"]),
                    flags=options,
                ),
                symbol=parts[1],
                parameters=tuple(_parameter(argument(each)) for each in passed.items(values)),
                grid=padded(blocks.counts(values, 3)),
                block=padded(threads.counts(values, 3)),
                dynamic_shared_bytes=shared.count(values),
                deterministic=deterministic,
            )

        # A header of the user's may read any of the macros.
        has_headers = include or re.search(r'#\s*include\s*"', code)
        read = declarer.tunables if has_headers else _WORD.findall(f"{code} {function}")
        return declarer.declare(
            name or parts[1], f"The HIP or CUDA kernel {function}.", launch, read
        )


def _unit(source: str, include: Iterable[str], site: Site) -> tuple[str, Unit]:
    """The kernel's text, and a unit that holds or includes it."""
    here = site.place.path.parent
    folders = tuple(str((here / folder).resolve()) for folder in include)
    if missing := [folder for folder in folders if not Path(folder).is_dir()]:
        raise InputError(f"include: {missing[0]} is no folder")
    if "__global__" in source:
        origin = _line_directive(source, site).encode()
        return source, Unit("hip", f"{ORIGIN}\n{source}", (), (str(here), *folders), origin)
    path = (here / source).resolve()
    if re.search(r'["\\\n]', path.name):
        raise InputError(f"C++ cannot include {quoted(path.name)}; rename it")
    unit = Unit("hip", f'#include "{path.name}"', (), (str(path.parent), *folders))
    return read_file(path, _MOST_MIB), unit


def _line_directive(source: str, site: Site) -> str:
    """Make the compiler count the lines of an inline source as those of the Python file."""
    python = "".join(linecache.getlines(str(site.place.path)))
    if (start := python.find(source)) < 0:
        return '#line 1 "source"'
    name = json.dumps(str(site.place.path), ensure_ascii=False)
    return f"#line {len(python[:start].splitlines()) or 1} {name}"


def _only(kernels: Iterable[str]) -> str:
    if len(names := list(kernels)) != 1:
        found = ", ".join(names) or "no __global__ function that ckprof can see"
        raise InputError(f"the source has {found}; name the kernel with function=")
    return names[0]


def _parameter_names(kernels: Mapping[str, str], function: str) -> list[str]:
    if function not in kernels:
        raise InputError(f"the source shows no __global__ function {function}; give arguments=")
    plain = re.sub(r"<[^<>]*>|\[[^\]]*\]|=[^,]*", "", kernels[function][1:-1])
    return [
        words[-1]
        for part in plain.split(",")
        if (words := _WORD.findall(part)) not in ([], ["void"])
    ]


def _instantiated(body: str, function: str, settings: Mapping[str, str], dtype: DType) -> str:
    """The source between its macros and the lines that pick the kernel out.

    A name that is a template argument is written in its place. As a macro, it would also replace
    the template's parameter of the same name.
    """
    macros = {**settings, "DTYPE": _C_TYPES.get(dtype, "unsigned char")}
    name, bracket, rest = function.partition("<")
    template_arguments = _WORD.findall(rest)
    kernel = name + bracket + _WORD.sub(lambda word: macros.get(word[0], word[0]), rest)
    lines = (
        '#include "arch/plain/prelude.hpp"',
        _TYPE_HEADERS.get(dtype, ""),
        *(f"#define {it} {value}" for it, value in macros.items() if it not in template_arguments),
        body,
        '#line 1 "the function that hip_kernel names"',
        f"template __global__ decltype({kernel}) {kernel};" if bracket else "",
        f"CKPROF_DESCRIBE({kernel})",
        f"// kernel: {name}",
    )
    return "\n".join(filter(None, lines)) + "\n"


def _parameter(value: Argument) -> Parameter:
    """Numbers get their real types from the compiled kernel. None is a null pointer."""
    if value is None:
        return Packed(bytes(8))
    if isinstance(value, Buffer):
        return value
    return Runtime(value, "double") if isinstance(value, float) else Runtime(int(value), "int64")
