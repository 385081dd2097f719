"""When CK Tile's kernels are offered, and what planning decides. Nothing here compiles one."""

import os
import re

import pytest

import ckprof
from ckprof.profiler.cli.selftest_workload import why_no_ck, workload
from ckprof.registry.catalog import catalog
from tests.registry.ck_tile.support import EMULATOR, GFX942, one, shipped

DATA = "grouped_conv_bwd_data"
OPS = (DATA, "grouped_conv_fwd", "grouped_conv_bwd_weight", "gemm", "fmha_fwd")
LAYER = "--g 2 --n 2 --k 40 --c 24 --filter 3 --input 9x11"


def kernels(*patterns):
    return {each.kernel for each in catalog().candidates(DATA, GFX942, patterns)}


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_twelve_tiles_are_shipped(op, dtype):
    tiles = {
        tuple(value for name, value in each if "block" in name or name in ("pipeline", "head_size"))
        for each in shipped(op, dtype=dtype)
    }
    assert len(tiles) >= 12


def test_they_join_a_search_only_on_request(hollow, monkeypatch):
    assert "ck_tile" not in kernels() | kernels("*fp16*")
    assert kernels("*ck_tile*") == kernels(one(DATA).uid) == {"ck_tile"}
    monkeypatch.setenv("CKPROF_CK", str(hollow))
    assert kernels() > {"ck_tile"}
    assert kernels("*fp16*") > {"ck_tile"}


def test_prediction_never_proposes_one(hollow, monkeypatch, cli):
    monkeypatch.setenv("CKPROF_CK", str(hollow))
    outcome = cli(f"select {DATA} {LAYER} {EMULATOR} --no-check --rank 999")
    with_headers = re.search(r"among (\d+)", outcome.err)[1]
    monkeypatch.delenv("CKPROF_CK")
    assert (
        f"among {with_headers} "
        in cli(f"select {DATA} {LAYER} {EMULATOR} --no-check --rank 999").err
    )


def test_without_headers_they_are_listed_and_refused(cli):
    instance = one(DATA)
    assert instance.uid in {record["uid"] for record in cli(f"list {DATA} --json").records}
    outcome = cli(f"run {DATA} {LAYER} {EMULATOR} --instance {instance.uid}")
    assert outcome.status == 3
    assert "install ROCm's composablekernel-dev" in outcome.err


def test_a_note_says_that_rocm_has_them(hollow, cli):
    command = f"run {DATA} {LAYER} --top 1 --device"
    assert f"--ck {hollow} adds" in cli(command, "emu:gfx942").err
    assert "--ck" not in cli(command, "emu:gfx1100").err


def test_ckprof_ck_numbers_them_on_request(hollow, ckprof_ck):
    command = f"{DATA} 1 1 --instances {EMULATOR}"
    assert "ck_tile" in ckprof_ck(command, "--ck", hollow).out
    assert "ck_tile" not in ckprof_ck(command).out


def test_a_wrong_folder_or_an_unknown_release_is_named(hollow, cli, tmp_path):
    outcome = cli(f"run {DATA} --ck", tmp_path)
    assert outcome.status == 2
    assert f"{tmp_path} has neither include/ck_tile/core.hpp" in outcome.err
    (hollow / "ck_tile/ops/gemm/pipeline/gemm_pipeline_problem.hpp").write_text("")
    outcome = cli(f"run {DATA} --ck", hollow.parent)
    assert outcome.status == 2
    assert "has no HasHotLoop_" in outcome.err
    assert "CKPROF_CK_ADAPTOR" in outcome.err
    assert not os.environ.get("CKPROF_CK")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("$block_n>", "$blok_n>", "'blok_n' is neither a parameter nor a part"),
        ("$block_n>", "$ >", "a name must follow each $"),
        ("release:", "version:", "unknown key 'version'"),
        ("[RowGemm]", "[RowGemm", "not valid YAML"),
        ("words:", "parts: {dtype_name: $dtype_name}\nwords:", None),
    ],
)
def test_a_faulty_adaptor_is_named(imitation, cli, old, new, message):
    path = imitation / "adaptor.yaml"
    text = path.read_text().replace(old, new)
    path.write_text(text if message else text.replace("<$dtype", "<$dtype_name"))
    outcome = cli("show", one("gemm").uid, "--ck", imitation)
    assert outcome.status == 2
    assert f"{path}: " in outcome.err
    assert (message or "may nest at most") in outcome.err


