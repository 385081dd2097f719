"""PyTorch, as the peer calls it, computes what the references do."""

import numpy as np
import pytest

from ckprof.profiler.runtime.arrays import logical_view
from tests.registry.ops.lines.support import problem_of

torch = pytest.importorskip("torch")

from ckprof.profiler.torch.peers.base import libraries_for  # noqa: E402


@pytest.mark.parametrize(
    "line",
    [
        "layernorm_fwd --n 5 --c 9 --residual true --activation silu",
        "rmsnorm_fwd --n 5 --c 9",
        "groupnorm --n 2 --c 6 --groups 3 --input 5x4",
        "bnorm_fwd --n 2 --c 6 --input 5x4 --momentum 0.3 --residual true --activation relu",
        "bnorm_infer --n 2 --c 6 --input 5x4 --layout NCHW",
        "layernorm_bwd --n 5 --c 9",
        "layernorm_bwd_gamma_beta --n 5 --c 9",
        "groupnorm_bwd --n 2 --c 6 --groups 3 --input 5x4",
        "bnorm_bwd --n 2 --c 6 --input 5x4",
        "softmax --lengths 3,4,5 --axes 1,2",
        "softmax_bwd --lengths 3,4,5 --axes 1",
        "reduce --lengths 3,4,5 --axes 1 --order 2,0 --reduce-op norm2",
        "reduce --lengths 3,4,5 --axes 1,2 --reduce-op min --return-index true",
        "reduce --lengths 3,4 --axes 0 --reduce-op product",
        "permute --lengths 3,4,5 --order 2,0,1 --alpha 3",
        "pool_bwd --n 2 --c 3 --input 7x6 --filter 3 --strides 2 --left-pads 1",
        "pool_bwd --n 2 --c 3 --input 7x6x5 --filter 3 --reduce-op average --layout NCHW",
    ],
)
def test_the_peer_gives_the_references_outputs(line):
    problem, rng = problem_of(f"{line} --dtype fp32"), np.random.default_rng(0)
    arrays = {
        name: logical_view(rng.uniform(-1, 1, it.span).astype(it.dtype), it)
        for name, it in problem.tensors.items()
    }
    for name, values in problem.drawn_inputs(rng, False).items():
        arrays[name][...] = values
    [library] = libraries_for(problem.op)
    found = library.prepare(
        problem, {name: torch.from_numpy(it) for name, it in arrays.items()}
    ).run()
    expected = problem.reference({name: arrays[name] for name in problem.inputs})
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name].numpy(), values, 1e-5, 1e-5, err_msg=name)
