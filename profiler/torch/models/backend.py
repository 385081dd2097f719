"""The back end of `torch.compile(model, backend="ckprof")`.

Inductor compiles the graphs. Convolutions and products are replaced after its own rewrites, in the
forward and in the backward graph, so none of its fusions is lost. Attention is replaced before the
graph is differentiated, because its backward pass reads what its forward pass saved.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch.fx import GraphModule

from ckprof.profiler.torch.models.graph_attention import replace_attention
from ckprof.profiler.torch.models.graph_judge import Judge
from ckprof.profiler.torch.models.graph_products import replace_products
from ckprof.profiler.torch.operators.internals import compile_with_inductor, inductor_options
from ckprof.registry.errors import InputError

_HOST_US = 10.0
"""Without CUDA graphs, a call of ours must gain more than this, which it may cost the host."""
_PASS = "post_grad_custom_post_pass"


def backend(
    graph: GraphModule,
    inputs: Sequence[object],
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., object]:
    """`options` has `force`, `top` and `min_gain_us`. All others are Inductor's."""
    given = {**inductor_options(mode), **(options or {})}
    force, top = given.pop("force", False), given.pop("top", 4)
    min_gain_us = given.pop("min_gain_us", 0.0 if given.get("triton.cudagraphs") else _HOST_US)
    if _PASS in given:
        raise InputError(f"the back end ckprof needs Inductor's option {_PASS} for itself")
    if not (isinstance(top, int) and top >= 0 and min_gain_us >= 0):
        raise InputError(f"top and min_gain_us must be 0 or more; found {top} and {min_gain_us}")
    judge = Judge(force, top, min_gain_us)
    replace_attention(graph, judge)
    return compile_with_inductor(graph, inputs, given, _PASS, partial(replace_products, judge))
