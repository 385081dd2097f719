"""The index of a user's families, and queries."""

import os
import subprocess
import sys

import pytest

import ckprof
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog import index as catalog_index
from ckprof.registry.catalog.families import FamilyReader
from tests.registry.catalog.families import OP, family


@pytest.fixture
def reads(monkeypatch, tmp_path):
    """How often the user's families have been read in full."""
    monkeypatch.setenv("CKPROF_HOME", str(tmp_path / "home"))
    files, check = [], FamilyReader.check
    monkeypatch.setattr(
        FamilyReader, "check", lambda it, path: files.append(path) or check(it, path)
    )
    return files


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.yaml").write_text(family("rows: [{merged_groups: 3}]"))
    return tmp_path / "mine.yaml"


def added(path):
    [instance] = set(catalog([path]).instances(OP, "gfx942")) - set(ckprof.instances(OP))
    return instance


def test_the_catalog_does_not_import_numpy():
    script = "import sys, ckprof; ckprof.instances(); sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_index_is_built_once_and_gives_the_same_answers(reads, mine):
    instance = added(mine)
    known = catalog([mine])
    assert known.lookup(instance.uid[:9]) == known.lookup(instance.uid) == instance
    assert known.archs(instance) == ("gfx942",)
    assert str(known.declaration(instance).place) == f"{mine}, line 5, row 1 (merged_groups=3)"
    assert reads == [mine]


def test_an_edit_that_keeps_size_and_date_is_seen(reads, mine):
    old, before = added(mine), mine.stat()
    mine.write_text(family("rows: [{merged_groups: 5}]"))
    os.utime(mine, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert added(mine).merged_groups == 5
    with pytest.raises(ckprof.InputError, match="is no UID"):
        catalog([mine]).lookup(old.uid)


def test_a_changed_model_is_seen(reads, mine, tmp_path, monkeypatch):
    (tmp_path / "registry").mkdir()
    monkeypatch.setattr(catalog_index, "_PACKAGE", tmp_path)
    monkeypatch.setattr(catalog_index, "_package_digest", catalog_index._package_digest.__wrapped__)
    for code in ("a = 1", "a = 1", "a = 2"):
        (tmp_path / "registry" / "model.py").write_text(code)
        catalog([mine])
    assert len(reads) == 2


@pytest.mark.parametrize("kept", [0, 100, 5000])
def test_a_cut_index_is_built_again(reads, mine, tmp_path, kept):
    instance = added(mine)
    [index] = (tmp_path / "home").rglob("*.sqlite")
    os.truncate(index, kept)
    assert added(mine) == added(mine) == instance
    assert len(reads) == 2


def test_a_home_that_cannot_be_written_costs_only_time(reads, mine, tmp_path):
    (tmp_path / "home").write_text("not a folder")
    assert added(mine).merged_groups == 3


def test_conditions_intersect_and_alternatives_unite():
    known, types, targets = catalog(), ["bf16", "fp32"], ["gfx90a", "sm_86"]
    expected = [
        each
        for each in ckprof.instances(OP)
        if each.dtype.name in types and each.layout == "NHWGC"
        if set(known.archs(each)) & set(targets)
    ]
    assert ckprof.instances(OP, targets, dtype=types, layout="NHWGC") == expected != []
    for misspelt in ({"dtype": "half"}, {"layout": "NHWC"}, {"arch": ["gfx942", "gfx9"]}):
        with pytest.raises(ckprof.InputError, match="unknown"):
            ckprof.instances(**misspelt)
