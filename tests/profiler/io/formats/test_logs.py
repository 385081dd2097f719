"""Raw MIOpen logs and find-db files."""

import bz2
import gzip
import tracemalloc

import pytest

import ckprof
from ckprof.profiler.io.formats.lists import read_list, read_source

FLAGS = "convfp16 -n 2 -c 32 -H 9 -W 9 -k 32 -g 4"
CALL = f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver {FLAGS}"
KEY = "6-8-8-1x1-4-8-8-7-0x0-1x1-1x1-0-NCHW-FP16-F=Gemm:1,0,A"
OUTPUT = """PRNG seed: 1
MIOpen(HIP): MIOpenDriver [DebugPrintWorkspaceDev] ptr=0 size=0
GPU Kernel Time Forward Conv. Elapsed: 0.010000 ms (average)
stats: name, n, c, ho, wo, x, y, k, flopCnt, bytesRead, bytesWritten, GFLOPs, GB/s, timeMs
stats: fwd-conv3x3u1, 2, 16, 12, 12, 3, 3, 24,  1990656, 16128, 13824, 199, 3, 0.010000
Forward Convolution Verifies OK on GPU reference (0.0001 < 0.008)
"""


def counts(listing):
    return [(each.problem.op, each.count, each.line) for each in listing.requests]


def test_a_log_is_counted_and_all_else_in_it_is_accounted_for():
    preamble = "batch_size = 32\nname, op, m\n" + "loading\n" * 300
    text = "Starting\n" * 300 + preamble + f"{CALL.replace('Cmd', 'CmdFind')} -F 1 -t 1\n"
    text += f"{CALL} -F 1 -t 1\n[rank3] 77 MIOpen 1.5: {CALL.split(': ')[1]} -F 1 -t 1 -S 5\n"
    text += f"\x1b[32m 10%|##  | 1/10\r\x1b[0m{CALL} -F 2 -t 1\n"
    text += "MIOpen(HIP): Command [LogCmdActivation] ./bin/MIOpenDriver activfp16 -n 2\n" * 2
    text += "MIOpen(HIP): Warning [SQLiteBase] Missing system database file: it's gone\n"
    listing = read_list(text, "log")
    assert counts(listing) == [("grouped_conv_fwd", 2, 604), ("grouped_conv_bwd_data", 1, 607)]
    assert not listing.faults
    assert listing.notes == [
        "skipped 2 problems, not built yet: MIOpenDriver's 'activfp16' (2)",
        "ignored 604 other log lines",
        "ignored 1 logged search",
    ]


def test_garbled_lines_never_condemn_a_log_and_a_cut_one_is_not_guessed():
    listing = read_list(f"{CALL} {CALL} -F 1\n" * 30 + f"{CALL} -F 1 -t 1\n", "log")
    assert counts(listing) == [("grouped_conv_fwd", 1, 31)]
    assert not listing.faults
    assert listing.notes == [
        "skipped 30 lines that cannot be run, such as line 1: two commands share this line; give "
        "each its own"
    ]
    for rest in ("", "\n -g 4 -F 1 -t 1\n"):
        cut = read_list(CALL.removesuffix(" -g 4") + rest, "log")
        assert "line 1: this logged command is cut off before -F" in str(cut.emptiness)
        assert not cut.requests


@pytest.mark.parametrize("line", [CALL, f"./bin/MIOpenDriver {FLAGS}"])
def test_the_counts_of_uniq_are_kept_and_a_rank_is_no_count(line):
    text = f"     12 {line} -F 1\n      3 {line} -F 2\n 12 {line} -F 4\n"
    assert [each.count for each in read_list(text, "log").requests] == [12, 3, 1]


@pytest.mark.parametrize(
    "text",
    [
        f"# {CALL} -F 1\ngemm --m 1 --n 2 --k 3",
        "gemm --m 1 --n 2 --k 3  # MIOpen(HIP): 3 us",
        "Timed beside MIOpen: 3.1\nm,n,k\n1,2,3",
        "- {name: 'MIOpen: slow', m: 1, n: 2, k: 3}",
    ],
)
def test_a_mention_of_miopen_makes_no_log(text):
    assert ckprof.parse(text) == ckprof.parse("gemm --m 1 --n 2 --k 3")


def test_a_flag_that_is_not_known_costs_only_its_own_lines():
    listing = read_list(f"{CALL} -F 1 -t 1 --fused 1\n" * 25 + f"{CALL} -F 2 -t 1\n", "log")
    assert (counts(listing), listing.faults) == ([("grouped_conv_bwd_data", 1, 26)], [])
    [note] = listing.notes
    assert "skipped 25 lines" in note
    assert "unknown MIOpenDriver flag '--fused'" in note


@pytest.mark.parametrize("is_logging", [False, True])
@pytest.mark.parametrize(
    "start",
    [
        "MIOpenDriver {0}\n",
        "MIOpenDriver: {0}\n",
        "me@host:~$ ./bin/MIOpenDriver {0} 2>&1 | tee log\nMIOpenDriver {0}\n",
        "$ MIOpenDriver {0}\n\nMIOpenDriver: {0}\n",
    ],
)
def test_a_session_holds_one_call_for_each_command(start, is_logging):
    output = "".join(it for it in OUTPUT.splitlines(True) if is_logging or "(HIP)" not in it)
    text = "".join(start.format(f"{FLAGS} -F {direction}") + output for direction in (1, 2))
    listing = read_list(text, "session")
    assert [each[:2] for each in counts(listing)] == [
        ("grouped_conv_fwd", 1),
        ("grouped_conv_bwd_data", 1),
    ]
    assert not listing.faults
    assert [note.endswith("other log lines") for note in listing.notes] == [True]


