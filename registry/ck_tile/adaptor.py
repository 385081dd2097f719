"""An adaptor holds all that depends on the release of CK: how its types and calls are spelt."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from string import Template
from typing import NamedTuple

from pydantic import ValidationError

from ckprof.registry.core.package import PACKAGE
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.model import Model
from ckprof.registry.reading import Scalar, explained, read_file, spelling

VARIABLE = "CKPROF_CK_ADAPTOR"
SHIPPED = PACKAGE / "kernels" / "ck_glue" / "adaptors"
_MOST_MIB = 1
_MOST_LEVELS = 4


class Spelling(Model):
    """The C++ of one operation, with `$name` in the place of each parameter or part."""

    includes: tuple[str, ...]
    flags: tuple[str, ...] = ()
    type: str
    """Declares `Kernel` and `blocks_per_cu`."""
    arguments: str
    """The type of the kernel's one argument."""
    launch: str
    """Host code that reads the problem from `given`, and calls `launch` or `refuse`."""


class Contents(Model):
    """An adaptor's file."""

    release: str
    probe: dict[str, tuple[str, ...]]
    """Words that each of these headers must contain."""
    words: dict[str, dict[str, str]] = {}  # noqa: RUF012 (pydantic copies it)
    """For some parameters, the C++ that each value stands for."""
    parts: dict[str, str] = {}  # noqa: RUF012
    operations: dict[str, Spelling]


class Adaptor(NamedTuple):
    path: Path
    contents: Contents

    def spelling_of(self, op: str) -> Spelling:
        if op not in self.contents.operations:
            raise UnsupportedError(f"is not among the operations of the adaptor {self.path}")
        return self.contents.operations[op]

    def filled(self, text: str, parameters: Mapping[str, Scalar]) -> str:
        """Replace each `$name` with its parameter or its part, which may hold further names."""
        words = self.contents.words
        values = {
            name: words.get(name, {}).get(spelling(value), spelling(value))
            for name, value in parameters.items()
        }
        for _ in range(_MOST_LEVELS):
            try:
                text = Template(text).substitute(self.contents.parts, **values)
            except KeyError as name:
                raise InputError(f"{self.path}: {name} is neither a parameter nor a part") from None
            except ValueError:
                raise InputError(f"{self.path}: a name must follow each $") from None
            if "$" not in text:
                return text
        raise InputError(f"{self.path}: parts may nest at most {_MOST_LEVELS - 1} deep")

    def mismatch(self, include: Path) -> str | None:
        """Why the headers are of another release, or None if they pass the probe."""
        for header, words in self.contents.probe.items():
            if not (include / header).is_file():
                return f"{header} is missing"
            text = read_file(include / header, _MOST_MIB)
            if missing := next((word for word in words if word not in text), None):
                return f"{header} has no {missing}"
        return None


def adaptors() -> tuple[Adaptor, ...]:
    """The user's adaptor if there is one, and then the shipped ones from the newest."""
    own = os.environ.get(VARIABLE)
    return (*([_read(Path(own).absolute())] if own else []), *_shipped())


def adaptor_for(include: Path) -> Adaptor:
    """The first adaptor whose probe the headers pass, or `UnsupportedError`."""
    return _probed(include, tuple(each.path for each in adaptors()))


@cache
def _probed(include: Path, paths: tuple[Path, ...]) -> Adaptor:
    mismatches = []
    for adaptor in map(_read, paths):
        if not (mismatch := adaptor.mismatch(include)):
            return adaptor
        mismatches.append(f"that of {adaptor.contents.release} ({mismatch})")
    raise UnsupportedError(
        f"needs a release of CK Tile that it has an adaptor for, but the one in {include} is not "
        f"{' or '.join(mismatches)}. Use such a release, or adapt a copy of {paths[-1]} and name "
        f"it with {VARIABLE}"
    )


@cache
def _shipped() -> tuple[Adaptor, ...]:
    return tuple(map(_read, sorted(SHIPPED.glob("*.yaml"), reverse=True)))


@cache
def _read(path: Path) -> Adaptor:
    import yaml

    try:
        # This loader leaves every value a string, so that `1x1` and `true` stay as they are.
        written = yaml.load(read_file(path, _MOST_MIB), yaml.BaseLoader)
        return Adaptor(path, Contents.model_validate(written))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {error}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {explained(error, Contents)}") from None
