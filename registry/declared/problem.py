"""The problem model of an operation that a user declares."""

import pickle
from collections.abc import Iterator, Mapping
from math import prod, sqrt
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NoReturn, Self

from pydantic import Field, create_model, model_validator

from ckprof.registry.core.bounded_reference import Answer, BoundedReference
from ckprof.registry.core.problem import Array, Changes, Problem, Tensor
from ckprof.registry.declared.definition import Definition, TensorForm
from ckprof.registry.declared.expressions import blaming
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import BF16, FP16, FP32, FP64, TF32, DType
from ckprof.registry.model import ByName
from ckprof.registry.reading import spelling, unknown

if TYPE_CHECKING:
    import numpy as np

# Cuts take the product of the sizes for the work, because `flop` need not have been declared.
_FLOP_PER_POINT = 4
# A cut keeps a size's remainder by the first of these that still lets it shrink.
_TILES = (64, 16, 4)
# A kernel may round its intermediate values to these types. With tf32 it may also truncate.
_ROUNDINGS = {FP16: 4, BF16: 4, TF32: 8}
_models: dict[bytes, type["DeclaredProblem"]] = {}


class DeclaredProblem(Problem):
    """`model_of` gives each declared operation a subclass, whose fields are its sizes."""

    definition: ClassVar[Definition]
    has_device_reference = False

    @model_validator(mode="after")
    def _meets_rules(self) -> Self:
        for rule in self.definition.rules:
            if not rule(vars(self)):
                raise ValueError(f"{self.op} requires {rule.text}")
        _ = self.tensors
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker cannot import the class, so its definition travels with each problem."""
        with blaming(self.definition.place, "cannot be sent to a worker"):
            _models[self.definition.as_bytes] = type(self)
        return _rebuilt, (self.definition.as_bytes, dict(self))

    @property
    def check_version(self) -> int:
        return self.definition.check_version

    @property
    def inputs(self) -> dict[str, Tensor]:
        return self._tensors(self.definition.inputs)

    @property
    def outputs(self) -> dict[str, Tensor]:
        return self._tensors(self.definition.outputs)

    def _tensors(self, forms: Mapping[str, TensorForm]) -> dict[str, Tensor]:
        return {name: form.tensor(vars(self), self.dtype) for name, form in forms.items()}

    @property
    def flop(self) -> int:
        return flop.count(vars(self)) if (flop := self.definition.flop) else self.output_size

    @property
    def bytes(self) -> int:
        if traffic := self.definition.traffic:
            return traffic.count(vars(self))
        return sum(it.span_bytes for it in (*self.inputs.values(), *self.outputs.values()))

    @property
    def reduction_length(self) -> int:
        """A guess: the product of the sizes that no output has, or any one size if that is more."""
        kept = {name for form in self.definition.outputs.values() for name in form.shape.names}
        summed = prod(size for name, size in self.sizes.items() if name not in kept)
        return int(max(summed, *self.sizes.values()))

    def describe(self) -> str:
        values = (f"{name}={spelling(value)}" for name, value in self if name != "dtype")
        return " ".join((self.dtype.name, *values))

    def with_batch(self, batch: int) -> Self:
        """The size named `batch`, or else the first one."""
        return self.changed(**{"batch" if "batch" in self.sizes else self.size_fields[0]: batch})

    def cuts(self, flop: int) -> Iterator[Changes]:
        if prod(self.sizes.values()) * _FLOP_PER_POINT <= flop:
            return
        for tile in _TILES:
            for name, size in sorted(self.sizes.items(), key=lambda pair: -pair[1]):
                if size >= 4 * tile:
                    yield {name: size // tile // 2 * tile + size % tile}

    def drawn_inputs(self, random: "np.random.Generator", exact: bool) -> dict[str, Array]:
        if not (data := self.definition.data):
            return {}
        with blaming(self.definition.place, "data"):
            drawn = dict(data({**vars(self), "random": random}))
            if strange := drawn.keys() - self.inputs.keys():
                raise InputError(unknown("input", str(min(strange)), self.inputs))
            return {name: self._shaped(name, values) for name, values in drawn.items()}

    def reference(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        import numpy as np

        definition = self.definition
        arrays: dict[str, Any] = {
            name: np.array(inputs[name], np.int64 if tensor.element.is_integer else np.float64)
            for name, tensor in self.inputs.items()
        }
        with blaming(definition.place, "the reference"), np.errstate(all="ignore"):
            if definition.arrays == "torch":
                import torch

                arrays = {name: torch.from_numpy(array) for name, array in arrays.items()}
            answers = definition.by_name(definition.reference({**vars(self), **arrays}))
            outputs = {name: self._shaped(name, answers[name]) for name in definition.outputs}
            if spoilt := [name for name, values in outputs.items() if np.isnan(values).any()]:
                raise InputError(
                    f"it gives NaN in {spoilt[0]}. Inputs lie between -1 and 1, unless data= "
                    "draws others"
                )
        return outputs

    def _shaped(self, name: str, values: Any) -> Array:
        import numpy as np

        array, shape = np.atleast_1d(np.asarray(values, np.float64)), self.tensors[name].shape
        if array.shape != shape:
            raise InputError(f"it gives {name} the shape {array.shape}, but {shape} is declared")
        return array

    def reference_program(self) -> NoReturn:
        raise NotImplementedError("its reference runs on the host")

    def bounded_reference(self, second: bool) -> BoundedReference:
        return _Reference(self, second)

    @property
    def tolerance(self) -> float:
        """The allowed error, as a share of an element's magnitude plus its tensor's mean one."""
        if self.definition.tolerance is not None:
            return self.definition.tolerance
        types = {tensor.element for tensor in self.inputs.values()} or {self.dtype}
        roundoff = (FP64 if self.dtype == FP64 else FP32).unit_roundoff
        # The first term is for a few inexact functions, and the second for the errors of a sum.
        summing = (64 + 8 * sqrt(self.reduction_length)) * roundoff
        return summing + max(_ROUNDINGS.get(it, 0) * it.unit_roundoff for it in types)


class _Reference(BoundedReference):
    """Both passes of the check draw random numbers. The user's function need not be linear, so
    neither small integers nor planted infinities have a known effect on it.
    """

    def __init__(self, problem: DeclaredProblem, second: bool) -> None:
        self._problem, self._second = problem, second

    @property
    def occasion(self) -> str:
        return "on the second set of inputs, " * self._second

    def magnitude(self, name: str) -> float:
        return 1

    @property
    def completed(self) -> tuple[str, ...]:
        return ()

    def complete(self, drawn: Mapping[str, Array]) -> dict[str, Array]:
        return {}

    def answers(self, inputs: Mapping[str, Array]) -> dict[str, Answer]:
        import numpy as np

        def answer(expected: Array) -> Answer:
            magnitudes = np.nan_to_num(np.abs(expected), posinf=0)
            return Answer(expected, self._problem.tolerance * (magnitudes + magnitudes.mean()))

        return {name: answer(values) for name, values in self._problem.reference(inputs).items()}

    def completing_program(self) -> NoReturn:
        self._problem.reference_program()

    def answering_program(self) -> NoReturn:
        self._problem.reference_program()


def model_of(definition: Definition) -> type[DeclaredProblem]:
    """The declared sizes are the fields' defaults, so `model()` is the operation's example."""
    types = {dtype.name: dtype for dtype in definition.dtypes}
    fields: dict[str, Any] = {
        "dtype": (
            Annotated[DType, ByName(types, "data type")],
            Field(definition.dtypes[0], description=f"Element type: {', '.join(types)}."),
        )
    }
    for name, size in definition.sizes.items():
        fields[name] = int, Field(size, ge=1, description=f"A size. The default is {size}.")
    for name, value in definition.parameters.items():
        fields[name] = type(value), Field(value, description=f"The default is {spelling(value)}.")
    summary = definition.reference.function.__doc__ or f"Declared in {definition.place.path.name}."
    model = create_model(definition.name, __base__=DeclaredProblem, __doc__=summary, **fields)
    model.op, model.definition = definition.name, definition
    model.size_fields = tuple(definition.sizes)
    return model


def _rebuilt(definition: bytes, values: Mapping[str, object]) -> DeclaredProblem:
    if definition not in _models:
        _models[definition] = model_of(pickle.loads(definition))
    return _models[definition].model_validate(values)