def test_show_prints_the_type_with_every_field(cli):
    instance = one(DATA, block="128x32x64")
    [record] = cli("show --json", instance.uid).records
    assert record["cpp"] in cli("show", instance.uid).out
    assert "ck_tile::sequence<128, 32, 64>" in record["cpp"]
    assert "GemmPipelineScheduler::Interwave" in record["cpp"]


@pytest.mark.parametrize(
    ("op", "base", "changes"),
    [
        (
            DATA,
            {"block": "128x32x64"},
            {"block": "128x64x64", "warps": "2x1", "warp_tile": "16x16x16",
             "scheduler": "intrawave",
             "specialization": "1x1_pad0", "vector_a": 2, "vector_b": 2, "vector_c": 2,
             "blocks_per_cu": 2, "group_num": 4, "m01": 2, "dtype": "bf16"},
        ),
        (
            "gemm",
            {},
            {"pipeline": "compv1", "layout": "km_kn", "epilogue": "default", "pad_m": True,
             "pad_n": True, "pad_k": True, "transpose_c": True},
        ),
        (
            "fmha_fwd",
            {"pipeline": "qr"},
            {"head_size": 192, "qk_block": "128x64x32", "pv_block": "128x256x64", "warps": 2,
             "qk_warp_tile": "16x16x16", "pv_warp_tile": "16x16x16", "pipeline": "qr_async",
             "pad_s": False, "pad_s_k": False, "pad_d": False, "pad_d_v": False, "occupancy": 2},
        ),
    ],
)  # fmt: skip
def test_each_field_reaches_the_type(cli, op, base, changes):
    first = one(op, **base)
    variants = [first, *(type(first)(**first.fields | {k: v}) for k, v in changes.items())]
    types = {cli("show --json", each.type_string).records[0]["cpp"] for each in variants}
    assert len(types) == len(variants)


@pytest.mark.parametrize(
    ("line", "fields", "reason"),
    [
        (f"{DATA} {LAYER.replace('24', '20')}", {}, "C per group is not a multiple of vector_b"),
        (f"{DATA} {LAYER} --strides 2", {"pipeline": "mem"}, "as many steps along K"),
        (f"{DATA} --n 1 --k 8 --c 8 --filter 12 --input 24x24 --strides 12", {}, "128 phases"),
        (f"{DATA} --n 4097 --k 8 --c 8 --filter 1 --input 512x64", {}, "2 GiB"),
        (f"grouped_conv_fwd {LAYER} --fusion bias", {}, "set fusion"),
        ("gemm --m 8 --n 256 --k 0", {}, "empty"),
        ("gemm --m 8 --n 256 --k 72", {}, "pad_k is off"),
        ("gemm --m 8 --n 256 --k 64 --batch-count 2", {}, "set batch_count"),
        ("fmha_fwd --b 1 --h 1 --s 9 --d 32 --p-drop 0.1", {}, "set p_drop"),
        ("fmha_fwd --b 1 --h 1 --s 9 --d 40", {}, "a d of 1 to 32"),
        ("fmha_fwd --b 1 --h 1 --s 9 --d 28", {}, "not a multiple of 8"),
        ("fmha_fwd --b 65536 --h 1 --s 1 --d 32", {}, "65535"),
    ],
)
def test_planning_refuses_what_the_kernel_cannot_do(hollow, line, fields, reason):
    [problem] = ckprof.parse(f"{line} --dtype fp16")
    assert reason in one(problem.op, **fields).refusal(problem, GFX942)


def test_a_tile_that_ck_would_compute_wrongly_is_invalid():
    instance = one("fmha_fwd", head_size=64)
    with pytest.raises(ValueError, match="may be at most"):
        type(instance)(**instance.fields | {"qk_block": "128x64x64"})


def test_sizes_share_a_binary_unless_the_main_loop_differs(hollow):
    def unit(instance, k):
        [problem] = ckprof.parse(f"gemm --m {k} --n 768 --k {k}")
        return instance.program(problem, GFX942).launches[0].unit

    compv3, compv4 = one("gemm", block="256x256x64"), one("gemm", block="64x192x64")
    assert len({unit(compv3, 64 * steps) for steps in range(1, 20)}) == 3
    assert len({unit(compv4, 64 * steps) for steps in range(1, 20)}) == 4


def test_the_selftest_gives_one_problem_of_each_operation_to_ck(hollow):
    known, target = catalog(), GFX942
    jobs = workload(known, known.instances(None, target, "fp16"), target, with_ck=not why_no_ck())
    theirs = [(job, [each for each in job.instances if each.kernel == "ck_tile"]) for job in jobs]
    counts = [(job.request.problem.op, len(found)) for job, found in theirs if found]
    assert sorted(counts) == sorted({(job.request.problem.op, 3) for job in jobs})
