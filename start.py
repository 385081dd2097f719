#!/usr/bin/env python3
"""Set ckprof up in .venv and run it. This needs nothing but Python 3.11 or later.

python3 start.py               profile a ResNeXt-50 layer, on the GPU if there is one
python3 start.py ARGUMENT...   run ckprof with these arguments
python3 start.py test [...]    run the tests; further arguments go to pytest
"""

from __future__ import annotations

import ctypes.util
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
STAMP = VENV / "ckprof-installed.txt"
MAIN_JOB = ["run", "grouped_conv_bwd_data_tile"]


def rocm_folder() -> Path | None:
    """An installed ROCm, or else the one in a wheel of .venv or of the Python that runs this."""
    installed = Path(os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm")
    packages = [*VENV.glob("lib/python*/site-packages"), *map(Path, sys.path)]
    wheels = [folder / name for folder in packages for name in ("torch", "_rocm_sdk_core")]
    folders = (installed, *sorted(installed.glob("core*")), *wheels, Path(sys.prefix))
    return next((folder for folder in folders if any(folder.glob("lib/libamdhip64.so*"))), None)


def gpu_extras() -> set[str]:
    """The back ends whose driver is here."""
    present = {
        "cuda": Path("/dev/nvidiactl").exists() or ctypes.util.find_library("cuda"),
        "hip": rocm_folder() or ctypes.util.find_library("amdhip64"),
    }
    return {extra for extra, found in present.items() if found}


def install(extras: set[str]) -> None:
    """Do nothing if this pyproject.toml, in this folder, is installed with these extras."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    installed = STAMP.read_text().split() if STAMP.exists() and PYTHON.exists() else []
    if {digest, *extras} <= set(installed):
        return
    extras = extras | set(installed[1:])
    print(f"Installing ckprof into {VENV} ...", file=sys.stderr)
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    project = f".[{','.join(sorted(extras))}]" if extras else "."
    # An editable install relies on the links in ckprof/, which some ways of unzipping lose.
    editable = ["--editable"] if (ROOT / "ckprof" / "registry").is_dir() else []
    try:
        if not (PYTHON.exists() and (VENV / "bin" / "pip").exists()):
            venv.create(VENV, symlinks=True, with_pip=True)
        subprocess.run([*pip, *editable, project], cwd=ROOT, stdout=sys.stderr, check=True)
        STAMP.write_text(" ".join([digest, *sorted(extras)]))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: could not install ckprof: {error}")


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"error: ckprof needs Python 3.11 or later, and this is {sys.version.split()[0]}")
    if arguments[:1] == ["test"]:
        install({"test"})
        os.chdir(ROOT)
        command = ["pytest", "--numprocesses", "auto", "--dist", "worksteal", *arguments[1:]]
    else:
        install(gpu_extras())
        if (rocm := rocm_folder()) and not rocm.is_relative_to(VENV):
            os.environ["ROCM_PATH"] = str(rocm)  # .venv does not see this Python's packages.
        # Options alone, such as --device emu:gfx90a, change the main job.
        is_option = arguments and arguments[0].startswith("--")
        if not arguments or (is_option and arguments[0] not in ("--help", "--version")):
            arguments = MAIN_JOB + arguments
        command = ["ckprof", *arguments]
    os.execv(PYTHON, [str(PYTHON), "-P", "-m", *command])


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
