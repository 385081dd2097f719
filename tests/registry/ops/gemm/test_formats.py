"""ckProfiler's GEMM commands and their output, and CSV files."""

from pathlib import Path

import pytest

import ckprof
from ckprof.profiler.cli import app, ck
from ckprof.profiler.io.formats.lists import read_list
from ckprof.registry.errors import CkprofError
from ckprof.registry.hardware.targets import TARGETS
from tests.registry.ops.gemm.support import gemm, supporting

SIZES = "--m 96 --n 48 --k 64"
TABLE = "name,m,n,k,dtype,layout\nsmall,96,48,64,bf16,mk_kn\n"


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("gemm 2 1 1 2 0 1 96 48 64 -1 -1 -1 3 100", "gemm --dtype bf16"),
        ("gemm 3 2 1 1 0 1 96 48 64 100 48 -7", "gemm --dtype int8 --layout crr --stride-a 100"),
        ("gemm 4 1 1 1 0 1 96 48 64 -1 -1 -1", "gemm --dtype fp8 --c-dtype fp8"),
        (
            "gemm_universal 7 3 1 1 0 1 96 48 64 -1 -1 -1 2 1 10 0",
            "gemm --dtype fp8 --layout km_nk",
        ),
        ("gemm_splitk 0 0 1 1 0 1 96 48 64 -1 -1 -1 4", "gemm --dtype fp32 --layout mk_kn"),
        ("gemm_streamk 1 1 1 1 0 1 96 48 64 0 0 0 5", "gemm_streamk --grid 5"),
        ("gemm_universal_streamk 1 1 1 1 0 1 96 48 64 -1 -1 -1 1 -1", "gemm --partition one_tile"),
        (
            "gemm_universal_streamk 1 1 1 1 0 1 96 48 64 -1 -1 -1 0 9",
            "gemm --partition data_parallel",
        ),
        (
            "batched_gemm 1 1 1 1 0 1 96 48 64 -1 -1 -1 -1 0 5000 8",
            "batched_gemm --batch-count 8 --batch-stride-b 0 --batch-stride-c 5000",
        ),
        (
            "gemm_bilinear 1 1 1 1 0 1 96 48 64 -1 -1 0 56 0.5 -1e-2",
            "gemm_bilinear --stride-d0 0 --stride-c 56 --alpha 0.5 --beta -0.01",
        ),
        (
            "gemm_add_multiply 1 1 1 1 0 1 96 48 64 -1 -1 0 64 56",
            "gemm --fusion add_multiply --stride-d0 0 --stride-d1 64 --stride-c 56",
        ),
        ("gemm_add_add_fastgelu 1 1 1 1 0 1 96 48 64 -1 -1 -1 -1 -1", "gemm_add_add_fastgelu"),
    ],
)
def test_cks_arguments_mean_the_same_as_named_options(line, named):
    assert ckprof.parse(line) == ckprof.parse(f"{named} {SIZES}")


def test_groups_and_their_split():
    [request] = read_list(
        "grouped_gemm 1 0 1 1 0 1 8,0 16,24 4,4 9,-1 -1,-1 -1,32 3 1 10", ""
    ).requests
    fields = {"layout": "mk_kn", "stride_a": (9, -1), "stride_c": (-1, 32)}
    assert (request.problem, request.split_k) == (gemm((8, 0), (16, 24), (4, 4), **fields), 3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("gemm 1 1 1 1 0 1 96 48 64 -1 -1 -1 3", "takes 12 or 14 arguments, found 13"),
        ("gemm 1 1 1 1 0 1 96 -48 64 -1 -1 -1", r"N \(argument 8\) is -48"),
        ("gemm 1 1 1 1 0 1 96 48 64 63 -1 -1", "stride_a is 63"),
        ("gemm_bilinear 1 1 1 1 0 1 96 48 64 -1 -1 -1 -1 one 1", r"alpha \(argument 14\)"),
        ("grouped_gemm 1 0 1 1 0 1 8,8 8 8,8 8,8 8,8 8,8", "n has 1 values, but m has 2"),
        ("gemm_universal 6 1 1 1 0 1 96 48 64 -1 -1 -1 1", "in fp16 computed in fp8"),
        ("scaled_gemm 1 1 1 1 0 1 96 48 64 -1 -1 -1 -1", "named options only"),
        (TABLE.replace("layout", "layuot"), "did you mean layout"),
        (TABLE.replace("96", "4.000"), "line 2: m is '4.000'"),
        (TABLE.replace("96", "4,096"), "line 2: has 7 cells"),
        (TABLE.replace("bf16", ""), "line 2: missing dtype"),
        (TABLE.replace("layout", "m"), "'m' is there twice"),
        ("m,n\n1,2", "do not say which operation"),
    ],
)
def test_bad_input_names_the_cause(text, words):
    with pytest.raises(CkprofError, match=words):
        ckprof.parse(text)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n").replace(",", ";").upper().replace("SMALL", "small"),
        "My shapes\n\n# m,n,k\n" + TABLE.replace(",", "\t") + "\t\t\n# gone\t1\t1\t1\n",
        '"Layout", "K", "N", "M", "DType", "Name", "Owner",\nrrr, 64.0, 48, 96, bf16, "small", me,',
    ],
)
def test_a_table_as_people_save_it(text):
    [request] = read_list(text, "").requests
    assert (request.label, request.problem) == ("small", gemm(96, 48, 64, "bf16", layout="mk_kn"))


