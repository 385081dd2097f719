"""Times our operator against PyTorch's, by the profiler's method, in the caller's process.

In that process PyTorch has the caller's settings. Both sides get the layer's real strides, so the
time includes any copy that either needs.
"""

import json
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ckprof.profiler.measure.results import Timing
from ckprof.profiler.measure.timing import BRIEF, Timer, sets_needed
from ckprof.profiler.runtime.devices.base import DeviceInfo, Gpu
from ckprof.profiler.runtime.devices.discovery import open_device
from ckprof.profiler.select.choices import Choice
from ckprof.profiler.select.store.races import Races
from ckprof.profiler.select.store.records import Hardware, fields_of
from ckprof.profiler.torch.operators.kernels import device_of
from ckprof.profiler.torch.operators.registration import Step
from ckprof.profiler.torch.operators.settings import (
    kernel_settings,
)
from ckprof.registry.core.cost import floor_us
from ckprof.registry.core.problem import Problem


class Race(NamedTuple):
    ours: Timing
    theirs: Timing


def race_of(step: Step, choices: Sequence[Choice], device: DeviceInfo) -> Race:
    """Time a step both ways, unless the store has a result for the same conditions."""
    key, races = _key_of(step, choices, device), Races()
    if not (timings := races.timings(key)):
        timings = _measured(step, device)
        races.add_timings(key, timings)
    return Race(*timings)


def _key_of(step: Step, choices: Sequence[Choice], device: DeviceInfo) -> str:
    """The conditions of a race. A choice's stored time stands in for its binary."""
    cudnn, cuda = torch.backends.cudnn, torch.backends.cuda
    return json.dumps(
        [
            Hardware.of(device).name,
            step.direction,
            [(problem.op, fields_of(problem)) for problem in step.problems],
            [(*choice.key, choice.time_us) for choice in choices],
            [meta[:3] for meta in step.operands],
            [torch.__version__, cudnn.version(), *kernel_settings(step.operands[0].dtype)],
            [cudnn.enabled, cudnn.benchmark, cudnn.benchmark_limit, cudnn.deterministic],
            [cuda.flash_sdp_enabled(), cuda.cudnn_sdp_enabled(), cuda.mem_efficient_sdp_enabled()],
        ],
        default=str,
    )


def _measured(step: Step, device: DeviceInfo) -> list[Timing]:
    torch_device = step.operands[0].device
    generator = torch.Generator(torch_device).manual_seed(0)

    def operands() -> list[Tensor]:
        return [meta.random(generator) for meta in step.operands]

    return timed_in_turn((step.ours, step.theirs), operands, step.problems, torch_device)


def timed_in_turn(
    functions: Sequence[Callable[..., object]],
    operands: Callable[[], Sequence[object]],
    problems: Sequence[Problem],
    torch_device: torch.device,
) -> list[Timing]:
    """Time functions that each solve `problems`. `operands` makes one set of their arguments."""
    device = device_of(torch_device)
    gpu = open_device(device)
    assert isinstance(gpu, Gpu)
    set_bytes = sum(problem.bytes for problem in problems)
    cache_bytes = device.target.card.cache_bytes
    count = sets_needed(set_bytes, cache_bytes)
    least_us = sum(floor_us(problem, device.target) for problem in problems)
    torch.cuda.synchronize(torch_device)
    stream = torch.cuda.Stream(torch_device)
    no_autocast = torch.autocast("cuda", enabled=False)
    with torch.cuda.device(torch_device), torch.cuda.stream(stream), torch.no_grad(), no_autocast:
        sets = [operands() for _ in range(count)]
        timer = Timer(gpu, stream.cuda_stream, count, count * set_bytes > cache_bytes, least_us)
        contenders = []
        for function in functions:
            function(*sets[0])  # Compiles, or searches, which a capture does not allow.
            contenders.append(timer.enter(partial(captured, function, sets), BRIEF))
        outcomes = timer.race(contenders, BRIEF)
    del contenders, sets
    torch.cuda.empty_cache()  # Each graph had a pool of its own.
    timings = []
    for outcome in outcomes:
        if not isinstance(outcome, Timing):
            raise outcome
        timings.append(outcome)
    return timings


def captured(
    function: Callable[..., object], sets: Sequence[Sequence[Tensor]], indices: Sequence[int]
) -> Callable[[], None]:
    # Keeping the latest outputs alive makes their buffers rotate as the inputs' buffers do.
    held: deque[object] = deque(maxlen=len(sets))
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="relaxed")
    try:
        held.extend(function(*sets[index]) for index in indices)
    finally:
        graph.capture_end()
    replay: Callable[[], None] = graph.replay
    return replay
