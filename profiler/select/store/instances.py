"""Finds the instances that only the store knows, such as a colleague's winner."""

import re
from contextlib import suppress

from ckprof.profiler.select.store.database import Store, StoreError
from ckprof.registry.catalog import Catalog, UnknownInstanceError
from ckprof.registry.errors import InputError
from ckprof.registry.reading import quoted

_UID_PREFIX = re.compile(r"[0-9a-f]{1,16}")


def with_stored(text: str, known: Catalog) -> str:
    """A name that `known` can look up. A UID that only records have becomes its type string."""
    if not _UID_PREFIX.fullmatch(prefix := text.strip().lower()):
        return text
    with suppress(UnknownInstanceError):
        return known.lookup(text).uid
    found: set[str] = set()
    with suppress(StoreError):
        found = Store().type_strings(prefix)
    if len(found) > 1:
        raise InputError(f"{len(found)} UIDs in the store start with {quoted(prefix)}")
    return found.pop() if found else text
