"""CK's strings and files by operation. Each module here lists its own in `DIALECTS`."""

import importlib
import pkgutil
from functools import cache

from ckprof.profiler.io.importing.forms import Dialect


@cache
def dialects() -> tuple[Dialect, ...]:
    names = (module.name for module in pkgutil.iter_modules(__path__, f"{__name__}."))
    return tuple(found for name in names for found in importlib.import_module(name).DIALECTS)
