"""What `search` writes and `measure` reads."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Winner:
    layer: str
    type_string: str
    split_k: int
    time_us: float
    card: str
    search_key: str | None
    """A hash of the problem, the card and all candidates' compile keys. None after a failure."""
