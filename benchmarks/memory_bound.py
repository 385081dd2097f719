"""Norms, softmax, a sum and permutations, untuned, beside eager PyTorch and `torch.compile`.

The three sides take turns in one process, on the same inputs. A backward row times only the
gradients. The exit status is 1 if our results differ from either peer's.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.nn import functional

import ckprof
from benchmarks.layers import WORKLOADS, run
from ckprof.profiler.io.formats.lists import read_source
from ckprof.profiler.torch.models.racing import timed_in_turn
from ckprof.profiler.torch.operators.kernels import device_of
from ckprof.registry.core.cost import floor_us
from ckprof.registry.core.problem import Problem, Tensor
from ckprof.registry.errors import InputError
from ckprof.registry.ops.norm.backward import NormBackwardProblem
from ckprof.registry.ops.norm.forward import NormForwardProblem
from ckprof.registry.ops.norm.problem import NormProblem

Tensors = dict[str, Any]
Call = Callable[[], Tensors]

# Eager PyTorch rounds a group norm's statistics to 16 bits, as well as its results.
_MOST_DIFFERENCE = 2**-8


class Finding(NamedTuple):
    label: str
    instance: str
    difference: float
    floor_us: float
    times_us: Sequence[float]
    """Ours, eager PyTorch's and that of `torch.compile`. The emulator gives none."""

    @property
    def ratios(self) -> dict[str, float]:
        ours, eager, compiled = self.times_us
        others = self.floor_us, eager, compiled, min(eager, compiled)
        names = "floor", "eager", "compiled", "faster peer"
        return {name: other / ours for name, other in zip(names, others, strict=True)}

    @property
    def agrees(self) -> bool:
        return self.difference <= _MOST_DIFFERENCE


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--name", nargs="+", default=[""], help="only rows whose name contains one of these")
    add("--rows", default=WORKLOADS["memory_bound"], metavar="FILE", help="other rows")
    add("--device", default="cuda:0", help="PyTorch's name; cpu is the emulator, and is not timed")
    arguments = parser.parse_args(words)
    if arguments.device != "cpu" and not torch.cuda.is_available():
        raise InputError("this benchmark needs a GPU; --device cpu only compares the results")
    device, findings = torch.device(arguments.device), []
    for request in read_source(str(arguments.rows)).requests:
        label = f"{request.problem.op} {request.label}"
        if any(part in label for part in arguments.name):
            findings.append(_measured(label, request.problem, device))
            print(_line(findings[-1]), flush=True)
    if not findings:
        raise InputError("no row has that name")
    print(f"{len(findings)} rows on {device_of(device).name}, with PyTorch {torch.__version__}")
    print(summary(findings))
    return 0 if all(each.agrees for each in findings) else 1


def _in_pytorch(problem: Any) -> Callable[..., Any]:
    """The forward pass. It takes x, and then whichever parameters and statistics there are."""
    if problem.op == "softmax":
        return lambda x: x.softmax(*problem.axes)
    if problem.op == "reduce":
        return lambda x: x.sum(problem.axes)
    if problem.op == "permute":
        return lambda x: x.permute(problem.order).contiguous()
    shape, groups = (problem.c,), problem.groups
    return {
        "layer": lambda x, gamma, beta: functional.layer_norm(x, shape, gamma, beta),
        "rms": lambda x, gamma: functional.rms_norm(x, shape, gamma, 1e-5),
        "group": lambda x, gamma, beta: functional.group_norm(x, groups, gamma, beta),
        "batch": lambda x, gamma, beta, mean=None, var=None: functional.batch_norm(
            x, mean, var, gamma, beta, training=True
        ),
    }[problem.norm]


def _empty(tensor: Tensor, device: torch.device) -> Any:
    dtype = getattr(torch, tensor.element.numpy_name)
    return torch.empty_strided(tensor.shape, tensor.strides, dtype=dtype, device=device)


