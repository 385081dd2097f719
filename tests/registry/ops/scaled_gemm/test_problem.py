"""Tensors, the shuffle, CK's names and arguments, tables, and bad input."""

import numpy as np
import pytest

import ckprof
from ckprof.profiler.cli import app, ck
from ckprof.profiler.io.formats.lists import read_list
from ckprof.registry.errors import CkprofError, InputError
from ckprof.registry.hardware.targets import TARGETS
from tests.profiler.cli.test_docs import example
from tests.registry.ops.scaled_gemm import cases
from tests.registry.ops.scaled_gemm.support import BLOCKS, MX, exact_case, packed, scaled

SIZES = "--m 96 --n 48 --k 64"
SM_80 = TARGETS["sm_80"]


def test_tensors_count_bytes_along_k_and_blocks_of_scales():
    problem = scaled(5, 300, 200, "fp6", b_dtype="fp4", **BLOCKS, stride_a=204, batch_count=(2,))
    assert {name: (it.shape, it.strides, it.dtype.name) for name, it in problem.inputs.items()} == {
        "a": ((2, 5, 150), (765, 153, 1), "uint8"),
        "b": ((2, 100, 300), (30000, 1, 100), "uint8"),
        "a_scale": ((2, 5, 2), (10, 2, 1), "float32"),
        "b_scale": ((2, 2, 3), (6, 1, 2), "float32"),
    }
    assert problem.bytes == 2 * (750 + 30000 + 3000)
    assert problem.needed_bytes == problem.bytes + 4 * (20 + 12)


@pytest.mark.parametrize(
    "problem",
    [*cases.every_kind_of_scales(SM_80), *(problem for problem, _ in cases.odd_ones(SM_80))],
)
def test_the_reference_agrees_with_plain_loops(problem):
    inputs, expected = exact_case(problem)
    np.testing.assert_array_equal(problem.reference(inputs)["c"], expected)


def test_the_shuffle_is_the_documented_one():
    problem = scaled(1, 20, 200, "bf16", b_dtype="int4", b_scale="128x1", preshuffle=True)
    weights = np.random.default_rng(0).integers(-8, 8, (200, 20))
    scales = np.asfortranarray(np.arange(40).reshape(2, 20), problem.dtype.numpy)
    given = ckprof.preshuffle(problem, b=packed(weights, problem.b_type, 0), b_scale=scales)
    expected = np.zeros((2, 8, 16, 4), np.uint32)
    for (k, n), weight in np.ndenumerate(weights):
        chunk, word, nibble = k // 128 * 4 + k // 8 % 4, k // 32 % 4, k % 2 * 4 + k % 8 // 2
        expected[n // 16, chunk, n % 16, word] |= int(weight) % 16 << 4 * nibble
    assert given["b"].tobytes() == expected.tobytes()
    np.testing.assert_array_equal(given["b_scale"], scales)
    for name, array in given.items():
        assert array.strides == tuple(it * array.itemsize for it in problem.inputs[name].strides)


def test_the_shuffle_says_what_it_needs():
    problem = scaled(1, 16, 64, "bf16", b_dtype="int4", b_scale="32x1", preshuffle=True)
    b, scales = np.zeros((32, 16), np.uint8), np.zeros((2, 16), problem.dtype.numpy)
    for asked, given, words in (
        (problem, {"b": b}, "needs a b_scale"),
        (problem, {"b": b.T, "b_scale": scales}, r"b must be uint8 of shape \(32, 16\)"),
        (problem, {"b": b, "b_scale": scales.astype("f")}, "b_scale must be bfloat16"),
        (problem, {"b": [], "b_scale": scales}, "must be a NumPy array"),
        (problem.changed(preshuffle=False), {"b": b, "b_scale": scales}, "with preshuffle"),
    ):
        with pytest.raises(InputError, match=words):
            ckprof.preshuffle(asked, **given)


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ("gemm_universal 4 0 1 1 0 1 96 48 64 -1 -1 -1 1", {"b_dtype": "fp16", "layout": "mk_kn"}),
        ("gemm_splitk 5 1 1 1 0 1 96 48 64 -1 -1 -1 2", {"dtype": "fp16", "b_dtype": "fp8"}),
        ("gemm_universal 8 1 1 1 0 1 96 48 64 64 64 48 1", {"dtype": "fp16", "b_dtype": "int4"}),
        ("gemm_universal 9 1 1 1 0 1 96 48 64 -1 -1 -1 1", {"dtype": "bf16", "b_dtype": "int4"}),
        (f"gemm_ab_scale {SIZES}", BLOCKS),
        (f"gemm_blockscale_wp {SIZES}", {**BLOCKS, "preshuffle": True}),
        (f"gemm_b_scale {SIZES}", {"dtype": "fp16", "b_dtype": "int4", "b_scale": "128x1"}),
        (
            f"batched_gemm_b_scale {SIZES} --dtype bf16 --batch-count 3",
            {"dtype": "bf16", "b_dtype": "int4", "b_scale": "128x1", "batch_count": (3,)},
        ),
        (
            f"gemm_multiply_multiply_wp {SIZES}",
            {"a_scale": "row", "b_scale": "column", "preshuffle": True},
        ),
        (f"gemm_universal_preshuffle {SIZES}", {"preshuffle": True}),
        (f"gemm_mx {SIZES} --dtype fp4", {"dtype": "fp4", **MX}),
        (
            f"scaled_gemm {SIZES} --b-dtype fp8 --a-scale 01x064 --scale-dtype fp32",
            {"a_scale": "1x64"},
        ),
        (
            "M;N;K;DType;B dtype;b-scale\n96;48;64;FP8;INT4;32X1",
            {"b_dtype": "int4", "b_scale": "32x1"},
        ),
    ],
)
def test_cks_names_and_tables(line, fields):
    assert ckprof.parse(line) == [scaled(96, 48, 64, **fields)]


