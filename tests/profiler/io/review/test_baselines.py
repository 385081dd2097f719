"""Other tools' times as the baseline of `compare` and `report`."""

import json
import re

import pytest

from ckprof.profiler.select.store.database import Store
from tests.profiler.cli.support import EMULATOR, LINE
from tests.profiler.io.review.support import H100, column, result, run, saved

MI300X = {"name": "MI300X", "arch": "gfx942", "compute_units": 304, "emulated": False}
COLD, HOT = (result("a", 100.0, cold=cold) for cold in (True, False))
SIZES = "-m 4096 -n 4096 -k 4096"
TUNED = """\
cu_num,M,N,K,bias,dtype,outdtype,scaleAB,us,kernelName
80,4096,4096,4096,False,torch.float16,torch.float16,False,900,narrow
304,4096,4096,4096,False,torch.float16,torch.float16,False,300,wide
304,16,4096,4096,False,torch.float16,torch.float16,False,20,thin
"""
HEADER = "transA,transB,M,N,K,alpha,lda,beta,ldb,ldc,{}-Gflops,us\n"
ROW = "T,N,4096,4096,4096,1,4096,0,4096,4096,1,{}\n"
SOLUTIONS = "".join(
    f"[{n}]:{HEADER.format('hipblaslt')}{ROW.format(us)}" for n, us in enumerate((500, 300, 400))
)
EXAMPLE = """\
+ bin/tile_example_gemm_universal -k=4096 -m=4096{}
Run Gemm kernel with M=4096 N=4096 K=4096 Persistent=off : 0.3 ms, 458.1 TFlops, 335 GB/s,
The GPU verification result is:{}
"""
BATCHED = (
    "ckProfiler gemm_universal 1 1 1 1 0 1 4096 4096 4096 -1 -1 -1 1 1 10 512\nrotating count: 8\n"
    "Best Perf for datatype = f16 M = 4096 KBatch = 1: 0.3 ms, 458.1 TFlops, 335 GB/s, Xdl<256>\n"
)


def records(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


@pytest.mark.parametrize(
    ("source", "text", "ours"),
    [
        ("AITER", TUNED, COLD),
        ("TunableOp", "GemmTunableOp_Half_TN,tn_4096_4096_4096,Default,0.3\n", HOT),
        ("hipBLASLt", f"hipblaslt-bench {SIZES} --transA T --rotating 512\n{SOLUTIONS}", COLD),
        ("hipBLASLt", f"hipblaslt-bench {SIZES} --transA T\n{SOLUTIONS}", HOT),
        (
            "rocBLAS",
            f"./rocblas-bench -f gemm -r h {SIZES} --transposeA T\n{HEADER.format('rocblas')}"
            + ROW.format(300),
            HOT,
        ),
        ("CK", EXAMPLE.format("", "correct"), COLD),
        ("CK", EXAMPLE.format(" -flush_cache=false", "correct"), HOT),
        ("CK", BATCHED, COLD),
    ],
)
def test_a_tools_best_time_on_our_card_is_the_baseline(compare, source, text, ours):
    [change] = records(compare(text, run(ours, device=MI300X), "--json"))
    assert (change["verdict"], change["gain"]) == ("faster", pytest.approx(3))
    assert (change["old"]["source"], change["new"]["source"]) == (source, "ckprof")


def test_the_columns_say_whose_times_they_are_and_rows_that_were_not_run_are_not_lost(compare):
    outcome = compare(TUNED, run(COLD, device=MI300X), "--fail-over", "5%")
    assert re.search(r"AITER +ckprof", outcome.out)
    assert (outcome.status, outcome.err) == (
        0,
        "note: left out 1 problem that only the table has\n",
    )


@pytest.mark.parametrize(
    ("ours", "reason"),
    [
        (run(COLD, device={**H100, "compute_units": 132}), "the devices differ: 80 CUs, then NVID"),
        (run(HOT, device=MI300X), "cold cache, and the other with a hot one"),
    ],
)
def test_a_time_from_another_card_or_cache_is_shown_but_not_judged(compare, ours, reason):
    [change] = records(compare(TUNED, ours, "--json"))
    assert (change["verdict"], bool(change["gain"])) == ("unlike", True)
    assert reason in change["reason"]


def test_a_table_without_types_takes_an_operation_and_fp8_is_the_cards_flavour(compare):
    table = "gfx,cu_num,M,N,K,splitK,us\ngfx942,304,6,256,1024,2,50\n"
    problem = {"dtype": "fp8_fnuz", "m": 6, "n": 256, "k": 1024}
    problem |= {"a_scale": "1x128", "b_scale": "128x128"}
    ours = run(COLD, device=MI300X) | {"op": "scaled_gemm", "problem": problem}
    assert "name an operation" in " ".join(compare(table, ours).err.split())
    [change] = records(compare(table, ours, "--op", "gemm_ab_scale", "--json"))
    assert (change["verdict"], change["gain"]) == ("slower", 0.5)


def test_an_example_that_failed_its_check_is_no_baseline(compare):
    [change] = records(compare(EXAMPLE.format("", "fail"), run(COLD), "--json"))
    assert (change["verdict"], change["old"]) == ("new", None)


def test_a_hot_run_leaves_the_store_alone(cli, uid):
    before = Store().contents()
    assert cli(f"run {LINE} {EMULATOR} --instance {uid} --batch 7 --hot-cache").status == 0
    assert Store().contents() == before


def test_a_file_without_times_says_so(compare):
    outcome = compare("GemmTunableOp_Half_TN,tn_4096_4096_4096\n", run(COLD))
    assert (outcome.status, "holds no times" in outcome.err) == (2, True)


def test_the_report_shows_the_baseline_beside_each_layer(opened, tmp_path):
    runs = [run(COLD, device=MI300X), run(result("b", 10.0, cold=False), m=16, device=MI300X)]
    page = opened(runs, "--baseline", saved(tmp_path / "table", TUNED))
    assert list(map(float, column(page, "layers", "Time of AITER, µs"))) == [300, 20]
    assert column(page, "layers", "Beside AITER") == ["3.00\xd7", ""]
    assert "Speed beside AITER" in page.inner_text("#headline")
    assert "cannot be compared with the baseline's" in page.inner_text("#notices")
