"""`ckprof import --as ck_tile`."""

import json

import ckprof
from ckprof.profiler.cli import app
from ckprof.registry.catalog import catalog

_DATA = "DeviceGroupedConvBwdDataMultipleD_Xdl_CShuffle_v1"


def imported(capsys, path, text, *options):
    path.write_text(text)
    app.invoke(["import", "--as", "ck_tile", "--json", str(path), *map(str, options)])
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def fields_of(record):
    return ckprof.lookup(record["instances"][0]["type_string"]).fields


def test_a_conf_file_becomes_a_family(capsys, tmp_path):
    lines = (
        f"{_DATA}<128, 128, 32, 32, 8, 8, Default, 32, 32, 2, 1, 4, 2, 1, 1>\n"
        f"{_DATA}<256, 64, 64, 16, 4, 4, Filter1x1Stride1Pad0, 16, 16, 2, 2, 8, 8, 1, 1>\n"
    )
    out = tmp_path / "mine.yaml"
    general, pointwise = imported(capsys, tmp_path / "nhwgc_bf16.conf", lines, "--out", out)
    assert fields_of(general).items() >= {
        "dtype": "bf16", "block": "128x32x32", "warps": "2x1", "warp_tile": "32x32x16",
        "pipeline": "compv1", "vector_a": 4, "vector_b": 2, "vector_c": 2,
    }.items()  # fmt: skip
    assert fields_of(pointwise)["specialization"] == "1x1_stride1_pad0"
    assert fields_of(pointwise)["warp_tile"] == "16x16x16"
    assert catalog([out]).lookup(general["uid"]).kernel == "ck_tile"


def test_tile_engine_s_traits_are_kept(capsys, tmp_path):
    sizes = dict(tile_m=64, tile_n=192, tile_k=64, warp_m=2, warp_n=2, warp_k=1)  # noqa: C408
    sweep = {
        "tile_config": {**sizes, "warp_tile_m": 32, "warp_tile_n": 32, "warp_tile_k": 8},
        "trait_config": {"pipeline": "mem", "scheduler": "interwave", "epilogue": "default"}
        | {"pad_k": [False, True], "persistent": True},
        "k_block_per_cu": 2,
    }
    plain, padded = imported(capsys, tmp_path / "gemm.json", json.dumps(sweep))
    assert fields_of(padded) == fields_of(plain) | {"pad_k": True}
    assert fields_of(plain).items() >= {
        "block": "64x192x64", "warp_tile": "32x32x8", "pipeline": "mem", "scheduler": "interwave",
        "epilogue": "default", "pad_k": False, "blocks_per_cu": 2,
    }.items()  # fmt: skip
    assert any("persistent" in loss for loss in plain["lost"])


def test_other_types_and_layouts_have_no_counterpart(capsys, tmp_path):
    line = f"{_DATA}<128, 128, 32, 32, 8, 8, Default, 32, 32, 2, 1, 4, 2, 1, 1>"
    for name, word in (("nhwgc_fp32.conf", "fp16 or bf16"), ("ngchw_fp16.conf", "NHWGC")):
        [record] = imported(capsys, tmp_path / name, line)
        assert record["status"] == "no_counterpart"
        assert word in record["reason"]
