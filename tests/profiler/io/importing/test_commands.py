"""`import` as a user meets it, and CK's strings in `show` and `check`."""

import pytest

from tests.profiler.io.importing.support import BWD_DATA, LISTS, LONG, NATIVE, SHORT


def kinds(declarations):
    return {(f.instance.dtype.name, f.instance.layout) for f in declarations.values()}


def test_the_table_accounts_for_each_line(cli, imported, saved):
    path = saved(SHORT, f"#{SHORT}", NATIVE, "DeviceUnheardOf<1>")
    uid = imported(path)[0][0]["uid"]
    rows = [" ".join(line.split()) for line in cli("import", path, columns=200).out.splitlines()]
    assert rows[0].endswith("4 lines: 1 imported, 1 merged, 1 without a counterpart, 1 skipped")
    assert rows[3].startswith(f"1 {uid} 1 fp16 gemm 96x64x32")
    assert rows[4] == "2 skipped commented out"
    assert rows[5].startswith(f"3 {uid} merged with line 1")
    assert rows[6] == "4 no counterpart ckprof does not know the strings of DeviceUnheardOf"
    assert rows[9].startswith("1 the string has no output vector width")


def test_an_imported_instance_runs_from_the_command_line(cli, imported, saved, family):
    uid = imported(saved(SHORT))[0][0]["uid"]
    problem = "grouped_conv_bwd_data 1 1 1 1 0 1 2 2 2 8 8 3 3 8 8 1 1 1 1 1 1 1 1"
    outcome = cli(f"run {problem} --device emu:gfx942 --json --instance {uid} --instances", family)
    assert (outcome.status, outcome.records[0]["best"]) == (0, uid)


@pytest.mark.parametrize(
    ("name", "line", "options", "kind", "note"),
    [
        ("ndhwgc_bf16.conf", SHORT, "", ("bf16", "NHWGC"), ""),
        ("GNHWC_FP32 (1).conf", SHORT, "", ("fp32", "GNHWC"), ""),
        ("mine.conf", LONG, "", ("fp16", "NHWGC"), ""),
        ("mine.conf", SHORT, "--dtype bf16", ("bf16", "NHWGC"), "names no layout"),
        ("nhwgc_fp16.conf", SHORT, "--layout ngchw --dtype f32", ("fp32", "NGCHW"), ""),
        ("nhwgc_fp32.conf", LONG, "", ("fp32", "NHWGC"), "name says fp32 and its lines say fp16"),
        ("gnhwc.conf", NATIVE, "", ("fp16", "GNHWC"), "says GNHWC and its lines say NHWGC"),
        ("nhwgc_fp32.conf", LONG, "--dtype fp16", ("fp16", "NHWGC"), ""),
        ("mine.conf", LONG, "--dtype bf16", ("bf16", "NHWGC"), "--dtype makes that bf16"),
    ],
    ids=lambda word: word[:20] if isinstance(word, str) else "",
)
def test_type_and_layout(cli, imported, saved, name, line, options, kind, note):
    path = saved(line, name=name)
    assert kinds(imported(path, *options.split())[1]) == {kind}
    notes = [text for text in cli(f"import {options}", path).err.splitlines() if name in text]
    assert [note in text for text in notes] == [True] * bool(note)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mine.conf", "", "give --dtype"),
        ("fp16_bf16.conf", "", "bf16 and fp16"),
        ("fp16.conf", "--dtype half", "--dtype: 'half' is no data type"),
        ("fp16.conf", "--layout rcr", "--layout: 'rcr' is no layout"),
        ("fp16.conf", "--arch gfx9", "--arch: unknown target"),
        ("fp16.conf", "--op conv", "--op: unknown operation"),
    ],
)
def test_what_is_unclear_is_not_guessed(cli, saved, family, name, options, message):
    outcome = cli(f"import {options} --out", family, saved(SHORT, name=name))
    assert (outcome.status, family.exists()) == (2, False)
    assert message in outcome.err


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
        lambda text: text.replace(",", " ,\N{NO-BREAK SPACE}").replace("\n", " \t\n  ").encode(),
    ],
)
def test_a_file_as_people_save_it(imported, tmp_path, spoil):
    (path := tmp_path / BWD_DATA.name).write_bytes(spoil(BWD_DATA.read_text()))
    spoilt, clean = (
        [{**each, "file": 0, "merged_with": 0} for each in imported(p)[0]] for p in (path, BWD_DATA)
    )
    assert spoilt == clean


