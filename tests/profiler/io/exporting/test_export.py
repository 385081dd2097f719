"""An export, run by a C program: on a stand-in for HIP that emulates, and on a real GPU."""

import ctypes
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import gettempdir

import numpy as np
import pytest

import ckprof
from ckprof.profiler.cli.app import invoke
from ckprof.profiler.io.exporting.folder import Export
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.code_object import CodeObject
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe
from ckprof.profiler.runtime.devices.emu_runtime import emulate, load_kernel
from ckprof.profiler.select.store.database import Store
from ckprof.registry.home import home
from tests.judging import small_integers

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[3] / "examples" / "exported" / "main.cpp"
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic")
EMULATOR = describe("emu:gfx942")
AWKWARD = 'a "deep" one */ ??/ \\ é %s'
LINES = {
    AWKWARD: "gemm --m 16 --n 16 --k 4096",
    "ragged": "fmha_fwd -b=2 -h=1 -s=5,9 -mode=1 -d=32",
    "norm": "bnorm_fwd --n 40 --c 16 --input 6 --momentum 0.5",
}
STREAM = 7

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


def export(lines, folder, *more):
    listing = folder.with_suffix(".txt")
    listing.write_text("".join(f"# {name}\n{line}\n" for name, line in lines.items()), "utf-8")
    return invoke(["export", "--from", str(listing), "--out", str(folder), *more])


def plans_in(folder):
    return json.loads((folder / "manifest.json").read_text())["plans"]


def flat_tensors(problem, inputs):
    flats = {}
    for name, tensor in problem.tensors.items():
        flats[name] = np.zeros(tensor.span, tensor.dtype)
        if name in inputs:
            logical_view(flats[name], tensor)[...] = inputs[name]
    return flats


def inputs_of(problem):
    given = problem.default_inputs()
    return {name: it for name, it in small_integers(problem).items() if name not in given}


def assert_right(problem, inputs, flats):
    for name, expected in problem.reference(inputs).items():
        got = logical_view(flats[name], problem.outputs[name]).astype(np.float64)
        rounding = 2 * problem.dtype.unit_roundoff * np.abs(expected).max()
        np.testing.assert_allclose(got, expected, rtol=0, atol=rounding)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "kernels"
    assert export(LINES, folder, "--device", EMULATOR.spec) == 0
    return folder


@pytest.fixture(scope="module")
def program(folder):
    library, stand_in = folder.parent / "program.so", HERE / "stand_in"
    flags = ("-std=c99", "-shared", "-fPIC", f"-I{folder}", f"-I{stand_in}", *STRICT)
    subprocess.run(["cc", *flags, stand_in / "program.c", "-o", library], check=True)
    return ctypes.CDLL(str(library))


def call(program, name, folder, addresses, workspace=0, op=None):
    pointers = (ctypes.c_void_p * len(addresses))(*addresses)
    handles = map(ctypes.c_void_p, (workspace, STREAM))
    status = program.run(name.encode(), op, bytes(folder), pointers, *handles)
    assert ctypes.c_int.in_dll(program, "loaded_modules").value == 0
    return status


@pytest.mark.parametrize("name", LINES, ids=["split-K", "a table", "a norm"])
def test_a_c_program_computes_the_problem(folder, program, name):
    [problem], [plan] = (
        ckprof.parse(LINES[name]),
        [p for p in plans_in(folder) if p["name"] == name],
    )
    launches = (
        ckprof.lookup(plan["uid"]).program(problem, EMULATOR.target, plan["split_k"]).launches
    )
    assert (len(launches) > 1) == (name == AWKWARD)
    calls = []

    text, count, pointer = ctypes.c_char_p, ctypes.c_uint, ctypes.c_void_p

    @ctypes.CFUNCTYPE(None, text, text, count, count, pointer, pointer)
    def on_launch(path, symbol, blocks, threads, argument, stream):
        [(_, size)] = CodeObject.read(Path(os.fsdecode(path)).read_bytes()).arguments
        calls.append((symbol.decode(), blocks, threads, ctypes.string_at(argument, size), stream))

    pointer.in_dll(program, "on_launch").value = ctypes.cast(on_launch, pointer).value
    inputs = inputs_of(problem)
    flats, workspace = flat_tensors(problem, inputs), np.empty(plan["workspace_bytes"], np.uint8)
    addresses = [flats[tensor["name"]].ctypes.data for tensor in plan["tensors"]]
    assert call(program, name, folder, addresses, workspace.ctypes.data) == 0

    for launch, (symbol, blocks, threads, argument, stream) in zip(launches, calls, strict=True):
        kernel = load_kernel(build(compiler_for(EMULATOR), launch).path, symbol)
        shape = {"blocks": blocks, "threads": threads, "shared_bytes": launch.shared_bytes}
        emulate(kernel, argument, EMULATOR.target, **shape)
        assert stream == STREAM
    assert_right(problem, inputs, flats)


