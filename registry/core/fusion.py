"""Elementwise work that is fused into a kernel's epilogue, declared as expressions.

One expression gives the C++ type for `kernels/tile/fusion.hpp`, the NumPy reference, the peer's
separate calls and the bounds that set the check's tolerance. In it, `sum` is the finished
reduction, `d0` and `d1` are tensors of the output's shape, and any other name is a scalar.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import erfc, pi, sqrt
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BeforeValidator, Field

from ckprof.registry.core.launch import Config, Runtime, Symbol
from ckprof.registry.model import ByName, Named
from ckprof.registry.reading import real

TENSOR_NAMES = ("d0", "d1")
LARGEST_SCALAR = 3.4028234663852886e38
Value = TypeVar("Value")


ScalarField = Annotated[float, Field(ge=-LARGEST_SCALAR, le=LARGEST_SCALAR), BeforeValidator(real)]
"""A problem's field for a scalar, which kernels take as fp32."""


class Bound(NamedTuple):
    """The most that a value can be, and the most that it moves when the sum moves by one."""

    size: float
    slope: float


_BOUNDS: dict[str, Callable[..., Bound]] = {
    "add": lambda x, y: Bound(x.size + y.size, x.slope + y.slope),
    "multiply": lambda x, y: Bound(x.size * y.size, x.size * y.slope + y.size * x.slope),
    "scale": lambda factor, x: Bound(factor.size * x.size, factor.size * x.slope),
    "relu": lambda x: x,
    "clamp": lambda x, low, high: x,
    "silu": lambda x: Bound(x.size, 1.1 * x.slope),
    "gelu": lambda x: Bound(x.size, 1.13 * x.slope),
    "fastgelu": lambda x: Bound(x.size, 1.13 * x.slope),
}


class Fusion(Named):
    """An expression. `scalar * x` is zero if the scalar is, whatever `x` holds."""

    expression: str

    @cached_property
    def _tree(self) -> ast.expr:
        return ast.parse(self.expression, mode="eval").body

    @cached_property
    def _names(self) -> list[str]:
        names = (node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name))
        return sorted(set(names) - {"sum", *_BOUNDS})

    @cached_property
    def tensors(self) -> tuple[str, ...]:
        return tuple(name for name in self._names if name in TENSOR_NAMES)

    @property
    def scalars(self) -> tuple[str, ...]:
        return tuple(name for name in self._names if name not in TENSOR_NAMES)

    def fold(
        self, values: Mapping[str, Value], functions: Mapping[str, Callable[..., Value]]
    ) -> Value:
        """The expression's value, given those of its names and what each function means."""

        def value_of(node: ast.expr) -> Value:
            match node:
                case ast.Name(name):
                    return values[name]
                case ast.Call(ast.Name(function), arguments):
                    return functions[function](*map(value_of, arguments))
                case ast.BinOp(left, ast.Add(), right):
                    return functions["add"](value_of(left), value_of(right))
                case ast.BinOp(left, ast.Mult(), right):
                    scales = isinstance(left, ast.Name) and left.id in self.scalars
                    function = "scale" if scales else "multiply"
                    return functions[function](value_of(left), value_of(right))
            raise ValueError(f"a fusion cannot hold {ast.unparse(node)}")

        return value_of(self._tree)

    @cached_property
    def type_name(self) -> str:
        """The expression as a C++ type."""

        def call(function: str, *arguments: str) -> str:
            return f"fusion::Call<fusion::{function}, {', '.join(arguments)}>"

        leaves = {name: f"fusion::{name.title()}" for name in ("sum", *self.tensors)}
        leaves |= {name: f"fusion::Scalar{index}" for index, name in enumerate(self.scalars)}
        return self.fold(leaves, {function: partial(call, function) for function in _BOUNDS})


FUSIONS = {
    name: Fusion(name=name, expression=expression)
    for name, expression in {
        "none": "sum",
        "add": "sum + d0",
        "add_add": "sum + d0 + d1",
        "add_add_fastgelu": "fastgelu(sum + d0 + d1)",
        "add_fastgelu": "fastgelu(sum + d0)",
        "add_multiply": "(sum + d0) * d1",
        "add_relu": "relu(sum + d0)",
        "add_silu": "silu(sum + d0)",
        "bilinear": "alpha * sum + beta * d0",
        "fastgelu": "fastgelu(sum)",
        "multiply": "sum * d0",
        "multiply_add": "sum * d0 + d1",
        "multiply_add_fastgelu": "fastgelu(sum * d0 + d1)",
        "multiply_fastgelu": "fastgelu(sum * d0)",
        "multiply_multiply": "sum * d0 * d1",
        "relu": "relu(sum)",
        "scale": "alpha * sum",
        "silu": "silu(sum)",
        "clamp": "clamp(sum, floor, ceiling)",
        "bias_clamp": "clamp(sum + d0, floor, ceiling)",
    }.items()
}
NO_FUSION = FUSIONS["none"]


def fusions_with(*scalars: str) -> ByName:
    """Annotates the fusion field of a problem that has these scalars."""
    table = {name: one for name, one in FUSIONS.items() if set(one.scalars) <= set(scalars)}
    return ByName(table, "fusion")


@dataclass(frozen=True)
class Fused:
    """A fusion with the values of its scalars. Values that it does not use are ignored."""

    fusion: Fusion = NO_FUSION
    values: Mapping[str, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.fusion.name != NO_FUSION.name

    @property
    def scalars(self) -> dict[str, float]:
        return {name: self.values[name] for name in self.fusion.scalars}

    @cached_property
    def config(self) -> Config:
        """The `fusion` member of a kernel's config. The scalars are passed at launch."""
        scalars = enumerate(self.scalars.values())
        return {
            "Expression": Symbol(self.fusion.type_name),
            "tensors": len(self.fusion.tensors),
            **{f"scalar{index}": Runtime(value, "float") for index, value in scalars},
        }

    def reference(self, sums: Any, tensors: Mapping[str, Any]) -> Any:
        """Apply the expression in fp64 with NumPy. `tensors` holds d0 and d1, if it reads them."""
        import numpy as np

        def fastgelu(x: Any) -> Any:
            return x / 2 * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))

        functions: dict[str, Callable[..., Any]] = {
            "add": np.add,
            "multiply": np.multiply,
            "scale": lambda factor, x: factor * x if factor else np.zeros_like(x),
            "relu": lambda x: np.maximum(x, 0),
            "clamp": np.clip,
            "silu": lambda x: x / 2 * (1 + np.tanh(x / 2)),
            "gelu": lambda x: x / 2 * np.vectorize(erfc, [float])(-x / sqrt(2)),
            "fastgelu": fastgelu,
        }
        values = {name: tensors[name].astype(np.float64) for name in self.fusion.tensors}
        values |= {name: float(np.float32(value)) for name, value in self.scalars.items()}
        return self.fusion.fold({"sum": sums, **values}, functions)

    def bound(self, sum_size: float, tensor_size: float) -> Bound:
        """Bound the result, for sums and tensors up to these magnitudes."""
        values = {name: Bound(tensor_size, 0) for name in self.fusion.tensors}
        values |= {name: Bound(abs(value), 0) for name, value in self.scalars.items()}
        return self.fusion.fold({"sum": Bound(sum_size, 1), **values}, _BOUNDS)
