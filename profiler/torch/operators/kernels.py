"""Runs the selected instance on PyTorch's tensors, with PyTorch's stream and allocator."""

import logging
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ckprof.profiler.runtime.arrays import ALIGNMENT, logical_view
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import compiler_for, open_device
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.profiler.select.choices import Choice
from ckprof.profiler.select.plan import Plan
from ckprof.profiler.select.plan_cache import MOST_PLANS
from ckprof.profiler.select.proposals import Limits
from ckprof.profiler.select.selection import Selector, device_named
from ckprof.profiler.torch.operators.internals import current_stream
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.settings import (
    kernel_settings,
)
from ckprof.registry.catalog import catalog
from ckprof.registry.core.launch import WORKSPACE
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import refuse_unless

_MetaFields = tuple[tuple[int, ...], tuple[int, ...], torch.dtype, torch.device]


class Binding(NamedTuple):
    """A problem and the metadata that its tensors must have. Inputs are in the call's order."""

    problem: Problem
    inputs: dict[str, TensorMeta]
    outputs: dict[str, TensorMeta]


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
    limits = Limits(deterministic=torch.are_deterministic_algorithms_enabled())
    return Selector(problem, offered, device, limits)


def choice_for(problem: Problem, device: DeviceInfo, check: bool) -> Choice:
    """Choose as `select` does. A plan is avoided, as it would bypass PyTorch's allocator."""
    selector = selector_for(problem, device)
    [choice], _ = selector.choose(check=check)
    for warning in selector.warnings:
        logging.getLogger("ckprof").warning(warning)
    return choice


def _is_readable(tensor: Tensor) -> bool:
    """Whether a kernel can read the tensor's values from aligned memory.

    PyTorch may mark a tensor as negated without changing its memory, or as all zeros without giving
    it any.
    """
    address = tensor.data_ptr()
    return bool(address) and not address % ALIGNMENT and not tensor.is_neg()


class Kernel:
    """A kernel that is selected and loaded once, for all tensors with the given metadata."""

    def __init__(self, binding: Binding, given: list[TensorMeta], check: bool) -> None:
        pairs = list(zip(binding.inputs.items(), given, strict=True))
        for (name, wanted), meta in pairs:
            meta.require(name, wanted)
        self._inputs = [(wanted, meta.has_layout_of(wanted)) for (_, wanted), meta in pairs]
        self._outputs = list(binding.outputs.values())
        self._names = [*binding.inputs, *binding.outputs]
        self._problem, self._torch_device = binding.problem, given[0].device
        self._run: Callable[[Mapping[str, Tensor]], None] = lambda tensors: None
        if self._problem.is_empty:
            return
        device = device_of(self._torch_device)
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
        outputs = [meta.empty() for meta in self._outputs]
        self._run(dict(zip(self._names, inputs + outputs, strict=True)))
        return outputs

    def _launch(self, tensors: Mapping[str, Tensor]) -> None:
        addresses = {name: each.data_ptr() for name, each in tensors.items()}
        if self._workspace_bytes:
            # After it is freed, the allocator reuses it only for later work on this stream.
            workspace = torch.empty(
                self._workspace_bytes, dtype=torch.uint8, device=self._torch_device
            )
            addresses[WORKSPACE] = workspace.data_ptr()
        self._loaded.enqueue(addresses, current_stream(self._torch_device))

    def _emulate(self, tensors: Mapping[str, Tensor]) -> None:
        """Read memory by the problem's strides, as a GPU would, instead of the tensors' own."""
        arrays: dict[str, Any] = {}
        for name, tensor in self._problem.tensors.items():
            flat = tensors[name].detach().as_strided((tensor.span,), (1,))
            memory = flat.view(torch.uint8).numpy() if tensor.span else np.empty(0, np.uint8)
            arrays[name] = logical_view(memory.view(tensor.dtype), tensor)
        self._plan(**arrays)


def run(
    bind: Callable[..., Binding], tensors: tuple[Tensor, ...], *options: object, check: bool
) -> list[Tensor]:
    """Run the problem that `bind(metadata, *options)` gives. Its kernel is cached."""
    metas = tuple([(each.shape, each.stride(), each.dtype, each.device) for each in tensors])
    return _kernel(bind, metas, options, kernel_settings(metas[0][2]), check)(*tensors)


@lru_cache(maxsize=MOST_PLANS)
def _kernel(
    bind: Callable[..., Binding],
    metas: tuple[_MetaFields, ...],
    options: tuple[object, ...],
    settings: object,
    check: bool,
) -> Kernel:
    given = [TensorMeta(tuple(shape), *rest) for shape, *rest in metas]
    return Kernel(bind(given, *options), given, check)


forget_kernels = _kernel.cache_clear
"""Makes every call select again. Binaries stay loaded, so captured graphs are not harmed."""
