"""Helpers for the formats that are YAML."""

from collections.abc import Iterable
from pathlib import Path

from ckprof.registry.catalog.families_yaml import MOST_MIB, Block, values_in
from ckprof.registry.errors import InputError
from ckprof.registry.hardware.targets import MIB
from ckprof.registry.reading import quoted


def whole_text(lines: Iterable[str], source: str) -> str:
    parts, room = [], MOST_MIB * MIB
    for line in lines:
        if (room := room - len(line)) < 0:
            raise InputError(
                f"{source} is larger than the limit of {MOST_MIB} MiB for YAML; split it, or "
                "write it as CSV"
            )
        parts.append(line)
    return "".join(parts)


def flow_mapping(text: str) -> dict[str, str]:
    """Read `{key: value, ...}`, which is how a YAML log writes one call on one line."""
    try:
        [(_, mapping)] = values_in(text, Path(), read_word=str)
    except (InputError, ValueError):
        mapping = None
    if not isinstance(mapping, Block) or not all(type(it) is str for it in mapping.values()):
        raise InputError(f"{quoted(text)} is not a whole YAML mapping of words and numbers")
    return mapping
