"""What selection, a plan's call and a lookup by UID cost on the host."""

import argparse
import os
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import ckprof
from benchmarks.layers import all_layers, run
from benchmarks.networks import entries
from benchmarks.startup import measure
from ckprof.profiler.measure.finals import Entry
from ckprof.profiler.measure.options import Options
from ckprof.profiler.measure.results import Timing
from ckprof.profiler.runtime.arrays import DLPACK_KINDS, logical_view
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe
from ckprof.profiler.select.candidates import shortlist
from ckprof.profiler.select.plan import Plan
from ckprof.profiler.select.selection import Selector, device_named
from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.journal import Journal
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog.files import VARIABLE
from ckprof.registry.core.problem import Problem, Tensor
from ckprof.registry.errors import UnsupportedError
from ckprof.registry.hardware.targets import target_named
from ckprof.registry.reading import spelling

_OP = "grouped_conv_bwd_data"
_SMALL = f"{_OP} --g 4 --n 2 --k 8 --c 8 --filter 3 --input 14x14 --left-pads 1"
_DECLARED = 100_000
_WARM_UP = 2
_BATCHES = (1, 2, 4, 8, 16, 32, 128, 512)
_STORED = 12
_CALLS = 2000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default the first GPU, or else the emulator")
    parts = {
        "new": new_selections,
        "stored": stored,
        "cached": cached,
        "call": calls,
        "lookup": lookups,
    }
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    device = describe(arguments.device)
    print(f"Host times, selecting for {device.name} ({device.spec}).\n")
    print("| What | Median | 90th percentile |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as home:
        os.environ["CKPROF_HOME"] = home
        for name in arguments.only:
            for what, unit, values in parts[name](device):
                median, high = statistics.median(values), np.percentile(values, 90)
                print(f"| {what} | {median:.3g} {unit} | {high:.3g} {unit} |", flush=True)
    return 0


Rows = Iterator[tuple[str, str, list[float]]]


def _times_us(call: Callable[[], object], count: int = _CALLS) -> list[float]:
    times_us = []
    for _ in range(count):
        started = time.perf_counter()
        call()
        times_us.append((time.perf_counter() - started) * 1e6)
    return times_us


def new_selections(device: DeviceInfo) -> Rows:
    """Layers that the process has not met, on the device and on a twin that has no ranker.

    The first ones of each type, which load its instances, do not count.
    """
    Store().add([])
    own = device_named(device.spec)
    if own.emulated:  # Nothing is launched, so instances that it cannot run take part too.
        own = replace(own, target=target_named(own.target.name))
    twin = replace(own, emulated=True)
    times_ms: dict[str, list[float]] = defaultdict(list)
    met: Counter[object] = Counter()
    for index, problem in enumerate(_new_problems()):
        info = (own, twin)[index % 2]
        started = time.perf_counter()
        problem = problem.native(info.target)
        offered = catalog().instances(problem.op, info.target, problem.dtype.name)
        try:
            [choice], _ = Selector(problem, offered, info).choose(check=False)
        except UnsupportedError:  # Not every target has every type.
            continue
        elapsed_ms = (time.perf_counter() - started) * 1e3
        met[kind := (problem.op, problem.dtype, index % 2)] += 1
        if met[kind] > _WARM_UP:
            times_ms[f"by {choice.source}, {problem.op}"].append(elapsed_ms)
    yield from ((f"New selection {what}", "ms", times_ms[what]) for what in sorted(times_ms))


def _new_problems() -> Iterator[Problem]:
    """The rankers' layers. Other operations have few, so theirs come at several batch sizes."""
    ranked = set()
    for index, entry in enumerate(entries()):
        [problem] = ckprof.parse(entry.lines[index // 2 % len(entry.lines)])
        ranked.add(problem.op)
        yield problem
    others = [layer.problem for layer in all_layers() if layer.problem.op not in ranked]
    yield from (problem.with_batch(batch) for problem in others for batch in _BATCHES)


def stored(device: DeviceInfo) -> Rows:
    """The store holds a search whose times are made up. The winner's keys are verified."""
    info, times_ms = device_named(device.spec), []
    journal = Journal(info, compiler_for(info))
    for entry in [each for each in entries() if each.lines[0].startswith(_OP)][:_STORED]:
        searched, problem = entry.problems[0], entry.problems[0]
        offered = catalog().instances(_OP, info.target, problem.dtype.name)
        for each in shortlist(searched, offered, info.target, Options())[0]:
            timing = None if info.emulated else Timing(each.estimate_us, 0.01, 4, cold=True)
            passed = Entry(replace(each.result, status="ok", timing=timing))
            journal.add(searched, searched, each.program, passed, searched=True)
        started = time.perf_counter()
        [choice], _ = Selector(problem, offered, info).choose(check=False)
        times_ms.append((time.perf_counter() - started) * 1e3)
    yield f"New selection by {choice.source}, {_OP}", "ms", times_ms


def cached(device: DeviceInfo) -> Rows:
    [first], [equal] = ckprof.parse(_SMALL), ckprof.parse(_SMALL)
    ckprof.select(first, device.spec)
    yield "Cached selection", "us", _times_us(lambda: ckprof.select(equal, device.spec))


class _Lent:
    """Stands for a device array whose library exports it as quickly as NumPy does."""

    def __init__(self, tensor: Tensor) -> None:
        self._array = logical_view(np.zeros(tensor.span, tensor.dtype), tensor)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_KINDS["cuda"], 0

    def __dlpack__(self, stream: int | None) -> object:
        return self._array.__dlpack__()


def calls(device: DeviceInfo) -> Rows:
    [problem] = ckprof.parse(_SMALL)
    tensors = problem.tensors
    plan = ckprof.select(problem, device.spec, workspace_limit=0)
    if not device.emulated and find_spec("torch"):
        import torch

        arrays = {
            name: torch.empty_strided(each.shape, each.strides, dtype=torch.half, device="cuda")
            for name, each in tensors.items()
        }
        # Fewer calls than the driver queues, so that none waits for the device.
        yield (
            "A call with PyTorch tensors, launch included",
            "us",
            _times_us(lambda: plan(**arrays), 500),
        )
        torch.cuda.synchronize()
    dry: Any = Plan(problem, plan.instance, device)
    dry.device, dry._device = replace(device, spec="cuda:0"), _Idle()
    dry._loaded._device = dry._device
    lent = {name: _Lent(tensor) for name, tensor in tensors.items()}
    yield "A call through DLPack, with the launch left out", "us", _times_us(lambda: dry(**lent))


class _Idle:
    def launch(self, *arguments: object) -> None:
        pass


def lookups(device: DeviceInfo) -> Rows:
    shipped = ckprof.instances(_OP, "gfx942")[0].uid
    with tempfile.TemporaryDirectory() as home:
        runs = [measure(("show", shipped), home) for _ in range(5)]
        yield f"`show UID`, {len(ckprof.instances()):,} shipped", "s", [each[0] for each in runs]
        os.environ[VARIABLE] = str(_many_instances(Path(home)))
        yield f"Indexing {_DECLARED:,} more", "s", [measure(("show", shipped), home)[0]]
        os.environ["CKPROF_HOME"] = home
        [uid, *_] = catalog()._own.starting_with("abc")  # type: ignore[union-attr]
        runs = [measure(("show", uid), home) for _ in range(5)]
        del os.environ[VARIABLE]
    yield "`show UID` of one of those", "s", [each[0] for each in runs]
    yield "Its peak memory", "MB", [each[2] / 1e6 for each in runs]


def _many_instances(folder: Path) -> Path:
    depthwise = next(each for each in ckprof.instances(_OP, "gfx942") if each.kernel == "depthwise")
    sweep = {"slab_channels": range(501, 601), "tile_cells": range(1, _DECLARED // 100 + 1)}
    fixed = (f"  {key}: {spelling(v)}" for key, v in depthwise.fields.items() if key not in sweep)
    lines = (
        f"op: {_OP}\nkernel: depthwise\ntargets: [gfx942]\nfixed:",
        *fixed,
        "sweep:",
        *(f"  {key}: {list(values)}" for key, values in sweep.items()),
    )
    (path := folder / "many.yaml").write_text("\n".join(lines))
    return path


if __name__ == "__main__":
    run(main)
