"""A captured graph outlives its plan, and shares its workspace with nothing."""

import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import numpy as np
import pytest

import ckprof
from ckprof.profiler.runtime.workspaces import MOST_STREAMS
from ckprof.profiler.select.plan import Plan
from tests.profiler.runtime.amd.conftest import on_stand_in, rocm_path, succeeded  # noqa: F401
from tests.profiler.select.test_plan import Lent, lending  # noqa: F401

RAGGED = "fmha_fwd --dtype fp16 --mode group --h 1 --d 32 --q-lengths 3,5"


def test_a_graph_stays_valid_when_its_plan_is_dropped(lending):  # noqa: F811
    device, make_plan, arrays, expected = lending
    plan = make_plan("wears_out")
    plan(stream=5, **arrays)
    graph = device.capture(5, lambda: plan(stream=5, **arrays))
    plan = None
    gc.collect()
    arrays["dx"].array[...] = np.nan
    device.replay(graph, 5)  # The emulator faults if a kernel touches freed memory.
    assert (arrays["dx"].array == expected).all()
    assert list(device.graph_memory.values()) == ["freed by its graph"]


def test_no_two_graphs_share_a_workspace_nor_does_a_graph_with_a_call(lending):  # noqa: F811
    device, make_plan, arrays, expected = lending
    plan = make_plan("wears_out")  # It is right only on a workspace that nothing has used.
    runs = [lambda: plan(**arrays), lambda: plan(stream=5, **arrays)]
    for stream in (5, 5, 6):
        graph = device.capture(stream, lambda stream=stream: plan(stream=stream, **arrays))
        runs.append(lambda graph=graph: device.replay(graph, 7))
    for run in runs:
        run()
        assert (arrays["dx"].array == expected).all()


def test_a_graph_keeps_the_tables_that_its_plan_supplied(lending):  # noqa: F811
    device, *_ = lending
    [problem] = ckprof.parse(RAGGED)
    instance = ckprof.select(problem, device.info.spec, check=False).instance
    plan = Plan(problem, instance, replace(device.info, spec="cuda:0"))
    arrays = {name: Lent(device, problem.tensors[name], float(name != "o")) for name in "qkvo"}
    graph = device.capture(5, lambda: plan(stream=5, **arrays))
    plan = None
    gc.collect()
    device.replay(graph, 5)
    assert (arrays["o"].array == 1).all()


def test_plans_and_streams_do_not_pile_workspaces_up(lending):  # noqa: F811
    device, make_plan, arrays, _ = lending
    before = len(device._allocations)
    plans = [make_plan() for _ in range(40)]
    for plan in plans:
        plan(**arrays)
    assert len(device._allocations) == before + 1
    for stream in range(10, 50):
        plan(stream=stream, **arrays)
    assert len(device._allocations) == before + MOST_STREAMS
    plans = plan = None
    gc.collect()
    assert len(device._allocations) == before


def test_the_per_thread_stream_has_a_workspace_in_each_thread(lending):  # noqa: F811
    device, make_plan, arrays, expected = lending
    plan, both = make_plan("wears_out"), Barrier(2)
    outputs = [Lent(device, plan.problem.x) for _ in range(2)]

    def call(dx):
        plan(stream=2, **{**arrays, "dx": dx})
        both.wait(60)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(call, outputs))
    assert all((dx.array == expected).all() for dx in outputs)


def test_on_hip_a_plan_is_made_captured_and_dropped_inside_a_capture(on_stand_in):  # noqa: F811
    script = """
import gc
from ckprof.profiler.runtime.devices.discovery import describe, open_device
from ckprof.profiler.select.plan import Plan
from tests.profiler.runtime.amd.stand_in import RUNTIMES
from tests.profiler.measure.flawed import Flawed
from tests.profiler.select.test_plan import PROBLEM, Lent, integers

gpu = open_device(describe("hip:0"))
inputs, expected = integers()
arrays = {
    name: Lent(gpu, tensor, inputs.get(name), place=(10, 0))
    for name, tensor in PROBLEM.tensors.items()
}
stream, spare = gpu.create_stream(), gpu.allocate(8)

def enqueue():
    Plan(PROBLEM, Flawed(flaw="wears_out"), gpu.info)(stream=stream, **arrays)
    gc.collect()
    gpu.free(spare)

gpu.replay(gpu.capture(stream, enqueue), stream)
gpu.synchronize(stream)
assert (arrays["dx"].array == expected).all()
assert [runtime.capture_mode for runtime in RUNTIMES] == [0]
"""
    succeeded(on_stand_in("-c", script))


