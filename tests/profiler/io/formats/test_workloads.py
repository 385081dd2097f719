"""CSV, YAML and JSON workloads."""

from pathlib import Path

import pytest

import ckprof
from ckprof.profiler.io.formats.base import Request
from ckprof.profiler.io.formats.lists import read_list, read_source
from ckprof.profiler.io.formats.readers.workloads import workload_text
from ckprof.registry.catalog.operations import operations

COMMAND = "gemm --m 4096 --n 48 --k 64 --dtype bf16"
CSV = "name,count,m,n,k,dtype\nqkv,1200,4096,48,64,bf16\n"
YAML = "problems:\n  - {name: qkv, count: 1200, m: 4096, n: 48, k: 64, dtype: bf16}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "sep=;\r\nMy model;;\r\n\r\n" + CSV.upper().replace("QKV", "qkv").replace(",", ";"),
        CSV.replace("4096", '"4,096"').replace("1200", "1.200") + "Total,1200,4096,48,64,\n",
        CSV.replace("4096", "4\N{NO-BREAK SPACE}096"),
        CSV.replace("1200", "600") + "\N{ZERO WIDTH NO-BREAK SPACE}" + CSV.replace("1200", "600"),
        CSV.replace("name", '"Time (us, cold)",note,note,name').replace("qkv", '1,"a,\nb",,qkv'),
        f"```csv\n{CSV}```\n",
        YAML,
        f"```yaml\n# Mine\n---\n{YAML}```".replace("\n", "\r\n"),
        YAML.removeprefix("problems:\n"),
        "name: a\ndtype: BF16\nProblems:\n- name: qkv\n  count: 1200\n  M: 4096\n  N: 48\n  K: 64",
        f"- name: qkv\n  count: 1200\n  command: {COMMAND}\n",
        '{"problems":[{"name":"qkv","count":1200,"M":4096,"N":48,"K":64,"dtype":"bf16"}]}',
    ],
)
def test_all_these_are_one_workload(tmp_path, text, encoding):
    (path := tmp_path / "workload").write_text(text, encoding, newline="")
    listing = read_source(str(path))
    found = [(each.problem, each.label, each.count) for each in listing.requests]
    assert (found, listing.faults) == ([(*ckprof.parse(COMMAND), "qkv", 1200)], [])


def test_what_stands_above_the_header_is_accounted_for():
    assert read_list(f"# Mine\n{COMMAND}\n,,\n\n{CSV}", "text").notes == ["ignored 1 title line"]


def test_a_decimal_comma():
    [problem] = ckprof.parse("op;m;n;k;alpha\ngemm_bilinear;8;8;8;0,25")
    assert problem.alpha == 0.25


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("4096", "4.000"), "line 2: m is '4.000'"),
        (CSV.replace("1200", "0"), "line 2: count is 0"),
        ('m,n,k,name\n1,2,3,"a\n4,5,6,b', "line 2: a quotation mark is not closed"),
        ('op,m,n,k\ngrouped_gemm,"4,096",8,8', "no thousands separators"),
        (YAML.replace("dtype", "dtyp"), "line 2: unknown key 'dtyp'; did you mean dtype"),
        (YAML.replace("m: 4096", "m: [[1]]"), "'m' takes a value or a plain list"),
        (YAML.replace("m: 4096", "m: 1, M: 2"), "given twice"),
        (YAML.replace("qkv", "!!python/object/apply:os.getpid []"), "only plain data"),
        (YAML + f"  - {{command: {COMMAND}, m: 1}}", "line 3: m cannot be given for a command"),
        (YAML + "  - words", "line 3: 'words' is not a command"),
        ("problems:\n  - {n: 1, k: 1, c: 1, filter: 1, input: 1}", "grouped_conv_fwd"),
    ],
)
def test_an_error_names_the_line_and_the_cause(text, message):
    with pytest.raises(ckprof.InputError, match=message):
        ckprof.parse(text)


def test_what_is_written_reads_back():
    problems = dict.fromkeys(each for it in operations() for each in (it.example, *it.samples))
    requests = [
        Request(problem, problem.op, label=f"#{number}: {{a, 'b'}} \N{MICRO SIGN}", count=number)
        for number, problem in enumerate(problems, start=1)
    ]
    listing = read_list(workload_text(requests), "text")
    assert not listing.faults
    read, written = (
        [(each.problem, each.label, each.count) for each in side]
        for side in (listing.requests, requests)
    )
    assert read == written


@pytest.mark.parametrize("name", ["007", "True", "+1"])
def test_a_name_stays_as_it_is_written(name):
    [request] = read_list(YAML.replace("qkv", name), "text").requests
    assert request.label == name


def test_the_examples():
    root = Path(__file__).parents[4]
    listing = read_source(str(root / "examples" / "resnext50.yaml"))
    assert sum(it.count for it in listing.requests if it.problem.op == "grouped_conv_fwd") == 53
    page = (root / "docs" / "guide" / "workloads.md").read_text()
    blocks = [page.split(f"```{kind}\n")[1].split("```")[0] for kind in ("text", "csv", "yaml")]
    assert [len(ckprof.parse(block)) for block in blocks] == [3, 2, 5]


@pytest.mark.parametrize(
    "text",
    [
        "op,reduce_op,n,c,input,filter\nOP,average,1,8,8x8,2\n",
        "- {op: OP, reduce_op: Average, n: 1, c: 8, input: 8x8, filter: 2}",
    ],
)
def test_a_row_cannot_average_under_the_name_of_max_pooling(text):
    listing = read_list(text.replace("OP", "max_pool2d_fwd"), "rows")
    assert not listing.requests
    assert ["max_pool2d_fwd takes maxima" in fault for fault in listing.faults] == [True]
    [request] = read_list(text.replace("OP", "pool_fwd"), "rows").requests
    assert request.problem.reduce_op == "average"
