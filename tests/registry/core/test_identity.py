import hashlib
import os
import subprocess
import sys
from collections import defaultdict
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ckprof
from ckprof.registry.catalog import shipped
from ckprof.registry.catalog.operations import operations
from ckprof.registry.catalog.type_strings import parse_type_string
from ckprof.registry.model import AddedLater
from tests.regenerate import pinned
from tests.registry.catalog.families import base_instance

MODELS = [model for operation in operations() for model in operation.kernels]
INSTANCES = [found.instance for found in shipped()]
VALUES = defaultdict(set)
for each in INSTANCES:
    for field, held in each.fields.items():
        VALUES[type(each), field].add(held)


def test_the_uid_is_the_start_of_the_sha256_of_the_type_string():
    for instance in INSTANCES:
        assert instance.uid == hashlib.sha256(instance.type_string.encode()).digest()[:8].hex()


@pytest.mark.parametrize("model", MODELS)
def test_changing_any_one_field_changes_the_uid(model):
    for instance in [each for each in INSTANCES if type(each) is model][::7]:
        uids = {instance.uid}
        for name, value in instance:
            other = (not value) if isinstance(value, bool) else f"{value}1"
            if isinstance(other, str) and isinstance(value, int):
                other = int(other)
            uids.add(instance.model_copy(update={name: other}).uid)
        assert len(uids) == 1 + len(model.model_fields)


def test_every_shipped_type_string_parses_back():
    for instance in INSTANCES:
        assert parse_type_string(instance.type_string) == instance


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.data())
def test_undeclared_instances_parse_back_and_differ_exactly_when_their_uids_do(data):
    start = data.draw(st.sampled_from(INSTANCES))
    name = data.draw(st.sampled_from(list(start.fields)))
    value = data.draw(st.sampled_from(sorted(VALUES[type(start), name])))
    try:
        changed = type(start)(**{**start.fields, name: value})
    except ValueError:
        return
    assert ckprof.lookup(changed.type_string) == changed
    assert (changed.uid == start.uid) == (value == start.fields[name])


def test_spaces_and_the_order_of_fields_do_not_matter():
    instance = base_instance()
    head, body = instance.type_string.removesuffix(">").split("<")
    pairs = ",\n  ".join(reversed(body.replace("=", " = ").split(",")))
    assert parse_type_string(f" {head} < {pairs} > ") == instance


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (">", "", "not of the form"),
        ("implicit_gemm", "implicit", "did you mean implicit_gemm"),
        ("<", "<dtype=bf16,", "'dtype' twice"),
        ("<", "<fast,", "expected field=value"),
        ("waves=", "wavs=", "did you mean waves"),
        ("dtype=fp16,", "", "missing dtype"),
        ("merged_groups=1", "merged_groups=true", "must be a valid integer"),
    ],
)
def test_a_bad_type_string_says_what_is_wrong(old, new, message):
    with pytest.raises(ckprof.InputError, match=message):
        parse_type_string(base_instance().type_string.replace(old, new))


def test_uids_are_equal_in_another_process():
    script = "import ckprof; print(*(each.uid for each in ckprof.instances()))"
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == [instance.uid for instance in ckprof.instances()]


def test_pinned_uids_still_name_their_instances():
    pins = pinned()
    assert pins
    for uid, type_string in pins.items():
        assert parse_type_string(type_string).uid == uid
    assert pins.keys() <= {found.uid for found in shipped()}


def test_a_field_added_later_is_written_only_when_it_differs_from_its_default():
    old = base_instance()

    class Newer(type(old)):
        identity = (*old.identity, "cluster")
        cluster: Annotated[int, AddedLater] = 1

    assert Newer(**old.fields).uid == old.uid
    assert Newer(**old.fields, cluster=2).type_string == old.type_string[:-1] + ",cluster=2>"


@pytest.mark.parametrize("model", MODELS)
def test_a_model_is_a_flat_record_whose_identity_lists_each_field_once(model):
    assert sorted(model.identity) == sorted(model.model_fields)
    assert sum(base.__module__.startswith("ckprof.") for base in model.__mro__) <= 4


def test_show_can_explain_every_field():
    for operation in operations():
        for model in operation.kernels:
            assert model.__doc__
            assert [name for name, it in model.model_fields.items() if not it.description] == []
