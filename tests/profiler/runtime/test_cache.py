"""The kernel cache: what changes a key, and what a damaged or shared cache does."""

import errno
import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from ckprof.profiler.runtime.compilers import cache
from ckprof.profiler.runtime.compilers.base import Compiled, Compiler, Resources
from ckprof.profiler.runtime.compilers.cache import Builder, build
from ckprof.registry.core.launch import Launch, Runtime
from ckprof.registry.errors import CompileError
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.home import CacheError

ROOT = Path(__file__).parents[3]


class Counting(Compiler):
    identity = "counting 1 -O3"

    def __init__(self, target="sm_80"):
        self.target = TARGETS[target]
        self.compiles = 0

    def compile(self, source):
        self.compiles += 1
        if "broken" in source:
            raise CompileError("it is broken")
        return Compiled(source.encode() * 100, Resources(registers=7), "assembly")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CKPROF_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def launch(tmp_path):
    (tmp_path / "outer.hpp").write_text('#include "inner.hpp"\n')
    (tmp_path / "inner.hpp").write_text('#include "outer.hpp"\nint a;\n')
    (tmp_path / "unrelated.hpp").write_text("int a;\n")
    return Launch(str(tmp_path / "outer.hpp"), "entry", {"tile": 4, "batch": Runtime(2)}, 1, 64)


def test_a_second_build_is_a_hit_with_all_its_parts(launch):
    compiler = Counting()
    first, second = build(compiler, launch), build(compiler, launch)
    assert (compiler.compiles, first) == (1, second)
    assert second.resources == Resources(registers=7)
    assert second.assembly_path.read_text() == "assembly"
    assert second.path.read_text() == second.source_path.read_text() * 100


def test_run_time_values_and_unrelated_headers_compile_nothing_new(launch, tmp_path):
    compiler = Counting()
    build(compiler, launch)
    (tmp_path / "unrelated.hpp").write_text("int b;\n")
    build(compiler, replace(launch, blocks=9, config={"tile": 4, "batch": Runtime(3)}))
    assert compiler.compiles == 1


def test_an_edit_that_keeps_a_nested_headers_size_and_date_recompiles(launch, tmp_path):
    compiler, inner = Counting(), tmp_path / "inner.hpp"
    before, stat = build(compiler, launch), inner.stat()
    inner.write_text(inner.read_text().replace("int a", "int b"))
    os.utime(inner, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert build(compiler, launch).key != before.key
    assert compiler.compiles == 2


def test_flags_version_target_and_constants_are_in_the_key(launch):
    keys = {build(Counting(), launch).key, build(Counting("gfx942"), launch).key}
    for identity in ("counting 2 -O3", "counting 1 -O2"):
        compiler = Counting()
        compiler.identity = identity
        keys.add(build(compiler, launch).key)
    keys.add(build(Counting(), replace(launch, config={**launch.config, "tile": 8})).key)
    assert len(keys) == 5


def test_only_the_targets_own_vendor_header_is_in_the_key(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "KERNELS", tmp_path)
    (tmp_path / "arch").mkdir()

    def key(amd, nvidia):
        (tmp_path / "arch/amd.hpp").write_text(amd)
        (tmp_path / "arch/nvidia.hpp").write_text(nvidia)
        return cache.compile_key(Counting(), '#include "arch/amd.hpp"\n#include "arch/nvidia.hpp"')

    assert key("a", "a") == key("b", "a") != key("a", "b")


def test_a_header_edited_during_the_compile_does_not_poison_the_old_key(launch, tmp_path):
    inner = tmp_path / "inner.hpp"
    original = inner.read_text()

    class Interrupted(Counting):
        def compile(self, source):
            inner.write_text("int edited;\n")
            return super().compile(source)

    build(Interrupted(), launch)
    inner.write_text(original)
    compiler = Counting()
    build(compiler, launch)
    assert compiler.compiles == 1


@pytest.mark.parametrize("name", ["kernel.bin", "manifest.json", "assembly.txt"])
@pytest.mark.parametrize("kept", [0, 0.5, None])
def test_a_cut_or_missing_file_is_a_miss(launch, name, kept):
    compiler = Counting()
    damaged = build(compiler, launch).path.with_name(name)
    whole = damaged.read_bytes()
    if kept is None:
        damaged.unlink()
    else:
        damaged.write_bytes(whole[: int(len(whole) * kept)])
    build(compiler, launch)
    assert (compiler.compiles, damaged.read_bytes()) == (2, whole)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_disk_that_takes_nothing_gives_a_message_and_still_serves_hits(
    launch, home, monkeypatch, code
):
    kept = build(Counting(), launch)

    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(Path, "write_bytes", refuse)
    with pytest.raises(CacheError, match=f"(?s){home}: {os.strerror(code)}.*CKPROF_HOME"):
        build(Counting(), replace(launch, entry="other"))
    assert build(Counting(), launch) == kept


def test_a_compiler_that_meets_a_full_disk_does_not_blame_the_kernel(launch):
    class Cramped(Counting):
        def compile(self, source):
            raise CompileError("error: IO failure on output stream: No space left on device")

    with pytest.raises(CacheError, match=r"(?s)No space left.*TMPDIR"):
        build(Cramped(), launch)


def test_a_home_that_is_a_file_gives_a_message(launch, home):
    home.write_text("")
    with pytest.raises(CacheError, match="CKPROF_HOME"):
        build(Counting(), launch)


def build_all(compiler, launches):
    with Builder() as builder:
        futures = [builder.submit(compiler, launch) for launch in launches]
        return [future.exception() or future.result() for future in futures]


def test_a_builder_keeps_failures_apart_and_compiles_equal_launches_once(launch):
    compiler = Counting()
    first, failure, third = build_all(compiler, [launch, replace(launch, entry="broken"), launch])
    assert (first, str(failure), compiler.compiles) == (third, "it is broken", 2)


def test_a_builder_compiles_on_every_core_at_once(launch, monkeypatch):
    monkeypatch.setattr(cache, "usable_cores", lambda: 3)
    together = threading.Barrier(3, timeout=30)

    class Meeting(Counting):
        def compile(self, source):
            together.wait()
            return super().compile(source)

    built = build_all(Meeting(), [replace(launch, entry=name) for name in "abc"])
    assert len({binary.key for binary in built}) == 3


FILL = """
import os, pathlib, signal, sys
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.registry.core.launch import Launch
from tests.profiler.runtime.test_cache import Counting

def die_half_way(path, content, write=pathlib.Path.write_bytes):
    write(path, content[: len(content) // 2])
    os.kill(os.getpid(), signal.SIGKILL)

if sys.argv[1] == "die":
    pathlib.Path.write_bytes = die_half_way
compiler = Counting()
binary = build(compiler, Launch("none.hpp", "entry", {}, 1, 64))
assert binary.path.read_text() == binary.source_path.read_text() * 100
print(compiler.compiles)
"""


def test_eight_processes_share_a_cache_after_one_is_killed_while_writing():
    def start(role):
        command = [sys.executable, "-c", FILL, role]
        return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE)

    with start("die") as killed:
        assert killed.wait() == -signal.SIGKILL
    others = [start("live") for _ in range(7)]
    assert sorted(int(process.communicate()[0]) for process in others) == [0] * 6 + [1]
