"""Declares a plain HIP or CUDA kernel."""

import json
import linecache
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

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
"""It stands before the source. The unit's attachment, which names the real file, replaces it."""
_MOST_MIB = 16
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_BRACKETED = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_KERNEL = re.compile(
    rf"__global__(?:\s|void\b|static\b|__\w+__\s*(?:{_BRACKETED})?)+?(?!__)(\w+)\s*({_BRACKETED})"
)
_FUNCTION = re.compile(r"(?:\w+::)*(\w+)\s*(<.*>)?", re.DOTALL)
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_C_TYPES = {
    FP32: "float",
    TF32: "float",
    FP64: "double",
    INT8: "signed char",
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
        kernel = _Source.of(str(source), site)
        folders = (str(kernel.file.parent), *_folders(listed(include), site))
        code = _COMMENT.sub(" ", kernel.text)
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
            text = _instantiated(kernel.text, function, settings, values["dtype"])
            return ForeignLaunch(
                Unit("hip", text, options, folders, kernel.origin),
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


class _Source(NamedTuple):
    """A kernel's text, and where it lies."""

    file: Path
    inline: str | None
    line: int

    @classmethod
    def of(cls, source: str, site: Site) -> Self:
        python = site.place.path
        if "__global__" not in source:
            return cls((python.parent / source).resolve(), None, 1)
        # A text with escapes, or one that was put together, cannot be found in the file.
        before, found, _ = "".join(linecache.getlines(str(python))).partition(source)
        if not found:
            return cls(python.with_name(f"the source in {python.name}"), source, 1)
        return cls(python, source, before.count("\n") + 1)

    @property
    def text(self) -> str:
        """A file is read each time, so that an edit counts at once."""
        return self.inline or read_file(self.file, _MOST_MIB)

    @property
    def origin(self) -> bytes:
        return f"#line {self.line} {json.dumps(str(self.file), ensure_ascii=False)}".encode()


def _folders(names: Iterable[str], site: Site) -> Iterator[str]:
    for name in names:
        if not (folder := (site.place.path.parent / name).resolve()).is_dir():
            raise InputError(f"include: {folder} is no folder")
        yield str(folder)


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
        ORIGIN,
        body,
        # A source that defines a tunable parameter itself would be the same for every setting.
        *(
            f"#if {it} != {value}\n#error the source defines {it}; put #ifndef around that\n#endif"
            for it, value in macros.items()
            if it not in template_arguments and value.lstrip("-").isdecimal()
        ),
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