def test_a_c_program_is_told_of_its_mistakes(folder, program):
    invalid, not_found, good = 1, 301, [256] * 3
    assert call(program, "no such plan", folder, good, 256) == invalid
    assert call(program, AWKWARD, folder, good, 256, op=b"fmha_fwd") == invalid
    assert call(program, AWKWARD, folder / "elsewhere", good, 256) == not_found
    assert call(program, AWKWARD, folder, good, workspace=0) == invalid
    assert call(program, AWKWARD, folder, [256, 264, 256], 256) == invalid


def test_the_manifest_does_not_claim_that_emulated_code_ran(folder):
    assert [(plan["checked"], plan["time_us"]) for plan in plans_in(folder)] == [(False, None)] * 3


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def again(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "again")


def names_in(folder):
    """The plans as a C program finds them, which must be those of the manifest."""
    main = folder.parent / "names.c"
    main.write_text(
        '#include "ckprof_plans.h"\nint main(void) {'
        "for (int i = 0; i < CKPROF_PLAN_COUNT; ++i) puts(ckprof_plans[i].name); }"
    )
    flags = (f"-I{folder}", f"-I{HERE / 'stand_in'}")
    subprocess.run(["cc", *flags, main, "-o", main.with_suffix("")], check=True)
    names = subprocess.check_output(main.with_suffix(""), encoding="utf-8").splitlines()
    assert names == [plan["name"] for plan in plans_in(folder)]
    return names


def test_a_second_export_keeps_the_plans_of_the_first(again):
    first, files = plans_in(again), contents(again).keys()
    (again / "notes.txt").write_text("mine")
    lines = {"another": LINES["ragged"], "ragged": LINES["ragged"]}
    assert export(lines, again, "--device", EMULATOR.spec) == 0
    assert names_in(again) == [*LINES, "another"]
    assert plans_in(again)[0] == first[0]
    assert export({"only": LINES["ragged"]}, again, "--device", EMULATOR.spec, "--force") == 0
    assert names_in(again) == ["only"]
    assert contents(again).keys() == {*files, again / "notes.txt"}


def test_the_plans_of_a_released_export_are_kept_whole(tmp_path):
    old = shutil.copytree(HERE / "released" / "1", tmp_path / "old")
    [plan], manifest = plans_in(old), json.loads((old / "manifest.json").read_text())
    tables = re.findall(r"static const \w+ ckprof_table.*", (old / "ckprof_plans.h").read_text())
    assert export({"ragged": LINES["ragged"]}, old, "--device", EMULATOR.spec) == 0
    assert names_in(old) == ["small", "ragged"]
    assert plans_in(old)[0] == plan | {key: manifest[key] for key in ("ckprof", "compiler")}
    # Since format 2, a launch ends with a pointer that only foreign kernels use.
    tables = [re.sub(r"(ckprof_launch .*)}};", r"\1, NULL}};", table) for table in tables]
    assert set() < set(tables) < set((old / "ckprof_plans.h").read_text().splitlines())


def edit_manifest(old, new):
    def edit(folder):
        text = (folder / "manifest.json").read_text()
        assert old in text
        (folder / "manifest.json").write_text(text.replace(old, new))

    return edit


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (edit_manifest('"gfx942"', '"gfx90a"'), "cannot share a folder"),
        (edit_manifest('"emulated": true', '"emulated": false, "name": "A"'), "is for A"),
        (edit_manifest('"d": 32', '"d": 64'), "named 'ragged' for another problem"),
        (edit_manifest('"format": 1', '"format": 3'), "has format 3"),
        (edit_manifest('"plans"', "plans"), "is damaged"),
        (edit_manifest('"blocks": ', '"blocks": "exit(1)", "was": '), "is damaged"),
        (lambda folder: (folder / "manifest.json").unlink(), "has no manifest.json"),
        (lambda folder: (folder / "ckprof.h").write_text("int mine;"), "is not a header"),
        (lambda folder: (folder / "ckprof_plans.h").write_text("int mine;"), "is not a header"),
    ],
)
def test_an_export_that_would_lose_something_stops_before_its_work(
    again, change, message, capsys, monkeypatch
):
    change(again)
    before, lines = contents(again), {"ragged": LINES["ragged"]}
    with monkeypatch.context() as patch:
        patch.delattr("ckprof.profiler.cli.choosing.Chooser.choose")
        assert export(lines, again, "--device", EMULATOR.spec) == 2
    assert re.search(f"(?s){message}.*--force", capsys.readouterr().err)
    assert contents(again) == before
    assert export(lines, again, "--device", EMULATOR.spec, "--force") == 0
    assert [plan["name"] for plan in plans_in(again)] == ["ragged"]