def _ours(plan: Any, tensors: Tensors) -> Tensors:
    """Like the peers, it takes its outputs and its workspace from PyTorch's allocator."""
    device, problem = tensors["x"].device, plan.problem
    given = {name: tensors[name] for name in problem.inputs}
    given |= {name: _empty(tensor, device) for name, tensor in problem.outputs.items()}
    if device.type == "cuda":
        given["stream"] = torch.cuda.current_stream(device).cuda_stream
        if plan.workspace_bytes:
            given["workspace"] = torch.empty(plan.workspace_bytes, dtype=torch.uint8, device=device)
    return plan(**given)


def _theirs(function: Callable[..., Any], inputs: Tensors, dy: Any) -> Call:
    """With `dy`, the forward pass runs now, and the call computes only its gradients."""
    if dy is None:
        return lambda: {"y": function(*inputs.values())}
    leaves = {f"d{name}": each.detach().requires_grad_() for name, each in inputs.items()}
    with torch.enable_grad():
        y = function(*leaves.values())
    gradients = partial(torch.autograd.grad, y, list(leaves.values()), dy, retain_graph=True)
    return lambda: dict(zip(leaves, gradients(), strict=True))


def _measured(label: str, problem: Problem, device: torch.device) -> Finding:
    info, forward = device_of(device), problem
    if isinstance(problem, NormBackwardProblem):
        forward = NormForwardProblem(
            **{it: getattr(problem, it) for it in NormProblem.model_fields}
        )
    plan, forward_plan = (
        ckprof.select(each, info.spec, algo="actor_critic") for each in (problem, forward)
    )
    torch.compiler.reset()  # Past a few shapes of one function, it would fall back to eager.
    eager = _in_pytorch(problem)
    peers = eager, torch.compile(eager, dynamic=False, fullgraph=True)

    def calls() -> list[Call]:
        inputs = {name: _empty(it, device).uniform_(-1, 1) for name, it in forward.inputs.items()}
        saved = {}
        if forward is not problem:
            saved = _ours(forward_plan, inputs) | {"dy": torch.randn_like(inputs["x"])}
        theirs = (_theirs(peer, inputs, saved.get("dy")) for peer in peers)
        return [partial(_ours, plan, inputs | saved), *theirs]

    # A backward pass that reuses the memory of its saved tensors could not be repeated.
    with torch._functorch.config.patch(donated_buffer=False):
        difference, times_us = _difference(*(call() for call in calls())), []
        if not info.emulated:
            sides = [lambda *calls, side=side: calls[side]() for side in range(3)]
            times_us = [it.time_us for it in timed_in_turn(sides, calls, [problem], device)]
    instance = f"{plan.uid[:8]} {plan.instance.summary()}"
    return Finding(label, instance, difference, floor_us(problem, info.target), times_us)


def _difference(ours: Tensors, *peers: Tensors) -> float:
    """The largest relative distance between one of our results and a peer's."""
    return max(
        ((ours[name].float() - theirs.float()).norm() / theirs.float().norm()).nan_to_num(1).item()
        for results in peers
        for name, theirs in results.items()
    )


def _line(finding: Finding) -> str:
    words = [f"{finding.label} ({finding.instance})"]
    if finding.times_us:
        ratios = (f"{name} {ratio:.2f}" for name, ratio in finding.ratios.items())
        words += [f"{finding.times_us[0]:.1f} us", *ratios]
    if not finding.agrees:
        words.append(f"the results differ by {finding.difference:.2g}")
    return ", ".join(words)


def summary(findings: Sequence[Finding]) -> str:
    """A row whose results differ has no ratio."""
    lines = [f"{sum(not each.agrees for each in findings)} of them differ from PyTorch's results"]
    timed = [each for each in findings if each.times_us and each.agrees]
    for name in timed[0].ratios if timed else ():
        ratios = {each.label: each.ratios[name] for each in timed}
        worst = min(ratios, key=ratios.__getitem__)
        mean, least = statistics.geometric_mean(ratios.values()), f"{ratios[worst]:.3f} ({worst})"
        lines.append(f"{name} over ours: a geometric mean of {mean:.3f}, and at least {least}")
    return "\n".join(lines)


if __name__ == "__main__":
    run(main)
