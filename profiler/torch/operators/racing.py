"""Our operator beside PyTorch's own, timed by the profiler's method in the caller's process.

There PyTorch has the caller's settings, and both sides meet the layer's real strides, so any copy
that either needs is counted.
"""

import json
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from ckprof.profiler.measure.results import Timing
from ckprof.profiler.measure.timing import BRIEF, Timer, sets_needed
from ckprof.profiler.runtime.devices.base import DeviceInfo, Gpu
from ckprof.profiler.runtime.devices.discovery import open_device
from ckprof.profiler.select.selection import Choice
from ckprof.profiler.select.store.races import Races
from ckprof.profiler.select.store.records import Hardware, fields_of
from ckprof.profiler.torch.operators.looks import Tensor, kernel_settings
from ckprof.profiler.torch.operators.operators import Step
from ckprof.registry.core.cost import floor_us


class Race(NamedTuple):
    ours: Timing
    theirs: Timing


def race_of(step: Step, choices: Sequence[Choice], device: DeviceInfo) -> Race:
    """From the store, if it was run before on the same terms."""
    terms, races = _terms(step, choices, device), Races()
    if not (timings := races.timings(terms)):
        timings = _measured(step, device)
        races.add_timings(terms, timings)
    return Race(*timings)


def _terms(step: Step, choices: Sequence[Choice], device: DeviceInfo) -> str:
    """A choice's stored time stands for its binary: a changed kernel is timed again."""
    cudnn, cuda = torch.backends.cudnn, torch.backends.cuda
    return json.dumps(
        [
            Hardware.of(device).name,
            step.direction,
            [(problem.op, fields_of(problem)) for problem in step.problems],
            [(*choice.key, choice.time_us) for choice in choices],
            [look[:3] for look in step.operands],
            [torch.__version__, cudnn.version(), *kernel_settings(step.operands[0].dtype)],
            [cudnn.enabled, cudnn.benchmark, cudnn.benchmark_limit, cudnn.deterministic],
            [cuda.flash_sdp_enabled(), cuda.cudnn_sdp_enabled(), cuda.mem_efficient_sdp_enabled()],
        ],
        default=str,
    )


def _measured(step: Step, device: DeviceInfo) -> list[Timing]:
    gpu, place = open_device(device), step.operands[0].device
    assert isinstance(gpu, Gpu)
    set_bytes = sum(problem.bytes for problem in step.problems)
    cache_bytes = device.target.card.cache_bytes
    count = sets_needed(set_bytes, cache_bytes)
    least_us = sum(floor_us(problem, device.target) for problem in step.problems)
    torch.cuda.synchronize(place)
    stream, generator = torch.cuda.Stream(place), torch.Generator(place).manual_seed(0)
    with torch.cuda.stream(stream), torch.no_grad(), torch.autocast("cuda", enabled=False):
        sets = [[look.random(generator) for look in step.operands] for _ in range(count)]
        timer = Timer(gpu, stream.cuda_stream, count, count * set_bytes > cache_bytes, least_us)
        contenders = []
        for way in (step.ours, step.theirs):
            way(*sets[0])  # Compiles, or searches, which a capture does not allow.
            contenders.append(timer.enter(partial(_captured, way, sets), BRIEF))
        outcomes = timer.race(contenders, BRIEF)
    del contenders, sets
    torch.cuda.empty_cache()  # Each graph had a pool of its own.
    timings = []
    for outcome in outcomes:
        if not isinstance(outcome, Timing):
            raise outcome
        timings.append(outcome)
    return timings


def _captured(
    way: Callable[..., object], sets: Sequence[Sequence[Tensor]], indices: Sequence[int]
) -> Any:
    # Holding the latest outputs makes them rotate as the inputs do.
    held: deque[object] = deque(maxlen=len(sets))
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="relaxed")
    try:
        held.extend(way(*sets[index]) for index in indices)
    finally:
        graph.capture_end()
    return graph.replay
