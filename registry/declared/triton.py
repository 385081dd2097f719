"""Declares a `@triton.jit` function as a kernel. Nothing here imports Triton."""

import json
import linecache
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, NamedTuple

from ckprof.registry.catalog.declarations import Site
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Buffer, ForeignLaunch, Packed, Parameter, Unit
from ckprof.registry.core.problem import Problem
from ckprof.registry.declared.expressions import blaming
from ckprof.registry.declared.functions import pickled
from ckprof.registry.declared.kernel import (
    Common,
    Declarer,
    Tuning,
    Values,
    argument,
    padded,
)
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import DType
from ckprof.registry.hardware.targets import Target

_OPTIONS = (
    "num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion",
    "waves_per_eu", "matrix_instr_nonkdim", "kpack", "schedule_hint",
)  # fmt: skip
"""The tunable parameters that go to Triton's compiler. Each vendor ignores the other's."""
_DEFAULT_WARPS = 4
_ELEMENTS = {
    "tf32": "fp32", "int8": "i8", "int32": "i32", "int64": "i64", "bool": "u1",
    "fp8": "fp8e4nv", "fp8_fnuz": "fp8e4b8", "bf8": "fp8e5", "bf8_fnuz": "fp8e5b16",
}  # fmt: skip
_SCALARS = {
    "u1": "?", "i8": "b", "u8": "B", "i16": "h", "u16": "H", "i32": "i", "u32": "I", "i64": "q",
    "u64": "Q", "fp16": "e", "fp32": "f", "fp64": "d",
}  # fmt: skip


def triton_kernel(
    op: str | type[Problem],
    function: Any,
    *,
    grid: str | int,
    tune: Tuning | None = None,
    restrict: str | Iterable[str] = (),
    arguments: str | None = None,
    name: str | None = None,
    dtypes: str | Iterable[str] | None = None,
    clear: str | Iterable[str] = (),
    deterministic: bool = False,
) -> list[Instance[Any]]:
    """Declare an instance of a `@triton.jit` function for each setting in `tune`, and return them.

    A tunable parameter is one of the function's, or an option such as `num_warps`. Without `tune`,
    the configs of `@triton.autotune` are taken. The rest is as for `hip_kernel`.
    """
    site = Site.of_caller()
    with blaming(site.place):
        if hasattr(function, "configs"):
            tune = [config.all_kwargs() for config in function.configs] if tune is None else tune
            function = function.fn
        if not _is_jit(function):
            raise InputError("function must be made by @triton.jit, without @triton.heuristics")
        declarer = Declarer(Common(op, tune, restrict, dtypes, clear), site)
        # As in a call, the tunable parameters are keywords and all others come in order.
        untuned = [it for it in function.params if it.name not in declarer.tunables]
        if arguments is None:
            named = [it for it in untuned if not it.has_default or it.name in declarer.known]
            untuned = named + [it for it in untuned if it not in named]
            arguments = ", ".join(declarer.name_for(it.name) for it in named)
        passed, blocks = (
            declarer.expression(arguments, "arguments"),
            declarer.expression(grid, "grid"),
        )

        @cache
        def attachment() -> bytes:
            """It is made late, since the module may go on to define functions that this calls."""
            return pickled(function, function.__module__, _reduced)

        def launch(values: Values) -> ForeignLaunch:
            given = {tunable: values[tunable] for tunable in declarer.tunables}
            bound = {it.name: it.default for it in untuned if it.has_default} | given
            items = passed.items(values)
            bound |= {it.name: item for it, item in zip(untuned, items, strict=False)}
            if len(items) > len(untuned) or not bound.keys() >= {*function.arg_names}:
                names = ", ".join(it.name for it in untuned)
                raise InputError(f"arguments gives {len(items)} values for {names}")
            target = values["target"]
            forms = {it.name: specialized(it, bound[it.name], target) for it in function.params}
            options = {option: value for option, value in given.items() if option in _OPTIONS}
            return ForeignLaunch(
                Unit("triton", _request(function, forms, options), attachment=attachment()),
                symbol=function.__name__,
                parameters=tuple(it.parameter for it in forms.values() if it.parameter),
                grid=padded(blocks.counts(values, 3)),
                block=(options.get("num_warps", _DEFAULT_WARPS) * target.wave_size, 1, 1),
                deterministic=deterministic,
            )

        summary = f"The Triton kernel {function.__name__}."
        read = (*function.arg_names, *_OPTIONS)
        return declarer.declare(name or function.__name__, summary, launch, read)


