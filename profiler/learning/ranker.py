"""A fitted ranker, and the files that hold it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, ValidationError

from ckprof.profiler.candidates import Candidate
from ckprof.profiler.learning.features import features_of, instance_features, problem_features
from ckprof.profiler.learning.forest import Forest, matrix
from ckprof.profiler.proposals import Proposer
from ckprof.registry.errors import InputError
from ckprof.registry.home import home
from ckprof.registry.instance import Instance
from ckprof.registry.model import Model, derived
from ckprof.registry.problem import Problem
from ckprof.registry.reading import explained, read_file
from ckprof.registry.targets import Target

SHIPPED_MODELS = Path(__file__).parent / "models"
_MOST_MIB = 16


class Ranker(Model):
    """Two forests. Building a candidate's program is what takes the time, so the scout, which
    needs none, says which instances are worth it. The critic then scores those.
    """

    format: Literal[1]
    device: str
    op: str
    problems: int
    """How many it was fitted to."""
    scout: Forest
    """Predicts an instance's standing from its fields and the problem's."""
    known: tuple[str, ...]
    """The UIDs that the scout has seen. All others are always built."""
    width: int | None = Field(ge=1)
    """How many of the scout's favourites are built, if not all."""
    critic: Forest
    """Predicts the logarithm of time over estimate, up to a constant for each problem."""

    @derived
    def _scout_rows(self) -> dict[str, Any]:
        """By UID, filled in as instances are met."""
        return dict.fromkeys(self.known)

    def propose(self, proposer: Proposer, instances: Sequence[Instance[Any]]) -> list[Candidate]:
        rows, names = self._scout_rows, self.scout.names
        known = [each for each in instances if each.uid in rows]
        if self.width is None or len(known) <= self.width:
            return proposer.propose(instances)
        for instance in known:
            if rows[instance.uid] is None:
                [rows[instance.uid]] = matrix([instance_features(instance)], names)
        shared = matrix([problem_features(proposer.problem, proposer.target)], names)
        standing = self.scout.predict(shared + np.array([rows[each.uid] for each in known]))
        favourites = (known[index] for index in np.argsort(-standing, kind="stable"))
        supported = islice(filter(proposer.supports, favourites), self.width)
        return proposer.propose([*supported, *(each for each in instances if each.uid not in rows)])

    def scores(
        self, problem: Problem, candidates: Sequence[Candidate], target: Target
    ) -> list[float]:
        """Each candidate's predicted speed, as a share of the best one's."""
        rows = features_of(problem_features(problem, target), candidates, target)
        factors = np.exp(self.critic.predict(matrix(rows, self.critic.names)).clip(-20, 20))
        times = factors * [candidate.estimate_us or 1 for candidate in candidates]
        return list((times.min() / times).tolist())

    def save(self, folder: Path) -> Path:
        path = folder / _file_name(self.device, self.op)
        folder.mkdir(parents=True, exist_ok=True)
        (partial := path.with_suffix(".partial")).write_text(self.model_dump_json() + "\n", "utf-8")
        return partial.replace(path)


def own_models() -> Path:
    return home() / "models"


def ranker_for(device: str, op: str) -> Ranker | None:
    """The one that `ckprof train` fitted, or else the shipped one. May raise `InputError`."""
    for folder in (own_models(), SHIPPED_MODELS):
        try:
            state = (path := folder / _file_name(device, op)).stat()
        except OSError:
            continue
        return _load(path, (state.st_ino, state.st_mtime_ns, state.st_size))
    return None


def _file_name(device: str, op: str) -> str:
    return "-".join(re.findall(r"\w+", f"{device} {op}".lower())) + ".json"


@lru_cache(maxsize=64)
def _load(path: Path, version: object) -> Ranker:
    try:
        return Ranker.model_validate_json(read_file(path, _MOST_MIB))
    except ValidationError as error:
        unread = not error.errors()[0]["loc"]
        cause = "it is damaged" if unread else explained(error, Ranker)
        raise InputError(f"cannot use the model {path}: {cause}; run `ckprof train`") from None
