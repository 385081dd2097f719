"""The peer's operands are the problem's. It runs on the CPU here."""

import numpy as np
import pytest

from tests.registry.ops.scaled_gemm.support import MX, exact_case, scaled

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    "problem",
    [
        scaled(5, 20, 200, "bf16", b_dtype="int4", b_scale="64x1", preshuffle=True),
        scaled(5, 20, 70, "fp16", b_dtype="int4", a_scale="row", fusion="add_relu"),
        scaled(5, 20, 70, "bf16", b_dtype="int8", b_scale="tensor", layout="km_kn"),
        scaled(5, 20, 68, "fp6", b_dtype="fp4", **MX, batch_count=(2,)),
    ],
    ids=lambda problem: problem.describe(),
)
def test_the_peer_agrees_with_the_reference(problem):
    from ckprof.profiler.torch.peers.scaled_gemm import prepare

    inputs, expected = exact_case(problem)
    inputs["c"] = np.zeros(expected.shape, problem.output_type.numpy)
    tensors = {
        name: torch.from_numpy(array.copy().view(np.uint8)).view(getattr(torch, array.dtype.name))
        for name, array in inputs.items()
    }
    call = prepare(problem, tensors)
    assert call.same_answer
    assert f"in {problem.output_type}" in call.library
    np.testing.assert_allclose(call.run()["c"].float().numpy(), expected, rtol=2**-8)
