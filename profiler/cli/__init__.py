"""The `ckprof` and `ckprof-ck` programs."""

import atexit
import gc
import importlib
import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    if sys.argv[1:2] == ["show"]:
        # It builds every instance and then exits, so looking for garbage would only slow it down.
        gc.disable()
        atexit.register(gc.freeze)
    _start("app")


def ck_main() -> NoReturn:
    _start("ck")


def _start(module: str) -> NoReturn:
    # Pydantic's search for plug-ins would read the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Ctrl-C may come while the imports are still running.
    try:
        sys.exit(importlib.import_module(f"{__name__}.{module}").invoke(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
