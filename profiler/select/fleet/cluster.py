"""The workers of a Ray cluster: one actor for each GPU, also on nodes that join later."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from threading import Event, Thread
from typing import Any, Self, TypeAlias

import ray
from ray import ObjectRef
from ray.exceptions import RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.runtime.process import Arguments, Returned
from ckprof.profiler.select.fleet.node import HEARTBEAT_S, Node, fingerprint, last_line
from ckprof.profiler.select.fleet.payload import Payload
from ckprof.profiler.select.fleet.workers import (
    Fleet,
    FleetWorker,
    LostError,
    Order,
    Reporter,
    Setup,
)
from ckprof.registry.errors import CkprofError

Actor: TypeAlias = Any
"""Ray's handle of a `Node`. Call it only through `_submit`."""

_SILENCE_S = 24 * HEARTBEAT_S
_START_S = 60
_GATHER_S = 3
_WATCH_S = 1
_MOST_STARTS = 3


@dataclass(frozen=True)
class _Place:
    """A slot for one worker on a node."""

    node: str
    number: int
    address: str
    spec: str | None
    """The emulated device to run. With None, the worker takes the GPU that Ray gives it."""
    cores: int


@dataclass(frozen=True)
class _Starting:
    actor: Actor
    greeting: "ObjectRef[tuple[str, Setup | str]]"
    since_s: float


class _RayWorker(FleetWorker):
    def __init__(self, actor: Actor, name: str, setup: Setup) -> None:
        self._actor, self.name, self.setup = actor, name, setup
        self.is_lost = self._closed = False

    def measure(
        self, order: Order, upcoming: Order | None, left_s: float, report: Reporter
    ) -> None:
        device = self.setup.device
        ahead = Payload.of(upcoming, device) if upcoming else None
        self._ask(Node.begin, Payload.of(order, device), ahead, left_s)
        while (news := self._ask(Node.news)) != "done":
            if isinstance(news, CkprofError):
                raise type(news)(f"{self.name}: {news}")
            if not isinstance(news, str):
                report(news)

    def _ask(
        self, method: Callable[[Node, *Arguments], Returned], *arguments: *Arguments
    ) -> Returned:
        try:
            return _result(_submit(self._actor, method, *arguments), _SILENCE_S)
        except RayError as error:
            self.is_lost = not self._closed
            if isinstance(error, TimeoutError):
                raise LostError(f"it was silent for {_SILENCE_S} s") from error
            died = isinstance(error, RayActorError)
            raise LostError("its worker or its node died" if died else last_line(error)) from error

    def close(self) -> None:
        self._closed = True
        ray.kill(self._actor)


