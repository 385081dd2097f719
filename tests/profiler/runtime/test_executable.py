"""A loaded program keeps its arguments, and must still follow its tensors wherever they move."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ckprof
from ckprof.profiler.measure.checking.memory import Arena
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.compilers.source import blank_argument
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe, open_device
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.profiler.select.candidates import shortlist
from ckprof.profiler.select.profiling import Options
from ckprof.registry.core.launch import WORKSPACE, TensorMap
from tests.judging import assert_rounded_from, small_integers

PROBLEMS = {
    "tiled": "gemm --m 64 --n 64 --k 64",
    "im2col": "MIOpenDriver convfp16 -n 1 -c 64 -H 6 -W 6 -k 64 -y 3 -x 3 -p 1 -q 1 -I NHWC -F 1",
}


def kinds_of_maps(program):
    values = (value for launch in program.launches for _, value in blank_argument(launch)[1])
    return {"im2col" if it.window else "tiled" for it in values if isinstance(it, TensorMap)}


@pytest.mark.parametrize("spec", ["emu:sm_90a", pytest.param(None, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("kind", PROBLEMS)
def test_threads_share_a_program_with_tensors_of_their_own(kind, spec):
    info, [problem] = describe(spec), ckprof.parse(PROBLEMS[kind])
    if not info.target.has_tensor_copy:
        pytest.skip("needs TMA")
    offered = ckprof.instances(problem.op, arch=info.target.name)
    candidates, _ = shortlist(problem, offered, info.target, Options(split_k=1, top=None))
    program = next(it.program for it in candidates if kind in kinds_of_maps(it.program))
    device = open_device(info)
    loaded = Loaded(device, Executable.build(compiler_for(info), program))
    with Arena(device, 0) as arena:
        inputs, regions = [small_integers(problem, seed) for seed in range(3)], []
        for values in inputs:
            own = {name: arena.allocate(it.span_bytes) for name, it in problem.tensors.items()}
            for name, tensor in problem.inputs.items():
                stored = np.zeros(tensor.span, tensor.dtype)
                logical_view(stored, tensor)[...] = values[name]
                arena.write(own[name], stored)
            regions.append(own | {WORKSPACE: arena.allocate(program.workspace_bytes)})
        addresses = [{name: it.address for name, it in own.items()} for own in regions]
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(loaded.enqueue, 2 * addresses))
        device.synchronize()
        for values, own in zip(inputs, regions, strict=True):
            for name, expected in problem.reference(values).items():
                tensor = problem.outputs[name]
                found = logical_view(arena.read(own[name], tensor.dtype), tensor)
                assert_rounded_from(found, expected, info)
