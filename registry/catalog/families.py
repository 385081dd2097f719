"""Families: the YAML documents that declare instances."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from pydantic import Field

from ckprof.registry.catalog.families_yaml import Block, read_documents
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.catalog.type_strings import instance_model
from ckprof.registry.core.instance import Instance, uid_of
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.hardware.targets import Target, TargetField
from ckprof.registry.model import AddedLater, Model
from ckprof.registry.reading import Scalar, counted, quoted, spelling, unknown, validated

MOST_INSTANCES = 200_000
"""In one file."""
_MOST_FAULTS = 10


class Family(Model):
    """Instances of one kernel: each row, crossed with each combination of the swept values."""

    op: str = Field(description="The operation.")
    kernel: str = Field(description="Which of its kernels; this decides the fields.")
    targets: list[TargetField] = Field(
        min_length=1, description="Architectures on which every instance must fit."
    )
    fixed: dict[str, Any] = Field(
        default={}, description="Values of every instance whose row does not give another."
    )
    sweep: dict[str, Any] = Field(default={}, description="Lists of values to cross.")
    rows: list[dict[str, Any]] = Field(
        default=[{}], min_length=1, description="Values that belong together."
    )
    retired: bool | list[str] = Field(
        default=False,
        description="true, or the UIDs, for instances that are no longer offered but keep a name.",
    )


@dataclass(frozen=True)
class Place:
    """Where one instance is declared."""

    path: Path
    line: int
    row: int | None
    values: Mapping[str, Scalar]
    """Those of the row and the sweep, which tell the instance from the rest of its family."""

    def __str__(self) -> str:
        values = ", ".join(f"{name}={spelling(value)}" for name, value in self.values.items())
        row = f", row {self.row}" if self.row else ""
        return f"{self.path}, line {self.line}{row}" + (f" ({values})" if values else "")


@dataclass(frozen=True)
class Declaration:
    """An instance, and what its family says about it. It is validated when it is first needed."""

    model: type[Instance[Any]]
    values: Mapping[str, Scalar]
    targets: tuple[Target, ...]
    retired: bool
    place: Place

    @cached_property
    def instance(self) -> Instance[Any]:
        try:
            return validated(self.model, self.values)
        except InputError as error:
            raise InputError(f"{self.place}: {error}") from None

    @cached_property
    def uid(self) -> str:
        return self.instance.uid

    def word(self, field: str) -> str | None:
        """A field as it is written, without validating."""
        if field in self.values:
            return spelling(self.values[field])
        return _default_words(self.model).get(field)

    @cached_property
    def written_uid(self) -> str:
        """The UID, provided that every value is written as type strings spell it.

        This is far quicker than `uid`, as the model's validator is never built.
        """
        defaults, later = _default_words(self.model), _added_later(self.model)
        words = {**defaults, **{name: spelling(value) for name, value in self.values.items()}}
        for name in later:
            if words[name] == defaults[name]:
                del words[name]
        return uid_of(self.model.type_string_of(words))


@cache
def _default_words(model: type[Instance[Any]]) -> dict[str, str]:
    return {name: spelling(model.model_fields[name].default) for name in model.identity}


@cache
def _added_later(model: type[Instance[Any]]) -> list[str]:
    return [name for name, field in model.model_fields.items() if AddedLater in field.metadata]


def misfit(instance: Instance[Any], target: Target) -> str | None:
    """Why no problem could run on `target`, or None if some can."""
    try:
        instance.require_target(target)
    except UnsupportedError as error:
        return str(error)
    return None


def read_families(path: Path) -> list[Declaration]:
    """Every declaration of a file, or one error that lists the rows at fault."""
    declarations: list[Declaration] = []
    faults: dict[str, list[Place]] = {}
    for document, family, declared in _families(path):
        for found in declared:
            try:
                instance = validated(found.model, found.values)
                for target in () if found.retired else found.targets:
                    if reason := misfit(instance, target):
                        raise InputError(reason if target.name in reason else f"{target}: {reason}")
            except InputError as error:
                faults.setdefault(str(error), []).append(found.place)
        declarations += declared
        listed = set(family.retired) if isinstance(family.retired, list) else set()
        if listed and not faults and (strays := listed - {found.uid for found in declared}):
            raise InputError(
                f"{path}, line {document.lines.get('retired', document.line)}: retired lists "
                f"{quoted(min(strays))}, which is not the UID of an instance of this family"
            )
    if faults:
        raise InputError("\n".join(_listed(faults)))
    if not declarations:
        raise InputError(f"{path} declares no instance")
    return declarations


def skim_families(path: Path) -> list[Declaration]:
    """Every declaration of a file that is known to be sound, with no instance validated yet."""
    return [found for _, _, declared in _families(path) for found in declared]


def _families(path: Path) -> Iterator[tuple[Block, Family, list[Declaration]]]:
    room = MOST_INSTANCES
    for document in read_documents(path):
        family, model = _header(path, document)
        size = len(family.rows) * prod(map(len, family.sweep.values()))
        if (room := room - size) < 0:
            raise InputError(
                f"{path}, line {document.line}: this family of {size} instances takes the file "
                f"past its limit of {MOST_INSTANCES}; sweep fewer values"
            )
        targets, retired = tuple(family.targets), family.retired
        declared = [
            Declaration(model, {**family.fixed, **place.values}, targets, retired is True, place)
            for place in _places(path, document, family)
        ]
        if isinstance(retired, list):
            declared = [replace(found, retired=found.uid in retired) for found in declared]
        yield document, family, declared


def _listed(faults: Mapping[str, list[Place]]) -> Iterator[str]:
    for rule, (first, *others) in list(faults.items())[:_MOST_FAULTS]:
        yield f"{first}{f' and {len(others)} more' * bool(others)}: {rule}"
    if len(faults) > _MOST_FAULTS:
        yield f"and {counted(len(faults) - _MOST_FAULTS, 'other fault')}"


def _places(path: Path, document: Block, family: Family) -> Iterator[Place]:
    rows = document.get("rows") or [Block(document.line)]
    for number, row in enumerate(rows, start=1):
        for swept in product(*family.sweep.values()):
            values = {**row, **dict(zip(family.sweep, swept, strict=True))}
            yield Place(path, row.line, number if "rows" in document else None, values)


def _header(path: Path, document: Block) -> tuple[Family, type[Instance[Any]]]:
    """A family whose keys all exist and whose values have the right form."""

    def fault(block: Block, key: str, rule: object) -> InputError:
        return InputError(f"{path}, line {block.lines.get(key, block.line)}: {rule}")

    try:
        family = validated(Family, document)
    except InputError as error:
        named = (key for key in document if str(error).startswith((key, f"unknown key {key!r}")))
        raise fault(document, next(named, ""), error) from None
    key = "op"
    try:
        operation_named(family.op)
        key = "kernel"
        model = instance_model(family.op, family.kernel)
    except InputError as error:
        raise fault(document, key, error) from None

    fields = model.model_fields
    fixed, sweep = (document.get(part, Block(0)) for part in ("fixed", "sweep"))
    for block in (fixed, sweep, *document.get("rows", ())):
        for key, value in block.items():
            if key not in fields:
                raise fault(block, key, unknown(f"{family.kernel} field", key, fields))
            if block is sweep:
                listed = isinstance(value, list) and all(isinstance(v, Scalar) for v in value)
                if not listed or not value:
                    raise fault(block, key, f"sweep needs a list of values, as in {key}: [a, b]")
            elif not isinstance(value, Scalar):
                raise fault(block, key, f"{key} takes one value here; lists belong in sweep")
            elif key in sweep:
                raise fault(block, key, f"{key} is also swept; give it in one place")
    return family, model
