"""The file that `search` writes and `measure` reads: one line of JSON for each layer."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock

from ckprof.registry.errors import InputError
from ckprof.registry.home import home
from ckprof.registry.targets import Target


@dataclass(frozen=True)
class Winner:
    layer: str
    type_string: str
    split_k: int
    time_us: float
    card: str
    rank_correlation: float | None
    """Spearman's, of estimate against time, over the layer's timed candidates."""
    search_key: str | None
    """A hash of the problem, the card and all candidates' compile keys. None after a failure."""


class Winners:
    """A file other than the target's committed one starts out as a copy of that."""

    def __init__(self, target: Target, path: Path | None) -> None:
        self._committed = Path(__file__).parent / "winners" / f"{target.name}.jsonl"
        self.path = path or self._committed

    def read(self) -> dict[str, Winner]:
        path = self.path if self.path.exists() else self._committed
        lines = path.read_text().split("\n") if path.exists() else []
        try:
            winners = [Winner(**json.loads(line)) for line in lines if line.strip()]
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is not a file of winners: {error}") from None
        return {winner.layer: winner for winner in winners}

    def add(self, winner: Winner) -> None:
        """Shards on one machine may share the file, and a kill never leaves half of one."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(home() / "winners.lock"):
            winners = {**self.read(), winner.layer: winner}
            partial = self.path.with_suffix(".partial")
            partial.write_text(
                "".join(json.dumps(asdict(winners[key])) + "\n" for key in sorted(winners))
            )
            partial.replace(self.path)
