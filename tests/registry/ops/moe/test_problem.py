"""The problem model, the routing of its checks, its references and its peer."""

import numpy as np
import pytest
from pydantic import ValidationError

import ckprof
from ckprof.profiler.measure.checking.case import HostCase
from ckprof.profiler.measure.checking.device_case import DeviceCase
from ckprof.profiler.measure.checking.memory import Arena
from ckprof.profiler.measure.checking.tolerance import tolerance_for
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.devices.discovery import describe, open_device
from tests.judging import assert_references_agree
from tests.profiler.cli.conftest import cli
from tests.profiler.measure.flawed import kit_for
from tests.registry.ops.moe.support import SCALES, by_definition, moe, routed

__all__ = ["cli"]

OPTIONS = (
    {},
    {"routing_weights": True, "layout": "mk_kn"},
    {"routing_weights": True, "combine": True},
)
SERVING = (
    {"activation": "gelu", "routing_weights": True},
    {"activation": "silu", "gated": True, "dtype": "int8", "c_dtype": "fp16", **SCALES["token"]},
    {"activation": "gelu", "gated": True, "dtype": "int8", **SCALES["tensor"]},
    {"combine": True, "dtype": "int8", "a_scale": "1x32", "b_scale": "32x16", "layout": "mk_kn"},
)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_both_references_follow_the_definition(options):
    problem, device = moe(**options), open_device(describe("emu:gfx942"))
    with Arena(device, 0) as arena:
        case = DeviceCase(arena, problem, 0, True, kit_for(device, problem))
        case.solve()
        inputs = {
            name: logical_view(arena.read(case.inputs[name], tensor.dtype), tensor)
            for name, tensor in problem.inputs.items()
        }
        right = by_definition(problem, inputs)
        assert (problem.reference(inputs)["c"] == right).all()
        output, tolerance = (
            arena.allocate(problem.c.span_bytes),
            tolerance_for(problem, problem.dtype),
        )
        for values, passes in ((right, True), (np.roll(right, 1, 0), False)):
            arena.write(output, values.astype(problem.c.dtype))
            assert (case.mismatch("c", output, tolerance) is None) == passes
        assert case.changed_input() is None
        arena.fill(case.inputs["expert_ids"], 0)
        assert case.changed_input() == "expert_ids"


@pytest.mark.parametrize(
    "options", [*SERVING, {"dtype": "fp8", "a_dtype": "bf16", "a_scale": "1x32"}], ids=str
)
def test_both_references_know_activations_and_scales(options):
    problem = moe(tokens=9, **options)
    inputs = routed(problem)
    right = by_definition(problem, inputs)
    np.testing.assert_allclose(problem.reference(inputs)["c"], right, 1e-9, 1e-12)
    assert_references_agree(problem)


def test_weights_and_scales_lie_as_in_aiter():
    problem = moe(n=512, k=384, dtype="fp8", activation="silu", gated=True, **SCALES["block"])
    # These are w1 [experts, 2 * inter_dim, model_dim] and its scales, seen transposed.
    for name, stored in {"b": (5, 512, 384), "b_scale": (5, 4, 3)}.items():
        tensor, transposed = problem.inputs[name], np.empty(stored, np.int8).swapaxes(1, 2)
        assert (tensor.shape, tensor.strides) == (transposed.shape, transposed.strides)
    assert (problem.inputs["a_scale"].shape, problem.c.shape) == ((37, 3), (37, 2, 256))
    second = problem.changed(activation="none", gated=False, combine=True)
    assert second.inputs["a_scale"].shape == (37, 2, 3)


@pytest.mark.parametrize("exact", [False, True])
def test_the_check_tells_a_gate_from_its_near_misses(exact):
    problem = moe(k=4096, dtype="fp16", activation="silu", gated=True)
    with Arena(open_device(describe("emu:gfx942")), 0) as arena:
        case = HostCase(arena, problem, 0, exact)
        case.solve()
        inputs = {
            name: logical_view(arena.read(case.inputs[name], tensor.dtype), tensor)
            for name, tensor in problem.inputs.items()
        }
        output = arena.allocate(problem.c.span_bytes)

        def passes(problem=problem, **changes):
            values = by_definition(problem, inputs | changes).astype(np.float16)
            assert np.isfinite(values).all()
            arena.write(output, values)
            return case.mismatch("c", output, case.tolerance("c")) is None

        assert passes()
        assert not passes(problem.changed(activation="gelu"))
        assert not passes(b=np.roll(inputs["b"], problem.width, axis=-1))
        assert not passes(a=inputs["a"] * (np.arange(4096) < 4095))


