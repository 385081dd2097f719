"""Lists of rows that families share."""

import pytest

import ckprof
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog.families import FamilyReader
from tests.registry.catalog.families import OP, family

LISTS = "row_lists:\n  odd:\n    - {merged_groups: 3}\n    - {merged_groups: 5}\n"


def added(*paths):
    ours = set(ckprof.instances(OP))
    return [each.merged_groups for each in catalog(paths).instances(OP) if each not in ours]


def test_a_name_stands_for_its_rows_among_other_rows(write):
    assert added(write(family("rows: [{merged_groups: 7}, odd]") + "---\n" + LISTS)) == [7, 3, 5]


def test_files_that_are_given_together_share_their_lists(write):
    mine, lists = write(family("rows: [odd]")), write(LISTS, "lists.yaml")
    assert added(mine, lists) == added(mine.parent) == [3, 5]
    write(LISTS.replace("5", "7"), "lists.yaml")
    assert added(mine, lists) == [3, 7]


@pytest.mark.parametrize("name", ["odd", "lists.yaml", "./lists.yaml", "hopper_dense"])
def test_a_family_reaches_no_file_that_was_not_given(write, name):
    write(LISTS, "lists.yaml")
    with pytest.raises(ckprof.InputError, match=rf"mine\.yaml, line 5: no row list '{name}'"):
        added(write(family(f"rows: [{name}]")))


def test_a_file_s_own_list_comes_first_and_two_others_are_ambiguous(write):
    others = write(LISTS, "a.yaml"), write(LISTS, "b.yaml")
    own = LISTS.replace("5", "9") + "---\n"
    assert added(write(own + family("rows: [odd]")), *others) == [3, 9]
    with pytest.raises(ckprof.InputError, match=r"line 5: .*a\.yaml, line 2 and .*b\.yaml, line 2"):
        added(write(family("rows: [odd]")), *others)


@pytest.mark.parametrize(
    ("row", "rule"),
    [
        ("{merged_groups: 0}", r" \(merged_groups=0\): merged_groups is 0"),
        ("{merged_grups: 5}", ": unknown .* did you mean merged_groups"),
    ],
)
def test_an_error_names_the_family_and_the_shared_row(write, row, rule):
    lists = write(LISTS.replace("{merged_groups: 5}", row), "lists.yaml")
    where = r"mine\.yaml, line 6, row 2 of 'odd' at .*lists\.yaml, line 4"
    with pytest.raises(ckprof.InputError, match=where + rule):
        added(write(family("rows:\n  - odd")), lists)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LISTS + "---\n" + LISTS, "line 7: the row list 'odd' is already defined on line 2"),
        (LISTS + "op: gemm\n", "line 1: row_lists needs a document of its own"),
        (LISTS + "  more: [odd]\n", "line 1: row_lists holds 'odd'"),
        ("row_lists: {odd: []}", "line 1: row_lists must have at least 1"),
        ("row_lists: [{}]", "line 1: row_lists must be a valid dictionary"),
        (
            LISTS + "---\n" + family("rows: [od]"),
            "line 10: unknown row list 'od'; did you mean odd",
        ),
    ],
    ids=["twice", "mixed", "nested", "empty", "unnamed", "misspelt"],
)
def test_lists_of_the_wrong_form(write, text, message):
    with pytest.raises(ckprof.InputError, match=rf"mine\.yaml, {message}"):
        FamilyReader().check(write(text))


def test_a_shared_row_counts_towards_the_limit_each_time_that_it_is_used(write):
    lists = write(f"row_lists: {{many: [{'{}, ' * 10_000}]}}", "lists.yaml")
    with pytest.raises(ckprof.InputError, match="family of 100000000 instances"):
        added(write(family(f"rows: [{'many, ' * 10_000}]")), lists)
