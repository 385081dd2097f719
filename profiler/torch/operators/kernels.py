"""Runs the selected instance on PyTorch's tensors, with PyTorch's stream and allocator."""

import copy
import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from ctypes import c_char
from functools import lru_cache
from math import gcd
from operator import methodcaller
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ckprof.profiler.runtime.arrays import ALIGNMENT, logical_view, stream_reader
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import open_device
from ckprof.profiler.runtime.executable import Loaded
from ckprof.profiler.select.choices import Choice
from ckprof.profiler.select.nearby import Built, Neighbours
from ckprof.profiler.select.plan import Plan
from ckprof.profiler.select.plan_cache import MOST_PLANS
from ckprof.profiler.select.proposals import Limits
from ckprof.profiler.select.selection import Selector, device_named
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.settings import kernel_settings
from ckprof.registry.catalog import catalog
from ckprof.registry.core.launch import WORKSPACE
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import UnsupportedError, refuse_unless

Policy = Literal["checked", "unchecked", "nearby", "loaded"]
"""How a call with new shapes gets its kernel.

"checked" and "unchecked" select one. "nearby" first looks for a kernel that `load` has left for
another size. "loaded" takes only such a kernel, so it never compiles or checks.
"""

_address, _is_negated = Tensor.data_ptr, Tensor.is_neg
_neighbours = Neighbours()
_launches = 0
prepared_calls: dict[Hashable, Callable[..., Tensor]] = {}
"""The eager functions of `ckprof.torch`'s operators, by signature. Each holds its kernels."""


class NotLoadedError(UnsupportedError):
    """Under the policy "loaded", there is no kernel for the call."""


class Binding(NamedTuple):
    """A problem and the metadata that its tensors must have. Inputs are in the call's order."""

    problem: Problem
    inputs: dict[str, TensorMeta]
    outputs: dict[str, TensorMeta]
    in_place: Mapping[str, str] = {}
    """Further outputs, each with the input that it overwrites."""


def device_of(torch_device: torch.device) -> DeviceInfo:
    """Tensors on the CPU go to the emulator."""
    refuse_unless(
        torch_device.type in ("cpu", "cuda"), f"ckprof has no back end for {torch_device.type}"
    )
    if torch_device.type == "cpu":
        return device_named("emu")
    return device_named(f"{'hip' if torch.version.hip else 'cuda'}:{torch_device.index}")


def selector_for(problem: Problem, device: DeviceInfo) -> Selector:
    offered = catalog().instances(problem.op, device.target, problem.dtype.name)
    return Selector(problem, offered, device, _limits())


def _limits() -> Limits:
    return Limits(deterministic=torch.are_deterministic_algorithms_enabled())


def choice_for(problem: Problem, device: DeviceInfo, check: bool) -> Choice:
    """Choose as `select` does. A plan is avoided, as it would bypass PyTorch's allocator."""
    selector = selector_for(problem, device)
    [choice], _ = selector.choose(check=check)
    for warning in selector.warnings:
        logging.getLogger("ckprof").warning(warning)
    return choice


def load(problem: Problem, device: DeviceInfo) -> Choice:
    """Select, compile and check now, so that later calls of this and other sizes need not."""
    choice = choice_for(problem, device, True)
    _neighbours.add(problem, device, choice.candidate)
    forget_kernels()
    return choice


def is_loaded(problem: Problem, device: DeviceInfo) -> bool:
    """Whether the policy "loaded" has a kernel for the problem."""
    return problem.is_empty or _nearest(problem, device, _limits()) is not None


@lru_cache(maxsize=MOST_PLANS)
def _nearest(problem: Problem, device: DeviceInfo, limits: Limits) -> Built | None:
    return _neighbours.nearest(problem, device, limits)


def _built(problem: Problem, device: DeviceInfo, policy: Policy) -> Built | None:
    if policy in ("checked", "unchecked"):
        return Built.of(choice_for(problem, device, policy == "checked").candidate, device)
    if policy == "nearby" and not is_loaded(problem, device):
        load(problem, device)
    return _nearest(problem, device, _limits())


def launches() -> int:
    return _launches


