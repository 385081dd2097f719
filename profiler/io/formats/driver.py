"""What the drivers of MIOpenDriver share: the form of their flags."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from ckprof.profiler.io.formats.base import integer
from ckprof.profiler.io.formats.listing import Found
from ckprof.registry.core.discovery import discover
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted, unknown


def steering(**letters: str) -> dict[str, tuple[str, str]]:
    """Declare flags that only steer the driver, and never change the problem."""
    return {name: (letter, "") for name, letter in letters.items()}


def typed(stem: str) -> dict[str, str]:
    """A driver's usual names, with the data type of each."""
    return {stem: "fp32", f"{stem}fp16": "fp16", f"{stem}bfp16": "bf16"}


COMMON_FLAGS = steering(iter="i", verify="V", time="t", wall="w", use_hip_graph="J")


@dataclass(frozen=True)
class Driver:
    """One driver, such as `conv`, which has a name for each data type."""

    dtypes: Mapping[str, str]
    """The data type of each of its names, as in `{"conv": "fp32", "convfp16": "fp16"}`."""
    flags: Mapping[str, tuple[str, str]]
    """Every long name, with its letter and its default. Any other flag is an error."""
    read: Callable[["DriverFlags"], Iterable[Found]]

    @cached_property
    def spellings(self) -> dict[str, str]:
        letters = {f"-{letter}": name for name, (letter, _) in self.flags.items() if letter}
        return {f"--{name}": name for name in self.flags} | letters


@cache
def drivers() -> dict[str, Driver]:
    found = discover("ckprof.profiler.io.formats.drivers", "DRIVERS")
    return {name: driver for driver in found for name in driver.dtypes}


class DriverFlags:
    """The flags of one command. The last repeat wins, as in the driver."""

    def __init__(self, name: str, words: Sequence[str], *, is_logged: bool) -> None:
        self._driver = driver = drivers()[name]
        self.name, self.dtype = name, driver.dtypes[name]
        self.is_logged = is_logged
        """Whether MIOpen's logger wrote the command."""
        self.given: dict[str, str] = {}
        for index in range(0, len(words), 2):
            flag, *value = words[index : index + 2]
            if flag not in driver.spellings:
                message = unknown("MIOpenDriver flag", flag, driver.spellings)
                raise InputError(message.split("; choose")[0])
            if not value or value[0] in driver.spellings:
                raise InputError(f"{flag} needs a value")
            self.given[driver.spellings[flag]] = value[0]

    def __getitem__(self, name: str) -> str:
        return self.given.get(name, self._driver.flags[name][1])

    def is_default(self, name: str) -> bool:
        return self[name] == self._driver.flags[name][1]

    def label(self, name: str) -> str:
        letter = self._driver.flags[name][0]
        return f"-{letter} (--{name})" if letter else f"--{name}"

    def number(self, name: str, least: int = 1, most: int | None = None) -> int:
        value = integer(self.label(name), self[name])
        if value < least or (most is not None and value > most):
            limits = f"at least {least}" if most is None else f"from {least} to {most}"
            raise InputError(f"{self.label(name)} is {value}, but must be {limits}")
        return value

    def per_axis(self, stem: str, axes: int, least: int = 1) -> tuple[int, ...]:
        """Read `stem_d`, `stem_h` and `stem_w`. Real 2D lines may have an impossible depth."""
        return tuple(self.number(f"{stem}_{letter}", least) for letter in "dhw"[-axes:])

    def word(self, name: str, choices: Iterable[str]) -> str:
        if (value := self[name]) not in choices:
            listed = ", ".join(filter(None, choices))
            raise InputError(f"{self.label(name)} is {quoted(value)}; choose from {listed}")
        return value
