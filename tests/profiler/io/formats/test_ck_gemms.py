"""The arguments and output of ckProfiler's fused and scaled GEMMs, and of CK Tile's examples."""

import ml_dtypes
import numpy as np
import pytest

import ckprof
from ckprof.profiler.cli import app
from ckprof.profiler.io.formats.commands import commands
from ckprof.profiler.io.formats.lists import read_list
from ckprof.profiler.measure.results import Report, Result, Timing
from ckprof.profiler.runtime.devices.base import DeviceInfo
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.hardware.targets import TARGETS

ON = "1 1 0 1"
MNK = "24 160 384"
SIZES = "--m 24 --n 160 --k 384"
ROWS = "scaled_gemm --a-scale row --b-scale column"
GROUPS = "8,16 32,32 64,64 -1,72 -1,-1 40,-1"
GROUPED = "--m 8,16 --n 32 --k 64 --stride-a=-1,72 --stride-c=40,-1"
GEOMETRY = "2 24 16  3 2  12 10  2 1  1 2  1 0  0 1"
LAYER = (
    "--n 2 --k 24 --c 16 --filter 3x2 --input 12x10 --strides 2x1 --dilations 1x2 "
    "--left-pads 1,0 --right-pads 0,1"
)

# Each line has the order and the type numbers of its `profile_*.cpp`, and then its split-K.
GEMMS = [
    (f"gemm_add 0 0 {ON} {MNK} -1 -1 0 168", 1,
     "scaled_gemm --dtype fp16 --b-dtype int8 --layout mk_kn --fusion add --stride-d0 0 "
     "--stride-c 168"),
    (f"gemm_add_relu 1 0 {ON} {MNK} 392 -1 -1 -1", 1,
     "scaled_gemm --dtype bf16 --b-dtype int8 --layout mk_kn --fusion add_relu --stride-a 392"),
    (f"gemm_add_silu 3 0 {ON} {MNK} -1 -1 -1 -1", 1, "gemm_add_silu --dtype bf16 --layout mk_kn"),
    (f"gemm_add_fastgelu 1 3 {ON} {MNK} -1 -1 0 -1", 1,
     "gemm_add_fastgelu --layout km_nk --stride-d0 0"),
    (f"gemm_fastgelu 1 2 {ON} {MNK} -1 -1 176", 1, "gemm_fastgelu --layout km_kn --stride-c 176"),
    (f"gemm_multiply_add 0 1 {ON} {MNK} 0 0 0 168 0", 1, "gemm_multiply_add --stride-d1 168"),
    (f"gemm_multiply_multiply 7 1 {ON} {MNK} -1 -1 0 0 -1 1 5 20 0", 1, f"{ROWS} --dtype fp8"),
    (f"gemm_multiply_multiply 9 1 {ON} {MNK} -1 -1 0 0 -1", 1,
     f"{ROWS} --dtype int8 --c-dtype fp16 --scale-dtype fp16"),
    (f"gemm_multiply_multiply_weight_preshuffle 0 0 {ON} {MNK} -1 384 0 0 -1 2 1 10 0", 2,
     "gemm_multiply_multiply_wp --c-dtype fp16"),
    (f"gemm_multiply_multiply_wp 1 0 {ON} {MNK} -1 -1 0 0 -1", 1, "gemm_multiply_multiply_wp"),
    (f"gemm_ab_scale 7 1 1 {ON} {MNK} -1 -1 -1 3", 3, "gemm_ab_scale"),
    (f"gemm_ab_scale 7 1 0 {ON} {MNK} -1 -1 -1", 1, "gemm_ab_scale --a-scale 128x128"),
    (f"gemm_blockscale_wp 7 1 1 {ON} {MNK} -1 -1 -1 1 10 512", 1, "gemm_blockscale_wp"),
    (f"gemm_b_scale 8 1 0 {ON} {MNK} -1 -1 -1 0", "sweep", "gemm_b_scale --b-scale 64x1"),
    (f"batched_gemm_b_scale 8 1 1 {ON} {MNK} -1 -1 -1 5 2", 2,
     "batched_gemm_b_scale --batch-count 5"),
    (f"gemm_universal_preshuffle 0 1 {ON} {MNK} -1 -1 -1 1", 1,
     "gemm_universal_preshuffle --c-dtype fp16"),
    (f"gemm_mx 2 1 {ON} {MNK}", 1, "gemm_mx"),
    (f"gemm_mx 0 2 {ON} {MNK} -1 -1 -1 2 1 10 0", 2,
     "gemm_mx --dtype fp4 --c-dtype fp16 --preshuffle true"),
    (f"gemm_universal_batched 1 1 {ON} {MNK} -1 -1 -1 -1 0 -1 3 2", 2,
     "batched_gemm --dtype fp8 --batch-count 3 --batch-stride-b 0"),
    (f"gemm_universal_reduce 5 0 {ON} {MNK} -1 -1 -1 4", 4,
     "scaled_gemm --dtype bf16 --b-dtype int8 --layout mk_kn"),
    (f"batched_gemm_multi_d 1 1 {ON} {MNK} -1 -1 -1 -1 -1 -1 3", 1,
     "batched_gemm --dtype int8 --batch-count 3"),
    ("tile_example_gemm_universal -prec=bf16 -m=24 -n=160 -k=384 -stride_a=0 -warmup=5", 1,
     "gemm --dtype bf16"),
    ("tile_example_gemm_basic -prec=fp8 -m=24 -n=160 -k=384 -a_layout=C -b_layout=R -split_k=2", 2,
     "gemm --dtype fp8 --c-dtype fp16 --layout km_kn"),
    ("tile_example_gemm_basic -prec=i8 -m=24 -n=160 -k=384 -stride_c=168", 1,
     "gemm --dtype int8 --c-dtype int32 --stride-c 168"),
    ("tile_example_streamk_gemm_basic -m=24 -n=160 -k=384 -reduction_strategy=atomic", 1,
     "gemm_streamk"),
    ("tile_example_gemm_weight_preshuffle -prec=bf16 -m=24 -n=160 -k=384", 1,
     "gemm_universal_preshuffle --dtype bf16"),
    ("tile_example_gemm_multi_d_fp16 -m=24 -n=160 -k=384 -stride_ds=168 -kbatch=2", 2,
     "gemm_multiply_multiply --stride-d0 168 --stride-d1 168"),
    ("tile_example_gemm_quant -m=24 -n=160 -k=384 -group_size=1x32x128", 1,
     "scaled_gemm --c-dtype fp16 --b-scale 128x32"),
    ("tile_example_batched_gemm -m=24 -n=160 -k=384 -batch_count=2 -batch_stride_a=9216 "
     "-batch_stride_b=61440", 1, "batched_gemm --batch-count 2 --batch-stride-c 524288"),
]  # fmt: skip
OTHERS = [
    (f"grouped_gemm_fastgelu 2 1 {ON} {GROUPS}", 1, f"grouped_gemm_fastgelu {GROUPED}"),
    (f"grouped_gemm_fixed_nk 4 1 {ON} {GROUPS} 2 1 10", 2, f"grouped_gemm {GROUPED}"),
    (f"grouped_gemm_tile_loop 0 1 {ON} {GROUPS} 1 10", 1, f"grouped_gemm --dtype fp16 {GROUPED}"),
    (f"grouped_gemm_multiply_tile_loop 0 1 {ON} {GROUPS}", 1,
     f"grouped_gemm --b-dtype int8 --fusion multiply --stride-d0=40,-1 {GROUPED}"),
    (f"conv_fwd 2 1 {ON} 2 1 {GEOMETRY}", 1, f"grouped_conv_fwd --dtype bf16 {LAYER}"),
    (f"conv_bwd_data 1 0 {ON} 2 1 {GEOMETRY}", 1, f"grouped_conv_bwd_data --layout NGCHW {LAYER}"),
    (f"conv_fwd_bias_relu 1 1 1 1 {ON} {GEOMETRY}", 1,
     f"grouped_conv_fwd --fusion bias_relu {LAYER}"),
    ("tile_example_gemm_basic", 1, "gemm --m 3840 --n 4096 --k 2048"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("line", "split_k", "named"), [(*it[:2], f"{it[2]} {SIZES}") for it in GEMMS] + OTHERS
)
def test_a_command_means_what_cks_parser_makes_of_it(line, split_k, named):
    [request] = read_list(line, "").requests
    assert ([request.problem], request.split_k) == (ckprof.parse(named), split_k)
    target = TARGETS["gfx950"]
    assert any(
        not instance.refusal(request.problem, target, 1)
        for instance in ckprof.instances(request.problem.op, "gfx950")
    )


@pytest.mark.parametrize(
    ("line", "error", "words"),
    [
        (f"gemm_multiply_multiply 7 1 {ON} {MNK} -1 -1 -1 -1 -1", UnsupportedError, "whole D0"),
        (f"gemm_multiply_add 1 1 {ON} {MNK} 0 0 0 0 0", UnsupportedError, "D in fp32"),
        (f"gemm_fastgelu 3 1 {ON} {MNK} -1 -1 -1", UnsupportedError, "int8, .*fusion fastgelu"),
        (f"gemm_ab_scale 7 1 {ON} {MNK} -1 -1 -1", InputError, "13 or 14 or 17 arguments"),
        (f"conv_fwd 1 1 {ON} 2 4 {GEOMETRY}", InputError, r"G \(argument 8\) is 4"),
        (f"conv_fwd_bias_relu 1 1 0 1 {ON} {GEOMETRY}", UnsupportedError, "mix of layouts"),
        ("tile_example_gemm_basic -c_layout=C", UnsupportedError, "c_layout"),
        ("tile_example_gemm_basic -sparse=1", InputError, "unknown flag"),
    ],
)
def test_what_cannot_run_as_written_is_refused(line, error, words):
    with pytest.raises(error, match=words):
        ckprof.parse(line)


ROW, COLUMN = "ALayout =  RowMajor", "BLayout =  ColumnMajor"
STRIDES = "M = 24 N = 160 K = 384 StrideA = 384 StrideB = 384"


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("gemm_fastgelu", "Best Perf: "),
        (
            "gemm_ab_scale",
            f"Best Perf for datatype = bf16 {ROW} {COLUMN} {STRIDES} StrideE = 160 : ",
        ),
        ("gemm_multiply_multiply", f"= bf16 {ROW} {COLUMN} {STRIDES} StrideE = 160 KBatch = 2 : "),
        ("gemm_universal_batched", f"{COLUMN} B = 3 {STRIDES} StrideC = 160 KBatch = 2: "),
        ("gemm_universal_preshuffle", f"= f16 {ROW} {COLUMN}{STRIDES} StrideC = 160 KBatch = 2 : "),
        ("gemm_mx", f"ColumnMajor CLayout = RowMajor {STRIDES} StrideC = 160 KBatch = 2 : "),
        ("tile_example_gemm_universal", "C_Type=bf16 StructuredSparsity=off Persistent=off : "),
    ],
)
def test_the_summary_has_cks_words(name, start):
    line = next(line for line, _, _ in GEMMS if line.split()[0] == name)
    [problem] = ckprof.parse(line)
    instance = ckprof.instances(problem.op, "gfx950")[0]
    result = Result(instance, 2, "ok", timing=Timing(20.0, 0, 9, True))
    device = DeviceInfo("hip:0", "A GPU", TARGETS["gfx950"], 2**30)
    report = Report(problem, device, (result,), problem, floor_us=1)
    assert f"{start}0.02 ms, " in "\n".join(commands()[name].write(report, [instance.uid]))


