"""Layer, RMS, group and batch norm. One operator serves them all.

A layer or RMS norm works along the last axis, and the others take tensors [n, c, ...].
The four functions at the end have the signatures of `torch.layer_norm` and its siblings. They
also take the activation that follows, which an eager call fuses into its kernels.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.nn import functional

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
_OVER_ROWS = ("layer", "rms")
_PARAMETER_COUNTS = {"none": 0, "gamma": 1, "gamma_beta": 2}
_OF_BACKWARD = ("dy", "x", "mean", "rstd", "gamma", "beta")
"""What an eager backward pass is given. Its kernel reads some of them, in another order."""
_UPDATES = {"new_mean": "running_mean", "new_var": "running_var"}


def _in_layout(x: TensorMeta, norm: object) -> tuple[str, TensorMeta]:
    """Images run channels-last if they lie so. Any other tensor is copied unless contiguous."""
    first = x.packed(x.shape)
    if norm in _OVER_ROWS or x.has_layout_of(first):
        return "NCHW", first
    last = x.packed(x.shape, (0, *range(2, len(x.shape)), 1))
    return ("NHWC", last) if x.has_layout_of(last) else ("NCHW", first)


def _fields(x: TensorMeta, gamma: TensorMeta, options: Mapping[str, object]) -> dict[str, object]:
    norm = options["norm"]
    n, c, *spatial = (prod(x.shape[:-1]), x.shape[-1]) if norm in _OVER_ROWS else x.shape
    return {
        "dtype": x.type_name(),
        "n": n,
        "c": c,
        "input": tuple(spatial),
        "layout": _in_layout(x, norm)[0],
        **options,
        "parameter_type": _type_of(gamma),
    }


def _type_of(small: TensorMeta) -> str:
    return "fp32" if small.dtype == torch.float32 else "native"


def _binding(problem: NormProblem, x: TensorMeta) -> Binding:
    """Tensors of x's shape get the strides that PyTorch would give them, also on unit axes."""
    large = _in_layout(x, problem.norm)[1]

    def metas(tensors: Mapping[str, Described]) -> dict[str, TensorMeta]:
        return {
            name: large
            if name in ("x", "y", "dy", "dx")
            else x.packed(it.shape)._replace(dtype=getattr(torch, it.element.numpy_name))
            for name, it in tensors.items()
        }

    return Binding(problem, metas(problem.inputs), metas(problem.outputs))


def _bind(given: Sequence[TensorMeta], *options: Any) -> Binding:
    """`given` describes x, and those of gamma, beta and the running statistics that exist."""
    fields = _fields(given[0], given[min(1, len(given) - 1)], _Options(*options)._asdict())
    fields["running_type"] = _type_of(given[-1])
    return _binding(validated(NormForwardProblem, fields), given[0])


def _bind_in_place(given: Sequence[TensorMeta], *options: object) -> Binding:
    """The same, but new running statistics overwrite the old ones."""
    problem, inputs, outputs, _ = _bind(given, *options)
    fresh = {name: it for name, it in outputs.items() if name not in _UPDATES}
    return Binding(problem, inputs, fresh, _UPDATES if fresh != outputs else {})


def _bind_backward(given: Sequence[TensorMeta], *options: object) -> Binding:
    """`given` describes x, dy, the statistics, and the parameters that the kernel reads."""
    *named, parameter_type = options
    fields = dict(zip((*_Options._fields[:4], "activation", "gradients"), named, strict=True))
    fields = _fields(given[0], given[0]._replace(dtype=parameter_type), fields)
    return _binding(validated(NormBackwardProblem, fields), given[0])


