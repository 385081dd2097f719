"""From a user's headers and adaptor to a checked, stored and exported kernel, without CK."""

import json

import pytest

import ckprof
from ckprof.profiler.runtime.compilers.cache import compile_key
from ckprof.profiler.runtime.compilers.languages.ck_tile import CkTile
from ckprof.profiler.runtime.devices.discovery import cross_compiler
from tests.registry.ck_tile.support import EMULATOR, GFX942, one

GEMM = "gemm --m 5 --n 72 --k 10"
NARROW, WIDE = one("gemm", block="64x64x32"), one("gemm", block="128x128x32")


def result_of(cli, line, instance, headers):
    outcome = cli(f"run {line} {EMULATOR} --json --instance {instance.uid} --ck", headers)
    [result] = outcome.records[0]["results"]
    return result


def test_a_kernel_is_checked_and_names_its_compiler(imitation, cli):
    result = result_of(cli, GEMM, NARROW, imitation)
    assert result["status"] == "ok"
    assert result["compiler"].startswith("bundled clang")


def test_the_host_code_has_the_last_word(imitation, cli):
    result = result_of(cli, "gemm --m 5 --n 72 --k 9", NARROW, imitation / "include")
    assert result["status"] == "unsupported"
    assert result["reason"] == "CK's support check refuses it: K is odd"


def test_a_rejected_tile_gives_its_first_error_and_is_not_compiled_again(
    imitation, cli, monkeypatch
):
    result = result_of(cli, GEMM, WIDE, imitation)
    assert result["status"] == "compile_error"
    [line] = result["reason"].splitlines()
    assert line.startswith("CK rejects it: core.hpp:")
    assert line.endswith("a row is one wave")
    monkeypatch.setattr(CkTile, "compile", lambda *_: pytest.fail("it compiled again"))
    assert result_of(cli, GEMM, WIDE, imitation)["reason"] == line


def test_the_key_follows_the_content_of_the_headers_and_not_their_place(imitation, monkeypatch):
    def key(folder):
        monkeypatch.setenv("CKPROF_CK", str(folder))
        [launch] = NARROW.program(ckprof.parse(GEMM)[0], GFX942).launches
        return compile_key(cross_compiler(GFX942), launch.unit)

    before = key(imitation)
    moved = (imitation / "include").rename(imitation / "elsewhere")
    assert key(moved) == before
    header = moved / "ck_tile" / "core.hpp"
    header.write_text(header.read_text().replace("sum +=", "sum -="))
    assert key(moved) != before


def test_a_stored_winner_is_selected_and_exported(imitation, cli, monkeypatch, tmp_path):
    # On the emulator the best estimate wins, and this search has only one candidate.
    line = "gemm --m 6 --n 72 --k 10"
    with monkeypatch.context() as patch:
        patch.setattr("ckprof.registry.catalog.Catalog.instances", lambda *_, **__: [NARROW])
        assert cli(f"tune {line} {EMULATOR} --ck", imitation).status == 0
    monkeypatch.setattr(
        "ckprof.profiler.select.stored_ranking.StoredRanking._is_covered", lambda *_: True
    )
    [chosen] = cli(f"select {line} {EMULATOR} --json --ck", imitation).records
    assert (chosen["uid"], chosen["source"]) == (NARROW.uid, "store")
    assert cli(f"export {line} {EMULATOR} --out", tmp_path / "out", "--ck", imitation).status == 0
    [plan] = json.loads((tmp_path / "out" / "manifest.json").read_text())["plans"]
    [launch] = plan["launches"]
    assert launch["foreign"]["grid"] == [1, 2, 6]
    assert [place["offset"] for place in launch["places"]] == [8, 16, 24]
    assert "needs CK Tile's headers" in cli(f"select {line} {EMULATOR} --no-check").err
