"""The time that measuring a model may take, and the lines that show how far it has come."""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Self, TypeVar

SPENT = "the time budget was spent"
_SECONDS_PER_LINE = 2
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Effort:
    shows_progress: bool = True
    stop_at_s: float = inf

    def share(self, fraction: float) -> Self:
        """This share of the time that is left."""
        now_s = time.monotonic()
        return replace(self, stop_at_s=now_s + fraction * (self.stop_at_s - now_s))

    @property
    def is_spent(self) -> bool:
        return time.monotonic() >= self.stop_at_s

    def through(self, stage: str, items: Sequence[_Item]) -> Iterator[_Item]:
        shown_s = time.monotonic()
        for done, item in enumerate(items):
            if self.shows_progress and time.monotonic() > shown_s + _SECONDS_PER_LINE:
                print(f"ckprof: {stage}: {done} of {len(items)} done", file=sys.stderr)
                shown_s = time.monotonic()
            yield item
