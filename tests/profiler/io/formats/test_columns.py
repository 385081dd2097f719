"""The names and forms that people give the columns of a plain table."""

from itertools import product

import pytest

import ckprof
from ckprof.profiler.io.formats.lists import read_list
from tests.profiler.io.formats.test_miopen_drivers import assert_multiplies_as_blas

CONV = "grouped_conv_fwd --g 2 --n 3 --k 4 --c 5 --filter 3x2 --input 9x8 --left-pads 1,0"
GEMM = "gemm --m 3 --n 4 --k 5 --dtype bf16"
FMHA = "fmha_fwd --b 2 --h 4 --s 16 --d 64"


@pytest.mark.parametrize(
    ("table", "command"),
    [
        *(
            (f'op,n,k,c,filter,input,groups,{pad}\ngrouped_conv_fwd,3,4,5,3x2,9x8,2,"1,0"', CONV)
            for pad in ("padding", "pad", "pads")
        ),
        (
            "Operator,Batch size,in_channels,out_channels,groups,kernel_size,H,W,pad_h,pad_w,stride"
            '\ngrouped_conv_fwd,3,10,8,2,"(3, 2)",9,8,1,0,2',
            f"{CONV} --strides 2",
        ),
        (
            "op,w,h,c,n,k,g,s,r,pad_w,pad_h,stride_w,stride_h\n"
            "grouped_conv_fwd,8,9,5,3,4,2,2,3,0,1,3,2",
            f"{CONV} --strides 2x3",
        ),
        ("m,n,k,data_type\n3,4,5,BF16", GEMM),
        ("m,n,k,datatype\n3,4,5,torch.bfloat16", GEMM),
        ("m,n,k,precision\n3,4,5,bfloat16", GEMM),
        ("m,n,k,a_type,b_type,c_type\n3,4,5,bf16,bf16,float", f"{GEMM} --c-dtype fp32"),
        ("batch_size,m,n,k,dtype,lda\n6,3,4,5,bf16,8", f"{GEMM} --batch-count 6 --stride-a 8"),
        ("batch_size,num_heads,seq_len,head_dim,causal\n2,4,16,64,TRUE", f"{FMHA} --mask causal"),
        ("b,h,s,s_k,d,is_causal\n2,4,16,32,64,no", f"{FMHA} --s-k 32"),
        ("#,m,n,k,dtype\n1,3,4,5,bf16", GEMM),
        ("| M | N | K | dtype |\n|--:|--:|--:|---|\n| 3 | 4 | 5 | bf16 |", GEMM),
        ("- {M: 3, N: 4, K: 5, precision: bf16}", GEMM),
    ],
)
def test_usual_names(table, command):
    assert ckprof.parse(table) == ckprof.parse(command)


@pytest.mark.parametrize(("trans_a", "trans_b"), list(product((0, 1), (0, 1))))
def test_transpositions_are_those_of_blas_and_a_note_says_so(trans_a, trans_b):
    table = f"m,n,k,transA,transB\n3,4,5,{'NT'[trans_a]},{'NT'[trans_b]}"
    [request] = read_list(table, "table").requests
    assert_multiplies_as_blas(request.problem, "F", trans_a, trans_b)
    assert "column-major" in request.notes[0]


@pytest.mark.parametrize(
    "column",
    ["Layer", "model name", "#", "Unnamed: 0", "time (us)", "MI300X TFLOPS", "GB/s", "kernel name"],
)
def test_a_label_or_a_result_is_passed_over_with_a_note(column):
    listing = read_list(f"m,n,k,dtype,{column},calls\n3,4,5,bf16,7,9", "table")
    assert [(it.problem, it.count) for it in listing.requests] == [(*ckprof.parse(GEMM), 9)]
    assert [note.startswith("ignored the column") for note in listing.notes] == [True]


@pytest.mark.parametrize(
    "column", ["sparsity", "d_model", "time_steps", "layout_id", "kernel", "q_dtype", "groups"]
)
def test_any_other_column_stops_the_table_until_it_is_ignored(column):
    table = f"m,n,k,dtype,{column}\n3,4,5,bf16,7"
    with pytest.raises(ckprof.InputError, match=f"--ignore-column {column}$") as error:
        ckprof.parse(table)
    assert "did you mean" not in str(error.value)
    assert ckprof.parse(table, ignore_columns=column.upper()) == ckprof.parse(GEMM)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m,n,k,dtpye,foo\n3,4,5,bf16,1", r"columns 'dtpye' \(did you mean dtype\?\), 'foo'"),
        ("m,n,k\n#DIV/0!,4,5\n3,4,5", "line 2: m is '#DIV/0!'"),
        ("m,n,k,precision\n3,4,5,", "missing dtype"),
        ("m,n,k,dtype,precision\n3,4,5,fp16,bf16", "dtype is given again"),
        ("m,n,k,layout,transA\n3,4,5,mk_kn,T", "transA gives layout"),
        ("m,n,k,transA\n3,4,5,maybe", "must be N or T"),
        ("b,h,s,s_k,d,causal\n2,4,16,32,64,1", "top_left or bottom_right"),
        ("op,n,c,filter,h\npool_fwd,1,2,3,9", "height and width"),
        ("op,tokens,experts,top_k,k,batch\nmoe_gemm,1,2,1,8,9", "moe_gemm has no batch"),
        ("fmha_fwd --batch-size 2", "did you mean --b\\?"),
        ("gemm --a-type fp16", "did you mean --dtype"),
    ],
)
def test_what_is_ambiguous_is_refused(text, message):
    with pytest.raises(ckprof.InputError, match=message):
        ckprof.parse(text)