def test_no_file_is_replaced_by_surprise(cli, saved, family, tmp_path):
    path = saved(SHORT)
    assert cli("import", path).status == 0
    assert list(tmp_path.iterdir()) == [path]
    assert [cli("import --out", family, path).status for _ in range(2)] == [0, 0]
    written = family.read_text()
    family.write_text(f"{written}# My edit.\n")
    refused = cli("import --out", family, path)
    assert (refused.status, "--force" in refused.err) == (2, True)
    assert cli("import --force --out", family, saved("DeviceOther<1>", name="b.conf")).status == 3
    assert family.read_text().endswith("# My edit.\n")
    assert cli("import --force --out", family, path).status == 0
    assert family.read_text() == written
    for out in (path, tmp_path, tmp_path / "absent" / "family.yaml"):
        assert cli("import --force --out", out, path).status == 2
    assert path.read_text() == SHORT


def test_equal_lines_of_several_files_merge(cli, imported, saved, family):
    flat, deep = saved(SHORT), saved(LONG, name="ndhwgc_fp16\nop: x.conf")
    (first, second), declarations = imported(flat, deep)
    assert (len(declarations), second["merged_with"]["file"]) == (1, first["file"])
    assert cli("check", family).status == 0


def test_show_lists_every_instance_that_a_string_may_mean(cli, imported, family):
    records, _ = imported(BWD_DATA)
    plain, padded = records[0]["uid"], records[3]["uid"]

    def shown(text):
        return [each["uid"] for each in cli("show --json --instances", family, text).records]

    assert shown(SHORT) == [plain, padded]
    assert shown(records[3]["text"]) == [padded]
    assert shown(f"[Valid] Perf: 0.1 ms, {LONG} (instance 1), SplitK 1") == [plain]
    assert all(record["uid"] in shown(record["text"]) for record in records)
    table = cli("show --instances", family, *SHORT.split()).out
    assert table.startswith("2 instances match")
    assert plain[:8] in table and padded[:8] in table
    assert cli("show --instances", family, LONG).out == cli("show --instances", family, plain).out


def test_show_finds_what_each_string_was_imported_as(cli, imported, family):
    records, _ = imported(LISTS / "others_bf16.txt", "--arch", "gfx942", "--arch", "sm_90a")
    for record in records:
        shown = cli("show --json --instances", family, record["text"]).records
        assert {one["uid"] for one in record["instances"]} <= {each["uid"] for each in shown}


def test_show_finds_shipped_instances(cli):
    shipped = cli("list grouped_conv_bwd_data --arch gfx942 --json").records
    wanted = {"atom": "mfma_32x32x8", "a_vector": 8, "b_vector": 8, "a_pack": 8, "b_pack": 8}
    wanted |= {"dtype": "fp16", "epilogue": "shuffle", "pointwise": False, "merged_groups": 1}
    one = next(each for each in shipped if wanted.items() <= each["fields"].items())
    m, n, k, waves_m, waves_n = map(int, "{block}x{waves}".format(**one["fields"]).split("x"))
    numbers = f"{64 * waves_m * waves_n}, {m}, {n}, {k}, 8, 8, Default, 32, 32"
    text = (
        f"{SHORT.split('<')[0]}<{numbers}, {m // 32 // waves_m}, {n // 32 // waves_n}, 8, 8, 1, 1>"
    )
    shown = cli("show --json", text).records
    assert one["uid"] in [each["uid"] for each in shown]
    assert {each["fields"]["dtype"] for each in shown} >= {"fp16", "bf16"}
    assert all(each["declared"] and each["fields"]["block"] == f"{m}x{n}x{k}" for each in shown)


def test_show_says_what_an_undeclared_string_would_become(cli, imported, saved):
    uid = imported(saved(SHORT))[0][0]["uid"]
    shown = cli("show --json", SHORT).records
    assert [each["fields"]["dtype"] for each in shown] == ["fp16", "bf16", "fp32"]
    assert (shown[0]["uid"], shown[0]["declared"]) == (uid, None)
    assert [each["uid"] for each in cli("show --json", LONG).records] == [uid]
    assert "`ckprof import` would make" in cli("show", LONG).out
    assert cli("show", SHORT.replace("96", "97")).status == 2
    assert cli("show", "DeviceUnheardOf<1>").status == 3


def test_check_reports_collisions(cli, saved):
    outcome = cli("check", BWD_DATA)
    assert outcome.status == 2
    assert "line 2, line 3, line 7 collide: CK prints one name" in outcome.out
    assert "line 2, line 3, line 4 would merge" in outcome.out
    foreign = saved("DeviceAny<1, 2>", "DeviceAny<1, 3>", "x: DeviceAny<1,2>", name="names.txt")
    outcome = cli("check", foreign)
    assert outcome.status == 2
    assert "line 1, line 3 collide: the same string, DeviceAny<1,2>" in outcome.out


def test_check_passes_distinct_strings_beside_families(cli, imported, saved, family):
    path = saved(SHORT, NATIVE, f"#{SHORT}", name="untyped.conf")
    imported(BWD_DATA)
    outcome = cli("check", path, family, LISTS / "gemm_sweep.json")
    assert outcome.status == 0
    assert outcome.out.count("no collision") == 2
    assert "all valid" in outcome.out
