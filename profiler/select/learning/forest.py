"""Regression trees as plain data, which NumPy evaluates."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from ckprof.profiler.select.learning.features import Features
from ckprof.registry.core.problem import Array
from ckprof.registry.model import Model, derived

_SIDES = ("left_child", "right_child")


class Forest(Model):
    """The nodes of all trees share the lists. Node `i` leads to `children[2 * i + 1]` if its
    feature exceeds its number, and else to `children[2 * i]`. A leaf leads to itself, and adds its
    number to the prediction.
    """

    model_config = ConfigDict(allow_inf_nan=False)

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

    @classmethod
    def of_lightgbm(cls, dump: dict[str, Any], names: Sequence[str]) -> Self:
        """Convert LightGBM's dump, keeping only the feature names that the trees use."""
        roots = [tree["tree_structure"] for tree in dump["tree_info"]]
        nodes, depths = zip(*(pair for root in roots for pair in _nodes(root, 0)), strict=True)
        place = {id(node): index for index, node in enumerate(nodes)}
        used = sorted({node.get("split_feature", 0) for node in nodes})
        numbers = (node.get("threshold", node.get("leaf_value")) for node in nodes)
        return cls(
            names=tuple(names[index] for index in used),
            depth=max(depths),
            roots=tuple(place[id(root)] for root in roots),
            features=tuple(used.index(node.get("split_feature", 0)) for node in nodes),
            numbers=tuple(float(f"{number:.6g}") for number in numbers),
            children=tuple(place[id(node.get(side, node))] for node in nodes for side in _SIDES),
        )

    @derived
    def _arrays(self) -> list[Array]:
        return [np.array(it) for it in (self.roots, self.features, self.numbers, self.children)]

    def predict(self, values: Array) -> Array:
        """One prediction for each row of `matrix(rows, self.names)`."""
        roots, features, numbers, children = self._arrays
        starts = np.arange(len(values))[:, None] * len(self.names)
        nodes = roots[None]
        for _ in range(self.depth):
            above = values.take(starts + features.take(nodes)) > numbers.take(nodes)
            nodes = children.take(2 * nodes + above)
        return np.broadcast_to(numbers.take(nodes).sum(axis=1), len(values))


def matrix(rows: Sequence[Features], names: Sequence[str]) -> Array:
    zeros = [0] * len(names)
    return np.array([list(map(row.get, names, zeros)) for row in rows], float)


def _nodes(node: dict[str, Any], depth: int) -> Iterator[tuple[dict[str, Any], int]]:
    yield node, depth
    for side in _SIDES if "split_feature" in node else ():
        yield from _nodes(node[side], depth + 1)
