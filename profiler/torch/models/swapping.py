"""Puts our kernels into a model where they make its step faster, and takes them out again."""

import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from math import inf
from typing import NamedTuple, Self

from torch.nn import Module

from ckprof.profiler.torch.models import wall_clock
from ckprof.profiler.torch.models.calls import Outline
from ckprof.profiler.torch.models.deciding import Decision, decide, key_of
from ckprof.profiler.torch.models.effort import Effort
from ckprof.profiler.torch.models.forwards import install, installed, router_of, uninstall
from ckprof.profiler.torch.models.routing import Prepared, Route, Router
from ckprof.profiler.torch.models.steps import ModelStep
from ckprof.profiler.torch.models.tracing import TracedCall, trace
from ckprof.profiler.torch.operators.kernels import device_of, forget_kernels, load
from ckprof.profiler.torch.operators.registration import JOINT_DIRECTIONS
from ckprof.registry.errors import InputError, UnsupportedError

_SHARE_OF_RACES = 0.8
_COLUMNS = ("Layer", "Direction", "Calls", "Ours us", "PyTorch us", "Hits", "Misses", "Served by")


class Site(NamedTuple):
    """A module's calls of one kind and size. They are kept or left out together."""

    module: Module
    outline: Outline | None


@dataclass
class Swap:
    """What `swap` did. As a context manager, it is undone at the end."""

    decisions: list[Decision]
    step_ms: float | None = None
    """The whole step with the best choice of our kernels, even if none was kept."""
    torch_step_ms: float | None = None
    _sites: list[Site] = field(default_factory=list, repr=False)
    _routers: Mapping[Module, Router] = field(default_factory=dict, repr=False)

    @property
    def hits(self) -> Counter[str]:
        """For each layer, the calls that our kernels have served since."""
        return self._by_layer(0)

    @property
    def misses(self) -> Counter[str]:
        """The same for calls that were swapped, but that PyTorch had to serve."""
        return self._by_layer(1)

    def _by_layer(self, column: int) -> Counter[str]:
        found: Counter[str] = Counter()
        layers = {site: it.layer for site, it in zip(self._sites, self.decisions, strict=True)}
        for site, layer in layers.items():
            found[layer] += self._counts(site)[column]
        return +found

    def _counts(self, site: Site) -> tuple[int, int]:
        router = self._routers.get(site.module)
        return router.counts(site.outline) if router else (0, 0)

    def undo(self) -> None:
        for module, router in self._routers.items():
            if router_of(module) is router:
                uninstall(module)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()

    def __str__(self) -> str:
        rows = [list(_COLUMNS)]
        for (each, site), count in Counter(zip(self.decisions, self._sites, strict=True)).items():
            times = (f"{it:.1f}" if it else "" for it in (each.time_us, each.torch_us))
            counts = (str(it) * each.swapped for it in self._counts(site))
            ours = " ".join(each.uids) + f" with {each.activation}" * bool(each.activation)
            server = ours if each.swapped else f"PyTorch: {each.reason}"
            rows.append([each.layer, each.direction, str(count), *times, *counts, server])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formats = [side + str(width) for side, width in zip("<<>>>>><", widths, strict=True)]
        lines = ["  ".join(map(format, row, formats)).rstrip() for row in rows]
        swapped = sum(each.swapped for each in self.decisions)
        if self.step_ms and self.torch_step_ms:
            times_ms = f"{self.torch_step_ms:.4g} ms in PyTorch, and {self.step_ms:.4g} ms swapped"
            lines.append(
                f"The step takes {times_ms}" + ", so the model is as it was" * (not swapped)
            )
        return "\n".join([*lines, f"{swapped} of {len(self.decisions)} swapped"])


class Settings(NamedTuple):
    """The arguments of `ckprof.torch.swap`."""

    layers: Iterable[str] | None
    top: int
    min_gain_us: float | None
    wall_clock: bool
    budget_s: float | None
    progress: bool

    def validate(self) -> None:
        if not isinstance(self.top, int) or self.top < 0:
            raise InputError(f"top must be 0 or more; found {self.top!r}")
        for name, value in (("min_gain_us", self.min_gain_us), ("budget_s", self.budget_s)):
            if value is not None and not (isinstance(value, int | float) and value >= 0):
                raise InputError(f"{name} must be 0 or more, or None; found {value!r}")


def swap(step: ModelStep, settings: Settings) -> Swap:
    settings.validate()
    budget_s = inf if settings.budget_s is None else settings.budget_s
    effort = Effort(settings.progress, time.monotonic() + budget_s)
    for name, module in step.model.named_modules():
        if router_of(module):
            raise InputError(f"{name or 'the model'} is swapped already; undo that first")
    calls = trace(step)
    choice = _Choice(calls, settings, effort.share(_SHARE_OF_RACES))
    _keep_what_runs(step, choice)
    times_ms: list[float | None] = [None, None]
    if choice.won and settings.wall_clock and settings.min_gain_us is not None:
        routers_for = cache(choice.routers)

        def seconds(sites: frozenset[Site]) -> float:
            with installed(routers_for(sites)):
                return step.seconds()

        sites, *times_s = wall_clock.kept(choice.offers(), seconds, effort)
        times_ms = [1e3 * each for each in times_s]
        choice.keep(sites, "the whole step is no faster with it")
    _load_later_problems(calls, choice.won, effort)
    routers = choice.routers(frozenset(choice.won))
    for module, router in routers.items():
        install(module, router)
    return Swap(choice.decisions, times_ms[0], times_ms[1], choice.sites, routers)


