"""The peer's calls compute the problem. They run on the CPU here."""

import numpy as np
import pytest

from tests.registry.ops.gemm.support import gemm
from tests.registry.ops.gemm.test_fusions import GEMM_FUSIONS, fused

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    "problem",
    [
        *(fused(name, dtype="fp32") for name in GEMM_FUSIONS),
        fused("add_add_fastgelu", dtype="fp32", stride_d0=0, layout="km_kn", stride_c=64),
        fused("add_relu", dtype="fp32", batch_count=(2, 3), permute=True),
        gemm((3, 0, 5), (4, 4, 6), (7, 7, 2), "fp32", fusion="multiply_multiply"),
    ],
    ids=lambda problem: problem.describe(),
)
def test_the_peer_agrees_with_the_reference(problem):
    from ckprof.profiler.torch.peers.gemm import prepare

    torch.manual_seed(0)
    tensors = {
        name: torch.randn(it.span).as_strided(it.shape, it.strides)
        for name, it in (problem.inputs | problem.outputs).items()
    }
    expected = problem.reference({name: it.numpy() for name, it in tensors.items()})
    for name, got in prepare(problem, tensors).run().items():
        np.testing.assert_allclose(got.numpy(), expected[name], atol=1e-4)
