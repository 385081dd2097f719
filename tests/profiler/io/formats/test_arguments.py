from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ckprof
from ckprof.profiler.cli.app import invoke
from ckprof.profiler.io.formats.arguments import read_arguments
from ckprof.profiler.io.formats.named import problem_of
from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.ops.gemm.problem import GemmProblem

OP = "grouped_conv_bwd_data"
# Every value differs, so no two can be exchanged unnoticed.
TAIL = "2  9 10 11 12  3 4  30 40  5 6  2 1  7 8  13 14"
FIELDS = {
    "dtype": "bf16", "layout": "NHWGC", "g": 9, "n": 10, "k": 11, "c": 12, "filter": [3, 4],
    "input": [30, 40], "strides": [5, 6], "dilations": [2, 1], "left_pads": [7, 8],
    "right_pads": [13, 14],
}  # fmt: skip


def read(text, op=OP):
    return read_arguments(op, text.split())


@pytest.mark.parametrize("op", [OP, f"{OP}_tile"])
def test_positional_arguments(op):
    assert read(f"2 1 1 1 0 1 {TAIL}", op).problem.model_dump(mode="json") == FIELDS


def test_one_and_three_axes():
    assert read("0 1 1 1 0 1 1 1 1 1 1 3 8 1 2 0 0").problem.output == (4,)
    volume = read("3 1 1 1 0 1 3 1 1 1 1 1 2 3 4 5 6 1 1 1 1 1 1 0 0 0 0 0 0 2")
    assert (volume.problem.output, volume.problem.dtype.name) == ((4, 4, 4), "tf32")


@pytest.mark.parametrize(("word", "split_k"), [("", 1), ("4", 4), ("0", "sweep"), ("-1", "sweep")])
def test_split_k(word, split_k):
    assert read(f"1 1 1 1 0 1 {TAIL} {word}").split_k == split_k


def test_controls():
    off, on = read(f"1 1 0 1 0 0 {TAIL}"), read(f"1 1 2 0 1 5 {TAIL}")
    assert (off.verify, off.print_tensors, off.time) == (False, False, False)
    assert (on.verify, on.print_tensors, on.time) == (True, True, True)


@pytest.mark.parametrize(
    ("words", "dtype", "layout"),
    [
        ("bwd_data 3 0", "tf32", "GNHWC"),
        ("bwd_data_tile 2 3", "bf16", "NGCHW"),
        ("fwd 3 2 0", "int8", "NGCHW/GKYXC"),
        ("fwd_tile 8 1 1", "tf32", "NHWGC"),
        ("bwd_weight 1 0", "fp16", "GNCHW"),
        ("bwd_weight 5 1", "bf16", "GNHWC"),
        ("bwd_weight 2 2", "bf16", "NHWGC"),
        ("bwd_weight_tile 6 4", "tf32", "NGCHW"),
    ],
)
def test_each_direction_has_its_own_numbers_for_types_and_layouts(words, dtype, layout):
    [problem] = ckprof.parse(f"grouped_conv_{words} 1 1 0 1 1 2 3 4 5 3 9 1 1 0 0")
    assert (problem.dtype.name, problem.layout, problem.c) == (dtype, layout, 5)
    assert problem.w.element.name == ("fp32" if words == "bwd_weight 2 2" else dtype)


@pytest.mark.parametrize("words", ["fwd 4 1 0", "bwd_weight 4 2"])
def test_other_types_are_valid_but_not_built(words):
    with pytest.raises(ckprof.UnsupportedError, match="8"):
        ckprof.parse(f"grouped_conv_{words} 1 1 0 1 1 2 3 4 5 3 9 1 1 0 0")


def test_forward_takes_no_split_k():
    with pytest.raises(ckprof.InputError, match="10 arguments must follow it; found 11"):
        ckprof.parse("grouped_conv_fwd 1 1 0 1 1 0 1 1 2 3 4 5 3 9 1 1 0 0 2")


@pytest.mark.parametrize("pair", ["3x4", "3,4", "3 4", "3, 4", "3X4", "[3,4]"])
def test_named_options(pair):
    request = read(
        f"--dtype bf16 --g 9 --n=10 --K 11 --c 12 --filter {pair} --input 30x40 --strides 5 6 "
        "--dilations 2,1 --left-pads 7x8 --right_pads 13x14"
    )
    assert (request.problem.model_dump(mode="json"), request.split_k) == (FIELDS, "sweep")


