"""A training step of torchvision's networks, with PyTorch's convolutions and with ours swapped in.

It is fp16 by autocast, channels last, and cuDNN searches all its kernels. The host runs ahead of
the card, so every kernel that wins is swapped in. The exit status is 1 if the gradients differ, or
if a kernel that was broken on purpose is not noticed.
"""

import argparse
import copy
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch

import ckprof.torch
from benchmarks.gradients import Step, compared
from benchmarks.layers import run
from benchmarks.models import damp_branches
from ckprof.registry.errors import InputError

MODELS = ("resnext50_32x4d", "regnet_y_8gf")
SCOPES: dict[str, Callable[[Any], bool]] = {
    "grouped": lambda layer: layer.groups > 1,
    "all": lambda layer: True,
}
_MARK_KERNEL = "spin_kernel"
_ROUNDS = 3
_STEPS = 3
_STARTED_S = time.monotonic()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", default=MODELS, help="torchvision's names")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--top", type=int, default=4, help="candidates to try for each problem")
    parser.add_argument(
        "--scope", nargs="+", choices=SCOPES, default=SCOPES, help="the convolutions on offer"
    )
    parser.add_argument("--out", type=Path, metavar="FILE", help="append the results as JSON lines")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        raise InputError("this benchmark needs a GPU; the emulator measures no times")
    torch.backends.cudnn.benchmark, torch.backends.cudnn.benchmark_limit = True, 0
    # PyTorch keeps cuDNN's findings by thread, so the races would repeat the backward searches.
    torch.autograd.set_multithreading_enabled(False)
    status = 0
    for name in arguments.model:
        model, step = prepared(name, arguments.batch)
        step(model)
        torch.cuda.synchronize()
        note(f"{name}: cuDNN has searched")
        for scope in arguments.scope:
            result = {
                "model": name,
                "batch": arguments.batch,
                "scope": scope,
                "card": torch.cuda.get_device_name(),
                "torch": torch.__version__,
                "cudnn": torch.backends.cudnn.version(),
                **measured(model, step, SCOPES[scope], top=arguments.top, min_gain_us=0),
            }
            print(json.dumps(result), flush=True)
            if arguments.out:
                with arguments.out.open("a") as file:
                    print(json.dumps(result), file=file)
            status |= not result["gradients"]["passed"]
    return status


def note(text: str) -> None:
    print(f"[{time.monotonic() - _STARTED_S:.1f} s] {text}", file=sys.stderr, flush=True)


def prepared(name: str, batch: int) -> tuple[Any, Step]:
    import torchvision

    torch.manual_seed(0)
    with torch.device("cuda"):
        model = torchvision.models.get_model(name).to(memory_format=torch.channels_last)
        damp_branches(model)
        images = torch.randn(batch, 3, 224, 224).to(memory_format=torch.channels_last)
        return model, Step(images, torch.randint(1000, (batch,)))


def convolutions(model: Any) -> dict[str, Any]:
    return {name: it for name, it in model.named_modules() if isinstance(it, torch.nn.Conv2d)}


def measured(model: Any, step: Step, is_offered: Callable[[Any], bool], **options: Any) -> Any:
    swapped = copy.deepcopy(model)
    layers = [name for name, layer in convolutions(model).items() if is_offered(layer)]
    with step.autocast():
        decisions = ckprof.torch.swap(
            swapped, step.images, layers=layers, wall_clock=False, **options
        ).decisions
    won = {(each.layer, each.direction) for each in decisions if each.swapped}
    note(f"{len(won)} of {len(decisions)} directions swapped")
    rounds = [[times_ms(each, step) for each in (model, swapped)] for _ in range(_ROUNDS)]
    result: dict[str, Any] = {"offered": len(decisions), "swapped": len(won)}
    for part in rounds[0][0]:
        theirs, ours = (statistics.median(it[side][part] for it in rounds) for side in range(2))
        figures = {"torch_ms": theirs, "ours_ms": ours, "speedup": theirs / ours}
        result[part] = {key: round(value, 3) for key, value in figures.items()}
        note(f"{part}: {theirs:.2f} ms with PyTorch, {ours:.2f} with ours: {theirs / ours:.2f}x")
    return {**result, "gradients": compared(model, swapped, step, won)}


def times_ms(model: Any, step: Step) -> dict[str, float]:
    """The step, with an optimiser that changes nothing, and its convolutions, timed in two ways.

    The profiler gives the time of their kernels. Events around them add the gaps between kernels,
    and microseconds of their own. An untimed step comes first, so the host is ahead of the card.
    """
    optimiser = torch.optim.SGD(model.parameters(), lr=0, momentum=0.9)

    def train(steps: int) -> None:
        for _ in range(steps):
            step(model)
            optimiser.step()

    train(1)
    start = _event()
    train(_STEPS)
    end, events = _event(), []
    with _marked_convolutions(model, lambda: events.append(_event())):
        train(1)
    torch.cuda.synchronize()
    spans_ms = [a.elapsed_time(b) for a, b in zip(events[::2], events[1::2], strict=True)]
    with (
        torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile,
        _marked_convolutions(model, partial(torch.cuda._sleep, 1)) as layers,
    ):
        train(1)
        torch.cuda.synchronize()
    times = {"step": start.elapsed_time(end) / _STEPS}
    for way, each_ms in (("", _between_marks_ms(profile)), (" by events", spans_ms)):
        pairs = list(zip(layers, each_ms, strict=True))
        times[f"grouped{way}"] = sum(time_ms for layer, time_ms in pairs if layer.groups > 1)
        times[f"convolutions{way}"] = sum(each_ms)
    return times


def _between_marks_ms(profile: Any) -> list[float]:
    """How long any kernel was running between each opening mark and its closing mark.

    cuDNN runs wide groups side by side on several streams, so a sum would count time twice.
    """
    ran = [each for each in profile.events() if each.device_type == torch.autograd.DeviceType.CUDA]
    parts_ms, counted_us = [0.0], 0.0
    for each in sorted(ran, key=lambda each: each.time_range.start):
        if _MARK_KERNEL in each.name:
            parts_ms.append(0.0)
        elif each.time_range.end > counted_us:
            parts_ms[-1] += (each.time_range.end - max(each.time_range.start, counted_us)) / 1000
            counted_us = each.time_range.end
    return parts_ms[1::2]


@contextmanager
def _marked_convolutions(model: Any, mark: Callable[[], None]) -> Iterator[list[Any]]:
    """Marks both ends of each layer's forward pass, with its weight's cast, and backward pass."""
    layers: list[Any] = []

    def begin(layer: Any, *_: object) -> None:
        layers.append(layer)
        mark()

    def end_forward(layer: Any, inputs: Any, output: Any) -> None:
        mark()
        output.grad_fn.register_prehook(partial(begin, layer))
        output.grad_fn.register_hook(lambda *_: mark())

    with ExitStack() as hooks:
        for layer in convolutions(model).values():
            hooks.enter_context(layer.register_forward_pre_hook(begin))
            hooks.enter_context(layer.register_forward_hook(end_forward))
        yield layers
    assert len(layers) == 2 * len(convolutions(model))


def _event() -> Any:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


if __name__ == "__main__":
    run(main)
