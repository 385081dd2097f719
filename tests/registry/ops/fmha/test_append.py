"""Appending to the cache and rotating, apart from the attention that follows."""

import numpy as np
import pytest

from ckprof.profiler.measure.checking.checker import Checker
from ckprof.profiler.measure.checking.memory import Region
from ckprof.profiler.measure.checking.tolerance import bounded_tolerance
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.registry.core.planning import ProgramPlan
from ckprof.registry.ops.fmha.append import append_launches
from tests.registry.ops.fmha.support import ck_append_cases, forward

_GROUPS = {"mode": "group", "b": 2, "q_lengths": (3, 9), "k_lengths": (140, 6), "h": 4, "h_k": 2}
PROBLEMS = [
    *(problem for problem, _ in ck_append_cases()),
    forward("bf16", **_GROUPS, s_knew=5, rotary_dim=32, d=40, mask="b", k_spans=(150, 8)),
    forward(
        "fp32",
        **_GROUPS,
        s_knew=5,
        rotary_dim=16,
        rotary_interleaved=False,
        d=19,
        d_v=7,
        page_block_size=128,
        layout="bshd",
    ),
    forward(b=2, h=2, s=3, s_k=9, s_knew=2, rotary_dim=32, v_layout="c", layout="bshd"),
    forward("fp8", b=2, s=1, s_k=9, s_knew=3),
    forward(s=5, s_k=9, rotary_dim=16, mask="t:3,0"),
]


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.describe())
def test_only_the_new_rows_and_the_rotated_columns_change(any_arena, problem):
    device, nothing = any_arena.device, Region(0, 0)
    program = ProgramPlan(append_launches(problem)).emit()
    loaded = Loaded(device, Executable.build(compiler_for(device.info), program))
    checker = Checker(any_arena, problem, 0, None)

    def objections():
        return [
            checker.real.mismatch(name, checker.outputs[name], bounded_tolerance(tensor.element))
            for name, tensor in problem.outputs.items()
            if name in problem.inputs
        ]

    checker.poison_outputs()
    assert all(objections())
    for _ in range(2):
        checker.run(loaded, checker.real, nothing)
        assert not any(objections())
    assert not any(any_arena.out_of_bounds_write(*pair) for pair in checker.outputs.items())


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("mask", ["none", "b"])
def test_the_reference_rotates_as_complex_numbers_do(interleaved, mask):
    problem = forward(
        "fp32", s=3, s_k=7, s_knew=2, d=20, rotary_dim=16, rotary_interleaved=interleaved, mask=mask
    )
    random = np.random.default_rng(0)
    inputs = {name: random.normal(size=it.shape) for name, it in problem.inputs.items()}
    turns = np.exp(1j * random.normal(size=inputs["cos"].shape))
    found = problem.reference(inputs | {"cos": turns.real, "sin": turns.imag})

    def pairs(rows):
        rows = rows[0, 0]
        return (
            rows[:, 0:16:2] + 1j * rows[:, 1:16:2]
            if interleaved
            else rows[:, :8] + 1j * rows[:, 8:16]
        )

    close = np.testing.assert_allclose
    close(pairs(found["k"])[5:], pairs(inputs["k_new"]) * turns[5:7], 1e-6)
    close(pairs(found["q"]), pairs(inputs["q"]) * (turns[5:8] if mask == "b" else turns[5]), 1e-6)
    close(found["q"][..., 16:], inputs["q"][..., 16:], 1e-6)
    close(found["v"], np.concatenate([inputs["v"][:, :, :5], inputs["v_new"]], axis=2), 1e-6)
