"""A declarative GPU kernel registry and profiler.

Each function imports what it needs when it is called, so importing ckprof costs nothing.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ckprof.registry.errors import (
    CkprofError,
    CompileError,
    DeviceError,
    InputError,
    OutOfMemoryError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from ckprof.registry.instance import Instance
    from ckprof.registry.problem import Problem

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
]


def parse(text: str) -> list[Problem]:
    """The problems of any text that `ckprof run --from` reads.

    Problems that ckprof cannot express yet are left out, with a warning on the `ckprof` logger.
    Raises `InputError` for a bad line or an empty text, and `UnsupportedError` if none is left.
    """
    import logging

    from ckprof.profiler.formats.lists import read_list

    listing = read_list(text, "the text")
    if listing.faults:
        raise InputError("\n".join(listing.faults))
    if not listing.requests:
        raise listing.emptiness
    for note in listing.notes:
        logging.getLogger(__name__).warning(note)
    return [request.problem for request in listing.requests]


def instances(op: str | None = None, arch: str | None = None) -> list[Instance[Any]]:
    """The declared instances, shipped or under `CKPROF_INSTANCES`, without the retired ones."""
    from ckprof.registry.catalog import catalog

    return catalog().instances(op, arch)


def lookup(uid_or_type_string: str) -> Instance[Any]:
    """The instance with a UID or a unique prefix of one, or that of any valid type string."""
    from ckprof.registry.catalog import catalog

    return catalog().lookup(uid_or_type_string)
