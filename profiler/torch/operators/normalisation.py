"""Layer, RMS, group and batch norm. One operator serves them all, on tensors [n, c, ...].

The four functions at the end have the signatures of `torch.layer_norm` and its siblings.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.nn import functional

from ckprof.profiler.torch.operators.internals import copy_each
from ckprof.profiler.torch.operators.kernels import Binding, Policy, run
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
    reshaped,
)
from ckprof.profiler.torch.operators.settings import autocast_to_fp32, needs_gradient
from ckprof.registry.core.problem import Problem
from ckprof.registry.core.problem import Tensor as Described
from ckprof.registry.errors import InputError, refuse_unless
from ckprof.registry.ops.norm.backward import NormBackwardProblem
from ckprof.registry.ops.norm.forward import LEAST_EPSILON, NormForwardProblem
from ckprof.registry.ops.norm.problem import NormProblem
from ckprof.registry.reading import validated

_RESULTS = ("y", "mean", "rstd", "new_mean", "new_var")
_OPTIONS = "str norm, int groups, str affine, bool training"


def _in_layout(x: TensorMeta) -> tuple[str, TensorMeta]:
    """A tensor runs channels-last if it lies so. Any other is copied unless it is contiguous."""
    first, last = x.packed(x.shape), x.packed(x.shape, (0, *range(2, len(x.shape)), 1))
    return (
        ("NHWC", last) if x.has_layout_of(last) and not x.has_layout_of(first) else ("NCHW", first)
    )


def _fields(x: TensorMeta, gamma: TensorMeta, options: Sequence[object]) -> dict[str, object]:
    n, c, *spatial = x.shape
    return {
        "dtype": x.type_name(),
        "n": n,
        "c": c,
        "input": tuple(spatial),
        "layout": _in_layout(x)[0],
        **dict(zip(("norm", "groups", "affine", "training"), options, strict=True)),
        "parameter_type": "fp32" if gamma.dtype == torch.float32 else "native",
    }


def _binding(problem: NormProblem, x: TensorMeta) -> Binding:
    """Tensors of x's shape get the strides that PyTorch would give them, also on unit axes."""
    large = _in_layout(x)[1]

    def metas(tensors: Mapping[str, Described]) -> dict[str, TensorMeta]:
        return {
            name: large
            if name in ("x", "y", "dy", "dx")
            else x.packed(it.shape)._replace(dtype=getattr(torch, it.element.numpy_name))
            for name, it in tensors.items()
        }

    return Binding(problem, metas(problem.inputs), metas(problem.outputs))


def _bind(given: Sequence[TensorMeta], *options: object) -> Binding:
    """`given` describes x, and those of gamma, beta and the running statistics that exist."""
    *shared, momentum, epsilon = options
    fields = _fields(given[0], given[min(1, len(given) - 1)], shared)
    problem = validated(NormForwardProblem, fields | {"momentum": momentum, "epsilon": epsilon})
    return _binding(problem, given[0])


def _bind_backward(given: Sequence[TensorMeta], *options: object) -> Binding:
    """`given` describes x, dy, the statistics, and gamma if the gradient of x needs it."""
    *shared, gradients, parameter_type = options
    fields = _fields(given[0], given[0]._replace(dtype=parameter_type), shared)
    return _binding(validated(NormBackwardProblem, fields | {"gradients": gradients}), given[0])


