"""Where ckprof keeps its files."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def home() -> Path:
    """`CKPROF_HOME`, or the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("CKPROF_HOME")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("ckprof")
