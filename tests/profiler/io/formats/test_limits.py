"""Past a stated limit input is refused, and a user's words never become code."""

import gzip
import json
import os
from pathlib import Path

import pytest

import ckprof
from ckprof.profiler.io.formats import lines, listing, rows
from ckprof.profiler.io.formats.lists import read_source
from ckprof.profiler.io.importing.outcomes import CDNA, read_entries
from ckprof.profiler.io.importing.signature import Signature
from ckprof.profiler.select.store.records import problem_from
from ckprof.registry import reading
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog.families_yaml import values_in
from ckprof.registry.catalog.operations import operations
from ckprof.registry.reading import validated

CODE = '1;\n#include "other.hpp"'


@pytest.mark.parametrize(("size", "limit"), [(2**25, "16 MiB"), (2**35, "16384 MiB")])
def test_a_file_or_a_line_that_is_too_large(tmp_path, size, limit):
    (path := tmp_path / "sparse").write_text("text")
    os.truncate(path, size)
    with pytest.raises(ckprof.InputError, match=f"limit of {limit}"):
        read_source(str(path))


def test_too_many_different_problems(monkeypatch, tmp_path):
    monkeypatch.setattr(listing, "MOST_PROBLEMS", 3)
    monkeypatch.setattr(rows, "problem_of", lambda *_: pytest.fail("refused only after reading"))
    (path := tmp_path / "list").write_text("m,n,k\n" + "".join(f"{m},8,8\n" for m in range(4)))
    with pytest.raises(ckprof.InputError, match="limit of 3 different problems"):
        read_source(str(path))


def test_rows_that_differ_only_in_a_result_are_one_problem(monkeypatch, tmp_path):
    monkeypatch.setattr(listing, "MOST_PROBLEMS", 3)
    (path := tmp_path / "list").write_text("m,n,k,us\n" + "".join(f"8,8,8,{n}\n" for n in range(9)))
    assert [each.count for each in read_source(str(path)).requests] == [9]


@pytest.mark.parametrize("above", ["A title\n", "# A comment\n", "\n"])
def test_too_many_lines_above_a_header(above):
    assert ckprof.parse(above * 199 + "m,n,k\n1,2,3")
    with pytest.raises(ckprof.InputError, match="line 201: more than the limit of 199 lines"):
        ckprof.parse(above * 200 + "m,n,k\n1,2,3")


def test_too_many_lines_before_a_log(monkeypatch):
    monkeypatch.setattr(lines, "MOST_PREAMBLE_LINES", 300)
    with pytest.raises(ckprof.InputError, match="limit of 300 other lines"):
        ckprof.parse("loading\n" * 301 + "MIOpen(HIP): Command [LogCmd] MIOpenDriver conv -F 1")


def test_a_file_that_unpacks_to_too_much(monkeypatch, tmp_path):
    monkeypatch.setattr(reading, "MOST_UNPACKED_MIB", 1)
    (path := tmp_path / "log.gz").write_bytes(gzip.compress(b"\n" * (2**20 + 1)))
    with pytest.raises(ckprof.InputError, match="unpacks to more than the limit of 1 MiB"):
        read_source(str(path))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- " + "[" * 20, "nested more than 8"),
        ("- &a0 x\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(20)), "nested more than 8"),
        (f"- &a [{'x,' * 999}x]\n- [{'*a,' * 999}*a]", "500000 values"),
        (f"- &a {'x' * 64_000}\n- [{'*a,' * 999}*a]", "500000 values"),
    ],
    ids=["nesting", "nesting by aliases", "aliases", "aliases of a long word"],
)
def test_yaml_that_would_explode(text, message):
    with pytest.raises(ckprof.InputError, match=message):
        values_in(text, Path("mine.yaml"))


def test_a_large_yaml_workload_is_pointed_to_csv():
    with pytest.raises(ckprof.InputError, match="4 MiB for YAML"):
        ckprof.parse("problems:\n" + f"- {'x' * 2**16}\n" * 70)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"trait_config": {f"a{n}": {"min": 1, "max": 9999} for n in range(500)}}, "500 keys"),
        ({"instances": [{}] * 20_001}, "20001 instances"),
    ],
)
def test_an_import_that_would_not_end(tmp_path, document, message):
    (path := tmp_path / "fp16.json").write_text(json.dumps(document))
    with pytest.raises(ckprof.InputError, match=message):
        read_entries(Signature(path), CDNA)


@pytest.mark.parametrize("operation", operations(), ids=lambda each: each.name)
def test_no_field_of_a_problem_or_an_instance_takes_free_text(operation):
    def spoilt(fields):
        for name, value in fields.items():
            yield from ({**fields, name: text} for text in (CODE, f"{value}{CODE}", [CODE]))

    for fields in spoilt(operation.example.model_dump(mode="json")):
        with pytest.raises(ckprof.InputError):
            problem_from(operation.name, fields)
    one_of_each = {type(each): each for each in catalog().instances(operation.name, "sm_90a")}
    for model, instance in one_of_each.items():
        for fields in spoilt(instance.fields):
            with pytest.raises(ckprof.InputError):
                validated(model, fields)
