"""The JSON files of CK's tile_engine and dispatcher: sweeps, and lists of instances."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from ckprof.profiler.io.importing.dialects import dialects
from ckprof.profiler.io.importing.entries import Entry, Status
from ckprof.profiler.io.importing.forms import Dialect
from ckprof.profiler.io.importing.parameters import Parameters
from ckprof.profiler.io.importing.signature import Signature, dialect_for
from ckprof.profiler.io.importing.sweep_rules import (
    SHAPE_KEYS,
    rules_target,
    shape_refusal,
    trait_refusal,
)
from ckprof.registry.errors import InputError, UnsupportedError
from ckprof.registry.hardware.dtypes import DTYPES
from ckprof.registry.hardware.targets import Target
from ckprof.registry.reading import Scalar, quoted, scalar, spelling, unknown

MOST_SHAPES = 200_000
"""The limit on combinations of types and `tile_config`, before any rule is applied."""
MOST_POINTS = 20_000
"""The limit on valid shapes, crossed with all other values."""
MOST_KEYS = 200
"""The limit for one object. Each key is copied into every point, so this bounds the work."""
_SECTIONS = ("problem", "tile_config", "trait_config")
_RANGE = ("min", "max", "step", "exclude")
_RENAMED = {"data_type": "dtype", "datatype": "dtype", "datatype_a": "dtype"}
_REMARKS = ("description", "comment")

Axes = dict[str, Sequence[Scalar]]


def read_json(
    path: Path, text: str, signature: Signature, targets: Sequence[Target]
) -> list[Entry]:
    try:
        document = _document(text)
        variant, dialect = _variant(document, signature)
        document = {**dialect.variants.get(variant, {}), **document}
        if "instances" in document:
            return list(_listed(path, document, dialect, signature))
        axes = _axes(document, dialect, signature)
        if dialect.tile_keys:
            return list(_crossed(path, axes, dialect))
        return list(_swept(path, axes, dialect, targets, "tile_config" in document))
    except (InputError, UnsupportedError) as error:
        raise type(error)(f"{path}: {error}") from None


def _document(text: str) -> dict[str, Any]:
    try:
        document = json.loads(text, object_pairs_hook=_mapping)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError("not valid JSON: nested too deeply") from None
    except InputError:
        raise
    except ValueError:
        raise InputError("a number has too many digits") from None
    if not isinstance(document, dict) or not {*_SECTIONS[1:], "instances"} & document.keys():
        is_problems = isinstance(document, dict) and "problems" in document
        found = (
            "lists problems, which `ckprof run --from` reads"
            if is_problems
            else "is not one of CK's lists"
        )
        raise InputError(f"this {found}; expected tile_config, trait_config or instances")
    return document


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(pairs) > MOST_KEYS:
        raise InputError(f"an object has {len(pairs)} keys, and the limit is {MOST_KEYS}")
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InputError(f"the key {quoted(key)} is given twice")
    return {key: value for key, value in pairs if key not in _REMARKS and key[:1] not in "_$"}


def _variant(document: dict[str, Any], signature: Signature) -> tuple[str, Dialect]:
    known = {name: each for each in dialects() for name in each.variants}
    name = document.pop("variant", None)
    if signature.op:
        return signature.op, dialect_for(signature.op)
    if name is not None:
        if str(name) not in known:
            raise UnsupportedError(unknown("variant", str(name), known))
        return name, known[name]
    tiles = document.get("tile_config")
    if isinstance(tiles, dict) and tiles and not {"tile_m", "tile_n", "tile_k"} & tiles.keys():
        for dialect in dialects():
            if dialect.tile_keys and dialect.tile_keys[0] in tiles:
                return dialect.op, dialect
        raise UnsupportedError("its tile_config is not that of an operation that ckprof has")
    # In CK's tree, each operation has a folder with its `configs`.
    for part in reversed(signature.path.absolute().parts[-3:]):
        if name := max((name for name in known if name in part.lower()), key=len, default=None):
            return name, known[name]
    signature.note("it names no operation, so that is gemm; --op says another")
    return "gemm", known["gemm"]


def _value(name: str, value: object) -> Scalar:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, Scalar):
        raise InputError(f"{name} must be a whole number, a word, true or false")
    return scalar(value.strip()) if isinstance(value, str) else value


def _listed(
    path: Path, document: dict[str, Any], dialect: Dialect, signature: Signature
) -> Iterator[Entry]:
    instances = document.pop("instances")
    if not isinstance(instances, list) or not all(isinstance(each, dict) for each in instances):
        raise InputError("instances must be a list of objects")
    _require_few(len(instances), "instances")
    for index, instance in enumerate(instances):
        number = instance.pop("id", None)
        number = number if type(number) is int else index
        given = {key: value for key, value in (document | instance).items() if value is not None}
        try:
            values = {_RENAMED.get(key, key): _value(key, value) for key, value in given.items()}
        except InputError as error:
            yield Entry("", refusal=(Status.INVALID, str(error)), path=path, id=number)
            continue
        text = _spelt(values)
        yield Entry(text, dialect, signature.applied(values, dialect), path=path, id=number)


def _axes(document: Mapping[str, Any], dialect: Dialect, signature: Signature) -> Axes:
    axes: Axes = {}
    for key, content in document.items():
        if key in _SECTIONS and not isinstance(content, dict):
            raise InputError(f"{key} must be an object")
        for name, axis in content.items() if key in _SECTIONS else [(key, content)]:
            if (renamed := _RENAMED.get(name, name)) in axes:
                raise InputError(f"{quoted(name)} is given in two places")
            axes[renamed] = _axis(name, axis)
    if "tile_config" not in document and dialect.sweep_tiles:
        signature.note("it has no tile_config, so ckprof chooses the tiles")
        axes |= dialect.sweep_tiles
    if missing := [name for name in dialect.tile_keys or SHAPE_KEYS if name not in axes]:
        raise InputError(f"tile_config is missing {', '.join(missing)}")
    return signature.applied_to_sweep(_joined(axes), dialect)


def _joined(axes: Axes) -> Axes:
    """Older files give each tensor its own type and layout. Combine them into today's keys."""
    sides = [axes.pop(name) for side in "abc" if (name := f"layout_{side}") in axes]
    if sides:
        if prod(map(len, sides)) > MOST_POINTS:
            raise InputError("it lists more layouts than there are")
        axes["layout"] = ["".join(map(str, letters)) for letters in product(*sides)]
    for name, renamed in (("datatype_b", "weight_type"), ("datatype_c", "output_type")):
        if (types := axes.pop(name, None)) and types != axes.get("dtype"):
            axes[renamed] = types
    return axes


