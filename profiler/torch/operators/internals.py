"""Every use of PyTorch's internals, each with the reason for it.

Only the back end of `torch.compile` needs private interfaces.
"""

from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import torch


def without_override(function: FunctionType) -> Callable[..., object]:
    """Copy a function of `torch.nn.functional` so that a mode sees the calls inside it.

    The original hands itself to a `TorchFunctionMode` as a single call. The public way around
    that, `redispatch_function`, is missing from the oldest PyTorch that ckprof supports.
    """
    tests = (f"has_torch_function{ending}" for ending in ("", "_unary", "_variadic"))
    return with_own_globals(function, **dict.fromkeys(tests, lambda *tensors: False))


def with_own_globals(function: FunctionType, **changed: object) -> Callable[..., Any]:
    """A copy of a function, whose global names are a copy of its module's."""
    names = {**function.__globals__, **changed}
    twin = FunctionType(function.__code__, names, function.__name__, function.__defaults__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def inductor_options(mode: str | None) -> dict[str, Any]:
    """The options that a mode of `torch.compile` stands for."""
    from torch import _inductor

    return dict(_inductor.list_mode_options(mode or "default"))


def compile_with_inductor(
    graph: torch.fx.GraphModule,
    inputs: Sequence[object],
    options: Mapping[str, Any],
    stage: str,
    rewrite: Callable[[torch.fx.Graph, bool], None],
) -> Callable[..., object]:
    """Inductor's interface for other back ends, and for their passes, lies in its own package.

    `rewrite` also learns whether Inductor is going to make the graph's convolutions channels-last.
    """
    from torch import _inductor
    from torch._inductor.custom_graph_pass import CustomGraphPass
    from torch._inductor.graph import GraphLowering

    trains = torch.is_grad_enabled() and any(getattr(it, "requires_grad", False) for it in inputs)

    def run(own: torch.fx.Graph) -> None:
        converts = GraphLowering.decide_layout_opt(own.owning_module, is_inference=not trains)
        # Otherwise Inductor would decide again, by the convolutions that are left to it.
        _inductor.config.layout_optimization = converts
        rewrite(own, converts)

    # Inductor restores the options that it is given.
    options = {"layout_optimization": _inductor.config.layout_optimization, **options}
    # Without a uuid Inductor caches no graph, which would outlive the decisions that it holds.
    methods = {"__call__": staticmethod(run), "uuid": lambda _: None}
    custom = type("CkprofPass", (CustomGraphPass,), methods)()
    compiled: Callable[..., object] = _inductor.compile(graph, inputs, {**options, stage: custom})
    return compiled
