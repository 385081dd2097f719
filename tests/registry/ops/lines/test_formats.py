"""ckProfiler's arguments, MIOpenDriver's lines and hipTensor's files."""

import pytest

import ckprof
from ckprof.profiler.io.formats.lists import read_list, read_source
from tests.judging import assert_all_pass, sample
from tests.registry.ops.lines.support import one_of_each_kind

BATCH = f"--n 8 --c 6 --input 5x7 --epsilon {2**-23}"
WINDOW = "--wsize 3 2 --wstride 2 1 --wdilation 1 1 --pad1 1 0 --pad2 0 1"
POOL = "--n 2 --c 8 --input 9x7 --filter 3x2 --strides 2x1 --left-pads 1x0 --right-pads 0x1"
DRIVER, DRIVEN = "MIOpenDriver bnormfp16 -n 8 -c 6 -H 5 -W 7", "--n 8 --parameter-type fp32"
SPATIAL = f"{DRIVEN} --c 6 --input 5x7 --layout NCHW"
LOGGED = "MIOpen(HIP): Command [LogCmdBNorm] ./bin/"
PERMUTATION = """---
Tensor Data Types:
  - [HIP_R_16F, HIP_R_32F]
Alphas: [2.5]
Lengths:
  - [5, 2, 3]
Operators:
  - [HIPTENSOR_OP_SQRT, HIPTENSOR_OP_NEG]
Permuted Dims:
  - [1, 2, 0]
"""
REDUCTION = """---
Tensor Data Types:
  - [HIP_R_64F, HIP_R_64F]
Alphas: [2.5]
Betas: [0.5]
Lengths:
  - [11, 8, 5]
Operators: [HIPTENSOR_OP_MUL]
Output Dims:
  - [2, 1]
  - []
"""
PRODUCT = "reduce --dtype fp64 --lengths 5,8,11 --reduce-op product --alpha 2.5 --beta 0.5"


