"""The flags, tables and named options that describe attention, and CK's result line."""

from types import SimpleNamespace

import pytest

import ckprof
from benchmarks.layers import WORKLOADS, all_layers
from ckprof.profiler.cli import app
from ckprof.profiler.io.formats.arguments import read_arguments
from ckprof.profiler.io.formats.base import NotBuiltError
from ckprof.profiler.io.formats.commands import commands
from ckprof.profiler.io.formats.lists import read_list
from ckprof.profiler.measure.results import Report, Result, Timing
from ckprof.registry.errors import InputError
from ckprof.registry.ops.fmha.mask import Mask
from tests.profiler.cli.test_docs import example
from tests.profiler.measure.flawed import Flawed
from tests.registry.ops.fmha.support import EMULATOR, backward, forward

USUAL = {"b": 2, "h": 8, "s": 3328, "d": 128}


def read(flags, op="fmha_fwd"):
    return read_arguments(op, flags.split())


@pytest.mark.parametrize(
    ("flags", "fields"),
    [
        ("-v=1 -init=tf -seed=0 -warmup=1 -repeat=50 -timer=cpu -drop_prefs=1 -pack_gqa=0", {}),
        ("-h_k=-1 -s_k=-1 -d_v=-1 -s_kpad=-1 -scale_s=0 -bias=n -mask=0 -json=0 -b=7 -b=2", {}),
        ("-h=4 -h_k=2 -d=16, -d_v=64 -s_k=0", {"h": 4, "h_k": 2, "d": 16, "d_v": 64, "s_k": 0}),
        ("-prec=bf16 -iperm=0 -lse=1", {"dtype": "bf16", "layout": "bshd", "lse": True}),
        ("-operm=0 -vlayout=c -scale_s=0.5", {"o_layout": "bshd", "v_layout": "c", "scale": 0.5}),
        ("-bias=1 -mask=xb:5", {"bias": "added", "mask": "b:2,2"}),
        (
            "-bias=e:2 -mask=t:128,30",
            {"bias": "added", "bias_per": "batch_and_head", "mask": "t:128,30"},
        ),
        ("-bias=a:1", {"bias": "alibi", "bias_per": "batch_and_head"}),
        (
            f"-p_drop=0.2 -drop_seed={2**64 - 1} -drop_offset=9",
            {"p_drop": 0.2, "drop_seed": 2**64 - 1, "drop_offset": 9},
        ),
        ("-prec=fp8 -range_q=8", {"dtype": "fp8", "descale": True}),
        ("-prec=fp8bf16", {"dtype": "fp8"}),
        ("-prec=fp8bf16 -qscale=0 -init_sink=0", {"dtype": "fp8"}),
        ("-prec=fp8bf16 -vlayout=r -qscale=1", {"dtype": "fp8", "descale": True}),
        ("-mask=t:5,0,3", {"mask": Mask(False, 5, 0, sinks=3)}),
        ("-mask=b:2,0,4 -init_sink=1", {"mask": Mask(True, 2, 0, sinks=4), "sink_logit": True}),
        (
            "-prec=fp8bf16 -qscale=pt -logits_soft_cap=30",
            {"dtype": "fp8", "descale": True, "logits_soft_cap": 30},
        ),
        (
            "-q_eff_lens=5,6 -kv_eff_lens=7,0",
            {"s_k": 3328, "q_lengths": (5, 6), "k_lengths": (7, 0)},
        ),
        (
            "-mode=1 -s=0,3 -s_k=5,4, -s_kpad=32 -s_qpad=1,4",
            {
                "mode": "group",
                "s_k": 5,
                "q_lengths": (0, 3),
                "k_lengths": (5, 4),
                "q_spans": (1, 4),
                "k_spans": (32, 32),
            },
        ),
        ("-mode=1 -b=1", {"mode": "group", "b": 1}),
        (
            "-s_knew=64 -rotary_dim=32 -rotary_interleaved=0 -cache_batch_idx=1",
            {"s_knew": 64, "rotary_dim": 32, "rotary_interleaved": False, "cache_batch_idx": True},
        ),
    ],
)
def test_forward_flags(flags, fields):
    assert read(flags).problem == forward(**USUAL | fields)


def test_the_backward_flag_for_sink_logits():
    assert read("-sink_grad=1", "fmha_bwd").problem == backward(**USUAL, sink_logit=True)


