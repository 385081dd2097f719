"""Finds the one copy of ROCm that this process uses.

Streams and memory of one HIP runtime mean nothing to another, so ckprof must load the copy that
PyTorch loads, even if PyTorch is imported later. Nothing here imports PyTorch.
"""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from ckprof.registry.errors import DeviceError

_RUNTIME = "libamdhip64.so"
# Without ROCm's development package, only the names with a version exist.
_VERSIONS = ("", ".7", ".6", ".5")


def load_runtime() -> Path:
    """Load the HIP runtime and return its file, or raise `DeviceError`."""
    library = find_runtime()
    try:
        ctypes.CDLL(str(library))
    except OSError as error:
        raise DeviceError(f"{library} cannot be loaded: {error}") from error
    return library


def find_runtime() -> Path:
    """The file of the HIP runtime, or `DeviceError`."""
    wheel = _in_wheel()
    loaded = _loaded()
    if loaded and not (wheel and wheel.resolve() in loaded):
        return loaded[0]
    installed = Path(os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm")
    # Newer packages of ROCm put each release's libraries in a folder such as core-7.13.
    folders = (installed / "lib", *sorted(installed.glob("core*/lib")), Path(sys.prefix, "lib"))
    in_folders = filter(None, (library_in(folder, _RUNTIME) for folder in folders))
    if found := wheel or next(in_folders, None) or _of_system():
        return found
    raise DeviceError(
        f"ROCm was not found: there is no {_RUNTIME} in PyTorch's wheel, in {folders[0]} or among "
        "the system's libraries; install ROCm 6 or later, or set ROCM_PATH"
    )


def library_in(folder: Path, name: str) -> Path | None:
    """The library `name` in the folder, with or without a version after its name."""
    return next((file for file in sorted(folder.glob(f"{name}*")) if file.is_file()), None)


def _in_wheel() -> Path | None:
    """PyTorch's wheels up to ROCm 7.2 hold the runtime. Later ones take it from `rocm_sdk`."""
    torch = find_spec("torch")
    if torch and torch.origin and (own := library_in(Path(torch.origin).parent / "lib", _RUNTIME)):
        return own
    try:
        from rocm_sdk import find_libraries

        return next(map(Path, find_libraries("amdhip64")), None)
    except (ImportError, FileNotFoundError):
        return None


def _of_system() -> Path | None:
    """Only loading a library by its bare name tells where the system's loader finds it."""
    for name in (_RUNTIME + version for version in _VERSIONS):
        try:
            ctypes.CDLL(name)
        except OSError as error:
            if not str(error).startswith(f"{name}:"):
                raise DeviceError(f"{name} cannot be loaded: {error}") from error
        else:
            return _loaded()[0]
    return None


def _loaded() -> list[Path]:
    """The runtimes that are in this process already."""
    maps = Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines()
    return [Path(line.split(maxsplit=5)[-1]) for line in maps if f"/{_RUNTIME}" in line]
