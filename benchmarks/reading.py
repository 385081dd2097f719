"""How long `--from` takes over each format, and in how much memory. It needs no GPU."""

import argparse
import bz2
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, islice, repeat
from pathlib import Path
from typing import NamedTuple

from benchmarks.layers import WORKLOADS, run
from ckprof.profiler.io.formats.lines import MOST_PREAMBLE_LINES
from ckprof.profiler.io.formats.listing import MOST_PROBLEMS
from ckprof.profiler.io.formats.registration import HEAD_LINES
from ckprof.registry.errors import CkprofError
from ckprof.registry.reading import MOST_UNPACKED_MIB

_NORMALISATION = "bnormfp16 -n 128 -c 256 -H 56 -W 56 -m 1 --forw 1 -b 0 -s 1 -r 1"
_CONV = "MIOpenDriver convfp16 -n {0} -c 64 -H 56 -W 56 -k 64 -F 1 -t 1\n"
_KEY = "64-56-56-1x1-64-56-56-{0}-0x0-1x1-1x1-0-NCHW-FP16-F=GemmFwd1x1_0_1:0.1,0,GEMM\n"
_BENCH_HEADER = "transA,transB,M,N,K,a_type,us\n"
SAMPLES = {
    "convolutions.log": ("", f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/{_CONV}"),
    "pooling.txt": ("", "MIOpenDriver pool --input {0}x2x8x8,128x64x8x1 -F 1\n"),
    "gemm.txt": ("", "MIOpenDriver gemm -m {0} -n 64 -k 64\n"),
    "session.txt": ("", f"$ ./bin/{_CONV}{_CONV}PRNG seed: 1\n"),
    "find_db.txt": ("", _KEY),
    "find_db.txt.bz2": ("", _KEY),
    "plain.csv": ("layer,m,n,k,precision,us\n", "fc{0},{0},64,64,bf16,1.5\n"),
    "ckprofiler.txt": ("", "ckProfiler gemm_mx 2 1 1 1 0 1 {0} 64 64\nfound 9 instances\n"),
    "tile_example.txt": ("", "tile_example_gemm_basic -m={0} -n=64 -k=64\n"),
    "hipblaslt.log": ("", "hipblaslt-bench --api_method c -m {0} -n 64 -k 64 --transA T\n"),
    "rocblas.yaml": ("", "- {{ rocblas_function: rocblas_sgemm, M: {0}, N: 64, K: 64 }}\n"),
    "bench.csv": (_BENCH_HEADER, "T,N,{0},64,64,f16_r,1.5\n"),
    "bench_session.txt": (
        "",
        f"rocblas-bench -f gemm -m {{0}} -n 64 -k 64\n{_BENCH_HEADER}N,N,{{0}},64,64,f32_r,1.5\n",
    ),
    "tunable_op.csv": ("", "GemmTunableOp_Half_TN,tn_{0}_64_64,Default,0.1\n"),
    "aiter.csv": ("M,N,K,q_dtype_w,us\n", "{0},64,64,torch.int8,1.5\n"),
    "aiter_moe.csv": (
        "token,model_dim,inter_dim,expert,topk,act_type,dtype,q_type,use_g1u1\n",
        "{0},64,64,8,2,Silu,bf16,No,1\n",
    ),
}
"""For each file, its header and the text of one problem, in which `{0}` is a size."""
_PACKERS: dict[str, Callable[[bytes], bytes]] = {".gz": gzip.compress, ".bz2": bz2.compress}


class _Cost(NamedTuple):
    """What the whole command took, start-up included."""

    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} | {self.cpu_s:.1f} | {self.peak_mb:.0f}"


