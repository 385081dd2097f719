"""Naming devices, and what ckprof makes of an NVIDIA card's attributes."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from ckprof.profiler.runtime.devices import cuda
from ckprof.profiler.runtime.devices.discovery import describe, survey
from ckprof.registry.errors import DeviceError, InputError
from ckprof.registry.hardware.dtypes import FP64, INT8
from ckprof.registry.hardware.targets import MIB, TARGETS
from tests.profiler.runtime.amd.conftest import run_python
from tests.profiler.runtime.amd.stand_in import build_library

H100 = {
    "MULTIPROCESSOR_COUNT": 132,
    "MEMORY_CLOCK_RATE": 2_619_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 5120,
    "L2_CACHE_SIZE": 50 * MIB,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 232_448,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 233_472,
}


@pytest.mark.parametrize(
    ("spec", "meant"),
    [("emu", "emu:gfx942"), (" EMU:SM_80 ", "emu:sm_80"), ("emu:sm_90", "emu:sm_90a")],
)
def test_spellings(spec, meant):
    assert describe(spec).spec == meant


@pytest.mark.parametrize("spec", ["", "gpu", "cuda:", "cuda:-1", "hip:x", "emu:", "emu:gfx1"])
def test_a_bad_name_is_bad_input(spec):
    with pytest.raises(InputError, match="unknown"):
        describe(spec)


def test_an_absent_gpu_is_a_device_error():
    with pytest.raises(DeviceError):
        describe("cuda:999")


def test_the_default_is_the_first_gpu_or_else_the_emulator():
    findings = survey()
    assert all(bool(finding.devices) != bool(finding.missing) for finding in findings)
    gpus = [found.spec for each in findings for found in each.devices if not found.emulated]
    assert describe(None, fall_back=True).spec == (gpus[0] if gpus else "emu:gfx942")


def test_measured_cards_get_their_measured_rates():
    h100 = cuda.target_of("NVIDIA H100 80GB HBM3", 90, H100.get)
    assert (h100.name, h100.card.bandwidth_gbps, h100.card.half_tflops) == ("sm_90a", 3060, 780)
    assert h100.shared_bytes == TARGETS["sm_90a"].shared_bytes
    assert cuda.target_of("NVIDIA H200", 90, H100.get).card.bandwidth_gbps == 4300


def test_other_cards_are_scaled_by_their_units_and_memory():
    pcie = {**H100, "MULTIPROCESSOR_COUNT": 114, "MEMORY_CLOCK_RATE": 1_593_000}
    card = cuda.target_of("NVIDIA H100 PCIe", 90, pcie.get).card
    assert card.half_tflops == pytest.approx(780 * 114 / 132)
    assert 0.85 * 2039 < card.bandwidth_gbps < 2039  # The data sheet's rate.


def test_a_card_keeps_its_data_sheets_rates_for_fp64_and_bytes():
    l40s = cuda.target_of("NVIDIA L40S", 89, {**H100, "MULTIPROCESSOR_COUNT": 142}.get).card
    assert l40s.tflops(FP64) == pytest.approx(1.44, abs=0.01)
    rtx = cuda.target_of("RTX 5090", 120, {**H100, "MULTIPROCESSOR_COUNT": 170}.get).card
    assert rtx.tflops(INT8) == pytest.approx(838, rel=0.01)


def test_an_old_driver_is_named(tmp_path):
    pytest.importorskip("cuda.bindings")
    driver = "int cuDriverGetVersion(int* version) { *version = 12040; return 0; }"
    build_library(driver, tmp_path / "libcuda.so.1")
    command = ["-m", "ckprof", "run", "gemm", "--device", "cuda:0"]
    finished = run_python(command, LD_LIBRARY_PATH=str(tmp_path))
    assert finished.returncode == 2
    assert "driver supports CUDA 12.4, but ckprof compiles with CUDA 13" in finished.stderr


def test_the_cuda_extra_takes_the_nvrtc_of_any_cuda_13_build_of_pytorch():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    needs = {need.name: need for need in map(Requirement, project["optional-dependencies"]["cuda"])}
    versions = ["12.9.86", "13.0.88", "13.2.78", "14.0.1"]
    assert list(needs["nvidia-cuda-nvrtc"].specifier.filter(versions)) == ["13.0.88", "13.2.78"]


@pytest.mark.parametrize(("capability", "name"), [(87, "sm_86"), (103, "sm_100"), (150, "sm_120")])
def test_an_unknown_chip_takes_the_nearest_older_target_with_its_own_limits(capability, name):
    target = cuda.target_of("new", capability, {**H100, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 9}.get)
    assert (target.name, target.shared_bytes) == (name, 9)
