"""One verdict, as the store holds it and as `store export` writes it."""

import hashlib
import json
import platform
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from ckprof.profiler.measure.results import USABLE, Timing
from ckprof.profiler.runtime.compilers.base import Compiler
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.core.instance import uid_of
from ckprof.registry.core.package import VERSION
from ckprof.registry.core.problem import Problem
from ckprof.registry.hardware.targets import Card, Target, target_named
from ckprof.registry.model import AddedLater, Model, derived
from ckprof.registry.reading import validated

FORMAT = 1
"""The format version of the database and of its exports."""

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0, lt=2**63)]


class _Stored(Model):
    """A later release may add keys without a new format. They are kept, and written again."""

    model_config = ConfigDict(extra="allow")


class _Card(Card):
    model_config = _Stored.model_config


class Hardware(_Stored):
    """A model of device, with all that is needed to plan for it on another machine."""

    model_config = ConfigDict(allow_inf_nan=False)

    arch: str
    emulated: bool
    card: _Card
    shared_bytes: Count
    unit_shared_bytes: Count

    @model_validator(mode="after")
    def _rates_are_positive(self) -> Self:
        for name, rate in vars(self.card).items():
            if not (isinstance(rate, str) or 0 < rate + (name == "cache_bytes") < 2**63):
                raise ValueError(f"card.{name} is {rate}")
        return self

    @classmethod
    def of(cls, device: DeviceInfo) -> Self:
        target = device.target
        return cls(
            arch=target.name,
            emulated=device.emulated,
            card=_Card(**dict(target.card)),
            shared_bytes=target.shared_bytes,
            unit_shared_bytes=target.unit_shared_bytes,
        )

    @property
    def name(self) -> str:
        """Devices with one name share their results. A part of a card is another device."""
        card = self.card
        return (
            "emulated " * self.emulated + f"{card.name} ({self.arch}, {card.compute_units} units)"
        )

    @derived
    def target(self) -> Target:
        own = {key: getattr(self, key) for key in ("shared_bytes", "unit_shared_bytes")}
        card = Card.model_construct(**{key: getattr(self.card, key) for key in Card.model_fields})
        return target_named(self.arch).model_copy(update={"card": card, **own})


class Environment(_Stored):
    """Where a run took place."""

    hardware: Hardware
    spec: str
    host: str
    """Always empty now. The first release wrote the machine's name here, and requires the key."""
    system: str
    ckprof: str
    compiler: str
    """The compiler's version, flags and target."""
    unused_headers: tuple[str, ...]

    @classmethod
    def of(cls, device: DeviceInfo, compiler: Compiler) -> Self:
        return cls(
            hardware=Hardware.of(device),
            spec=device.spec,
            host="",
            system=f"{platform.system()} {platform.release()} {platform.machine()}",
            ckprof=VERSION,
            compiler=compiler.identity,
            unused_headers=compiler.unused_headers,
        )


class Record(_Stored):
    """What became of one candidate in one run. A finalist has a second, thorough record."""

    format: Literal[1]
    run: str
    recorded_us: Count
    """Microseconds since 1970, in UTC."""
    op: str
    problem: dict[str, Any]
    checked_problem: dict[str, Any] | None
    """The smaller problem that was run instead, if any. The verdict and the keys belong to it."""
    label: str
    uid: str
    type_string: str
    split_k: int = Field(ge=1, lt=2**31)
    status: Literal["ok", "unchecked", "unsupported", "wrong", "fault", "timeout", "compile_error"]
    reason: str | None
    time_us: Positive | None
    spread: float | None = Field(ge=0, allow_inf_nan=False)
    samples: Count | None
    cold: bool | None
    thorough: bool
    estimate_us: Positive | None
    registers: Count | None
    spills: Count | None
    searched: bool
    """Whether the run chose among all instances on offer, and not among those that were named."""
    compile_key: str
    launch_key: str
    environment: Environment
    checker: Count = 1
    """The version of the check that judged it."""
    check_key: str | None = None
    """Present if the verdict counts for other sizes too."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.uid != uid_of(self.type_string):
            raise ValueError("uid is not that of type_string")
        if len({part is None for part in (self.time_us, self.spread, self.samples, self.cold)}) > 1:
            raise ValueError("time_us, spread, samples and cold come together or not at all")
        if self.time_us and (self.environment.hardware.emulated or self.checked_problem):
            raise ValueError("time_us is given, but the emulator measures no times")
        if self.time_us and self.status not in USABLE:
            raise ValueError(f"time_us is given, but the status is {self.status}")
        return self

    @property
    def figure_us(self) -> float | None:
        """The number that ranks it: the time, or on the emulator the estimate."""
        return self.estimate_us if self.environment.hardware.emulated else self.time_us

    @property
    def timing(self) -> Timing | None:
        if self.time_us is None:
            return None
        return Timing(self.time_us, self.spread or 0, self.samples or 0, bool(self.cold))


def fields_of(problem: Problem) -> dict[str, Any]:
    """The fields as they are stored. An `AddedLater` field is left out while it has its default, so
    that older records still match.
    """
    unwritten = {
        name
        for name, field in type(problem).model_fields.items()
        if AddedLater in field.metadata and getattr(problem, name) == field.default
    }
    return problem.model_dump(mode="json", exclude=unwritten)


def problem_key(op: str, fields: Mapping[str, Any]) -> str:
    """Every field counts, so problems that differ anywhere never share a result."""
    return hashlib.sha256(json.dumps([op, fields], sort_keys=True).encode()).hexdigest()[:32]


def problem_from(op: str, fields: Mapping[str, Any]) -> Problem:
    """The inverse of `fields_of`, or `InputError`."""
    values = {name: _with_tuples(value) for name, value in fields.items()}
    return validated(operation_named(op).problem, values)


def _with_tuples(value: object) -> object:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
