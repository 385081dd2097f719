"""Loads the Python modules that define users' own kernels, and keeps their models by name.

A module is run only when the user names its file, or has installed a package with an entry point
for it. No family, log or store can name one.
"""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from ckprof.registry.catalog.operations import operation_named
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import CkprofError, InputError
from ckprof.registry.reading import quoted

ENTRY_POINTS = "ckprof.kernels"
_models: defaultdict[str, dict[str, type[Instance[Any]]]] = defaultdict(dict)


def models_of(op: str) -> dict[str, type[Instance[Any]]]:
    """Return an operation's instance models by kernel name, with users' models loaded so far."""
    operation = operation_named(op)
    return {model.kernel: model for model in operation.kernels} | _models[operation.name]


def register(model: type[Instance[Any]]) -> None:
    if not hasattr(model, "op"):
        raise InputError(f"{model.__name__} must say which operation it serves, as in op = 'gemm'")
    if not (str(model.kernel).isidentifier() and model.kernel.isascii()):
        raise InputError(f"kernel is {quoted(model.kernel)}; use letters, digits and underscores")
    if inspect.isabstract(model):
        raise InputError(f"{model.__name__} lacks {', '.join(sorted(model.__abstractmethods__))}")
    model.op = operation_named(model.op).name
    # The same class comes again when its module is reloaded, or is both installed and named.
    taken = models_of(model.op).get(model.kernel, model)
    if (_file_of(taken), taken.__name__) != (_file_of(model), model.__name__):
        raise InputError(f"{model.op} has a kernel {model.kernel} already, in {_file_of(taken)}")
    _models[model.op][model.kernel] = model


def model_files() -> list[Path]:
    return sorted({_file_of(model) for models in _models.values() for model in models.values()})


def load(file: Path) -> Path:
    """Run a module, once, and return the folder of its families."""
    _run(file.resolve())
    return file.parent


@cache
def _run(file: Path) -> ModuleType:
    name = f"_ckprof_kernels_{hashlib.sha256(bytes(file)).hexdigest()[:16]}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _blaming(str(file), partial(spec.loader.exec_module, module))
    return module


@cache
def installed() -> tuple[Path, ...]:
    """Import the modules of all entry points, and return the folders of their families."""
    modules = (
        _blaming(f"the entry point {entry.name}", partial(importlib.import_module, entry.module))
        for entry in entry_points(group=ENTRY_POINTS)
    )
    return tuple(Path(inspect.getfile(module)).parent for module in modules)


def _blaming(what: str, run: Callable[[], Any]) -> Any:
    try:
        return run()
    except OSError as error:
        raise InputError(f"cannot load {what}: {error.strerror or error}") from error
    except Exception as error:
        kind = "" if isinstance(error, CkprofError) else f"{type(error).__name__}: "
        raise InputError(f"cannot load {what}: {kind}{error}") from error


def _file_of(model: type[Instance[Any]]) -> Path:
    return Path(inspect.getfile(model)).resolve()
