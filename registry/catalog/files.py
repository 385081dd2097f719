"""Finds the files of families: the shipped ones, and those that the user names."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from ckprof.registry.catalog import extensions
from ckprof.registry.catalog.families import FamilyReader
from ckprof.registry.core.package import PACKAGE
from ckprof.registry.errors import InputError

SHIPPED = (PACKAGE / "instances").resolve()
"""It has one folder for each operation, under that operation's name, and the folder `row_lists`."""
VARIABLE = "CKPROF_INSTANCES"


@cache
def shipped_reader() -> FamilyReader:
    """Only shipped families see the shipped row lists, so those lists may change freely."""
    return FamilyReader(yaml_files(SHIPPED / "row_lists"))


def is_shipped(file: Path) -> bool:
    return file.resolve().is_relative_to(SHIPPED)


def own_files(paths: Iterable[Path | str] = ()) -> list[Path]:
    """Return the user's family files. A file counts once, however many names lead to it."""
    inherited = filter(None, os.environ.get(VARIABLE, "").split(os.pathsep))
    named = (*extensions.installed(), *inherited, *paths)
    files = {file.resolve(): file for path in named for file in family_files(path)}
    return [file for file in files.values() if not is_shipped(file)]


def family_files(path: Path | str) -> list[Path]:
    """Return a file itself, or the YAML files anywhere in a folder.

    A Python file defines kernels. It is run, and then stands for its folder if it needs families.
    """
    path = Path(path)
    if path.suffix == ".py":
        if not (folder := extensions.load(path)):
            return []
        path = folder
    if not os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises on a name that is too long.)
        return [path]
    if not (files := yaml_files(path)):
        raise InputError(f"{path} holds no .yaml or .yml file")
    return files


def yaml_files(folder: Path) -> list[Path]:
    return [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in (".yaml", ".yml")
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]