@pytest.mark.parametrize(
    ("theirs", "named"),
    [
        (
            "layernorm_fwd 1 1 2 0 1 --length 6 5 4 3",
            "norm_fwd --n 6 --c 60 --dtype fp32 --epsilon 1e-4",
        ),
        ("layernorm_bwd_data 0 1 2 0 1 --length 6 5", "norm_bwd --n 6 --c 5 --gradients data"),
        (
            "groupnorm_bwd_gamma_beta 1 1 2 0 1 --length 2 5 7 3 4",
            "groupnorm_bwd --n 2 --c 12 --groups 3 --input 5x7 --gradients parameters --dtype fp32",
        ),
        (
            "bnorm_fwd -D 8,5,7,6 -R 0,1,2 -v 1 5 1 1 2 0",
            f"bnorm_fwd {BATCH} --dtype bf16 --momentum 0.1",
        ),
        ("bnorm_infer --inOutLengths 8,5,7,6 0 2 1 -R 2,1,0", f"bnorm_infer {BATCH}"),
        ("bnorm_bwd -D 8,5,7,6 -R 0,1,2 0 1 2 1", "bnorm_bwd --n 8 --c 6 --input 5x7"),
        (
            "softmax 0 1 2 0 1 --length 8 4 6 --stride 32 8 1 --reduce 2 1 --alpha 2",
            "softmax --dtype fp32 --lengths 8,4,6 --strides 32,8,1 --axes 1,2 --alpha 2",
        ),
        (
            "reduce --half -D 6,4,5 -R 0,2 -O 4 -I 1 -S 0.5,2 -v 1 1 1",
            "reduce --lengths 6,4,5 --axes 0,2 --reduce-op amax --return-index true "
            "--propagate-nan false --alpha 0.5 --beta 2",
        ),
        (
            "reduce -D 6,4 -R 1 -O 7 -I 1 -C 6 1 1",
            "reduce --dtype fp32 --lengths 6,4 --axes 1 --reduce-op norm2 --compute-type fp64",
        ),
        (
            "permute_scale 1 1 1 0 1 4 5 6 2 0 1 1 2 0",
            "permute --lengths 6,4,5 --order 2,0,1 --alpha 2",
        ),
        (
            "transpose 0 1 1 0 1 2 3 4 5 6",
            "permute --dtype fp32 --lengths 2,3,4,5,6 --order 0,2,3,4,1",
        ),
        (f"max_pool2d_bwd 5 1 2 0 1 --length 2 8 9 7 {WINDOW}", f"pool_bwd {POOL} --dtype bf16"),
        (f"avg_pool2d_bwd 0 1 2 0 1 --length 2 8 9 7 {WINDOW}", f"pool_bwd {POOL} --reduce-op avg"),
        (f"{DRIVER} -m 1 --forw 1 -b 0 -s 1 -r 1", f"bnorm_fwd {SPATIAL} --momentum 0.1"),
        (f"{DRIVER} -m 1 --forw 0 -b 1 -s 1", f"bnorm_bwd {SPATIAL}"),
        (f"{DRIVER} -m 1 --forw 2 -r 1", f"bnorm_infer {SPATIAL}"),
        (f"{LOGGED}{DRIVER} -m 1 --forw 2 -b 0 -s 1", f"bnorm_infer {SPATIAL}"),
        (f"{LOGGED}{DRIVER} -m 1 --forw 1 -b 0 -r 1", f"bnorm_fwd {SPATIAL}"),
        (f"{DRIVER} -m 0", f"bnorm_fwd {DRIVEN} --c 210"),
        (
            "MIOpenDriver bnormbfp16fp32 -n 8 -c 6 -D 3 -H 5 -W 7 -m 1 --layout NDHWC",
            "bnorm_fwd --dtype bf16 --n 8 --c 6 --input 3x5x7",
        ),
        (
            "MIOpenDriver layernormfp16 --input 2x3x4x5 -o 2 -m 1 -e 0.001",
            "layernorm_fwd --n 6 --c 20 --epsilon 0.001",
        ),
        (
            "MIOpenDriver t5layernormfp16 -X 2x3x8 -m 6",
            "rmsnorm_fwd --n 6 --c 8\nrmsnorm_bwd --n 6 --c 8",
        ),
        (
            "MIOpenDriver groupnormfp16 -n 2 -c 8 -D 0 -H 3 -W 5 -g 2",
            "groupnorm --n 2 --c 8 --groups 2 --input 3x5 --layout NCHW --affine none",
        ),
        (
            "MIOpenDriver softmaxfp16 -n 2 -c 9 -H 3 -W 4 -F 2",
            "softmax_bwd --lengths 2,9,3,4 --axes 1",
        ),
        (
            "MIOpenDriver reducefp64 -D 4,5,6 -R 1 -O 2 -N 1",
            "reduce --dtype fp64 --lengths 4,5,6 --axes 1 --reduce-op min",
        ),
        (
            PERMUTATION,
            "permute --lengths 3,2,5 --order 2,0,1 --alpha 2.5 --unary sqrt --post-unary neg",
        ),
        (REDUCTION, f"{PRODUCT} --axes 2 --order 1,0\n{PRODUCT} --axes 0,1,2"),
    ],
)
def test_it_means_the_same_as_named_options(theirs, named):
    assert ckprof.parse(theirs) == ckprof.parse(named) != []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("groupnorm 0 1 2 0 1 --length 2 5 7", "N H W G C"),
        ("layernorm_fwd 0 1 2 0 1", "--length is missing"),
        ("layernorm_fwd 0 1 2 0 1 --length 2 -5 -7", "negative"),
        ("bnorm_fwd -D 8,5,7,6 -R 0,1,2 0 1", "takes 5 arguments"),
        ("reduce -D 6,4 -R 1 -X 3 1 1", "-X not recognized"),
        ("reduce -D 6,4 -R 1 -O 9 1 1", "-O is 9"),
        ("reduce -D 6,4 -R 5 1 1", "axes of x are 0 to 1"),
        ("permute_scale 1 1 1 0 1 4 5 20 4 5 1", "x's order .* each axis"),
        ("max_pool2d_bwd --reduce-op average", "takes maxima"),
        ("MIOpenDriver layernorm -X 2x3 -o 2", "normalized_dim"),
        (PERMUTATION.replace("[1, 2, 0]", "[1, 3, 0]"), "modes 0 to 2"),
        (PERMUTATION.replace("[2.5]", "[two]"), "Alphas must be a number"),
        (REDUCTION.replace("Betas", "Beta"), "unknown key"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(ckprof.InputError, match=message):
        ckprof.parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "reduce -D 6,4 -R 1 --int8 1 1",
        "bnorm_fwd -D 8,5,7,6 -R 0,1,2 6 1 1 2 0",
        "bnorm_fwd -D 8,5,7,6 -R 0 0 1 1 2 0",
        "MIOpenDriver softmax -a 2",
        PERMUTATION.replace("NEG", "SINH"),
    ],
)
def test_what_is_not_built_is_skipped_and_counted(text):
    listing = read_list(text, "text")
    assert (listing.requests, listing.faults, listing.lacking.total()) == ([], [], 1)


@pytest.mark.parametrize(("kind", "count"), [("permutation", 720), ("reduction", 256)])
def test_hiptensors_files_pass(devices, shared_data, kind, count):
    """There are fewer problems than combinations, as fp16 is always computed in fp32."""
    [path] = shared_data.glob(f"hiptensor/{kind}*")
    listing, device = read_source(str(path)), devices[-1]
    problems = [request.problem for request in listing.requests]
    assert (len(problems), listing.faults, listing.lacking.total()) == (count, [], 0)
    chosen = sample(problems, 2) if device.emulated else problems
    assert_all_pass(device, [(it, one_of_each_kind(it, device)[:1], 1) for it in chosen])


def test_cks_output_has_no_tflops(ckprof_ck):
    outcome = ckprof_ck("layernorm_fwd 1 1 2 0 1 --length 5 24 --device emu:gfx942 --instance 0")
    assert outcome.status == 0
    assert outcome.out.splitlines()[-1].startswith("best perf = ")
    assert "TFlops" not in outcome.out


def test_every_operation_of_ckprofiler_is_listed_as_built_or_not(cli):
    records = {it["name"]: it for it in cli("list --operations --json").records}
    assert len(records) >= 77
    assert (records["bnorm_infer"]["op"], records["gemm_reduce"]["built"]) == ("norm_fwd", False)
    assert "not built" in cli("list --operations").out
