"""Nothing is loaded from a home that everyone can write to, and ckprof makes no such home."""

# ruff: noqa: F811 - the tests name fixtures that are imported.

import os
import shutil
import stat
from dataclasses import replace
from pathlib import Path

import pytest

from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.compilers.amd_clang import AmdClang
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.fleet.payload import Payload
from ckprof.profiler.select.fleet.workers import Order
from ckprof.profiler.select.learning.ranker import ranker_for
from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.records import Hardware
from ckprof.registry.catalog.index import Index
from ckprof.registry.core.launch import Launch
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.home import CacheError
from tests.profiler.measure.flawed import pointwise
from tests.profiler.runtime.test_cache import Counting, home, launch  # noqa: F401

STRANGER = 54321
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")


@pytest.fixture
def use_home(monkeypatch):
    return lambda folder: monkeypatch.setenv("CKPROF_HOME", str(folder))


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield os.umask
    os.umask(before)


def folder_with(mode, path):
    path.mkdir()
    path.chmod(mode)
    return path


def index_in(folder):
    (family := folder / "family.yaml").write_text("")
    return Index([family], lambda notes: [])


def test_an_entry_copied_over_another_is_compiled_again(launch):
    compiler, other = Counting(), replace(launch, entry="other")
    first, second = build(compiler, launch), build(compiler, other)
    right = second.path.read_bytes()
    shutil.copytree(first.path.parent, second.path.parent, dirs_exist_ok=True)
    assert build(compiler, other).path.read_bytes() == right
    assert compiler.compiles == 3


@pytest.mark.parametrize("level", range(5), ids=["file", "entry", "cache", "home", "above"])
def test_a_part_that_everyone_can_write_is_refused_until_it_is_put_right(launch, level):
    compiler = Counting()
    binary = build(compiler, launch)
    part = (binary.path, *binary.path.parents)[level]
    mode = stat.S_IMODE(part.stat().st_mode)
    part.chmod(0o777)
    with pytest.raises(CacheError, match=rf"(?s)everyone can write to {part}\b.*chmod .*{part}`"):
        build(compiler, launch)
    part.chmod(mode)
    assert (build(compiler, launch), compiler.compiles) == (binary, 1)


def test_the_sticky_bit_does_not_excuse_the_home_itself(launch, home):
    folder_with(0o1777, home)
    with pytest.raises(CacheError, match="everyone can write"):
        build(Counting(), launch)


@pytest.mark.parametrize("level", range(4), ids=["file", "entry", "cache", "home"])
def test_links_are_followed(launch, tmp_path, level):
    compiler, middle = Counting(), folder_with(0o755, tmp_path / "middle")
    binary = build(compiler, launch)
    part = (binary.path, *binary.path.parents)[level]
    part.rename(tmp_path / "moved")
    (middle / "link").symlink_to("../moved")
    part.symlink_to(middle / "link")
    assert (build(compiler, launch), compiler.compiles) == (binary, 1)
    middle.chmod(0o777)
    with pytest.raises(CacheError, match=f"everyone can write to {middle}"):
        build(compiler, launch)


def test_a_loop_of_links_gives_a_message(launch, home):
    home.symlink_to(home)
    with pytest.raises(CacheError, match="CKPROF_HOME"):
        build(Counting(), launch)


def test_a_teams_cache_and_a_private_one_work_in_a_sticky_folder(launch, tmp_path, use_home, umask):
    temporary = folder_with(0o1777, tmp_path / "tmp")
    umask(0o002)
    for folder in (temporary / "new" / "home", folder_with(0o2775, temporary / "team")):
        use_home(folder)
        compiler = Counting()
        assert (build(compiler, launch), compiler.compiles) == (build(compiler, launch), 1)
    assert all(path.stat().st_mode & stat.S_IWGRP for path in (temporary / "team").rglob("*"))


@as_root
def test_a_home_that_a_stranger_made_in_a_sticky_folder_is_refused(launch, tmp_path, use_home):
    use_home(theirs := folder_with(0o775, folder_with(0o1777, tmp_path / "tmp") / "home"))
    os.chown(theirs, STRANGER, STRANGER)
    with pytest.raises(CacheError, match="belongs to another user"):
        build(Counting(), launch)
    os.chown(theirs, STRANGER, os.getegid())  # Now it is a colleague's.
    assert build(Counting(), launch).path.is_file()


@pytest.mark.parametrize("name", ["", "store.sqlite", "models", "models/*", "index-1", "index-1/*"])
def test_the_store_the_rankers_and_the_index_are_guarded_too(home, tmp_path, name):
    index_in(tmp_path)
    Store().add([])
    (home / "models").mkdir(exist_ok=True)
    (home / "models" / "card-gemm.json").write_text("{}")
    [part] = home.glob(name) if name else [home]
    part.chmod(0o777)
    if "/" in name:
        (
            part.parent / "newcomer"
        ).touch()  # A process looks at the files when their folder changes.
        os.utime(part.parent)
    hardware = Hardware.of(describe("emu:gfx942"))
    for load in (Store, lambda: ranker_for(hardware, "gemm"), lambda: index_in(tmp_path)):
        with pytest.raises(CacheError, match=f"everyone can write to {part}"):
            load()


@pytest.mark.parametrize("first", range(3), ids=["kernel", "store", "index"])
def test_under_umask_0_nothing_is_made_writable_by_everyone(
    launch, tmp_path, use_home, umask, first
):
    use_home(tmp_path / "new" / "home")
    umask(0)
    steps = [lambda: build(Counting(), launch), lambda: Store().add([]), lambda: index_in(tmp_path)]
    for step in steps[first:] + steps[:first]:
        step()
    made = [tmp_path / "new", *(tmp_path / "new").rglob("*")]
    assert {"kernel.bin", "store.sqlite", "index-1"} <= {path.name for path in made}
    assert [path for path in made if path.stat().st_mode & stat.S_IWOTH] == []


def test_a_fleets_headers_are_guarded_and_never_made_writable_by_everyone(home, umask):
    umask(0)
    order = Order(problem=pointwise(), label="", pending=[], rivals=[], options=Options())
    payload = Payload(order, {Path("/project/mine.hpp"): b"int a;"})
    payload.unpack()
    [header] = home.glob("headers/*/project/mine.hpp")
    assert [path for path in home.rglob("*") if path.stat().st_mode & stat.S_IWOTH] == []
    header.parent.chmod(0o777)
    with pytest.raises(CacheError, match=f"everyone can write to {header.parent}"):
        payload.unpack()


def test_the_bundled_compiler_keeps_no_cache_of_its_own(home, tmp_path, monkeypatch):
    for variable in ("HOME", "XDG_CACHE_HOME", "ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / "user"))
    monkeypatch.chdir(tmp_path)
    build(AmdClang(TARGETS["gfx942"]), Launch("arch/amd_probe.hpp", "probe", {}, 1, 64))
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert len(list(home.iterdir())) == 1
