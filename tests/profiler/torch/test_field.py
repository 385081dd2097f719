"""The field test's bookkeeping, and its comparison of results on the emulator."""

import json
from dataclasses import asdict

import pytest

from tests.profiler.torch.support import torch

from benchmarks import field  # isort: skip
from benchmarks.field_calls import FieldCall, read_calls
from benchmarks.models import MODELS


def test_the_calls_are_distinct_and_cover_every_model():
    calls = read_calls()
    assert len({call.key for call in calls}) == len(calls) == 159
    assert {call.model for call in calls} == MODELS.keys()


def test_a_wrong_gradient_fails_and_a_run_resumes(tmp_path, monkeypatch, capsys):
    x, weight = (
        {"shape": [rows, 32], "strides": [32, 1], "dtype": "float16", "gradient": rows == 60}
        for rows in (60, 16)
    )
    calls = tmp_path / "calls.jsonl"
    calls.write_text(json.dumps(asdict(FieldCall("tiny", "linear", 1, [x, weight, None], {}))))
    words = ["--calls", str(calls), "--device", "cpu", "--unchecked", "--out"]
    assert field.main([*words, str(tmp_path / "right.jsonl")]) == 0

    def without_half_of_the_gradient(x, *rest, check):
        return torch.nn.functional.linear((x + x.detach()) / 2, *rest)

    monkeypatch.setitem(field._OURS, "linear", without_half_of_the_gradient)
    assert field.main([*words, str(tmp_path / "right.jsonl")]) == 0
    assert field.main([*words, str(tmp_path / "wrong.jsonl")]) == 1
    assert "the results differ by 0.5" in capsys.readouterr().out


@pytest.mark.parametrize(("error", "mean", "good"), [(None, "2.000", 2), ("wrong", "1.000", 1)])
def test_the_mean_is_geometric_and_a_failure_counts_against_the_share(error, mean, good):
    shared = {"model": "m", "function": "f", "arguments": "", "card": "c", "instances": []}
    findings = [
        shared | {"ours_us": 10, "torch_us": torch_us, "error": failure}
        for torch_us, failure in ((5, None), (20, None), (80, error))
    ]
    text = field.summary(findings, 3, 1)
    assert f"geometric mean of {mean}" in text
    assert f"At 0.9 or more: {good} of 3" in text
