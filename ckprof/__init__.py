"""A declarative GPU kernel registry and profiler.

Each function imports what it needs when it is called. That puts off NumPy and pydantic, so
importing ckprof is quick.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from ckprof.registry.core.package import VERSION
from ckprof.registry.errors import (
    CkprofError,
    CompileError,
    DeviceError,
    InputError,
    OutOfMemoryError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from ckprof.profiler.measure.results import Report
    from ckprof.profiler.select.plan import Plan
    from ckprof.registry.catalog import Choices
    from ckprof.registry.core.instance import Instance
    from ckprof.registry.core.problem import Array, Problem

__version__ = VERSION
__all__ = [
    "CkprofError",
    "CompileError",
    "DeviceError",
    "InputError",
    "OutOfMemoryError",
    "UnsupportedError",
    "instances",
    "lookup",
    "parse",
    "preshuffle",
    "profile",
    "select",
]


def parse(text: str, *, ignore_columns: Choices = None) -> list[Problem]:
    """Parse any text that `ckprof run --from` reads. Problems come in order, with their repeats.

    Problems that ckprof cannot express yet are left out, with a warning on the `ckprof` logger.
    Raises `InputError` for a bad line or an empty text, and `UnsupportedError` if none is left.
    `ignore_columns` names columns of a table that do not change the problem.
    """
    import logging

    from ckprof.profiler.io.formats.lists import listing_for, problems_in

    _require_text("text", text)
    ignored = [ignore_columns] if isinstance(ignore_columns, str) else ignore_columns or ()
    listing = listing_for("the text", ignored)
    problems = problems_in(text, listing)
    if listing.faults:
        raise InputError("\n".join(listing.faults))
    if not problems:
        raise listing.emptiness
    for note in listing.notes:
        logging.getLogger(__name__).warning(note)
    return problems


def instances(
    op: Choices = None, arch: Choices = None, *, dtype: Choices = None, layout: Choices = None
) -> list[Instance[Any]]:
    """The declared instances, shipped or under `CKPROF_INSTANCES`, without the retired ones.

    Each condition is one name or a list of alternatives, and an instance must meet all of them.
    """
    from ckprof.registry.catalog import catalog
    from ckprof.registry.ck_tile.headers import is_asked_for

    for name, names in {"op": op, "arch": arch, "dtype": dtype, "layout": layout}.items():
        if not isinstance(names, Iterable | None):
            _require_text(name, names)
    return catalog().instances(op, arch, dtype, layout, with_ck=is_asked_for())


def lookup(uid_or_type_string: str) -> Instance[Any]:
    """Find an instance by its UID, a unique prefix of a UID, or any valid type string.

    A UID may be that of a declared instance or of one that only the store knows.
    """
    from ckprof.profiler.select.store.instances import with_stored
    from ckprof.registry.catalog import catalog

    _require_text("uid_or_type_string", uid_or_type_string)
    known = catalog()
    return known.lookup(with_stored(uid_or_type_string, known))


def profile(
    problem: Problem,
    device: str | None = None,
    *,
    instance: str | None = None,
    split_k: int | Literal["sweep"] = "sweep",
    top: int | None = None,
    peer: bool = False,
    table: bool = False,
) -> Report:
    """Check and time the instances that suit `device`, as `ckprof run` does.

    `instance` is a UID, a prefix, a type string or a glob. `top` tries only that many candidates,
    the best by estimate. The report has `.results`, best first, and `.best`, which is None if no
    candidate passed. The emulator times nothing, and may check a smaller problem of the same kind:
    `.checked_problem`. With `table`, the results are also printed.
    """
    from ckprof.profiler.measure.options import Options
    from ckprof.profiler.runtime.devices.discovery import describe_or_warn
    from ckprof.profiler.select.profiling import Profiler
    from ckprof.profiler.select.store.instances import with_stored
    from ckprof.profiler.torch.peers import pytorch_peer
    from ckprof.registry.catalog import catalog

    _require_problem(problem)
    if instance is not None:
        _require_text("instance", instance)
    library = pytorch_peer if peer else None
    options = Options(split_k, top=top, peer=library, shrink=True, searched=instance is None)
    info = describe_or_warn(device)
    patterns = () if instance is None else [with_stored(instance, catalog())]
    candidates = catalog().candidates(problem.op, info.target, patterns, problem.dtype.name)
    with Profiler(info) as profiler:
        report = profiler.profile(problem, candidates, options)
    if table:
        from ckprof.profiler.io.reports import run_table
        from ckprof.profiler.io.reports.terminal import say

        say(f"{problem.op}: {problem.describe()}", "bold")
        run_table.print_device(info)
        run_table.print_report(report)
    return report


def select(
    problem: Problem,
    device: str | None = None,
    *,
    algo: str | None = None,
    instance: str | None = None,
    check: bool = True,
    workspace_limit: int | None = None,
    deterministic: bool = False,
    rank: int = 1,
    stream: int = 0,
) -> Plan:
    """A compiled plan: `plan(dy=dy, w=w)["dx"]`. Asking again returns the same plan.

    `algo="brute_force"` checks and times every candidate, and "actor_critic" times nothing. The
    default takes a stored winner that is still valid, or else "actor_critic"; `plan.source` says
    which it was. `instance`, a UID or a type string, leaves only the split-K to choose.

    The plan's binaries have passed a check on this model of device, unless `check=False`. If that
    has yet to happen, it takes about a second, and is refused while `stream` (a raw handle) or
    PyTorch's current stream is being captured. `workspace_limit` is in bytes, `deterministic` asks
    for results that repeat bit for bit, and `rank=2` takes the second best.
    Raises `UnsupportedError` if no instance is left.
    """

    def make() -> Plan:
        from ckprof.profiler.select import selection
        from ckprof.profiler.select.proposals import Limits
        from ckprof.registry.catalog import catalog

        info, known = selection.device_named(device), catalog()
        limits = Limits(workspace_limit, deterministic)
        named = None if instance is None else lookup(instance)
        offered = [] if named else known.instances(problem.op, info.target, problem.dtype.name)
        if not (named or offered) and (native := problem.native(info.target)) != problem:
            raise UnsupportedError(
                f"no instance supports {problem.dtype} on {info.spec}, whose flavour is "
                f"{native.dtype}; give the problem that type"
            )
        return selection.select(
            problem,
            offered,
            info,
            algo=algo,
            instance=named,
            check=check,
            limits=limits,
            rank=rank,
            stream=stream,
        )

    from ckprof.profiler.select.plan_cache import cached_plan

    _require_problem(problem)
    if instance is not None:
        _require_text("instance", instance)
    if not isinstance(stream, int) or stream < 0:
        raise InputError(f"stream must be a raw handle, an integer; found {stream!r}")
    question = problem, device, algo, instance, check, workspace_limit, deterministic, rank
    return cached_plan(question, make)


def preshuffle(problem: Problem, *, b: Array, b_scale: Array | None = None) -> dict[str, Array]:
    """Weights and their scales in the order that a problem with `preshuffle` reads, by name.

    Give NumPy arrays as the same problem without `preshuffle` takes them. Do this once, and keep
    the result: `plan(a=a, **shuffled)`. It depends on the types, N, K and `b_scale` only, and so
    serves every M, instance and target.
    """
    from ckprof.registry.ops.scaled_gemm.storage import preshuffled

    _require_problem(problem)
    return preshuffled(problem, {"b": b} if b_scale is None else {"b": b, "b_scale": b_scale})


def _require_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        hint = "; pass its .uid" if hasattr(value, "uid") else ""
        raise InputError(f"{name} must be a string, found {type(value).__name__}{hint}")


def _require_problem(problem: object) -> None:
    from ckprof.registry.core.problem import Problem

    if not isinstance(problem, Problem):
        if isinstance(problem, type) and issubclass(problem, Problem):
            raise InputError(f"expected one problem, such as {problem.__name__}(), found its class")
        raise InputError(f"expected one problem from ckprof.parse, found {type(problem).__name__}")
