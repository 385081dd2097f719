"""CK's own command lines. Each module here lists those of one operation in `COMMANDS`."""

from functools import cache

from ckprof.profiler.io.formats.base import Command
from ckprof.registry.core.discovery import discover


@cache
def commands() -> dict[str, Command]:
    return {command.name: command for command in discover(__name__, "COMMANDS")}
