"""One line of the main job's machine code is changed, and its check must then fail."""

import re
from contextlib import closing
from dataclasses import replace

import pytest

from ckprof.profiler.measure.bench import Bench, Task
from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe, open_device
from ckprof.profiler.runtime.executable import Executable
from ckprof.registry.errors import CkprofError
from tests.judging import sample
from tests.registry.ops.conv.support import conv, supporting

DEVICE = describe("emu:gfx942:isa")
# Every row of a tile has results.
PROBLEMS = {
    "direct": conv("2 4 2 16 16 3 3 10 10 1 1 1 1 1 1 1 1"),
    "implicit_gemm": conv("2 1 1 64 128 3 3 12 12 1 1 1 1 1 1 1 1"),
}
FIELDS = {"direct": {}, "implicit_gemm": {"block": "128x128x32", "scheduler": "intrawave"}}

each_kernel = pytest.mark.parametrize("kernel", PROBLEMS)


def program_on(device, kernel):
    problem = PROBLEMS[kernel]
    instance = supporting(problem, device.target, kernel=kernel, **FIELDS[kernel])[0]
    return Executable.build(compiler_for(device), instance.program(problem, device.target))


def trial(device, kernel, executable):
    with closing(Bench(open_device(device), 0, Task(PROBLEMS[kernel], Options()))) as bench:
        return bench.trial(executable, 1.0)[1]


def verdicts(kernel, pattern, change, folder):
    """The verdict on each of some copies, in which one line that matches is changed."""
    executable = program_on(DEVICE, kernel)
    trial(DEVICE, kernel, executable)
    [binary] = executable.binaries
    text, found = binary.assembly_path.read_text(), {}
    for match in sample(list(re.finditer(pattern, text)), 4):
        line = text.count("\n", 0, match.start()) + 1
        changed = replace(binary, path=folder / str(line) / "kernel.bin")
        changed.path.parent.mkdir()
        changed.assembly_path.write_text(
            text[: match.start()] + change(match) + text[match.end() :]
        )
        try:
            trial(DEVICE, kernel, replace(executable, binaries=(changed,)))
            found[line, match[0]] = "ok"
        except CkprofError as error:
            found[line, match[0]] = str(error)
    return found


@each_kernel
def test_removing_one_wait_fails(kernel, tmp_path):
    """The compiler also writes waits that only other paths need. Those before MFMAs all matter."""
    found = verdicts(kernel, r"s_waitcnt .*(?=\s+v_mfma)", lambda match: "", tmp_path)
    assert len(found) >= 3
    assert {at: it for at, it in found.items() if not it.startswith("missing wait")} == {}


@each_kernel
def test_changing_one_lds_offset_fails(kernel, tmp_path):
    """A moved write may leave a NaN in its place, which `implicit_gemm` would then repair."""
    pattern = rf"(ds_(?:read{'|write' * (kernel == 'direct')}).* offset1?:)(\d+)"
    found = verdicts(kernel, pattern, lambda match: f"{match[1]}{int(match[2]) ^ 16}", tmp_path)
    assert len(found) >= 4
    assert [at for at, verdict in found.items() if verdict == "ok"] == []


def test_removing_the_main_loops_barrier_fails(tmp_path):
    first = r"(?s)\A(.*?)s_barrier"
    [verdict] = verdicts("implicit_gemm", first, lambda match: match[1], tmp_path).values()
    assert verdict.startswith("missing barrier")


@each_kernel
def test_both_engines_count_the_same_matrix_work(kernel):
    source = describe("emu:gfx942")
    counts = [trial(device, kernel, program_on(device, kernel)) for device in (DEVICE, source)]
    assert counts[0].matrix_flop == counts[1].matrix_flop > 0
    assert counts[0].global_bytes == counts[1].global_bytes
