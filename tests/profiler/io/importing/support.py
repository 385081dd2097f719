"""Small lists in CK's forms, and an exact check of whatever instance they become."""

from pathlib import Path

import numpy as np

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog.operations import operation_named
from tests.judging import assert_rounded_from

LISTS = Path(__file__).parent / "lists"
BWD_DATA = LISTS / "bwd_data_nhwgc_fp16.conf"
_, SHORT, LONG, NATIVE, *_ = BWD_DATA.read_text().splitlines()

_STRIDED = {"filter": (3, 2), "input": (9, 11), "strides": (2, 1), "left_pads": (1, 0)}
_CONVOLUTIONS = (
    {"g": 2, "n": 3, "k": 72, "c": 40, **_STRIDED},
    {"g": 2, "n": 3, "k": 72, "c": 40, "filter": (1, 1), "input": (9, 11)},
    {"g": 12, "n": 2, "k": 8, "c": 8, **_STRIDED},
    {"g": 12, "n": 2, "k": 4, "c": 4, **_STRIDED},
    {"g": 40, "n": 2, "k": 1, "c": 1, **_STRIDED},
)
_SIZES = {
    "gemm": ({"m": 272, "n": 144, "k": 304},),
    "grouped_gemm": ({"m": (72, 0, 40), "n": (104, 8, 48), "k": (80, 8, 136)},),
}


def assert_runs_right(instance, arch):
    """On a problem with tails. The inputs are small integers, so every sum is exact."""
    device, model = describe(f"emu:{arch}"), operation_named(instance.op).problem
    kind = {name: value for name, value in instance if name in ("dtype", "layout", "fp32_weights")}
    problems = (model(**kind, **sizes) for sizes in _SIZES.get(instance.op, _CONVOLUTIONS))
    problem = next((p for p in problems if not instance.refusal(p, device.target)), None)
    assert problem, f"{instance.type_string} supports none of the problems"
    rng = np.random.default_rng(0)
    inputs = {
        name: rng.integers(-3, 4, tensor.shape).astype(tensor.dtype)
        for name, tensor in problem.inputs.items()
    }
    outputs = Plan(problem, instance, device)(**inputs)
    for name, expected in problem.reference(inputs).items():
        assert_rounded_from(outputs[name], expected, device, instance.type_string)


def assert_has(instance, expected):
    """`expected` is `field=value` words, as in a type string."""
    written = instance.type_string.replace("<", ",").replace(">", ",")
    assert [word for word in expected.split() if f",{word}," not in written] == []
