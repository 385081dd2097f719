"""The `-key=value` flags of CK Tile's example programs."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from ckprof.profiler.io.formats.base import integer
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, unknown

HELP = "-?"
Meaning = TypeVar("Meaning")
_FLAG = re.compile(r"-(\w+)=(.+)")
_TRUTHS = {"0": False, "1": True, "false": False, "true": True}


class Flag(NamedTuple):
    default: str
    meaning: str


def usage_of(known: Mapping[str, Flag]) -> str:
    return "\n".join(f"{f'-{key}={it.default}':24}{it.meaning}" for key, it in known.items())


class Flags:
    """As in CK, the last value of a repeated flag counts, and a trailing comma is ignored."""

    def __init__(self, words: Sequence[str], known: Mapping[str, Flag]) -> None:
        self._known = known
        self._given: dict[str, str] = {}
        for word in words:
            if not (found := _FLAG.fullmatch(word)):
                raise InputError(
                    f"expected -key=value, found {quoted(word)}; {HELP} lists the keys"
                )
            if found[1] not in known:
                raise InputError(unknown("flag", f"-{found[1]}", (f"-{key}" for key in known)))
            self._given[found[1]] = found[2].removesuffix(",")

    def __contains__(self, key: str) -> bool:
        return key in self._given

    def __getitem__(self, key: str) -> str:
        return self._given.get(key, self._known[key].default)

    def number(self, key: str) -> int:
        return integer(f"-{key}", self[key])

    def numbers(self, key: str) -> tuple[int, ...]:
        """Read a list of integers. The value -1 stands for the default, and gives an empty list."""
        words = self[key].split(",") if self[key] != "-1" else ()
        return tuple(integer(f"-{key}", word) for word in words)

    def choice(self, key: str, meanings: Mapping[str, Meaning]) -> Meaning:
        if (word := self[key].lower()) not in meanings:
            raise InputError(f"-{key} is {quoted(self[key])}; choose from {', '.join(meanings)}")
        return meanings[word]

    def truth(self, key: str) -> bool:
        return self.choice(key, _TRUTHS)
