"""A user's own kernel, many problems that one binary of it solves, and `tune` as a process."""

import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from ckprof.profiler.select.store.database import Store
from ckprof.profiler.select.store.records import Record

ROOT = Path(__file__).parents[4]


def children_of(parent, word):
    """The ids of its children whose command lines hold the word."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_child = f"\nPPid:\t{parent}\n" in (process / "status").read_text()
            if is_child and word in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


def own_kernel(folder):
    """The example, with an estimate that puts it before every shipped instance."""
    shutil.copytree(ROOT / "examples/own_kernel/few_rows", folder)
    (folder / "few_rows.yaml").write_text(
        "op: gemm\nkernel: few_rows\ntargets: [gfx942, sm_80]\n"
        "rows: [{dtype: fp16, rows: 1, waves: 4, vector: 8}]\n"
    )
    text = (model := folder / "model.py").read_text().replace("Target,\n", "Target,\n    Work,\n")
    model.write_text(
        text.replace("blocks, threads),", "blocks, threads, work=Work(instructions=1)),")
    )
    return model


def problems(path, count):
    path.write_text("op,dtype,m,n,k\n" + "".join(f"gemm,fp16,1,{8 + n},64\n" for n in range(count)))
    return path


class Tune:
    """In a process group of its own, as a shell would start it."""

    def __init__(self, folder, count, *options, environment=None):
        if not (model := folder / "own" / "model.py").exists():
            own_kernel(model.parent)
        if not (listed := folder / f"{count}.csv").exists():
            problems(listed, count)
        words = ["--from", listed, "--instances", model, "--top", "1", "--json", *options]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "ckprof", "tune", *words],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            process_group=0,
            # In a background job, it would inherit that Ctrl-C is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def until(self, condition):
        deadline_s = time.monotonic() + 120
        while not condition():
            assert self.process.poll() is None, self.process.communicate()
            assert time.monotonic() < deadline_s
            time.sleep(0.02)

    @contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def finish(self):
        """The exit status, the jobs, and standard error."""
        out, err = self.process.communicate(timeout=180)
        assert "Traceback" not in err, err
        return self.process.returncode, list(map(json.loads, out.splitlines())), err


def stored():
    return list(map(Record.model_validate_json, Store().lines()))
