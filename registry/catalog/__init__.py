"""All declared instances: the shipped ones, and those of the user's own families.

An operation's shipped families are read when its instances are first asked for. The user's
families are validated in full, once, into an index.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, TypeAlias

from ckprof.registry.catalog.declarations import Declaration, collision, distinct, misfit
from ckprof.registry.catalog.extensions import declarations_of, own_models
from ckprof.registry.catalog.families import FamilyReader
from ckprof.registry.catalog.files import SHIPPED, own_files, shipped_reader, yaml_files
from ckprof.registry.catalog.index import Index
from ckprof.registry.catalog.operations import operation_named, operations
from ckprof.registry.catalog.type_strings import parse_type_string
from ckprof.registry.ck_tile.headers import is_asked_for
from ckprof.registry.ck_tile.instance import KERNEL as CK_TILE
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import ALL_DTYPES
from ckprof.registry.hardware.targets import TARGETS, Target, target_named
from ckprof.registry.model import entry_named
from ckprof.registry.reading import quoted, unknown

_MOST_NAMED = 8

Choices: TypeAlias = str | Iterable[str] | None
"""A filter that allows one value, any of several, or every value if it is None."""


class UnknownInstanceError(InputError):
    """No declared instance has this UID."""


class Catalog:
    """The declared instances. Those of one operation keep the order of their declaration."""

    def __init__(self, own: Index | None = None) -> None:
        self._own = own
        self.notes = own.notes if own else []
        self._offered: dict[object, list[Instance[Any]]] = {}

    def instances(
        self,
        op: Choices = None,
        arch: Choices | Target = None,
        dtype: Choices = None,
        layout: Choices = None,
        *,
        with_ck: bool = False,
    ) -> list[Instance[Any]]:
        """Return the instances that meet every condition and are not retired.

        CK Tile's own kernels take half a minute each to compile, so they come only `with_ck`.
        """
        targets = (arch,) if isinstance(arch, Target) else tuple(map(target_named, _listed(arch)))
        dtypes = tuple(entry_named(ALL_DTYPES, "dtype", name).name for name in _listed(dtype))
        layouts = _listed(layout)
        for word in layouts:
            if word not in self._layouts():
                raise InputError(unknown("layout", word, sorted(set(self._layouts()))))
        ops = [operation_named(name) for name in _listed(op)] or operations()
        return [
            instance
            for name in dict.fromkeys(each.name for each in ops)
            for instance in self._offer(name, targets, dtypes, layouts, with_ck)
        ]

    def _offer(
        self,
        op: str,
        targets: Sequence[Target],
        dtypes: Sequence[str],
        layouts: Sequence[str],
        with_ck: bool,
    ) -> list[Instance[Any]]:
        query = op, targets, dtypes, layouts, with_ck, own_models()
        if query not in self._offered:
            matching = (
                found
                for found in self._declarations(op, dtypes)
                if not found.retired
                and (with_ck or found.model.kernel != CK_TILE)
                and (not targets or any(map(found.suits, targets)))
                and (not dtypes or found.instance.dtype.name in dtypes)
                and (not layouts or _layout_of(found) in layouts)
            )
            self._offered[query] = [found.instance for found in distinct(matching)]
        return self._offered[query]

    def _declarations(self, op: str, dtypes: Sequence[str] = ()) -> Iterable[Declaration]:
        """Return the shipped ones, and those of the user's that have one of `dtypes`."""
        if not self._own:
            return (*shipped(op), *declarations_of(op))
        own = {found.uid: found for found in self._own.declarations(op, dtypes)}
        return (_by_uid(op) | own).values()

    def _layouts(self) -> Iterator[str]:
        declared = (found for each in operations() for found in self._declarations(each.name))
        return filter(None, map(_layout_of, declared))

    def declaration(self, instance: Instance[Any]) -> Declaration | None:
        mine = self._own.get(instance.uid) if self._own else None
        return mine or _by_uid(instance.op).get(instance.uid)

    def archs(self, instance: Instance[Any]) -> tuple[str, ...]:
        """Return the targets that an instance suits. An undeclared one suits all that it fits."""
        found = self.declaration(instance)
        return tuple(
            name
            for name, target in TARGETS.items()
            if (found.suits(target) if found else not misfit(instance, target))
        )

    def lookup(self, text: str) -> Instance[Any]:
        """Find an instance by its UID, by a prefix that only one UID has, or by a type string."""
        if "<" in text:
            return parse_type_string(text)
        prefix = text.strip().lower()
        uids = self._own.starting_with(prefix) if self._own and prefix else []
        ours = {}
        if prefix and prefix not in uids:
            known = (pair for each in operations() for pair in _by_uid(each.name).items())
            ours = {uid: found for uid, found in known if uid.startswith(prefix)}
        uids = list(dict.fromkeys((*ours, *uids)))
        if not uids:
            raise UnknownInstanceError(
                f"{quoted(text)} is no UID, UID prefix or type string; `ckprof list` shows them"
            )
        if len(uids) > 1:
            named = ", ".join(uids[:_MOST_NAMED] + ["..."] * (len(uids) > _MOST_NAMED))
            raise InputError(f"{len(uids)} UIDs start with {quoted(prefix)}: {named}")
        found = ours.get(uids[0]) or (self._own.get(uids[0]) if self._own else None)
        assert found
        return found.instance

    def candidates(
        self, op: str | None, target: Target, patterns: Sequence[str] = (), dtype: str | None = None
    ) -> list[Instance[Any]]:
        """Return the instances that should be asked whether they support a problem.

        A glob narrows the instances on offer. An instance that is named exactly is included
        whichever targets it is declared for, so that its refusal can say why it does not run.
        CK Tile's are on offer if the user has named their headers, or a glob has their name.
        """
        chosen = [] if patterns else self.instances(op, target, dtype, with_ck=is_asked_for())
        for pattern in patterns:
            with_ck = is_asked_for() or CK_TILE in pattern
            offered = self.instances(op, target, dtype, with_ck=with_ck)
            if not any(wildcard in pattern for wildcard in "*?["):
                chosen.append(self.lookup(pattern))
            elif matching := [each for each in offered if _matches(each, pattern)]:
                chosen += matching
            elif not any(_matches(each, pattern) for each in self.instances(with_ck=with_ck)):
                raise InputError(f"no UID or type string matches {quoted(pattern)}")
        return list({each.uid: each for each in chosen}.values())


