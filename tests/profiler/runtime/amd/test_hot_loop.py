"""The figures of the hot loop, on loops that are counted by hand and on our own kernels."""

from dataclasses import astuple

import pytest

from ckprof.profiler.runtime.assembly.hot_loop import HotLoop, hot_loop
from ckprof.profiler.runtime.assembly.listing import parse
from ckprof.profiler.runtime.compilers.source import symbol_of
from ckprof.registry.hardware.targets import TARGETS
from tests.profiler.runtime.amd.assembly import Kernel
from tests.registry.ops.conv.support import conv, supporting

MFMA = "v_mfma_f32_16x16x4_f32 a[0:3], v0, v1, a[0:3]"
WMMA = "v_wmma_f32_16x16x16_f16 v[0:7], v[8:11], v[12:15], v[0:7]"
LOAD = "buffer_load_dword v0, v2, s[0:3], 0 offen"


def listing(*lines, symbol="k"):
    ending = ("s_endpgm", f".amdhsa_kernel {symbol}", ".end_amdhsa_kernel")
    return parse("\n".join((f"{symbol}:", *lines, *ending))), symbol


def loop(name, *lines):
    return "\n".join((f".L{name}: ; A comment.", *lines, f"s_cbranch_scc1 .L{name}"))


def test_each_figure():
    body = loop(
        "main", LOAD, MFMA, LOAD, "s_waitcnt vmcnt(1)", "ds_write_b32 v3, v0", MFMA, LOAD,
        "s_waitcnt vmcnt(0) lgkmcnt(0)", "s_barrier", "ds_read_b32 v1, v3", "s_waitcnt lgkmcnt(0)",
        MFMA, "buffer_store_dword v0, v2, s[0:3], 0 offen", MFMA,
    )  # fmt: skip
    assert hot_loop([listing(LOAD, body, MFMA)]) == HotLoop(4, 11, 2.75, 1, 2, 1, 4, 0.5)


def test_gfx12_has_other_names():
    body = loop(
        "main", WMMA, "ds_store_b32 v3, v0", WMMA, "s_wait_loadcnt_dscnt 0x100", "s_wait_kmcnt 0x0",
        "s_wait_loadcnt_dscnt 0x1", "s_wait_loadcnt 0x2", "s_wait_alu 0xfffe",
        "s_barrier_signal -1", "s_barrier_wait -1",
    )  # fmt: skip
    assert hot_loop([listing(body)]) == HotLoop(2, 9, 4.5, 1, 2, 1, 1, 1)


def test_the_innermost_loop_with_the_most_products_of_any_launch_counts():
    copying = loop("copy", *[LOAD] * 9)
    tiles = loop("tiles", LOAD, loop("main", MFMA, MFMA, loop("spin", "s_nop 0")), *[MFMA] * 5)
    found = hot_loop([listing(copying), listing(loop("few", MFMA), tiles)])
    assert astuple(found)[:2] == (2, 3)


def test_a_block_that_is_laid_out_aside_does_not_count():
    body = loop("main", "s_cbranch_vccnz .Lrare", ".Lback:", MFMA)
    found = hot_loop([listing(body, "s_endpgm", ".Lrare:", MFMA, MFMA, "s_branch .Lback")])
    assert astuple(found)[:2] == (1, 2)


def test_without_matrix_instructions_multiply_adds_decide():
    copying, summing = loop("copy", *[LOAD] * 9), loop("sum", LOAD, "v_fmac_f32_e32 v1, v0, v0")
    assert hot_loop([listing(copying, summing)]) == HotLoop(0, 3, None, 0, 0, 0, 1, None)
    assert hot_loop([listing(copying)]).other_instructions == 10
    assert hot_loop([listing(LOAD)]) is None
    assert hot_loop([listing(copying, MFMA)]) is None


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100", "gfx1201"])
def test_a_trip_of_our_gemm_loop_multiplies_whole_tiles(arch):
    target, problem = TARGETS[arch], conv("2 1 1 512 128 1 3 4 16 1 1 1 1 0 1 0 1")
    instance = supporting(problem, target, block="128x128x32")[0]
    kernel, atom = Kernel(instance, problem, target), instance.atom
    found = hot_loop([(parse(kernel.text), symbol_of(kernel.launch))])
    waves = kernel.launch.threads // target.wave_size
    tiles, left = divmod(
        found.matrix_instructions * atom.m * atom.n * atom.k * waves, 128 * 128 * 32
    )
    assert (tiles, left) in ((1, 0), (2, 0))
    assert found.barriers >= tiles
