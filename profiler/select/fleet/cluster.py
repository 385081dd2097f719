"""The stations of a Ray cluster: one actor for each GPU, on every node that is or comes alive."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from threading import Event, Thread
from typing import Any, Self

import ray
from ray.exceptions import RayActorError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.fleet.node import HEARTBEAT_S, Node, fingerprint
from ckprof.profiler.select.fleet.parcel import Parcel
from ckprof.profiler.select.fleet.station import Fleet, LostError, Order, Setup, Station, Tell
from ckprof.registry.errors import CkprofError

_SILENCE_S = 24 * HEARTBEAT_S
_START_S = 60
_GATHER_S = 3
_WATCH_S = 1
_MOST_STARTS = 3


@dataclass(frozen=True)
class _Place:
    """Room for one station."""

    node: str
    number: int
    address: str
    spec: str | None
    """That of an emulated device. Otherwise it is for whichever GPU Ray gives it."""
    cores: int


@dataclass(frozen=True)
class _Starting:
    actor: Any
    greeting: Any
    since_s: float


class _RemoteStation(Station):
    def __init__(self, actor: Any, name: str, setup: Setup) -> None:
        self._actor, self.name, self.setup = actor, name, setup
        self.is_lost = self._closed = False

    def measure(self, order: Order, upcoming: Order | None, left_s: float, tell: Tell) -> None:
        device = self.setup.device
        ahead = Parcel.of(upcoming, device) if upcoming else None
        self._ask("begin", Parcel.of(order, device), ahead, left_s)
        while (news := self._ask("news")) != "done":
            if isinstance(news, CkprofError):
                raise type(news)(f"{self.name}: {news}")
            if news != "busy":
                tell(news)

    def _ask(self, method: str, *arguments: object) -> Any:
        try:
            return ray.get(getattr(self._actor, method).remote(*arguments), timeout=_SILENCE_S)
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
        self._stations: dict[_Place, _RemoteStation] = {}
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
        """In a thread, as a head that has died would keep the caller from Ctrl-C."""
        with suppress(RayError):
            while not self._closed.wait(_WATCH_S):
                self._nodes = _live_nodes()

    def arrivals(self) -> list[Station]:
        for place in (place for node in self._nodes for place in self._places(node)):
            station = self._stations.get(place)
            is_vacant = place not in self._starting and (not station or station.is_lost)
            if is_vacant and self._starts[place] < _MOST_STARTS:
                self._start(place)
        greetings = {starting.greeting: place for place, starting in self._starting.items()}
        ready, _ = ray.wait(list(greetings), num_returns=len(greetings) or 1, timeout=0)
        if self._starting and not (self._stations or self._are_prompt):
            self._say("waiting for Ray to free a GPU")
        if ready and len(ready) < len(greetings) and not self._stations:
            # The first to come would keep a short list of problems to itself.
            ready, _ = ray.wait(list(greetings), num_returns=len(greetings), timeout=_GATHER_S)
        return list(filter(None, (self._admit(greetings[each]) for each in ready)))

    def may_grow(self, stranded_s: float | None) -> bool:
        """GPUs that other jobs hold are waited for only while there has been no other."""
        if stranded_s is not None and stranded_s < _START_S:
            self._say(f"waiting up to {_START_S} s for another worker")
            return True
        return self._are_prompt if self._stations else bool(self._starting)

    @property
    def _are_prompt(self) -> bool:
        return any(time.monotonic() < each.since_s + _START_S for each in self._starting.values())

    def _places(self, node: dict[str, Any]) -> list[_Place]:
        resources = node["Resources"]
        # A node without CPUs is a head that is to be left in peace.
        emulated = self._emulated if resources.get("CPU") else []
        specs = emulated if self._emulated else [None] * int(resources.get("GPU", 0))
        cores = max(int(resources.get("CPU", 0)) // max(len(specs), 1), 1)
        return [
            _Place(node["NodeID"], number, node["NodeManagerAddress"], spec, cores)
            for number, spec in enumerate(specs)
        ]

    def _start(self, place: _Place) -> None:
        actor: Any = self._actors.options(
            num_cpus=0,
            num_gpus=0 if place.spec else 1,
            scheduling_strategy=NodeAffinitySchedulingStrategy(place.node, soft=False),
        ).remote()
        greeting = actor.greet.remote(self._fingerprint, place.spec, place.cores)
        self._starting[place] = _Starting(actor, greeting, time.monotonic())
        self._starts[place] += 1

    def _admit(self, place: _Place) -> Station | None:
        starting = self._starting.pop(place)
        try:
            host, setup = ray.get(starting.greeting)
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
        self._stations[place] = _RemoteStation(starting.actor, name, setup)
        return self._stations[place]

    def _say(self, text: str) -> None:
        """Once, and not for each GPU of a node."""
        if text not in self._said:
            self._said.add(text)
            self._note(text)


def last_line(error: Exception) -> str:
    """Ray's messages hold whole tracebacks."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1]


def _live_nodes() -> list[dict[str, Any]]:
    nodes: Callable[[], list[dict[str, Any]]] = ray.nodes
    return [node for node in nodes() if node["Alive"]]
