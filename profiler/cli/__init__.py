"""The `ckprof` and `ckprof-ck` programs."""

import importlib
import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    _start("app")


def ck_main() -> NoReturn:
    _start("ck")


def _start(module: str) -> NoReturn:
    # Looking for plug-ins reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Ctrl-C may come while the imports are still running.
    try:
        sys.exit(importlib.import_module(f"{__name__}.{module}").invoke(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
