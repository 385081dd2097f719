"""The problem model, the routing of its checks, its references and its peer."""

import numpy as np
import pytest
from pydantic import ValidationError

import ckprof
from ckprof.profiler.measure.checking.device_case import DeviceCase
from ckprof.profiler.measure.checking.memory import Arena
from ckprof.profiler.measure.checking.tolerance import tolerance_for
from ckprof.profiler.runtime.arrays import logical_view
from ckprof.profiler.runtime.devices.discovery import describe, open_device
from tests.profiler.cli.conftest import cli
from tests.profiler.measure.flawed import kit_for
from tests.registry.ops.moe.support import by_definition, moe, routed

__all__ = ["cli"]

OPTIONS = (
    {},
    {"routing_weights": True, "layout": "mk_kn"},
    {"routing_weights": True, "combine": True},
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
    ],
)
def test_an_impossible_problem_names_its_cause(fields, cause):
    with pytest.raises(ValidationError, match=cause):
        moe(**fields)


def test_a_stand_in_is_small_and_keeps_its_tails():
    small = moe(4099, 256, 8, 7176, 2050).shrink(2**25)
    assert small.flop <= 2**25
    assert (small.tokens % 64, small.n % 64, small.k % 64) == (3, 8, 2)


def test_named_options_tables_and_cks_output(cli):
    options = "--tokens 37 --experts 5 --top-k 2 --n 24 --k 40 --layout rcr"
    table = "tokens,experts,top_k,n,k\n37,5,2,24,40"
    assert ckprof.parse(f"moe_gemm {options}") == ckprof.parse(table) == [moe()]
    outcome = cli(f"run moe_gemm {options} --top 1 --format ck --device emu:gfx942")
    assert (outcome.status, outcome.out.splitlines()[-1][:11]) == (0, "Best Perf: ")


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_peer_agrees_with_the_definition(options):
    torch = pytest.importorskip("torch")
    from ckprof.profiler.torch.peers.moe_gemm import prepare

    problem = moe(dtype="fp16", **options)
    inputs = routed(problem, np.resize((0, 4, 1, 4, 2, 0), (37, 2)))
    tensors = {name: torch.tensor(array) for name, array in inputs.items()}
    got = prepare(problem, {**tensors, "c": torch.empty(problem.c.shape).half()}).run()["c"]
    assert (got.numpy() == by_definition(problem, inputs)).all()
