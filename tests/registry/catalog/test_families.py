from pathlib import Path

import pytest

import ckprof
from ckprof.registry.catalog import catalog, shipped
from ckprof.registry.catalog.declarations import distinct, misfit
from ckprof.registry.catalog.families import FamilyReader
from ckprof.registry.catalog.files import SHIPPED, family_files, shipped_reader
from ckprof.registry.hardware.targets import TARGETS
from tests.registry.catalog.families import OP, base_instance, family


def read_families(path):
    return FamilyReader().check(path)


def uids(path):
    return [found.uid for found in read_families(path)]


def test_every_shipped_instance_fits_its_targets():
    checked = [found for path in family_files(SHIPPED) for found in shipped_reader().check(path)]
    assert len(list(distinct(checked))) == len(shipped()) > 0


def test_families_of_the_first_release_mean_what_they_meant():
    """Never edit these files. That release wrote offered.txt from them."""
    folder = Path(__file__).with_name("released")
    found = [each for path in family_files(folder) for each in read_families(path)]
    lines = [line.split() for line in (folder / "offered.txt").read_text().splitlines()]
    known = {word for line in lines for word in line} & TARGETS.keys()
    assert lines == [
        [each.uid, *["retired"] * each.retired]
        + [name for name, target in TARGETS.items() if name in known and each.suits(target)]
        for each in found
    ]


def test_rows_are_crossed_with_the_sweep(write):
    rest = "sweep: {dtype: [fp16, bf16]}\nrows:\n  - {merged_groups: 3}\n  - merged_groups: 5"
    found = read_families(write(family(rest, without=["dtype"])))
    assert [(f.instance.merged_groups, f.instance.dtype.name, f.place.line) for f in found] == [
        (3, "fp16", 7),
        (3, "bf16", 7),
        (5, "fp16", 8),
        (5, "bf16", 8),
    ]


def test_documents_aliases_and_merges(write):
    first = family("rows:\n  - &row {merged_groups: 3}\n  - {dtype: bf16, <<: *row}")
    found = read_families(write(f"---\n{first}---\n{family('rows: [{merged_groups: 010}]')}---\n"))
    assert [(f.instance.merged_groups, f.instance.dtype.name) for f in found] == [
        (3, "fp16"),
        (3, "bf16"),
        (10, "fp16"),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_files_as_windows_saves_them(write, encoding):
    saved = ("# 12 \N{MICRO SIGN}s\n" + family()).replace("\n", "\r\n").encode(encoding)
    assert uids(write(saved, "saved.yaml")) == uids(write(family()))


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("rows:\n  - {merged_groups: 0}", r"line 6, row 1 \(merged_groups=0\): merged_groups is 0"),
        ("rows:\n  - {}\n  - {block: 64x64}", r"line 7, row 2 \(block=64x64\): block: expected Mx"),
        ("rows:\n  - {merged_grups: 3}", "line 6: unknown .* did you mean merged_groups"),
        ("rows:\n  - {stages: [1, 2]}", "line 6: stages takes one value"),
        (
            "rows:\n  - {bake: layer,\n     bake: filter}",
            "line 7: 'bake' is already given on line 6",
        ),
        ("rows: []", "line 5: rows must have at least 1"),
        ("rows: [3]", "line 5: rows holds 3"),
        ("row: []", "line 5: unknown key 'row'; did you mean rows"),
        ("sweep: {stages: 2}", "line 4: stages is also swept"),
        ("retired: [0123456789012345]", "line 5: retired lists '0123456789012345'"),
        ("rows:\n  - {bake: layer", "line 7: not valid YAML"),
        ("rows: !!python/object:dict {}", "line 5: only plain data is read"),
        ("rows: &loop [*loop]", "line 5: no anchor 'loop'"),
        ("rows: " + "[" * 50, "line 5: nested more than"),
        ("rows:\n\t- {}", "line 6: YAML is indented with spaces"),
        ("rows: [{bake: all}, {bake: all}]", r"row 1 \(bake=all\) and 1 more: bake is 'all'"),
        ("---\n- op", "line 6: expected a family"),
        ("\0", "control characters"),
    ],
    ids=lambda text: text[:30].encode("unicode_escape").decode(),
)
def test_an_error_gives_file_line_and_rule(write, rest, message):
    with pytest.raises(ckprof.InputError, match=rf"mine\.yaml.*{message}"):
        read_families(write(family(rest)))