def main() -> int:
    parts = {"log": _long_logs, "growth": _growth, "limits": _limits}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", choices=parts, nargs="+", default=list(parts))
    parser.add_argument("--lines", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--batches", type=int, default=8, help="that the steps take in turn")
    parser.add_argument("--problems", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--samples", choices=SAMPLES, nargs="+", default=list(SAMPLES))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in arguments.parts:
            parts[part](Path(folder), arguments)
    return 0


def _print_header(*columns: str) -> None:
    columns += ("Wall time, s", "CPU time, s", "Peak memory, MB")
    print(f"\n| {' | '.join(columns)} |\n{'|--:' * len(columns)}|")


def _long_logs(folder: Path, arguments: argparse.Namespace) -> None:
    _print_header("Lines", "File, MB", "Problems")
    for lines in arguments.lines:
        log, calls = folder / "train.log", 0
        with log.open("w") as file:
            for line in islice(training_log(arguments.batches), lines):
                calls += "[LogCmdConvolution]" in line or "[LogCmdBNorm]" in line
                print(line, file=file)
        counts, cost = _counts(log)
        if sum(counts) != calls:
            raise CkprofError(f"the log has {calls} calls, but {sum(counts)} were counted")
        print(f"| {lines:,} | {log.stat().st_size / 1e6:.0f} | {len(counts):,} | {cost} |")


def _growth(folder: Path, arguments: argparse.Namespace) -> None:
    _print_header("File", "Different problems")
    for name in arguments.samples:
        for problems in arguments.problems:
            counts, cost = _counts(_written(folder / name, _sample(name, problems)))
            if set(counts) != {1} or len(counts) != problems * (2 if "moe" in name else 1):
                raise CkprofError(f"{name} has {problems} calls, but {sum(counts)} were counted")
            print(f"| {name} | {problems:,} | {cost} |", flush=True)


def _limits(folder: Path, arguments: argparse.Namespace) -> None:
    def refuse(path: Path, limit: str) -> None:
        status, _, notes, cost = _read(path)
        if status != 2 or f"limit of {limit}" not in " ".join(notes.split()):
            raise CkprofError(f"{path.name} was not refused for its limit of {limit}:\n{notes}")
        print(f"| {path.name} | {limit} | {cost} |", flush=True)

    _print_header("Refused file", "Limit")
    for name in arguments.samples:
        path = _written(folder / name, _sample(name, MOST_PROBLEMS + 1))
        refuse(path, f"{MOST_PROBLEMS:,} different problems")
    title = chain(repeat("A title\n", HEAD_LINES), _sample("plain.csv", 1))
    refuse(_written(folder / "title.csv", title), f"{HEAD_LINES - 1} lines")
    preamble = repeat("loading, please wait\n", MOST_PREAMBLE_LINES + 1)
    refuse(_written(folder / "preamble.log", preamble), f"{MOST_PREAMBLE_LINES:,} other lines")
    for suffix, pack in _PACKERS.items():
        # Compressed files may be joined, and each of these parts unpacks to one MiB.
        (path := folder / f"blank{suffix}").write_bytes(pack(b"\n" * 2**20) * 2 * MOST_UNPACKED_MIB)
        refuse(path, f"{MOST_UNPACKED_MIB} MiB")


def _sample(name: str, problems: int) -> Iterator[str]:
    header, problem = SAMPLES[name]
    return chain([header], map(problem.format, range(1, problems + 1)))


def _written(path: Path, lines: Iterable[str]) -> Path:
    """Write in small parts, because a child's peak memory starts from this process's."""
    pack, rest = _PACKERS.get(path.suffix, bytes), iter(lines)
    with path.open("wb") as file:
        while part := "".join(islice(rest, 10_000)):
            file.write(pack(part.encode()))
    return path


def training_log(batches: int) -> Iterator[str]:
    """An endless log of training steps. Each line has its own timestamp, so no two are equal."""
    paths = (path for name, path in WORKLOADS.items() if name.startswith("conv"))
    lines = [line for path in paths for line in path.read_text().splitlines()]
    layers = [line for line in lines if line.startswith("MIOpenDriver")]
    clock = count()

    def logged(function: str, command: str) -> str:
        return f"4711 MIOpen(HIP) {next(clock) / 1e3:.3f}: Command [{function}] ./bin/{command}"

    for step in count():
        for layer in layers:
            for direction in (1, 2, 4):
                command = layer.replace("-F 0", f"-F {direction}") + f" -n {step % batches + 1}"
                if step < batches:
                    yield logged("LogCmdFindConvolution", command)
                yield logged("LogCmdConvolution", command)
            yield logged("LogCmdBNorm", f"MIOpenDriver {_NORMALISATION}")
        yield f"step {step}: loss {1 / (step + 1):.4f}"


def _counts(path: Path) -> tuple[list[int], _Cost]:
    status, counts, notes, cost = _read(path)
    if status:
        raise CkprofError(f"reading {path.name} failed:\n{notes}")
    return counts, cost


def _read(path: Path) -> tuple[int, list[int], str, _Cost]:
    """Return the exit status, each problem's count, the messages and the cost."""
    command = ("run", "--from", path, "--dry-run", "--json", "--device", "emu:gfx942")
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as notes:
        started = time.monotonic()
        with subprocess.Popen(
            [sys.executable, "-m", "ckprof", *command], stdout=output, stderr=notes
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - started
        output.seek(0)
        notes.seek(0)
        counts = [json.loads(line)["count"] for line in output]
        cost = _Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
        return os.waitstatus_to_exitcode(status), counts, notes.read(), cost


if __name__ == "__main__":
    run(main)
