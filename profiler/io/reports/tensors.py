"""ckProfiler's `print` switch."""

from typing import Any, TextIO

import numpy as np

from ckprof.profiler.measure.results import Report
from ckprof.profiler.select.plan import Plan

_MOST_ELEMENTS = 2**20


def print_tensors(report: Report, stream: TextIO) -> None:
    """Run the best instance on seeded small integers. Print its outputs and the reference's."""
    problem, best = report.checked_problem, report.best
    if best is None:
        return
    if max(each.size for each in (problem.inputs | problem.outputs).values()) > _MOST_ELEMENTS:
        print(f"Tensors of more than {_MOST_ELEMENTS} elements are not printed.", file=stream)
        return
    random = np.random.default_rng(0)
    inputs: dict[str, Any] = {
        name: random.integers(-5, 5, tensor.shape).astype(tensor.dtype)
        for name, tensor in problem.inputs.items()
    }
    outputs = Plan(problem, best.instance, report.device, best.split_k)(**inputs)
    expected = {f"{name} (reference)": array for name, array in problem.reference(inputs).items()}
    for name, array in (inputs | outputs | expected).items():
        values = ",".join(
            f"{value:g}"
            for value in array.astype(complex if np.iscomplexobj(array) else float).flat
        )
        print(f"{name} {list(array.shape)}: {values}", file=stream)