def test_an_export_that_another_overtakes_keeps_its_plans(tmp_path, monkeypatch):
    write, out = Export.write, tmp_path / "out"

    def overtaken(self):
        monkeypatch.setattr(Export, "write", write)
        assert export({"quick": LINES["ragged"]}, out, "--device", EMULATOR.spec) == 0
        return write(self)

    monkeypatch.setattr(Export, "write", overtaken)
    assert export({"slow": LINES["ragged"]}, out, "--device", EMULATOR.spec) == 0
    assert names_in(out) == ["quick", "slow"]


def test_an_export_names_no_folder_of_this_machine(tmp_path, monkeypatch):
    monkeypatch.setattr(Store.__init__, "__defaults__", (tmp_path / "store.sqlite",))
    (tmp_path / "store.sqlite").write_text("A damaged store makes the selector name its path.")
    assert export({"ragged": LINES["ragged"]}, tmp_path / "out", "--device", EMULATOR.spec) == 0
    everything = b"".join(contents(tmp_path / "out").values())
    assert b"store.sqlite" in everything
    for private in (tmp_path, home(), HERE.parents[3], f"{gettempdir()}/ckprof-"):
        assert os.fsencode(private) not in everything


def test_another_program_s_manifest_is_left_alone(tmp_path, capsys):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "manifest.json").write_text("theirs")
    assert export(LINES, tmp_path / "site", "--device", EMULATOR.spec) == 2
    assert "is not an export's" in capsys.readouterr().err
    assert (tmp_path / "site" / "manifest.json").read_text() == "theirs"


def test_two_shapes_never_share_a_name(tmp_path):
    (listing := tmp_path / "twice.csv").write_text("name,m,n,k\nqkv,8,16,32\nqkv,9,16,32\n")
    out = tmp_path / "out"
    assert invoke(["export", "--from", str(listing), "--out", str(out), "--device=emu"]) == 0
    first, second = (plan["name"] for plan in plans_in(out))
    assert first != second
    assert first.startswith("qkv: ")


@pytest.mark.gpu
@pytest.mark.skipif(not (CUDA / "include" / "cuda.h").exists(), reason="needs cuda.h")
def test_the_example_runs_winners_on_the_gpu(gpu, tmp_path):
    lines = {
        "direct": "grouped_conv_bwd_data --g 32 --n 8 --k 4 --c 4 --filter 3 --input 28x28",
        "im2col": "grouped_conv_fwd --g 1 --n 32 --k 256 --c 128 --filter 3 --input 14x14",
        "tiles": "gemm --m 1024 --n 1024 --k 512",
        "ragged": "fmha_fwd -b=2 -h=16 -s=700,900 -mode=1 -d=128 -mask=2",
        "cluster": "bnorm_fwd --n 32 --c 64 --input 56x56 --layout NCHW",
    }
    folder, main = tmp_path / "kernels", tmp_path / "main"
    assert export(lines, folder, "--device", gpu.spec) == 0
    places = [at for plan in plans_in(folder) for it in plan["launches"] for at in it["places"]]
    windows = {bool(place["map"]["lower"]) for place in places if place["map"]}
    assert windows == ({False, True} if gpu.target.has_tensor_copy else set())
    # The driver that this process has loaded; not every machine has a name to link it by.
    driver = re.search(r"/\S*libcuda\.so\S*", Path("/proc/self/maps").read_text())[0]
    flags = (f"-I{folder}", f"-isystem{CUDA}/include", *STRICT)
    subprocess.run(["c++", "-std=c++17", EXAMPLE, *flags, driver, "-o", main], check=True)

    problems = ckprof.parse("\n".join(lines.values()))
    inputs = list(map(inputs_of, problems))
    for index, problem in enumerate(problems):
        for name, flat in flat_tensors(problem, inputs[index]).items():
            flat.tofile(tmp_path / f"{index}.{name}")
    subprocess.run([main, folder, tmp_path], check=True)
    for index, problem in enumerate(problems):
        flats = {
            name: np.fromfile(tmp_path / f"{index}.{name}", tensor.dtype)
            for name, tensor in problem.outputs.items()
        }
        assert_right(problem, inputs[index], flats)
