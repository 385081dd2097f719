"""AITER's untuned and tuned tables."""

import pytest

import ckprof
from ckprof.profiler.cli.problems import on_target
from ckprof.profiler.io.formats.lists import read_list
from ckprof.registry.hardware.targets import TARGETS

SIZES = "--m 6 --n 256 --k 1024"
ROWS = "scaled_gemm --a-scale row --b-scale column"
PLAIN = "M,N,K\n6, 256, 1024\n"
TYPED = "M,N,K,bias,dtype,outdtype,scaleAB,bpreshuffle\n6,256,1024,"
TUNED = "gfx,cu_num,M,N,K,libtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio\n"
TUNED += "gfx942,304,6,256,1024,ck,3,2,5.1,{},0.6,52.0,0.0\n"
EXPERTS = (
    "token,model_dim,inter_dim,expert,topk,act_type,dtype,q_dtype_a,q_dtype_w,q_type,use_g1u1,"
    "doweight_stage1\n18,384,128,6,2,ActivationType.{},torch.{},torch.{},torch.{},QuantType.{},{}\n"
)
LAYER = "moe_gemm --tokens 18 --experts 6 --top-k 2"


@pytest.mark.parametrize(
    ("name", "op", "text", "named"),
    [
        ("x", None, "M,N,K,q_dtype_w\n6,256,1024,torch.int8", f"{ROWS} --dtype int8"),
        ("a8w8_bpreshuffle_untuned_gemm", None, "M,N,K,q_dtype_w\n6,256,1024,torch.float8_e4m3fnuz",
         f"{ROWS} --dtype fp8_fnuz --preshuffle true"),
        ("x", None, TYPED + "False,torch.bfloat16,torch.float32,False,False",
         "gemm --dtype bf16 --c-dtype fp32"),
        ("x", None, TYPED + "True,torch.float16,torch.float16,False,False",
         "gemm_add --stride-d0 0"),
        ("x", None, TYPED + "False,torch.float8_e4m3fn,torch.bfloat16,True,True",
         "scaled_gemm --a-scale tensor --b-scale tensor --preshuffle true"),
        ("x", "gemm_ab_scale", TUNED.format("some_kernel"), "gemm_ab_scale"),
        ("x", "gemm_multiply_multiply", TUNED.format("some_kernel"), ROWS),
        ("x", None, TUNED.format("a8w8_blockscale_bpreshuffle_1x128x128"), "gemm_blockscale_wp"),
        ("a8w8_blockscale_untuned_gemm", None, PLAIN, "gemm_ab_scale"),
        ("a4w4_blockscale_untuned_gemm", None, PLAIN, "gemm_mx --dtype fp4 --preshuffle true"),
        ("a8w8_untuned_gemm", None, PLAIN, f"{ROWS} --dtype int8"),
        ("a8w8_untuned_gemm", None, "Layer,M,N,K\nqkv,6,256,1024\nTotal,6,256,1024",
         f"{ROWS} --dtype int8"),
        ("a8w8/shapes", None, PLAIN, "gemm --dtype fp16"),
        ("x", None, "B,M,N,K\n5, 6, 256, 1024", "gemm --dtype bf16 --batch-count 5"),
        ("a8w8_untuned_batched_gemm", None, "B,M,N,K\n5,6,256,1024",
         f"{ROWS} --dtype int8 --batch-count 5"),
    ],
)  # fmt: skip
def test_a_row_is_the_gemm_that_its_tuner_runs(name, op, text, named):
    [request] = read_list(text, f"{name}.csv", op).requests
    assert ([request.problem], request.split_k) == (ckprof.parse(f"{named} {SIZES}"), "sweep")


@pytest.mark.parametrize(
    ("cells", "both", "first", "second"),
    [
        ("Silu bfloat16 bfloat16 bfloat16 No 1,0", "--dtype bf16",
         "--n 256 --gated 1 --activation silu", "--routing-weights 1"),
        ("Gelu float16 int8 int8 per_Tensor 0,1",
         "--dtype int8 --c-dtype fp16 --a-scale tensor --b-scale tensor",
         "--n 128 --activation gelu --routing-weights 1", ""),
        ("Silu bfloat16 float8_e4m3fnuz float8_e4m3fnuz per_Token 1,0",
         "--dtype fp8_fnuz --a-scale row --b-scale column",
         "--n 256 --gated 1 --activation silu", "--routing-weights 1"),
        ("Gelu bfloat16 float8_e4m3fn float8_e4m3fn per_1x128 1,0",
         "--dtype fp8 --a-scale 1x128 --b-scale 128x128",
         "--n 256 --gated 1 --activation gelu", "--routing-weights 1"),
    ],
)  # fmt: skip
def test_a_layer_of_experts_is_two_products(cells, both, first, second):
    named = f"{LAYER} {both} --k 384 {first}\n{LAYER} {both} --n 384 --k 128 --combine 1 {second}"
    assert ckprof.parse(EXPERTS.format(*cells.split())) == ckprof.parse(named)


@pytest.mark.parametrize(("us2", "times"), [("2.5", [4.0, 2.5]), ("0.0", [None, None])])
def test_each_product_has_its_own_time_unless_one_kernel_computes_both(us2, times):
    header, row = EXPERTS.format("Silu", *["bfloat16"] * 3, "No", "1,0").splitlines()
    requests = read_list(f"{header},us1,us2,us\n{row},4,{us2},6.5", "").requests
    assert [request.timed and request.timed.time_us for request in requests] == times


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("x", TUNED.format("some_kernel"), "name an operation such as gemm_ab_scale"),
        ("a6w6_blockscale_untuned_gemm", PLAIN, "AITER's a6w6 GEMM"),
        ("x", EXPERTS.format("Swiglu", *["bfloat16"] * 3, "No", "1,0"), "Swiglu"),
        ("x", EXPERTS.format("Silu", *["bfloat16"] * 2, "int4", "No", "1,0"), "'bf16' by 'int4'"),
    ],
)
def test_what_cannot_run_as_written_is_refused(name, text, words):
    listing = read_list(text, name)
    assert not listing.requests
    assert words in str(listing.emptiness)


@pytest.mark.parametrize(("arch", "dtype"), [("gfx942", "fp8_fnuz"), ("sm_90a", "fp8")])
@pytest.mark.parametrize("spelling", ["float8_e4m3fn", "float8_e4m3fnuz"])
def test_fp8_is_the_flavour_of_the_card_that_runs_it(arch, dtype, spelling):
    text = EXPERTS.format("Silu", "bfloat16", spelling, spelling, "per_Token", "1,0")
    requests = on_target(read_list(text, "").requests, TARGETS[arch])
    assert {request.problem.dtype.name for request in requests} == {dtype}
