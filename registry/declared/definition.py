"""What a user says about a new operation, and how its functions are called."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from ckprof.registry.catalog.declarations import Place, Site
from ckprof.registry.core.problem import Tensor
from ckprof.registry.declared.expressions import Expression
from ckprof.registry.declared.functions import fingerprint, pickled
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import DTYPES, FP64, INT32, DType
from ckprof.registry.model import entry_named
from ckprof.registry.reading import unknown

PROBLEM_TYPES = {**DTYPES, FP64.name: FP64}
_TENSOR_TYPES = {**PROBLEM_TYPES, INT32.name: INT32}
_TYPED_SHAPE = re.compile(r"\s*(\w+)\[(.*)\]\s*", re.DOTALL)


class TensorForm(NamedTuple):
    """A packed tensor, written `m, k` or, with a type of its own, `int32[m, k]`."""

    shape: Expression
    element: DType | None

    @classmethod
    def parse(cls, name: str, text: str, known: Collection[str], site: Site) -> Self:
        typed = _TYPED_SHAPE.fullmatch(str(text))
        element = entry_named(_TENSOR_TYPES, "data type", typed[1]) if typed else None
        return cls(
            Expression(typed[2] if typed else text, f"shape of {name}", known, site), element
        )

    def tensor(self, values: Mapping[str, object], dtype: DType) -> Tensor:
        return Tensor.packed(self.shape.counts(values) or (1,), self.element or dtype)


class Function:
    """A user's function, which is given those of the `known` values that its parameters name."""

    def __init__(self, function: Callable[..., Any], role: str, known: Collection[str]) -> None:
        self.function, self._names = function, []
        for name, parameter in inspect.signature(function).parameters.items():
            if name in known:
                self._names.append(name)
            elif parameter.default is parameter.empty:
                raise InputError(f"{role}: {unknown('parameter', name, known)}")

    def __call__(self, values: Mapping[str, object]) -> Any:
        return self.function(**{name: values[name] for name in self._names})


@dataclass(frozen=True, eq=False)
class Definition:
    """The checked arguments of `operation`, which explains them."""

    name: str
    place: Place
    sizes: Mapping[str, int]
    parameters: Mapping[str, bool | int | float]
    dtypes: tuple[DType, ...]
    inputs: Mapping[str, TensorForm]
    outputs: Mapping[str, TensorForm]
    reference: Function
    arrays: Literal["numpy", "torch"]
    data: Function | None
    tolerance: float | None
    rules: tuple[Expression, ...]
    flop: Expression | None
    traffic: Expression | None

    @cached_property
    def check_version(self) -> int:
        """It changes whenever an edit could change a verdict."""
        tensors = [
            [(name, form.shape.function, str(form.element)) for name, form in forms.items()]
            for forms in (self.inputs, self.outputs)
        ]
        data = self.data and self.data.function
        return fingerprint(tensors, self.reference.function, data, self.tolerance)

    @cached_property
    def as_bytes(self) -> bytes:
        _ = self.check_version  # It travels along, so that every machine records the same one.
        return pickled(self, self.reference.function.__module__)

    def by_name(self, answer: Any) -> Mapping[str, Any]:
        """The reference's answer, which may be one array, a tuple of them, or a dictionary."""
        found = answer if isinstance(answer, tuple | list) else (answer,)
        named = (
            answer if isinstance(answer, Mapping) else dict(zip(self.outputs, found, strict=False))
        )
        if answer is None or len(found) > len(self.outputs) or named.keys() != self.outputs.keys():
            raise InputError(f"it must return {', '.join(self.outputs)}")
        return named
