"""Attention. Its backward pass reads the forward's log-sum-exp, so the two are served together."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import gcd
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.nn.attention import SDPBackend, sdpa_kernel

from ckprof.profiler.runtime.arrays import ALIGNMENT
from ckprof.profiler.torch.operators.eager import Backward, Passes, function_of
from ckprof.profiler.torch.operators.kernels import Binding, Policy, kernel_for, run
from ckprof.profiler.torch.operators.metadata import TensorMeta
from ckprof.profiler.torch.operators.registration import (
    JOINT_DIRECTIONS,
    Derivative,
    Served,
    Step,
    define,
    joint_step,
    present,
    recomputed_gradients,
)
from ckprof.profiler.torch.operators.settings import (
    autocast,
    autocast_type,
    needs_gradient,
)
from ckprof.registry.core.problem import Problem
from ckprof.registry.core.problem import Tensor as ProblemTensor
from ckprof.registry.errors import InputError, refuse_unless
from ckprof.registry.ops.fmha.fields import MAX_HEAD
from ckprof.registry.ops.fmha.problem import BackwardAttention, ForwardAttention
from ckprof.registry.reading import validated

_OPTIONS = "Tensor? bias, bool causal, float? scale"


def _layout(q: TensorMeta) -> str:
    """A projection's output is bshd. O gets Q's layout, which is what the next projection needs."""
    return "bshd" if q.shape[2] > 1 and q.strides[1] < q.strides[2] else "bhsd"


def _like(q: TensorMeta, shape: Sequence[int]) -> TensorMeta:
    """A dense tensor with the order of axes of Q, or of K or V."""
    return q.packed(shape, ["bhsd".index(axis) for axis in _layout(q)])


def _outputs(q: TensorMeta, v: TensorMeta, with_lse: bool) -> dict[str, TensorMeta]:
    lse = q.packed(q.shape[:3] if with_lse else (0,))._replace(dtype=torch.float32)
    return {"o": _like(q, (*q.shape[:3], v.shape[3])), "lse": lse}


def _strides(name: str, meta: TensorMeta) -> dict[str, object]:
    """The field that lets kernels read a tensor in place. Without it, the tensor is copied.

    Beyond a contiguous last axis, Q, K, V and dO need rows that are as well aligned as dense ones.
    Otherwise only the slowest kernels could take them, which costs more than the copy.
    """
    *outer, (length, stride) = zip(meta.shape, meta.strides, strict=True)
    in_place = stride == 1 or length == 1
    if name != "bias":
        vector = gcd(length, ALIGNMENT // meta.dtype.itemsize)
        in_place &= all(size == 1 or step % vector == 0 for size, step in outer)
        in_place &= meta.shape[2] == 1 or meta.strides[2] > 0
    return {f"strides_{name}": meta.strides[:3]} if in_place else {}


def _fields(
    given: Sequence[TensorMeta], has_bias: bool, causal: bool, scale: float | None
) -> dict[str, object]:
    q, k, v = given[:3]
    refuse_unless(scale is None or scale > 0, "scale is not positive")
    fields = dict(zip(("b", "h", "s", "d"), q.shape, strict=True))
    shared = {"dtype": q.type_name(), "layout": _layout(q), "o_layout": _layout(q)}
    return {
        **fields,
        **shared,
        "h_k": k.shape[1],
        "s_k": k.shape[2],
        "d_v": v.shape[3],
        "mask": "causal" if causal else "none",
        "scale": float(scale or 0),
        **_strides("q", q),
        **_strides("k", k),
        **_strides("v", v),
        **(_bias_fields(given[-1]) if has_bias else {}),
    }


def _bias_fields(bias: TensorMeta) -> dict[str, object]:
    axes = [name for name, size in zip(("batch", "head"), bias.shape, strict=False) if size != 1]
    return {
        "bias": "boolean" if bias.dtype == torch.bool else "added",
        "bias_per": "_and_".join(axes) or "all",
        "fp32_bias": bias.dtype == torch.float32,
        **_strides("bias", bias),
    }


def _binding(problem: ForwardAttention | BackwardAttention, q: TensorMeta) -> Binding:
    def metas(tensors: Mapping[str, ProblemTensor]) -> dict[str, TensorMeta]:
        return {
            name: TensorMeta(it.shape, it.strides, getattr(torch, it.element.numpy_name), q.device)
            for name, it in tensors.items()
        }

    return Binding(problem, metas(problem.inputs), metas(problem.outputs))


def _bind(
    given: Sequence[TensorMeta], causal: bool, scale: float | None, with_lse: bool
) -> Binding:
    """`given` describes q, k, v and an optional bias."""
    fields = _fields(given, len(given) == 4, causal, scale) | {"lse": with_lse}
    return _binding(validated(ForwardAttention, fields), given[0])


def _bind_backward(
    given: Sequence[TensorMeta], causal: bool, scale: float | None, dbias: bool
) -> Binding:
    """`given` describes q, k, v, o, lse, do and an optional bias."""
    fields = _fields(given, len(given) == 7, causal, scale)
    _, k, v, o, _, do = given[:6]
    fields |= _strides("o", o) | _strides("do", do)
    fields |= _strides("dk", _like(k, k.shape)) | _strides("dv", _like(v, v.shape))
    fields |= {"dbias": dbias, "deterministic": torch.are_deterministic_algorithms_enabled()}
    return _binding(validated(BackwardAttention, fields), given[0])


def _forward(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None, *options: Any) -> object:
    o, *lse = run(_bind, present(q, k, v, bias), *options[:-1], policy=options[-1])
    return o, lse[0] if lse else o.new_empty(0, dtype=torch.float32)


def _gradients(*arguments: Any) -> list[Tensor]:
    return run(_bind_backward, present(*arguments[:7]), *arguments[7:-1], policy=arguments[-1])


def _fake_forward(q: Tensor, k: Tensor, v: Tensor, *rest: object) -> tuple[Tensor, ...]:
    with_lse = bool(rest[-2])
    return tuple(
        meta.empty() for meta in _outputs(TensorMeta.of(q), TensorMeta.of(v), with_lse).values()
    )


def _fake_gradients(q: Tensor, k: Tensor, v: Tensor, *rest: Any) -> list[Tensor]:
    bias, *_, dbias, _ = rest[3:]
    found = [_like(TensorMeta.of(each), each.shape).empty() for each in (q, k, v)]
    return [*found, bias.new_empty(*q.shape[:3], k.shape[2])] if dbias else found


def _save(ctx: FunctionCtx, inputs: Sequence[object], output: Sequence[Tensor]) -> None:
    q, k, v, bias, *ctx.options, _, ctx.policy = inputs
    ctx.save_for_backward(q, k, v, *output, bias)
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)


def _backward(ctx: FunctionCtx, do: Tensor) -> Sequence[Tensor]:
    q, k, v, o, lse, bias = ctx.saved_tensors
    options = *ctx.options, ctx.needs_input_grad[3], ctx.policy
    dq, dk, dv, *dbias = _GRADIENTS(q, k, v, o, lse, do, bias, *options)
    return dq, dk, dv, *(each.sum_to_size(bias.shape) for each in dbias)


def _their_backward(ctx: FunctionCtx, do: Tensor) -> Sequence[Tensor]:
    """Of PyTorch's kernels, only the unfused one has a second derivative."""
    q, k, v, _, _, bias = ctx.saved_tensors
    theirs = partial(_unfused, *ctx.options)
    return recomputed_gradients(theirs, (q, k, v, bias), ctx.needs_input_grad, do)


