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
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

from ckprof.registry.catalog.declarations import Declaration, Site
from ckprof.registry.catalog.operations import DECLARED, operation_named, operations
from ckprof.registry.core.instance import Instance
from ckprof.registry.core.operation import Operation
from ckprof.registry.errors import CkprofError, DeclarationError, InputError
from ckprof.registry.reading import quoted

ENTRY_POINTS = "ckprof.kernels"
_models: defaultdict[str, dict[str, type[Instance[Any]]]] = defaultdict(dict)
_declarations: dict[type[Instance[Any]], Sequence[Declaration]] = {}
"""The instances of the models that a call declared. The others have families."""
_sites: dict[type, Site] = {}
"""Where a call declared a model of problems or of instances."""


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


def declare_operation(operation: Operation, site: Site) -> None:
    name = operation.name
    if taken := next((it for it in operations() if name in (it.name, *it.aliases)), None):
        _require_repeat(taken.problem, site, f"there is an operation {name} already")
    DECLARED[name], _sites[operation.problem] = operation, site


def declare_kernel(
    model: type[Instance[Any]], declarations: Sequence[Declaration], site: Site
) -> None:
    if taken := models_of(model.op).get(model.kernel):
        clash = f"{model.op} has a kernel {model.kernel} already"
        _require_repeat(taken, site, clash, "; give this one a name= of its own")
    _models[model.op][model.kernel] = model
    _declarations[model], _sites[model] = declarations, site


def _require_repeat(taken: type, site: Site, clash: str, advice: str = "") -> None:
    earlier = _sites.get(taken)
    if not (earlier and site.repeats(earlier)):
        raise InputError(f"{clash}, in {earlier.place if earlier else _file_of(taken)}{advice}")


def declarations_of(op: str) -> list[Declaration]:
    return [found for model in _models[op].values() for found in _declarations.get(model, ())]


def own_models() -> tuple[type[Instance[Any]], ...]:
    """All of the users' models. An answer that depends on them is cached under this."""
    return tuple(model for models in _models.values() for model in models.values())


def model_files() -> list[Path]:
    return sorted(set(map(_file_of, own_models())))


def load(file: Path) -> Path | None:
    """Run a module, once, and return the folder of its families, unless it needs none."""
    _run(file.resolve())
    return file.parent if _has_families(file.resolve()) else None


def _has_families(file: Path) -> bool:
    """A module whose calls declare its instances leaves the YAML files beside it unread."""
    has_calls = any(site.place.path.is_relative_to(file.parent) for site in _sites.values())
    classes = (_file_of(model) for model in own_models() if model not in _sites)
    return not has_calls or any(path.is_relative_to(file.parent) for path in classes)


@cache
def _run(file: Path) -> ModuleType:
    # As in a script, it may import the modules beside it. So may the workers.
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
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
    files = [Path(inspect.getfile(module)) for module in modules]
    return tuple(file.parent for file in files if _has_families(file.resolve()))


def _blaming(what: str, run: Callable[[], Any]) -> Any:
    try:
        return run()
    except DeclarationError:
        raise
    except OSError as error:
        raise InputError(f"cannot load {what}: {error.strerror or error}") from error
    except Exception as error:
        kind = "" if isinstance(error, CkprofError) else f"{type(error).__name__}: "
        lines = [it.lineno for it in extract_tb(error.__traceback__) if it.filename == what]
        where = f" (line {lines[-1]})" if lines else ""
        raise InputError(f"cannot load {what}: {kind}{error}{where}") from error


def _file_of(model: type) -> Path:
    return _sites[model].place.path if model in _sites else Path(inspect.getfile(model)).resolve()
