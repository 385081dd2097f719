"""All declared instances: the shipped ones, and those of the user's own families."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import ckprof
from ckprof.registry.errors import InputError
from ckprof.registry.families import Declaration, misfit, read_families
from ckprof.registry.instance import Instance
from ckprof.registry.operation import operation_named
from ckprof.registry.reading import quoted
from ckprof.registry.targets import TARGETS, Target, target_named
from ckprof.registry.type_strings import parse_type_string

SHIPPED = (Path(ckprof.__file__).parent / "instances").resolve()
VARIABLE = "CKPROF_INSTANCES"
_MOST_NAMED = 8


class Catalog:
    """Instances by UID, in the order of their declaration."""

    def __init__(self, shipped: Iterable[Declaration], own: Iterable[Declaration] = ()) -> None:
        self.declarations = _by_uid(shipped)
        self.notes: list[str] = []
        for uid, mine in _by_uid(own).items():
            if known := self.declarations.get(uid):
                if known.instance != mine.instance:
                    raise _collision(known, mine)
                self.notes.append(f"{mine.place} is the shipped instance {uid}")
                targets = tuple(dict.fromkeys((*known.targets, *mine.targets)))
                mine = replace(known, targets=targets, retired=mine.retired)
            self.declarations[uid] = mine

    def instances(
        self, op: str | None = None, arch: str | Target | None = None
    ) -> list[Instance[Any]]:
        """Those on offer, which leaves out the retired ones."""
        name = None if op is None else operation_named(op).name
        target = target_named(arch) if isinstance(arch, str) else arch
        return [
            found.instance
            for found in self.declarations.values()
            if not found.retired
            and name in (None, found.instance.op)
            and (target is None or _suits(found, target))
        ]

    def archs(self, instance: Instance[Any]) -> tuple[str, ...]:
        """The targets that it suits. An undeclared instance suits all on which it fits."""
        found = self.declarations.get(instance.uid)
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
        uids = [uid for uid in self.declarations if prefix and uid.startswith(prefix)]
        if not uids:
            raise InputError(
                f"{quoted(text)} is no UID, UID prefix or type string; `ckprof list` shows them"
            )
        if len(uids) > 1:
            named = ", ".join(uids[:_MOST_NAMED] + ["..."] * (len(uids) > _MOST_NAMED))
            raise InputError(f"{len(uids)} UIDs start with {quoted(prefix)}: {named}")
        return self.declarations[uids[0]].instance

    def candidates(
        self, op: str | None, target: Target, patterns: Sequence[str] = (), dtype: str | None = None
    ) -> list[Instance[Any]]:
        """The instances worth asking whether they support a problem.

        A glob narrows those on offer. One that is named outright is asked whatever it is declared
        for, so that its refusal says why.
        """
        offered = [each for each in self.instances(op, target) if dtype in (None, each.dtype.name)]
        chosen = [] if patterns else offered
        for pattern in patterns:
            if not any(wildcard in pattern for wildcard in "*?["):
                chosen.append(self.lookup(pattern))
            elif any(_matches(each, pattern) for each in self.instances()):
                chosen += [each for each in offered if _matches(each, pattern)]
            else:
                raise InputError(f"no UID or type string matches {quoted(pattern)}")
        return list(dict.fromkeys(chosen))


def _matches(instance: Instance[Any], glob: str) -> bool:
    return fnmatchcase(instance.type_string, glob) or fnmatchcase(instance.uid, glob)


def catalog(paths: Iterable[Path | str] = ()) -> Catalog:
    """The shipped families, with those under `paths` and under `CKPROF_INSTANCES`."""
    own = (found for path in own_files(paths) for found in read_families(path))
    return Catalog(shipped(), own)


def own_files(paths: Iterable[Path | str] = ()) -> list[Path]:
    """The user's family files. A file counts once, however many names lead to it."""
    inherited = filter(None, os.environ.get(VARIABLE, "").split(os.pathsep))
    files = {file.resolve(): file for path in (*inherited, *paths) for file in family_files(path)}
    return [file for real, file in files.items() if not real.is_relative_to(SHIPPED)]


def family_files(path: Path | str) -> list[Path]:
    """A file itself, or the YAML files anywhere in a folder."""
    path = Path(path)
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
def shipped() -> tuple[Declaration, ...]:
    # Fitting each to its targets would slow every start. `ckprof check` and the tests do that.
    files = _yaml_files(SHIPPED)
    return tuple(found for file in files for found in read_families(file, check_targets=False))


def _suits(found: Declaration, target: Target) -> bool:
    listed = [known.name for known in found.targets]
    return target.name in listed or (target.base in listed and not misfit(found.instance, target))


def _by_uid(declarations: Iterable[Declaration]) -> dict[str, Declaration]:
    table: dict[str, Declaration] = {}
    for found in declarations:
        if found.uid in table:
            raise _collision(table[found.uid], found)
        table[found.uid] = found
    return table


def _collision(first: Declaration, second: Declaration) -> InputError:
    return InputError(
        f"two declarations have the UID {first.uid}:\n  {first.place}\n  {second.place}\n"
        "Change a field of one, or keep one and list the targets of both in its family."
    )