def _axis(name: str, axis: object) -> Sequence[Scalar]:
    """Read `{"values": [...]}`, `{"min", "max", "step", "exclude"}`, a list or one value."""
    if not isinstance(axis, dict):
        axis = {"values": axis if isinstance(axis, list) else [axis]}
    keys = ("values", "exclude") if "values" in axis else _RANGE
    if strays := [key for key in axis if key not in keys]:
        raise InputError(f"{name}: {unknown('key', strays[0], dict.fromkeys(('values', *keys)))}")
    listed, excluded = (axis.get(key) or [] for key in ("values", "exclude"))
    if not isinstance(listed, list) or not isinstance(excluded, list):
        raise InputError(f"{name}: values and exclude must be lists")
    if "values" not in axis:
        ends = {key: _value(f"{name}.{key}", axis[key]) for key in _RANGE[:3] if key in axis}
        size = Parameters(ends).size
        try:
            listed = range(size("min"), size("max") + 1, size("step", 1))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    unwanted = {_value(name, value) for value in excluded}
    values = (_value(name, value) for value in listed)
    if not (kept := list(dict.fromkeys(value for value in values if value not in unwanted))):
        raise InputError(f"{name} has no values")
    return kept


def _swept(
    path: Path, axes: Axes, dialect: Dialect, targets: Sequence[Target], has_tiles: bool
) -> Iterator[Entry]:
    """Shapes are checked before they are crossed with the other values, as most of them fail."""
    sizes = [[Parameters({key: each}).size(key) for each in axes[key]] for key in SHAPE_KEYS]
    traits = {name: each for name, each in axes.items() if name not in (*SHAPE_KEYS, "dtype")}
    variations = prod(map(len, traits.values()))
    if (count := len(axes["dtype"]) * prod(map(len, sizes))) > MOST_SHAPES:
        raise InputError(f"it has {count} tile shapes, and the limit is {MOST_SHAPES}; sweep fewer")
    rule_targets = {target.name: rules_target(target) for target in targets}
    failed: Counter[tuple[Status, str]] = Counter()
    shapes = []
    for name, *numbers in product(axes["dtype"], *sizes):
        if not (dtype := DTYPES.get(str(name))):
            failed[Status.NO_COUNTERPART, f"there is no data type {quoted(name)}"] += variations
            continue
        shape = dict(zip(SHAPE_KEYS, map(int, numbers), strict=True))
        verdicts = {
            arch: shape_refusal(shape, dtype, rule_target) if has_tiles else None
            for arch, rule_target in rule_targets.items()
        }
        if all(verdicts.values()):
            failed[Status.SKIPPED, str(verdicts[targets[-1].name])] += variations
        else:
            shapes.append((dtype, shape, verdicts))
    _require_few(len(shapes) * variations)

    for dtype, shape, verdicts in shapes:
        for choice in product(*traits.values()):
            values = {"dtype": dtype.name, **shape, **dict(zip(traits, choice, strict=True))}
            excluded = {
                arch: reason
                for arch, rule_target in rule_targets.items()
                if (
                    reason := verdicts[arch]
                    or trait_refusal(Parameters(values), shape, dtype, rule_target)
                )
            }
            if len(excluded) == len(rule_targets):
                failed[Status.SKIPPED, excluded[targets[-1].name]] += 1
            else:
                yield Entry(
                    _spelt(values), dialect, values, path=path, swept=True, excluded=excluded
                )
    for refusal, count in failed.most_common():
        yield Entry("", refusal=refusal, path=path, swept=True, count=count)


def _crossed(path: Path, axes: Axes, dialect: Dialect) -> Iterator[Entry]:
    """Cross all values unchecked. The dialect checks each point when it translates it."""
    _require_few(prod(map(len, axes.values())))
    for choice in product(*axes.values()):
        values = dict(zip(axes, choice, strict=True))
        yield Entry(_spelt(values), dialect, values, path=path, swept=True)


def _require_few(count: int, what: str = "combinations") -> None:
    if count > MOST_POINTS:
        raise InputError(f"it has {count} {what}, and the limit is {MOST_POINTS}; import fewer")


def _spelt(values: Mapping[str, Scalar]) -> str:
    return " ".join(f"{name}={spelling(value)}" for name, value in values.items())
