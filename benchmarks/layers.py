"""The layers of `workloads/`, and the arguments that all benchmarks share."""

import argparse
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ckprof.profiler.io.formats.base import Request, SplitK
from ckprof.profiler.io.formats.lists import read_source
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.core.problem import Problem
from ckprof.registry.errors import CkprofError, InputError

WORKLOADS = {path.stem: path for path in sorted((Path(__file__).parent / "workloads").iterdir())}
VARIANTS = {
    f"{workload}_{suffix}": (workload, change)
    for workload in WORKLOADS
    if workload.startswith("conv_")
    for suffix, change in (("nchw", {"layout": "NGCHW"}), ("tf32", {"dtype": "tf32"}))
}
"""Workloads that are another one's layers in another layout or type."""
_NAMES = [*WORKLOADS, *VARIANTS]
# These two have benchmarks of their own.
_USUAL_NAMES = [name for name in _NAMES if name not in ("memory_bound", "moe_layer")]


@dataclass(frozen=True)
class Layer:
    workload: str
    name: str
    problem: Problem
    split_k: SplitK = "sweep"

    @property
    def key(self) -> str:
        return f"{self.workload}/{self.problem.op}/{self.name}"


def common_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", help="a GPU; by default the first")
    parser.add_argument(
        "--workload", nargs="+", choices=_NAMES, default=_USUAL_NAMES, help="only these"
    )
    parser.add_argument("--op", nargs="+", help="only these operations")
    parser.add_argument(
        "--name", nargs="+", default=[""], help="only layers whose name contains one of these"
    )
    parser.add_argument(
        "--winners", type=Path, metavar="FILE", help="use this in place of the committed file"
    )
    return parser


def all_layers(workloads: Iterable[str] = _NAMES) -> list[Layer]:
    return [layer for workload in dict.fromkeys(workloads) for layer in _layers_of(workload)]


def _layers_of(workload: str) -> list[Layer]:
    if workload in VARIANTS:
        base, change = VARIANTS[workload]
        return [Layer(workload, it.name, it.problem.changed(**change)) for it in _layers_of(base)]
    return [
        Layer(workload, request.label, request.problem, _split_of(workload, request))
        for request in _requests(workload)
    ]


def _requests(workload: str) -> list[Request]:
    """Attention's rows serve both directions, but decoding has no backward pass."""
    path = str(WORKLOADS[workload])
    backward = read_source(path, "fmha_bwd").requests if workload == "fmha" else []
    return read_source(path).requests + [
        it for it in backward if it.problem.inputs["q"].shape[2] > 1
    ]


def chosen_layers(arguments: argparse.Namespace) -> list[Layer]:
    layers = [
        layer
        for layer in all_layers(arguments.workload)
        if any(part.lower() in layer.name.lower() for part in arguments.name)
        and (not arguments.op or layer.problem.op in arguments.op)
    ]
    if not layers:
        raise InputError("no layer has that workload, operation and name")
    return layers


def _split_of(workload: str, request: Request) -> SplitK:
    """A table can fix a row's split-K. A ckProfiler line must give one, so its value is ignored."""
    return request.split_k if WORKLOADS[workload].suffix == ".csv" else "sweep"


def chosen_gpu(arguments: argparse.Namespace) -> DeviceInfo:
    device = describe(arguments.device)
    if device.emulated:
        raise InputError("this benchmark needs a GPU; the emulator measures no times")
    return device


def run(main: Callable[[], int]) -> NoReturn:
    try:
        sys.exit(main())
    except (CkprofError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
