"""Every command but `run`."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest

import ckprof
from ckprof.profiler.runtime.compilers.cache import Builder
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog.files import SHIPPED
from tests.profiler.cli.support import EMULATOR, LINE
from tests.registry.catalog.families import OP, base_instance, family


@pytest.mark.parametrize("command", ["", "run", "list", "show", "check", "compile", "selftest"])
def test_help(cli, command):
    outcome = cli(f"{command} --help")
    assert (outcome.status, outcome.out.startswith(f"Usage: ckprof {command}")) == (0, True)


def test_version(cli):
    assert cli("--version").out == f"ckprof {ckprof.__version__}\n"


def test_list(cli):
    expected = catalog().instances(OP, "gfx942", with_ck=True)
    records = cli(f"list {OP}_tile --arch gfx942 --json").records
    assert [(each["uid"], each["type_string"], each["fields"]) for each in records] == [
        (each.uid, each.type_string, each.fields) for each in expected
    ]
    assert all(each["op"] == OP and "gfx942" in each["archs"] for each in records)
    table = cli("list --arch gfx942").out
    assert all(each.uid[:8] in table for each in expected)


def test_show_explains_every_field_and_says_where_it_is_declared(cli, uid):
    instance, text = base_instance(), cli(f"show {uid[:10]}", columns=400).out
    assert type(instance).__doc__.splitlines()[0] in text
    for name, field in type(instance).model_fields.items():
        assert re.search(rf"(?m)^{name} .* {re.escape(field.description)}", text)
    assert re.search(rf"Targets: .*gfx942.*\nDeclared: {re.escape(str(SHIPPED))}.*, line \d+", text)
    assert cli("show", instance.type_string, columns=400).out == text


def test_show_takes_an_undeclared_type_string(cli):
    undeclared = base_instance().model_copy(update={"merged_groups": 3})
    [record] = cli("show --json", undeclared.type_string).records
    assert (record["uid"], record["declared"]) == (undeclared.uid, None)
    assert "gfx942" in record["archs"]


def test_show_imports_nothing_heavy(uid):
    command = [sys.executable, "-X", "importtime", "-m", "ckprof", "show", uid]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "pydantic" in imports
    assert not re.search(r"\| +(numpy|cuda|hip|torch)\b", imports)


def test_check_reports_every_bad_file(cli, tmp_path):
    (tmp_path / "good.yaml").write_text(family())
    assert cli("check", tmp_path).out == "1 instance in 1 file: all valid.\n"
    (tmp_path / "bad.yaml").write_text(family("rows: [{merged_groups: 0}]"))
    (tmp_path / "worse.yaml").write_text("op: [")
    outcome = cli("check", tmp_path)
    assert (outcome.status, outcome.out) == (2, "")
    assert re.findall(r"error: .*/(\w+)\.yaml, line", outcome.err) == ["bad", "worse"]


def test_check_finds_collisions_between_files(cli, tmp_path):
    for name in ("a.yaml", "b.yaml"):
        (tmp_path / name).write_text(family())
    outcome = cli("check", tmp_path / "a.yaml", tmp_path / "b.yaml")
    assert (outcome.status, "two declarations" in outcome.err) == (2, True)
    assert cli("check").status == 0


def test_devices(cli, gpu):
    records = cli("devices --json").records
    assert sum(record["default"] for record in records) == (0 if gpu.fallback_reason else 1)
    assert {"emu:gfx942", "emu:sm_80"} <= {record["spec"] for record in records}
    assert "emu:gfx1201" in cli("devices").out


def test_compile_reports_what_the_assembly_says(cli, uid, tmp_path):
    command = f"compile {LINE} --arch gfx942 --instance {uid}"
    [record] = cli(f"{command} --json --out", tmp_path).records
    stem = tmp_path / "gfx942" / uid
    [registers] = re.findall(r"\.vgpr_count: +(\d+)", stem.with_suffix(".s").read_text())
    assert (record["status"], record["spills"], record["registers"]) == ("ok", 0, int(registers))
    assert record["shared_bytes"] > 0 < record["occupancy"] <= 8
    assert stem.with_suffix(".hsaco").read_bytes().startswith(b"\x7fELF")
    assert "struct Config" in stem.with_suffix(".cpp").read_text()
    products = record["hot_loop"]["matrix_instructions"]
    assert 0 < products <= stem.with_suffix(".s").read_text().count("v_mfma")
    tables = rf"(?s)VGPRs +AGPRs +SGPRs.*{uid[:8]}.*hot loop.*{uid[:8]}[^\n]* {products} "
    assert re.search(tables, cli(command).out)


def test_compile_falls_back_on_a_sample_only_when_no_problem_is_given(cli):
    other = next(each for each in ckprof.instances(OP, "gfx942") if each.dtype.name == "bf16")
    choice = f"--arch gfx942 --instance {other.uid} --json"
    refused = cli(f"compile {LINE} {choice}")
    assert (refused.status, refused.records[0]["status"]) == (3, "unsupported")
    assert cli(f"compile {OP} {choice}").records[0]["status"] == "ok"


def test_compile_all_fails_on_spills(cli, uid, monkeypatch):
    command = f"compile --all {LINE} --arch gfx942 --instance {uid}"
    assert cli(command).status == 0
    submit = Builder.submit

    def spilling(*arguments):
        future = submit(*arguments)
        binary = future.result()
        future.result = lambda: replace(binary, resources=replace(binary.resources, spills=5))
        return future

    monkeypatch.setattr(Builder, "submit", spilling)
    outcome = cli(command)
    assert (outcome.status, f"{uid} on gfx942: 5 spills" in outcome.err) == (1, True)


def selftest(cli, uid, path):
    outcome = cli(f"selftest {EMULATOR} --instance {uid} --out", path)
    report = json.loads(path.read_text())
    return outcome.status, [each["verdict"] for each in report["families"]], report


def test_selftest_passes_and_writes_a_report(cli, uid, tmp_path):
    status, verdicts, report = selftest(cli, uid, tmp_path / "report.json")
    assert (status, verdicts, report["device"]["emulated"]) == (0, ["ok"], True)
    assert {run["best_split_k"] for run in report["runs"]} == {1, 2}


def test_selftest_fails_on_a_wrong_kernel(cli, uid, tmp_path, dropped_blocks):
    assert selftest(cli, uid, tmp_path / "report.json")[:2] == (1, ["wrong"])