def _unfused(
    causal: bool, scale: float | None, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None
) -> Tensor:
    bias = None if mask is None else _bias_of(mask, q, k)
    if causal and bias is not None:  # PyTorch takes only one of the two.
        seen = torch.ones(bias.shape[2:], dtype=torch.bool, device=bias.device).tril()
        bias = bias.masked_fill(~seen, False if bias.dtype == torch.bool else -torch.inf)
    with sdpa_kernel(SDPBackend.MATH):
        return _Options(causal and bias is None, scale, True).theirs(False, q, k, v, bias)


_ATTENTION = define(
    f"attention(Tensor q, Tensor k, Tensor v, {_OPTIONS}, bool with_lse, str policy) "
    "-> (Tensor, Tensor)",
    _forward,
    _fake_forward,
    Derivative(_save, _backward, _their_backward),
)
_GRADIENTS = define(
    "attention_gradients(Tensor q, Tensor k, Tensor v, Tensor o, Tensor lse, Tensor do, "
    f"{_OPTIONS}, bool dbias, str policy) -> Tensor[]",
    _gradients,
    _fake_gradients,
)


def _require_mask(mask: Tensor, scores: tuple[int, ...]) -> None:
    """Integers are refused, since a mask of 0 and 1 would be added and hide nothing."""
    if mask.dtype != torch.bool and not mask.is_floating_point():
        raise InputError(f"the mask has dtype {mask.dtype}, but must be boolean or floating")
    refuse_unless(mask.dtype != torch.float64, "ckprof.torch has no kernels for a float64 mask")
    lengths = zip(mask.shape[::-1], scores[::-1], strict=False)
    if mask.dim() > 4 or not all(length in (1, wanted) for length, wanted in lengths):
        raise InputError(f"the mask has shape {tuple(mask.shape)}, but the scores have {scores}")


def _bias_of(mask: Tensor, q: Tensor, k: Tensor) -> Tensor:
    """View a mask as a matrix of queries by keys, which sequences or heads may share."""
    return mask[(None,) * (4 - mask.dim())].expand(-1, -1, q.shape[2], k.shape[2])


def _metas_of(q: Tensor, k: Tensor, v: Tensor, *mask: Tensor) -> list[TensorMeta]:
    """Describe Q, K, V and the optional bias as the kernels read them."""
    return [*map(TensorMeta.of, (q, k, v, *(_bias_of(it, q, k) for it in mask)))]


