"""CK's own files import, pass `ckprof check`, and run."""

import random

import pytest

from tests.profiler.io.importing.support import assert_has, assert_runs_right


def test_every_backward_data_line_runs_right(cli, imported, family, shared_data):
    [path] = (shared_data / "conf" / "backward_data").iterdir()
    records, declarations = imported(path)
    lines = path.read_text().splitlines()
    assert [record["line"] for record in records] == list(range(1, len(lines) + 1))
    assert len(declarations) == len(set(lines))
    assert cli("check", family).status == 0
    for line, record in zip(lines, records, strict=True):
        first = lines.index(line) + 1
        assert record["status"] == ("imported" if first == record["line"] else "merged")
        assert record["uid"] == records[first - 1]["uid"]
        threads, m, n, k, _, _, _, side, _, repeat_m, _, a, b, *_ = line.split("<")[1].split(", ")
        found = declarations[record["uid"]]
        assert_has(found.instance, f"dtype=fp32 block={m}x{n}x{k} a_vector={a} b_vector={b}")
        assert found.instance.main_loop.threads == int(threads)
        assert found.instance.waves.m * int(side) * int(repeat_m) == int(m)
        assert [target.name for target in found.targets] == ["gfx90a", "gfx942", "gfx950"]
    for found in declarations.values():
        assert_runs_right(found.instance, "gfx942")


@pytest.mark.parametrize(
    ("name", "op", "skipped"),
    [
        ("conf/forward/ndhwgc_fp32.conf", "grouped_conv_fwd", 4),
        ("conf/forward/nhwgc_fp16_excerpt.conf", "grouped_conv_fwd", 0),
        ("conf/backward_weight/nhwgc_fp32.conf", "grouped_conv_bwd_weight", 0),
        ("conf/backward_weight/nhwgc_fp32_streamk.conf", "grouped_conv_bwd_weight", 0),
        ("tile_engine/grouped_conv_bwd_data.json", "grouped_conv_bwd_data", 0),
        ("tile_engine/batched_gemm_default_config.json", "gemm", 0),
        ("tile_engine/gemm_multi_d_default_config.json", "gemm", 2),
        ("tile_engine/gemm_user_provided_config.json", "gemm", None),
        ("tile_engine/gemm_default_config_ranges.json", "gemm", None),
    ],
)
def test_a_sample_of_the_others_runs_right(cli, imported, family, shared_data, name, op, skipped):
    records, declarations = imported(shared_data / name)
    assert {record["status"] for record in records} <= {"imported", "merged", "skipped"}
    if skipped is not None:
        assert sum(each["count"] for each in records if each["status"] == "skipped") == skipped
    assert {found.instance.op for found in declarations.values()} == {op}
    assert cli("check", family).status == 0
    rng = random.Random(name)
    for found in rng.sample(list(declarations.values()), min(3, len(declarations))):
        assert_runs_right(found.instance, rng.choice(found.targets).name)


def test_every_combination_of_a_sweep_is_accounted_for(imported, shared_data):
    records, _ = imported(shared_data / "tile_engine" / "gemm_default_config_ranges.json")
    assert sum(record["count"] for record in records) == 3 * 4 * 3 * 3 * 3 * 4 * 4 * 5


@pytest.mark.parametrize(
    ("name", "status", "cause"),
    [
        ("gemm_problems_sq4k64k.json", 2, "lists problems, which `ckprof run --from` reads"),
    ],
)
def test_other_files_are_named_for_what_they_are(cli, family, shared_data, name, status, cause):
    outcome = cli("import --out", family, shared_data / "tile_engine" / name)
    assert (outcome.status, family.exists()) == (status, False)
    assert cause in outcome.err
