"""The benchmark's bookkeeping, and its comparison of results on the emulator."""

from functools import partial

import pytest

torch = pytest.importorskip("torch")

from benchmarks import memory_bound  # noqa: E402


def test_a_wrong_peer_fails(tmp_path, monkeypatch, capsys):
    rows = tmp_path / "rows.txt"
    rows.write_text("layernorm_bwd --n 70 --c 776\n")
    words = ["--rows", str(rows), "--device", "cpu"]
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
    assert memory_bound.main(words) == 0
    monkeypatch.setattr(torch, "compile", lambda eager, **_: lambda *given: 2 * eager(*given))
    assert memory_bound.main(words) == 1
    assert "the results differ by 0.5" in capsys.readouterr().out


def test_the_summary_takes_the_faster_peer_of_each_row_and_no_wrong_row():
    rows = ("a", 0, (10, 40, 20)), ("b", 0, (10, 5, 90)), ("wrong", 1, (1, 99, 99))
    findings = [memory_bound.Finding(name, "", off, 5, times) for name, off, times in rows]
    summary = memory_bound.summary(findings)
    assert "faster peer over ours: a geometric mean of 1.000, and at least 0.500 (b)" in summary
    assert "floor over ours: a geometric mean of 0.500" in summary


@pytest.mark.gpu
def test_it_runs_on_the_gpu(gpu, capsys):
    assert memory_bound.main(["--name", "12608x768"]) == 0
    assert "faster peer over ours" in capsys.readouterr().out
