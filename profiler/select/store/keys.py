"""The keys that tie a verdict to what was run."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ckprof.profiler.measure.checking.version import checker_of
from ckprof.profiler.runtime.compilers.cache import HeaderDigests, compile_key
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.select.store.records import Hardware
from ckprof.registry.core.launch import (
    AnyLaunch,
    Buffer,
    Config,
    Launch,
    Program,
    Runtime,
    TensorMap,
)
from ckprof.registry.core.problem import Problem
from ckprof.registry.hardware.targets import Target


@dataclass(frozen=True)
class Toolchain:
    """Computes compile keys without the compiler. It caches the headers, so do not keep it long."""

    identity: str
    unused_headers: tuple[str, ...]
    target: Target
    _headers: HeaderDigests = field(default_factory=dict)

    def compile_key(self, program: Program) -> str:
        return joined_key(self.binary_keys(program))

    def binary_keys(self, program: Program) -> list[str]:
        """The compile key of each launch."""
        sources = (source_of(launch, self.target) for launch in program.launches)
        return [compile_key(self, source, self._headers) for source in sources]


def joined_key(keys: Sequence[str]) -> str:
    """The compile key of a program, from those of its launches."""
    return keys[0] if len(keys) == 1 else _key(" ".join(keys))


def launch_key(program: Program) -> str:
    """A hash of what is not compiled in: the grids, the arguments and the workspace."""
    launches = list(map(_launched, program.launches))
    return _key(repr((program.workspace_bytes, launches)))


def check_key(
    problem: Problem, device: DeviceInfo, uid: str, split_k: int, binary_keys: Sequence[str]
) -> str:
    """A hash of all that a check's verdict applies to. It covers only the compiled-in sizes.

    One binary may accept several layouts or epilogues and be right for only some, so the compile
    key is not enough.
    """
    binaries = uid, split_k > 1, sorted(set(binary_keys))
    subject = checker_of(problem), Hardware.of(device).name, problem.op, problem.traits
    return _key(json.dumps([binaries, subject], sort_keys=True))


def _launched(launch: AnyLaunch) -> tuple[object, ...]:
    if isinstance(launch, Launch):
        return launch.blocks, *_arguments(launch.config)
    return launch.symbol, launch.grid, launch.block, launch.dynamic_shared_bytes, launch.parameters


def _arguments(config: Config) -> Iterator[object]:
    for value in config.values():
        if isinstance(value, Runtime):
            yield value.value
        elif isinstance(value, Buffer):
            yield value.name, value.offset, value.size
        elif isinstance(value, TensorMap):
            yield (
                *_arguments({"": value.buffer}),
                value.sizes,
                value.strides,
                value.box,
                value.window,
            )
        elif isinstance(value, Mapping):
            yield from _arguments(value)
        elif isinstance(value, tuple):
            yield from (argument for item in value for argument in _arguments(item))


def _key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