@pytest.mark.parametrize("sizes", [(512, 8, 2), (3, 64, 8), (9, 64, 8), (5000, 7, 7), (0, 4, 1)])
def test_the_timed_routing_reaches_the_experts_that_the_floor_counts(sizes):
    problem = moe(*sizes)
    ids = problem.drawn_inputs(np.random.default_rng(0), exact=False)["expert_ids"]
    assert ids.shape == (problem.tokens, problem.top_k)
    assert all(len(set(row)) == problem.top_k for row in ids.tolist())
    idle = problem.experts - len(set(ids.flat) & set(range(problem.experts)))
    assert problem.needed_bytes == (problem.bytes - idle * 24 * 40 * 2) * bool(problem.tokens)


def test_the_other_routing_is_uneven_and_has_an_empty_expert_and_bad_ids():
    ids = routed(moe(512, 8, 2))["expert_ids"]
    counts = sorted((ids == expert).sum() for expert in range(8))
    assert counts[0] == 0 < 2 * counts[1] < counts[-1]
    assert {-1, 8} < set(ids.flat)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"top_k": 6}, "only 5 experts"),
        ({"top_k": 0}, "top_k"),
        ({"experts": 1025}, "experts"),
        ({"tokens": 2**30}, "tokens times top_k"),
        ({"layout": "km_kn"}, "layout"),
        ({"gated": True}, "needs an activation"),
        ({"gated": True, "activation": "silu", "n": 25}, "multiple of 2"),
        ({"activation": "silu", "combine": True}, "first GEMM"),
        ({"a_scale": "row"}, "8-bit"),
        ({"c_dtype": "fp16"}, "8-bit"),
        ({"dtype": "fp8", "a_scale": "128x128"}, "tokens cannot share"),
        ({"dtype": "fp8", "a_scale": "1x64", "b_scale": "128x128"}, "same K"),
        ({"dtype": "fp8", "a_dtype": "bf16", "a_scale": "tensor"}, "row or 1xK"),
        ({"dtype": "int8", "a_dtype": "bf16", "a_scale": "row"}, "dtype fp8"),
    ],
)
def test_an_impossible_problem_names_its_cause(fields, cause):
    with pytest.raises(ValidationError, match=cause):
        moe(**fields)


def test_a_stand_in_is_small_and_keeps_its_tails():
    small = moe(4099, 256, 8, 7176, 2050).shrink(2**25)
    assert small.flop <= 2**25
    assert (small.tokens % 64, small.n % 64, small.k % 64) == (3, 8, 2)
    gated = {"activation": "silu", "gated": True, "dtype": "fp8", **SCALES["block"]}
    small = moe(512, 8, 2, 2 * 14400, 4096, **gated).shrink(1)
    assert (small.width, small.k) == (192, 256)


def test_named_options_tables_and_cks_output(cli):
    options = "--tokens 37 --experts 5 --top-k 2 --n 24 --k 40 --layout rcr"
    table = "tokens,experts,top_k,n,k\n37,5,2,24,40"
    assert ckprof.parse(f"moe_gemm {options}") == ckprof.parse(table) == [moe()]
    outcome = cli(f"run moe_gemm {options} --top 1 --format ck --device emu:gfx942")
    assert (outcome.status, outcome.out.splitlines()[-1][:11]) == (0, "Best Perf: ")


@pytest.mark.parametrize("options", OPTIONS + SERVING, ids=str)
def test_the_peer_agrees_with_the_definition(options):
    torch = pytest.importorskip("torch")
    from ckprof.profiler.torch.peers.moe_gemm import prepare

    problem = moe(**{"dtype": "fp16"} | options)
    inputs = routed(problem, np.resize((0, 4, 1, 4, 2, 0), (37, 2)))
    tensors = {name: torch.tensor(array) for name, array in inputs.items()}
    c = torch.empty(problem.c.shape, dtype=getattr(torch, problem.output_type.numpy_name))
    got, right = prepare(problem, {**tensors, "c": c}).run()["c"], by_definition(problem, inputs)
    # The peer rounds after each of its calls.
    error = 4 * problem.output_type.unit_roundoff * np.abs(right).max() * (options in SERVING)
    np.testing.assert_allclose(got.double().numpy(), right, 0, error)
