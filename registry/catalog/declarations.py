"""A declared instance: its values, the targets that it is offered on, and where it is written."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, Self

from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.hardware.targets import Target
from ckprof.registry.reading import Scalar, spelling, validated


class Place(NamedTuple):
    """Where one instance is declared."""

    path: Path
    line: int
    row: int | None
    values: Mapping[str, Scalar]
    """The values of the row and the sweep, which tell the instance from the rest of its family."""
    origin: str = ""
    """For a row of a shared list: the list's name, and the row's own file and line."""

    def __str__(self) -> str:
        values = ", ".join(f"{name}={spelling(value)}" for name, value in self.values.items())
        row = f", row {self.row}" if self.row else ""
        origin = f" of {self.origin}" if self.origin else ""
        return f"{self.path}, line {self.line}{row}{origin}" + (f" ({values})" if values else "")


class Site(NamedTuple):
    """A call in a user's module that declares an operation or a kernel."""

    place: Place
    frame: FrameType

    @classmethod
    def of_caller(cls) -> Self:
        """The site that called the function which calls this one."""
        caller = inspect.stack(0)[2]
        return cls(Place(Path(caller.filename).resolve(), caller.lineno, None, {}), caller.frame)

    def repeats(self, earlier: "Site") -> bool:
        """Whether this is a later run of the same module or function, or of a notebook's cell."""
        names = {site.frame.f_code.co_qualname for site in (self, earlier)}
        is_same_code = self.place.path == earlier.place.path or not earlier.place.path.is_file()
        return is_same_code and len(names) == 1 and self.frame is not earlier.frame


@dataclass
class Declaration:
    """An instance, and what its family says about it. It is validated when it is first needed."""

    model: type[Instance[Any]]
    values: Mapping[str, Scalar]
    targets: tuple[Target, ...]
    """The targets that the family names. The instance must fit each of them."""
    optional_targets: tuple[Target, ...]
    """Further targets, on which it is offered only if it fits."""
    retired: bool
    place: Place

    @cached_property
    def instance(self) -> Instance[Any]:
        try:
            return validated(self.model, self.values)
        except InputError as error:
            raise InputError(f"{self.place}: {error}") from None

    @property
    def uid(self) -> str:
        return self.instance.uid

    def suits(self, target: Target) -> bool:
        # A device's target differs from the table's in its card, so only the names are compared.
        if any(target.name == each.name for each in self.targets):
            return True
        is_optional = any(target.name == each.name for each in self.optional_targets)
        return is_optional and not misfit(self.instance, target)


def misfit(instance: Instance[Any], target: Target) -> str | None:
    """Return the reason why no problem could run on `target`, or None if some can."""
    try:
        instance.require_target(target)
    except UnsupportedError as error:
        return str(error)
    return None


def distinct(declarations: Iterable[Declaration]) -> Iterator[Declaration]:
    """Yield the same declarations, but raise an error at the first UID that comes twice."""
    places: dict[str, Place] = {}
    for found in declarations:
        if found.uid in places:
            raise collision(found.uid, places[found.uid], found.place)
        places[found.uid] = found.place
        yield found


def collision(uid: str, first: Place, second: Place) -> InputError:
    return InputError(
        f"two declarations have the UID {uid}:\n  {first}\n  {second}\n"
        "Change a field of one, or keep one and let its family cover the targets of both."
    )