def test_named_options_for_sinks_strides_and_masks():
    words = "--b 2 --h 3 --s 9 --d 8 --mask b:5,0,2 --sink-logit 1 --strides-k 648,8,72"
    problem = read(f"{words} --bias boolean --bias-per batch --strides-bias 9,0,0").problem
    assert (problem.mask.sinks, problem.inputs["k"].strides) == (2, (648, 8, 72, 1))
    assert problem.inputs["bias"].span == 18
    assert type(problem).model_validate_json(problem.model_dump_json()) == problem


def test_backward_flags():
    request = read("-scale=0.1 -bias=e -dbias=1 -deterministic=1 -v=0", "tile_example_fmha_bwd")
    fields = {"scale": 0.1, "bias": "added", "dbias": True, "deterministic": True}
    assert (request.problem, request.verify) == (backward(**USUAL, **fields), False)


def test_num_splits_is_split_k():
    assert [read(flags).split_k for flags in ("-b=1", "-num_splits=3", "-num_splits=0")] == [
        1,
        3,
        "sweep",
    ]


@pytest.mark.parametrize(
    ("flags", "same"),
    [
        ("-num_splits=2 -p_drop=0.2", "-b=2"),
        ("-page_block_size=128 -cache_batch_idx=1", "-page_block_size=128"),
        ("-s_kpad=4000", "-b=2"),
    ],
)
def test_what_ck_drops_is_dropped_with_a_note(flags, same):
    assert read(flags).problem == read(same).problem
    assert (len(read(flags).notes), read(same).notes) == (1, ())


def test_an_average_gives_seeded_lengths_within_their_bounds():
    flags = "-mode=1 -b=7 -s=100 -s_k=200 -s_kpad=260 -s_knew=150"
    problem = read(flags).problem
    assert (sum(problem.q_lengths), sum(problem.k_lengths)) == (700, 1400)
    assert 150 <= min(problem.k_lengths) < max(problem.k_lengths) <= 260
    assert problem == read(flags).problem != read(f"{flags} -seed=1").problem
    own = read("-mode=1 -b=5 -s=9,50 -s_knew=-1").problem
    assert (own.q_lengths[0], sum(own.q_lengths), own.k_lengths) == (9, 209, own.q_lengths)
    assert 1 <= own.s_knew <= 9


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-hk=2", "unknown flag '-hk'; did you mean -h_k?"),
        ("-dbias=1", "unknown flag '-dbias'"),
        ("-h", "expected -key=value, found '-h'"),
        ("-b=two", "-b is 'two'"),
        ("-h=8 -h_k=3", "h_k is 3, but must divide h"),
        ("-d=300", "-d is 300"),
        ("-s=-1", "-s is -1"),
        ("-s=3,4", "-s is a list, which needs -mode=1"),
        ("-mode=1 -s=1,2,3", "has 3 values, but b is 2"),
        ("-mode=1 -b=-1", "-b is -1"),
        ("-b=99999999999", "-b is 99999999999"),
        ("-scale_s=x", "-scale_s is 'x'"),
        ("-mask=t:1", "-mask: expected none"),
        ("-bias=a:2", "-bias is 'a:2'"),
        ("-num_splits=129", "-num_splits is 129"),
    ],
)
def test_a_bad_flag_is_named(flags, message):
    with pytest.raises(InputError) as caught:
        read(flags)
    assert message in str(caught.value)


@pytest.mark.parametrize("flag", ["-prec=mxfp4", "-qscale=bs", "-qscale=2", "-qscale=5", "-json=1"])
def test_a_feature_that_is_lacking_is_refused(flag):
    with pytest.raises(NotBuiltError, match=flag):
        read(flag)


def test_lines_of_a_script():
    text = """# ./bin/tile_example_fmha_fwd -b=9
        HIP_VISIBLE_DEVICES=0 "/opt/my ck/tile_example_fmha_fwd" -b=1 \\
            -mask=t:3,4 | tee log
        build\\tile_example_fmha_bwd.exe -v=1
        ckprof run tile_example_fmha_bwd -b=3
        fmha_fwd --dtype fp16 --b 4 --h 8 --s 3328 --d 128 --p-drop 0.5 --lse 1"""
    assert ckprof.parse(text) == [
        forward(**USUAL | {"b": 1, "mask": "t:3,4"}),
        backward(**USUAL),
        backward(**USUAL | {"b": 3}),
        forward(**USUAL | {"b": 4, "p_drop": 0.5, "lse": True}),
    ]


def test_cks_test_shapes_are_read(shared_data):
    sections = (shared_data / "ck_test_shapes.txt").read_text().split("\n## ")
    found = [part.split("\n", 1) for part in sections if part.startswith("fmha")]
    assert len(found) == 4
    for name, text in found:
        listing = read_list(text, name, name[:8])
        assert (len(listing.requests), listing.faults) == (text.count("\n-"), [])