def _forward(x: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    """Results that the call does not have are empty."""
    tensors, (*options, policy) = present(x, *arguments[:4]), arguments[4:]
    y, *statistics = run(_bind, tensors, *options, policy=policy)
    if options[0] == "rms":
        statistics.insert(0, x.new_empty(0, dtype=torch.float32))
    missing = len(_RESULTS) - 1 - len(statistics)
    return y, *statistics, *(x.new_empty(0, dtype=torch.float32) for _ in range(missing))


def _fake_forward(x: Tensor, *arguments: object) -> tuple[Tensor, ...]:
    norm, groups, _, training, momentum, *_ = arguments[4:]
    shapes = {"batch": (x.shape[1],), "group": (x.shape[0], groups)}
    exist = (training and norm != "rms", training, momentum is not None, momentum is not None)
    statistics = (
        x.new_empty(shapes.get(str(norm), x.shape[:1]) if it else 0, dtype=torch.float32)
        for it in exist
    )
    return _in_layout(TensorMeta.of(x))[1].empty(), *statistics


def _gradients(
    x: Tensor, dy: Tensor, mean: Tensor, rstd: Tensor, gamma: Tensor | None, *options: Any
) -> list[Tensor]:
    *shared, gradients, policy = options
    needed = (
        mean if shared[0] != "rms" else None,
        rstd,
        None if gradients == "parameters" else gamma,
    )
    parameter_type = x.dtype if gamma is None else gamma.dtype
    tensors = present(x, dy, *needed)
    return run(_bind_backward, tensors, *shared, gradients, parameter_type, policy=policy)


def _fake_gradients(
    x: Tensor, dy: Tensor, mean: Tensor, rstd: Tensor, gamma: Tensor | None, *options: object
) -> list[Tensor]:
    _, _, affine, _, gradients, _ = options
    data = [_in_layout(TensorMeta.of(x))[1].empty()] * (gradients != "parameters")
    if gamma is None or gradients == "data":
        return data
    return [*data, *(gamma.new_empty(gamma.shape) for _ in str(affine).split("_"))]


def _which(of_data: bool, of_parameters: bool) -> str:
    return "all" if of_data and of_parameters else "data" if of_data else "parameters"


def _save(ctx: FunctionCtx, inputs: Sequence[Tensor], output: Sequence[Tensor]) -> None:
    x, gamma, _, running_mean, running_var, *ctx.options, _, ctx.epsilon, ctx.policy = inputs
    mean, rstd = output[1:3]
    if not ctx.options[-1]:  # A later call in training may change the running statistics.
        mean, rstd = running_mean.clone(), (running_var + ctx.epsilon).rsqrt()
    ctx.save_for_backward(x, mean, rstd, gamma)
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _backward(ctx: FunctionCtx, dy: Tensor) -> Sequence[Tensor]:
    (x, *saved), needed = ctx.saved_tensors, ctx.needs_input_grad
    gradients = _which(needed[0], needed[1] or needed[2])
    found = _NORM_GRADIENTS(x, dy, *saved, *ctx.options, gradients, ctx.policy)
    return *[None] * (gradients == "parameters"), *found


def _their_backward(ctx: FunctionCtx, dy: Tensor) -> Sequence[Tensor]:
    """No gradient depends on the value of beta, so zeros stand in for it."""
    x, mean, rstd, gamma = ctx.saved_tensors
    options = _Options._make([*ctx.options, None, ctx.epsilon])
    beta = torch.zeros_like(gamma, requires_grad=True) if options.affine == "gamma_beta" else None
    running = () if options.training else (mean, rstd**-2 - options.epsilon)

    def normalised(*tensors: Tensor) -> Tensor:
        return options.theirs(*(each.float() for each in tensors), *running).to(x.dtype)

    return recomputed_gradients(normalised, present(x, gamma, beta), ctx.needs_input_grad, dy)


_NORM = define(
    "norm(Tensor x, Tensor? gamma, Tensor? beta, Tensor? running_mean, Tensor? running_var, "
    f"{_OPTIONS}, float? momentum, float epsilon, str policy) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    _forward,
    _fake_forward,
    Derivative(_save, _backward, _their_backward),
)
_NORM_GRADIENTS = define(
    "norm_gradients(Tensor x, Tensor dy, Tensor mean, Tensor rstd, Tensor? gamma, "
    f"{_OPTIONS}, str gradients, str policy) -> Tensor[]",
    _gradients,
    _fake_gradients,
)


class _Options(NamedTuple):
    """A call without its tensors, which a step must not keep alive."""

    norm: str
    groups: int
    affine: str
    training: bool
    momentum: float | None
    epsilon: float

    def _spread(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Gamma, beta and the running statistics, as None where the call lacks them."""
        count = {"none": 0, "gamma": 1, "gamma_beta": 2}[self.affine]
        return [*tensors[:count], *[None] * (2 - count), *(tensors[count:] or (None, None))]

    def ours(self, policy: Policy, x: Tensor, *tensors: Tensor) -> Tensor:
        gamma, beta, *running = self._spread(tensors)
        wide = [each if each is None else each.float() for each in running]
        y, _, _, *updated = _NORM(x, gamma, beta, *wide, *self, policy)
        if self.momentum is not None:
            copy_each(running, updated)
        return y

    def theirs(self, x: Tensor, *tensors: Tensor) -> Tensor:
        gamma, beta, *running = self._spread(tensors)
        if self.norm == "batch":
            options = self.training, self.momentum or 0, self.epsilon
            return functional.batch_norm(x, *running, gamma, beta, *options)
        if self.norm == "group":
            return functional.group_norm(x, self.groups, gamma, beta, self.epsilon)
        if self.norm == "rms":
            return functional.rms_norm(x, x.shape[1:], gamma, self.epsilon)
        return functional.layer_norm(x, x.shape[1:], gamma, beta, self.epsilon)


class Normalisation:
    """A call of one of PyTorch's norms. `x` is its input as [n, c], with up to three more axes."""

    directions: tuple[str, ...] = JOINT_DIRECTIONS

    def __init__(
        self,
        input: Tensor,
        x: Tensor,
        parameters: Sequence[Tensor | None],
        options: _Options,
        running: Sequence[Tensor] = (),
    ) -> None:
        weight, bias = parameters
        given = present(
            torch.ones_like(bias) if weight is None and bias is not None else weight, bias
        )
        if any(each.dtype != x.dtype for each in given):
            given = tuple(each.float() for each in given)
        affine = ("none", "gamma", "gamma_beta")[len(given)]
        epsilon = options.epsilon or LEAST_EPSILON
        self._options = options._replace(affine=affine, epsilon=float(epsilon))
        self._shape = input.shape
        self.tensors = x, *(each.flatten() for each in given), *running

    def operator(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        options = self._options
        # No problem has empty images, and PyTorch launches nothing.
        is_empty = not prod(self.tensors[0].shape[1:])
        return reshaped(options.theirs if is_empty else partial(options.ours, policy), self._shape)

    def later_problems(self) -> list[Problem]:
        (x, *others), options = map(TensorMeta.of, self.tensors), self._options
        if options.momentum is not None:
            return [_bind([x, *others], *options._replace(training=False, momentum=None)).problem]
        if options.norm in ("layer", "rms") and not needs_gradient(*self.tensors):
            return [_bind([x.packed((1, x.shape[1])), *others], *options).problem]
        return []

    def steps(self) -> list[Step]:
        given, options = self.tensors, self._options
        x, *metas = map(TensorMeta.of, given)
        problems = [_bind([x, *metas], *options).problem]
        if needs_gradient(*given):
            gradients = _which(needs_gradient(given[0]), needs_gradient(*given[1:]))
            parameter_type = (metas or [x])[0].dtype
            problems.append(_bind_backward([x], *options[:4], gradients, parameter_type).problem)
        return [joint_step(problems, given, partial(options.ours, "loaded"), options.theirs)]


def _require_shape(shape: Sequence[int], **tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None and tuple(tensor.shape) != tuple(shape):
            raise InputError(f"{name} has shape {tuple(tensor.shape)}, but needs {tuple(shape)}")


def _over_rows(
    norm: str, input: Tensor, shape: Sequence[int], weight: Tensor, bias: Tensor, eps: float
) -> Normalisation:
    shape = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not shape or tuple(input.shape[-len(shape) :]) != shape:
        raise InputError(f"normalized_shape is {shape}, but input has {tuple(input.shape)}")
    _require_shape(shape, weight=weight, bias=bias)
    x, *parameters = autocast_to_fp32(f"{norm}_norm", input, weight, bias)
    rows = x.reshape(prod(x.shape[: -len(shape)]), prod(shape))
    return Normalisation(input, rows, parameters, _Options(norm, 1, "", True, None, eps))


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Normalisation:
    return _over_rows("layer", input, normalized_shape, weight, bias, eps)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Normalisation:
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    return _over_rows("rms", input, normalized_shape, weight, None, eps)


def _images(x: Tensor, **per_channel: Tensor | None) -> Tensor:
    if x.dim() < 2:
        raise InputError(f"input has shape {tuple(x.shape)}, but needs a batch and channels")
    _require_shape(x.shape[1:2], **per_channel)
    return x.flatten(4) if x.dim() > 5 else x


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Normalisation:
    x, *parameters = autocast_to_fp32("group_norm", input, weight, bias)
    options = _Options("group", int(num_groups), "", True, None, eps)
    return Normalisation(input, _images(x, weight=weight, bias=bias), parameters, options)


def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool = True,
) -> Normalisation:
    x = _images(input, weight=weight, bias=bias, running_mean=running_mean, running_var=running_var)
    running = present(running_mean, running_var)
    if len(running) == 1 or not (running or training):
        raise InputError("give both running_mean and running_var, or in training neither")
    if training and x.numel() == x.shape[1] > 0:
        raise InputError(
            f"training needs more than one value per channel; input has {tuple(x.shape)}"
        )
    refuse_unless(
        not any(it.requires_grad for it in running), "running statistics have no gradient"
    )
    updates = training and len(running) > 0  # PyTorch 2.11 cannot trace `bool` of a tuple.
    options = _Options("batch", 1, "", bool(training), float(momentum) if updates else None, eps)
    return Normalisation(input, x, (weight, bias), options, running)
