"""Calls a library on the same stream and the same rotating buffers as the candidates."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from ckprof.profiler.measure.checking.memory import Region
from ckprof.profiler.runtime.arrays import same_layout
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.registry.core.discovery import discover
from ckprof.registry.core.problem import Problem, Tensor
from ckprof.registry.declared.problem import DeclaredProblem
from ckprof.registry.errors import refuse_unless


class Call(NamedTuple):
    library: str
    run: Callable[[], dict[str, Any]]
    """Returns the outputs by name, with the problem's shapes."""
    same_answer: bool = True
    """False if the library only has something similar, which `library` then names."""


class Library(NamedTuple):
    """One peer of one operation."""

    op: str
    prepare: Callable[[Any, Mapping[str, Any]], Call]
    """Takes a problem and its tensors. Raises `UnsupportedError` if there is no fair equivalent."""


def in_our_layout(
    problem: Problem,
    tensors: Mapping[str, Any],
    run: Callable[[], dict[str, Any]],
    for_check: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> Callable[[], dict[str, Any]]:
    """Wrap `run`, so that its results pass through `for_check` and into the problem's outputs.

    Only the check needs that, so the peer is not timed on it.
    """

    def wrapped() -> dict[str, Any]:
        results = run()
        if next(iter(tensors.values())).is_cuda and torch.cuda.is_current_stream_capturing():
            return results
        results = for_check(results)
        return {name: tensors[name].copy_(results[name]) for name in problem.outputs}

    return wrapped


def libraries_for(op: str) -> list[Library]:
    return [each for each in discover("ckprof.profiler.torch.peers", "PEERS") if each.op == op]


def own_reference(problem: DeclaredProblem, tensors: Mapping[str, Any]) -> Call:
    """The peer of a user's operation is its own reference, in the problem's types."""
    definition = problem.definition
    refuse_unless(definition.arrays == "torch", "its reference is not written in PyTorch")

    def run() -> dict[str, Any]:
        answers = definition.by_name(definition.reference({**vars(problem), **tensors}))
        return {name: torch.atleast_1d(answer) for name, answer in answers.items()}

    return Call("the reference in PyTorch", run)


class PyTorchPeer:
    """A `Peer`. Its first call runs the library's own search for its best kernel."""

    def __init__(
        self,
        problem: Problem,
        device: DeviceInfo,
        stream: int,
        sets: Sequence[Mapping[str, Region]],
        number: int,
    ) -> None:
        kind, _, index = device.spec.partition(":")
        refuse_unless(
            torch.cuda.is_available() and bool(torch.version.hip) == (kind == "hip"),
            f"the installed PyTorch cannot use {device.spec}",
        )
        libraries = libraries_for(problem.op)
        if isinstance(problem, DeclaredProblem):
            libraries = [Library(problem.op, own_reference)]
        refuse_unless(number < len(libraries), f"there is no peer for {problem.op}")
        torch.cuda.set_device(int(index))
        self._stream = torch.cuda.ExternalStream(stream)
        torch.cuda.set_stream(self._stream)
        tensors = problem.tensors
        self._sets = [
            {name: _wrap(regions[name], tensor) for name, tensor in tensors.items()}
            for regions in sets
        ]
        prepare = libraries[number].prepare
        self._calls: list[Call] = [prepare(problem, arrays) for arrays in self._sets]
        self.name, self.same_answer = self._calls[0].library, self._calls[0].same_answer
        self._outputs = problem.outputs

    def write_outputs(self) -> None:
        for name, result in self._calls[0].run().items():
            tensor = self._outputs[name]
            refuse_unless(
                result.shape == tensor.shape and same_layout(tensor, result.stride()),
                f"PyTorch gives {name} in another layout",
            )
            self._sets[0][name].copy_(result)
        self._stream.synchronize()

    def capture(self, indices: Sequence[int]) -> Callable[[], None]:
        # PyTorch allocates its outputs. Holding the latest ones makes them rotate as ours do.
        held: deque[object] = deque(maxlen=len(self._sets))
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream):
            for index in indices:
                held.append(self._calls[index].run())
        replay: Callable[[], None] = graph.replay
        return replay

    def close(self) -> None:
        self._calls.clear()
        torch.cuda.empty_cache()


def _wrap(region: Region, tensor: Tensor) -> Any:
    memory = SimpleNamespace(
        __cuda_array_interface__={
            "shape": (region.size_bytes,),
            "typestr": "|u1",
            "data": (region.address, False),
            "strides": None,
            "version": 2,
        }
    )
    flat = torch.as_tensor(memory, device="cuda").view(getattr(torch, tensor.element.numpy_name))
    return flat.as_strided(tensor.shape, tensor.strides)
