"""Decides, for each call of a swapped module, whether our kernels or PyTorch's serve it."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ckprof.profiler.select.nearby import distance
from ckprof.profiler.torch.models.calls import CALLS, Function, Outline, outline_of
from ckprof.profiler.torch.operators.eager import (
    MOST_SIGNATURES,
    Args,
    Kwargs,
    prepared,
    signature_of,
)
from ckprof.profiler.torch.operators.interception import is_plain
from ckprof.profiler.torch.operators.kernels import device_of, is_loaded
from ckprof.profiler.torch.operators.registration import JOINT_DIRECTIONS, Call, Served
from ckprof.profiler.torch.operators.settings import needs_gradient
from ckprof.registry.errors import InputError, UnsupportedError, refuse_unless


class Route(NamedTuple):
    """A call that `swap` has seen. Calls of its kind with the nearest sizes follow it."""

    outline: Outline
    won: frozenset[str] = frozenset()
    """The directions that our kernels serve."""


Prepared = tuple[int | None, Callable[[Args], Tensor] | None]
"""The index of a call's route, and the function that serves it. Either may be lacking."""


class Router:
    """The routes of one module. It never compiles or checks: without a loaded kernel, a call is
    left to PyTorch, and counts as a miss.
    """

    def __init__(
        self, routes: Sequence[Route], known: dict[Hashable, Prepared] | None = None
    ) -> None:
        """Routers with equal routes may share `known`, which has an entry for each signature."""
        self.routes = tuple(routes)
        self._hits, self._misses = [0] * len(routes), [0] * len(routes)
        self._known = {} if known is None else known

    def __reduce__(self) -> tuple[object, ...]:
        """A copy of a model has the same routes, and counts its own calls."""
        return Router, (self.routes,)

    def counts(self, outline: Outline | None) -> tuple[int, int]:
        """The hits and the misses of a route."""
        for route, hits, misses in zip(self.routes, self._hits, self._misses, strict=True):
            if route.outline == outline:
                return hits, misses
        return 0, 0

    def serve(self, function: Function, args: Args, kwargs: Kwargs) -> Tensor | None:
        """The result of a call of one of `CALLS`, or None if PyTorch must compute it."""
        if torch.compiler.is_compiling():
            return self._compiled(function, args, kwargs)
        if (key := signature_of(function, args, kwargs)) is None:
            self.decline(function, args, kwargs)
            return None
        index, run = self._known.get(key) or self._learn(key, function, args, kwargs)
        if index is None:
            return None
        if run is not None:
            try:
                result = run((*args, *kwargs.values()) if kwargs else args)
            except UnsupportedError:  # This is forward-mode differentiation.
                pass
            else:
                self._hits[index] += 1
                return result
        self._misses[index] += 1
        return None

    def decline(self, function: Function, args: Args, kwargs: Kwargs) -> None:
        """Count a call that PyTorch must compute as a miss."""
        if (index := self._nearest(function, args, kwargs)) is not None:
            self._misses[index] += 1

    def _nearest(self, function: Function, args: Args, kwargs: Kwargs) -> int | None:
        """The index of the call's route, unless that leaves every direction to PyTorch."""
        if any(isinstance(it, Tensor) and it.is_nested for it in (*args, *kwargs.values())):
            return None
        kind, sizes = outline_of(function, args, kwargs)
        alike = (each for each in self.routes if each.outline.kind[0] == kind[0])
        route = min(
            alike,
            key=lambda it: (it.outline.kind != kind, distance(it.outline.sizes, sizes)),
            default=None,
        )
        return self.routes.index(route) if route and route.won else None

    def _learn(self, key: Hashable, function: Function, args: Args, kwargs: Kwargs) -> Prepared:
        if len(self._known) >= MOST_SIGNATURES:
            self._known.clear()
        index, run = self._nearest(function, args, kwargs), None
        # PyTorch knows more arguments than we do, and has its own message for a wrong one.
        with suppress(InputError, UnsupportedError, TypeError):
            if index is not None:
                served_of = partial(_loaded, self.routes[index].won)
                run = prepared(CALLS[function], args, kwargs, served_of, "loaded")
        self._known[key] = index, run
        return index, run

    def _compiled(self, function: Function, args: Args, kwargs: Kwargs) -> Tensor | None:
        """Sizes are compared only where routes differ, since a graph then holds for those alone."""
        if not all(is_plain(it) for it in (*args, *kwargs.values()) if isinstance(it, Tensor)):
            return None
        kind, sizes = outline_of(function, args, kwargs)
        routes = [each for each in self.routes if each.outline.kind == kind]
        if any(each.won != routes[0].won for each in routes):
            routes = [each for each in routes if each.outline.sizes == sizes]
        if not (routes and (won := routes[0].won)):
            return None
        call = CALLS[function](*args, **kwargs)
        is_joint = call.directions == JOINT_DIRECTIONS
        # PyTorch 2.11 cannot trace an index that is a bool.
        if is_joint and JOINT_DIRECTIONS[int(needs_gradient(*call.tensors))] not in won:
            return None
        served = tuple([it in won for it in call.directions])
        return call.operator(served, "nearby")(*call.tensors)


def _loaded(won: frozenset[str], call: Call) -> Served:
    """The directions that have won, and have their kernels."""
    device = device_of(call.tensors[0].device)
    ours = {
        step.direction
        for step in call.steps()
        if step.direction in won and all(is_loaded(it, device) for it in step.problems)
    }
    refuse_unless(bool(ours), "no direction has a kernel")
    return tuple(it in ours for it in call.directions)