def _listed(choices: Choices) -> tuple[str, ...]:
    return (choices,) if isinstance(choices, str) else tuple(choices or ())


def _layout_of(found: Declaration) -> str:
    return str(getattr(found.instance, "layout", ""))


def _matches(instance: Instance[Any], glob: str) -> bool:
    return fnmatchcase(instance.type_string, glob) or fnmatchcase(instance.uid, glob)


def catalog(paths: Iterable[Path | str] = ()) -> Catalog:
    """Return the shipped and installed families, with those of `paths` and `CKPROF_INSTANCES`."""
    if not (files := own_files(paths)):
        return _SHIPPED_ONLY
    return Catalog(Index(files, partial(_read_own, files)))


_SHIPPED_ONLY = Catalog()


def _read_own(files: Sequence[Path], notes: list[str]) -> Iterator[Declaration]:
    reader = FamilyReader(files)
    for mine in distinct(found for file in files for found in reader.check(file)):
        if known := _shipped_by_uid(mine.model.op).get(mine.uid):
            if known.instance != mine.instance:
                raise collision(known.uid, known.place, mine.place)
            notes.append(f"{mine.place} is the shipped instance {mine.uid}")
            targets = tuple(it for it in TARGETS.values() if known.suits(it) or mine.suits(it))
            mine = replace(known, targets=targets, retired=mine.retired)
        yield mine


@cache
def shipped(op: str | None = None) -> tuple[Declaration, ...]:
    if op is None:
        return tuple(found for each in operations() for found in shipped(each.name))
    files = yaml_files(SHIPPED / op)
    declared = tuple(found for file in files for found in shipped_reader().read(file))
    if strays := [found for found in declared if found.model.op != op]:
        raise InputError(f"{strays[0].place}: belongs in {SHIPPED / strays[0].model.op}")
    return declared


def _by_uid(op: str) -> dict[str, Declaration]:
    """The shipped instances, and those that calls of `ckprof.extend` have declared."""
    return _by_uid_with(op, own_models())


@lru_cache(maxsize=64)
def _by_uid_with(op: str, models: object) -> dict[str, Declaration]:
    return _shipped_by_uid(op) | {found.uid: found for found in declarations_of(op)}


@cache
def _shipped_by_uid(op: str) -> dict[str, Declaration]:
    return {found.uid: found for found in shipped(op)}
