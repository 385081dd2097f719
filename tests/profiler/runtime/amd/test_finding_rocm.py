"""Which copy of ROCm is loaded, wherever it is installed and whoever is imported first."""

import ctypes.util
import os
import shutil
import sys

import pytest

import start
from tests.profiler.runtime.amd.conftest import ROOT, succeeded
from tests.profiler.runtime.amd.stand_in import build_library

# As PyTorch does, it loads its own runtime when it is imported, and makes its streams there.
TORCH = """
import ctypes
_runtime = ctypes.CDLL({library!r}, ctypes.RTLD_GLOBAL)

def new_stream():
    stream = ctypes.c_uint64()
    assert _runtime.hipStreamCreateWithFlags(ctypes.byref(stream), 1) == 0
    return stream.value
"""
USE_ITS_STREAM = """
from ckprof.profiler.runtime.devices.discovery import describe, open_device
from tests.profiler.runtime.amd.stand_in import RUNTIMES
gpu = open_device(describe())
import torch
gpu.fill(gpu.allocate(8), 1, 8, torch.new_stream())
assert (gpu.info.spec, len(RUNTIMES)) == ("hip:0", 1)
"""
DEVICES = ("-m", "ckprof", "devices")
without_system_rocm = pytest.mark.skipif(
    bool(ctypes.util.find_library("amdhip64")), reason="needs a machine without ROCm"
)


def copy_runtime(rocm_path, library):
    library.parent.mkdir(parents=True)
    return shutil.copy(rocm_path / "lib" / "libamdhip64.so", library)


def install_torch(folder, rocm_path, wheel):
    """Returns the PYTHONPATH that has it."""
    if wheel == "bundled":
        library = copy_runtime(rocm_path, folder / "torch" / "lib" / "libamdhip64.so")
    else:
        library = copy_runtime(rocm_path, folder / "_rocm_sdk_core" / "lib" / "libamdhip64.so.7")
        (folder / "rocm_sdk.py").write_text(f"find_libraries = lambda name: [{str(library)!r}]")
        (folder / "torch").mkdir()
    (folder / "torch" / "__init__.py").write_text(TORCH.format(library=str(library)))
    return os.pathsep.join([str(folder), str(ROOT)])


@pytest.mark.parametrize(
    ("wheel", "first", "is_alone"),
    [
        ("bundled", "torch", False),
        ("bundled", "ckprof", False),  # This is a worker's order, with --peer.
        ("bundled", "ckprof", True),
        ("rocm_sdk", "ckprof", False),
    ],
)
def test_pytorch_and_ckprof_share_one_runtime(
    on_stand_in, rocm_path, tmp_path, wheel, first, is_alone
):
    variables = {"PYTHONPATH": install_torch(tmp_path, rocm_path, wheel)}
    variables |= {"ROCM_PATH": str(tmp_path / "absent")} if is_alone else {}
    succeeded(on_stand_in("-c", f"import {first}{USE_ITS_STREAM}", **variables))


def test_a_runtime_that_is_loaded_already_is_kept(on_stand_in, rocm_path, tmp_path):
    """That is the case with a PyTorch that was built against another ROCm than ROCM_PATH's."""
    library = copy_runtime(rocm_path, tmp_path / "other" / "libamdhip64.so.7")
    (tmp_path / "torch.py").write_text(TORCH.format(library=str(library)))
    path = os.pathsep.join([str(tmp_path), str(ROOT)])
    succeeded(on_stand_in("-c", f"import torch{USE_ITS_STREAM}", PYTHONPATH=path))


@without_system_rocm
@pytest.mark.parametrize("folder", ["lib", "core-7.13/lib", "system"])
def test_a_runtime_with_only_a_versioned_name_is_found(on_stand_in, rocm_path, tmp_path, folder):
    copy_runtime(rocm_path, tmp_path / folder / "libamdhip64.so.6")
    variables = {"ROCM_PATH": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path / "system")}
    assert "hip:0" in succeeded(on_stand_in(*DEVICES, **variables))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("int hipGetDeviceProperties(void) { return 0; }", "needs ROCm 6 or later"),
        ("extern int numa_lacking; int* address = &numa_lacking;", "symbol: numa_lacking"),
    ],
    ids=["too old", "cannot be loaded"],
)
def test_a_runtime_that_is_of_no_use_is_named(on_stand_in, tmp_path, text, words):
    build_library(text, library := tmp_path / "lib" / "libamdhip64.so")
    said = succeeded(on_stand_in(*DEVICES, ROCM_PATH=str(tmp_path)))
    assert str(library) in said
    assert words in said


@without_system_rocm
@pytest.mark.parametrize("wheel", ["bundled", "rocm_sdk"])
def test_start_takes_the_rocm_of_a_wheel(rocm_path, tmp_path, monkeypatch, wheel):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "absent"))
    assert "hip" not in start.gpu_extras()
    install_torch(tmp_path, rocm_path, wheel)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    extras = set()
    monkeypatch.setattr(start, "install", extras.update)
    monkeypatch.setattr(os, "execv", lambda *_: None)
    start.main(["devices"])
    assert "hip" in extras
    assert any(tmp_path.glob(f"{os.path.relpath(os.environ['ROCM_PATH'], tmp_path)}/lib/libamd*"))
