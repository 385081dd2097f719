"""`tune --ray`, on a local cluster of emulated devices."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest

from ckprof.registry.home import home
from tests.profiler.cli.support import LINE
from tests.profiler.select.fleet.ray_cluster import RayCluster, environment
from tests.profiler.select.fleet.support import Tune, children_of, stored

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")

PROBLEMS = 40


@pytest.fixture(scope="module")
def head(installed):
    # The path of a socket may have about 100 bytes, which rules out pytest's folders.
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="", ignore_cleanup_errors=True) as folder:
        started = RayCluster(Path(folder))
        yield started
        started.close()


@pytest.fixture
def cluster(head):
    yield head
    head.kill_all()


def actors(cluster, node):
    return children_of(cluster.raylets[node], b"ray::Node")


def tune(cluster, folder, *options):
    variables = {**cluster.environment, "CKPROF_HOME": str(home())}
    return Tune(folder, PROBLEMS, "--ray", cluster.address, *options, environment=variables)


@pytest.mark.slow
def test_a_sweep_outlives_ctrl_c_a_killed_worker_and_a_dead_node(cluster, tmp_path):
    for name in ("first", "second"):  # Compiling the emulator once more would prove nothing.
        (cluster.folder / name).mkdir()
        (cluster.folder / name / "kernels-2").symlink_to((home() / "kernels-2").resolve())
    cluster.add("first")
    run = tune(cluster, tmp_path)
    run.until(stored)
    os.killpg(run.process.pid, signal.SIGINT)
    status, jobs, err = run.finish()
    assert (status, jobs, "interrupted" in err) == (130, [], True)

    def wait_for_more():
        count = len(stored())
        run.until(lambda: len(stored()) > count + 1)
        assert len(stored()) < PROBLEMS

    before, run = stored(), tune(cluster, tmp_path, "--devices", "emu:gfx942")
    wait_for_more()
    [actor] = actors(cluster, "first")
    os.kill(actor, signal.SIGKILL)
    run.until(lambda: set(actors(cluster, "first")) - {actor})
    wait_for_more()
    with run.paused():
        cluster.kill("first")
        cluster.add("second")
    status, jobs, err = run.finish()

    assert (status, err.count("its worker or its node died")) == (0, 2), err
    assert [(job["finished"], bool(job["best"])) for job in jobs] == [(True, True)] * PROBLEMS
    assert sum(job["measured"] for job in jobs) == PROBLEMS - len(before)
    assert [record.status for record in stored()] == ["ok"] * PROBLEMS
    assert stored()[: len(before)] == before
    # The nodes were sent the user's header, and keep no results.
    assert len(list(cluster.folder.glob("*/headers/**/few_rows.hpp"))) == 2
    assert not list(cluster.folder.glob("*/store.sqlite"))


@pytest.mark.slow
def test_a_node_with_other_kernels_is_left_out(cluster, installed, tmp_path):
    edited = tmp_path / "edited" / "ckprof"
    shutil.copytree(installed, edited)
    (edited / "kernels" / "more.hpp").write_text("// Another kernel.\n")
    cluster.add("edited", gpus=1, PYTHONPATH=str(edited.parent))
    status, jobs, err = tune(cluster, tmp_path).finish()
    assert (status, jobs) == (1, [])
    assert "differs from this machine's in kernels/\n" in err
    assert "nothing was tuned" in err


def test_an_address_where_nothing_listens_is_refused_at_once(cli):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        status, _, err = cli(f"tune {LINE} --ray {address}", columns=200)
    assert (status, f"cannot join a Ray cluster at {address}: Connection refused" in err) == (
        2,
        True,
    )


IMPATIENT = """
from ckprof.profiler.cli import main
from ckprof.profiler.select.fleet import connection
connection.JOIN_S = 1
main()
"""


def test_a_port_that_never_answers_is_given_up(installed, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        words = ["tune", *LINE.split(), "--ray", f"127.0.0.1:{silent.getsockname()[1]}"]
        command = [sys.executable, "-c", IMPATIENT, *words]
        variables = environment(tmp_path) | {"RAY_AUTH_TOKEN": "any"}
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, timeout=60)
    assert (done.returncode, b"no answer within 1 s" in done.stderr) == (2, True), done.stderr


def test_without_ray_the_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "ray extra" in cli(f"tune {LINE} --ray 127.0.0.1:1").err