def test_a_table_is_forward_unless_it_says_otherwise():
    text = WORKLOADS["fmha"].read_text()
    prefill = {"b": 2, "h": 32, "h_k": 8, "s": 8192, "d": 128, "mask": "causal"}
    assert ckprof.parse(text)[8] == forward("bf16", **prefill)
    assert read_list(text, "", "fmha_bwd").requests[8].problem == backward("bf16", **prefill)
    assert ckprof.parse("Batch;Heads;s;d;deterministic\n1;2;3;4;TRUE") == [
        backward("bf16", h=2, s=3, d=4, deterministic=True)
    ]
    with pytest.raises(InputError, match="heads is 0"):
        ckprof.parse("batch,heads,seqlen_q,hdim\n1,0,3,4")
    with pytest.raises(InputError, match="b is given again"):
        ckprof.parse("b,batch,h,s,d\n1,2,1,3,4")
    ops = [layer.problem.op for layer in all_layers(["fmha"])]
    assert ops == ["fmha_fwd"] * 10 + ["fmha_bwd"] * 9


def test_fused_gemms_are_attention():
    options = (
        "--dtype fp16 --m 5 --n 7 --k=40 --o 24 --g0 3 --alpha 0.5 --mask causal --layout bshd"
    )
    problem = read(options, "batched_gemm_softmax_gemm").problem
    assert problem == forward(b=3, s=5, s_k=7, d=40, d_v=24, scale=0.5, mask="t", layout="bshd")
    assert problem.changed(mask="none").flop == 2 * 3 * 5 * 7 * (40 + 24)
    with pytest.raises(InputError, match="missing --k"):
        read("--m 5", "batched_gemm_softmax_gemm")


def line_of(flags, op="fmha_fwd", status="ok", device=None):
    request = read(flags, op)
    result = Result(
        Flawed(),
        request.split_k if op == "fmha_fwd" else 1,
        status,
        None,
        500,
        Timing(1000, 0, 9, True),
    )
    device = device or SimpleNamespace(emulated=False)
    report = Report(request.problem, device, (result,), request.problem, 1)
    [line] = (request.write or commands()[op].write)(report, [])
    return line


def test_cks_line():
    head = "[fp16|batch|bhsd] b:2, h:8/8, s:3328/3328, d:128/128, "
    usual = head + "scale_s:0.0883883, bias:n, p_drop:0, lse:0, squant:0, mask:n, v:r, "
    assert line_of("-v=1") == usual + "1.000 ms, 90.73 TFlops, 54.53 GB/s, valid:y"
    assert line_of("-v=1", status="unsupported") == usual + "not supported yet"
    assert line_of("-v=1", status="wrong") == usual + "valid:n"
    assert line_of("-v=0", status="unchecked").endswith("GB/s")
    assert line_of("-v=1", device=EMULATOR).endswith(
        "0.500 ms, 181.46 TFlops, 109.05 GB/s, valid:y (estimated)"
    )
    assert f"v:r, {Flawed().type_string}, 1.000 ms" in line_of("-kname=1")
    special = line_of("-mode=1 -s=3,4 -s_kpad=9 -operm=0 -bias=a:1 -mask=b -num_splits=2")
    for part in ("|group|bhsd-bshd]", "s:3/3(9),", "bias:alibi[1],", "b(-1:0), v:r, num_splits:2,"):
        assert part in special
    assert line_of("-bias=e -mask=1", "fmha_bwd").startswith(
        head + "scale:0.0883883, bias:e, dbias:0, p_drop:0, s_randval:0, deterministic:0, "
        "mask:t(-1:0), 1.000 ms"
    )


def test_on_the_command_line_h_counts_heads_and_a_question_mark_asks_for_help(capsys):
    assert app.invoke(["run", "bin/tile_example_fmha_fwd", "-h=3", "-s_kpad=9", "--dry-run"]) == 0
    out, err = capsys.readouterr()
    assert "b=2 h=3 s=3328" in out
    assert "-s_kpad has no effect" in err
    assert app.invoke(["run", "fmha_bwd", "-?"]) == 0
    assert "-deterministic=0" in capsys.readouterr().out


def test_the_manuals_commands(monkeypatch):
    monkeypatch.chdir(WORKLOADS["fmha"].parents[2])
    for line in example("reference/attention.md", "sh").splitlines():
        assert app.invoke([*line.split()[1:], "--dry-run"]) == 0
