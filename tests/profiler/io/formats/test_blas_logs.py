"""hipblaslt-bench, rocblas-bench and TunableOp, which all describe column-major products."""

import numpy as np
import pytest

import ckprof
from ckprof.profiler.io.formats.lists import read_list
from ckprof.registry.errors import InputError, UnsupportedError

MNK = "-m 96 -n 40 -k 72"
SIZES = "--m 40 --n 96 --k 72"
TN = f"hipblaslt-bench {MNK} --transA T -r bf16_r"
FP8 = f"hipblaslt-bench {MNK} --transA T --a_type f8_r --b_type f8_r --d_type bf16_r"
ROCBLAS = f"rocblas-bench {MNK} --lda 96 --ldb 72 --ldc 96"
BIAS = "--stride-d0 0"
LOGGED = (
    f"hipblaslt-bench --api_method c {MNK} --lda 72 --ldb 72 --ldc 96 --ldd 96  --stride_a 0 "
    "--stride_b 0 --stride_c 0 --stride_d 0  --alpha 1.000000 --beta 0.000000 --transA T "
    "--transB N --batch_count 1 --scaleA 0 --scaleB 0  --a_type bf16_r --b_type bf16_r --c_type "
    "bf16_r --d_type bf16_r --scale_type f32_r --bias_type f32_r   --compute_type f32_r "
    "--algo_method index --solution_index 77 --activation_type none"
)
HEADER = (
    "transA,transB,grouped_gemm,batch_count,m,n,k,alpha,lda,stride_a,beta,ldb,stride_b,ldc,"
    "stride_c,ldd,stride_d,a_type,b_type,c_type,d_type,compute_type,hipblaslt-Gflops,us"
)
ROW = "T,N,0,1,96,40,72,1,72,6912,0,72,2880,96,3840,96,3840,bf16_r,bf16_r,bf16_r,bf16_r,f32_r,9,"
ROCBLAS_TABLE = """\
transA,transB,M,N,K,alpha,lda,beta,ldb,ldc,rocblas-Gflops,us
N,N,96,40,72,1,96,0,72,96, 97.5, 13
"""
HIPBLASLT_YAML = (
    "- { function: matmul, M: 96, N: 40, K: 72, lda: 72, ldb: 72, ldc: 96, ldd: 96, stride_a: 0, "
    "alpha: 1.000000, beta: 0.000000, transA: T, transB: N, batch_count: 1, scaleA: 0, scaleB: 0, "
    "scaleAlpha_vector: false, use_e: false, bias_vector: false, bias_source: d, a_type: bf16_r, "
    "b_type: bf16_r, c_type: bf16_r, d_type: bf16_r, compute_type: c_f32_r, call_count: 7 }"
)
ROCBLAS_YAML = (
    '- { rocblas_function: "rocblas_hgemm_strided_batched", atomics_mode: atomics_allowed, '
    "transA: 'N', transB: 'T', M: 96, N: 40, K: 72, alpha: 1.0, lda: 96, stride_a: 0, ldb: 40, "
    "stride_b: 2880, beta: 0.0, ldc: 96, stride_c: 3840, batch_count: 3, call_count: 5 }"
)
TUNABLE_OP = """\
Validator,PT_VERSION,2.8.0
Validator,GCN_ARCH_NAME,gfx942:sramecc+:xnack-
GemmTunableOp_BFloat16_TN,tn_96_40_72_ld_72_72_96,Gemm_Hipblaslt_101,0.004
"""
LAYOUTS = {"TN": "mk_nk", "NN": "mk_kn", "NT": "km_kn", "TT": "km_nk"}


def spellings(ta, tb, m, n, k, lda, ldb, ldc):
    sizes = f"-m {m} -n {n} -k {k} --lda {lda} --ldb {ldb} --ldc {ldc}"
    return [
        f"hipblaslt-bench {sizes} --ldd {ldc} --transA {ta} --transB {tb} -r f32_r",
        f"rocblas-bench -f gemm -r s {sizes} --transposeA {ta} --transposeB {tb}",
        f"GemmTunableOp_float_{ta}{tb},{(ta + tb).lower()}_{m}_{n}_{k}_ld_{lda}_{ldb}_{ldc}",
        f"transA,transB,M,N,K,lda,ldb,ldc,a_type\n{ta},{tb},{m},{n},{k},{lda},{ldb},{ldc},f32_r",
    ]


def column_major(memory, rows, columns, leading):
    """Element (i, j) lies at i + j * leading, as BLAS defines it."""
    return memory[np.arange(rows)[:, None] + leading * np.arange(columns)]


def view(memory, tensor):
    strides = [stride * memory.itemsize for stride in tensor.strides]
    return np.lib.stride_tricks.as_strided(memory, tensor.shape, strides)


