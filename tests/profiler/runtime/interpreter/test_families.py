"""Our own kernels as machine code, judged by the profiler's check."""

from collections import defaultdict
from contextlib import suppress
from random import Random

import pytest

from ckprof.profiler.measure.options import Options
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.profiler.select.profiling import Profiler, checked_problem
from ckprof.registry.catalog import shipped
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.errors import UnsupportedError
from tests.judging import sample

DEVICE = describe("emu:gfx942:isa")
OPTIONS = Options(split_k=1, shrink=True, resources=False)


def families():
    """The instances for gfx942, by their file and the values that their family fixes."""
    found = defaultdict(list)
    for each in shipped():
        is_ours = each.model.kernel != "ck_tile"
        if (
            is_ours
            and not each.retired
            and DEVICE.target in (*each.targets, *each.optional_targets)
        ):
            fixed = [item for item in each.values.items() if item[0] not in each.place.values]
            found[each.place.path, each.model, *fixed].append(each)
    return list(found.values())


def supported_problem(instance):
    operation = operation_named(instance.op)
    for problem in map(instance.in_own_kind, (operation.example, *operation.samples)):
        with suppress(UnsupportedError):
            instance.program(problem, DEVICE.target)
            instance.program(checked_problem(problem, DEVICE, OPTIONS), DEVICE.target)
            return problem
    raise AssertionError(f"{instance.type_string} refuses every sample")


@pytest.fixture(scope="module")
def profiler():
    with Profiler(DEVICE, cores=1) as profiler:
        yield profiler


def name_of(family):
    return f"{family[0].place.path.parent.name}/{family[0].place.path.name}:{family[0].place.line}"


@pytest.mark.parametrize("family", sample(families(), 6), ids=name_of)
def test_an_instance_of_each_family_passes(profiler, family):
    if not (fitting := [each for each in family if each.suits(DEVICE.target)]):
        pytest.skip("none of its instances fits gfx942")
    instance = Random(0).choice(fitting).instance
    [result] = profiler.profile(supported_problem(instance), [instance], OPTIONS).results
    assert (result.status, result.reason) == ("ok", None), instance.type_string
