"""A fitted ranker, and the files that hold it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, Field, ValidationError

from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.learning.features import (
    Features,
    features_of,
    instance_features,
    problem_features,
    rate_ratios,
)
from ckprof.profiler.select.learning.forest import Forest, matrix
from ckprof.profiler.select.proposals import Proposer
from ckprof.profiler.select.store.records import Hardware
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.problem import Array, Problem
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import Card, Target
from ckprof.registry.home import home
from ckprof.registry.model import Model
from ckprof.registry.reading import explained, read_file

SHIPPED_MODELS = Path(__file__).parent / "models"
FORMAT = 1
_MOST_MIB = 16


class NewerModelError(InputError):
    """A later release wrote the file, so it is neither used nor replaced."""


class Ranker(Model):
    """Two forests. Planning every instance is slow, so the scout first picks a shortlist from the
    instances' fields alone. The critic then scores the planned candidates of that shortlist.
    """

    model_config = ConfigDict(extra="allow")

    format: Literal[1]
    device: str
    card: Card | None = None
    """The rates of that device. Without them, the ranker serves no other card."""
    op: str
    problems: int
    """How many problems it was trained on."""
    scout: Forest
    """Predicts how good an instance is from its fields and those of the problem."""
    known: tuple[str, ...]
    """The UIDs that the scout has seen. All others are always planned."""
    width: int = Field(ge=1)
    """How many of the scout's favourites are planned."""
    critic: Forest
    """Predicts the logarithm of time over estimate."""

    def knows(self, instances: Sequence[Instance[Any]]) -> bool:
        """Whether it was trained on any of these. If not, the cost model is the safer choice."""
        return not {each.uid for each in instances}.isdisjoint(self.known)

    def propose(self, proposer: Proposer, instances: Sequence[Instance[Any]]) -> list[Candidate]:
        """The candidates of the scout's favourites, and of every instance that it has not seen."""
        seen, names = set(self.known), self.scout.names
        known = [each for each in instances if each.uid in seen]
        if len(known) <= self.width:
            return proposer.propose(instances)
        problem, target = proposer.problem, proposer.target
        shared = self._as_trained([problem_features(problem, target)], names, problem, target)
        standing = self.scout.predict(shared + matrix(list(map(instance_features, known)), names))
        favourites = (known[index] for index in np.argsort(-standing, kind="stable"))
        supported = islice(filter(proposer.supports, favourites), self.width)
        return proposer.propose([*supported, *(each for each in instances if each.uid not in seen)])

    def ranked(
        self, problem: Problem, candidates: Sequence[Candidate], target: Target
    ) -> list[tuple[Candidate, float]]:
        """The candidates, best first, each with its predicted speed as a share of the best."""
        if not candidates:
            return []
        rows = features_of(problem_features(problem, target), candidates, target)
        values = self._as_trained(rows, self.critic.names, problem, target)
        factors = np.exp(self.critic.predict(values).clip(-20, 20))
        times = factors * [candidate.estimate_us or 1 for candidate in candidates]
        scored = zip(candidates, (times.min() / times).tolist(), strict=True)
        return sorted(scored, key=lambda pair: -pair[1])

    def _as_trained(
        self, rows: Sequence[Features], names: Sequence[str], problem: Problem, target: Target
    ) -> Array:
        ratios = rate_ratios(self.card or target.card, target.card, problem.operand_type)
        scaled: Array = matrix(rows, names) * [ratios.get(name, 1) for name in names]
        return scaled

    def save(self, folder: Path) -> Path:
        path = folder / _file_name(self.device, self.op)
        try:
            ranker_in(folder, self.device, self.op)
        except InputError as error:
            if isinstance(error, NewerModelError):
                raise
        folder.mkdir(parents=True, exist_ok=True)
        (partial := path.with_suffix(".partial")).write_text(self.model_dump_json() + "\n", "utf-8")
        return partial.replace(path)


def own_models() -> Path:
    return home() / "models"


def ranker_for(hardware: Hardware, op: str) -> Ranker | None:
    """The ranker from `ckprof train`, or else the shipped one. May raise `InputError`.

    A card without a ranker takes that of another card with its architecture.
    """
    folders = own_models(), SHIPPED_MODELS
    rankers = chain(
        (ranker_in(folder, hardware.name, op) for folder in folders),
        (ranker_of_architecture(folder, hardware, op) for folder in folders),
    )
    return next(filter(None, rankers), None)


def ranker_of_architecture(folder: Path, hardware: Hardware, op: str) -> Ranker | None:
    """Of several cards' rankers, the one that has seen the most problems."""
    paths = () if hardware.emulated else sorted(folder.glob(f"*-{hardware.arch}-*-units-{op}.json"))
    rankers = (_ranker_at(path) for path in paths)
    portable = (ranker for ranker in rankers if ranker and ranker.card)
    return max(portable, key=lambda ranker: ranker.problems, default=None)


def ranker_in(folder: Path, device: str, op: str) -> Ranker | None:
    return _ranker_at(folder / _file_name(device, op))


def _ranker_at(path: Path) -> Ranker | None:
    try:
        state = path.stat()
    except OSError:
        return None
    return _load(path, (state.st_ino, state.st_mtime_ns, state.st_size))


def _file_name(device: str, op: str) -> str:
    return "-".join(re.findall(r"\w+", f"{device} {op}".lower())) + ".json"


@lru_cache(maxsize=64)
def _load(path: Path, version: object) -> Ranker:
    try:
        return Ranker.model_validate_json(read_file(path, _MOST_MIB))
    except ValidationError as error:
        found = {fault["loc"]: fault["input"] for fault in error.errors()}.get(("format",))
        if type(found) is int and found > FORMAT:
            raise NewerModelError(
                f"the model {path} has format {found}, and this ckprof knows only {FORMAT}; "
                "upgrade ckprof, or move the file away"
            ) from None
        unread = not error.errors()[0]["loc"]
        cause = "it is damaged" if unread else explained(error, Ranker)
        raise InputError(
            f"cannot use the model {path}: {cause}; run `ckprof train --force`"
        ) from None
