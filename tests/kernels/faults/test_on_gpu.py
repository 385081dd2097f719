"""The known faults on the families that no emulator runs."""

import os

import pytest

from tests.judging import assert_all_pass
from tests.kernels.faults.cases import CASES, listed_jobs, loop_jobs

pytestmark = pytest.mark.gpu


def test_every_known_fault(gpu):
    jobs = [job for kind in CASES for job in listed_jobs(kind, gpu.target)]
    jobs += [job for family in loop_jobs(gpu.target) for job in family]
    if gpu.target.has_tensor_copy and not os.environ.get("CKPROF_TEST_ALL"):
        jobs = [job for job in jobs if job[1].kernel == "hopper"]
    assert_all_pass(gpu, [(problem, [instance], split_k) for problem, instance, split_k in jobs])
