"""What HIP and Triton kernels share: tunable fields, restrictions, arguments and the grid."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

from pydantic import Field, create_model, model_validator

from ckprof.registry.catalog import extensions
from ckprof.registry.catalog.declarations import Declaration, Site
from ckprof.registry.catalog.families import MOST_INSTANCES
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.catalog.own_kernel import naive_work
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.launch import Buffer, Dim3, ForeignLaunch
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.core.problem import Problem, Tensor
from ckprof.registry.declared.expressions import Expression, blaming, listed, require_free
from ckprof.registry.declared.problem import DeclaredProblem
from ckprof.registry.errors import InputError, refuse_unless
from ckprof.registry.hardware.dtypes import ALL_DTYPES, AnyTypeField, DType
from ckprof.registry.hardware.targets import MAX_THREADS, TARGETS, Target
from ckprof.registry.model import entry_named
from ckprof.registry.parts.clear import clear
from ckprof.registry.reading import Scalar, quoted, scalar, spelling, unknown

Tuning: TypeAlias = Mapping[str, Iterable[Scalar]] | Sequence[Mapping[str, Scalar]]
"""The values of each tunable parameter, which are crossed, or else a list of whole settings."""
Argument: TypeAlias = Buffer | bool | int | float | None
Values: TypeAlias = Mapping[str, Any]
"""All that an expression can name, for one instance, problem and target."""


@dataclass(frozen=True)
class NamedTensor(Tensor):
    """A tensor in an expression. As an argument, it stands for its address."""

    name: str


class DeclaredKernel(Instance[Problem]):
    """`Declarer.declare` makes a subclass for each kernel. Its fields are what is tuned."""

    rules: ClassVar[tuple[Expression, ...]]
    cleared: ClassVar[tuple[str, ...]]
    launch: ClassVar[Callable[[Values], ForeignLaunch]]

    # Source that was written for one shape often has limits that nobody has put in `restrict`.
    knows_its_limits = False

    dtype: AnyTypeField = Field(description="Element type of the problem.")

    @model_validator(mode="after")
    def _meets_own_rules(self) -> Self:
        if rule := broken_rule(self.rules, vars(self)):
            raise ValueError(f"needs {rule.text}")
        return self

    def summary(self) -> str:
        words = (f"{name}={spelling(value)}" for name, value in self if name != "dtype")
        return " ".join((self.kernel, *words))

    def require_target(self, target: Target) -> None:
        self._require({**vars(self), "target": target})

    def _require(self, values: Values) -> None:
        rule = broken_rule(self.rules, values)
        refuse_unless(not rule, f"needs {rule and rule.text}")

    def _plan(self, problem: Problem, target: Target, split_k: int) -> ProgramPlan:
        refuse_unless(split_k == 1, "takes a split-K of 1")
        tensors = problem.tensors
        values: dict[str, Any] = {name: problem.value_of(name) for name in vars(problem)}
        values |= {n: NamedTensor(it.shape, it.strides, it.element, n) for n, it in tensors.items()}
        values |= {**vars(self), "target": target}
        self._require(values)
        launch = replace(type(self).launch(values), work=naive_work(problem))
        refuse_unless(launch.blocks > 0, "has an empty grid")
        refuse_unless(
            0 < launch.threads <= MAX_THREADS, f"needs 1 to {MAX_THREADS} threads a block"
        )
        fits = launch.shared_bytes <= target.shared_bytes
        refuse_unless(
            fits, f"needs more shared memory than the {target.shared_bytes} bytes there are"
        )
        clearing = (each for name in self.cleared for each in clear(tensors[name].buffer(name)))
        return ProgramPlan((*clearing, launch))


def broken_rule(rules: Iterable[Expression], values: Values) -> Expression | None:
    """The first rule that fails, among those which need no more than these values."""
    return next((it for it in rules if values.keys() >= {*it.names} and not it(values)), None)


def padded(counts: Sequence[int]) -> Dim3:
    x, y, z = (*counts, 1, 1)[:3]
    return x, y, z


def argument(value: object) -> Argument:
    if isinstance(value, NamedTensor):
        return value.buffer(value.name)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    raise InputError(f"arguments: {quoted(value)} is no tensor, number, bool or None")


class Common(NamedTuple):
    """The arguments that `hip_kernel` and `triton_kernel` both take."""

    op: str | type[Problem]
    tune: Tuning | None
    restrict: str | Iterable[str]
    dtypes: str | Iterable[str] | None
    clear: str | Iterable[str]


class Declarer:
    """Reads one kernel's declaration, and then adds its instances to the catalog."""

    def __init__(self, common: Common, site: Site) -> None:
        self._common, self._site = common, site
        self._operation = operation_named(getattr(common.op, "op", common.op))  # type: ignore[arg-type]
        self.settings = _settings({} if common.tune is None else common.tune)
        self.tunables = tuple(self.settings[0])
        example = self._operation.example
        self._of_problem = (*vars(example), *example.tensors, "target")
        self.known = (*self.tunables, *self._of_problem)
        self._used: set[str] = set()

    def expression(self, text: object, role: str) -> Expression:
        """An expression that takes part in the launch."""
        expression = Expression(text, role, self.known, self._site)
        self._used.update(expression.names)
        return expression

    def name_for(self, parameter: str) -> str:
        """What a kernel's parameter stands for, if `arguments` does not say. `X_ptr` may be `x`."""
        plain = parameter.lower().removesuffix("_ptr")
        if found := next((name for name in (parameter, plain) if name in self.known), None):
            return found
        raise InputError(
            f"nothing is named like the kernel's parameter {parameter}; list what it takes, in "
            f"order, as in arguments={', '.join(self._of_problem[1:-1])!r}"
        )

    def declare(
        self,
        name: str,
        summary: str,
        launch: Callable[[Values], ForeignLaunch],
        read: Iterable[str],
    ) -> list[Instance[Any]]:
        """`read` are the tunable parameters that the kernel's own source uses."""
        place, op, common = self._site.place, self._operation.name, self._common
        taken = (*self._of_problem, *dir(DeclaredKernel), *DeclaredKernel.__class_vars__)
        require_free(name, "kernel", ())
        for tunable in self.tunables:
            require_free(tunable, "tunable parameter", taken)
        if idle := sorted({*self.tunables} - {*read} - self._used):
            raise InputError(f"{idle[0]} is tuned, but neither the kernel nor its launch uses it")
        outputs = self._operation.example.outputs
        if strange := sorted({*listed(common.clear)} - outputs.keys()):
            raise InputError(f"clear: {unknown('output', strange[0], outputs)}")

        def blamed(values: Values) -> ForeignLaunch:
            with blaming(place):
                return launch(values)

        fields: dict[str, Any] = {it: _field(it, self.settings) for it in self.tunables}
        model = create_model(name, __base__=DeclaredKernel, __doc__=summary, **fields)
        model.op, model.kernel, model.identity = op, name, ("dtype", *self.tunables)
        model.launch, model.cleared = blamed, listed(common.clear)
        model.rules = tuple(
            Expression(rule, "restrict", self.known, self._site) for rule in listed(common.restrict)
        )
        everywhere = tuple(TARGETS.values())
        declared = [
            Declaration(model, values, (), everywhere, False, place._replace(values=values))
            for dtype in self._dtypes()
            for setting in self.settings
            for values in [{"dtype": dtype.name, **setting}]
            if not broken_rule(model.rules, {**setting, "dtype": dtype})
        ]
        if not declared:
            raise InputError("restrict rules out every setting")
        extensions.declare_kernel(model, declared, self._site)
        return [found.instance for found in declared]

    def _dtypes(self) -> Sequence[DType]:
        if self._common.dtypes is not None:
            return [entry_named(ALL_DTYPES, "data type", it) for it in listed(self._common.dtypes)]
        if issubclass(problem := self._operation.problem, DeclaredProblem):
            return problem.definition.dtypes
        raise InputError(f'say which types of {problem.op} the kernel takes, as in dtypes="fp16"')


