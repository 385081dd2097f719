"""The example under examples/new_operation, from the command line to an exported C program."""

import ast
import ctypes
import json
import pickle
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import ckprof
from ckprof.profiler.cli.app import invoke
from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.code_object import CodeObject
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe
from ckprof.profiler.runtime.devices.interpreter.launch import Kernel
from ckprof.profiler.select.candidates import Candidate
from ckprof.profiler.select.fleet.payload import Payload
from ckprof.profiler.select.fleet.workers import Order
from ckprof.profiler.select.store.history import History
from ckprof.registry.catalog import catalog, extensions
from ckprof.registry.catalog.operations import DECLARED
from tests.profiler.cli.test_docs import example as code_block
from tests.profiler.runtime.amd.conftest import on_stand_in, rocm_path  # noqa: F401
from tests.registry.declared.conftest import EMULATOR, EXAMPLE, edit, judged, line_of

SMALL = ("distances", "--m", "70", "--n", "45", "--k", "19")
ONE = "distances.tiled<dtype=fp32,TILE=32,ROWS=4>"
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")


def command(capsys, name, file, *words):
    status = invoke([name, *map(str, words), "--instances", str(file), "--json"])
    return status, [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def small_problem(example):
    catalog([example / "distances.py"])
    [problem] = ckprof.parse(" ".join(SMALL))
    return problem


def distances_between(x, y):
    return np.linalg.norm(x[:, None].astype(float) - y[None], axis=2)


def random_rows(problem):
    random = np.random.default_rng(0)
    return {name: random.random(it.shape, np.float32) for name, it in problem.inputs.items()}


@pytest.mark.parametrize("file", ["distances.py", "distances_triton.py"])
def test_each_file_has_at_most_25_lines_beside_its_kernel(file):
    text = (EXAMPLE / file).read_text()
    kernels = [it for it in ast.parse(text).body if getattr(it, "name", "") == "outer"]
    kernel_lines = sum(it.end_lineno - it.lineno + 2 for it in kernels)
    assert len(list(filter(None, text.splitlines()))) - kernel_lines <= 25


@pytest.mark.parametrize(
    ("file", "kernel", "count"),
    [
        ("distances.py", "tiled", 7),
        pytest.param("distances_triton.py", "outer", 8, marks=needs_triton),
    ],
)
def test_it_is_tuned_and_its_winner_is_selected(example, capsys, device, file, kernel, count):
    if device == EMULATOR and kernel == "outer":
        edit(example / file, '"ROWS": [32, 64], "COLUMNS": [64, 128]', '"ROWS": 32, "COLUMNS": 64')
        count = 2
    problem = (*(SMALL if device == EMULATOR else SMALL[:1]), "--device", device)
    status, [report] = command(capsys, "run", example / file, *problem)
    own = [it for it in report["results"] if f".{kernel}<" in it["type_string"]]
    assert (status, [it["status"] for it in own]) == (0, ["ok"] * count)
    assert all(it["compiler"] and (it["time_us"] or device == EMULATOR) for it in own)
    _, [chosen] = command(capsys, "select", example / file, *problem)
    figures = {it["uid"]: it["time_us"] or it["estimate_us"] for it in report["results"]}
    assert chosen["source"] == "store"
    assert figures[chosen["uid"]] == figures[report["best"]]


@pytest.mark.parametrize(
    ("file", "source", "old", "new", "pattern"),
    [
        (
            "distances.py", "distances.hip", "start < k", "start < k - (ROWS == 8 ? 4 : 0)",
            "*TILE=32,ROWS=[48]>",
        ),
        pytest.param(
            "distances_triton.py", "distances_triton.py", "range(k)", "range(k - ROWS // 64)",
            "*COLUMNS=64,num_warps=4>", marks=needs_triton,
        ),
    ],
)  # fmt: skip
def test_the_variant_with_a_planted_bug_is_rejected(
    example, capsys, device, file, source, old, new, pattern
):
    edit(example / source, old, new)
    words = (
        *(SMALL if device == EMULATOR else SMALL[:1]),
        "--device",
        device,
        "--instance",
        pattern,
    )
    status, [report] = command(capsys, "run", example / file, *words)
    good, bad = report["results"]
    assert (status, good["status"], bad["status"]) == (1, "ok", "wrong")
    assert "ROWS=8" in bad["type_string"] or "ROWS=64" in bad["type_string"]


def test_the_manuals_script(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(code_block("guide/any_kernel.md", "python").replace("10_000_000", "5_000"))
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.stdout.count(" ok") == 2, done.stderr


def test_hip_python_launches_it_on_a_stand_in_for_the_runtime(on_stand_in):  # noqa: F811
    words = ("--instances", EXAMPLE / "distances.py", "--device", "hip:0")
    done = on_stand_in("-m", "ckprof", "select", *SMALL, *map(str, words), "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["checked"]


def test_a_missing_barrier_is_a_fault_on_the_emulator(example):
    edit(example / "distances.hip", "    __syncthreads();\n  }", "  }")
    [result] = judged(small_problem(example), EMULATOR, instance=ONE).results
    assert result.status in ("fault", "wrong")


def test_compile_shows_the_kernels_own_shared_memory_and_may_write_twice(example, capsys):
    words = ("distances", "--arch", "gfx942", "--instance", ONE, "--out", example / "build")
    for _ in range(2):
        status, [record] = command(capsys, "compile", example / "distances.py", *words)
        assert (status, record["shared_bytes"]) == (0, 2 * 32 * 17 * 4)


def test_a_plan_computes_the_operation(example):
    problem = small_problem(example)
    rows = random_rows(problem)
    plan = ckprof.select(problem, EMULATOR, instance=ONE)
    np.testing.assert_allclose(plan(**rows)["d"], distances_between(**rows), rtol=1e-5)


@pytest.mark.parametrize("arch", ["gfx1100", "sm_90a"])
def test_an_error_in_the_source_names_its_line(example, capsys, arch):
    edit(example / "distances.hip", "sqrtf(", "square_root(")
    words = ("distances", "--arch", arch, "--instance", ONE)
    status, [record] = command(capsys, "compile", example / "distances.py", *words)
    line = line_of(example / "distances.hip", "square_root")
    assert status == 1
    assert (
        f"distances.hip:{line}:" in record["reason"] or f"distances.hip({line})" in record["reason"]
    )


@pytest.mark.parametrize(
    ("file", "old", "new", "holds"),
    [
        ("distances.hip", "STEP = 16", "STEP = 8", False),
        ("distances.py", "- 2 * x", "- 1 * x", False),
        ("distances.py", "    return np", "    # A comment.\n    return np", True),
    ],
)
def test_a_verdict_expires_with_the_kernel_or_the_reference(example, file, old, new, holds):
    def verdict():
        history = History.read(small_problem(example), describe(EMULATOR))
        return history.verdict(ckprof.lookup(ONE), 1)

    judged(small_problem(example), EMULATOR, instance=ONE)
    assert verdict().status == "ok"
    edit(example / file, old, new)
    shutil.rmtree(example / "__pycache__", ignore_errors=True)
    extensions._run.cache_clear()
    assert bool(verdict()) == holds


def test_a_fleet_node_needs_none_of_the_files(example):
    (example / "step.h").write_text("constexpr int STEP = 16;")
    edit(example / "distances.hip", "constexpr int STEP = 16;", '#include "step.h"')
    problem, device = small_problem(example), describe(EMULATOR)
    candidate = Candidate.of(ckprof.lookup(ONE), problem, device.target, 1)
    key = build(compiler_for(device), candidate.program.launches[0]).key
    sent = pickle.dumps(Payload.of(Order(problem, "", Options(), [candidate], []), device))
    shutil.rmtree(example)
    script = """
import pickle, sys
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.profiling import Profiler
order = pickle.load(sys.stdin.buffer).unpack()
with Profiler(describe("emu:gfx942")) as profiler:
    best = profiler.measure(order.problem, order.pending).best
print(best.status, best.compile_key)
"""
    node = subprocess.run(
        [sys.executable, "-c", script], input=sent, capture_output=True, cwd=EXAMPLE.parents[1]
    )
    assert node.stdout.decode().split() == ["ok", key], node.stderr.decode()


def test_a_store_with_its_results_opens_without_the_operation(example, tmp_path):
    judged(small_problem(example), EMULATOR, instance=ONE)
    DECLARED.clear()
    assert invoke(["store", "export", str(tmp_path / "all.jsonl")]) == 0
    assert ONE in (tmp_path / "all.jsonl").read_text()
    assert invoke(["store", "merge", str(tmp_path / "all.jsonl")]) == 0
    extensions._run.cache_clear()
    words = ("--out", tmp_path / "report.html", "--instances", example / "distances.py")
    assert invoke(["report", *map(str, words)]) == 0


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_c_program_runs_the_exported_kernel(example, tmp_path):
    problem, folder = small_problem(example), tmp_path / "exported"
    assert invoke(["export", *SMALL, "--device", EMULATOR, "--out", str(folder)]) == 0
    manifest = json.loads((folder / "manifest.json").read_text())
    [plan] = manifest["plans"]
    assert (manifest["format"], "clang" in plan["compiler"]) == (2, True)
    stand_in = EXAMPLE.parents[1] / "tests" / "profiler" / "io" / "exporting" / "stand_in"
    flags = (
        "-std=c99",
        "-shared",
        "-fPIC",
        "-Wall",
        "-Wextra",
        "-Werror",
        f"-I{folder}",
        f"-I{stand_in}",
    )
    subprocess.run(["cc", *flags, stand_in / "program.c", "-o", folder / "program.so"], check=True)
    program, calls = ctypes.CDLL(str(folder / "program.so")), []
    text, pointer = ctypes.c_char_p, ctypes.c_void_p

    @ctypes.CFUNCTYPE(None, text, text, ctypes.POINTER(ctypes.c_uint), ctypes.POINTER(pointer))
    def on_launch(path, symbol, shape, parameters):
        """Gather the arguments as HIP does, by the code object's metadata."""
        argument, kernel = (
            bytearray(),
            CodeObject.read(Path(path.decode()).read_bytes(), symbol.decode()),
        )
        for index, (offset, size) in enumerate(kernel.arguments):
            argument += bytes(offset - len(argument)) + ctypes.string_at(parameters[index], size)
        calls.append(
            (kernel.symbol, bytes(argument), tuple(shape[:3]), tuple(shape[3:6]), shape[6])
        )

    pointer.in_dll(program, "on_any_launch").value = ctypes.cast(on_launch, pointer).value
    rows = random_rows(problem)
    arrays = {**rows, "d": np.zeros((problem.m, problem.n), np.float32)}
    addresses = (pointer * 3)(*(arrays[it["name"]].ctypes.data for it in plan["tensors"]))
    assert program.run(plan["name"].encode(), None, bytes(folder), addresses, None, None) == 0

    [(symbol, argument, grid, block, shared_bytes)] = calls
    device = describe(EMULATOR)
    [launch] = ckprof.lookup(plan["uid"]).program(problem, device.target).launches
    Kernel(build(compiler_for(device), launch).assembly_path.read_text(), symbol).run(
        argument, grid=grid, block=block, dynamic_shared_bytes=shared_bytes,
        allocations=[range(it.ctypes.data, it.ctypes.data + it.nbytes) for it in arrays.values()],
    )  # fmt: skip
    np.testing.assert_allclose(arrays["d"], distances_between(**rows), rtol=1e-5)