def test_a_list_that_repeats_a_command_has_no_echo():
    assert counts(read_list(f"MIOpenDriver {FLAGS} -F 1\n" * 3, "list"))[0][1] == 3


@pytest.mark.parametrize(("suffix", "library"), [(".gz", gzip), (".bz2", bz2)])
def test_a_compressed_file(tmp_path, suffix, library):
    packed = library.compress(f"{KEY}\r\n".encode("utf-8-sig"))
    (path := tmp_path / f"gfx942.fdb.txt{suffix}").write_bytes(packed * 2)
    assert counts(read_source(str(path))) == [("grouped_conv_fwd", 2, 1)]
    for damaged in (packed[:-9], packed[:12] + bytes(60), KEY.encode()):
        path.write_bytes(damaged)
        with pytest.raises(ckprof.InputError, match=r"cannot read .*: \w+ \w+"):
            read_source(str(path))


def test_a_longer_log_takes_no_more_memory(tmp_path):
    def peak_bytes(lines):
        path = tmp_path / "log"
        path.write_text("".join(f"{n} {CALL} -F 1 -t 1\nstep {n}\n" for n in range(lines)))
        tracemalloc.start()
        try:
            assert read_source(str(path)).requests[0].count == lines
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak_bytes(1)
    assert peak_bytes(5000) < peak_bytes(500) + 20_000


def test_a_script_repeats_and_its_housekeeping_is_ignored():
    line = f"cd build && ./MIOpenDriver {FLAGS} -F 1\n"
    listing = read_list(
        f"#!/bin/sh\n{line}set -e\necho 'MIOpenDriver'\nB=./ckProfiler\n{line}", "script"
    )
    assert counts(listing) == [("grouped_conv_fwd", 2, 2)]
    assert (listing.faults, listing.notes) == ([], ["ignored 3 shell commands"])
    assert len(ckprof.parse(line * 2)) == 2


@pytest.mark.parametrize(
    ("key", "command"),
    [
        (
            "6-9-12-3x2-4-5-4-7-1x0-2x3-1x2-0-NCHW-FP16-F_g2",
            "convfp16 -F 1 -g 2 -c 6 -k 4 -H 9 -W 12 -x 2 -p 1 -u 2 -v 3 -j 2",
        ),
        (
            "4-4-4-3x3-6-9-10-7-0x0-2x2-1x1-0-NCHW-FP32-B",
            "conv -F 2 -c 6 -k 4 -H 9 -W 10 -u 2 -v 2",
        ),
        (
            "4-3-7-8-3x3x3-6-5-9-10-7-0x0x0-1x1x1-1x1x1-0-NDHWC-NDHWC-NDHWC-BF16-W",
            "convbfp16 -F 4 -_ 3 -c 6 -k 4 -! 5 -H 9 -W 10 -I NDHWC",
        ),
        (
            "3-32-32-3x3-32-30-30-7-0x0-1x1-1x1-0-NCHW-INT8INT8INT32-F",
            "convint8 -F 1",
        ),
        ("3-32-32-3x3-32-30-30-7-0x0-1x1-1x1-0-NCHW-FP32-F_cxTF32", "conv -F 1 -M 0"),
        (
            "32-30-30-3x3-1-32-32-7-0x0-1x1-1x1-0-NHWC-NCHW-NCHW-FP32-B",
            "conv -F 2 -c 1 -I NHWC",
        ),
    ],
)
def test_a_find_db_key_is_the_problem_of_its_command(key, command):
    assert ckprof.parse(f"{key}=Gemm:0.1,0,Algo;Naive:2,0,Algo") == ckprof.parse(f"{command} -n 7")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-8-8-7", "-8-9-7", "output is 8x9, but its other sizes give 8x8"),
        ("16-F", "16-F_g4", "4 groups do not divide 6 and 4"),
        ("-FP16-F", "", "not a whole find-db key"),
        ("NCHW", "NCHWc-NCHWc-NCHWc", "not built yet: the layout 'NCHWc'"),
        ("FP16-F", "FP16-F_ciFP8", "not built yet: convolutions with casts"),
    ],
)
def test_find_db_keys_that_cannot_be_run(old, new, message):
    with pytest.raises(ckprof.CkprofError, match=message):
        ckprof.parse(KEY.replace(old, new))


def test_a_key_in_same_mode_is_padded_at_the_end():
    [problem] = ckprof.parse("3-8-9-3x3-4-4-5-7-0x1-2x2-1x1-0-NCHW-FP32-F=Gemm:1,0,A")
    assert (problem.output, problem.left_pads, problem.right_pads) == ((4, 5), (0, 1), (1, 1))


def test_impossible_keys_are_summed_up_and_never_cost_the_others():
    bad = [f"20-2-2-3x3-12-1-1-{n}-0x0-1x1-1x1-0-NCHW-FP32-F=A:1,0,A" for n in range(1, 23)]
    listing = read_list("\n".join(["gfx942", KEY, *bad, KEY[5:], KEY]), "db")
    assert (counts(listing), listing.faults) == ([("grouped_conv_fwd", 2, 2)], [])
    assert listing.notes[0].startswith("skipped 22 lines that cannot be run, such as line 3: ")
    assert listing.notes[1:] == ["ignored 2 other log lines"]


def test_a_list_of_keys_and_commands_still_reports_a_slip():
    listing = read_list(f"{KEY}\ngemm --m 1 --n 2 --k 3\ngem --m 1", "list")
    assert (len(listing.requests), len(listing.faults)) == (2, 1)


def test_every_key_of_the_public_find_db_is_read(shared_data):
    listing = read_source(str(shared_data / "miopen" / "gfx942_find_db_excerpt.fdb.txt"))
    assert (len(listing.requests), listing.faults, listing.notes) == (240, [], [])
