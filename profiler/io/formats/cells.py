"""Reads the values in a row or a line that another tool wrote. Errors name the key."""

from collections.abc import Mapping
from math import isfinite
from typing import TypeVar

from ckprof.profiler.io.formats.base import NotBuiltError, integer
from ckprof.profiler.io.formats.rows import whole_number, with_decimal_point
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, real

Meaning = TypeVar("Meaning")
_TRUTHS = {"0": False, "1": True, "false": False, "true": True}


def time_of(word: str) -> float | None:
    """Tools write 0, -1, inf or nothing where they have no time."""
    value = real(with_decimal_point(word))
    return value if isinstance(value, float) and isfinite(value) and value > 0 else None


class Cells(dict[str, str]):
    """An empty cell counts as a missing one."""

    def word(self, key: str, default: str | None = None) -> str:
        if not (word := self.get(key) or default):
            raise InputError(f"{key} is missing")
        return word

    def number(self, key: str, default: int | None = None) -> int:
        if default is not None and not self.get(key):
            return default
        return integer(key, whole_number(self.word(key)))

    def real(self, key: str, default: float) -> float:
        value = real(with_decimal_point(word := self.word(key, str(default))))
        if not isinstance(value, float):
            raise InputError(f"{key} is {quoted(word)}, but must be a number")
        return value

    def choice(
        self, key: str, meanings: Mapping[str, Meaning], default: str | None = None
    ) -> Meaning:
        if (word := whole_number(self.word(key, default)).lower()) not in meanings:
            raise InputError(f"{key} is {quoted(word)}; choose from {', '.join(meanings)}")
        return meanings[word]

    def truth(self, key: str) -> bool:
        return self.choice(key, _TRUTHS, "0")

    def is_set(self, key: str) -> bool:
        """Whether a key holds anything but one of the words for off."""
        return whole_number(self.get(key, "")).lower() not in ("", "0", "false", "none")

    def refuse_set(self, tool: str, *keys: str) -> None:
        """Each of these keys asks for something that ckprof lacks, unless it is off."""
        if lacking := next(filter(self.is_set, keys), None):
            raise NotBuiltError(f"{tool}'s {lacking}")