def test_the_fused_relu_passes_its_check(capsys):
    line = f"run conv_fwd_bias_relu 1 1 1 1 {ON} {GEOMETRY} --device emu:gfx942 --top 1"
    assert app.invoke([*line.split(), "--format", "ck"]) == 0
    assert capsys.readouterr().out.splitlines()[-1].startswith("Best Perf: ")


@pytest.mark.parametrize("arch", ["gfx942", "sm_80"])
def test_groups_with_int8_weights_give_the_exact_product(arch):
    [problem] = ckprof.parse(
        f"grouped_gemm_multiply_tile_loop 0 0 {ON} 8,3 16,24 32,8 {'-1,-1 ' * 3}"
    )
    rng = np.random.default_rng(0)
    shapes = list(zip(problem.m, problem.n, problem.k, strict=True))
    a = [np.eye(m, k, 1, ml_dtypes.bfloat16) for m, _, k in shapes]
    b = [rng.integers(-128, 128, (k, n), np.int8) for _, n, k in shapes]
    d0 = [np.full((m, n), 0.5, ml_dtypes.bfloat16) for m, n, _ in shapes]
    c = ckprof.select(problem, device=f"emu:{arch}")(a=a, b=b, d0=d0)["c"]
    assert all(
        (ours == weights[1 : len(ours) + 1] / 2).all() for ours, weights in zip(c, b, strict=True)
    )


def test_a_session_with_its_output_gives_its_commands():
    session = f"""\
$ ./bin/ckProfiler gemm 1 1 {ON} {MNK} -1 -1 -1
a_m_k: dim 2, lengths {{24, 384}}, strides {{384, 1}}
found 2 instances
DeviceGemmXdl<256, 256, 128> does not support this problem
Perf:  0.01 ms, 1 TFlops, 2 GB/s, DeviceGemmXdl<64, 32, 32>
+ bin/tile_example_gemm_basic -m=24 -n=160 -k=384 -prec=bf16
Launching kernel with args: gemm
The GPU verification result is:correct
"""
    listing = read_list(session, "")
    assert [it.problem.dtype.name for it in listing.requests] == ["fp16", "bf16"]
    assert not listing.faults
