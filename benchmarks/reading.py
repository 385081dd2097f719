"""How long `--from` takes over a raw MIOpen log, and in how much memory. It needs no GPU."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from benchmarks.layers import WORKLOADS, run
from ckprof.registry.errors import CkprofError

_NORMALISATION = "bnormfp16 -n 128 -c 256 -H 56 -W 56 -m 1 --forw 1 -b 0 -s 1 -r 1"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--batches", type=int, default=8, help="that the steps take in turn")
    arguments = parser.parse_args()
    print("| Lines | File, MB | Problems | Wall time, s | CPU time, s | Peak memory, MB |")
    print("|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for lines in arguments.lines:
            log, calls = Path(folder, "train.log"), 0
            with log.open("w") as file:
                for line in islice(training_log(arguments.batches), lines):
                    calls += "[LogCmdConvolution]" in line
                    print(line, file=file)
            counts, wall_s, cpu_s, peak_mb = _read(log)
            if sum(counts) != calls:
                raise CkprofError(f"the log has {calls} calls, but {sum(counts)} were counted")
            sizes = f"{lines:,} | {log.stat().st_size / 1e6:.0f} | {len(counts):,}"
            print(f"| {sizes} | {wall_s:.1f} | {cpu_s:.1f} | {peak_mb:.0f} |", flush=True)
    return 0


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


def _read(log: Path) -> tuple[list[int], float, float, float]:
    """Each problem's count, then wall time, CPU time and peak memory of the whole command."""
    command = ("run", "--from", log, "--dry-run", "--json", "--device", "emu:gfx942")
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as notes:
        started = time.monotonic()
        with subprocess.Popen(
            [sys.executable, "-m", "ckprof", *command], stdout=output, stderr=notes
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - started
        output.seek(0)
        notes.seek(0)
        if status:
            raise CkprofError(f"reading the log failed:\n{notes.read()}")
        counts = [json.loads(line)["count"] for line in output]
    return counts, wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3


if __name__ == "__main__":
    run(main)
