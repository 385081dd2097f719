"""Declares a new operation from its sizes, its tensors and a reference."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from ckprof.registry.catalog import extensions
from ckprof.registry.catalog.declarations import Site
from ckprof.registry.core.launch import WORKSPACE
from ckprof.registry.core.operation import Operation
from ckprof.registry.declared.definition import PROBLEM_TYPES, Definition, Function, TensorForm
from ckprof.registry.declared.expressions import Expression, blaming, listed, require_free
from ckprof.registry.declared.problem import DeclaredProblem, model_of
from ckprof.registry.errors import InputError
from ckprof.registry.model import entry_named
from ckprof.registry.reading import quoted, validated

_RESERVED = ("dtype", "target", "random", WORKSPACE)
# A size is also an option, so it cannot share its name with one of a command that takes problems.
_OPTIONS = ("algo", "arch", "device", "out", "peer", "rank", "split_k", "top")


def operation(
    *,
    sizes: Mapping[str, int],
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
    parameters: Mapping[str, bool | int | float] | None = None,
    dtypes: str | Iterable[str] = "fp32",
    arrays: Literal["numpy", "torch"] = "numpy",
    data: Callable[..., Mapping[str, Any]] | None = None,
    tolerance: float | None = None,
    require: str | Iterable[str] = (),
    flop: str | None = None,
    traffic: str | None = None,
) -> Callable[[Callable[..., Any]], type[DeclaredProblem]]:
    """Turn a reference function into an operation of the same name, and return its problem class.

    `sizes` and `parameters` give the problem's fields with their defaults. `inputs` and `outputs`
    give each tensor's shape, as in "m, 2 * k" or "int32[m]". The function takes any inputs and
    fields by name, and returns the outputs. docs/guide/any_kernel.md explains the other arguments.
    """
    site = Site.of_caller()

    def declare(reference: Callable[..., Any]) -> type[DeclaredProblem]:
        with blaming(site.place):
            require_free(reference.__name__, "operation", ())
            _check_fields(sizes, parameters or {})
            fields = (*sizes, *(parameters or ()), "dtype")
            _check_tensors(inputs, outputs, fields)
            if not (types := listed(dtypes)):
                raise InputError("dtypes is empty")
            if arrays not in ("numpy", "torch"):
                raise InputError(f"arrays is {quoted(arrays)}, but must be numpy or torch")
            if not (tolerance is None or 0 <= tolerance < 1):
                raise InputError(f"tolerance is {tolerance}, but must be from 0 to below 1")

            def forms(shapes: Mapping[str, str]) -> dict[str, TensorForm]:
                return {it: TensorForm.parse(it, shapes[it], fields, site) for it in shapes}

            definition = Definition(
                name=reference.__name__,
                place=site.place,
                sizes=dict(sizes),
                parameters=dict(parameters or {}),
                dtypes=tuple(entry_named(PROBLEM_TYPES, "data type", it) for it in types),
                inputs=forms(inputs),
                outputs=forms(outputs),
                reference=Function(reference, "the reference", (*inputs, *fields)),
                arrays=arrays,
                data=Function(data, "data", ("random", *fields)) if data else None,
                tolerance=tolerance,
                rules=tuple(Expression(it, "require", fields, site) for it in listed(require)),
                flop=None if flop is None else Expression(flop, "flop", fields, site),
                traffic=None if traffic is None else Expression(traffic, "traffic", fields, site),
            )
            model = model_of(definition)
            example = validated(model, {})
            samples = tuple(example.changed(dtype=it).shrink(2**24) for it in definition.dtypes)
            declared = Operation(model, (), (), example, "its declared sizes", samples)
            extensions.declare_operation(declared, site)
        return model

    return declare


def _check_fields(sizes: Mapping[str, int], parameters: Mapping[str, object]) -> None:
    taken = {*_RESERVED, *_OPTIONS, *dir(DeclaredProblem), *DeclaredProblem.__class_vars__}
    if not sizes:
        raise InputError('sizes is empty; write, for example, sizes={"n": 4096}')
    for kind, fields in (("size", sizes), ("parameter", parameters)):
        for name, value in fields.items():
            require_free(name, kind, taken)
            taken.add(name)
            if name != name.lower():
                raise InputError(f"{name} becomes an option, so write it as {name.lower()}")
            if kind == "size" and not (type(value) is int and value >= 1):
                raise InputError(f"the size {name} is {quoted(value)}, but must be 1 or more")
            if type(value) not in (bool, int, float):
                raise InputError(f"{name} is {quoted(value)}, but must be a number or a bool")


def _check_tensors(
    inputs: Mapping[str, str], outputs: Mapping[str, str], fields: Iterable[str]
) -> None:
    if not outputs:
        raise InputError('outputs is empty; write, for example, outputs={"y": "n"}')
    for name in (*inputs, *outputs):
        require_free(name, "tensor", (*_RESERVED, *fields))
        if name in inputs and name in outputs and inputs[name].split() != outputs[name].split():
            raise InputError(f"{name} is changed in place, so give it the same shape both times")
