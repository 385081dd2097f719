"""Runs a few lines of C++ as a kernel."""

from hashlib import sha256

import numpy as np
import pytest

from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.source import argument_of
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe
from ckprof.profiler.runtime.devices.emu import Emulator
from ckprof.registry.core.launch import Buffer, Launch
from ckprof.registry.hardware.dtypes import FP64, OUTPUT_TYPES, TF32

_DTYPES = {dtype.numpy: dtype for dtype in (*OUTPUT_TYPES.values(), FP64) if dtype != TF32}

# All on one line, so that the body's lines count from 1.
_OPENING = (
    "namespace ckprof { template <class Config> DEVICE void test(const Config& config) { "
    "[[maybe_unused]] const int thread = thread_index(), lane = thread % Target::wave_size; "
    "using Word = Vector<float, 1>; using Quad = Vector<float, 4>; "
)


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Other keywords become members of `config`; arrays are copied to the device and back."""
    folder = tmp_path_factory.mktemp("kernels")

    def run(
        body, on="sm_80", *, threads=64, blocks=1, shared_bytes=0, cluster_blocks=1, seed=0,
        headers=(), **members
    ):  # fmt: skip
        device = on if isinstance(on, Emulator) else Emulator(describe(f"emu:{on}"), seed)
        includes = "".join(f'#include "{name}"\n' for name in ("arch/arch.hpp", *headers))
        text = f'{includes}#line 1 "test.hpp"\n{_OPENING}{body}\n}}}}'
        header = folder / f"{sha256(text.encode()).hexdigest()}.hpp"
        header.write_text(text)

        arrays = {name: it for name, it in members.items() if isinstance(it, np.ndarray)}
        addresses = {name: device.allocate(array.nbytes) for name, array in arrays.items()}
        for name, array in arrays.items():
            device.upload(addresses[name], array)
            members[name] = Buffer(name, _DTYPES[array.dtype], array.size)
        launch = Launch(
            str(header),
            "test",
            members,
            blocks,
            threads,
            shared_bytes,
            cluster_blocks=cluster_blocks,
        )
        kernel = device.load(build(compiler_for(device.info), launch), launch)
        device.launch(kernel, launch, argument_of(launch, addresses, device.encode_map))
        for name, array in arrays.items():
            device.download(array, addresses[name])
        return device.take_counts()

    return run
