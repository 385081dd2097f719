"""Finds the user's copy of CK Tile's headers. ckprof ships none of them."""

import os
from pathlib import Path

from ckprof.registry.errors import UnsupportedError

VARIABLE = "CKPROF_CK"
_CORE = "ck_tile/core.hpp"


def is_asked_for() -> bool:
    """Whether the user has named the headers, which lets CK's instances join every search."""
    return bool(os.environ.get(VARIABLE))


def rocm_folder() -> Path:
    return Path(os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm")


def include_folder() -> Path:
    """The folder that holds `ck_tile/`, or `UnsupportedError` with what to install."""
    if not is_asked_for():
        if (folder := rocm_folder() / "include").joinpath(_CORE).is_file():
            return folder
        raise UnsupportedError(
            "needs CK Tile's headers: install ROCm's composablekernel-dev, "
            f"or name a checkout of Composable Kernel with --ck or {VARIABLE}"
        )
    named = Path(os.path.expanduser(os.environ[VARIABLE])).absolute()  # noqa: PTH111
    for folder in (named / "include", named):
        if os.path.isfile(folder / _CORE):  # noqa: PTH113 (it does not raise)
            return folder
    raise UnsupportedError(
        f"needs CK Tile's headers, but {named} has neither include/{_CORE} nor {_CORE}"
    )
