"""From what `--device` takes to a device and its compiler. Back ends are imported when needed."""

import importlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from ckprof.profiler.compilers.base import Compiler
from ckprof.profiler.devices.base import Backend, Device, DeviceInfo
from ckprof.registry.errors import DeviceError, InputError
from ckprof.registry.targets import Target, target_named

_GPU_KINDS = ("hip", "cuda")
_KINDS = (*_GPU_KINDS, "emu")
_DEFAULT_EMULATED = "gfx942"


@dataclass(frozen=True)
class Finding:
    """The devices of one kind, or what is missing for there to be any."""

    kind: str
    devices: tuple[DeviceInfo, ...]
    missing: str | None = None


def survey(kinds: tuple[str, ...] = _KINDS) -> list[Finding]:
    """What every back end finds on this machine."""
    findings = []
    for kind in kinds:
        try:
            findings.append(Finding(kind, tuple(_backend(kind).discover())))
        except DeviceError as error:
            findings.append(Finding(kind, (), str(error)))
    return findings


def describe(spec: str | None = None) -> DeviceInfo:
    """The device that `spec` names. The default is the first GPU, or else the emulator."""
    if spec is None:
        for kind in _GPU_KINDS:
            with suppress(DeviceError):
                return describe(kind)
        return describe("emu")
    kind, colon, which = str(spec).strip().lower().partition(":")
    if kind not in _KINDS or (colon and kind in _GPU_KINDS and not which.isdecimal()):
        raise InputError(f"unknown device {spec!r}; write hip:N, cuda:N or emu:ARCH")
    if kind == "emu":
        which = target_named(which if colon else _DEFAULT_EMULATED).name
    devices = _backend(kind).discover()
    for device in devices:
        if not which or device.spec == f"{kind}:{which}":
            return device
    found = ", ".join(device.spec for device in devices)
    raise DeviceError(f"there is no device {kind}:{which}; choose from {found}")


def gpus() -> list[DeviceInfo]:
    """Every GPU of this machine, or `DeviceError`."""
    findings = survey(_GPU_KINDS)
    if not (found := [device for finding in findings for device in finding.devices]):
        missing = "; ".join(f"{finding.kind}: {finding.missing}" for finding in findings)
        raise DeviceError(f"no GPU was found ({missing})")
    return found


def open_device(info: DeviceInfo) -> Device:
    return _backend(info.spec.partition(":")[0]).open(info)


def compiler_for(info: DeviceInfo) -> Compiler:
    """The compiler whose binaries run on the device."""
    return _backend(info.spec.partition(":")[0]).compiler(info)


@cache
def cross_compiler(target: Target) -> Compiler:
    """The compiler of real GPU code for the target. It needs no GPU."""
    if target.vendor == "nvidia":
        from ckprof.profiler.compilers.nvrtc import Nvrtc

        return Nvrtc(target)
    from ckprof.profiler.compilers.amd_clang import AmdClang

    return AmdClang(target)


def _backend(kind: str) -> Backend:
    backend: Backend = importlib.import_module(f"ckprof.profiler.devices.{kind}").BACKEND
    return backend