class Specialized(NamedTuple):
    """One argument, as Triton's own launcher would describe it to the compiler."""

    type: str
    fact: object
    """A constant's value. Otherwise D marks a multiple of 16, and S a tensor under 2 GiB."""
    parameter: Parameter | None = None


def specialized(parameter: Any, given: object, target: Target) -> Specialized:
    """Follows `create_function_from_signature` in Triton's `runtime/jit.py`."""
    if parameter.is_constexpr and isinstance(given, str | DType):
        return Specialized(
            "constexpr", {"dtype": _element(given)} if isinstance(given, DType) else given
        )
    value, declared = argument(given), parameter.annotation_type
    if parameter.is_constexpr and isinstance(value, Buffer):
        raise InputError(f"{parameter.name} is a constexpr, but is given the tensor {value.name}")
    is_one = type(value) is int and value == 1 and not (parameter.do_not_specialize or declared)
    if parameter.is_constexpr or value is None or is_one:
        return Specialized("constexpr", value)
    aligns = not (parameter.do_not_specialize or parameter.do_not_specialize_on_alignment)
    if isinstance(value, Buffer):
        is_small = target.vendor == "amd" and value.size * value.dtype.bytes < 2**31
        facts = "D" * aligns + "S" * (is_small and not parameter.do_not_specialize)
        pointer = f"*{'k' * parameter.is_const}{_element(value.dtype)}"
        return Specialized(declared or pointer, facts, value)
    kind = declared or _scalar_type(value)
    if kind not in _SCALARS:
        raise InputError(
            f"{parameter.name} is declared as {kind}, and ckprof cannot pass {value} so"
        )
    is_round = (
        aligns and type(value) is int and kind[0] in "iu" and kind != "u1" and value % 16 == 0
    )
    return Specialized(kind, "D" * is_round, Packed.of(_SCALARS[kind], value))


def _element(dtype: DType) -> str:
    return _ELEMENTS.get(dtype.name, "u8" if dtype.numpy_name == "uint8" else dtype.name)


def _scalar_type(value: bool | int | float) -> str:
    if isinstance(value, bool | float):
        return "u1" if isinstance(value, bool) else "fp32"
    return "i32" if -(2**31) <= value < 2**31 else "i64" if value < 2**63 else "u64"


def _request(function: Any, forms: Mapping[str, Specialized], options: Mapping[str, object]) -> str:
    """The unit's text. Triton's own key covers the function, and all that it calls."""
    signature = {name: (form.type, form.fact) for name, form in forms.items()}
    request = {"function": function.cache_key, "signature": signature, "options": options}
    return f"# Built by ckprof for {json.dumps(request)}\n{function.src}"


def request_in(unit: Unit) -> Any:
    return json.loads(unit.text[unit.text.index("{") : unit.text.index("\n")])


def _is_jit(value: object) -> bool:
    return type(value).__name__ == "JITFunction"


def _reduced(function: Any) -> Any:
    """A `JITFunction` holds a lock, and cannot be pickled as it is."""
    if not _is_jit(function):
        return None
    if function.__module__.partition(".")[0] == "triton":
        return resolve_name, (f"{function.__module__}:{function.__qualname__}",)
    lines = ["\n"] * (function.starting_line_number - 1) + function.raw_src
    return _rebuilt, (function.fn, lines, function.noinline)


def _rebuilt(function: Any, lines: list[str], noinline: bool | None) -> Any:
    """Triton reads the function from its file, which may have changed or be on another machine."""
    file = function.__code__.co_filename
    linecache.cache[file] = 0, None, lines, file
    return import_module("triton").JITFunction(function, noinline=noinline)
