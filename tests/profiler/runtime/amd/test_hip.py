"""The HIP back end, driven by the real hip-python against the stand-in runtime."""

import ctypes.util
import json

import pytest

from tests.profiler.runtime.amd import stand_in
from tests.profiler.runtime.amd.conftest import has_rocm_wheel, run_python, succeeded

# The main job's layer with a small batch and image, as ckProfiler takes it.
LAYER = "grouped_conv_bwd_data_tile 1 1 1 1 0 1 2 32 2 8 8 3 3 7 7 1 1 1 1 1 1 1 1"
RUN = ("-m", "ckprof", "run", *LAYER.split())
DESCRIBE = """
import json
from ckprof.profiler.runtime.devices.hip import discover
print(json.dumps([
    [gpu.spec, gpu.target.name, gpu.target_id, gpu.target.card.compute_units] for gpu in discover()
]))
"""
PRELUDE = f"""
import numpy as np, pytest, ckprof
from rocm.bindings import hip
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe, open_device
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.source import argument_of

[problem] = ckprof.parse("{LAYER}")
[launch] = problem.reference_program().launches
info = describe("hip:1")
gpu = open_device(info)
binary = build(compiler_for(info), launch)
"""
TWO_GPUS = "gfx90a:sramecc+:xnack-,gfx1201"


def assert_message(finished, *words):
    said = " ".join((finished.stdout + finished.stderr).split())
    assert finished.returncode != 0
    assert "Traceback" not in said
    for word in words:
        assert word in said


def test_the_main_job_runs_on_the_first_gpu(on_stand_in):
    report = json.loads(succeeded(on_stand_in(*RUN, "--top", 3, "--json")))
    assert report["device"].items() >= {"arch": "gfx942", "emulated": False}.items()
    tried = [result for result in report["results"] if result["status"] == "ok"]
    assert len(tried) == 3
    assert all(result["time_us"] > 0 for result in tried)
    assert report["best"] == tried[0]["uid"]


def test_a_plan_on_another_gpu_is_exact_and_leaves_the_current_one(on_stand_in):
    script = """
from tests.registry.ops.conv.support import supporting
from tests.judging import assert_exact
assert_exact(problem, supporting(problem, info.target, kernel="implicit_gemm")[0], info, split_k=2)
assert hip.hipGetDevice()[1] == 0
"""
    succeeded(on_stand_in("-c", PRELUDE + script, gpus=TWO_GPUS))


def test_plans_share_their_modules(on_stand_in):
    script = """
from ckprof.profiler.select.plan import Plan
from tests.profiler.runtime.amd.stand_in import RUNTIMES
from tests.registry.ops.conv.support import supporting
instance = supporting(problem, info.target, kernel="implicit_gemm")[0]
plans = [Plan(problem, instance, describe("hip:1")) for _ in range(3)]
assert RUNTIMES[0].modules_loaded == len(instance.program(problem, info.target).launches)
"""
    succeeded(on_stand_in("-c", PRELUDE + script, gpus=TWO_GPUS))


def test_a_card_keeps_the_ratios_of_its_target(on_stand_in):
    script = """
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.hardware.dtypes import FP16, FP32, FP64, INT8
card = describe("hip:0").target.card
assert card.tflops(INT8) == card.tflops(FP16) and card.tflops(FP64) == card.tflops(FP32) / 32
"""
    succeeded(on_stand_in("-c", script, gpus="gfx1100"))


def test_memory_streams_graphs_and_events(on_stand_in):
    script = """
stream, first, second = gpu.create_stream(), gpu.allocate(8), gpu.allocate(8)
assert len({gpu.allocate(0), gpu.allocate(0), 0}) == 3
gpu.upload(first, np.arange(8, dtype=np.uint8))
gpu.upload(second, np.zeros(8, np.uint8))
seen = np.empty(8, np.uint8)

def enqueue():
    assert gpu.is_capturing(stream)
    gpu.fill(first + 2, 255, 3, stream)
    gpu.copy(second, first, 7, stream)

graph = gpu.capture(stream, enqueue)
gpu.download(seen, second)
assert not seen.any()
start = gpu.record(stream)
gpu.replay(graph, stream)
assert gpu.elapsed_us(start, gpu.record(stream)) == pytest.approx(20)  # Two of the clock's ticks.
gpu.download(seen, second)
assert seen.tolist() == [0, 1, 255, 255, 255, 5, 6, 0]
gpu.destroy_event(start), gpu.destroy_graph(graph), gpu.free(first)

with pytest.raises(ckprof.DeviceError, match="hipMemcpy.*hipErrorStreamCaptureUnsupported"):
    gpu.capture(stream, lambda: gpu.upload(gpu.allocate(8), np.zeros(8, "u1")))
assert not gpu.is_capturing(stream)
assert hip.hipGetLastError() == (hip.hipError_t.hipSuccess,)
"""
    succeeded(on_stand_in("-c", PRELUDE + script, gpus=TWO_GPUS))


