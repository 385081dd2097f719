import pytest

import ckprof
from ckprof.profiler.io.formats.lists import read_list, read_source

OP = "grouped_conv_bwd_data"
NUMBERS = "1 1 1 1 0 1 2 4 2 8 8 3 3 9 9 1 1 1 1 0 0 0 0"
FLAGS = "convfp16 -n 2 -g 4 -c 32 -k 32 -H 9 -W 9 -I NHWC -F 2"


@pytest.mark.parametrize(
    "text",
    [
        f"./bin/ckProfiler {OP}_tile {NUMBERS} 1",
        f"$ HIP_VISIBLE_DEVICES=1 ckprof-ck {OP} {NUMBERS} 2>&1 | tee log",
        f"ckProfiler {OP} {NUMBERS}|tee log",
        f"ckProfiler {OP} {NUMBERS}; echo done\nwait",
        f"\n# One.\r\n\r\n\t{OP}\t{NUMBERS}  # Two.\r\n",
        f"{OP} \\\r\n  {NUMBERS} \\ \n",
        f"{OP} {NUMBERS};".replace(" ", "\N{NO-BREAK SPACE}"),
        f"ckprof run {OP} --g 4 --n 2 --k 8 --c 8 --filter '3 3' --input 9",
        f'"C:\\Program Files\\MIOpenDriver.exe" {FLAGS}',
        f"{FLAGS} -# 0 '-$' 0 # A comment.",
        f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver {FLAGS}",
        f"MIOpen(HIP): Info [Run] 4711 Command [LogCmdConvolution] ./bin/MIOpenDriver {FLAGS}",
        f"MIOpen(HIP): miopenConvolutionBackwardData: ./bin/MIOpenDriver {FLAGS}",
        f"1234 MIOpen(OpenCL) 12.5: Command [LogCmdConvolution] ./bin/MIOpenDriver {FLAGS} -S 3",
        f"MIOpen: Command [LogCmdFindConvolution] MIOpenDriver {FLAGS}\nEpoch 1: it's done\n"
        f"MIOpen: Command [LogCmdConvolution] MIOpenDriver {FLAGS}",
    ],
)
def test_all_these_are_one_problem(text):
    assert ckprof.parse(text) == ckprof.parse(f"{OP} {NUMBERS}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    path = tmp_path / "list.txt"
    path.write_text(f"{OP} {NUMBERS} # 9 \N{MICRO SIGN}s\n", encoding)
    assert [each.problem for each in read_source(str(path)).requests] == ckprof.parse(FLAGS)


def test_lines_may_leave_out_the_operation_when_it_is_given():
    assert [each.problem for each in read_list(NUMBERS, "text", OP).requests] == ckprof.parse(FLAGS)
    assert read_list(NUMBERS, "text").faults


def test_a_bad_line_is_named_and_the_others_are_read():
    text = f"# Title\n\n# First\n{OP} \\\n{NUMBERS}\n{OP}x {NUMBERS}\nwords\n"
    text += f"# MIOpenDriver conv\n{FLAGS}"
    listing = read_list(text, "list")
    assert [(each.line, each.label) for each in listing.requests] == [(4, "First"), (9, "")]
    assert [fault.split(":")[0] for fault in listing.faults] == ["list, line 6", "list, line 7"]
    with pytest.raises(ckprof.InputError, match=f"line 6: .*did you mean {OP}"):
        ckprof.parse(text)


def test_skips_are_summed_up(caplog):
    assert (
        len(
            ckprof.parse(
                f"{FLAGS.replace('fp16', 'int8')} -F 3\n" * 50 + "ckProfiler gemm_reduce 1 2 3"
            )
        )
        == 50
    )
    assert caplog.messages == [
        "skipped 51 problems, not built yet: grouped_conv_bwd_data in int8 (50), gemm_reduce (1)"
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Only a comment.", "holds no problem"),
        (f"MIOpenDriver {FLAGS} && MIOpenDriver {FLAGS}", "two commands share this line"),
        (f"{OP} {NUMBERS} > log && {OP} {NUMBERS}", "two commands share this line"),
        (f"{OP} '1", "no closing quotation"),
        (f"{OP} " + "1 " * 20_000, "longer than the limit"),
        ("words\n" * 100, "gave up"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, message):
    with pytest.raises(ckprof.InputError, match=message):
        ckprof.parse(text)
