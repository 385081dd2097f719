"""From what `--device` takes to a device and its compiler. Back ends are imported when needed."""

import importlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from ckprof.profiler.runtime.compilers.base import Compiler
from ckprof.profiler.runtime.devices.base import Backend, Device, DeviceInfo, UnusableGpuError
from ckprof.profiler.runtime.devices.presence import has_gpu
from ckprof.registry.errors import DeviceError, InputError
from ckprof.registry.hardware.targets import Target, target_named

_GPU_KINDS = ("hip", "cuda")
_KINDS = (*_GPU_KINDS, "emu")
_DEFAULT_EMULATED = "gfx942"
_VENDORS = {"hip": "AMD", "cuda": "NVIDIA"}


@dataclass(frozen=True)
class Finding:
    """The devices of one kind, or what is missing for there to be any."""

    kind: str
    devices: tuple[DeviceInfo, ...]
    missing: str | None = None
    has_unusable_gpu: bool = False


def survey(kinds: tuple[str, ...] = _KINDS) -> list[Finding]:
    """What every back end finds on this machine."""
    return list(map(_find, kinds))


def _find(kind: str) -> Finding:
    try:
        return Finding(kind, tuple(_backend(kind).discover()))
    except DeviceError as error:
        is_present = isinstance(error, UnusableGpuError) or (kind in _GPU_KINDS and has_gpu(kind))
        return Finding(kind, (), str(error), is_present)


def describe(spec: str | None = None, *, fall_back: bool = False) -> DeviceInfo:
    """The device that `spec` names. The default is the first GPU, or the emulator if there is none.

    If the machine has a GPU that cannot be used, the default raises `UnusableGpuError`. With
    `fall_back` it is the emulator, and the caller must show its `fallback_reason`.
    """
    if spec is None:
        return _default(fall_back)
    kind, colon, which = str(spec).strip().lower().partition(":")
    if kind not in _KINDS or (colon and kind in _GPU_KINDS and not which.isdecimal()):
        raise InputError(f"unknown device {spec!r}; write hip:N, cuda:N or emu:ARCH")
    if kind == "emu":
        which = target_named(which if colon else _DEFAULT_EMULATED).name
    finding = _find(kind)
    if not finding.devices:
        _refuse_unusable([finding])
        raise DeviceError(finding.missing)
    for device in finding.devices:
        if not which or device.spec == f"{kind}:{which}":
            return device
    found = ", ".join(device.spec for device in finding.devices)
    raise DeviceError(f"there is no device {kind}:{which}; choose from {found}")


def describe_or_warn(spec: str | None = None) -> DeviceInfo:
    """For the Python API, whose NumPy arrays the emulator can serve. It logs a fallback."""
    device = describe(spec, fall_back=True)
    if device.fallback_reason:
        logging.getLogger("ckprof").warning(device.fallback_reason)
    return device


def _default(fall_back: bool) -> DeviceInfo:
    findings = []
    for finding in map(_find, _GPU_KINDS):
        if finding.devices:
            return finding.devices[0]
        findings.append(finding)
    if not fall_back:
        _refuse_unusable(findings)
    emulator = describe("emu")
    if why := _why_unusable(findings):
        return replace(emulator, fallback_reason=f"{why}. Using the emulator, {emulator.spec}.")
    return emulator


def _why_unusable(findings: Sequence[Finding]) -> str:
    return ". ".join(
        f"This machine's {_VENDORS[finding.kind]} GPU cannot be used: {finding.missing}"
        for finding in findings
        if finding.has_unusable_gpu
    )


def _refuse_unusable(findings: Sequence[Finding]) -> None:
    if why := _why_unusable(findings):
        emulator = f"emu:{_DEFAULT_EMULATED}"
        raise UnusableGpuError(
            f'{why}.\n  To emulate, give --device {emulator}, or device="{emulator}" in Python.'
        )


def gpus() -> list[DeviceInfo]:
    """Every GPU of this machine, or `DeviceError`."""
    findings = survey(_GPU_KINDS)
    if not (found := [device for finding in findings for device in finding.devices]):
        _refuse_unusable(findings)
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
        from ckprof.profiler.runtime.compilers.nvrtc import Nvrtc

        return Nvrtc(target)
    from ckprof.profiler.runtime.compilers.amd_clang import AmdClang

    return AmdClang(target)


def _backend(kind: str) -> Backend:
    backend: Backend = importlib.import_module(f"ckprof.profiler.runtime.devices.{kind}").BACKEND
    return backend
