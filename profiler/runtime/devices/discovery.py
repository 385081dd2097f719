"""Finds the device that `--device` names, opens it, and gives its compiler."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from ckprof.profiler.runtime.compilers.amd_clang import AmdClang
from ckprof.profiler.runtime.compilers.base import Compiler
from ckprof.profiler.runtime.compilers.nvrtc import Nvrtc
from ckprof.profiler.runtime.devices.base import Backend, Device, DeviceInfo, UnusableGpuError
from ckprof.registry.core.discovery import discover
from ckprof.registry.errors import DeviceError, InputError
from ckprof.registry.hardware.targets import Target, target_named

_DEFAULT_EMULATED = "gfx942"


@dataclass(frozen=True)
class Finding:
    """The devices of one back end, or what is missing for there to be any."""

    kind: str
    devices: tuple[DeviceInfo, ...]
    missing: str | None = None
    has_unusable_gpu: bool = False


def _backends() -> dict[str, Backend]:
    found: Sequence[Backend] = discover("ckprof.profiler.runtime.devices", "BACKENDS")
    return {each.kind: each for each in sorted(found, key=lambda each: each.preference)}


def _gpu_backends() -> list[Backend]:
    return [backend for backend in _backends().values() if backend.vendor]


def survey() -> list[Finding]:
    """What every back end finds on this machine."""
    return list(map(_find, _backends().values()))


def _find(backend: Backend) -> Finding:
    try:
        return Finding(backend.kind, tuple(backend.discover()))
    except DeviceError as error:
        has_gpu = bool(backend.vendor and backend.vendor.has_gpu())
        return Finding(backend.kind, (), str(error), has_gpu or isinstance(error, UnusableGpuError))


def describe(spec: str | None = None, *, fall_back: bool = False) -> DeviceInfo:
    """The device that `spec` names. The default is the first GPU, or the emulator if there is none.

    If the machine has a GPU that cannot be used, the default raises `UnusableGpuError`. With
    `fall_back` it is the emulator, and the caller must show its `fallback_reason`.
    """
    if spec is None:
        return _default(fall_back)
    kind, colon, which = str(spec).strip().lower().partition(":")
    backend = _backends().get(kind)
    if not backend or (colon and backend.vendor and not which.isdecimal()):
        forms = ", ".join(f"{each.kind}:N" for each in _gpu_backends())
        raise InputError(f"unknown device {spec!r}; write {forms} or emu:ARCH")
    if kind == "emu":
        arch, has_engine, engine = (which if colon else _DEFAULT_EMULATED).partition(":")
        which = target_named(arch).name + has_engine + engine
    finding = _find(backend)
    if not finding.devices:
        _refuse_unusable([finding])
        raise DeviceError(finding.missing)
    for device in finding.devices:
        if not which or device.spec == f"{kind}:{which}":
            return device
    found = ", ".join(device.spec for device in finding.devices)
    raise DeviceError(f"there is no device {kind}:{which}; choose from {found}")


def describe_or_warn(spec: str | None = None) -> DeviceInfo:
    """Like `describe`, but an unusable GPU only logs a warning and gives the emulator.

    The Python API uses this, because the emulator can serve its NumPy arrays.
    """
    device = describe(spec, fall_back=True)
    if device.fallback_reason:
        logging.getLogger("ckprof").warning(device.fallback_reason)
    return device


def _default(fall_back: bool) -> DeviceInfo:
    findings = []
    for finding in map(_find, _gpu_backends()):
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
        f"This machine's {vendor.name} GPU cannot be used: {finding.missing}"
        for finding in findings
        if finding.has_unusable_gpu and (vendor := _backends()[finding.kind].vendor)
    )


def _refuse_unusable(findings: Sequence[Finding]) -> None:
    if why := _why_unusable(findings):
        emulator = f"emu:{_DEFAULT_EMULATED}"
        raise UnusableGpuError(
            f'{why}.\n  To emulate, give --device {emulator}, or device="{emulator}" in Python.'
        )


def gpus() -> list[DeviceInfo]:
    """Every GPU of this machine. Raises `DeviceError` if there is none."""
    findings = list(map(_find, _gpu_backends()))
    if not (found := [device for finding in findings for device in finding.devices]):
        _refuse_unusable(findings)
        missing = "; ".join(f"{finding.kind}: {finding.missing}" for finding in findings)
        raise DeviceError(f"no GPU was found ({missing})")
    return found


def open_device(info: DeviceInfo) -> Device:
    return _backends()[info.spec.partition(":")[0]].open(info)


def compiler_for(info: DeviceInfo) -> Compiler:
    """The compiler whose binaries run on the device."""
    return _backends()[info.spec.partition(":")[0]].compiler(info)


@cache
def cross_compiler(target: Target) -> Compiler:
    """The compiler of real GPU code for the target. It needs no GPU."""
    return Nvrtc(target) if target.vendor == "nvidia" else AmdClang(target)
