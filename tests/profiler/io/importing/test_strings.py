"""Each form of string becomes the instance that its positions describe."""

import random

import pytest

from tests.profiler.io.importing.support import (
    BWD_DATA,
    LISTS,
    LONG,
    NATIVE,
    SHORT,
    assert_has,
    assert_runs_right,
)

OTHERS = LISTS / "others_bf16.txt"
BWD_DATA_LINES = {
    2: "atom=mfma_16x16x16 block=96x64x32 waves=2x1 a_vector=8 b_vector=4 c_vector=4 a_pack=8 "
    "b_pack=8 a_pad=0 pipeline=prefetch scheduler=intrawave epilogue=shuffle pointwise=false",
    7: "block=96x64x32 waves=2x1 c_vector=2 a_pad=8 b_pad=0 scheduler=interwave",
    8: "atom=mfma_32x32x8 block=64x96x16 waves=1x3 a_vector=2 b_vector=2 c_vector=1 a_pack=4 "
    "b_pack=2 a_pad=0 b_pad=2 pointwise=true",
    11: "atom=mfma_32x32x8 block=64x96x48 waves=2x1 a_vector=4 b_vector=2 c_vector=8 a_pack=4 "
    "merged_groups=2 offset_bits=64 pipeline=double_buffer",
}
OTHER_LINES = (
    "grouped_conv_fwd.implicit_gemm block=96x32x16 waves=2x1 a_vector=4 b_vector=2 c_vector=1",
    "grouped_conv_fwd.implicit_gemm atom=mfma_32x32x8 waves=1x1 c_vector=2 offset_bits=64",
    "grouped_conv_fwd.implicit_gemm layout=NGCHW/GKYXC waves=1x2 merged_groups=4 c_vector=4",
    "grouped_conv_bwd_weight.implicit_gemm atom=mfma_32x32x8 block=96x64x16 waves=1x2 b_vector=2",
    "grouped_conv_bwd_weight.implicit_gemm atom=mfma_16x16x16 a_vector=1 stages=2 merged_groups=2",
    "grouped_conv_bwd_weight.implicit_gemm block=48x32x64 fp32_weights=true merged_groups=3",
    "grouped_conv_bwd_weight.implicit_gemm block=16x96x16 fp32_weights=false merged_groups=4",
    "grouped_conv_bwd_weight.implicit_gemm block=32x96x64 waves=1x2 a_vector=2 pointwise=true",
    "gemm.tiled layout=mk_kn block=96x64x64 waves=3x1 b_vector=4 scheduler=interwave",
    "gemm.tiled layout=mk_nk block=96x32x32 waves=2x1 a_pack=8 b_pack=2 scheduler=interwave",
    "gemm.tiled atom=mfma_32x32x8 block=32x96x16 waves=1x1 a_vector=4 b_vector=1",
    "gemm.tiled block=32x96x16 waves=1x2 a_vector=4 b_vector=2 epilogue=direct",
    "gemm.tiled block=48x32x64 waves=1x1 a_vector=8 epilogue=direct",
    "gemm.tiled layout=km_nk block=96x32x32 waves=2x1 a_vector=2 c_vector=4 reduction=atomic",
    "grouped_gemm.tiled block=32x96x32 waves=2x1 b_vector=2 persistent=false",
    "gemm.stream_k layout=km_kn block=64x96x32 waves=2x2 pipeline=double_buffer epilogue=direct",
)


def test_backward_data(imported):
    records, declarations = imported(BWD_DATA)
    by_line = {record["line"]: record for record in records}
    assert [record["id"] + 1 for record in records] == [2, 3, 4, 7, 8, 11, 12]
    for line in (3, 4):
        assert (by_line[line]["status"], by_line[line]["merged_with"]["line"]) == ("merged", 2)
    for line, expected in BWD_DATA_LINES.items():
        assert_has(declarations[by_line[line]["uid"]].instance, f"dtype=fp16 {expected}")
    assert any("vectors of 6 become 2" in what for what in by_line[8]["lost"])
    assert by_line[4]["lost"] == []
    for found in declarations.values():
        assert_runs_right(found.instance, found.targets[-1].name)


def test_forward_backward_weight_and_gemm(imported):
    records, declarations = imported(OTHERS)
    for record, expected in zip(records, OTHER_LINES, strict=True):
        instance, (name, fields) = declarations[record["uid"]].instance, expected.split(" ", 1)
        assert f"{instance.op}.{instance.kernel}" == name
        assert_has(instance, f"dtype=bf16 {fields}")
        assert not any("has no counterpart" in what for what in record["lost"])
        assert_runs_right(instance, "gfx942")


