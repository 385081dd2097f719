"""Carving buffers out of the workspace, and pointing a launch at them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ckprof.registry.arithmetic import round_up
from ckprof.registry.core.launch import WORKSPACE, Buffer, Config, ForeignLaunch, Packed, TensorMap
from ckprof.registry.core.planning import LaunchPlan, Part, config_of
from ckprof.registry.hardware.dtypes import DType

_ALIGNMENT_BYTES = 256


@dataclass
class Workspace:
    """Hands out buffers one after the other, each aligned for TMA and for whole cache lines."""

    size_bytes: int = 0

    def take(self, dtype: DType, size: int) -> Buffer:
        start = round_up(self.size_bytes, _ALIGNMENT_BYTES)
        self.size_bytes = start + size * dtype.bytes
        return Buffer(WORKSPACE, dtype, size, start // dtype.bytes)


def relocated(
    launch: LaunchPlan | ForeignLaunch, places: Mapping[str, Buffer], *, resizes: bool = False
) -> LaunchPlan | ForeignLaunch:
    """The same launch, in which each tensor that `places` names starts at that buffer instead.

    With `resizes`, the tensor also ends where that buffer does.
    """
    if isinstance(launch, ForeignLaunch):
        return replace(launch, parameters=_Relocated((), places, resizes).moved(launch.parameters))
    return launch._replace(parts=(_Relocated(launch.parts, places, resizes),))


class _Relocated(NamedTuple):
    parts: tuple[Part, ...]
    places: Mapping[str, Buffer]
    resizes: bool

    def config(self) -> Config:
        return {name: self.moved(value) for name, value in config_of(self.parts).items()}

    def moved(self, value: Any) -> Any:
        match value:
            case Buffer() if place := self.places.get(value.name):
                offset = place.start_bytes // value.dtype.bytes + value.offset
                size = place.size - value.offset if self.resizes else value.size
                return replace(value, name=place.name, offset=offset, size=size)
            case TensorMap():
                return replace(value, buffer=self.moved(value.buffer))
            case Packed():
                return replace(value, places=self.moved(value.places))
            case Mapping():
                return {name: self.moved(member) for name, member in value.items()}
            case tuple():
                return tuple(map(self.moved, value))
        return value
