"""The folder of an export."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import ckprof
from ckprof.profiler.compilers.cache import build
from ckprof.profiler.devices.base import DeviceInfo
from ckprof.profiler.devices.discovery import compiler_for, cross_compiler
from ckprof.profiler.exporting.manifest import FORMAT, Record, file_of, program_record
from ckprof.profiler.exporting.plans_header import plans_header
from ckprof.registry.errors import InputError
from ckprof.registry.launch import Program
from ckprof.registry.problem import Problem

MANIFEST = "manifest.json"
_HERE = Path(__file__).parent


class Export:
    """Collects plans, and then writes them all. An emulated device's code is for the real one."""

    def __init__(self, folder: Path, device: DeviceInfo) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file; an export is a folder")
        if (folder / MANIFEST).exists() and not (folder / "ckprof_plans.h").exists():
            raise InputError(f"{folder / MANIFEST} is not an export's; choose another folder")
        self.plans: list[Record] = []
        self._folder, self._target = folder, device.target
        self._compiler = cross_compiler(device.target) if device.emulated else compiler_for(device)
        self._files = {
            "ckprof.h": _HERE / "ckprof.h",
            "ckprof_driver.h": _HERE / f"{device.target.vendor}.h",
        }

    def add(
        self, name: str, problem: Problem, program: Program, facts: Mapping[str, object]
    ) -> None:
        binaries = [build(self._compiler, launch) for launch in program.launches]
        files = [file_of(binary, self._target) for binary in binaries]
        self._files |= {file: binary.path for file, binary in zip(files, binaries, strict=True)}
        described = {"name": name, "description": problem.describe()}
        self.plans.append({**described, **facts, **program_record(problem, program, files)})

    def write(self) -> None:
        """Nothing in the folder changes until all is written, and nothing there is deleted.

        Code objects are named by their content, so programs built with an older export still run.
        """
        manifest = {
            "format": FORMAT,
            "ckprof": ckprof.__version__,
            "compiler": self._compiler.identity,
            "plans": self.plans,
        }
        texts = {
            "ckprof_plans.h": plans_header(self.plans),
            MANIFEST: json.dumps(manifest, indent=1) + "\n",
        }
        (self._folder / "kernels").mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self._folder, prefix=".") as partial:
            Path(partial, "kernels").mkdir()
            for name, source in self._files.items():
                shutil.copyfile(source, Path(partial, name))
            for name, text in texts.items():
                Path(partial, name).write_text(text, "ascii")
            for name in (*self._files, *texts):
                Path(partial, name).replace(self._folder / name)
