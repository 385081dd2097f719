"""Families that name the capabilities that they need."""

import pytest

import ckprof
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog.families import FamilyReader
from ckprof.registry.catalog.files import SHIPPED, family_files, shipped_reader
from ckprof.registry.hardware.targets import TARGETS
from tests.registry.catalog.families import OP, family

CDNA = {"gfx90a", "gfx942", "gfx950"}
RDNA = {"gfx1100", "gfx1102", "gfx1151", "gfx1201"}
NVIDIA = {"sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"}


def anywhere(header):
    """A family of one instance that fits every target."""
    return f"op: pool_fwd\nkernel: direct\n{header}\nfixed: {{dtype: fp32, threads: 64, vector: 1}}"


def needing(needs):
    return family().replace("targets: [gfx942]", f"needs: {needs}")


@pytest.mark.parametrize(
    ("header", "archs"),
    [
        ("needs: {}", CDNA | RDNA | NVIDIA),
        ("needs: {vendor: amd}", CDNA | RDNA),
        ("needs: {vendor: amd, wave_size: 32}", RDNA),
        ("needs: {atom: wgmma_64xNx16}", {"sm_90a"}),
        ("needs: {vendor: nvidia, without_atom: mma_16x8x32_f8}", {"sm_80", "sm_86"}),
        ("needs: {simd_registers: 1536}", RDNA - {"gfx1102"}),
        ("needs: {fp8: fp8_fnuz}", {"gfx942"}),
        ("needs: {shared_kib: 160}", {"sm_80", "sm_90a", "sm_100", "gfx950"}),
        ("needs: {vendor: nvidia, not_on: [sm_90]}", NVIDIA - {"sm_90a"}),
        ("needs: {wave_size: 64}\ntargets: [sm_89]", CDNA | {"sm_89"}),
    ],
)
def test_needs_choose_the_targets(write, header, archs):
    known = catalog([write(anywhere(header))])
    [mine] = set(known.instances("pool_fwd")) - set(ckprof.instances("pool_fwd"))
    assert set(known.archs(mine)) & (CDNA | RDNA | NVIDIA) == archs


def test_an_instance_is_offered_only_where_it_fits(write):
    known = catalog([write(needing("{vendor: amd}"))])
    added = {
        name for name in CDNA | RDNA if known.instances(OP, name) != ckprof.instances(OP, name)
    }
    assert added == CDNA


@pytest.mark.parametrize(
    ("needs", "message"),
    [
        ("{vendor: nvidia}", r"line 6, row 1 \(merged_groups=3\): fits no target .*sm_80"),
        ("{vendor: nvidia, wave_size: 64}", "line 3: no target meets these needs"),
        ("{vendor: intel}", "line 3: needs holds 'intel'"),
        ("{waves: 64}", "line 3: unknown key 'needs.waves'"),
        ("{atom: mfma}", "line 3: .*unknown matrix instruction 'mfma'"),
        ("mfma_16x16x16", "line 3: needs is 'mfma_16x16x16'"),
    ],
)
def test_an_error_gives_the_line_and_the_rule(write, needs, message):
    with pytest.raises(ckprof.InputError, match=rf"mine\.yaml, {message}"):
        FamilyReader().check(write(needing(needs)))


def test_a_family_must_say_where_it_runs(write):
    with pytest.raises(ckprof.InputError, match="line 1: missing needs or targets"):
        FamilyReader().check(write(anywhere("")))


@pytest.mark.parametrize("like", ["gfx942", "gfx1201", "sm_86"])
def test_a_new_target_gets_the_shipped_instances_of_its_twin(monkeypatch, like):
    twin = TARGETS[like].model_copy(update={"name": "new", "base": None})
    monkeypatch.setitem(TARGETS, "new", twin)
    files = family_files(SHIPPED / OP) + family_files(SHIPPED / "gemm")
    declared = [found for file in files for found in shipped_reader().read(file)]
    offered = [found.suits(twin) for found in declared]
    assert offered == [found.suits(TARGETS[like]) for found in declared]
    assert sum(offered) > 100
