"""AMD code objects from the bundled clang, which needs neither ROCm nor a GPU."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from ckprof.profiler.runtime.compilers.base import KERNELS, Compiled, Compiler
from ckprof.profiler.runtime.compilers.code_object import resources_in
from ckprof.profiler.runtime.compilers.zig import run_zig, zig_version
from ckprof.registry.hardware.targets import Target

_CODE_OBJECT_VERSION = "-mcode-object-version=5"
_WITHOUT_ROCM = (
    "-x", "hip", "--cuda-device-only", "--no-gpu-bundle-output", "-nogpulib", "-nogpuinc",
    "-nostdinc", "-fuse-cuid=none",
)  # fmt: skip


def amd_flags(target: Target, target_id: str) -> tuple[str, ...]:
    """The options that the bundled clang and hiprtc share."""
    return (
        f"--offload-arch={target_id or target.name}",
        "-O3",
        "-std=c++20",
        _CODE_OBJECT_VERSION,
        # Without this, a float atomic add is a compare-and-swap loop. It is unsafe only on
        # fine-grained memory, which hipMalloc does not return.
        "-munsafe-fp-atomics",
        # When clang pairs fp32 sums into vectors, it moves all the arithmetic below all the loads,
        # and then spills the loaded values.
        "-fno-slp-vectorize",
        # LLVM may sink a WMMA into the branch that stores its results, although the lanes that
        # skip the branch hold operands of those that take it.
        *(("-mllvm", "-disable-machine-sink") if target.wave_size == 32 else ()),
    )


class AmdClang(Compiler):
    """Without a `target_id`, the code loads whatever the GPU's XNACK and ECC settings are."""

    def __init__(self, target: Target, target_id: str = "") -> None:
        self.target = target
        self._target_id = target_id or target.name
        self._flags = (*_WITHOUT_ROCM, *amd_flags(target, target_id))

    @property
    def identity(self) -> str:
        return " ".join(("zig", zig_version(), "clang", *self._flags))

    def compile(self, source: str, flags: Sequence[str] = ()) -> Compiled:
        # This takes three steps, because this clang cannot start its own linker.
        with TemporaryDirectory(prefix="ckprof-") as folder:
            text, assembly, relocatable, linked = (
                Path(folder, f"kernel.{suffix}") for suffix in ("hip", "s", "o", "hsaco")
            )
            text.write_text(source)
            run_zig("clang", *self._flags, *flags, "-I", KERNELS, "-S", text, "-o", assembly)
            run_zig(
                "clang", "-target", "amdgcn-amd-amdhsa", f"-mcpu={self._target_id}", "-nogpulib",
                _CODE_OBJECT_VERSION, "-c", assembly, "-o", relocatable,
            )  # fmt: skip
            run_zig("ld.lld", "-shared", "--no-undefined", relocatable, "-o", linked)
            code = linked.read_bytes()
            return Compiled(code, resources_in(code), assembly.read_text())
