"""No operator serves a kernel that has not passed a check, unless the call opts out."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.profiler.torch.support import randoms, torch, with_gradients

import ckprof.torch  # isort: skip
from ckprof.profiler.select.selection import Selector
from ckprof.profiler.torch.operators import kernels

EXAMPLE = Path(__file__).parents[3] / "examples" / "own_kernel" / "few_rows"
SCRIPT = """
import sys, torch, ckprof.torch
from ckprof.profiler.select import prediction
prediction.ranker_for = lambda *_: None  # A trained ranker would not believe the cost.
torch.manual_seed(0)
a, b = (torch.randn(shape).to(sys.argv[1], torch.float16) for shape in ((3, 512), (512, 64)))
expected = a.double() @ b.double()
for options in ({"check": False}, {}):
    error = (ckprof.torch.matmul(a, b, **options) - expected).norm() / expected.norm()
    print("right" if error < 2**-10 else "wrong")
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_users_gemm_that_forgets_to_refuse_a_layout_is_not_served(tmp_path, device):
    """It claims to cost nothing, so it is the first choice, as the call without a check shows."""
    model = shutil.copytree(EXAMPLE, tmp_path / "mine") / "model.py"
    text = model.read_text()
    for right, planted in (
        ("== [(k, 1), (1, k), (n, 1)]", "!= []"),
        ("blocks, threads),))", "blocks, threads, work=Work(memory_bytes=1)),))"),
        ("Target,\n", "Target,\n    Work,\n"),
    ):
        assert right in text
        text = text.replace(right, planted)
    model.write_text(text)
    family = model.with_name("few_rows.yaml")
    target = kernels.device_of(torch.empty(0, device=device).device).target
    family.write_text(
        f"op: gemm\nkernel: few_rows\ntargets: [{target.name}]\n"
        "rows: [{dtype: fp16, rows: 3, waves: 4, vector: 8}]\n"
    )
    ran = subprocess.run(
        [sys.executable, "-c", SCRIPT, device],
        env=os.environ | {"CKPROF_INSTANCES": str(model)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.stdout.split() == ["wrong", "right"], ran.stderr
    assert "failed its check" in ran.stderr


@pytest.mark.parametrize("options", [{}, {"check": False}])
def test_every_operator_and_gradient_passes_on_whether_to_check(monkeypatch, options):
    asked, choose = [], Selector.choose

    def noted(selector, *, check):
        asked.append((selector.problem.op, check))
        return choose(selector, check=False)

    monkeypatch.setattr(Selector, "choose", noted)
    monkeypatch.setattr(kernels, "Plan", lambda *_: lambda **arrays: None)
    kernels.forget_kernels()
    try:
        for operator, shapes, more in (
            (ckprof.torch.matmul, [(8, 16), (16, 24)], {}),
            (ckprof.torch.attention, [(1, 1, 4, 32)] * 3, {}),
            (ckprof.torch.convolution, [(1, 8, 4), (8, 8, 1), (8,)], {}),
            (ckprof.torch.convolution, [(1, 8, 5), (8, 8, 1), (8,)], {"transposed": True}),
        ):
            with_gradients(partial(operator, **more, **options), randoms(*shapes))
    finally:
        kernels.forget_kernels()
    assert len(asked) == 11
    assert {check for _, check in asked} == {options.get("check", True)}
