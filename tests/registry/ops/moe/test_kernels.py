"""The sorting launch and the portable kernel, on the emulator, which catches any stray address."""

import random
from itertools import product

import numpy as np
import pytest

import ckprof
from ckprof.profiler.measure.checking.memory import Arena
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.discovery import compiler_for, describe, open_device
from ckprof.profiler.runtime.executable import Executable, Loaded
from ckprof.registry.catalog import catalog
from ckprof.registry.core.launch import WORKSPACE, Program
from ckprof.registry.hardware.targets import TARGETS
from ckprof.registry.ops.moe.sorting import plan_sorting
from ckprof.registry.parts.workspace import Workspace
from tests.judging import assert_all_pass, sample
from tests.registry.ops.moe.support import BAD_IDS, assert_right, moe, routed, shape_for, supporting

DEVICE = describe("emu:gfx942")
PORTABLE = [one for one in catalog().instances("moe_gemm") if one.kernel == "tiled"]


def short_tile(problem):
    return min(supporting(problem, DEVICE.target), key=lambda one: one.block.m)


def covering():
    """One for each instruction on floats and each layout, and a few more."""
    found = random.Random(0).sample(PORTABLE, len(PORTABLE))
    floats = (one for one in found if not one.dtype.is_integer)
    chosen = {(one.atom, one.layout * (one.dtype.bits == 16)): one for one in floats}
    return list(dict.fromkeys([*chosen.values(), *sample(PORTABLE, 2)]))


@pytest.mark.parametrize("instance", sample(covering(), 10), ids=lambda instance: instance.uid)
def test_instance_is_exact(instance):
    rng = random.Random(instance.uid)
    device = describe(f"emu:{rng.choice(catalog().archs(instance))}")
    assert_right(shape_for(instance, routing_weights=rng.random() < 0.5), instance, device)


@pytest.mark.parametrize("combine", [False, True])
@pytest.mark.parametrize("routing_weights", [False, True])
@pytest.mark.parametrize("split_k", [1, 2, 5])
def test_options_and_slices(combine, routing_weights, split_k):
    problem = moe(k=264, top_k=3, combine=combine, routing_weights=routing_weights)
    assert_right(problem, short_tile(problem), DEVICE, split_k)


@pytest.mark.parametrize(
    "ids",
    [
        np.full((37, 2), 4),
        np.resize((*BAD_IDS, 5), (37, 2)),
        np.resize((0, *BAD_IDS, 3, 5), (37, 2)),
        # The most tiles: every bucket ends in one with a single row.
        np.repeat(range(6), (17, 17, 17, 1, 1, 21)).reshape(37, 2),
    ],
    ids=["one expert twice", "no expert", "some bad ids", "short tiles"],
)
def test_any_routing(ids):
    problem = moe(routing_weights=True)
    inputs = routed(problem, ids)
    inputs["routing_weights"][(ids < 0) | (ids >= problem.experts)] = np.nan
    inputs["b"][np.setdiff1d(range(problem.experts), ids)] = np.nan
    assert_right(problem, short_tile(problem), DEVICE, inputs=inputs)


@pytest.mark.parametrize(
    "sizes", [{"tokens": 0}, {"n": 0}, {"k": 0}, {"tokens": 1100, "n": 8, "k": 8}, {"n": 5, "k": 7}]
)
def test_empty_long_and_odd_sizes_through_select(sizes):
    problem = moe(**sizes)
    assert_right(problem, ckprof.select(problem, device=DEVICE.spec, check=False).instance, DEVICE)


def test_the_profilers_check():
    problem = moe(dtype="fp16", combine=True, routing_weights=True)
    assert_all_pass(DEVICE, [(problem, supporting(problem, DEVICE.target), 1)], top=1)


@pytest.mark.parametrize(("tokens", "experts", "top_k"), [(1, 1, 1), (300, 30, 3), (700, 1024, 2)])
def test_the_sort_is_stable_and_its_tables_agree(tokens, experts, top_k):
    problem = moe(tokens, experts, top_k, k=24)
    space, inputs = Workspace(), routed(problem)
    # With few compute units, a block places its routes in several passes.
    card = DEVICE.target.card.model_copy(update={"compute_units": 2})
    target = DEVICE.target.model_copy(update={"card": card})
    launch, buffers = plan_sorting(problem, target, space, 16, gathers=True)
    program = Program((launch.emit(),))
    device = open_device(DEVICE)
    with Arena(device, 0) as arena:
        regions = {name: arena.allocate(array.nbytes) for name, array in inputs.items()}
        for name, array in inputs.items():
            arena.write(regions[name], np.ascontiguousarray(array))
        regions[WORKSPACE] = arena.allocate(space.size_bytes)
        loaded = Loaded(device, Executable.build(compiler_for(DEVICE), program))
        loaded.enqueue({name: region.address for name, region in regions.items()})
        got = {
            name: arena.read(regions[WORKSPACE], it.dtype.numpy, it.offset, it.size)
            for name, it in buffers.items()
        }
    ids = inputs["expert_ids"].ravel()
    buckets = np.where((ids < 0) | (ids >= experts), experts, ids)
    order, counts = np.argsort(buckets, kind="stable"), np.bincount(buckets, minlength=experts + 1)
    starts = np.cumsum([(0, 0), *((count, -(-count // 16)) for count in counts)], axis=0)
    tiles = [
        [bucket, row, min(16, starts[bucket + 1, 0] - row)]
        for bucket in range(experts + 1)
        for row in range(*starts[bucket : bucket + 2, 0], 16)
    ]
    assert (got["sorted_routes"] == order).all()
    assert (got["sorted_a"] == inputs["a"][order // top_k].ravel()).all()
    assert (got["starts"] == starts.ravel()).all()
    table = got["row_tiles"].reshape(-1, 4)
    assert table[: len(tiles), :3].tolist() == tiles
    assert not table[len(tiles) :, 2].any()


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_every_legal_problem_has_an_instance(target):
    for dtype, layout in product(("fp16", "bf16", target.fp8, "int8"), ("mk_nk", "mk_kn")):
        plain = moe(2**18, n=10, k=2**14 + 1, dtype=dtype, layout=layout)
        scales = {"a_scale": "1x32", "b_scale": "32x3"} if plain.dtype.bits == 8 else {}
        for problem in (plain, plain.changed(activation="gelu", gated=True, **scales)):
            assert supporting(problem, target, 2)
    for dtype in ("fp16", "bf16"):
        assert len({one.block for one in supporting(moe(dtype=dtype), target)}) >= 8


def test_no_size_is_compiled_in():
    instance, target = short_tile(moe()), DEVICE.target
    first, second = (
        [source_of(launch, target) for launch in instance.program(problem, target).launches]
        for problem in (moe(), moe(4096, 16, 4, 512, 1024))
    )
    assert first == second
