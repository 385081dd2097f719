"""Families: the YAML documents that declare instances, and the lists of rows that they share."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import Field

from ckprof.registry.catalog.declarations import Declaration, Place, misfit
from ckprof.registry.catalog.families_yaml import Block, read_documents
from ckprof.registry.catalog.needs import Needs
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.catalog.type_strings import instance_model
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import TARGETS, Target, TargetField
from ckprof.registry.model import Model
from ckprof.registry.reading import Scalar, counted, quoted, unknown, validated

MOST_INSTANCES = 200_000
"""The limit for one file. A shared row counts each time that a family uses it."""
_MOST_FAULTS = 10


class Family(Model):
    """Instances of one kernel: each row, crossed with each combination of the swept values."""

    op: str = Field(description="The operation.")
    kernel: str = Field(description="Which of its kernels; this decides the fields.")
    needs: Needs | None = Field(
        default=None,
        description="What a target must have. Each instance is offered on those that it fits.",
    )
    targets: list[TargetField] = Field(
        default=[], min_length=1, description="Targets by name. Every instance must fit each one."
    )
    fixed: dict[str, Any] = Field(
        default={}, description="Values of every instance whose row does not give another."
    )
    sweep: dict[str, Any] = Field(default={}, description="Lists of values to cross.")
    rows: list[dict[str, Any] | str] = Field(
        default=[{}],
        min_length=1,
        description="Values that belong together. A name stands for all rows of that row list.",
    )
    retired: bool | list[str] = Field(
        default=False,
        description="true, or the UIDs, for instances that are no longer offered but keep a name.",
    )

    def optional_targets(self) -> tuple[Target, ...]:
        """Return the targets that meet its needs, and the successors of those that it names."""
        # A family that names one of a target's successors has chosen among them itself.
        bases = {each.name for each in self.targets} - {each.base for each in self.targets}
        return tuple(
            each
            for each in TARGETS.values()
            if each.base in bases or (self.needs and self.needs.met_by(each))
        )


class RowLists(Model):
    """Lists of rows that families use by name."""

    row_lists: dict[str, Annotated[list[dict[str, Any]], Field(min_length=1)]] = Field(
        description="Each name, with its rows."
    )


class _RowList(NamedTuple):
    path: Path
    line: int
    rows: list[Block]


class FamilyReader:
    """Reads files of families, each of them once.

    A family finds a row list in its own file, or else in one of the files `together`. It can name
    no file, so YAML never leads ckprof to a file that the user did not give.
    """

    def __init__(self, together: Iterable[Path] = ()) -> None:
        self._together = tuple(together)
        self._contents = cache(_contents)

    def read(self, path: Path) -> list[Declaration]:
        """Return a file's declarations unchecked. An instance is validated when it is used."""
        return [found for _, declared in self._families(path) for found in declared]

    def check(self, path: Path) -> list[Declaration]:
        """Return a file's declarations, or raise one error that lists the rows at fault."""
        declarations: list[Declaration] = []
        faults: dict[str, list[Place]] = {}
        for document, declared in self._families(path):
            for found in declared:
                if fault := _fault_of(found):
                    faults.setdefault(fault, []).append(found.place)
            declarations += declared
            retired = document.get("retired")
            listed = set(retired) if isinstance(retired, list) and not faults else set()
            if listed and (strays := listed - {found.uid for found in declared}):
                rule = f"retired lists {quoted(min(strays))}, which is not the UID of an instance"
                raise _error(path, document, "retired", f"{rule} of this family")
        if faults:
            raise InputError("\n".join(_fault_lines(faults)))
        if not any(self._contents(path)):
            raise InputError(f"{path} declares no instance")
        return declarations

    def _families(self, path: Path) -> Iterator[tuple[Block, list[Declaration]]]:
        room = MOST_INSTANCES
        for document in self._contents(path)[0]:
            family, model = _header(path, document)
            lists = self._lists_used_by(path, document)
            rows = sum(len(lists[row].rows) if isinstance(row, str) else 1 for row in family.rows)
            size = rows * prod(map(len, family.sweep.values()))
            if (room := room - size) < 0:
                raise InputError(
                    f"{path}, line {document.line}: this family of {size} instances takes the file "
                    f"past its limit of {MOST_INSTANCES}; sweep fewer values"
                )
            targets = tuple(family.targets), family.optional_targets()
            declared = [
                Declaration(model, {**family.fixed, **place.values}, *targets, False, place)
                for place in _places(path, document, model, lists)
            ]
            for found in declared if family.retired else ():
                found.retired = isinstance(family.retired, bool) or found.uid in family.retired
            yield document, declared

    def _lists_used_by(self, path: Path, document: Block) -> dict[str, _RowList]:
        own, used = self._contents(path)[1], {}
        for index, name in enumerate(document.get("rows", ())):
            if not isinstance(name, str):
                continue
            found = [own[name]] if name in own else self._shared_lists.get(name, [])
            where = f"{path}, line {document['rows'].lines[index]}"
            if not found:
                names = [*own, *self._shared_lists]
                rule = unknown("row list", name, names) if names else f"no row list {quoted(name)}"
                raise InputError(
                    f"{where}: {rule}\n  Write a row as {{field: value}}. Define a list under "
                    "row_lists, in this file or in another that you give to ckprof."
                )
            if len(found) > 1:
                places = " and ".join(f"{each.path}, line {each.line}" for each in found[:2])
                raise InputError(f"{where}: two row lists are named {quoted(name)}: {places}")
            used[name] = found[0]
        return used

    @cached_property
    def _shared_lists(self) -> dict[str, list[_RowList]]:
        named: dict[str, list[_RowList]] = {}
        for path in self._together:
            for name, found in self._contents(path)[1].items():
                named.setdefault(name, []).append(found)
        return named


