"""Whole steps by the wall clock, under `swap` and under the back end of `torch.compile`.

Each side takes turns with its baseline in one process. The exit status is 1 if the outputs or the
gradients of a model are much further from fp32's than its baseline's are, or if the baseline's are
so far off that zeros would pass.
"""

import argparse
import copy
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import torch

import ckprof.torch
from benchmarks.layers import run
from benchmarks.models import BF16, MODELS, Subject, built, images, vision
from ckprof.profiler.torch.models.backend import backend

COMPILED: dict[str, Callable[[], Subject]] = {
    **{
        name: partial(vision, name, images(batch), BF16, True)
        for name, batch in (
            ("mobilenet_v2", 128),
            ("convnext_tiny", 128),
            ("resnext50_32x4d", 128),
            ("regnet_y_8gf", 64),
        )
    },
    **{name: MODELS[name] for name in ("vit_b train bf16", "llama train")},
}
SMALL_LAYERS: dict[str, Callable[[], Any]] = {
    "convolution": partial(torch.nn.Conv2d, 64, 64, 3, padding=1, bias=False),
    "batch norm": partial(torch.nn.BatchNorm2d, 64),
    "batch norm and SiLU": lambda: torch.nn.Sequential(torch.nn.BatchNorm2d(64), torch.nn.SiLU()),
    "layer norm": partial(torch.nn.LayerNorm, 64),
    "linear": partial(torch.nn.Linear, 64, 64),
}
_LEAST_ROUND_S, _MOST_REPEATS = 0.02, 5
_MOST_ERROR_RATIO = 2
_LEAST_ERROR = 2**-9
"""tf32 differs from fp32 by about this much, and our kernels may use it where PyTorch's do not."""


def _swapped(subject: Subject) -> tuple[Subject, Subject]:
    ours = subject.copied()
    print(ckprof.torch.swap(ours.model, ours.inputs), file=sys.stderr)
    return subject, ours


def _compiled(subject: Subject) -> tuple[Subject, Subject]:
    torch.compiler.reset()
    theirs, ours = (
        replace(it, model=torch.compile(it.model, backend=name, mode="reduce-overhead"))
        for it, name in ((subject.copied(), "inductor"), (subject.copied(), backend))
    )
    return theirs, ours


def _results(subject: Subject) -> list[Any]:
    """The output, and all gradients as one vector. Dropout draws the same numbers each time."""
    torch.manual_seed(0)
    output = subject.step().float().clone()
    gradients = [it.grad.flatten() for it in subject.model.parameters() if it.grad is not None]
    return [output, *([torch.cat(gradients).float()] if gradients else [])]


class _DropoutAsIn(torch.overrides.TorchFunctionMode):
    """On a GPU, the elements that dropout keeps depend on the tensor's type as well as the seed."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None):
        if function is not torch.nn.functional.dropout or not kwargs["training"]:
            return function(*args, **(kwargs or {}))
        [x] = args
        kept = function(torch.ones_like(x, dtype=self.dtype), **kwargs) != 0
        return x * kept / (1 - kwargs["p"])


def compared(subject: Subject, theirs: Subject, ours: Subject, rounds: int) -> dict[str, Any]:
    with (
        torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False),
        _DropoutAsIn(next(subject.model.parameters()).dtype),
    ):
        exact = _results(subject.copied(torch.float32))
    their_errors, our_errors = (
        [
            ((it - right).norm() / right.norm()).item()
            for it, right in zip(found, exact, strict=True)
        ]
        for found in map(_results, (theirs, ours))
    )
    bounds = [_MOST_ERROR_RATIO * max(each, _LEAST_ERROR) for each in their_errors]
    their, our = _in_turn([partial(Subject.step, it) for it in (theirs, ours)], rounds)
    return {
        "torch_ms": round(1e3 * their.step_s, 3),
        "ours_ms": round(1e3 * our.step_s, 3),
        "speedup": round(their.step_s / our.step_s, 3),
        "torch_host_ms": round(1e3 * their.host_s, 3),
        "host_ms": round(1e3 * our.host_s, 3),
        "errors": our_errors,
        "torch_errors": their_errors,
        "passed": all(it <= bound < 1 for it, bound in zip(our_errors, bounds, strict=True)),
    }


class _Times(NamedTuple):
    host_s: float
    """The time until the host has queued the step's last kernel."""
    step_s: float


