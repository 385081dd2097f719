"""Plain HIP and CUDA source, built by the compiler that builds our own kernels for the target."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ckprof.profiler.runtime.compilers.amd_clang import AmdClang, amd_flags
from ckprof.profiler.runtime.compilers.base import (
    KERNELS,
    Binary,
    Compiled,
    Compiler,
    Identified,
    Resources,
)
from ckprof.profiler.runtime.compilers.code_object import CodeObject
from ckprof.profiler.runtime.compilers.cubin import cubin_usage
from ckprof.profiler.runtime.compilers.hiprtc import HiprtcOrClang
from ckprof.profiler.runtime.compilers.language import Language
from ckprof.profiler.runtime.compilers.nvrtc import Nvrtc
from ckprof.profiler.runtime.compilers.zig import zig_version
from ckprof.registry.core.launch import ForeignLaunch, Packed, Parameter, Runtime, Unit
from ckprof.registry.declared.hip import ORIGIN
from ckprof.registry.errors import CompileError

_PLAIN = KERNELS / "arch" / "plain"
_INTEGERS = ("hip/hip_runtime.h", "cuda_runtime.h", "cuda.h", "cstdint", "stdint.h")
_HALVES = ("hip/hip_fp16.h", "hip/hip_bf16.h", "cuda_fp16.h", "cuda_bf16.h")
_IN_PRELUDE = (
    "device_launch_parameters.h", "cstddef", "stddef.h", "cmath", "math.h", "cfloat", "float.h",
    "climits", "limits.h",
)  # fmt: skip
# No compiler here has these headers, so each is written out as one line that includes ours.
_STAND_INS = {
    **dict.fromkeys(_INTEGERS, "integers.hpp"),
    **dict.fromkeys(_HALVES, "halves.hpp"),
    **dict.fromkeys(_IN_PRELUDE, "prelude.hpp"),
}
# Our own kernels are built without SLP vectors. A user's gets them, as it does from hipcc.
_AMD_FLAGS = ("-fdeclspec", "-fslp-vectorize")
_LETTERS = re.compile(r"ckprof_parametersIJLi0E((?:Li\d+E)*)")


class PlainHip(Language):
    name = "hip"

    def identity(self, unit: Unit, device: Identified) -> str:
        is_amd = device.target.vendor == "amd"
        flags = (*amd_flags(device.target, ""), *_AMD_FLAGS) if is_amd else ()
        return " ".join((device.identity, *flags, *_STAND_INS, _stand_ins_digest()))

    def compile(self, unit: Unit, device: Compiler) -> Compiled:
        compiler, is_amd = _real(device), device.target.vendor == "amd"
        text = unit.text.replace(f"\n{ORIGIN}\n", f"\n{unit.attachment.decode()}\n", 1)
        with TemporaryDirectory(prefix="ckprof-") as stand_ins:
            Path(stand_ins, "hip").mkdir()
            for name, ours in _STAND_INS.items():
                Path(stand_ins, name).write_text(f'#include "arch/plain/{ours}"\n')
            folders = (f"-I{folder}" for folder in (*unit.folders, stand_ins))
            compiled = compiler.compile(text, (*_AMD_FLAGS * is_amd, *unit.flags, *folders))
        function = text.rpartition("// kernel: ")[2].strip()
        resources: Resources | None
        if is_amd:
            kernels = {kernel.symbol: kernel for kernel in CodeObject.read_all(compiled.code)}
            symbol = _symbol(function, kernels)
            resources, shared_bytes = kernels[symbol].resources, kernels[symbol].shared_bytes
        else:
            symbol = _symbol(function, re.findall(r"\.entry (\w+)", compiled.assembly))
            resources, shared_bytes = cubin_usage(compiled.code, symbol)
        [codes, *_] = _LETTERS.findall(compiled.assembly or compiled.code.decode("latin-1"))
        letters = bytes(map(int, re.findall(r"\d+", codes))).decode()
        return replace(
            compiled,
            resources=resources,
            companion=json.dumps([symbol, letters]).encode(),
            compiler=_name(compiler, compiled),
            shared_bytes=shared_bytes,
        )

    def complete(self, launch: ForeignLaunch, binary: Binary) -> ForeignLaunch:
        """Take the kernel's mangled name, and give each number its parameter's own type."""
        symbol, letters = json.loads(binary.companion_path.read_bytes())
        if len(letters) != len(launch.parameters):
            raise CompileError(
                f"{launch.symbol} takes {len(letters)} arguments, but is given "
                f"{len(launch.parameters)}"
            )
        typed = (
            _typed(given, letter, f"parameter {number} of {launch.symbol}")
            for number, (given, letter) in enumerate(
                zip(launch.parameters, letters, strict=True), 1
            )
        )
        return replace(launch, symbol=symbol, parameters=tuple(typed))


@cache
def _stand_ins_digest() -> str:
    return hashlib.sha256(
        b"".join((_PLAIN / it).read_bytes() for it in _STAND_INS.values())
    ).hexdigest()


def _real(device: Compiler) -> AmdClang | HiprtcOrClang | Nvrtc:
    """The emulator's own compiler makes host code, so the target's takes its place."""
    if isinstance(device, AmdClang | HiprtcOrClang | Nvrtc):
        return device
    return AmdClang(device.target) if device.target.vendor == "amd" else Nvrtc(device.target)


def _name(compiler: Compiler, compiled: Compiled) -> str:
    if isinstance(compiler, Nvrtc):
        return f"NVRTC {compiler.version}"
    # Of the two compilers for AMD targets, only the bundled one gives assembly.
    return f"the bundled clang (zig {zig_version()})" if compiled.assembly else "hiprtc"


def _symbol(function: str, symbols: Iterable[str]) -> str:
    """A mangled name holds each part of the function's name after its length."""
    parts = function.strip().split("::")
    mangled = re.compile("_ZN?" + "".join(f"L?{len(part)}{part}" for part in parts))
    found = [symbol for symbol in symbols if symbol == parts[-1] or mangled.match(symbol)]
    if len(found) != 1:
        raise CompileError(
            f"the source gives {len(found)} kernels named {function}; write function= with its "
            "namespace, and instantiate no template in the source"
        )
    return found[0]


def _typed(given: Parameter, letter: str, what: str) -> Parameter:
    if letter == "x":
        raise CompileError(f"{what} is no pointer, integer, float, double or bool")
    if not isinstance(given, Runtime):
        if letter != "P":
            raise CompileError(f"{what} is a number, but is given a tensor or None")
        return given
    if letter == "P" or (isinstance(given.value, float) and letter not in "fd"):
        kind = "a pointer" if letter == "P" else "an integer"
        raise CompileError(f"{what} is {kind}, but is given {given.value}")
    return Packed.of(letter, given.value)


LANGUAGES = (PlainHip(),)