class Kernel:
    """A kernel that is selected and loaded once, for all tensors with the given metadata.

    It needs only their addresses, so a caller may pass a tensor in the place of a view of it.
    """

    def __init__(self, binding: Binding, given: Sequence[TensorMeta], policy: Policy) -> None:
        pairs = list(zip(binding.inputs.items(), given, strict=True))
        for (name, wanted), meta in pairs:
            meta.require(name, wanted)
        self._given, self._wanted = given, list(binding.inputs.values())
        self._all_fit = all(map(TensorMeta.has_layout_of, given, self._wanted))
        self._allocations = list(map(_allocation, binding.outputs.values()))
        names = *binding.inputs, *binding.outputs, WORKSPACE
        self._indices = {name: index for index, name in enumerate(names)}
        self._overwritten = {name: names.index(it) for name, it in binding.in_place.items()}
        self._indices |= self._overwritten
        self._problem = binding.problem
        self._plan: Plan | None = None
        self._enqueue: Callable[[list[int], int], None] | None = None
        if self._problem.is_empty:
            return
        device = device_of(given[0].device)
        if not (built := _built(self._problem, device, policy)):
            raise NotLoadedError("no kernel that is loaded takes this call")
        if device.emulated:
            best = built.candidate
            self._plan = Plan(self._problem, best.instance, device, best.split_k)
        else:
            self._enqueue = Loaded(open_device(device), built.executable, self._indices).enqueue
            self._workspace_bytes = built.executable.program.workspace_bytes
            self._stream = stream_reader(Tensor, device.spec)

    def giving(self, result: TensorMeta) -> Self:
        """A twin whose first output has another shape, over the same memory."""
        twin = copy.copy(self)
        twin._allocations = [_allocation(result), *self._allocations[1:]]
        return twin

    def __call__(self, *given: Tensor) -> list[Tensor]:
        addresses = [*map(_address, given)]
        if self._all_fit and _are_in_memory(given, addresses):
            return self._outputs(given, addresses)
        inputs = list(map(_readable, given, self._given, self._wanted))
        outputs = self._outputs(inputs, list(map(_address, inputs)))
        for index in self._overwritten.values():
            given[index].copy_(inputs[index])
        return outputs

    def _outputs(self, inputs: Sequence[Tensor], addresses: list[int]) -> list[Tensor]:
        global _launches
        first = inputs[0]
        outputs = [allocate(first) for allocate in self._allocations]
        if self._enqueue:
            addresses += map(_address, outputs)
            if self._workspace_bytes:
                # After it is freed, the allocator reuses it only for later work on this stream.
                workspace = first.new_empty(self._workspace_bytes, dtype=torch.uint8)
                addresses.append(_address(workspace))
            self._enqueue(addresses, self._stream())
        elif self._plan:
            self._emulate(self._plan, [*inputs, *outputs])
        _launches += 1
        return outputs

    def _emulate(self, plan: Plan, tensors: list[Tensor]) -> None:
        """Read memory by the problem's strides, as a GPU would, instead of the tensors' own."""
        arrays: dict[str, Any] = {}
        for name, tensor in self._problem.tensors.items():
            flat = tensors[self._indices[name]].detach().as_strided((tensor.span,), (1,))
            arrays[name] = logical_view(_bytes_of(flat).view(tensor.dtype), tensor)
        plan(**arrays)


def _bytes_of(flat: Tensor) -> np.ndarray:
    """`Tensor.numpy` would forbid resizing the storage for good, and FSDP resizes its weights'."""
    return np.frombuffer((c_char * flat.nbytes).from_address(flat.data_ptr()), np.uint8)


def _allocation(meta: TensorMeta) -> Callable[[Tensor], Tensor]:
    """Taking the device from another tensor costs half as much time as naming it."""
    return methodcaller("new_empty_strided", meta.shape, meta.strides, dtype=meta.dtype)


def _are_in_memory(tensors: Sequence[Tensor], addresses: Sequence[int]) -> bool:
    """Whether their values lie in aligned memory.

    PyTorch may mark a tensor as negated without changing its memory, or as all zeros without giving
    it any.
    """
    is_aligned = all(addresses) and not gcd(*addresses) % ALIGNMENT
    return is_aligned and not any(map(_is_negated, tensors))


def _readable(tensor: Tensor, given: TensorMeta, wanted: TensorMeta) -> Tensor:
    if given.has_layout_of(wanted) and _are_in_memory([tensor], [_address(tensor)]):
        return tensor
    return wanted.copy_of(given.view_of(tensor))


def kernel_for(
    bind: Callable[..., Binding], given: Sequence[TensorMeta], *options: object, policy: Policy
) -> Kernel:
    """The kernel of the problem that `bind(given, *options)` gives. It is cached."""
    return _kernel(bind, options, kernel_settings(given[0].dtype), policy, *given)


def run(
    bind: Callable[..., Binding], tensors: Sequence[Tensor], *options: object, policy: Policy
) -> list[Tensor]:
    return kernel_for(bind, list(map(TensorMeta.of, tensors)), *options, policy=policy)(*tensors)


@lru_cache(maxsize=4 * MOST_PLANS)
def _kernel(
    bind: Callable[..., Binding],
    options: tuple[object, ...],
    settings: object,
    policy: Policy,
    *given: TensorMeta,
) -> Kernel:
    return Kernel(bind(given, *options), given, policy)


def forget_kernels() -> None:
    """Make every call choose again. Binaries stay loaded, so captured graphs are not harmed."""
    _kernel.cache_clear()
    _nearest.cache_clear()
    prepared_calls.clear()
