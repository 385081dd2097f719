"""CK's own command lines. Each module here lists those of one operation in `COMMANDS`."""

import importlib
import pkgutil
from functools import cache

from ckprof.profiler.io.formats.base import Command


@cache
def commands() -> dict[str, Command]:
    names = (module.name for module in pkgutil.iter_modules(__path__, f"{__name__}."))
    return {
        command.name: command
        for name in names
        for command in importlib.import_module(name).COMMANDS
    }