def test_a_sweep_takes_lists(write):
    with pytest.raises(ckprof.InputError, match="line 5: sweep needs a list"):
        read_families(write(family("sweep: {bake: layer}", without=["bake"])))


def test_every_listed_target_must_fit(write):
    with pytest.raises(ckprof.InputError, match=r"line 6, row 1 .*gfx1100"):
        read_families(write(family(targets="gfx942, gfx1100")))
    with pytest.raises(ckprof.InputError, match=r"line 3: .*unknown target 'gfx9'"):
        read_families(write(family(targets="gfx9")))


def test_limits(write):
    aliases = "".join(f"k{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    with pytest.raises(ckprof.InputError, match="counting those of aliases"):
        read_families(write("k0: &a0 [x]\n" + aliases))
    axes = ("merged_groups", "a_pad", "b_pad", "stages")
    sweep = ", ".join(f"{name}: {list(range(100))}" for name in axes)
    with pytest.raises(ckprof.InputError, match="100000000 instances"):
        read_families(write(family(f"sweep: {{{sweep}}}", without=axes)))
    with pytest.raises(ckprof.InputError, match="limit of 4 MiB"):
        read_families(write("#" * 2**23))
    with pytest.raises(ckprof.InputError, match="declares no instance"):
        read_families(write("# Nothing yet.\n"))


def test_two_declarations_with_one_uid_name_both_places(write):
    with pytest.raises(ckprof.InputError, match=r"(?s)a\.yaml, line 6.*b\.yaml, line 7"):
        catalog([write(family(), "a.yaml"), write("\n" + family(targets="gfx90a"), "b.yaml")])


def test_a_declaration_equal_to_a_shipped_one_is_that_instance(write):
    known = catalog([write(family(""))])
    assert known.instances() == ckprof.instances()
    assert [base_instance().uid in note for note in known.notes] == [True]


def test_the_variable_adds_families_and_a_file_counts_once(write, monkeypatch):
    before, path = ckprof.instances(OP, "gfx942"), write(family())
    monkeypatch.setenv("CKPROF_INSTANCES", str(path.parent))
    [mine] = set(ckprof.instances(OP, "gfx942")) - set(before)
    assert catalog([path, SHIPPED]).archs(mine) == ("gfx942",)
    assert ckprof.lookup(mine.uid[:10].upper()) == mine


def test_a_retired_instance_keeps_its_name_and_is_not_offered(write):
    rows = "rows: [{merged_groups: 3}, {merged_groups: 5}]"
    old, kept = uids(write(family(rows)))
    for retired, offered in ((f"[{old}]", {kept}), ("true", set())):
        known = catalog([write(family(f"{rows}\nretired: {retired}"))])
        assert {each.uid for each in known.instances()} & {old, kept} == offered
        assert known.lookup(old).merged_groups == 3


def test_a_newer_target_gets_those_of_its_base_that_fit():
    older, newer = set(ckprof.instances(arch="sm_80")), set(ckprof.instances(arch="sm_86"))
    assert older & newer == {each for each in older if not misfit(each, TARGETS["sm_86"])} != set()


def test_a_prefix_must_be_unique():
    with pytest.raises(ckprof.InputError, match="UIDs start with 'a'"):
        ckprof.lookup("a")
    with pytest.raises(ckprof.InputError, match="is no UID"):
        ckprof.lookup("")


@pytest.mark.parametrize(
    ("targets", "archs"),
    [
        ("sm_80", {"sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120"}),
        ("sm_80, sm_89", {"sm_80", "sm_89"}),
    ],
)
def test_naming_a_newer_target_makes_the_list_exact(tmp_path, targets, archs):
    path = tmp_path / "mine.yaml"
    path.write_text(
        f"op: grouped_conv_bwd_data\nkernel: depthwise\ntargets: [{targets}]\n"
        "fixed: {dtype: fp16, pipeline: prefetch, stages: 1, waves: 3, slab_channels: 24,\n"
        "  tile_cells: 33, thread_channels: 1, patch: 1x3}\n"
    )
    known = catalog([path])
    [mine] = set(known.instances("grouped_conv_bwd_data")) - set(catalog().instances())
    assert set(known.archs(mine)) == archs