@pytest.mark.parametrize("transposes", LAYOUTS)
def test_the_same_memory_gives_the_column_major_product(transposes):
    (ta, tb), (m, n, k), (lda, ldb, ldc) = transposes, (7, 5, 3), (9, 10, 11)
    [problem] = {ckprof.parse(it)[0] for it in spellings(ta, tb, m, n, k, lda, ldb, ldc)}
    assert problem.layout == LAYOUTS[transposes]
    their_a, their_b = np.random.default_rng(0).integers(-9, 9, (2, 128)).astype(np.float32)
    op_a = column_major(their_a, k, m, lda).T if ta == "T" else column_major(their_a, m, k, lda)
    op_b = column_major(their_b, n, k, ldb).T if tb == "T" else column_major(their_b, k, n, ldb)
    a, b = view(their_b, problem.inputs["a"]), view(their_a, problem.inputs["b"])
    their_d = np.zeros(128, np.float32)
    view(their_d, problem.outputs["c"])[...] = ckprof.select(problem, device="emu:gfx942")(
        a=a, b=b
    )["c"]
    assert (column_major(their_d, m, n, ldc) == op_a @ op_b).all()


def test_a_bias_and_a_vector_of_scales_follow_the_rows_of_their_result():
    [problem] = ckprof.parse(f"{FP8} --scaleA 2 --scaleB 1 --bias_vector")
    assert problem.inputs["b_scale"].shape == (1, 96)
    assert problem.inputs["d0"].strides == (0, 1)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (LOGGED, "gemm --dtype bf16"),
        (f"hipblaslt-bench {MNK}", "gemm --layout mk_kn"),
        (f"{TN} --bias_vector --bias_source d", f"gemm_add --dtype bf16 {BIAS}"),
        (f"{TN} --bias_vector --activation_type gelu", f"gemm_add_fastgelu --dtype bf16 {BIAS}"),
        (f"{TN} --activation_type swish", "gemm --dtype bf16 --fusion silu"),
        (f"{TN} --alpha -2", "gemm --dtype bf16 --fusion scale --alpha -2"),
        (f"{TN} --alpha 2 --bias_vector", f"gemm_bilinear --dtype bf16 --alpha 2 {BIAS}"),
        (f"{TN} --beta 0.5 --ldc 104", "gemm_bilinear --dtype bf16 --beta 0.5 --stride-d0 104"),
        (f"{TN} --beta 1 --bias_vector", "gemm --dtype bf16 --fusion add_add --stride-d1 0"),
        (f"{TN} --lda 80 --ldb 88 --ldd 104",
         "gemm --dtype bf16 --stride-b 80 --stride-a 88 --stride-c 104"),
        (f"{TN} --lda 8 --batch_count 3 --stride_a 0", "gemm --dtype bf16 --batch-count 3"),
        (f"{TN} --batch_count 3 --stride_a 0 --any_stride --bias_vector",
         f"gemm_add --dtype bf16 --batch-count 3 --batch-stride-b 0 --batch-stride-d0 0 {BIAS}"),
        (f"{TN} --swizzleA", "gemm_universal_preshuffle --dtype bf16"),
        (f"hipblaslt-bench {MNK} -r f32_r --compute_type xf32_r", "gemm --dtype tf32 --layout rrr"),
        (f"{FP8} --scaleA --scaleB", "scaled_gemm --a-scale tensor --b-scale tensor"),
        (f"{FP8} --scaleA 2 --scaleB 1", "scaled_gemm --a-scale tensor --b-scale column"),
        (f"{FP8} --scaleA 3 --scaleB 3", "gemm_mx"),
        (f"hipblaslt-bench {MNK} --transA T --a_type f8_fnuz_r --compute_type f32_f16_r",
         "scaled_gemm --dtype fp16 --b-dtype fp8_fnuz"),
        (f"./{ROCBLAS} -f gemm_ex --a_type f16_r --b_type f16_r --c_type f32_r --d_type f32_r",
         "gemm --c-dtype fp32 --layout mk_kn"),
        (f"{ROCBLAS} -f gemm --math_mode 1", "gemm --dtype tf32 --layout mk_kn"),
        (f"rocblas-bench -f gemm {MNK}",
         "gemm --dtype fp32 --layout mk_kn --stride-a 128 --stride-b 128 --stride-c 128"),
        (f"{ROCBLAS} -f gemm_batched -r h --batch_count 4", "gemm --layout rrr --batch-count 4"),
        (f"{ROCBLAS} -f gemm_strided_batched -r h --batch_count 4 --stride_a 0 --stride_c 4000",
         "gemm --layout rrr --batch-count 4 --batch-stride-b 0 --batch-stride-c 4000"),
        (HIPBLASLT_YAML, "gemm --dtype bf16"),
        (ROCBLAS_YAML, "gemm --layout km_kn --batch-count 3 --batch-stride-b 0"),
        ("- function: matmul\n  M: 96\n  N: 40\n  K: 72\n  transA: T\n", "gemm"),
        (f"{HEADER}\n{ROW}6.0", "gemm --dtype bf16"),
        (f"{ROCBLAS} -f gemm \\\n -r h\n{ROCBLAS_TABLE}", "gemm --layout mk_kn"),
        (TUNABLE_OP, "gemm --dtype bf16"),
        ("GemmTunableOp_tf32_NN,nn_96_40_72", "gemm --dtype tf32 --layout mk_kn"),
        ("GemmAndBiasTunableOp_Half_TN,tn_96_40_72_ld_72_72_96", f"gemm_add {BIAS}"),
        ("GemmStridedBatchedTunableOp_Half_NT,nt_96_40_72_B_6_ld_96_40_96",
         "gemm --layout km_kn --batch-count 6"),
        ("ScaledGemmTunableOp_Float8_e5m2_Float8_e4m3fn_Half_TN,"
         "tn_96_40_72_ld_72_72_96_rw_1_bias_Half,Default,0.1,BLAS_PARAMS: " + HIPBLASLT_YAML,
         "scaled_gemm --dtype bf8 --b-dtype fp8 --c-dtype fp16 --a-scale row --b-scale column "
         f"--fusion add {BIAS}"),
        ("ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_BFloat16_TN,"
         "tn_96_40_72_ld_72_72_96_rw_0_bias_None",
         "scaled_gemm --dtype fp8_fnuz --a-scale tensor --b-scale tensor"),
    ],
)  # fmt: skip
def test_a_call_means_what_its_tool_computes(text, named):
    assert ckprof.parse(text) == ckprof.parse(f"{named} {SIZES}")