def _forward(x: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    """Results that the call does not have are empty."""
    tensors, (*options, policy) = present(x, *arguments[:4]), arguments[4:]
    y, *statistics = run(_bind, tensors, *options, policy=policy)
    if options[0] == "rms":
        statistics.insert(0, x.new_empty(0, dtype=torch.float32))
    missing = len(_RESULTS) - 1 - len(statistics)
    return y, *statistics, *(x.new_empty(0, dtype=torch.float32) for _ in range(missing))


def _fake_forward(x: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    running, (norm, groups, _, training, momentum, *_) = arguments[2:4], arguments[4:]
    shape: tuple[int, ...] = (prod(x.shape[:-1]),)
    if norm not in _OVER_ROWS:
        shape = (x.shape[1],) if norm == "batch" else (x.shape[0], groups)
    exist = training and norm != "rms", training, *[False] * 2 * (momentum is None)
    statistics = [x.new_empty(shape if it else 0, dtype=torch.float32) for it in exist]
    updated = [] if momentum is None else [it.new_empty(shape) for it in running]
    return _in_layout(TensorMeta.of(x), norm)[1].empty(), *statistics, *updated


def _gradients(
    x: Tensor, dy: Tensor, mean: Tensor, rstd: Tensor, gamma: Tensor | None, *options: Any
) -> list[Tensor]:
    *shared, gradients, policy = options
    bound = *shared, "none", gradients, x.dtype if gamma is None else gamma.dtype
    small = None if shared[0] == "rms" else mean, rstd, None if gradients == "parameters" else gamma
    return run(_bind_backward, present(x, dy, *small), *bound, policy=policy)


def _fake_gradients(
    x: Tensor, dy: Tensor, mean: Tensor, rstd: Tensor, gamma: Tensor | None, *options: object
) -> list[Tensor]:
    norm, _, affine, _, gradients, _ = options
    data = [_in_layout(TensorMeta.of(x), norm)[1].empty()] * (gradients != "parameters")
    if gamma is None or gradients == "data":
        return data
    return [*data, *(gamma.new_empty(gamma.shape) for _ in str(affine).split("_"))]


def _which(of_data: bool, of_parameters: bool) -> str:
    return "all" if of_data and of_parameters else "data" if of_data else "parameters"


def _fixed_statistics(mean: Tensor, variance: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
    """The mean is copied, since a later call in training may change the running statistics."""
    return mean.to(torch.float32, copy=True), (variance.float() + epsilon).rsqrt()


def _save(ctx: FunctionCtx, inputs: Sequence[Tensor], output: Sequence[Tensor]) -> None:
    x, gamma, _, running_mean, running_var, *options, ctx.policy = inputs
    ctx.options, statistics = _Options(*options), output[1:3]
    if not ctx.options.training:
        statistics = _fixed_statistics(running_mean, running_var, ctx.options.epsilon)
    ctx.save_for_backward(x, *statistics, gamma)
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _backward(ctx: FunctionCtx, dy: Tensor) -> Sequence[Tensor]:
    (x, *saved), needed = ctx.saved_tensors, ctx.needs_input_grad
    gradients = _which(needed[0], needed[1] or needed[2])
    found = _NORM_GRADIENTS(x, dy, *saved, *ctx.options[:4], gradients, ctx.policy)
    return *[None] * (gradients == "parameters"), *found


def _their_backward(ctx: FunctionCtx, dy: Tensor) -> Sequence[Tensor]:
    options: _Options = ctx.options
    return options.their_backward(ctx.needs_input_grad, dy, *ctx.saved_tensors)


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
    activation: str = "none"

    def _spread(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        """Gamma, beta and the running statistics, as None where the call lacks them."""
        count = _PARAMETER_COUNTS[self.affine]
        return [*tensors[:count], *[None] * (2 - count), *(tensors[count:] or (None, None))]

    def ours(self, policy: Policy, x: Tensor, *tensors: Tensor) -> Tensor:
        parameters_and_running = self._spread(tensors)
        y, _, _, *updated = _NORM(x, *parameters_and_running, *self[:-1], policy)
        if self.momentum is not None:
            for old, new in zip(parameters_and_running[2:], updated, strict=True):
                old.copy_(new)
        return self._activated(y)

    def _activated(self, y: Tensor) -> Tensor:
        return y if self.activation == "none" else getattr(functional, self.activation)(y)

    def of_backward(self, given: Sequence[Tensor]) -> tuple[object, ...]:
        """The options of `_bind_backward`, for a call with these operands."""
        gradients = _which(needs_gradient(given[0]), needs_gradient(*given[1:]))
        return *self[:4], self.activation, gradients, given[int(self.affine != "none")].dtype

    def eager(self, policy: Policy, *tensors: Tensor) -> Callable[..., Tensor]:
        (x, *others), needed = map(TensorMeta.of, tensors), list(map(needs_gradient, tensors))
        options, absent = self.of_backward(tensors), [None] * (not needed[0])
        # Only the gradient of an activation needs beta.
        end = 1 + min(_PARAMETER_COUNTS[self.affine], 1 if self.activation == "none" else 2)

        def saved(operands: Sequence[Tensor], outputs: Sequence[Tensor]) -> Sequence[Tensor]:
            if self.training:
                statistics = outputs[1:] if self.norm != "rms" else (None, outputs[1])
            else:
                statistics = _fixed_statistics(operands[-2], operands[-1], self.epsilon)
            return operands[0], *statistics, *operands[1:end]

        def backward_for(dy: TensorMeta) -> Backward:
            wanted = _bind_backward([x], *options).inputs
            read = itemgetter(*map(_OF_BACKWARD.index, wanted))
            given = read((dy, x, wanted["rstd"], wanted["rstd"], *others))
            kernel = kernel_for(_bind_backward, given, *options, policy=policy)
            return lambda *tensors: absent + kernel(*read(tensors))

        forward = kernel_for(_bind_in_place, (x, *others), *self, policy=policy)
        theirs = partial(self.their_backward, needed)
        passes = Passes(forward, _in_layout(x, self.norm)[1], saved, backward_for, theirs)
        return function_of(passes, any(needed))

    def theirs(self, x: Tensor, *tensors: Tensor) -> Tensor:
        return self._activated(self._their_norm(x, *tensors))

    def _their_norm(self, x: Tensor, *tensors: Tensor) -> Tensor:
        gamma, beta, *running = self._spread(tensors)
        if self.norm == "batch":
            options = self.training, self.momentum or 0, self.epsilon
            return functional.batch_norm(x, *running, gamma, beta, *options)
        if self.norm == "group":
            return functional.group_norm(x, self.groups, gamma, beta, self.epsilon)
        if self.norm == "rms":
            return functional.rms_norm(x, x.shape[-1:], gamma, self.epsilon)
        return functional.layer_norm(x, x.shape[-1:], gamma, beta, self.epsilon)

    def their_backward(
        self, needed: Sequence[bool], dy: Tensor, x: Tensor, *saved: Tensor
    ) -> Sequence[Tensor]:
        """Beta is saved only if a gradient depends on its value. Otherwise zeros stand in."""
        mean, rstd, parameters = *saved[:2], list(present(*saved[2:]))
        if len(parameters) < _PARAMETER_COUNTS[self.affine]:
            parameters.append(torch.zeros_like(parameters[0], requires_grad=True))
        running = () if self.training else (mean, rstd**-2 - self.epsilon)

        def normalised(*tensors: Tensor) -> Tensor:
            return self.theirs(*(each.float() for each in tensors), *running).to(x.dtype)

        return recomputed_gradients(normalised, [x, *parameters], needed, dy)


class Normalisation:
    """A call of one of PyTorch's norms. `x` is its input in the shape that the operator takes."""

    directions: tuple[str, ...] = JOINT_DIRECTIONS

    def __init__(
        self,
        input: Tensor,
        x: Tensor,
        parameters: Sequence[Tensor | None],
        options: _Options,
        cast: Sequence[Tensor | None] = (),
        running: Sequence[Tensor] = (),
    ) -> None:
        """`cast` has the weight and the bias of `parameters`, in the types that autocast gives."""
        weight, bias = cast or parameters
        given = present(
            torch.ones_like(bias) if weight is None and bias is not None else weight, bias
        )
        if any(each.dtype != x.dtype for each in given):
            given = tuple(each.float() for each in given)
        affine = list(_PARAMETER_COUNTS)[len(given)]
        epsilon = options.epsilon or LEAST_EPSILON
        self._options = options._replace(affine=affine, epsilon=float(epsilon))
        self._shape = None if x.dim() == input.dim() else input.shape
        self.arguments: tuple[Tensor | None, ...] = input, *parameters[: len(given)], *running
        self.tensors = x, *(each.flatten() for each in given), *running

    @property
    def _has_no_problem(self) -> bool:
        """No problem has empty images or rows, and PyTorch launches nothing for them."""
        shape = self.tensors[0].shape
        return not prod(shape[-1:] if self._options.norm in _OVER_ROWS else shape[1:])

    def operator(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        options = self._options
        function = options.theirs if self._has_no_problem else partial(options.ours, policy)
        return reshaped(function, self._shape)

    def eager(self, served: Served, policy: Policy) -> Callable[..., Tensor]:
        if self._has_no_problem:
            return self.operator(served, policy)
        return reshaped(self._options.eager(policy, *self.tensors), self._shape)

    def later_problems(self) -> list[Problem]:
        (x, *others), options = map(TensorMeta.of, self.tensors), self._options
        if options.momentum is not None:
            return [_bind([x, *others], *options._replace(training=False, momentum=None)).problem]
        if options.norm in _OVER_ROWS and not needs_gradient(*self.tensors):
            return [_bind([x.packed((1, x.shape[-1])), *others], *options).problem]
        return []

    def steps(self) -> list[Step]:
        given, options = self.tensors, self._options
        x, *metas = map(TensorMeta.of, given)
        problems = [_bind([x, *metas], *options).problem]
        if needs_gradient(*given):
            problems.append(_bind_backward([x], *options.of_backward(given)).problem)
        return [joint_step(problems, given, options.eager, options.theirs)]


def _require_shape(shape: Sequence[int], **tensors: Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None and tuple(tensor.shape) != tuple(shape):
            raise InputError(f"{name} has shape {tuple(tensor.shape)}, but needs {tuple(shape)}")


def _over_rows(
    input: Tensor, shape: Sequence[int], weight: Tensor, bias: Tensor, options: _Options
) -> Normalisation:
    shape = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not shape or tuple(input.shape[-len(shape) :]) != shape:
        raise InputError(f"normalized_shape is {shape}, but input has {tuple(input.shape)}")
    _require_shape(shape, weight=weight, bias=bias)
    x, *cast = autocast_to_fp32(f"{options.norm}_norm", input, weight, bias)
    return Normalisation(input, x.flatten(-len(shape)), (weight, bias), options, cast)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
    *,
    activation: str = "none",
) -> Normalisation:
    options = _Options("layer", 1, "", True, None, eps, activation)
    return _over_rows(input, normalized_shape, weight, bias, options)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
    *,
    activation: str = "none",
) -> Normalisation:
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    options = _Options("rms", 1, "", True, None, eps, activation)
    return _over_rows(input, normalized_shape, weight, None, options)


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
    *,
    activation: str = "none",
) -> Normalisation:
    x, *cast = autocast_to_fp32("group_norm", input, weight, bias)
    options = _Options("group", int(num_groups), "", True, None, eps, activation)
    return Normalisation(input, _images(x, weight=weight, bias=bias), (weight, bias), options, cast)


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
    *,
    activation: str = "none",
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
    share = float(momentum) if updates else None
    options = _Options("batch", 1, "", bool(training), share, eps, activation)
    return Normalisation(input, x, (weight, bias), options, running=running)
