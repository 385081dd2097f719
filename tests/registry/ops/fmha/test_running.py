"""Attention through plans, the timer and the command line."""

from math import inf

import numpy as np
import pytest

import ckprof
from ckprof.profiler.cli import app
from ckprof.profiler.runtime.devices.discovery import compiler_for
from ckprof.profiler.runtime.executable import Executable
from ckprof.profiler.select.profiling import Options, Profiler
from ckprof.profiler.torch.peers import pytorch_peer
from tests.profiler.measure.clocked import Clocked
from tests.profiler.measure.flawed import bench_for
from tests.registry.ops.fmha.support import EMULATOR, backward, forward

DECODING = forward(b=2, s=2, s_k=9, s_knew=2, rotary_dim=16, mask="b", cache_batch_idx=True)


def random_inputs(problem):
    random = np.random.default_rng(0)
    drawn = problem.drawn_inputs(random, False)
    return {
        name: drawn.get(name, random.normal(size=it.shape)).astype(it.dtype)
        for name, it in problem.inputs.items()
    }


def test_a_plan_supplies_the_sequences_and_leaves_padding_alone():
    problem = forward(mode="group", b=2, q_lengths=(3, 5), q_spans=(4, 6), bias="alibi")
    plan = ckprof.select(problem, device=EMULATOR.spec)
    inputs = {name: it for name, it in random_inputs(problem).items() if name in "qkv"}
    shorter = {"sequences": np.array([[1, 2, 0, 3], [4, 5, 4, 2]], np.int32)}
    for table in ({}, shorter):
        expected = np.nan_to_num(problem.reference(inputs | table)["o"], nan=7)
        o = np.full(expected.shape, 7, np.float16)
        plan(**inputs, **table, o=o)
        np.testing.assert_allclose(o, expected, atol=4e-3)


def test_a_plan_updates_the_callers_arrays():
    inputs = random_inputs(DECODING)
    expected = DECODING.reference(inputs)
    found = ckprof.select(DECODING, device=EMULATOR.spec)(**inputs)
    np.testing.assert_allclose(found["o"], expected["o"], atol=4e-3)
    for name in "qkv":
        assert found[name] is inputs[name]
        np.testing.assert_array_equal(found[name], expected[name])


def test_timing_rotates_q_many_times_and_the_check_still_passes():
    device = Clocked(cache_bytes=1024, launch_us=600)
    instance = ckprof.select(DECODING, device="emu:sm_80", check=False).instance
    program = instance.program(DECODING, device.info.target)
    executable = Executable.build(compiler_for(device.info), program)
    bench = bench_for(device, DECODING)
    timing, _ = bench.trial(executable, inf)
    [final] = bench.final([executable], peers=())
    assert timing.time_us == final.time_us == 1200
    assert len(device.replayed) >= 2 * 50


@pytest.mark.parametrize("op", ["fmha_fwd", "fmha_bwd"])
def test_cks_command_gives_one_line(op, capsys):
    flags = "-prec=bf16 -mode=1 -b=1 -h=24 -d=128 -s=27280 -s_k=27280 -iperm=0 -operm=0"
    options = f"--device {EMULATOR.spec} --top 1 --format ck"
    assert app.invoke(["run", op, *flags.split(), *options.split()]) == 0
    [line] = capsys.readouterr().out.splitlines()
    assert line.startswith("[bf16|group|bshd] b:1, h:24/24, s:27280/27280, d:128/128, ")
    assert line.endswith("GB/s, valid:y (estimated)")


@pytest.mark.gpu
def test_both_peers_pass_the_check_and_are_timed(gpu):
    pytest.importorskip("torch")
    shapes = [
        {"h": 4, "h_k": 2, "s": 1024, "d": 128, "mask": "causal"},
        {"mode": "group", "b": 2, "h": 3, "s": 512, "s_k": 77, "d": 64},
    ]
    with Profiler(gpu) as profiler:
        for problem in (make("bf16", **it) for it in shapes for make in (forward, backward)):
            instances = ckprof.instances(op=problem.op, arch=gpu.target.name, dtype="bf16")
            report = profiler.profile(problem, instances, Options(top=1, peer=pytorch_peer))
            assert report.best.status == "ok"
            assert report.second_peer.timing, report.second_peer.reason
            assert report.peer.timing or gpu.target.vendor == "amd", report.peer.reason


@pytest.mark.gpu
def test_appending_is_checked_on_the_device_before_and_after_timing(gpu):
    problem = DECODING.changed(
        h=8, h_k=2, s_k=3000, d=128, d_v=128, cache_batch_idx=False, page_block_size=128
    )
    instances = ckprof.instances(op=problem.op, arch=gpu.target.name, dtype="fp16")
    with Profiler(gpu) as profiler:
        results = profiler.profile(problem, instances, Options(top=2)).results
    assert [result.status for result in results[:2]] == ["ok", "ok"]
