"""Parses a type string back into its instance."""

import re
from typing import Any

from ckprof.registry.catalog.extensions import models_of
from ckprof.registry.core.instance import Instance
from ckprof.registry.errors import InputError
from ckprof.registry.reading import Scalar, quoted, scalar, unknown, validated

_FORM = re.compile(r"(\w+)\.(\w+)<([^<>]*)>")


def instance_model(op: str, kernel: str) -> type[Instance[Any]]:
    if kernel not in (models := models_of(op)):
        advice = "For a kernel of your own, give its .py file to --instances."
        raise InputError(f"{unknown('kernel', kernel, models)}\n  {advice}")
    return models[kernel]


def parse_type_string(text: str) -> Instance[Any]:
    """The instance need not be declared. Spaces and the order of the fields do not matter."""
    match = _FORM.fullmatch("".join(text.split()))
    if not match:
        raise InputError(f"{quoted(text)} is not of the form OP.KERNEL<field=value,...>")
    op, kernel, body = match.groups()
    model = instance_model(op, kernel)
    values: dict[str, Scalar] = {}
    for pair in filter(None, body.split(",")):
        name, equals, word = pair.partition("=")
        if not equals:
            raise InputError(f"expected field=value in the type string, found {quoted(pair)}")
        if name in values:
            raise InputError(f"the type string gives {quoted(name)} twice")
        values[name] = scalar(word)
    return validated(model, values)
