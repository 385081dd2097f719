"""Finds what the modules of a package contribute, so that adding a module edits no other file.

Operations, ckProfiler commands, import dialects, peers and device back ends are all found here.
"""

import importlib
import pkgutil
from functools import cache
from typing import Any


@cache
def discover(package: str, name: str) -> tuple[Any, ...]:
    """Import every module in `package`, and join the sequences that they define under `name`.

    The modules are taken in alphabetical order. One that does not define `name` adds nothing.
    """
    found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    modules = (importlib.import_module(module.name) for module in found)
    return tuple(item for module in modules for item in getattr(module, name, ()))
