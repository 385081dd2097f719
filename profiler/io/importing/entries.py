"""What the readers yield: one entry for each line, listed instance or point of a sweep."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from ckprof.profiler.io.importing.forms import Dialect
from ckprof.registry.reading import Scalar


class Status(StrEnum):
    IMPORTED = "imported"
    MERGED = "merged"
    NO_COUNTERPART = "no_counterpart"
    SKIPPED = "skipped"
    """CK itself does not build it, or the user does not want it."""
    INVALID = "invalid"


@dataclass(frozen=True)
class Entry:
    """One of CK's kernels. It has a dialect and values, or else a `refusal`."""

    text: str
    dialect: Dialect | None = None
    values: Mapping[str, Scalar] = field(default_factory=dict)
    refusal: tuple[Status, str] | None = None
    short_text: str | None = None
    """What CK's `GetTypeString()` prints for the kernel, if that is shorter than `text`."""
    path: Path | None = None
    line: int | None = None
    id: int | None = None
    """CK's own number for it."""
    swept: bool = False
    excluded: Mapping[str, str] = field(default_factory=dict)
    """Targets for which CK does not build it, and why."""
    count: int = 1
    """The number of points of a sweep that it stands for. Those that fail alike share one."""

    @property
    def place(self) -> str:
        if self.line is not None:
            return f"line {self.line}"
        return self.text if self.id is None else f"id {self.id}"
