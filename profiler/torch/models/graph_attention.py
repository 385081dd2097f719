"""Gives the attention of a graph from TorchDynamo to our kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.nn import functional

from ckprof.profiler.torch.models.calls import CALLS, Function, InterceptingMode
from ckprof.profiler.torch.models.graph_judge import POLICY, Example, Judge, Question
from ckprof.profiler.torch.operators.attention import Attention
from ckprof.profiler.torch.operators.eager import Args, Kwargs
from ckprof.profiler.torch.operators.registration import Step
from ckprof.profiler.torch.operators.settings import needs_gradient
from ckprof.registry.errors import InputError, UnsupportedError, refuse_unless

_HOLDERS = (functional.scaled_dot_product_attention, functional.multi_head_attention_forward)


def replace_attention(graph: GraphModule, judge: Judge) -> None:
    """Each call is judged later, when it is traced under its autocast."""
    for module in graph.modules():
        if isinstance(module, GraphModule):
            for node in module.graph.nodes:
                if node.op == "call_function" and node.target in _HOLDERS:
                    node.target = _judged(node.target, node.meta.get("example_value"), judge)
            module.recompile()


def _judged(function: Function, example: object, judge: Judge) -> Callable[..., object]:
    order = _order_of(example) if isinstance(example, Tensor) else None

    def attention(*args: object, **kwargs: object) -> object:
        with _AttentionMode(judge):
            result = function(*args, **kwargs)
        if order is None:
            return result
        # The graph may go on to view the result, so it needs the layout that it was traced with.
        undoing = sorted(range(len(order)), key=order.__getitem__)
        return torch.permute(result, order).contiguous().permute(undoing)

    return attention


def _order_of(tensor: Tensor) -> list[int] | None:
    with suppress(UnsupportedError):
        strides = Example.of(tensor).meta.strides
        return sorted(range(tensor.dim()), key=lambda axis: -strides[axis])
    return None


class _AttentionMode(InterceptingMode):
    def __init__(self, judge: Judge) -> None:
        super().__init__()
        self.judge = judge

    def intercept(self, function: Function, args: Args, kwargs: Kwargs) -> object:
        if CALLS.get(function) is Attention:
            with suppress(InputError, UnsupportedError):
                return self._ours(*args, **kwargs)
        return function(*args, **kwargs)

    def _ours(self, *args: Any, **kwargs: Any) -> Tensor:
        call = Attention(*args, **kwargs)
        refuse_unless(type(call.options.scale) in (float, int, type(None)), "the scale is symbolic")
        tensors = (Example.of(each, needs_gradient(each)) for each in call.tensors)
        [is_ours] = self.judge.answers([Question(_step, (*call.options[:2], *tensors))])
        refuse_unless(is_ours, "PyTorch is faster")
        return call.operator((), POLICY)(*call.tensors)


def _step(
    causal: bool, scale: float | None, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None
) -> Step:
    """Under autocast, PyTorch's kernel would get a mask in the type of the queries."""
    with torch.autocast(q.device.type, q.dtype, q.element_size() == 2):
        return Attention(q, k, v, mask, is_causal=causal, scale=scale).steps()[0]
