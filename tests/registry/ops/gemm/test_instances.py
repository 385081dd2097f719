"""The shipped instances: a seeded sample runs on the emulator, and together they cover all."""

import random

import pytest

from ckprof.profiler.runtime.compilers.source import source_of
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.catalog import catalog
from ckprof.registry.hardware.atoms import ATOMS
from ckprof.registry.hardware.dtypes import DTYPES, TF32
from ckprof.registry.hardware.targets import TARGETS
from tests.judging import assert_exact, sample
from tests.registry.ops.gemm.support import LAYOUTS, PORTABLE, gemm, shape_for, supporting

OPERATIONS = ("gemm", "grouped_gemm")


def one_of_each_form():
    """One for each instruction, and one for each kernel in each layout and pipeline."""
    found = [one for op in OPERATIONS for one in catalog().instances(op) if one.kernel in PORTABLE]
    random.Random(0).shuffle(found)
    by_atom = {(one.atom, one.dtype.is_fp8, one.a_vector == 1): one for one in found}
    by_form = {(one.op, one.kernel, one.layout, one.pipeline): one for one in found}
    return list(dict.fromkeys([*by_atom.values(), *by_form.values()]))


@pytest.mark.parametrize(
    "instance", sample(one_of_each_form(), 40), ids=lambda instance: instance.uid
)
def test_instance_is_exact(instance):
    device = describe(f"emu:{random.Random(instance.uid).choice(catalog().archs(instance))}")
    assert_exact(shape_for(instance), instance, device)


def types_of(target):
    """All in its flavour, but tf32 only with an instruction."""
    has_tf32 = any(TF32 in ATOMS[name].dtypes for name in target.atoms)
    return [name for name, it in DTYPES.items() if target.reads(it) and (has_tf32 or it != TF32)]


@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_every_legal_problem_has_an_instance(target):
    for dtype in types_of(target):
        for layout in LAYOUTS:
            kind = {"dtype": dtype, "layout": layout}
            wide = {"stride_a": 2**31 + 1, "stride_b": 2**32, "stride_c": 2**31}
            assert supporting(gemm(3, 5, 7, **kind, **wide), target, 2), kind
            assert supporting(gemm(3, 5, 7, **kind, **wide, partition="one_tile"), target), kind
            assert supporting(gemm((3, 0), (5, 1), (7, 1), **kind, stride_c=(2**31, 1)), target), (
                kind
            )


@pytest.mark.parametrize("op", OPERATIONS)
@pytest.mark.parametrize("target", TARGETS.values(), ids=str)
def test_every_target_has_eight_tiles_for_each_main_type(target, op):
    bytes_ = [target.flavour_of(DTYPES[name]).name for name in ("int8", "fp8", "bf8")]
    for dtype in ("fp16", "bf16", "fp32", *bytes_ * (op == "gemm")):
        assert len({one.block for one in catalog().candidates(op, target, dtype=dtype)}) >= 8


@pytest.mark.parametrize("arch", ["sm_90a", "gfx942"])
def test_no_size_stride_scalar_or_number_of_groups_is_compiled_in(arch):
    target = TARGETS[arch]
    kind = {"fusion": "bilinear"}
    pairs = (
        (gemm(512, 512, 512, **kind), gemm(40, 72, 2048, **kind, stride_c=80, alpha=0.5, beta=0)),
        (gemm((8,), (8,), (8,), **kind), gemm((16, 0, 40), (8, 8, 64), (8, 8, 24), **kind)),
    )
    for first, second in pairs:
        for instance in supporting(first, target, 2, kernel="tiled"):
            sources = [
                {source_of(launch, target) for launch in instance.program(*job).launches}
                for job in ((first, target, 2), (second, target, 5))
            ]
            assert sources[0] == sources[1]