def test_the_groups_of_a_command():
    line = "hipblaslt-bench --grouped_gemm -m 96 -n 40 -k 72 -m 48 -n 8 --transA T --bias_vector"
    named = f"grouped_gemm --dtype fp16 --m 40,8 --n 96,48 --k 72 --fusion add {BIAS}"
    assert ckprof.parse(line) == ckprof.parse(named)


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        (f"{TN} --sparse_a", InputError, "unknown argument 'sparse_a'"),
        (f"{TN} -m 8", InputError, "m is '96 8'"),
        ("rocblas-bench -f gemm -m 88 -n 24", InputError, "k is missing"),
        (LOGGED[:200], InputError, "cut off before its types"),
        (HIPBLASLT_YAML[:60], InputError, "not a whole YAML mapping"),
        (ROCBLAS_TABLE, InputError, "names no type; keep the command above it"),
        ("GemmTunableOp_Half_TN,tn_96_40", InputError, "does not give the sizes"),
        (f"{TN} --gradient", UnsupportedError, "hipBLASLt's gradient"),
        (f"{TN} --activation_type clamp", UnsupportedError, "activation 'clamp'"),
        (f"{TN} --alpha 2 --activation_type relu", UnsupportedError, "alpha and relu"),
        (f"{FP8} --scaleD 1", UnsupportedError, "scaled"),
        (f"{FP8} --scaleA 1001", UnsupportedError, "1001"),
        (f"{TN} -r i8_r".replace("-r bf16_r", ""), UnsupportedError, "int8 results saturate"),
        (f"hipblaslt-bench {MNK} -r f32_r --compute_type f32_bf16_r", UnsupportedError, "in bf16"),
        ("./rocblas-bench -f axpy -r f32_r -n 9 --incx 1", UnsupportedError, "function 'axpy'"),
    ],
)
def test_what_cannot_run_as_written_is_refused(text, error, words):
    with pytest.raises(error, match=words):
        ckprof.parse(text)


def test_a_logged_command_in_a_workload_keeps_its_name_and_count():
    [request] = read_list(f"- {{name: qkv, count: 3, command: {LOGGED}}}", "").requests
    assert (request.label, request.count) == ("qkv", 3)


def test_a_bias_of_another_type_is_noted():
    [request] = read_list(f"{LOGGED} --bias_vector", "").requests
    assert request.notes == ("a bias in fp32 is read in the result's type, bf16",)


def test_a_log_counts_calls_among_other_output_and_skips_bad_lines():
    lines = ["Epoch 1", LOGGED, f"[rank0] {LOGGED}", HIPBLASLT_YAML, LOGGED[:200], ROCBLAS_YAML]
    listing = read_list("\n".join(lines), "log.yaml")
    assert [request.count for request in listing.requests] == [2, 7, 5]
    assert (listing.faults, listing.skipped) == ([], 1)


@pytest.mark.parametrize("command", ["", f"# qkv\n$ {TN} --algo_method all\n"])
def test_the_solutions_of_one_call_count_once(command):
    results = "".join(f"[{n}]:{HEADER}\n    {ROW}{us}\n" for n, us in ((0, 6), (1, 5), (1, 5)))
    listing = read_list(f"{command}hipBLASLt version: 1000\n{results}", "")
    assert [(it.count, it.label) for it in listing.requests] == [(1, "qkv" * bool(command))]
    assert not listing.faults


@pytest.mark.parametrize("text", [f"{HEADER}\n{ROW}6.0\n", TUNABLE_OP])
@pytest.mark.parametrize("delimiter", ";\t")
def test_a_table_as_people_save_it(text, delimiter):
    saved = "\ufeffMI300X, May\n\n" + text.upper().replace(",", delimiter).replace(".0", ",0")
    [request] = read_list(saved.replace("\n", "\r\n\r\n"), "").requests
    [clean] = read_list(text, "").requests
    assert (request.problem, request.timed.time_us) == (clean.problem, clean.timed.time_us)
