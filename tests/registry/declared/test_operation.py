"""Operations that a user declares: their problems, their references and their checks."""

import re

import numpy as np
import pytest

import ckprof
from ckprof.extend import hip_kernel, operation
from tests.registry.declared.conftest import EMULATOR, assert_passes, judged, line_of, verdicts

VECTOR = {"sizes": {"n": 200}, "inputs": {"x": "n"}, "outputs": {"y": "n"}}
SHAPE = {"grid": "cdiv(n, 64)", "block": 64}
SLOPE = 3


def each_element(parameters, statement):
    return f"""__global__ void k({parameters}, int n) {{
      const int i = blockIdx.x * 64 + threadIdx.x;
      if (i < n) {{ {statement}; }} }}"""


def steeper(x):
    return SLOPE * x


def test_its_problems_are_read_like_any_other():
    @operation(sizes={"n": 8, "batch": 2}, parameters={"eps": 0.5}, require="n % 2 == 0",
               inputs={"x": "batch, n"}, outputs={"y": "fp16[batch, n // 2]"})  # fmt: skip
    def halve(x):
        return x[:, ::2]

    assert ckprof.parse("halve --n 6 --eps 1e-3") == [halve(n=6, eps=0.001)]
    assert ckprof.parse("op,n,batch\nhalve,4,3\n") == [halve(n=4, batch=3)]
    assert (halve().with_batch(5).outputs["y"].shape, halve().bytes) == ((5, 4), 64 + 16)
    with pytest.raises(ckprof.InputError, match="halve requires n % 2 == 0"):
        ckprof.parse("halve --n 7")


def test_a_smaller_problem_keeps_the_tails():
    @operation(sizes={"m": 100_003, "n": 4096}, inputs={"x": "m, n"}, outputs={"y": "m"})
    def rows(x):
        return x.sum(1)

    small = rows().shrink(10**7)
    assert (small.m % 64, small.n % 64) == (100_003 % 64, 0)
    assert 10**5 < small.m * small.n < 10**7


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_the_default_tolerance_passes_a_long_sum_and_no_faulty_one(device, dtype):
    @operation(sizes={"n": 130, "k": 2000}, inputs={"x": "n, k"}, outputs={"y": "n"}, dtypes=dtype)
    def rows(x):
        return x.sum(1)

    source = each_element(
        "const DTYPE* x, DTYPE* y, int k",
        """enum {none, last_term, zeros, unwritten, narrow_sum};
        float sum = 0;
        for (int j = 0; j < k - (BUG == last_term); ++j) {
          sum += float(x[i * k + j]);
          if (BUG == narrow_sum) sum = __uint_as_float(__float_as_uint(sum) & ~0xfffu << 4);
        }
        if (BUG != unwritten || i) y[i] = BUG == zeros ? 0 : sum""",
    )
    bugs = ["last_term", "zeros", "unwritten", "narrow_sum"]
    hip_kernel(rows, source, tune={"BUG": ["none", *bugs]}, **SHAPE)
    found = verdicts(judged(rows(), device), "BUG")
    assert found == {"none": "ok", **dict.fromkeys(bugs, "wrong")}


def test_indices_an_update_in_place_and_an_integer_output(device):
    @operation(
        sizes={"n": 150},
        inputs={"x": "n", "index": "int32[n]", "y": "n"},
        outputs={"y": "n", "twice": "int32[n]"},
        data=lambda random, n: {"index": random.permutation(n)},
    )
    def gather(x, index, y):
        return y + steeper(x[index]), 2 * index

    statement = "y[i] += 3 * x[index[i]]; twice[i] = 2 * index[i] + (i == WRONG_AT)"
    source = each_element("const float* x, const int* index, float* y, int* twice", statement)
    hip_kernel(gather, source, tune={"WRONG_AT": [-1, 149]}, **SHAPE)
    assert verdicts(judged(gather(), device), "WRONG_AT") == {-1: "ok", 149: "wrong"}


def test_a_reference_in_pytorch_checks_and_is_the_peer(device):
    torch = pytest.importorskip("torch")

    @operation(**VECTOR, arrays="torch")
    def silu(x):
        return torch.nn.functional.silu(x)

    hip_kernel(
        silu, each_element("const float* x, float* y", "y[i] = x[i] / (1 + expf(-x[i]))"), **SHAPE
    )
    report = ckprof.profile(silu(), device, peer=True)
    assert_passes(report)
    assert report.peer.timing or device == EMULATOR, report.peer.reason


def test_an_error_in_the_reference_comes_back_from_the_worker_with_its_line():
    @operation(**VECTOR)
    def broken(x):
        return x.no_such_method()

    hip_kernel(broken, "__global__ void k() {}", **SHAPE)
    words = f"{__file__}, line {line_of(__file__, 'no_such_method')}: the reference: AttributeError"
    with pytest.raises(ckprof.CkprofError, match=re.escape(words)):
        ckprof.profile(broken(), EMULATOR)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda x: x[1:], "gives y the shape (199,), but (200,) is declared"),
        (lambda x: None, "must return y"),
        (lambda x: (x, x), "must return y"),
        (lambda x: np.sqrt(-x), "gives NaN in y"),
    ],
)
def test_a_reference_that_gives_no_answer_is_refused(answer, message):
    @operation(**VECTOR)
    def odd(x):
        return answer(x)

    with pytest.raises(ckprof.InputError, match=re.escape(message)):
        odd().reference({"x": np.ones(200)})


def test_an_edit_of_what_the_reference_calls_changes_the_check(monkeypatch):
    def version():
        @operation(**VECTOR)
        def slope(x):
            return steeper(x)

        return slope().check_version

    first = version()
    assert version() == first
    monkeypatch.setitem(globals(), "SLOPE", 4)
    assert version() != first


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sizes": {"N": 4}}, "write it as n"),
        ({"sizes": {"n": 0}}, "must be 1 or more"),
        ({"sizes": {"n": 4, "flop": 4}}, "the name flop is taken"),
        ({"inputs": {"x": "m"}}, "shape of x: unknown name 'm'"),
        ({"inputs": {"x": "n n"}}, "is no expression"),
        ({"inputs": {"x": "n - 300"}}, "gives -100"),
        ({"inputs": {"x": "float[n]"}}, "unknown data type 'float'"),
        ({"inputs": {"z": "n"}}, "the reference: unknown parameter 'x'"),
        ({"outputs": {"x": "2 * n"}}, "changed in place"),
        ({"outputs": {}}, "outputs is empty"),
        ({"dtypes": []}, "dtypes is empty"),
        ({"tolerance": float("nan")}, "tolerance is nan"),
        ({}, "there is an operation gemm already"),
    ],
)
def test_a_bad_declaration_is_refused_with_its_line(given, message):
    def gemm(x):
        return x

    with pytest.raises(ckprof.InputError, match=re.escape(message)) as caught:
        operation(**VECTOR | given)(gemm)
    assert f"{__file__}, line {line_of(__file__, 'VECTOR |' + ' given')}: " in str(caught.value)