def _on_gpu(torch, problem, names, seed):
    generator = torch.Generator("cuda").manual_seed(seed)
    arrays = {}
    for name in names:
        tensor = problem.tensors[name]
        array = torch.empty_strided(tensor.shape, tensor.strides, dtype=torch.half, device="cuda")
        arrays[name] = array.copy_(
            torch.randint(-1, 2, tensor.shape, generator=generator, device="cuda")
        )
    return arrays


@pytest.mark.gpu
def test_pytorch_graphs_replay_side_by_side_after_their_plan_is_gone(gpu):
    torch = pytest.importorskip("torch")
    [problem] = ckprof.parse("gemm --dtype fp16 --m 64 --n 64 --k 65536")
    chosen = ckprof.select(problem, gpu.spec)
    plan = Plan(problem, chosen.instance, gpu, chosen.split_k)
    assert plan.workspace_bytes
    cases = [_on_gpu(torch, problem, "abc", seed) for seed in range(3)]
    graphs = [torch.cuda.CUDAGraph() for _ in range(2)]
    for graph, arrays in zip(graphs, cases, strict=False):
        with torch.cuda.graph(graph):
            plan(stream=torch.cuda.current_stream().cuda_stream, **arrays)
    plan = None
    gc.collect()
    # The sums are integers, and exact in fp32.
    expected = [(it["a"].double() @ it["b"].double()).half() for it in cases]
    streams = [torch.cuda.Stream() for _ in cases]
    runs = [graph.replay for graph in graphs]
    runs.append(lambda: chosen(stream=streams[2].cuda_stream, **cases[2]))
    for _ in range(20):
        for arrays in cases:
            arrays["c"].fill_(np.nan)
        torch.cuda.synchronize()
        for stream, run in zip(streams, runs, strict=True):
            with torch.cuda.stream(stream):
                run()
        torch.cuda.synchronize()
        assert all(map(torch.equal, (it["c"] for it in cases), expected))


@pytest.mark.gpu
def test_a_plan_can_be_made_and_another_freed_inside_a_pytorch_capture(gpu):
    torch = pytest.importorskip("torch")
    [problem] = ckprof.parse(RAGGED)
    instance = ckprof.select(problem, gpu.spec).instance
    doomed = [Plan(problem, instance, gpu)]
    arrays = _on_gpu(torch, problem, "qkvo", 0)
    arrays["v"].fill_(1)
    graph = torch.cuda.CUDAGraph()
    # HIP cannot upload a new plan's table while any stream is being captured.
    made = Plan(problem, instance, gpu) if torch.version.hip else None
    with torch.cuda.graph(graph):
        doomed.clear()
        gc.collect()
        made = made or Plan(problem, instance, gpu)
        made(stream=torch.cuda.current_stream().cuda_stream, **arrays)
    made = None
    gc.collect()
    graph.replay()
    torch.testing.assert_close(arrays["o"], torch.ones_like(arrays["o"]))


@pytest.mark.gpu
def test_no_check_starts_inside_a_pytorch_capture(gpu, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setenv("CKPROF_HOME", str(tmp_path))
    [problem] = ckprof.parse("gemm --m 256 --n 256 --k 256")
    counter, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counter += 1
        with pytest.raises(ckprof.CkprofError, match="before the capture"):
            ckprof.select(problem, gpu.spec)
    graph.replay()
    assert counter.item() == 1
    assert ckprof.select(problem, gpu.spec).checked


def test_on_hip_selection_checks_in_a_worker_but_not_during_a_capture(on_stand_in, tmp_path):  # noqa: F811
    script = """
import ckprof, pytest
from ckprof.profiler.runtime.devices.discovery import describe, open_device

gpu = open_device(describe("hip:0"))
stream = gpu.create_stream()
[first] = ckprof.parse("pool_fwd --n 2 --c 8 --filter 2 --input 4x4")
with pytest.raises(ckprof.CkprofError, match="before the capture"):
    gpu.capture(stream, lambda: ckprof.select(first, stream=stream))
plans = [ckprof.select(first)]
gpu.capture(stream, lambda: plans.append(ckprof.select(first.with_batch(3), stream=stream)))
assert [plan.checked for plan in plans] == [True, True]
"""
    succeeded(on_stand_in("-c", script, CKPROF_HOME=str(tmp_path)))