class _Options(NamedTuple):
    """A call without its tensors, which a step must not keep alive."""

    causal: bool
    scale: float | None
    trains: bool

    def ours(self, policy: Policy, q: Tensor, k: Tensor, v: Tensor, *mask: Tensor) -> Tensor:
        bias = _bias_of(mask[0], q, k) if mask else None
        return _ATTENTION(q, k, v, bias, self.causal, self.scale, self.trains, policy)[0]

    def eager(self, policy: Policy, *tensors: Tensor) -> Callable[..., Tensor]:
        given, needed = _metas_of(*tensors), list(map(needs_gradient, tensors))
        causal, scale, trains = self
        o, lse = _outputs(given[0], given[2], trains).values()

        def backward_for(do: TensorMeta) -> Backward:
            metas, options = [*given[:3], o, lse, do, *given[3:]], (causal, scale, any(needed[3:]))
            kernel = kernel_for(_bind_backward, metas, *options, policy=policy)

            def backward(do: Tensor, o: Tensor, lse: Tensor, *operands: Tensor) -> list[Tensor]:
                found = kernel(*operands[:3], o, lse, do, *operands[3:])
                return [*found[:3], *(it.sum_to_size(operands[3].shape) for it in found[3:])]

            return backward

        def their_backward(do: Tensor, o: Tensor, lse: Tensor, *operands: Tensor) -> list[Tensor]:
            return recomputed_gradients(partial(_unfused, causal, scale), operands, needed, do)

        def saved(operands: Sequence[Tensor], outputs: Sequence[Tensor]) -> Sequence[Tensor]:
            return *outputs, *operands

        forward = kernel_for(_bind, given, *self, policy=policy)
        return function_of(Passes(forward, o, saved, backward_for, their_backward), trains)

    def theirs(self, is_autocast: bool, q: Tensor, k: Tensor, v: Tensor, *mask: Tensor) -> Tensor:
        """Round the mask as PyTorch does under autocast, so that a race includes that time."""
        if is_autocast and mask and mask[0].is_floating_point():
            mask = (mask[0].to(q.dtype),)
        gqa = q.shape[1] != k.shape[1]
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, *mask, is_causal=self.causal, scale=self.scale, enable_gqa=gqa
        )


class Attention:
    """A call of `scaled_dot_product_attention`."""

    directions: tuple[str, ...] = JOINT_DIRECTIONS

    def __init__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> None:
        # A seed is part of a problem, so each call would need a selection of its own.
        refuse_unless(not dropout_p, "the operator has no dropout")
        tensors = query, key, value
        refuse_unless(all(it.dim() == 4 for it in tensors), "the tensors are not [b, h, s, d]")
        batches_match = query.shape[0] == key.shape[0] and key.shape[:2] == value.shape[:2]
        refuse_unless(batches_match, "the tensors are broadcast against each other")
        refuse_unless(
            max(query.shape[3], value.shape[3]) <= MAX_HEAD, f"a head is larger than {MAX_HEAD}"
        )
        self.arguments: tuple[Tensor | None, ...] = present(*tensors, attn_mask)
        q, k, v = autocast(*tensors)
        if attn_mask is not None:
            _require_mask(attn_mask, (*query.shape[:3], key.shape[2]))
            if attn_mask.dtype not in (torch.bool, q.dtype):  # A mask is never rounded.
                attn_mask = attn_mask.float()
        self.tensors = present(q, k, v, attn_mask)
        self.options = _Options(is_causal, scale, needs_gradient(*self.tensors))

    def operator(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        return partial(self.options.ours, policy)

    def eager(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        return self.options.eager(policy, *self.tensors)

    def later_problems(self) -> list[Problem]:
        (q, k, _, *mask), (causal, scale, trains) = self.tensors, self.options
        metas = _metas_of(*self.tensors)
        if trains:
            return [_bind(metas, causal, scale, False).problem]
        if not (causal or mask):
            return []
        # One query sees a dense cache. Its length is odd, so the kernel will take any other too.
        keys = k.shape[2] + 1 | 1
        query = _like(metas[0], (*q.shape[:2], 1, q.shape[3]))
        cache = [it.packed((*it.shape[:2], keys, it.shape[3])) for it in metas[1:3]]
        rows = [it.packed((*it.shape[:2], 1, keys)) for it in metas[3:]]
        return [_bind([query, *cache, *rows], False, scale, False).problem]

    def steps(self) -> list[Step]:
        q, _, _, *mask = given = self.tensors
        metas = _metas_of(*self.tensors)
        causal, scale, trains = self.options
        problems = [_bind(metas, causal, scale, trains).problem]
        if trains:
            o, lse = _outputs(metas[0], metas[2], True).values()
            saved = [*metas[:3], o, lse, o, *metas[3:]]
            problems.append(_bind_backward(saved, causal, scale, needs_gradient(*mask)).problem)
        theirs = partial(self.options.theirs, autocast_type(q) is not None)
        return [joint_step(problems, given, self.options.eager, theirs)]
