"""All declared instances: the shipped ones, and those of the user's own families.

Nothing is read before it is asked for. A shipped file is read only for its own operation, and a
shipped instance is validated only when it is used; `ckprof check` and the tests validate them all.
The user's families are validated in full, once, into an index.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ckprof.registry.catalog import extensions
from ckprof.registry.catalog.families import (
    Declaration,
    Place,
    misfit,
    read_families,
    skim_families,
)
from ckprof.registry.catalog.operations import operation_named, operations
from ckprof.registry.catalog.type_strings import parse_type_string
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.package import PACKAGE
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.dtypes import ALL_DTYPES
from ckprof.registry.hardware.targets import TARGETS, Target, target_named
from ckprof.registry.model import entry_named
from ckprof.registry.reading import quoted, unknown

if TYPE_CHECKING:
    from ckprof.registry.catalog.index import Index

SHIPPED = (PACKAGE / "instances").resolve()
VARIABLE = "CKPROF_INSTANCES"
_MOST_NAMED = 8
HINTS = Path(__file__).with_name("hints.txt")
_HINT_DIGITS = 8

Choices: TypeAlias = str | Iterable[str] | None
"""One value, any of several, or any at all."""


class UnknownInstanceError(InputError):
    """No declared instance has this UID."""


class Catalog:
    """Instances by operation, each operation's in the order of their declaration."""

    def __init__(self, own: "Index | None" = None) -> None:
        self._own = own
        self.notes = own.notes if own else []
        self._offered: dict[object, list[Instance[Any]]] = {}

    def instances(
        self,
        op: Choices = None,
        arch: Choices | Target = None,
        dtype: Choices = None,
        layout: Choices = None,
    ) -> list[Instance[Any]]:
        """Those on offer that meet every condition. The retired ones are not on offer."""
        targets = (arch,) if isinstance(arch, Target) else tuple(map(target_named, _listed(arch)))
        dtypes = tuple(entry_named(ALL_DTYPES, "dtype", name).name for name in _listed(dtype))
        layouts = _listed(layout)
        for word in layouts:
            if word not in (declared := self._layouts()):
                raise InputError(unknown("layout", word, declared))
        ops = [operation_named(name) for name in _listed(op)] or operations()
        return [
            instance
            for name in dict.fromkeys(each.name for each in ops)
            for instance in self._offer(name, targets, dtypes, layouts)
        ]

    def _offer(
        self, op: str, targets: Sequence[Target], dtypes: Sequence[str], layouts: Sequence[str]
    ) -> list[Instance[Any]]:
        query = op, targets, dtypes, layouts
        if query not in self._offered:
            matching = (
                found
                for found in self._declarations(op, dtypes)
                if not found.retired
                and (not layouts or found.word("layout") in layouts)
                and (not targets or any(_suits(found, target) for target in targets))
            )
            self._offered[query] = [found.instance for found in distinct(matching)]
        return self._offered[query]

    def _declarations(self, op: str, dtypes: Sequence[str] = ()) -> Iterable[Declaration]:
        ours = [found for found in shipped(op) if not dtypes or found.word("dtype") in dtypes]
        if not self._own:
            return ours
        return {found.uid: found for found in (*ours, *self._own.declarations(op, dtypes))}.values()

    def _layouts(self) -> list[str]:
        declared = (found for each in operations() for found in self._declarations(each.name))
        return sorted(filter(None, {found.word("layout") for found in declared}))

    def declaration(self, instance: Instance[Any]) -> Declaration | None:
        mine = self._own.get(instance.uid) if self._own else None
        return mine or _shipped_as(instance.op, instance.uid)

    def archs(self, instance: Instance[Any]) -> tuple[str, ...]:
        """The targets that it suits. An undeclared instance suits all on which it fits."""
        found = self.declaration(instance)
        return tuple(
            name
            for name, target in TARGETS.items()
            if (_suits(found, target) if found else not misfit(instance, target))
        )

    def lookup(self, text: str) -> Instance[Any]:
        """By UID, by a prefix that only one UID has, or by type string."""
        if "<" in text:
            return parse_type_string(text)
        prefix = text.strip().lower()
        uids = self._own.starting_with(prefix) if self._own and prefix else []
        ours = _hinted(prefix)
        if prefix and not (ours or prefix in uids):
            written = (pair for each in operations() for pair in _by_written_uid(each.name).items())
            ours = {uid: found for uid, found in written if uid.startswith(prefix)}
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
        """The instances worth asking whether they support a problem.

        A glob narrows those on offer. One that is named outright is asked whatever it is declared
        for, so that its refusal says why.
        """
        offered = self.instances(op, target, dtype)
        chosen = [] if patterns else offered
        for pattern in patterns:
            if not any(wildcard in pattern for wildcard in "*?["):
                chosen.append(self.lookup(pattern))
            elif matching := [each for each in offered if _matches(each, pattern)]:
                chosen += matching
            elif not any(_matches(each, pattern) for each in self.instances()):
                raise InputError(f"no UID or type string matches {quoted(pattern)}")
        return list({each.uid: each for each in chosen}.values())


def _listed(choices: Choices) -> tuple[str, ...]:
    return (choices,) if isinstance(choices, str) else tuple(choices or ())


