"""Runs the selected instance on PyTorch's tensors, with PyTorch's stream and allocator."""

import logging
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from ckprof.profiler.runtime.arrays import ALIGNMENT, logical_view
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import compiler_for, open_device
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.profiler.select.plan import Plan
from ckprof.profiler.select.plan_cache import MOST_PLANS
from ckprof.profiler.select.proposals import Limits
from ckprof.profiler.select.selection import Choice, Selector, device_named
from ckprof.profiler.torch.operators.looks import Look, Tensor, kernel_settings
from ckprof.registry.catalog import catalog
from ckprof.registry.core.launch import WORKSPACE
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import refuse_unless


class Binding(NamedTuple):
    """A problem, and how its tensors lie in PyTorch's terms. Inputs are in the call's order."""

    problem: Problem
    inputs: dict[str, Look]
    outputs: dict[str, Look]


def device_of(place: torch.device) -> DeviceInfo:
    """Tensors on the CPU go to the emulator."""
    refuse_unless(place.type in ("cpu", "cuda"), f"ckprof has no back end for {place.type}")
    if place.type == "cpu":
        return device_named("emu")
    return device_named(f"{'hip' if torch.version.hip else 'cuda'}:{place.index}")


def selector_for(problem: Problem, device: DeviceInfo) -> Selector:
    offered = catalog().instances(problem.op, device.target, problem.dtype.name)
    limits = Limits(deterministic=torch.are_deterministic_algorithms_enabled())
    return Selector(problem, offered, device, limits)


def choice_for(problem: Problem, device: DeviceInfo, check: bool) -> Choice:
    """As `select` makes it. A plan would hold a workspace that PyTorch's allocator cannot see."""
    selector = selector_for(problem, device)
    [choice], _ = selector.choose(check=check)
    for warning in selector.warnings:
        logging.getLogger("ckprof").warning(warning)
    return choice


def _is_readable(tensor: Tensor) -> bool:
    """Whether its values lie in aligned memory. PyTorch may only note that a tensor is negated,
    or that it is all zeros, and the second kind has no memory at all.
    """
    address = tensor.data_ptr()
    return bool(address) and not address % ALIGNMENT and not tensor.is_neg()


class Kernel:
    """All the work that does not depend on addresses, done once for tensors of given looks."""

    def __init__(self, binding: Binding, given: list[Look], check: bool) -> None:
        pairs = list(zip(binding.inputs.items(), given, strict=True))
        for (name, wanted), look in pairs:
            look.require(name, wanted)
        self._inputs = [(wanted, look.lies_as(wanted)) for (_, wanted), look in pairs]
        self._outputs = list(binding.outputs.values())
        self._names = [*binding.inputs, *binding.outputs]
        self._problem, self._place = binding.problem, given[0].device
        self._run: Callable[[Mapping[str, Tensor]], None] = lambda tensors: None
        if self._problem.is_empty:
            return
        device = device_of(self._place)
        best = choice_for(self._problem, device, check).candidate
        if device.emulated:
            self._plan = Plan(self._problem, best.instance, device, best.split_k)
            self._run = self._emulate
        else:
            executable = Executable.build(compiler_for(device), best.program)
            self._loaded = Loaded(open_device(device), executable)
            self._workspace_bytes = best.program.workspace_bytes
            self._run = self._launch

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        inputs = [
            each if fits and _is_readable(each) else wanted.copy_of(each)
            for each, (wanted, fits) in zip(tensors, self._inputs, strict=True)
        ]
        outputs = [look.empty() for look in self._outputs]
        self._run(dict(zip(self._names, inputs + outputs, strict=True)))
        return outputs

    def _launch(self, tensors: Mapping[str, Tensor]) -> None:
        addresses = {name: each.data_ptr() for name, each in tensors.items()}
        if self._workspace_bytes:
            # The allocator gives it out again only to work that comes later on this stream.
            workspace = torch.empty(self._workspace_bytes, dtype=torch.uint8, device=self._place)
            addresses[WORKSPACE] = workspace.data_ptr()
        # The public way to the stream builds an object, which costs as much as the launch.
        self._loaded.enqueue(addresses, torch._C._cuda_getCurrentRawStream(self._place.index))

    def _emulate(self, tensors: Mapping[str, Tensor]) -> None:
        """Reads memory by the problem's strides, as a GPU would, and not by the tensors' own."""
        arrays: dict[str, Any] = {}
        for name, tensor in self._problem.tensors.items():
            flat = tensors[name].detach().as_strided((tensor.span,), (1,))
            memory = flat.view(torch.uint8).numpy() if tensor.span else np.empty(0, np.uint8)
            arrays[name] = logical_view(memory.view(tensor.dtype), tensor)
        self._plan(**arrays)


def run(
    bind: Callable[..., Binding], tensors: tuple[Tensor, ...], *options: object, check: bool
) -> list[Tensor]:
    """The outputs of `bind(looks, *options)`, which is asked only about what it has not seen."""
    looks = tuple([(each.shape, each.stride(), each.dtype, each.device) for each in tensors])
    return _kernel(bind, looks, options, kernel_settings(looks[0][2]), check)(*tensors)


@lru_cache(maxsize=MOST_PLANS)
def _kernel(
    bind: Callable[..., Binding],
    looks: Any,
    options: tuple[object, ...],
    settings: object,
    check: bool,
) -> Kernel:
    given = [Look(tuple(shape), *rest) for shape, *rest in looks]
    return Kernel(bind(given, *options), given, check)


forget_kernels = _kernel.cache_clear
"""Makes every call select again. Binaries stay loaded, so captured graphs are not harmed."""
