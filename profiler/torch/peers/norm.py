"""Normalisations by the kernels that `torch.nn.functional` and its gradients use."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from ckprof.profiler.torch.peers.base import Call, Library, in_our_layout
from ckprof.registry.errors import refuse_unless
from ckprof.registry.ops.norm.backward import NormBackwardProblem
from ckprof.registry.ops.norm.forward import NormForwardProblem
from ckprof.registry.ops.norm.problem import NormProblem

aten = torch.ops.aten
_UNFUSED = "PyTorch, unfused"


def _is_fused(problem: NormProblem) -> bool:
    return problem.residual or problem.activation != "none"


def _require_types(problem: NormProblem) -> None:
    refuse_unless(
        problem.is_batch or problem.parameter_type == "native",
        "only PyTorch's batch norm takes fp32 parameters with another type",
    )


def _statistics(problem: NormForwardProblem, x: Any) -> dict[str, Any]:
    """PyTorch keeps these to itself, or rounds them to 16 bits. Only the check needs them."""
    lines = x.transpose(0, 1) if problem.is_batch else x
    lines = lines.double().reshape(*problem.statistic.shape, problem.count)
    variance, mean = torch.var_mean(lines, -1, correction=0)
    variance = variance if problem.centred else lines.square().mean(-1)
    return {"mean": mean, "rstd": (variance + problem.epsilon).rsqrt()}


def forward(problem: NormForwardProblem, tensors: Mapping[str, Any]) -> Call:
    refuse_unless(not problem.is_quantised, "PyTorch's norms do not quantise")
    _require_types(problem)
    gamma, beta, epsilon = tensors.get("gamma"), tensors.get("beta"), problem.epsilon
    running: list[Any] = [tensors.get(name) for name in ("running_mean", "running_var")]
    if problem.is_batch:
        # cuDNN and MIOpen are used only with fp32 parameters, and the statistics change in place.
        gamma, beta, *running = (
            it if it is None else it.float().clone() for it in (gamma, beta, *running)
        )

    def normalised(x: Any) -> Any:
        if problem.is_batch:
            options = problem.training, problem.momentum or 0, epsilon
            return functional.batch_norm(x, *running, gamma, beta, *options)
        if problem.norm == "group":
            return functional.group_norm(x, problem.groups, gamma, beta, epsilon)
        if problem.norm == "rms":
            return functional.rms_norm(x, [problem.c], gamma, epsilon)
        return functional.layer_norm(x, [problem.c], gamma, beta, epsilon)

    def run() -> dict[str, Any]:
        x = tensors["x"] + tensors["residual"] if problem.adds_before else tensors["x"]
        y = normalised(x).add_(tensors["residual"]) if problem.adds_after else normalised(x)
        if problem.activation != "none":
            y = getattr(functional, problem.activation)(y, inplace=True)
        return {"y": y, "sum": x, "new_mean": running[0], "new_var": running[1]}

    def checked(results: dict[str, Any]) -> dict[str, Any]:
        if problem.momentum is not None:
            for own, name in zip(running, ("running_mean", "running_var"), strict=True):
                own.copy_(tensors[name])
            results = run()
        return results | _statistics(problem, results["sum"])

    name = _UNFUSED if _is_fused(problem) else "PyTorch"
    return Call(name, in_our_layout(problem, tensors, run, checked), not _is_fused(problem))


def backward(problem: NormBackwardProblem, tensors: Mapping[str, Any]) -> Call:
    refuse_unless(not _is_fused(problem), "PyTorch has no fused gradient")
    refuse_unless(problem.training, "PyTorch's gradient in inference takes a variance, not rstd")
    _require_types(problem)
    x, dy, rstd = (tensors[name] for name in ("x", "dy", "rstd"))
    mean: Any = tensors.get("mean")
    gamma = tensors.get(
        "gamma", tensors["dgamma"].new_ones(problem.c) if problem.of_parameters else None
    )
    wanted = [name in problem.outputs for name in ("dx", "dgamma", "dbeta")]
    name = "PyTorch"
    call: Callable[[], Any]
    if problem.is_batch:
        gamma = gamma if gamma is None else gamma.float()
        # The forward call says which library is used, and gives the buffer that cuDNN wants back.
        *_, reserve, library = aten._batch_norm_impl_index(
            x, gamma, gamma, None, None, True, 0, 1e-5, True
        )
        given = library, x, dy, gamma, None, None, mean, rstd, True, 1e-5, wanted, reserve
        call = partial(aten._batch_norm_impl_index_backward, *given)
    elif problem.norm == "group":
        sizes = problem.n, problem.c, problem.pixels, problem.groups
        saved = x.contiguous(), mean.to(x.dtype), rstd.to(x.dtype), gamma
        name += ", with 16-bit statistics" * (problem.dtype.bytes == 2)

        def call() -> Any:
            return aten.native_group_norm_backward(dy.contiguous(), *saved, *sizes, wanted)
    elif problem.norm == "rms":
        refuse_unless(x.is_cuda, "PyTorch has this gradient only on a GPU")
        call = partial(
            aten._fused_rms_norm_backward, dy, x, [problem.c], rstd[:, None], gamma, wanted[:2]
        )
    else:
        saved = mean[:, None], rstd[:, None], gamma, gamma
        call = partial(aten.native_layer_norm_backward, dy, x, [problem.c], *saved, wanted)

    def run() -> dict[str, Any]:
        return dict(zip(("dx", "dgamma", "dbeta"), call(), strict=False))

    return Call(name, in_our_layout(problem, tensors, run), name == "PyTorch")


PEERS = (Library("norm_fwd", forward), Library("norm_bwd", backward))
