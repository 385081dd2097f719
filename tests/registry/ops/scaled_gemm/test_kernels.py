"""The shipped instances on the emulator, and that together they take every problem."""

import random
import re

import numpy as np
import pytest

from ckprof.profiler.runtime.compilers.cache import build
from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.discovery import cross_compiler, describe
from ckprof.profiler.select.plan import Plan
from ckprof.registry.catalog import catalog
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import sample
from tests.registry.ops.scaled_gemm import cases
from tests.registry.ops.scaled_gemm.support import (
    BLOCKS,
    MX,
    assert_exact,
    exact_case,
    one_per_kernel,
    packed,
    scaled,
    shape_for,
    shipped,
    supporting,
)

ARCHS = ("sm_80", "sm_90a", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1151", "gfx1201")
MAIN_KINDS = (
    *(
        {"dtype": dtype, "b_dtype": "int4", "b_scale": "128x1"}
        for dtype in ("fp16", "bf16", "fp8", "bf8")
    ),
    {"dtype": "bf16", "b_dtype": "int8", "b_scale": "column"},
    {"dtype": "fp16", "b_dtype": "fp8"},
    {"dtype": "fp8", "b_dtype": "fp16"},
    *({"dtype": dtype, **BLOCKS} for dtype in ("fp8", "bf8")),
    *({"dtype": dtype, **MX} for dtype in ("fp8", "fp6", "fp4")),
)


def covering():
    """One for each kernel on each instruction and for each width of B, or all on request."""
    found = shipped()
    random.Random(0).shuffle(found)
    by_atom = {(one.kernel, one.atom): one for one in found}
    by_type = {(one.kernel, getattr(one, "b_dtype", one.dtype).bits): one for one in found}
    return list(dict.fromkeys([*by_atom.values(), *by_type.values(), *sample(found, 0)]))


def dealt(make):
    """The items that `make(target)` gives, with the targets taking turns."""
    count = len(make(TARGETS["sm_80"]))
    return [
        (arch, make(TARGETS[arch])[i]) for i in range(count) for arch in [ARCHS[i % len(ARCHS)]]
    ]


@pytest.mark.parametrize("instance", sample(covering(), 12), ids=lambda instance: instance.uid)
def test_instance_is_exact(instance):
    device = describe(f"emu:{random.Random(instance.uid).choice(catalog().archs(instance))}")
    assert_exact(shape_for(instance, device.target), instance, device)


@pytest.mark.parametrize(
    ("arch", "problem"), sample(dealt(lambda _: cases.every_pair_of_types()), 8)
)
def test_any_two_types(arch, problem):
    assert_exact(problem, supporting(problem, TARGETS[arch])[0], describe(f"emu:{arch}"))


@pytest.mark.parametrize(
    ("arch", "kind", "kernel"),
    [
        ("gfx942", {"dtype": "fp8_fnuz", "b_dtype": "int4", "b_scale": "128x1"}, "unpacking"),
        ("gfx950", {"dtype": "fp8", **MX}, "microscaled"),
        ("gfx950", {"dtype": "fp4", **MX}, "microscaled"),
    ],
)
def test_the_usual_kinds_on_their_own_instructions(arch, kind, kernel):
    problem = scaled(19, 24, 288, **kind)
    instance = supporting(problem, TARGETS[arch], kernel=kernel)[-1]
    assert problem.dtype in instance.atom.dtypes
    assert_exact(problem, instance, describe(f"emu:{arch}"))


@pytest.mark.parametrize(("arch", "problem"), dealt(cases.every_kind_of_scales))
def test_every_kind_of_scales(arch, problem):
    assert_exact(problem, one_per_kernel(problem, TARGETS[arch])[0], describe(f"emu:{arch}"))


@pytest.mark.parametrize(("arch", "job"), dealt(cases.odd_ones))
def test_odd_layouts_tails_batches_and_splits(arch, job):
    problem, split_k = job
    instance = one_per_kernel(problem, TARGETS[arch], split_k)[0]
    assert_exact(problem, instance, describe(f"emu:{arch}"), split_k)


@pytest.mark.parametrize(("k", "scales", "total"), [(256, [1, 2], 640), (384, [1, 2, 4], 2688)])
def test_each_slice_reads_its_own_scales(k, scales, total):
    """With k=384, the slices of some tiles meet inside a block."""
    device = describe("emu:gfx950")
    problem = scaled(1, 16, k, **BLOCKS, scale_dtype="e8m0", preshuffle=True)
    inputs = {name: np.ones(it.shape, it.dtype) for name, it in problem.inputs.items()}
    inputs["a_scale"][0] = inputs["b_scale"][:, 0] = scales
    instances = one_per_kernel(problem, device.target, 2)
    assert len(instances) == 4
    for instance in instances:
        assert (Plan(problem, instance, device, 2)(**inputs)["c"] == total).all()


@pytest.mark.parametrize("arch", ["sm_80", "gfx950"])
def test_a_nan_scale_spoils_its_own_line_only_and_extreme_ones_cancel(arch):
    device, problem = describe(f"emu:{arch}"), scaled(3, 8, 64, "fp4", **MX, c_dtype="fp32")
    scale_type = problem.inputs["a_scale"].dtype
    inputs = {
        "a": packed(np.full((3, 64), 0.5), problem.dtype, 1),
        "b": packed(np.full((64, 8), -6), problem.dtype, 0),
        "a_scale": np.array([[2.0**-127] * 2, [2.0**-127, np.nan], [2.0**-120] * 2], scale_type),
        "b_scale": np.full((2, 8), 2.0**127, scale_type),
    }
    got = Plan(problem, one_per_kernel(problem, device.target)[0], device)(**inputs)["c"]
    np.testing.assert_array_equal(got, np.repeat([[-192], [np.nan], [-192 * 128]], 8, axis=1))


def test_beta_zero_ignores_nan_in_d():
    device, problem = describe("emu:gfx1201"), scaled(4, 8, 64, **MX, fusion="bilinear", beta=0)
    inputs, expected = exact_case(problem)
    inputs["d0"][...] = np.nan
    got = Plan(problem, one_per_kernel(problem, device.target)[0], device, 2)(**inputs)["c"]
    np.testing.assert_array_equal(got, expected.astype(got.dtype))


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_every_target_has_eight_tiles_for_each_main_kind(target):
    for kind in MAIN_KINDS:
        problem = scaled(256, 256, 1024, **kind).native(target)
        assert len({one.block for one in supporting(problem, target)}) >= 8, kind


@pytest.mark.parametrize("arch", ARCHS)
def test_every_legal_problem_has_an_instance(arch):
    target = TARGETS[arch]
    wide = {"stride_a": 2**33, "stride_b": 2**34, "stride_c": 2**31 + 1}
    problems = [
        *(problem.changed(**wide) for problem in cases.every_pair_of_types()),
        *cases.every_kind_of_scales(target),
        *(problem for problem, _ in cases.odd_ones(target)),
    ]
    for problem in problems:
        assert supporting(problem, target, 2, kernel="general"), problem.describe()


@pytest.mark.parametrize(
    ("arch", "kind", "kernel", "words"),
    [
        ("gfx950", {"b_dtype": "fp4", **MX}, "microscaled", "v_mfma_scale_f32_16x16x128.* cbsz:4"),
        ("gfx950", {"dtype": "bf6", **MX}, "microscaled", "v_mfma_scale_.* cbsz:3 blgp:3"),
        ("gfx942", {"dtype": "bf8_fnuz", **BLOCKS}, "unpacking", "v_mfma_f32_16x16x32_bf8_bf8"),
        (
            "gfx1201",
            {"dtype": "bf8", "b_dtype": "int4"},
            "unpacking",
            "v_wmma_f32_16x16x16_bf8_bf8",
        ),
        ("gfx1100", {"dtype": "fp16", "b_dtype": "int4"}, "preshuffled", "v_pk_add_f16"),
        ("sm_89", {"dtype": "bf8", "b_dtype": "int4"}, "preshuffled", "e5m2.e5m2"),
    ],
)
def test_the_targets_compiler_issues_the_instruction(arch, kind, kernel, words):
    target, problem = TARGETS[arch], scaled(64, 64, 512, **kind, preshuffle=kernel == "preshuffled")
    [launch] = supporting(problem, target, kernel=kernel)[-1].program(problem, target).launches
    binary = build(cross_compiler(target), launch)
    assert re.search(words, binary.assembly_path.read_text())
    assert not binary.resources.spills


def test_no_size_or_stride_is_compiled_in():
    target, kind = TARGETS["gfx950"], {**MX, "preshuffle": True}
    first, second = scaled(512, 512, 512, **kind), scaled(40, 72, 2048, **kind, stride_c=80)
    for instance in supporting(first, target, 2):
        sources = [
            {source_of(launch, target) for launch in instance.program(*job).launches}
            for job in ((first, target, 2), (second, target, 5))
        ]
        assert sources[0] == sources[1]
