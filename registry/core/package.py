"""Facts about this installation of ckprof. They live here so that no layer imports the top one."""

from pathlib import Path

VERSION = "0.1.0"
PACKAGE = Path(__file__).parents[2]
"""The `ckprof` folder, which holds `kernels`, `instances`, `profiler` and `registry`."""