class Cluster(Fleet):
    """`emulated` are the specs of devices for every node, in place of its GPUs."""

    def __init__(self, emulated: Sequence[str], note: Callable[[str], None]) -> None:
        self._emulated, self._note = emulated, note
        self._fingerprint, self._actors = fingerprint(), ray.remote(Node)
        self._nodes = _live_nodes()
        self._starting: dict[_Place, _Starting] = {}
        self._workers: dict[_Place, _RayWorker] = {}
        self._starts: Counter[_Place] = Counter()
        self._said: set[str] = set()
        self._first_s = inf
        self._closed = Event()
        if not (emulated or any(node["Resources"].get("GPU") for node in self._nodes)):
            self._emulated = [describe("emu").spec]
            note(f"the cluster has no GPU, so each node runs {self._emulated[0]}")

    def __enter__(self) -> Self:
        Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        for place, starting in self._starting.items():
            ray.kill(starting.actor)
            if not any(exception):
                self._say(f"a worker on {place.address} never started; was its GPU in use?")

    def _watch(self) -> None:
        """Poll the list of nodes. This has its own thread, because asking a dead head node would
        block the caller and its Ctrl-C.
        """
        with suppress(RayError):
            while not self._closed.wait(_WATCH_S):
                self._nodes = _live_nodes()

    def arrivals(self) -> list[FleetWorker]:
        for place in (place for node in self._nodes for place in self._places(node)):
            worker = self._workers.get(place)
            is_vacant = place not in self._starting and (not worker or worker.is_lost)
            if is_vacant and self._starts[place] < _MOST_STARTS:
                self._start(place)
        greetings = {starting.greeting: place for place, starting in self._starting.items()}
        ready, _ = ray.wait(list(greetings), num_returns=len(greetings) or 1, timeout=0)
        if self._starting and not (self._workers or self._are_prompt):
            self._say("waiting for Ray to free a GPU")
        if ready and len(ready) < len(greetings) and not self._workers:
            # Wait briefly for the others, or the first worker would take all of a short list.
            ready, _ = ray.wait(list(greetings), num_returns=len(greetings), timeout=_GATHER_S)
        return list(filter(None, (self._admit(greetings[each]) for each in ready)))

    def may_grow(self, stranded_s: float | None) -> bool:
        """GPUs that other jobs hold are waited for only until this run has had a worker."""
        if stranded_s is not None and stranded_s < _START_S:
            self._say(f"waiting up to {_START_S} s for another worker")
            return True
        return self._are_prompt if self._workers else bool(self._starting)

    @property
    def _are_prompt(self) -> bool:
        return any(time.monotonic() < each.since_s + _START_S for each in self._starting.values())

    def _places(self, node: dict[str, Any]) -> list[_Place]:
        resources = node["Resources"]
        # A node that offers no CPUs is a head node that should run no work.
        emulated = self._emulated if resources.get("CPU") else []
        specs = emulated if self._emulated else [None] * int(resources.get("GPU", 0))
        cores = max(int(resources.get("CPU", 0)) // max(len(specs), 1), 1)
        return [
            _Place(node["NodeID"], number, node["NodeManagerAddress"], spec, cores)
            for number, spec in enumerate(specs)
        ]

    def _start(self, place: _Place) -> None:
        actor: Actor = self._actors.options(
            num_cpus=0,
            num_gpus=0 if place.spec else 1,
            scheduling_strategy=NodeAffinitySchedulingStrategy(place.node, soft=False),
        ).remote()
        greeting = _submit(actor, Node.greet, self._fingerprint, place.spec, place.cores)
        self._starting[place] = _Starting(actor, greeting, time.monotonic())
        self._starts[place] += 1

    def _admit(self, place: _Place) -> FleetWorker | None:
        starting = self._starting.pop(place)
        try:
            host, setup = _result(starting.greeting)
        except RayError as error:
            if self._starts[place] < _MOST_STARTS:
                return None
            host, setup = place.address, f"ckprof did not start there: {last_line(error)}"
        if isinstance(setup, str):
            self._say(f"going on without {host}: {setup}")
            self._starts[place] = _MOST_STARTS
            ray.kill(starting.actor)
            return None
        name = f"{place.spec or 'a GPU'} of {host}"
        if time.monotonic() - self._first_s > _GATHER_S:
            self._note(f"{name} has joined")
        self._first_s = min(self._first_s, time.monotonic())
        self._workers[place] = _RayWorker(starting.actor, name, setup)
        return self._workers[place]

    def _say(self, text: str) -> None:
        """Show a note only once, although every GPU of a node may cause it."""
        if text not in self._said:
            self._said.add(text)
            self._note(text)


def _submit(
    actor: Actor, method: Callable[[Node, *Arguments], Returned], *arguments: *Arguments
) -> "ObjectRef[Returned]":
    """Start a method of `Node` on its actor. Unlike Ray's own syntax, mypy can check this."""
    pending: ObjectRef[Returned] = getattr(actor, method.__name__).remote(*arguments)
    return pending


def _result(pending: "ObjectRef[Returned]", timeout_s: float | None = None) -> Returned:
    return ray.get(pending, timeout=timeout_s)


def _live_nodes() -> list[dict[str, Any]]:
    nodes: Callable[[], list[dict[str, Any]]] = ray.nodes
    return [node for node in nodes() if node["Alive"]]