def test_one_value_serves_every_axis():
    request = read("--n 1 --k 1 --c 1 --filter 3 --input 5x6x7 --left-pads 1 --split-k 2")
    assert request.problem.filter == (3, 3, 3)
    assert (request.problem.right_pads, request.split_k) == ((1, 1, 1), 2)


@pytest.mark.parametrize(
    ("op", "field"), [("fmha_fwd", "lse"), ("moe_gemm", "combine"), ("pool_fwd", "return_index")]
)
def test_a_switch_is_a_word_or_a_digit(op, field):
    found = [read_arguments(op, [f"--{field}", it]).problem for it in ("1", "True", "0", "false")]
    assert [getattr(problem, field) for problem in found] == [True, True, False, False]


def test_options_without_sizes_change_the_example():
    example = operation_named(OP).example
    assert read("").problem == example
    changed = read("--dtype bf16 --left-pads 2").problem
    assert (changed.dtype.name, changed.input, changed.right_pads) == (
        "bf16",
        example.input,
        (2, 2),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"4 1 1 1 0 1 {TAIL}", r"dtype \(argument 1\) is 4"),
        (f"1 4 1 1 0 1 {TAIL}", r"layout \(argument 2\) is 4"),
        ("1 1 1", r"init \(argument 4\) is missing"),
        ("1 1 1 1 0 1 4", r"ndim \(argument 7\) is 4"),
        (f"1 1 1 1 0 1 {TAIL} 1 1", "16 arguments must follow it, or 17 with split_k; found 18"),
        (f"1 1 1 1 0 1 {TAIL} two", r"split_k \(argument 24\) is 'two'"),
        ("1 1 1 1 0 1 1 1 1 1.5 1 3 8 1 1 0 0", r"K \(argument 10\) is '1.5'"),
        ("1 1 1 1 0 1 1 1 -1 1 1 3 8 1 1 0 0", r"N \(argument 9\) is -1"),
        ("1 1 1 1 0 1 1 1 1 1 1 3 8 0 1 0 0", r"strides \(argument 14\) holds 0"),
        ("1 1 1 1 0 1 1 1 1 1 1 9 8 1 1 0 0", "filter spans 9"),
        (f"1 1 1 1 0 1 1 {'9' * 5000} 1 1 1 3 8 1 1 0 0", r"G \(argument 8\) .* 15 digits"),
        (f"1 1 1 1 0 1 {TAIL} --n 4", "'--n' is not an option that can follow"),
        ("--stride 2", "did you mean --strides"),
        ("--n 1 --k 2", "missing --c, --filter, --input"),
        ("--g 1 --g 2", "--g is given twice"),
        ("--g 1 2", "--g takes one value"),
        ("--g", "--g needs a value"),
        ("--strides 1x2x3", "strides has 3 values"),
        ("--dtype half", "--dtype: unknown data type 'half'"),
    ],
    ids=lambda text: text[:40],
)
def test_an_error_names_the_argument(text, message):
    with pytest.raises(ckprof.InputError, match=message):
        read(text)


WORDS = (
    "0 1 2 3 -1 1073741824 x 3x3 , ' # \\ | -- --g --n --input --filter -n -g -F -m trans -z same"
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.sampled_from(
        [OP, f"{OP} 1 1 1 1 0 1 1 1 1 1 1 1", "MIOpenDriver conv -I NHWC", "ckProfiler"]
    ),
    st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=3), max_size=8),
)
def test_any_words_give_problems_or_a_message(start, words):
    try:
        problems = ckprof.parse(" ".join([start, *words]))
    except (ckprof.InputError, ckprof.UnsupportedError) as error:
        assert str(error)
    else:
        assert all(min(problem.output) >= 1 for problem in problems)


@pytest.mark.parametrize("words", ["gemm --devise emu", "--from absent --devise emu"])
@pytest.mark.parametrize("command", ["run", "tune"])
def test_a_misspelt_option_is_no_part_of_the_problem(capsys, command, words):
    assert invoke([command, *words.split()]) == 2
    assert "did you mean --device?" in capsys.readouterr().err


def test_a_plain_float_field_takes_a_real_number():
    class Scaled(GemmProblem):
        factor: float = 1

    operation = replace(operation_named("gemm"), problem=Scaled)
    words = {"m": ["8"], "n": ["8"], "k": ["8"], "dtype": ["fp16"], "factor": ["-2.5e-1"]}
    assert problem_of(operation, {}, words, str).factor == -0.25
