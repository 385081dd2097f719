"""The emulator never passes for a GPU that is present but cannot be used."""

import json
import os
from dataclasses import replace

import pytest

from ckprof.profiler.runtime.devices import discovery, hip
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.errors import DeviceError
from tests.profiler.runtime.amd.conftest import succeeded
from tests.profiler.runtime.amd.test_hip import LAYER, RUN, assert_message

NO_TARGET = {"gpus": "gfx1030", "CUDA_VISIBLE_DEVICES": ""}


def test_run_says_why_in_its_first_line_and_emulates(on_stand_in):
    first, *rest = succeeded(on_stand_in(*RUN, "--top", 1, **NO_TARGET)).splitlines()
    assert all(word in first for word in ("cannot be used", "gfx1030", "emu:gfx942"))
    assert "On emu:gfx942: emulated MI300X" in rest


def test_json_stays_json(on_stand_in):
    finished = on_stand_in(*RUN, "--dry-run", "--json", **NO_TARGET)
    assert json.loads(succeeded(finished))["device"]["emulated"]
    assert "gfx1030" in finished.stderr.splitlines()[0]


@pytest.mark.parametrize(
    "command",
    [
        f"tune {LAYER} --top 1",
        f"tune {LAYER} --top 1 --devices all",
        "selftest --instance 94a7d771 --out {out}",
        f"export {LAYER} --out {{out}}",
    ],
    ids=["tune", "tune on all", "selftest", "export"],
)
def test_commands_whose_results_are_kept_stop(on_stand_in, tmp_path, command):
    words = command.format(out=tmp_path / "out").split()
    finished = on_stand_in("-m", "ckprof", *words, **NO_TARGET)
    assert_message(finished, "gfx1030", "--device emu:gfx942")
    assert (finished.returncode, list(tmp_path.iterdir())) == (2, [])


def test_devices_names_no_default(on_stand_in):
    finished = on_stand_in("-m", "ckprof", "devices", "--json", **NO_TARGET)
    assert not any(json.loads(line)["default"] for line in succeeded(finished).splitlines())
    assert "although a GPU is present" in finished.stderr


def test_a_plan_warns_and_serves_only_host_arrays(on_stand_in):
    script = f"""
import numpy as np, pytest, ckprof

class OnTheGpu:
    def __dlpack_device__(self):
        return 10, 0

[problem] = ckprof.parse("{LAYER}")
plan = ckprof.select(problem)
ones = {{name: np.ones(tensor.shape, tensor.dtype) for name, tensor in problem.inputs.items()}}
assert plan(**ones)["dx"].max() == 3 * 3 * 8
with pytest.raises(ckprof.CkprofError, match="emu:gfx942"):
    plan(dy=OnTheGpu(), w=OnTheGpu(), dx=OnTheGpu())
with pytest.raises(ckprof.DeviceError, match="(?s)gfx1030.*--device emu:gfx942"):
    ckprof.select(problem, "hip:0")
"""
    finished = on_stand_in("-c", script, **NO_TARGET)
    succeeded(finished)
    assert "cannot be used" in finished.stderr.splitlines()[0]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """The root folder of a machine that has neither vendor's software."""

    def missing():
        raise DeviceError("its software is missing")

    backends = discovery._backends()
    for kind in ("hip", "cuda"):
        backends[kind] = replace(backends[kind], discover=missing)
    monkeypatch.setattr(discovery, "_backends", lambda: backends)
    monkeypatch.setattr("ckprof.profiler.runtime.devices.presence._ROOT", tmp_path)
    return tmp_path


def plug_in(root, vendor, kind):
    slot = root / "sys/bus/pci/devices" / f"0000:{vendor}:{kind}"
    slot.mkdir(parents=True)
    (slot / "vendor").write_text(f"0x{vendor}\n")
    (slot / "class").write_text(f"0x{kind}\n")


@pytest.mark.parametrize(
    ("vendor", "kind", "name"),
    [("1002", "030000", "AMD"), ("1002", "120000", "AMD"), ("10de", "030200", "NVIDIA")],
    ids=["Radeon", "MI300X", "H100"],
)
def test_a_card_is_noticed_without_its_software(machine, vendor, kind, name):
    plug_in(machine, vendor, kind)
    why = f"{name} GPU cannot be used: its software is missing"
    with pytest.raises(DeviceError, match=why):
        describe()
    assert why in describe(fall_back=True).fallback_reason
    assert not describe("emu").fallback_reason


def test_a_card_is_noticed_by_its_driver_where_the_bus_is_hidden(machine):
    (machine / "dev").mkdir()
    (machine / "dev" / "kfd").touch()
    with pytest.raises(DeviceError, match="AMD GPU cannot be used"):
        describe()


def test_a_machine_without_a_gpu_emulates_without_a_word(machine):
    plug_in(machine, "8086", "030000")  # Intel's graphics.
    plug_in(machine, "1002", "040300")  # AMD's audio.
    assert (describe().spec, describe().fallback_reason) == ("emu:gfx942", "")


def test_a_closed_kfd_is_named(tmp_path, monkeypatch):
    def no_device(name):
        raise DeviceError("hipErrorNoDevice")

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(hip, "_runtime", lambda: None)
    monkeypatch.setattr(hip, "_call", no_device)
    monkeypatch.setattr(hip, "_KFD", tmp_path)
    monkeypatch.setattr(os, "access", lambda *_: False)  # Nothing is closed to root.
    with pytest.raises(DeviceError, match=r"may not open.*group render"):
        hip.discover()
