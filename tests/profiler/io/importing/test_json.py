"""tile_engine's sweeps, and the dispatcher's lists of instances."""

import json

import pytest

from tests.profiler.io.importing.support import LISTS, assert_has, assert_runs_right

SWEEP = LISTS / "gemm_sweep.json"


@pytest.fixture
def edited(saved):
    def edit(section, name="gemm.json", **axes):
        document = json.loads(SWEEP.read_text())
        document[section] = {**document.get(section, {}), **axes}
        return saved(json.dumps(document), name=name)

    return edit


def test_a_sweep_keeps_the_points_that_tile_engine_builds(imported):
    records, declarations = imported(SWEEP, "--arch", "gfx942")
    # Only 2x2 waves of 32x32x16 are allowed, and a tile of 32 rows cannot hold those. compv4 has
    # no interwave scheduler, and half of the LDS, which 128x64x128 exceeds.
    expected = {
        (f"{m}x64x{k}", pipeline, scheduler, epilogue)
        for m in (64, 128)
        for k in (32, 128)
        for pipeline, scheduler in [
            ("prefetch", "intrawave"),
            ("prefetch", "interwave"),
            *[("double_buffer", "intrawave")] * ((m, k) != (128, 128)),
        ]
        for epilogue in ("shuffle", "direct")
    }
    instances = [found.instance for found in declarations.values()]
    assert {(str(i.block), i.pipeline, i.scheduler, i.epilogue) for i in instances} == expected
    assert len(instances) == len(expected)
    assert_has(instances[0], "dtype=fp16 layout=mk_nk atom=mfma_32x32x8 waves=2x2 a_pack=8")
    assert sum(record["count"] for record in records) == 3 * 2 * 2 * 2 * 2 * 2 * 2
    assert all(record["reason"] for record in records if not record["uid"])
    assert_runs_right(instances[-1], "gfx942")


def test_a_point_goes_only_to_the_targets_that_it_fits(imported):
    _, declarations = imported(SWEEP)
    largest = [f for f in declarations.values() if str(f.instance.block) == "128x64x128"]
    archs = {f.instance.pipeline: [target.name for target in f.targets] for f in largest}
    assert archs == {"prefetch": ["gfx90a", "gfx942", "gfx950"], "double_buffer": ["gfx950"]}


def test_types_and_layouts_come_from_the_file_then_its_name_then_are_assumed(cli, imported, edited):
    def kinds(path, *options):
        _, declarations = imported(path, *options)
        return {(f.instance.dtype.name, f.instance.layout) for f in declarations.values()}

    problem = {"layout_a": ["r", "c"], "layout_b": ["r"], "layout_c": ["r"], "datatype_a": ["bf16"]}
    stated = edited("problem", "gemm_fp16.json", **problem)
    assert kinds(stated) == {("bf16", "mk_kn"), ("bf16", "km_kn")}
    assert "its name says fp16, but its contents say bf16" in cli("import", stated).err
    assert kinds(stated, "--dtype", "fp16", "--layout", "ccr") == {("fp16", "km_nk")}
    assert kinds(edited("problem", "gemm_bf16_km_kn.json")) == {("bf16", "km_kn")}
    assert "names no data type, that is fp16" in cli("import", SWEEP).err


@pytest.mark.parametrize(
    ("name", "kernel"),
    [("grouped_gemm.json", "grouped_gemm.tiled"), ("gemm_streamk.json", "gemm.stream_k")],
)
def test_the_name_gives_the_operation(imported, edited, name, kernel):
    _, declarations = imported(edited("problem", name))
    assert {found.instance.type_string.split("<")[0] for found in declarations.values()} == {kernel}


def test_a_key_without_a_counterpart_is_reported_and_its_points_merge(imported, edited):
    records, declarations = imported(edited("trait_config", swizzle={"values": [1, 2]}))
    merged = [record for record in records if record["status"] == "merged"]
    assert len(merged) == len(declarations)
    assert all("swizzle=2 has no counterpart" in record["lost"] for record in merged)


def test_a_list_of_instances(imported):
    (first, second), declarations = imported(LISTS / "instances.json")
    assert (first["id"], first["lost"], second["id"]) == (7, [], 9)
    assert_has(
        declarations[first["uid"]].instance,
        "dtype=bf16 block=96x64x32 waves=3x1 atom=mfma_32x32x8 a_pack=8 a_vector=4 b_vector=2 "
        "c_vector=8 pipeline=double_buffer pointwise=true",
    )
    assert_has(declarations[second["uid"]].instance, "scheduler=interwave epilogue=direct")
    assert {"2 waves along K become one", "unroll=3 has no counterpart"} < set(second["lost"])
    for found in declarations.values():
        assert_runs_right(found.instance, "gfx90a")


WIDE = {"min": 16, "max": 9999}


@pytest.mark.parametrize(
    ("section", "axes", "message"),
    [
        ("tile_config", {"tile_m": WIDE, "tile_n": WIDE}, "the limit is 200000"),
        ("trait_config", {"a": WIDE, "b": WIDE}, "the limit is 20000"),
        ("tile_config", {"tile_m": {"min": 1, "max": 10**12}}, "tile_m: max is"),
        ("tile_config", {"tile_m": {"min": 64, "max": 128, "step": 0}}, "tile_m: step is '0'"),
        ("tile_config", {"tile_m": {"min": 128, "max": 64}}, "tile_m has no values"),
        ("tile_config", {"tile_m": {"max": 64}}, "tile_m: missing min"),
        ("tile_config", {"tile_m": {"valeus": [64]}}, "did you mean values"),
        ("tile_config", {"tile_m": {"values": [64.5]}}, "tile_m must be a whole number"),
        ("tile_config", {"tile_m": {"values": [True]}}, "tile_m is 'true'"),
        ("trait_config", {"pipeline": {"values": ["compv33"]}}, "did you mean compv3"),
        ("trait_config", {"tile_m": {"values": [64]}}, "'tile_m' is given in two places"),
    ],
)
def test_a_bad_sweep_is_refused(cli, edited, family, section, axes, message):
    outcome = cli("import --out", family, edited(section, **axes))
    assert (outcome.status, family.exists()) == (2, False)
    assert message in outcome.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"tile_config": {},\n}', "line 2: not valid JSON"),
        ('{"instances": [], "instances": []}', "'instances' is given twice"),
        ('{"instances": [3]}', "a list of objects"),
        ('{"instances": []}', "holds none"),
        ('{"tile_config": {"tile_m": [64]}}', "tile_config is missing tile_n"),
        ("[" * 100_000, "nested too deeply"),
        ("[1]", "expected tile_config"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_json_is_refused(cli, saved, text, message):
    outcome = cli("import", saved(text, name="gemm.json"))
    assert outcome.status == 2
    assert message in outcome.err
