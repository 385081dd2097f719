"""CK's own kernels, as gfx942 machine code. Each instance compiles for about half a minute."""

import json
import os

import pytest

import ckprof
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.ops.conv.ck_tile import CkTileFwd
from tests.judging import assert_all_pass
from tests.profiler.runtime.amd.conftest import succeeded
from tests.registry.ck_tile.support import EMULATOR, one

STRIDED = "--g 2 --n 2 --k 40 --c 24 --filter 3 --input 9x11 --strides 2 --left-pads 1"
DILATED = "--g 3 --n 2 --k 40 --c 24 --filter 3x2 --input 9x11 --dilations 2x1 --right-pads 2x0"
# Some inputs feed no output, so they stay as they were cleared.
HOLES = "--n 3 --k 136 --c 8 --filter 2 --input 8x10 --strides 3"
DATA = one("grouped_conv_bwd_data", block="16x64x64")


def check(instance, *lines, split_k=1, device=None):
    problems = (ckprof.parse(f"{instance.op} {it} --dtype {instance.dtype}")[0] for it in lines)
    assert_all_pass(
        device or describe("emu:gfx942"), [(it, [instance], split_k) for it in problems]
    )


def test_backward_data(ck):
    check(DATA, STRIDED, DILATED, HOLES)


def test_forward(ck):
    check(one("grouped_conv_fwd", "bf16", block="128x32x32"), STRIDED, DILATED)


def test_backward_weight_with_split_k(ck):
    instance = one("grouped_conv_bwd_weight", block="16x32x32")
    check(
        instance, STRIDED.replace("--n 2", "--n 10"), DILATED.replace("--n 2", "--n 7"), split_k=2
    )


def test_gemm(ck, cli):
    instance, sizes = one("gemm", "bf16", block="64x64x32"), "--m 101 --n 72 --k 104"
    check(instance, sizes, f"{sizes} --stride-a 112 --stride-b 120 --stride-c 80")
    outcome = cli(f"run gemm --m 9 --n 72 --k 101 --dtype bf16 {EMULATOR} --instance", instance.uid)
    assert outcome.status == 3
    assert "K is not a multiple of vector load size" in outcome.err


def test_attention(ck):
    check(
        one("fmha_fwd", head_size=64, qk_block="128x64x32"),
        "--b 1 --h 2 --h-k 1 --s 150 --s-k 170 --d 64 --mask b --lse true",
        "--b 2 --h 2 --s 70 --s-k 131 --d 56 --d-v 40 --mask t:20,3 --lse true --layout bshd",
    )


def test_ck_rejects_a_tile_by_its_first_error(ck, cli):
    # A wave cannot cover a row of 128 elements with loads of one.
    fields = {"block": "64x64x128", "warps": "2x2", "warp_tile": "32x32x8"}
    instance = CkTileFwd(dtype="fp16", **fields, vector_a=1, vector_b=1, vector_c=1)
    outcome = cli(f"run {instance.op} {STRIDED} {EMULATOR} --json --instance", instance.type_string)
    [result] = outcome.records[0]["results"]
    assert result["status"] == "compile_error"
    assert result["reason"].startswith("CK rejects it: ")
    assert "\n" not in result["reason"]


_LAUNCH = """
import json, struct, sys
import ckprof
from ckprof.profiler.runtime.devices.discovery import describe
from tests.judging import assert_exact
from tests.profiler.runtime.amd.stand_in import RUNTIMES

[problem] = ckprof.parse(sys.argv[1])
assert_exact(problem, ckprof.lookup(sys.argv[2]), describe("hip:0"))
grid, block, argument = RUNTIMES[0].last_launch
print(json.dumps([grid, block, len(argument), struct.unpack_from("15i", argument)]))
"""


def test_hip_python_launches_it_with_ck_s_grid_and_argument(ck, on_stand_in):
    launched = on_stand_in("-c", _LAUNCH, f"{DATA.op} {STRIDED}", DATA.uid)
    grid, block, size_bytes, lengths = json.loads(succeeded(launched))
    # CK gives each of the four stride phases 2 x 6 x 7 rows, which make six tiles of 16.
    assert (grid, block) == ([4 * 6, 2, 1], [256, 1, 1])
    assert size_bytes == 77_000
    # CK's argument starts with the shapes of dx, w and dy.
    assert lengths == [2, 2, 24, 9, 11, 2, 40, 24, 3, 3, 2, 2, 40, 5, 6]


@pytest.mark.gpu
def test_on_a_gpu(ck, gpu, monkeypatch):
    if gpu.target.wave_size != 64:
        pytest.skip("needs a CDNA GPU")
    monkeypatch.undo()  # The machine's own ROCm compiles them.
    monkeypatch.setenv("CKPROF_CK", os.environ["CKPROF_TEST_CK"])
    check(DATA, STRIDED, DILATED, HOLES, device=gpu)
    check(one("gemm", block="128x128x32"), "--m 1001 --n 720 --k 1024", split_k=2, device=gpu)
    check(one("fmha_fwd", head_size=64), "--b 2 --h 4 --s 1000 --d 64 --mask b", device=gpu)
