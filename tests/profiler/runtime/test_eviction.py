"""The cache's size limit. Other processes fill it, since a process keeps what it was given."""

# ruff: noqa: F811 - the tests name fixtures that are imported.

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ckprof.profiler.runtime.compilers.base import Compiled
from ckprof.profiler.runtime.compilers.cache import build
from ckprof.registry.core.launch import Launch
from ckprof.registry.home import CacheError
from tests.profiler.runtime.test_cache import ROOT, Counting, home  # noqa: F401

MIB = 2**20
USER = """
import sys
from tests.profiler.runtime.test_eviction import kernel

binaries = [kernel(name) for name in sys.argv[1]]
print("built", flush=True)
sys.stdin.read()
assert all(binary.path.is_file() for binary in binaries)
"""


class Large(Counting):
    def compile(self, source):
        return Compiled(bytes(MIB), None)


def kernel(name):
    return build(Large(), Launch("none.hpp", name, {}, 1, 64))


def start(names):
    """A process that builds a kernel for each letter, and lives until its input is closed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", USER, names], cwd=ROOT, **pipes)
    assert process.stdout.readline() == b"built\n"
    return process


def finish(process):
    process.communicate()
    assert process.returncode == 0


def cached(home):
    sources = (path.read_text() for path in home.glob("kernels-*/*/source.cpp"))
    return "".join(sorted(text.rpartition("(ckprof_")[2][0] for text in sources))


def old_file(path, days):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(MIB))
    for each in (path, path.parent):
        os.utime(each, (time.time() - days * 86400,) * 2)
    return path


@pytest.fixture(autouse=True)
def room_for_three(monkeypatch):
    monkeypatch.setenv("CKPROF_CACHE_LIMIT", "3.5 MiB")


def test_the_least_recently_used_go_first_and_a_hit_is_a_use(home):
    finish(start("abc"))
    for path in home.glob("kernels-*/*/"):
        os.utime(path, (path.stat().st_mtime - 60,) * 2)
    finish(start("a"))
    finish(start("de"))
    assert cached(home) == "ade"


def test_what_a_process_was_given_stays_until_it_ends(home):
    holder = start("ab")
    finish(start("cdefg"))
    assert (cached(home)[:2], len(cached(home))) == ("ab", 3)
    holder.kill()
    holder.communicate()
    finish(start("hij"))
    assert cached(home) == "hij"


def test_a_lowered_limit_takes_effect_without_a_compile(home, monkeypatch):
    finish(start("abc"))
    monkeypatch.setenv("CKPROF_CACHE_LIMIT", "1500KiB")
    kernel("a")
    assert cached(home) == "a"


def test_other_caches_are_reclaimed_but_never_results_or_the_users_files(home, monkeypatch):
    monkeypatch.setenv("CKPROF_CACHE_LIMIT", "0")
    key, other = "0" * 32, "1" * 32
    gone = [f"kernels-1/{key}/kernel.bin", f"index-1/{key}.sqlite", f"headers/{key}/mine.hpp"]
    kept = ["store.sqlite", "models/card-gemm.json", "headers/mine.hpp", f"notes/{key}/text"]
    paths = [old_file(home / name, days=9) for name in gone + kept]
    # An older ckprof, which takes no leases, may be using this one.
    paths.append(old_file(home / f"kernels-1/{other}/kernel.bin", days=0.5))
    paths.append(kernel("a").path)
    assert [path.exists() for path in paths] == [False] * len(gone) + [True] * (len(kept) + 2)


def test_the_cache_is_measured_only_when_its_room_is_used_up(monkeypatch):
    kernel("a")
    passes, glob = [], Path.glob
    monkeypatch.setattr(Path, "glob", lambda *given: passes.append(given) or glob(*given))
    for name in "aabca":
        kernel(name)
    assert not passes
    kernel("d")
    assert passes


@pytest.mark.parametrize("text", ["lots", "-1", "1,5GiB", "2 G B"])
def test_a_limit_that_is_no_size_gives_a_message(monkeypatch, text):
    monkeypatch.setenv("CKPROF_CACHE_LIMIT", text)
    with pytest.raises(CacheError, match=f"CKPROF_CACHE_LIMIT is '{text}'; write bytes"):
        kernel("a")