def _contents(path: Path) -> tuple[list[Block], dict[str, _RowList]]:
    """Return the documents of a file that are families, and its row lists by name."""
    families, lists = [], dict[str, _RowList]()
    for document in read_documents(path):
        if "row_lists" not in document:
            families.append(document)
            continue
        if others := [key for key in document if key != "row_lists"]:
            rule = (
                f"row_lists needs a document of its own; put --- between it and {quoted(others[0])}"
            )
            raise _error(path, document, "row_lists", rule)
        named = document["row_lists"]
        _validated(RowLists, path, document)
        for name, rows in named.items():
            if name in lists:
                rule = f"the row list {quoted(name)} is already defined on line {lists[name].line}"
                raise _error(path, named, name, rule)
            lists[name] = _RowList(path, named.lines.get(name, named.line), rows)
    return families, lists


def _error(path: Path, block: Block, key: str, rule: object) -> InputError:
    return InputError(f"{path}, line {block.lines.get(key, block.line)}: {rule}")


_Document = TypeVar("_Document", Family, RowLists)


def _validated(model: type[_Document], path: Path, document: Block) -> _Document:
    try:
        return validated(model, document)
    except InputError as error:
        named = (key for key in document if str(error).startswith((key, f"unknown key '{key}")))
        raise _error(path, document, next(named, ""), error) from None


def _header(path: Path, document: Block) -> tuple[Family, type[Instance[Any]]]:
    """Check everything but the rows, and return the family and the model of its instances."""
    family = _validated(Family, path, document)
    if not (family.targets or family.needs):
        rule = "missing needs or targets; write, for example, needs: {vendor: amd}"
        raise _error(path, document, "", rule)
    if family.needs and not any(map(family.needs.met_by, TARGETS.values())):
        raise _error(path, document, "needs", "no target meets these needs")
    key = "op"
    try:
        operation_named(family.op)
        key = "kernel"
        model = instance_model(family.op, family.kernel)
    except InputError as error:
        raise _error(path, document, key, error) from None
    for part in ("fixed", "sweep"):
        _check_values(path, document.get(part, Block(0)), model, document.get("sweep", {}))
    return family, model


def _check_values(path: Path, block: Block, model: type[Instance[Any]], sweep: Block) -> None:
    """Check that a row, `fixed` or `sweep` names only fields, with values of the right form."""
    fields = model.model_fields
    for key, value in block.items():
        if key not in fields:
            raise _error(path, block, key, unknown(f"{model.kernel} field", key, fields))
        if block is sweep:
            if not (
                value and isinstance(value, list) and all(isinstance(v, Scalar) for v in value)
            ):
                raise _error(path, block, key, f"sweep needs a list of values, as in {key}: [a, b]")
        elif not isinstance(value, Scalar):
            raise _error(path, block, key, f"{key} takes one value here; lists belong in sweep")
        elif key in sweep:
            raise _error(path, block, key, f"{key} is also swept; give it in one place")


def _places(
    path: Path, document: Block, model: type[Instance[Any]], lists: Mapping[str, _RowList]
) -> Iterator[Place]:
    sweep = document.get("sweep", Block(0))
    swept = [dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]
    if "rows" not in document:
        yield from (Place(path, document.line, None, values) for values in swept)
    for index, item in enumerate(document.get("rows", ())):
        if not isinstance(item, str):
            _check_values(path, item, model, sweep)
            yield from (Place(path, item.line, index + 1, item | values) for values in swept)
            continue
        shared, line = lists[item], document["rows"].lines[index]
        for number, row in enumerate(shared.rows, start=1):
            try:
                _check_values(shared.path, row, model, sweep)
            except InputError as error:
                where = f"{path}, line {line}, row {number} of {quoted(item)}"
                raise InputError(f"{where} at {error}") from None
            origin = f"{quoted(item)} at {shared.path}, line {row.line}"
            yield from (Place(path, line, number, row | values, origin) for values in swept)


def _fault_of(found: Declaration) -> str | None:
    """Return what is wrong with an instance, or why it does not fit where its family wants it."""
    try:
        instance = validated(found.model, found.values)
    except InputError as error:
        return str(error)

    def refusal(target: Target) -> str | None:
        reason = misfit(instance, target)
        return reason and (reason if target.name in reason else f"{target}: {reason}")

    if found.retired:
        return None
    if found.targets:
        return next(filter(None, map(refusal, found.targets)), None)
    if all(map(refusal, found.optional_targets)):
        return f"fits no target that meets the family's needs; {refusal(found.optional_targets[0])}"
    return None


def _fault_lines(faults: Mapping[str, list[Place]]) -> Iterator[str]:
    for rule, (first, *others) in list(faults.items())[:_MOST_FAULTS]:
        yield f"{first}{f' and {len(others)} more' * bool(others)}: {rule}"
    if len(faults) > _MOST_FAULTS:
        yield f"and {counted(len(faults) - _MOST_FAULTS, 'other fault')}"
