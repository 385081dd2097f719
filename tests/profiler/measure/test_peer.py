"""The peer is asked for the same problem, in the same layout."""

import numpy as np
import pytest

from ckprof.profiler.runtime.arrays import same_layout
from ckprof.profiler.select.profiling import Options, Profiler
from ckprof.profiler.torch.peers import pytorch_peer
from ckprof.registry.catalog import catalog
from ckprof.registry.catalog.operations import operations
from ckprof.registry.errors import UnsupportedError
from ckprof.registry.hardware.dtypes import BF16, FP16, FP32
from ckprof.registry.ops.conv.problem import ConvBwdDataProblem
from tests.registry.ops.conv.support import FWD, MODELS
from tests.registry.ops.gemm.support import gemm
from tests.registry.ops.gemm.test_fusions import fused

torch = pytest.importorskip("torch")


def conv(dtype, **fields):
    return ConvBwdDataProblem(dtype=dtype, n=2, **fields)


LAYERS = {
    "1d": conv(FP32, g=2, k=3, c=4, filter=(3,), input=(11,), strides=(2,), left_pads=(1,)),
    "depthwise": conv(FP16, g=8, k=1, c=1, filter=(3, 2), input=(7, 9), dilations=(1, 2)),
    "3d": conv(BF16, k=8, c=8, filter=(2, 3, 1), input=(4, 5, 6), left_pads=(0, 1, 0)),
    "uneven pads that add no output": conv(
        FP16, k=8, c=8, filter=(3,), input=(8,), strides=(2,), left_pads=(1,), right_pads=(0,)
    ),
}


def call_on_the_host(problem, number=0):
    from ckprof.profiler.torch.peers.base import libraries_for

    prepare = libraries_for(problem.op)[number].prepare
    generator = torch.Generator().manual_seed(0)
    tensors = {
        name: torch.randint(-2, 3, (tensor.span,), generator=generator)
        .float()
        .as_strided(tensor.shape, tensor.strides)
        for name, tensor in problem.tensors.items()
    }
    call = prepare(problem, tensors)
    assert call.library.startswith("PyTorch ")  # No vendor's library runs on the host.
    return tensors, call.run()


def test_each_operation_has_as_many_peers_as_its_problems_expect():
    from ckprof.profiler.torch.peers.base import libraries_for

    counts = {each.name: len(libraries_for(each.name)) for each in operations()}
    assert (counts["grouped_gemm"], counts["fmha_bwd"]) == (1, 2)
    assert all(counts[it.name] >= it.example.peer_count for it in operations() if counts[it.name])
    depthwise = LAYERS["depthwise"]
    assert (depthwise.peer_count, depthwise.changed(layout="NGCHW").peer_count) == (1, 2)


def variants(layer):
    """In every direction, and in both layouts that PyTorch has."""
    fields = [{**dict(layer), "layout": layout} for layout in ("NHWGC", "NGCHW")]
    plain = [model(**each) for model in MODELS.values() for each in fields]
    return [*plain, MODELS[FWD](**fields[0], fusion="bias_clamp", floor=-1, ceiling=3)]


@pytest.mark.parametrize("layer", LAYERS)
def test_it_computes_the_reference(layer):
    for problem in variants(LAYERS[layer]):
        tensors, outputs = call_on_the_host(problem)
        expected = problem.reference({name: tensor.numpy() for name, tensor in tensors.items()})
        for name, tensor in problem.outputs.items():
            assert np.array_equal(outputs[name].numpy(), expected[name])
            assert problem.ndim == 3 or same_layout(tensor, outputs[name].stride())


@pytest.mark.parametrize("layer", LAYERS)
def test_the_transposed_call_computes_the_reference(layer):
    for problem in variants(LAYERS[layer])[:-1]:
        tensors, outputs = call_on_the_host(problem, 1)
        expected = problem.reference({name: tensor.numpy() for name, tensor in tensors.items()})
        assert all(np.array_equal(outputs[name].numpy(), expected[name]) for name in expected)


def test_pads_that_pytorch_cannot_express_give_a_reason():
    with pytest.raises(UnsupportedError, match="uneven pads"):
        call_on_the_host(conv(FP32, k=1, c=1, filter=(3,), input=(8,), right_pads=(1,)))


@pytest.mark.parametrize(
    ("problem", "preferred", "name"),
    [
        (gemm(8, 8, 8, "fp16"), "Cublas", "rocBLAS"),  # As on gfx11.
        (gemm(8, 8, 8, "fp16"), "Cublaslt", "hipBLASLt"),
        (gemm(8, 8, 8, "fp8"), "Cublas", "hipBLASLt"),
        (fused("add", dtype="fp16", stride_d0=0), "Cublas", "hipBLASLt or rocBLAS"),
    ],
    ids=["gfx11", "MI300X", "fp8", "bias on gfx11"],
)
def test_on_rocm_it_is_named_by_the_library_that_pytorch_calls(
    monkeypatch, problem, preferred, name
):
    from ckprof.profiler.torch.peers.gemm import prepare

    monkeypatch.setattr(torch.version, "hip", "7.2")
    backend = getattr(torch._C._BlasBackend, preferred)
    monkeypatch.setattr(torch.backends.cuda, "preferred_blas_library", lambda: backend)
    tensors = {key: torch.zeros(tensor.shape) for key, tensor in problem.tensors.items()}
    assert prepare(problem, tensors).library == name


@pytest.mark.gpu
def test_it_is_timed_beside_a_candidate(gpu):
    instances = catalog().instances(arch=gpu.target)
    with Profiler(gpu) as profiler:
        for problem in (*LAYERS.values(), *variants(LAYERS["depthwise"])):
            report = profiler.profile(problem, instances, Options(top=1, peer=pytorch_peer))
            assert report.peer.reason is None
            assert report.peer.timing.time_us > report.empty_launch_us / 2
