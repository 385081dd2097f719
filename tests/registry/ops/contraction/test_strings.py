"""CK's strings for its contraction kernel, and the identities that they get here."""

import pytest

from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.catalog import catalog
from tests.registry.ops.contraction.support import assert_agrees, shape_for

NAME = "DeviceContractionMultipleD_Xdl_CShuffle"
ELEVEN = f"{NAME}<6, 6, 6, 256, 128, 128, 16, 4, 4, 2, 1>"
THIRTEEN = f"{NAME}<6, 6, 6, 256, 128, 128, 16, 32, 32, 4, 4, 2, 1>"
VARIANTS = [
    THIRTEEN.replace(">", f", {transfers}>")
    for transfers in ("4, 4, 0, 0", "1, 1, 0, 0", "4, 1, 0, 0", "4, 4, 1, 0", "4, 4, 1, 1")
]


def test_variants_that_collide_at_13_parameters_keep_their_own_uids(cli, imported, saved, family):
    path = saved(*VARIANTS, name="fp32.conf")
    records, declarations = imported(path, "--arch", "gfx942")
    uids = [record["uid"] for record in records]
    assert len(set(uids)) == len(declarations) == len(VARIANTS)

    report = cli("check", path, columns=400)
    assert f"CK prints one name for them, {THIRTEEN.replace(' ', '')}" in report.out + report.err

    def shown(text):
        return {one["uid"] for one in cli("show --json --instances", family, text).records}

    assert shown(THIRTEEN) >= set(uids) <= shown(ELEVEN)
    assert [shown(text) & set(uids) for text in VARIANTS] == [{uid} for uid in uids]

    instance = declarations[uids[-1]].instance
    assert_agrees(shape_for(instance), instance, describe("emu:gfx942"))


@pytest.mark.parametrize("dtype", ["f64", "cfp32", "bf16"])
def test_the_vector_axes_give_the_layout(imported, saved, dtype):
    lines = [ELEVEN.replace("2, 1>", f"{axes}>") for axes in ("2, 2", "2, 1", "1, 2", "1, 1")]
    records, declarations = imported(saved(*lines, name=f"{dtype}.conf"), "--arch", "gfx942")
    layouts = [declarations[record["uid"]].instance.layout for record in records]
    assert layouts == ["kk", "kn", "mk", "mn"]


def test_another_length_is_refused(cli):
    outcome = cli("show", THIRTEEN.replace(">", ", 1>"), columns=400)
    assert outcome.status == 2
    assert "11 or 13 or 17 parameters, not 14" in outcome.err


def test_the_four_layouts_are_distinct_instances():
    found = catalog().instances("contraction", "gfx942", "cfp64")
    assert len({one.uid for one in found if one.offset_bits == 64}) == 4
    assert {one.layout for one in found if one.offset_bits == 64} == {"kk", "kn", "mk", "mn"}
