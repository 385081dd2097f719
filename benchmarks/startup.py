"""How long the main job takes with an empty and a full cache, and how soon `show` answers."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.layers import run
from ckprof.profiler.runtime.compilers.cache import usable_cores
from ckprof.profiler.runtime.devices.discovery import describe
from ckprof.registry.catalog import catalog
from ckprof.registry.errors import CkprofError

_POLL_S = 0.05
_SHOW_RUNS = 5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default the first GPU, or else the emulator")
    device = describe(parser.parse_args().device)
    job = ("run", "grouped_conv_bwd_data_tile", "--device", device.spec)
    show = ("show", catalog().instances()[0].uid)
    with tempfile.TemporaryDirectory() as home:
        rows = {
            "Main job, empty cache": measure(job, home),
            "Main job, full cache": measure(job, home),
            f"`ckprof show UID`, median of {_SHOW_RUNS}": sorted(
                measure(show, home) for _ in range(_SHOW_RUNS)
            )[_SHOW_RUNS // 2],
        }
    print(f"Measured on {device.name} ({device.spec}) with {usable_cores()} cores.\n")
    print("| Command | Wall time, s | CPU time of the machine, s | Peak memory, MB |")
    print("|---|--:|--:|--:|")
    for name, (wall_s, cpu_s, peak_bytes) in rows.items():
        print(f"| {name} | {wall_s:.2f} | {cpu_s:.1f} | {peak_bytes / 1e6:.0f} |")
    return 0


def measure(arguments: tuple[str, ...], home: str) -> tuple[float, float, int]:
    """Wall time, CPU time, and the most memory that all of the command's processes held at once."""
    started, busy_s, peak_bytes = time.monotonic(), _busy_s(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "ckprof", *arguments],
            stdout=output,
            stderr=output,
            env={**os.environ, "CKPROF_HOME": home},
        )
        while process.returncode is None:
            peak_bytes = max(peak_bytes, _tree_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_S)
        wall_s = time.monotonic() - started
        if process.returncode:
            output.seek(0)
            raise CkprofError(f"ckprof {' '.join(arguments)} failed:\n{output.read()}")
    return wall_s, _busy_s() - busy_s, peak_bytes


def _busy_s() -> float:
    """User, low-priority and system time of the whole machine, which shows if it was not quiet."""
    ticks = Path("/proc/stat").read_text().split()[1:4]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def _tree_bytes(pid: int) -> int:
    """The resident memory of a process and its descendants. Shared pages count once for each."""
    total = 0
    with suppress(OSError):
        total = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(_tree_bytes(int(child)) for child in listing.read_text().split())
    return total


if __name__ == "__main__":
    run(main)