def test_a_list_of_gemm_universal_keeps_its_lines_of_two_types():
    text = "\n".join(f"gemm_universal {code} 1 1 1 0 1 96 48 64 -1 -1 -1 1" for code in (2, 9))
    assert len(read_list(text, "", "gemm_universal").requests) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--dtype int4", "unknown data type 'int4'"),
        ("--dtype fp16 --b-dtype bf16", "fp16 by bf16"),
        ("--b-dtype int4 --layout mk_kn", "packed along K"),
        ("--dtype fp6 --stride-a 66", "stride_a is 66, but must be a multiple of 4"),
        ("--b-scale 1x128", "KxN, such as 128x1, and its K a multiple of 32"),
        ("--a-scale column", "expected none, tensor, row or a block"),
        ("--a-scale 0x32", "expected none"),
        ("--a-scale 1x32 --b-scale 64x1", "the same K"),
        ("--scale-dtype e8m0", "needs an a_scale or a b_scale"),
        ("--preshuffle true --stride-b 128", "no stride of b"),
        ("--preshuffle true --dtype fp6", "cannot be preshuffled"),
        ("--partition two_tile", "partition"),
    ],
)
def test_bad_input_names_the_cause(options, words):
    with pytest.raises(CkprofError, match=words):
        ckprof.parse(f"scaled_gemm {SIZES} {options}")


def test_plain_gemm_says_who_has_the_option():
    with pytest.raises(InputError, match="gemm has no --b-dtype; scaled_gemm has"):
        ckprof.parse(f"gemm_universal {SIZES} --b-dtype int4")


def test_the_flavour_follows_the_device_and_is_in_the_type_string():
    problem = scaled(8, 8, 32, "bf8", b_dtype="fp8", c_dtype="fp8")
    native = problem.native(TARGETS["gfx942"])
    assert native == scaled(8, 8, 32, "bf8_fnuz", b_dtype="fp8_fnuz", c_dtype="fp8_fnuz")
    assert problem.native(TARGETS["gfx950"]) == problem
    assert scaled(8, 8, 32, **MX).native(TARGETS["gfx942"]).dtype.name == "fp8"
    for arch, word in (("gfx942", "bf8_fnuz"), ("gfx950", "bf8"), ("gfx1201", "bf8")):
        found = ckprof.instances("gemm", arch, dtype=["bf8", "bf8_fnuz"])
        assert {f"<dtype={word}," in one.type_string for one in found} == {True}


def test_a_shrunk_problem_keeps_its_kind_and_several_blocks_of_scales():
    problem = scaled(16, 28672, 4096, "bf16", b_dtype="int4", b_scale="128x1", preshuffle=True)
    small = problem.shrink(10**6)
    assert small.changed(n=problem.n, k=problem.k) == problem
    assert small.flop < 10**7
    assert small.scales["b"].steps > 1


def test_the_table_says_that_the_shuffle_is_not_timed(capsys):
    words = f"run gemm_b_scale {SIZES} --preshuffle true --top 1 --device emu:gfx1151"
    assert app.invoke(words.split()) == 0
    assert "preshuffled once, outside the timed span" in " ".join(capsys.readouterr().out.split())


def test_ckprofilers_listing_of_a_mixed_type(capsys):
    for words in ("9 1 --instances", "9 1 1 1 0 1 96 48 64 -1 -1 -1 1 --list-instances"):
        assert ck.invoke(f"gemm_universal {words} --device emu:gfx942".split()) == 0
        assert "b_dtype=int4" in capsys.readouterr().out


def test_the_manuals_examples():
    commands = example("reference/gemm.md#low-precision", "sh").splitlines()
    assert [app.invoke([*line.split()[1:], "--dry-run"]) for line in commands] == [0] * 5
    names = {}
    exec(example("reference/gemm.md#low-precision", "python"), names)
    assert names["c"].any()


def test_a_selected_plan_takes_what_the_shuffle_gives():
    [problem] = ckprof.parse(f"gemm_b_scale {SIZES} --dtype bf16 --preshuffle true")
    inputs, expected = exact_case(problem)
    got = ckprof.select(problem, device="emu:gfx942")(**inputs)["c"]
    np.testing.assert_array_equal(got, expected.astype(got.dtype))
