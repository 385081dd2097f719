"""`python -m benchmarks.sanitize`, as far as it goes without a GPU."""

import pytest

import ckprof
from benchmarks.sanitize import choices, verdict
from ckprof.registry.hardware.targets import TARGETS

RAN = "trial a1_0: passed\ntrial a1_1: passed\n"
PLANTED = "=========     at ckprof_planted_memcheck_memcheck+0x70\n"


def test_every_family_has_a_ragged_problem():
    chosen = choices(TARGETS["sm_90a"])
    assert chosen.keys() == {f"{it.op}.{it.kernel}" for it in ckprof.instances(arch="sm_90a")}
    assert all(chosen.values())


@pytest.mark.parametrize(
    ("log", "word"),
    [
        (RAN + PLANTED, "clean"),
        (RAN + "=========     at ckprof_tiled_b2_0+0x10\n" + PLANTED, "clean"),
        (RAN + "=========     at ckprof_tiled_a1_1+0x10\n" + PLANTED, "REPORTED"),
        (RAN.replace("1: passed", "1: failed: c[0, 0] is nan") + PLANTED, "FAILED"),
        ("trial a1_0: passed\n" + PLANTED, "NOT RUN"),
        (RAN, "UNPROVEN"),
    ],
)
def test_only_a_watched_and_finished_family_is_clean(log, word):
    assert verdict(log, ["a1_0", "a1_1"]) == word