def test_launches_are_checked_against_the_code_object(on_stand_in):
    script = """
from dataclasses import replace
with pytest.raises(ckprof.DeviceError, match="with 32 threads"):
    gpu.load(binary, replace(launch, threads=32))
function = gpu.load(binary, launch)
argument = argument_of(launch, dict.fromkeys(("dy", "w", "dx"), gpu.allocate(16)))
with pytest.raises(ckprof.DeviceError, match=f"takes {len(argument)} bytes"):
    gpu.launch(function, launch, argument[:-8])

gpu.launch(function, launch, argument)  # Its tensors are far larger than that allocation.
with pytest.raises(ckprof.DeviceError, match="hipErrorIllegalAddress"):
    gpu.synchronize()
"""
    succeeded(on_stand_in("-c", PRELUDE + script, gpus=TWO_GPUS))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, [("hip:1", "gfx90a:xnack+"), ("hip:2", "gfx1100")]),
        ({"HIP_VISIBLE_DEVICES": "2,1"}, [("hip:0", "gfx1100"), ("hip:1", "gfx90a:xnack+")]),
    ],
)
def test_discovery_keeps_hips_numbers(on_stand_in, variables, expected):
    found = on_stand_in("-c", DESCRIBE, gpus="gfx1036,gfx90a:xnack+,gfx1100", **variables)
    assert json.loads(succeeded(found)) == [
        [spec, target_id.partition(":")[0], target_id, stand_in.COMPUTE_UNITS]
        for spec, target_id in expected
    ]


def test_each_card_and_partition_gets_the_rates_of_its_data_sheet(on_stand_in):
    # What HIP reports, and then the data sheet's XCDs, fp16 TFLOP/s and GB/s.
    cards = {
        "MI300X": ("gfx942", "304 2100 1300 8192 8", [8, 1307, 5300]),
        "MI325X": ("gfx942", "304 2100 1500 8192 8", [8, 1307, 6000]),
        "MI300A": ("gfx942", "228 2100 1300 8192 6", [6, 981, 5300]),
        "MI300A under ROCm 6": ("gfx942", "228 2100 1300 8192", [6, 981, 5300]),
        "MI300X in DPX mode under ROCm 6": ("gfx942", "152 2100 1300 8192", [4, 1307 / 2, 5300]),
        "MI300X in CPX mode": ("gfx942", "38 2100 1300 8192 1", [1, 1307 / 8, 5300]),
        "a card with smaller XCDs": ("gfx942", "80 2100 1300 8192 4", [4, 1307 * 80 / 304, 5300]),
        "one die of an MI250X": ("gfx90a", "110 1700 1600 4096", [1, 383 / 2, 3277 / 2]),
        "MI350X": ("gfx950", "256 2200 2000 8192 8", [8, 2310, 8000]),
    }
    script = """
import json
from ckprof.profiler.runtime.devices.hip import discover
cards = [gpu.target.card for gpu in discover()]
print(json.dumps([[card.xcds, card.half_tflops, card.bandwidth_gbps] for card in cards]))
"""
    archs, reported, expected = zip(*cards.values(), strict=True)
    found = on_stand_in("-c", script, gpus=",".join(archs), STAND_IN_CARDS=",".join(reported))
    assert json.loads(succeeded(found)) == [pytest.approx(each, rel=0.025) for each in expected]


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ({"gpus": ""}, ["hipErrorNoDevice", "/dev/kfd"]),
        ({"HIP_VISIBLE_DEVICES": "-1"}, ["hipErrorNoDevice", "HIP_VISIBLE_DEVICES='-1'"]),
        ({"gpus": "gfx908"}, ["gfx908", "kernels for gfx90a"]),
        ({"STAND_IN_MEMORY": "4096"}, ["bytes for tensors", "4,096"]),
        ({"STAND_IN_FAIL": f"hipMalloc={stand_in.OUT_OF_MEMORY}"}, ["hip:0 is out of memory"]),
        (
            {"STAND_IN_FAIL": f"hipModuleLaunchKernel={stand_in.LAUNCH_FAILURE}"},
            ["hipModuleLaunchKernel", "hipErrorLaunchFailure"],
        ),
    ],
    ids=["no GPU", "hidden GPU", "unknown GPU", "small GPU", "out of memory", "failed launch"],
)
def test_failures_name_their_cause(on_stand_in, setup, words):
    assert_message(on_stand_in(*RUN, "--top", 1, "--device", "hip:0", **setup), *words)


@pytest.mark.skipif(
    bool(ctypes.util.find_library("amdhip64")) or has_rocm_wheel(),
    reason="needs a machine without ROCm",
)
def test_devices_says_that_rocm_is_missing(tmp_path):
    said = succeeded(run_python(["-m", "ckprof", "devices"], ROCM_PATH=str(tmp_path)))
    assert "libamdhip64.so" in said
