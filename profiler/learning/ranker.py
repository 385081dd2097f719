"""A fitted ranker: trees as plain data, which NumPy evaluates."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, ValidationError, model_validator

from ckprof.profiler.candidates import Candidate
from ckprof.profiler.learning.features import Features, features_of
from ckprof.registry.errors import InputError
from ckprof.registry.home import home
from ckprof.registry.model import Model, derived
from ckprof.registry.problem import Array, Problem
from ckprof.registry.reading import explained, read_file
from ckprof.registry.targets import Target

SHIPPED_MODELS = Path(__file__).parent / "models"
_MOST_MIB = 16


class Ranker(Model):
    """Predicts the logarithm of time over estimate, up to a constant for each problem.

    The nodes of all trees share the lists. Node `i` leads to `children[2 * i + 1]` if its feature
    exceeds its number, and else to `children[2 * i]`. A leaf leads to itself, and adds its number.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    format: Literal[1]
    device: str
    op: str
    problems: int
    """How many it was fitted to."""
    names: tuple[str, ...] = Field(min_length=1)
    depth: int = Field(ge=0, le=64)
    roots: tuple[int, ...] = Field(min_length=1)
    features: tuple[int, ...] = Field(min_length=1)
    numbers: tuple[float, ...]
    children: tuple[int, ...]

    @model_validator(mode="after")
    def _is_a_forest(self) -> Self:
        count, links = len(self.features), self.roots + self.children
        if not (
            2 * count == 2 * len(self.numbers) == len(self.children)
            and 0 <= min(links) <= max(links) < count
            and 0 <= min(self.features) <= max(self.features) < len(self.names)
        ):
            raise ValueError("its lists do not describe trees")
        return self

    @derived
    def _arrays(self) -> list[Array]:
        return [np.array(each) for each in (self.roots, self.features, self.numbers, self.children)]

    def predict(self, rows: Sequence[Features]) -> Array:
        roots, features, numbers, children = self._arrays
        values = matrix(rows, self.names)
        starts = np.arange(len(rows))[:, None] * len(self.names)
        nodes = np.tile(roots, (len(rows), 1))
        for _ in range(self.depth):
            above = values.take(starts + features.take(nodes)) > numbers.take(nodes)
            nodes = children.take(2 * nodes + above)
        return np.asarray(numbers.take(nodes).sum(axis=1))

    def scores(
        self, problem: Problem, candidates: Sequence[Candidate], target: Target
    ) -> list[float]:
        """Each candidate's predicted speed, as a share of the best one's."""
        factors = np.exp(self.predict(features_of(problem, candidates, target)).clip(-20, 20))
        times = factors * [candidate.estimate_us or 1 for candidate in candidates]
        return list((times.min() / times).tolist())

    def save(self, folder: Path) -> Path:
        path = folder / _file_name(self.device, self.op)
        folder.mkdir(parents=True, exist_ok=True)
        (partial := path.with_suffix(".partial")).write_text(self.model_dump_json() + "\n", "utf-8")
        return partial.replace(path)


def matrix(rows: Sequence[Features], names: Sequence[str]) -> Array:
    zeros = [0] * len(names)
    return np.array([list(map(row.get, names, zeros)) for row in rows], float)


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
