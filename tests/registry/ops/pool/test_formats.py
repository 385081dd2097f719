"""ckProfiler's pooling commands, named options, tables, and CK's instance lists."""

import json
import re

import pytest

import ckprof
from ckprof.profiler.runtime.devices.discovery import describe
from tests.profiler.cli.test_docs import example
from tests.registry.ops.pool.support import assert_right, pool

PLANE = "--length 2 8 9 7 --wsize 3 2 --wstride 2 1 --wdilation 1 2 --pad1 1 0 --pad2 0 1"
VOLUME = (
    "--length 2 8 5 6 7 --wsize 2 3 1 --wstride 1 2 3 --wdilation 2 1 1 --pad1 0 1 0 --pad2 1 0 0"
)
FLAT = pool((9, 7), (3, 2), (2, 1), dilations=(1, 2), left_pads=(1, 0), right_pads=(0, 1))


def test_every_form_gives_the_same_problem():
    table = "n,c,input,filter,strides,dilations,left_pads,right_pads,return_index,op\n"
    texts = (
        f"./bin/ckProfiler max_pool2d_fwd 2 1 2 0 1 1 {PLANE}",
        "pool_fwd --n 2 --c 8 --input 9x7 --filter 3x2 --strides 2x1 --dilations 1x2 "
        "--left-pads 1x0 --right-pads 0x1 --return-index true",
        table + "2,8,9x7,3x2,2x1,1x2,1x0,0x1,TRUE,pool_fwd",
    )
    assert [ckprof.parse(text) for text in texts] == [[FLAT.changed(return_index=True)]] * 3


def test_the_two_commands_number_their_types_differently():
    flat = [ckprof.parse(f"max_pool2d_fwd {n} 1 2 0 1 0 {PLANE}")[0] for n in range(5)]
    deep = [ckprof.parse(f"pool3d_fwd {n} 1 2 0 1 0 1 {VOLUME}")[0] for n in (1, 5, 0, 3, 7)]
    for problems in (flat, deep):
        assert [one.dtype.name for one in problems] == ["fp32", "bf16", "fp16", "int8", "fp8"]
    assert (deep[0].reduce_op, deep[0].output) == ("average", (4, 3, 3))


def test_without_sizes_each_command_has_an_example_of_its_own_rank():
    assert ckprof.parse("max_pool2d_fwd")[0].ndim == 2
    [problem] = ckprof.parse("pool3d_fwd --dtype bf16 --strides 3")
    assert (problem.dtype.name, problem.strides) == ("bf16", (3, 3, 3))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"max_pool2d_fwd 2 1 2 0 1 {PLANE}", "takes 6 arguments before --length, found 5"),
        (f"max_pool2d_fwd 2 1 2 0 1 0 {VOLUME}", "--length takes 4 numbers, found 5"),
        ("max_pool2d_fwd 2 1 2 0 1 0 --length 2 8 9 7", "--wsize takes 2 numbers, found 0"),
        (f"max_pool2d_fwd 2 1 2 0 1 0 {PLANE} --pad1 0 0", "--pad1 is given twice"),
        (f"max_pool2d_fwd 2 1 2 0 1 0 {PLANE.replace('de 2 1', 'de 0 1')}", "--wstride"),
        (f"max_pool2d_fwd 2 1 2 0 1 0 {PLANE.replace('d1 1 0', 'd1 3 0')}", "only padding"),
        ("max_pool2d_fwd --reduce-op average", "for an average, use pool_fwd"),
        ("max_pool2d_fwd --dtype bf16 --reduce_op=average", "takes maxima"),
        (f"pool3d_fwd 2 1 2 0 1 0 0 {VOLUME}", "choose from 0 (fp16)"),
        (f"pool3d_fwd 0 1 2 0 1 1 1 {VOLUME}", "an average has no index"),
        (f"pool_fwd 0 1 2 0 1 0 {PLANE}", "max_pool2d_fwd or pool3d_fwd"),
    ],
)
def test_bad_arguments_name_their_cause(cli, command, cause):
    outcome = cli(f"run {command} --dry-run", columns=200)
    assert outcome.status == 2
    assert cause in outcome.err


def test_ckprofilers_output(ckprof_ck):
    outcome = ckprof_ck(f"pool3d_fwd 0 1 2 0 1 1 0 {VOLUME} --instance 0 --device emu:gfx942")
    *_, perf, length, best = outcome.out.splitlines()
    assert (outcome.status, length) == (0, "length = 2,8,5,6,7")
    time_ms, gbps, name = re.fullmatch(r"Perf: +(\S+) ms, (\S+) GB/s, (.+)", perf).groups()
    assert best == f"best perf = {time_ms} ms, {gbps} GB/s, {name}"
    assert float(time_ms) * float(gbps) * 1e6 == pytest.approx(16 * (210 * 2 + 36 * 6), 1e-4)


def test_tile_engines_file_gives_a_kernel_that_runs(imported, shared_data):
    [record], declared = imported(shared_data / "tile_engine" / "pooling_default_config.json")
    [instance] = (found.instance for found in declared.values())
    assert (instance.threads, instance.vector, instance.slices, record["lost"]) == (64, 2, 1, [])
    problem = FLAT.changed(return_index=True, propagate_nan=False)
    assert_right(problem, instance, describe("emu:gfx942"))


def test_every_point_of_a_sweep_is_accounted_for(imported, saved):
    tiles = {
        "block_m": [128, 256],
        "block_n": 4,
        "warp_m": 2,
        "warp_n": 1,
        "warp_tile_m": 64,
        "warp_tile_n": 4,
        "thread_tile_m": [4, 8],
        "thread_tile_n": 1,
    }
    traits = {"reduce_op": ["max", "avg", "min"]}
    path = saved(json.dumps({"tile_config": tiles, "trait_config": traits}), name="bf16.json")
    records, declared = imported(path)
    statuses = [record["status"] for record in records]
    assert [statuses.count(s) for s in ("imported", "merged", "no_counterpart")] == [1, 3, 8]
    [instance] = (found.instance for found in declared.values())
    assert (instance.dtype.name, instance.threads, instance.slices) == ("bf16", 128, 4)


def test_a_classic_string(imported, saved):
    text = "DevicePool3dFwd_NDHWC_NDHWC<256,M_C256_S8,K_C1_S1,InSrcOutDstVectorSize_4>"
    _, declared = imported(saved(text, name="fp16.txt"))
    [instance] = (found.instance for found in declared.values())
    assert (instance.threads, instance.vector, instance.rows) == (256, 4, 2)


@pytest.mark.parametrize("page", ["reference/pooling.md", "reference/gemm.md#mixture-of-experts"])
def test_the_manuals_commands(cli, page):
    for line in example(page, "sh").splitlines():
        assert cli(line.removeprefix("ckprof"), "--dry-run", "--json").records
