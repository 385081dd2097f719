"""Joining a Ray cluster that is already running. It never starts one."""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from io import StringIO
from threading import Thread
from urllib.parse import urlsplit

from ckprof.profiler.select.fleet.node import last_line
from ckprof.profiler.select.fleet.workers import Fleet
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted

_CONNECT_S = 5
JOIN_S = 20


@contextmanager
def cluster_at(
    address: str, emulated: Sequence[str], note: Callable[[str], None]
) -> Iterator[Fleet]:
    if not find_spec("ray"):
        raise InputError("--ray needs Ray; install ckprof's ray extra, here and on every node")
    if address != "auto":
        _require_reachable(address)
    import ray

    from ckprof.profiler.select.fleet.cluster import Cluster

    with _output_aside():
        _join(address)
        try:
            with Cluster(emulated, note) as cluster:
                yield cluster
        finally:
            ray.shutdown()


@contextmanager
def _output_aside() -> Iterator[None]:
    """Keep Ray's output away from the results on standard output.

    What its native code prints goes to standard error. What its Python code prints, which is pages
    about each worker that dies, is dropped.
    """
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(StringIO()):
            yield
    finally:
        os.dup2(results, 1)
        os.close(results)


def _require_reachable(address: str) -> None:
    """Try one connection first, because Ray would keep retrying for many minutes."""
    try:
        parts = urlsplit(address if address.startswith("ray://") else f"//{address}")
        if not (parts.hostname and parts.port) or parts.path:
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), _CONNECT_S).close()
    except ValueError:
        raise InputError(
            f"--ray is {quoted(address)}; write HOST:PORT, ray://HOST:PORT or auto"
        ) from None
    except OSError as error:
        raise _unreachable(address, error.strerror or error) from None


def _join(address: str) -> None:
    import ray

    joined: Future[object] = Future()

    def join() -> None:
        try:
            joined.set_result(ray.init(address, log_to_driver=False, logging_level=logging.ERROR))
        except Exception as error:
            joined.set_exception(_unreachable(address, last_line(error)))

    Thread(target=join, daemon=True).start()
    try:
        joined.result(JOIN_S)
    except TimeoutError:
        raise _unreachable(address, f"Ray gave no answer within {JOIN_S} s") from None


def _unreachable(address: str, cause: object) -> InputError:
    return InputError(
        f"cannot join a Ray cluster at {address}: {str(cause).rstrip('.')}.\n"
        "  On one of its nodes, give the address that `ray start --head` printed; "
        "from elsewhere, ray://HOST:10001."
    )