def _in_turn(steps: Sequence[Callable[[], object]], rounds: int) -> list[_Times]:
    """Medians by the wall clock. A short step gets more rounds, as its times are noisier."""

    def timed(step: Callable[[], object]) -> _Times:
        torch.compiler.cudagraph_mark_step_begin()
        started_s = _when_idle()
        step()
        return _Times(time.perf_counter() - started_s, _when_idle() - started_s)

    # These rounds record the CUDA graphs, and do not count.
    *_, round_s = (sum(timed(step).step_s for step in steps) for _ in range(4))
    times: dict[Callable[[], object], list[_Times]] = {step: [] for step in steps}
    for number in range(rounds * min(ceil(_LEAST_ROUND_S / round_s), _MOST_REPEATS)):
        for step in steps[:: -1 if number % 2 else 1]:
            times[step].append(timed(step))
    return [_Times(*map(statistics.median, zip(*times[step], strict=True))) for step in steps]


def _when_idle() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def _host_times(device: str, calls: int = 100) -> Iterator[dict[str, Any]]:
    """The calls are so small that the card waits for the host."""
    x = torch.randn(2, 64, 2, 64, dtype=BF16, device=device, requires_grad=True)
    a = torch.randn(64, 64, dtype=BF16, device=device)

    def repeat(function: Callable[..., object]) -> None:
        for _ in range(calls):
            function(a, a)

    def train(model: Any) -> None:
        model.zero_grad()
        model(x).backward(x.detach())

    steps = {"matmul": [partial(repeat, it) for it in (torch.matmul, ckprof.torch.matmul)]}
    for name, make in SMALL_LAYERS.items():
        theirs = torch.nn.Sequential(*(make() for _ in range(calls)))
        ours = copy.deepcopy(theirs.to(device, BF16))
        ckprof.torch.swap(ours, x, top=1, min_gain_us=None, progress=False)
        steps[name] = [partial(train, it) for it in (theirs, ours)]
    for name, pair in steps.items():
        torch_us, ours_us = (round(1e6 * it.step_s / calls, 2) for it in _in_turn(pair, 20))
        yield {"call": name, "torch_us": torch_us, "ours_us": ours_us, "passed": True}


def _findings(arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    if "host" in arguments.parts:
        yield from ({"part": "host", **it} for it in _host_times(arguments.device))
    for part, models, pair_of in (("swap", MODELS, _swapped), ("compile", COMPILED, _compiled)):
        for name, make in models.items():
            if part in arguments.parts and any(it in name for it in arguments.name):
                subject = built(make, arguments.device)
                found = compared(subject, *pair_of(subject), arguments.rounds)
                yield {"part": part, "model": name, **found}


def main() -> int:
    parser, parts = argparse.ArgumentParser(description=__doc__), ["host", "swap", "compile"]
    parser.add_argument("--parts", choices=parts, nargs="+", default=parts)
    parser.add_argument("--name", nargs="+", default=[""], help="only models that contain these")
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--device", default="cuda")
    arguments, passed = parser.parse_args(), True
    torch.backends.cudnn.benchmark = True
    # Both compiled sides then draw the random numbers that eager PyTorch draws.
    with torch._inductor.config.patch(fallback_random=True):
        for finding in _findings(arguments):
            card = torch.cuda.get_device_name(arguments.device)
            print(json.dumps(finding | {"card": card}), flush=True)
            passed &= finding["passed"]
    return int(not passed)


if __name__ == "__main__":
    run(main)