def test_a_table_takes_its_operation_from_a_column_or_from_the_command():
    [request] = read_list(TABLE, "", "gemm_add_relu").requests
    assert request.problem.fusion.name == "add_relu"
    [request] = read_list('op,m,n,k,split_k\ngrouped_gemm,"8,16",8,8,2', "").requests
    assert (request.problem.m, request.split_k) == ((8, 16), 2)


def test_every_line_of_cks_lists_and_every_benchmark_row_has_an_instance(shared_data):
    workloads = Path(__file__).parents[4] / "benchmarks" / "workloads"
    for path in (*shared_data.glob("ckprofiler/*gemm*.txt"), *workloads.glob("gemm*.csv")):
        listing = read_list(path.read_text(), path.name)
        assert len(listing.requests) == len(path.read_text().splitlines()) - (path.suffix == ".csv")
        for request in listing.requests:
            split_k = 1 if request.split_k == "sweep" else request.split_k
            assert supporting(request.problem, TARGETS["sm_90a"], split_k)


@pytest.mark.parametrize(
    ("line", "start", "token"),
    [
        ("gemm 1 1 1 1 0 1 96 48 64 -1 -1 -1", "Best Perf for datatype = f16 ALayout =  RowM", 33),
        ("gemm_splitk 1 1 1 1 0 1 96 48 64 -1 -1 -1 2", "Best Perf for datatype = f16", 36),
        ("batched_gemm 1 1 1 1 0 1 96 48 64 -1 -1 -1 -1 -1 -1 1", "Best Perf: ", 4),
    ],
)
def test_cks_log_reader_finds_the_tflops(capsys, line, start, token):
    assert ck.invoke([*line.split(), "--device", "emu:gfx942", "--instance", "0"]) == 0
    last = capsys.readouterr().out.splitlines()[-1]
    words = last.split()
    assert last.startswith(start)
    assert words[token + 1] == "TFlops,"
    assert float(words[token]) == pytest.approx(2e-9 * 96 * 48 * 64 / float(words[token - 2]), 1e-4)


def test_fp8_on_a_command_line_is_the_flavour_of_the_device(capsys):
    for arch, flavour in (("gfx942", "fp8_fnuz"), ("gfx950", "fp8")):
        app.invoke(f"run gemm {SIZES} --dtype fp8 --device emu:{arch} --dry-run --json".split())
        assert f'"dtype": "{flavour}"' in capsys.readouterr().out


def test_an_operation_that_we_lack_is_named_with_the_nearest(capsys):
    assert app.invoke(["run", "gemm_add_relu_add_layernorm"]) == 2
    assert "yet; the nearest is gemm_add_relu" in " ".join(capsys.readouterr().err.split())


def test_the_manuals_examples_have_instances():
    page = (Path(__file__).parents[4] / "docs" / "reference" / "gemm.md").read_text()
    commands, table = (page.split(f"```{kind}\n")[1].split("```")[0] for kind in ("sh", "csv"))
    problems = ckprof.parse(commands.replace(" --peer", "")) + ckprof.parse(table)
    assert len(problems) == 6
    assert all(supporting(problem, TARGETS["gfx942"]) for problem in problems)
