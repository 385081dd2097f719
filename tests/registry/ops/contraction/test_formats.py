"""The ways to write a contraction."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import ckprof
from ckprof.profiler.io.formats.lists import read_list
from ckprof.registry.errors import InputError
from ckprof.registry.ops.contraction.matrices import Matrices
from tests.registry.ops.contraction.support import contraction

ROOT = Path(__file__).parents[4]
BATCHED = contraction("bmk,bkn->bmn", "b=2 m=3 k=4 n=5", "fp32")
YAML = """\
---
Log Level: [ HIPTENSOR_LOG_LEVEL_ERROR ]
Tensor Data Types:
  - [ HIP_R_32F, HIP_R_32F, NONE_TYPE, HIP_R_32F, HIP_R_16BF ]
  - [ HIP_C_64F, HIP_C_64F, HIP_C_64F, HIP_C_64F, HIP_C_64F ]
Operators:
  - HIPTENSOR_OP_IDENTITY
Alphas:
  - [1.5]
Betas:
  - [0]
  - [2]
Lengths:
  - [[5, 3], [7, 3], [5, 7]]
Strides:
  - []
Modes:
  - [[0, 9], [4, 9], [0, 4]]
...
"""


@pytest.mark.parametrize(
    "text",
    [
        'contraction "bmk,bkn->bmn" b=2 m=3 k=4 n=5 --dtype fp32',
        "contraction 'bmk, bkn -> bmn' --dtype fp32 n=5 m=3 k=4 b=2",
        "contraction bmk, bkn \N{RIGHTWARDS ARROW} bmn b=2,m=3,k=4,n=5 --dtype=fp32",
        "contraction --einsum bmk,bkn->bmn --extents b=2 m=3 k=4 n=5 --dtype fp32",
        "contraction_scale bmk,bkn->bmn b=2 m=3 k=4 n=5 --dtype fp32 --compute-type fp32",
        "contraction bmk,bkn->bmn b=2 m=3 k=4 n=5 --dtype fp32 --alpha 1.0 --strides-a 12,4,1",
        'name,einsum,extents,dtype\nmine,"bmk,bkn->bmn",b=2 m=3 k=4 n=5,FP32',
        "einsum;extents;dtype\r\nbmk,bkn->bmn;b = 2, m = 3, k = 4, n = 5;fp32\r\n",
    ],
)
def test_spellings_of_one_problem(text):
    assert ckprof.parse(text) == [BATCHED]


def test_tensors_are_indexed_as_the_expression_says():
    [problem] = ckprof.parse("einsum,extents,beta\n'aA,Ab->ba',a=2 A=3 b=4,2".replace("'", '"'))
    shapes = {name: it.shape for name, it in {**problem.inputs, **problem.outputs}.items()}
    assert shapes == {"a": (2, 3), "b": (3, 4), "d": (4, 2), "e": (4, 2)}
    assert (problem.flop, problem.bytes) == (48, 52)


def test_the_record_reads_back(cli):
    words = "contraction mk,nk m=2 n=3 k=4 --dtype cfp64 --alpha 1-2i --beta 0.1 --strides-e 1,2"
    [record] = cli(f"run {words} --dry-run --json").records
    assert (record["problem"]["alpha"], record["problem"]["beta"]) == ("1-2j", 0.1)
    assert [type(BATCHED).model_validate(record["problem"])] == ckprof.parse(words)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("mk,kn->mn m=2 k=3", "give the extent of n"),
        ("mk,kn->mn", "give the extent of each mode"),
        ("mk,kn- m=2 k=3 n=4", "put it in quotes"),
        ("mk,kn->mx m=2 k=3 n=4 x=2", "mode x, but neither operand"),
        ("mk,kn->mm m=2 k=3 n=4", "mode m twice"),
        ("mk,kn,nx->mx m=2 k=3 n=4 x=2", "expected two operands"),
        ("...k,kn->...n k=3 n=4", "expected two operands"),
        ("mk,kn->mn m=2 k=3 n=4 x=2", "x has an extent, but is not in"),
        ("mk,kn->mn m=2 k=3 n=4 m=2", "given twice"),
        ("mk,kn->mn m=-1 k=3 n=4", "found 'm=-1'"),
        ("mk,kn->mn m=2.5 k=3 n=4", "found 'm=2.5'"),
        ("mk,kn->mn m=2000000000 k=3 n=4", "M modes may make at most"),
        ("abcdefgk,k->abcdefg a=2 b=2 c=2 d=2 e=2 f=2 g=2 k=2", "7 M modes; 6 is the most"),
        ("mk,kn->mn m=2 k=3 n=4 --alpha 1j", "alpha is complex, but fp16 is not"),
        ("mk,kn->mn m=2 k=3 n=4 --beta nan", "--beta: must be finite"),
        ("mk,kn->mn m=2 k=3 n=4 --compute-type bf16", "must be native for fp16"),
        ("mk,kn->mn m=2 k=3 n=4 --dtype int8", "choose from fp16"),
        ("mk,kn->mn m=2 k=3 n=4 --strides-a 1,2,3", "strides_a has 3 values, but a has 2 modes"),
        ("mk,kn->mn m=2 k=3 n=4 --strides-e 2,1", "elements of e overlap"),
        ("mk,kn->mn m=2 k=3 n=4 --strides-d 4,1", "needs a beta"),
        ("0 0 2 1", "expected an expression"),
    ],
)
def test_bad_input_names_its_cause(cli, words, message):
    outcome = cli(f"run contraction {words} --dry-run", columns=400)
    assert outcome.status == 2
    assert message in outcome.err


@pytest.mark.parametrize(("number", "layout"), list(enumerate(["kn", "kk", "mn", "mk"])))
def test_ckprofilers_layouts(number, layout):
    [problem] = ckprof.parse(f"contraction_bilinear 1 0 2 {number} 1 1 0 1 1.5 -2 2 3 4 5 6 7")
    assert (str(problem.dtype), problem.compute_type) == ("fp64", "fp32")
    assert (problem.alpha, problem.beta) == (1.5, -2)
    a, b, d = problem.inputs.values()
    assert (a.shape, b.shape, d.shape) == ((2, 3, 6, 7), (4, 5, 6, 7), (2, 3, 4, 5))
    assert a.strides == ((126, 42, 7, 1) if layout[0] == "k" else (3, 1, 42, 6))
    assert b.strides == ((210, 42, 7, 1) if layout[1] == "k" else (5, 1, 140, 20))
    assert Matrices.of(problem).layout == layout


def test_ckprofilers_strides_give_e_before_d():
    strides = "8 4 2 1  1 2 4 8  16 8 2 1  0 0 2 1"
    [problem] = ckprof.parse(f"contraction_bilinear 2 0 2 1 1 1 0 1 1 1 2 2 2 2 2 2 {strides}")
    assert (problem.strides_b, problem.strides_e, problem.strides_d) == (
        (1, 2, 4, 8), (16, 8, 2, 1), (0, 0, 2, 1),
    )  # fmt: skip
    with pytest.raises(InputError, match="takes 15 or 27 arguments, found 16"):
        ckprof.parse("contraction_scale 0 0 2 1 1 1 0 1 1 1 2 2 2 2 2 2")


def test_cks_test_shapes(shared_data):
    text = (shared_data / "ck_test_shapes.txt").read_text().split("## contraction")[1]
    lines = re.findall(r"(?m)^([26]) (.*)", text.split("\n## ")[0])
    assert len(lines) == 8
    for rank, lengths in lines:
        [problem] = ckprof.parse(f"contraction_scale 0 0 {rank} 2 1 1 0 1 1 {lengths}")
        assert problem.flop == 2 * np.prod(list(map(int, lengths.split())))


def test_ckprofilers_output(ckprof_ck):
    outcome = ckprof_ck(
        "contraction_bilinear 1 1 2 1 1 1 0 1 1.1 2.2 3 3 3 3 3 3 --device emu:gfx942"
    )
    assert outcome.status == 0
    assert re.fullmatch(
        r"Best Perf: \S+ ms, \S+ TFlops, \S+ GB/s, contraction\.tiled<.*dtype=fp64.*",
        outcome.out.splitlines()[-1],
    )


def test_cgemm():
    [problem] = ckprof.parse("cgemm --m 5 --n 6 --k 7 --dtype fp64 --layout km_nk --alpha 2j")
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(*shape, 2)) @ [1, 1j] for shape in ((5, 7), (7, 6)))
    assert [tensor.strides for tensor in problem.inputs.values()] == [(1, 5), (1, 7)]
    got = ckprof.select(problem, device="emu:gfx942")(a=a, b=b)["e"]
    np.testing.assert_allclose(got, 2j * a @ b, rtol=0, atol=1e-13)
    with pytest.raises(InputError, match="missing --k"):
        ckprof.parse("cgemm --m 5 --n 6")


@pytest.mark.parametrize(
    "text", [YAML, "\N{ZERO WIDTH NO-BREAK SPACE}" + YAML.replace("\n", "\r\n")]
)
def test_hiptensors_yaml(text):
    fields = {"alpha": 1.5, "strides_a": (1, 5), "strides_b": (1, 7), "strides_e": (1, 5)}
    shape = "ab,cb->ac", "a=5 b=3 c=7"
    assert ckprof.parse(text) == [
        contraction(*shape, "fp32", compute_type="bf16", **fields),
        *(contraction(*shape, "cfp64", beta=beta, strides_d=(1, 5), **fields) for beta in (0, 2)),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[7, 3]", "[7, 4]", "mode 9 is both 3 and 4 long"),
        ("[7, 3]", "[7]", "other ranks than its Modes"),
        ("[7, 3]", "7", "three lists of numbers"),
        ("HIP_R_16BF", "HIP_R_8I", "unknown data type 'HIP_R_8I'"),
        ("[1.5]", "[one]", "Alphas holds"),
        ("[1.5]", "[]", "Alphas holds"),
        ("Alphas", "Alpha", "did you mean Alphas"),
        ("  - [0]\n  - [2]", "  - 2", "Betas must be a list of lists"),
        ("  - []", "  - [[1, 5]]", "Strides of entry 1"),
    ],
)
def test_faults_in_hiptensors_yaml(old, new, message):
    [fault] = read_list(YAML.replace(old, new), "mine.yaml").faults
    assert message in fault


def test_what_hiptensors_yaml_asks_for_is_never_dropped_silently():
    for text in (
        YAML.replace("IDENTITY", "SQRT"),
        YAML.replace("Modes:", "Memory Layouts: [ROW_MAJOR]\nModes:"),
    ):
        listing = read_list(text, "mine.yaml")
        assert (listing.requests, listing.lacking.total()) == ([], 1)


def test_the_manuals_examples(cli):
    page = (ROOT / "docs" / "reference" / "contraction.md").read_text()
    text = re.search(r"(?s)```sh\n(.*?)```", page)[1]
    for line in text.splitlines():
        [record] = cli("", *shlex.split(line)[1:], "--dry-run", "--json").records
        assert record["op"] == "contraction"