def _settings(tune: Tuning) -> list[dict[str, Scalar]]:
    if isinstance(tune, Mapping):
        axes = {
            name: [values] if isinstance(values, Scalar | float) else list(values)
            for name, values in tune.items()
        }
        if (count := prod(map(len, axes.values()))) > MOST_INSTANCES:
            raise InputError(f"tune has {count} settings, and the limit is {MOST_INSTANCES}")
        tune = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    if not tune:
        raise InputError("tune has no setting, because one of its lists is empty")
    if any(setting.keys() != tune[0].keys() for setting in tune):
        raise InputError("all settings in tune must have the same parameters")
    distinct = {tuple((name, _word(name, it[name])) for name in tune[0]): None for it in tune}
    return list(map(dict, distinct))


def _word(name: str, value: object) -> Scalar:
    """A value that a type string can hold."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        value = int(value)
    word = spelling(value)
    if (
        isinstance(value, Scalar)
        and re.fullmatch(r"-?\w+", word, re.ASCII)
        and scalar(word) == value
    ):
        return value
    raise InputError(f"tune gives {name} the value {value!r}; use integers, bools or plain words")


def _field(name: str, settings: Iterable[Mapping[str, Scalar]]) -> tuple[Any, Any]:
    values = tuple(dict.fromkeys(setting[name] for setting in settings))
    kind, *others = {type(value) for value in values}
    if others:
        raise InputError(f"tune gives {name} values of different types")
    described = Field(description=f"Tuned over {', '.join(map(spelling, values))}.")
    return Literal[values] if kind is str else kind, described
