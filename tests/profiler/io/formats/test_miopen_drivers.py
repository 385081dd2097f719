"""MIOpenDriver's pooling and GEMM drivers."""

from itertools import product

import numpy as np
import pytest

import ckprof
from ckprof.profiler.io.formats.lists import read_list

WINDOW = "-y 3 -x 2 -p 1 -q 0 -v 2 -u 3"
POOL = "pool_fwd --dtype fp16 --n 3 --c 10 --input 13x17 --filter 3x2 --strides 2x3 --left-pads 1,0"
LOGGED = "MIOpen(HIP): Command [Pooling_logging_cmd] ./bin/"


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("-M 0 -n 3 -c 10 -H 13 -W 17 -m max", "--layout NCHW"),
        ("--input 3x10x13x17", "--layout NCHW"),
        ("-W 3x10x13x17,NHWC -O 3x10x7x6", ""),
        ("--input 3x10x13x17,2210x221x17x1 -m avg_in", "--layout NCHW --reduce-op average"),
        ("--input 3x10x13x17,2210x1x170x10 -m avg", "--reduce-op average --count-pads false"),
        ("--input 3x10x13x17,NHWC -z same", "--right-pads 1,0"),
    ],
)
def test_pooling(flags, options):
    command = f"MIOpenDriver poolfp16 {WINDOW} {flags} -F 1 -t 1"
    assert ckprof.parse(command) == ckprof.parse(f"{POOL} {options}")
    assert ckprof.parse(LOGGED + command) == ckprof.parse(command)


def test_pooling_in_three_dimensions():
    flags = f"--input 1x4x9x13x17,7956x1x884x68x4 -Z 4 -o 2 -s 5 {WINDOW} -F 1"
    [problem] = ckprof.parse(f"MIOpenDriver poolbfp16 {flags}")
    assert (problem.dtype.name, problem.layout, problem.input) == ("bf16", "NHWC", (9, 13, 17))
    assert (problem.filter, problem.left_pads, problem.strides) == ((4, 3, 2), (2, 1, 0), (5, 2, 3))


def test_same_mode_gives_one_output_for_each_stride():
    [problem] = ckprof.parse("MIOpenDriver pool -W 1x1x8x9 -y 3 -x 2 -v 2 -u 2 -z same -F 1")
    assert (problem.output, problem.left_pads) == ((4, 5), (0, 0))


@pytest.mark.parametrize(
    ("start", "direction", "forward", "backward"),
    [("", 0, 1, 1), (LOGGED, 0, 0, 1), (LOGGED, 1, 1, 0), (LOGGED, 2, 0, 1)],
)
def test_the_passes_of_pooling(start, direction, forward, backward):
    listing = read_list(f"{start}MIOpenDriver pool -W 1x2x8x8 -F {direction}", "text")
    ops = [request.problem.op for request in listing.requests]
    assert ops == ["pool_fwd"] * forward + ["pool_bwd"] * backward


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pool -F 1 --input 3x10x13x17,4000x400x20x1", "not packed"),
        ("pool -F 1 --input 3x10x13x17 --output 3x10x11x15,NHWC", "--output has other sizes"),
        ("pool -F 1 --input 3x10x13x17 -n 4", "cannot be given with --input"),
        ("pool -F 1 --input 3x10", "expected NxCxHxW"),
        ("pool -F 1 --dilation_h 2", "unknown MIOpenDriver flag '--dilation_h'"),
        ("gemm -A one", "alpha"),
        ("gemm --lda 300", "unknown MIOpenDriver flag '--lda'"),
    ],
)
def test_refusals(command, message):
    with pytest.raises(ckprof.CkprofError, match=message):
        ckprof.parse(f"MIOpenDriver {command}")


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("gemm", "--dtype fp32 --m 256 --n 256 --k 256"),
        ("gemmfp16 --a_h 3 --a_w 5 --b_w 4 -b 6 -V 0", "--m 3 --n 4 --k 5 --batch-count 6"),
        ("gemmfp16 -m 3 -n 4 -k 5 -A 2", "--m 3 --n 4 --k 5 --fusion scale --alpha 2"),
        ("gemmfp16 -m 3 -n 4 -k 5 -B 0.5", "--m 3 --n 4 --k 5 --fusion bilinear --beta 0.5"),
    ],
)
def test_gemm(command, options):
    dtype = "--dtype fp16" * ("fp16" in command)
    expected = ckprof.parse(f"gemm --layout mk_kn {dtype} {options}")
    assert ckprof.parse(f"MIOpenDriver {command}") == expected


def assert_multiplies_as_blas(problem, order, trans_a, trans_b):
    """The problem must turn the memory of a 3x5 A and a 5x4 B into the memory of their product."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(3, 5)), rng.normal(size=(5, 4))
    memory = [(a.T if trans_a else a).ravel(order), (b.T if trans_b else b).ravel(order)]
    inputs = {}
    for name, flat in zip("ba" if order == "F" else "ab", memory, strict=True):
        tensor = problem.inputs[name]
        assert tensor.span == flat.size
        inputs[name] = flat[np.tensordot(tensor.strides, np.indices(tensor.shape), 1)]
    assert problem.reference(inputs)["c"].ravel() == pytest.approx((a @ b).ravel(order))


@pytest.mark.parametrize(("order", "trans_a", "trans_b"), list(product("CF", (0, 1), (0, 1))))
def test_a_gemm_reads_and_writes_the_memory_that_the_driver_does(order, trans_a, trans_b):
    flags = f"-m 3 -n 4 -k 5 -u {trans_a} -v {trans_b} -C {int(order == 'F')}"
    assert_multiplies_as_blas(*ckprof.parse(f"MIOpenDriver gemm {flags}"), order, trans_a, trans_b)