class _Choice:
    """The decisions so far, each with its site."""

    def __init__(self, calls: Sequence[TracedCall], settings: Settings, effort: Effort) -> None:
        self._calls, chosen = calls, _chosen(calls, settings.layers)
        labelled = [(call.layer, step) for call in chosen for step in call.steps]
        verdicts = decide(labelled, settings.top, settings.min_gain_us, effort)
        forget_kernels()
        self.decisions: list[Decision] = []
        self.sites: list[Site] = []
        for call in chosen:
            found = [replace(verdicts[key_of(it)], direction=it.direction) for it in call.steps]
            for each in found or [Decision(reason=call.reason)]:
                self.decisions.append(replace(each, layer=call.layer, activation=call.activation))
                self.sites.append(_site_of(call))

    @property
    def won(self) -> dict[Site, dict[str, float]]:
        """For each site that is still swapped, the gain in each of its directions."""
        found: dict[Site, dict[str, float]] = defaultdict(dict)
        for site, each in zip(self.sites, self.decisions, strict=True):
            if each.swapped:
                found[site][each.direction] = each.gain_us
        return dict(found)

    def keep(self, sites: frozenset[Site], reason: str) -> None:
        for index, (site, each) in enumerate(zip(self.sites, self.decisions, strict=True)):
            if each.swapped and site not in sites:
                self.decisions[index] = replace(each, swapped=False, reason=reason)

    def offers(self) -> dict[Site, wall_clock.Offer]:
        groups = {
            _site_of(it): (it.outline.kind[0], it.activation) for it in self._calls if it.outline
        }
        return {
            site: wall_clock.Offer(groups[site], sum(gains.values()))
            for site, gains in self.won.items()
        }

    def routers(self, sites: frozenset[Site]) -> dict[Module, Router]:
        """A module's mode also sees the calls of its children, which get routes to PyTorch."""
        won = {site: frozenset(gains) for site, gains in self.won.items() if site in sites}
        routes: dict[Module, dict[Outline, frozenset[str]]] = {it.module: {} for it in won}
        for call in self._calls:
            for module in call.modules:
                if module in routes and call.outline:
                    directions = won.get(Site(module, call.outline), frozenset())
                    # What wins together with its backward pass also serves without it.
                    if JOINT_DIRECTIONS[1] in directions:
                        directions = frozenset(JOINT_DIRECTIONS)
                    routes[module][call.outline] = directions
        for call in self._calls:
            if call.activation and _site_of(call) in won:
                routes[call.modules[-2]] = {}
        # Layers that are alike then prepare a new size once, and run the same cached code.
        known: dict[Hashable, dict[Hashable, Prepared]] = defaultdict(dict)
        listed = {it: tuple(map(Route._make, own.items())) for it, own in routes.items()}
        return {it: Router(own, known[own]) for it, own in listed.items()}


def _site_of(call: TracedCall) -> Site:
    return Site(call.modules[-1], call.outline)


def _chosen(calls: Sequence[TracedCall], layers: Iterable[str] | None) -> Sequence[TracedCall]:
    if layers is None:
        return calls
    patterns = [layers] if isinstance(layers, str) else list(layers)
    for pattern in patterns:
        if not any(fnmatchcase(call.layer, pattern) for call in calls):
            raise InputError(f"no layer named {pattern!r} has a call that ckprof could serve")
    return [call for call in calls if any(fnmatchcase(call.layer, it) for it in patterns)]


def _keep_what_runs(step: ModelStep, choice: _Choice) -> None:
    """Some of PyTorch's modules bypass their children, but never while they are being traced."""
    if not (routers := choice.routers(frozenset(choice.won))):
        return
    with installed(routers):
        step.seconds()
    counts = {site: routers[site.module].counts(site.outline) for site in choice.won}
    called = frozenset(site for site in counts if any(counts[site]))
    choice.keep(called, "the model does not call it, but takes a fused path")
    served = frozenset(site for site, (hits, _) in counts.items() if hits)
    choice.keep(served, "a checkpoint, a transform or a dispatch mode needs PyTorch's kernel")


def _load_later_problems(
    calls: Sequence[TracedCall], sites: Iterable[Site], effort: Effort
) -> None:
    """A swapped model never compiles, so what it is likely to need is loaded now."""
    kept = set(sites)
    due = {
        (problem, call.steps[0].operands[0].device): None
        for call in calls
        if _site_of(call) in kept
        for problem in call.later_problems
        if not problem.is_empty
    }
    for problem, device in effort.through("loading", list(due)):
        if not effort.is_spent:
            with suppress(UnsupportedError):
                load(problem, device_of(device))