def _matches(instance: Instance[Any], glob: str) -> bool:
    return fnmatchcase(instance.type_string, glob) or fnmatchcase(instance.uid, glob)


def catalog(paths: Iterable[Path | str] = ()) -> Catalog:
    """The shipped families, with those under `paths` and `CKPROF_INSTANCES`, and installed ones."""
    if not (files := own_files(paths)):
        return _SHIPPED_ONLY
    from ckprof.registry.catalog.index import Index

    return Catalog(Index(files, partial(_read_own, files)))


_SHIPPED_ONLY = Catalog()


def _read_own(files: Sequence[Path], notes: list[str]) -> Iterator[Declaration]:
    for mine in distinct(found for file in files for found in read_families(file)):
        if known := _shipped_as(mine.model.op, mine.uid):
            if known.instance != mine.instance:
                raise _collision(known.uid, known.place, mine.place)
            notes.append(f"{mine.place} is the shipped instance {mine.uid}")
            targets = tuple(it for it in TARGETS.values() if _suits(known, it) or _suits(mine, it))
            mine = replace(known, targets=targets, retired=mine.retired)
        yield mine


def own_files(paths: Iterable[Path | str] = ()) -> list[Path]:
    """The user's family files. A file counts once, however many names lead to it."""
    inherited = filter(None, os.environ.get(VARIABLE, "").split(os.pathsep))
    named = (*extensions.installed(), *inherited, *paths)
    files = {file.resolve(): file for path in named for file in family_files(path)}
    return [file for real, file in files.items() if not real.is_relative_to(SHIPPED)]


def family_files(path: Path | str) -> list[Path]:
    """A file itself, or the YAML files anywhere in a folder.

    A Python file defines kernels. It is run, and stands for its folder.
    """
    path = Path(path)
    if path.suffix == ".py":
        path = extensions.load(path)
    if not os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises on a name that is too long.)
        return [path]
    if not (files := list(_yaml_files(path))):
        raise InputError(f"{path} holds no .yaml or .yml file")
    return files


def _yaml_files(folder: Path) -> Iterator[Path]:
    for file in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        if file.suffix.lower() in (".yaml", ".yml") and not hidden:
            yield file


@cache
def shipped(op: str | None = None) -> tuple[Declaration, ...]:
    if op is None:
        return tuple(found for each in operations() for found in shipped(each.name))
    names = {op, *operation_named(op).aliases}
    files = (file for file, words in _shipped_words().items() if words & names)
    return tuple(found for file in files for found in _skimmed(file) if found.model.op == op)


@cache
def _shipped_words() -> dict[Path, set[str]]:
    """A file that never spells an operation's name cannot declare any of its instances."""
    return {file: set(re.findall(r"\w+", file.read_text("utf-8"))) for file in _yaml_files(SHIPPED)}


_skimmed = cache(skim_families)


@cache
def _by_written_uid(op: str) -> dict[str, Declaration]:
    """A test holds that every shipped value is written as type strings spell it."""
    return {found.written_uid: found for found in shipped(op)}


def _shipped_as(op: str, uid: str) -> Declaration | None:
    return _hinted(uid).get(uid) or _by_written_uid(op).get(uid)


def _hinted(prefix: str) -> dict[str, Declaration]:
    """Shipped declarations, from only the files that the hints name. A stale hint finds nothing."""
    files = _hints().get(prefix[:_HINT_DIGITS], ())
    declared = (found for file in files for found in _by_hint(file).get(prefix[:_HINT_DIGITS], ()))
    return {found.written_uid: found for found in declared if found.written_uid.startswith(prefix)}


@cache
def _hints() -> dict[str, set[str]]:
    files = defaultdict(set)
    for file, *hints in map(str.split, HINTS.read_text("utf-8").splitlines()):
        for hint in hints:
            files[hint].add(file)
    return files


@cache
def _by_hint(file: str) -> dict[str, list[Declaration]]:
    declared = defaultdict(list)
    for found in _skimmed(SHIPPED / file) if (SHIPPED / file).is_file() else ():
        declared[found.written_uid[:_HINT_DIGITS]].append(found)
    return declared


def hints_text() -> str:
    """What `HINTS` should hold: each shipped file, with the first digits of its UIDs."""
    names = (file.relative_to(SHIPPED).as_posix() for file in _yaml_files(SHIPPED))
    return "".join(f"{name} {' '.join(_by_hint(name))}\n" for name in names)


def _suits(found: Declaration, target: Target) -> bool:
    listed = [known.name for known in found.targets]
    if target.name in listed:
        return True
    # A family that names one of a base's successors has chosen among them itself.
    inherits = target.base in listed and all(known.base != target.base for known in found.targets)
    return inherits and not misfit(found.instance, target)


def distinct(declarations: Iterable[Declaration]) -> Iterator[Declaration]:
    """The same declarations, or an error at the first UID that comes twice."""
    places: dict[str, Place] = {}
    for found in declarations:
        if found.uid in places:
            raise _collision(found.uid, places[found.uid], found.place)
        places[found.uid] = found.place
        yield found


def _collision(uid: str, first: Place, second: Place) -> InputError:
    return InputError(
        f"two declarations have the UID {uid}:\n  {first}\n  {second}\n"
        "Change a field of one, or keep one and list the targets of both in its family."
    )