def test_direct_loads_are_kept_where_the_target_has_them(imported):
    records, declarations = imported(BWD_DATA)
    pipelines = {
        declarations[each["uid"]].instance.pipeline: each["archs"]
        for each in records[-1]["instances"]
    }
    assert pipelines == {"prefetch": ["gfx90a", "gfx942"], "async": ["gfx950"]}
    assert any("through registers" in what for what in records[-1]["lost"])


@pytest.mark.parametrize(
    ("arch", "expected"),
    [
        ("gfx950", "atom=mfma_16x16x32 waves=2x1"),
        ("gfx1100", "atom=wmma_16x16x16_gfx11 waves=2x2"),
        ("gfx1201", "atom=wmma_16x16x16_gfx12 waves=2x2"),
        ("sm_90a", "atom=mma_16x8x16 waves=2x2"),
    ],
)
def test_another_target_keeps_the_tile_and_the_threads(imported, saved, arch, expected):
    _, declarations = imported(saved(SHORT), "--arch", arch)
    [found] = declarations.values()
    assert_has(found.instance, f"block=96x64x32 {expected}")
    assert (found.instance.main_loop.threads, [target.name for target in found.targets]) == (
        128,
        [arch],
    )
    assert_runs_right(found.instance, arch)


def test_fp8_takes_the_flavour_of_each_target(imported, saved):
    [record], declarations = imported(saved(OTHERS.read_text().splitlines()[8], name="fp8.txt"))
    types = {
        declarations[one["uid"]].instance.dtype.name: one["archs"] for one in record["instances"]
    }
    assert types == {"fp8_fnuz": ["gfx942"], "fp8": ["gfx950"]}
    assert any(what.startswith("not for gfx90a") for what in record["lost"])


def test_op_tells_stream_k_from_the_kernel_that_prints_the_same_string(imported):
    records, declarations = imported(OTHERS, "--op", "gemm_universal_streamk")
    assert declarations[records[8]["uid"]].instance.kernel == "stream_k"
    assert (records[0]["status"], records[0]["uid"]) == ("skipped", None)


@pytest.mark.parametrize(
    ("line", "status", "reason"),
    [
        (f"# {SHORT}", "skipped", "commented out"),
        (f"{SHORT} ; slow", "skipped", "CK skips a line with # or ;"),
        ("DeviceGroupedConvFwdDlMultipleD<256, 128>", "no_counterpart", "does not know"),
        ("16,16,3,1,1,1,1,4,1,4,8,8", "no_counterpart", "depthwise"),
        (NATIVE.replace("PassThrough", "Bilinear"), "no_counterpart", "'Bilinear'"),
        (NATIVE.replace("fp32", "fp16"), "no_counterpart", "accumulator"),
        (SHORT.replace("64, 32, 8", "64, 1024, 8"), "no_counterpart", "KiB of shared memory"),
        (SHORT.replace(", 1>", ">"), "invalid", "has 15 parameters, not 14"),
        (LONG.replace(",1>", ">"), "invalid", "has 51 parameters, not 50"),
        (SHORT[:-1], "invalid", "not closed"),
        (SHORT.replace("<128", "<64"), "invalid", "do not cover a tile of 96x64"),
        (SHORT.replace("96", "0"), "invalid", "tile_m is '0'"),
        (SHORT.replace("96", "-96"), "invalid", "tile_m is '-96'"),
        (SHORT.replace("Default", "Defualt"), "invalid", "did you mean Default"),
        (f"{SHORT} {SHORT}", "invalid", "more than one string"),
        ("Instances for my model", "invalid", "expected one of CK's instance strings"),
    ],
)
def test_a_line_that_gives_no_instance_says_why(imported, saved, line, status, reason):
    records, declarations = imported(saved(line, SHORT), status=2 if status == "invalid" else 0)
    assert [record["status"] for record in records] == [status, "imported"]
    assert reason in records[0]["reason"]
    assert len(declarations) == 1


def test_damaged_lines_never_crash_or_vanish(cli, saved):
    rng = random.Random(0)
    whole = [*BWD_DATA.read_text().splitlines()[1:4], *OTHERS.read_text().splitlines()[:8]]
    words = (
        "0",
        "1",
        "3",
        "16",
        "9999",
        "99999",
        "true",
        "fp32",
        "v4",
        "Seq(1)",
        "",
        "x",
        "<",
        "é",
    )
    lines = []
    for _ in range(400):
        parts = rng.choice(whole).split(",")
        parts[rng.randrange(1, len(parts))] = rng.choice(words)
        lines.append(",".join(parts))
    records = cli("import --json", saved(*lines)).records
    assert [record["line"] for record in records] == list(range(1, 401))
    assert all(bool(record["uid"]) != bool(record["reason"]) for record in records)
    assert {"imported", "invalid", "no_counterpart"} <= {record["status"] for record in records}
