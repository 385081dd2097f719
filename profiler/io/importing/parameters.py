"""What CK says about one kernel, and what becomes of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError, refuse_unless
from ckprof.registry.hardware.dtypes import DTYPES, DType
from ckprof.registry.reading import Scalar, quoted, spelling, unknown

Meaning = TypeVar("Meaning")
_MOST_SIZE = 9999


@dataclass(frozen=True)
class Counterpart:
    """The instance that stands for one of CK's on one target."""

    instance: Instance[Any]
    lost: tuple[str, ...]
    stated: frozenset[str]
    """The fields that CK's text decides. Any instance that agrees in these matches the text."""
    adapted: bool = False
    """True if the target forced a change, in which case another target may match better."""


class Parameters:
    """CK's parameters of one kernel, which a translation reads by name.

    A parameter that is never read is reported as lost, so none can vanish silently.
    """

    def __init__(self, values: Mapping[str, Scalar]) -> None:
        self.types: Mapping[str, DType] = DTYPES
        """The data types that the operation has."""
        self._values = values
        self._unread = dict(values)
        self._lost: list[str] = []

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def take(self, name: str, default: Scalar | None = None) -> Scalar:
        self._unread.pop(name, None)
        if (value := self._values.get(name, default)) is None:
            raise InputError(f"missing {name}")
        return value

    def size(self, name: str, default: int | None = None) -> int:
        value = self.take(name, default)
        if type(value) is not int or not 1 <= value <= _MOST_SIZE:
            raise InputError(f"{name} is {quoted(value)}, but must be from 1 to {_MOST_SIZE}")
        return value

    def flag(self, name: str) -> bool:
        if (value := self.take(name, False)) not in (0, 1):
            raise InputError(f"{name} is {quoted(value)}, but must be true or false")
        return bool(value)

    def word(
        self, name: str, meanings: Mapping[str, Meaning], default: str | None = None
    ) -> Meaning:
        """CK spells one value `Filter1x1Pad0` here and `filter1x1_pad0` there."""
        word = spelling(self.take(name, default))
        for known, meaning in meanings.items():
            if _folded(known) == _folded(word):
                return meaning
        raise InputError(unknown(name, word, meanings))

    def dtype(self) -> DType:
        name = str(self.take("dtype"))
        if (name, self.take("compute_type", name)) == ("fp32", "tf32"):
            return DTYPES["tf32"]
        self.need("compute_type", name)
        refuse_unless(name in self.types, f"there is no data type {quoted(name)}")
        return self.types[name]

    def need(self, name: str, value: Scalar) -> None:
        """Refuse any other value, since the kernel would then compute something else."""
        found = self.take(name, value)
        refuse_unless(found == value, f"{name} is {quoted(found)}; only {value} can be imported")

    def ignore(self, *names: str) -> None:
        """Mark parameters as read that make no difference to ckprof's kernel."""
        for name in names:
            self._unread.pop(name, None)

    def lose(self, what: str, *names: str) -> None:
        """Record a loss. With `names`, record it only if CK gives one of those parameters."""
        if not names or any(name in self for name in names):
            self._lost.append(what)
        self.ignore(*names)

    @property
    def lost(self) -> tuple[str, ...]:
        unread = (
            f"{name}={spelling(value)} has no counterpart" for name, value in self._unread.items()
        )
        return tuple(dict.fromkeys((*self._lost, *unread)))


def _folded(word: str) -> str:
    return word.replace("_", "").lower()
