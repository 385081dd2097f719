"""The two back ends of PyTorch's `scaled_dot_product_attention`.

They are called through the operators that it dispatches to. Only those give the log-sum-exp, and
run the backward pass alone, on the same `o` and `lse` as the candidates.
"""

from collections.abc import Mapping
from typing import Any

import torch

from ckprof.profiler.torch.peers.base import Call, Library
from ckprof.registry.errors import refuse_unless
from ckprof.registry.hardware.dtypes import BF16, FP16
from ckprof.registry.ops.fmha.mask import UNBOUNDED
from ckprof.registry.ops.fmha.problem import Attention, BackwardAttention, ForwardAttention

_ATEN = torch.ops.aten
_SEQUENCED = ("q", "k", "v", "o", "do", "lse")


def by_cudnn(problem: Attention, tensors: Mapping[str, Any]) -> Call:
    refuse_unless(not torch.version.hip, "PyTorch has no attention by MIOpen")
    given, mask = _batched(problem, tensors), problem.mask
    is_top_left = not mask.from_bottom or problem.s == problem.s_k
    refuse_unless(
        not mask or (is_top_left and (mask.left, mask.right) == (UNBOUNDED, 0)),
        "PyTorch gives cuDNN no mask but the causal one from the top left",
    )
    q, k, v, scale = given["q"], given["k"], given["v"], problem.softmax_scale
    if isinstance(problem, ForwardAttention):
        bias = given.get("bias")
        if problem.bias == "boolean":  # PyTorch converts it in every call, which is not timed here.
            bias = q.new_zeros(given["bias"].shape).masked_fill(~given["bias"], -torch.inf)
        bias = None if bias is None else bias.expand(problem.b, problem.h, -1, -1)

        def forward() -> dict[str, Any]:
            o, lse, *_ = _ATEN._scaled_dot_product_cudnn_attention(
                q, k, v, bias, problem.lse, 0.0, bool(mask), scale=scale
            )
            return _outputs(problem, o=o, lse=lse.flatten(2) if problem.lse else None)

        return Call("cuDNN", forward)
    refuse_unless(problem.bias == "none", "PyTorch has no gradients with a bias by cuDNN")
    seed = torch.zeros((), dtype=torch.int64, device=q.device)
    lse = given["lse"].contiguous()[..., None]
    arguments = (given["do"], q, k, v, given["o"], lse, seed, seed)

    def backward() -> dict[str, Any]:
        dq, dk, dv = _ATEN._scaled_dot_product_cudnn_attention_backward(
            *arguments, None, None, None, problem.s, problem.s_k, 0.0, bool(mask), scale=scale
        )
        return _outputs(problem, dq=dq, dk=dk, dv=dv)

    return Call("cuDNN", backward)


def by_flash(problem: Attention, tensors: Mapping[str, Any]) -> Call:
    """FlashAttention takes its tensors as [b, s, h, d], and aligns masks at the bottom right."""
    given, mask = _batched(problem, tensors), problem.mask
    refuse_unless(problem.bias == "none", "PyTorch gives FlashAttention no bias")
    refuse_unless(problem.d == problem.d_v, "FlashAttention has one head size")
    refuse_unless(
        not mask or mask.from_bottom or problem.s == problem.s_k,
        "FlashAttention has no mask from the top left",
    )
    name = "PyTorch's flash attention" if torch.version.hip else "FlashAttention-2"
    is_causal = (mask.left, mask.right) == (UNBOUNDED, 0)
    options: dict[str, Any] = {"scale": problem.softmax_scale}
    if mask and not is_causal:
        options |= {"window_size_left": mask.left, "window_size_right": mask.right}
    q, k, v = (given[it].transpose(1, 2) for it in "qkv")
    shared = (None, None, problem.s, problem.s_k, 0.0, is_causal)
    if isinstance(problem, ForwardAttention):

        def forward() -> dict[str, Any]:
            o, lse, *_ = _ATEN._flash_attention_forward(q, k, v, *shared, False, **options)
            return _outputs(problem, o=o.transpose(1, 2), lse=lse)

        return Call(name, forward)
    do, o = (given[it].transpose(1, 2) for it in ("do", "o"))
    state = torch.zeros(2, dtype=torch.int64, device=q.device).view(torch.uint64)
    lse = given["lse"].contiguous()

    def backward() -> dict[str, Any]:
        found = _ATEN._flash_attention_backward(
            do, q, k, v, o, lse, *shared, state, state, **options
        )
        dq, dk, dv = (it.transpose(1, 2) for it in found)
        return _outputs(problem, dq=dq, dk=dk, dv=dv)

    return Call(name, backward)


def _batched(problem: Attention, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """The tensors in batch mode. Groups of equal length are a batch with other strides."""
    refuse_unless(problem.dtype in (FP16, BF16), "PyTorch's fused attention takes fp16 and bf16")
    refuse_unless(not problem.p_drop, "PyTorch drops other scores, so it cannot be checked")
    refuse_unless(not problem.fp32_bias, "PyTorch's fused attention takes a bias of q's type")
    refuse_unless(problem.bias != "alibi", "PyTorch's attention has no ALiBi")
    refuse_unless(
        not (problem.sink_logit or problem.mask.sinks), "PyTorch's attention has no sinks"
    )
    refuse_unless(
        not (problem.q_lengths or problem.k_lengths or problem.q_spans or problem.k_spans),
        "PyTorch's attention takes sequences of one length",
    )
    refuse_unless(
        problem.mask.reach(problem.s, problem.s_k)[0] == problem.s > 0,
        "PyTorch's back ends differ on rows that see no key",
    )
    if isinstance(problem, ForwardAttention):
        refuse_unless(
            not (problem.lse and problem.mode == "group" and problem.b > 1),
            "PyTorch gives lse in another layout",
        )
        plain = Attention.model_fields.keys() | {"lse"}
        for name, field in type(problem).model_fields.items():
            refuse_unless(
                name in plain or getattr(problem, name) == field.default,
                f"PyTorch's attention has no {name}",
            )
    else:
        assert isinstance(problem, BackwardAttention)
        refuse_unless(not problem.deterministic, "PyTorch's fast gradients are not deterministic")
    return {
        name: it[0].unflatten(1, (problem.b, -1)).transpose(0, 1)
        if problem.mode == "group" and name in _SEQUENCED
        else it
        for name, it in tensors.items()
    }


def _outputs(problem: Attention, **results: Any) -> dict[str, Any]:
    """Join the groups again. This uses only views, because a copy would count against the peer."""
    return {
        name: results[name].transpose(0, 1).view(problem.outputs[name].shape)
        if problem.mode == "group"
        else results[name]
        for name in problem.outputs
    }


PEERS = [Library(op, call) for op in ("fmha_fwd", "fmha_bwd") for call in (by_cudnn, by_flash)]
