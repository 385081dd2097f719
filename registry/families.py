"""Families: the YAML documents that declare instances."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from pydantic import Field

from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.families_yaml import Block, read_documents
from ckprof.registry.instance import Instance
from ckprof.registry.model import Model
from ckprof.registry.operation import operation_named
from ckprof.registry.reading import Scalar, counted, quoted, spelling, unknown, validated
from ckprof.registry.targets import Target, TargetField
from ckprof.registry.type_strings import instance_model

MOST_INSTANCES = 20_000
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
    """An instance, and what its family says about it."""

    instance: Instance[Any]
    uid: str
    targets: tuple[Target, ...]
    retired: bool
    place: Place


def misfit(instance: Instance[Any], target: Target) -> str | None:
    """Why no problem could run on `target`, or None if some can."""
    try:
        instance.require_target(target)
    except UnsupportedError as error:
        return str(error)
    return None


def read_families(path: Path, *, check_targets: bool = True) -> list[Declaration]:
    """Every declaration of a file, or one error that lists the rows at fault."""
    declarations: list[Declaration] = []
    faults: dict[str, list[Place]] = {}
    room = MOST_INSTANCES
    for document in read_documents(path):
        family, model = _header(path, document)
        size = len(family.rows) * prod(map(len, family.sweep.values()))
        if (room := room - size) < 0:
            raise InputError(
                f"{path}, line {document.line}: this family of {size} instances takes the file "
                f"past its limit of {MOST_INSTANCES}; sweep fewer values"
            )
        listed = family.retired if isinstance(family.retired, list) else []
        for place in _places(path, document, family):
            try:
                instance = validated(model, {**family.fixed, **place.values})
                uid = instance.uid
                retired = family.retired is True or uid in listed
                for target in family.targets if check_targets and not retired else ():
                    if reason := misfit(instance, target):
                        raise InputError(reason if target.name in reason else f"{target}: {reason}")
            except InputError as error:
                faults.setdefault(str(error), []).append(place)
            else:
                declarations.append(
                    Declaration(instance, uid, tuple(family.targets), retired, place)
                )
        if not faults and (strays := set(listed) - {found.uid for found in declarations[-size:]}):
            raise InputError(
                f"{path}, line {document.lines.get('retired', document.line)}: retired lists "
                f"{quoted(min(strays))}, which is not the UID of an instance of this family"
            )
    if faults:
        raise InputError("\n".join(_listed(faults)))
    if not declarations:
        raise InputError(f"{path} declares no instance")
    return declarations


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

    fixed, sweep = (document.get(part, Block(0)) for part in ("fixed", "sweep"))
    for block in (fixed, sweep, *document.get("rows", ())):
        for key, value in block.items():
            if key not in model.model_fields:
                raise fault(block, key, unknown(f"{family.kernel} field", key, model.model_fields))
            if block is sweep:
                listed = isinstance(value, list) and all(isinstance(v, Scalar) for v in value)
                if not listed or not value:
                    raise fault(block, key, f"sweep needs a list of values, as in {key}: [a, b]")
            elif not isinstance(value, Scalar):
                raise fault(block, key, f"{key} takes one value here; lists belong in sweep")
            elif key in sweep:
                raise fault(block, key, f"{key} is also swept; give it in one place")
    return family, model
