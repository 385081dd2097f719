"""JSON Schemas, generated from the models. The files in `schemas/` are what this returns."""

from typing import Any, TypeAlias

from ckprof.registry.catalog.families import Family, RowLists
from ckprof.registry.catalog.operations import operations
from ckprof.registry.model import Model

Schema: TypeAlias = dict[str, Any]

# The newest draft that editors' YAML support implements in full.
_DRAFT = "http://json-schema.org/draft-07/schema#"


def schemas() -> dict[str, Schema]:
    """Return, by file name, the schema of families and that of each operation's problems."""
    problems = {f"{op.name}.problem.schema.json": _schema(op.problem) for op in operations()}
    return {"family.schema.json": _family(), **problems}


def _schema(model: type[Model]) -> Schema:
    return {"$schema": _DRAFT, **model.model_json_schema()}


def _family() -> Schema:
    """`op` and `kernel` choose the fields that an editor offers under fixed, sweep and rows."""
    definitions, cases = {}, []
    for operation in operations():
        op = {"enum": [operation.name, *operation.aliases]}
        kernels = {"enum": [model.kernel for model in operation.kernels]}
        cases.append(_case({"op": op}, {"kernel": kernels}))
        for model in operation.kernels:
            name = f"{operation.name}.{model.kernel}"
            # No one part of a family has to give every field.
            definitions[name] = {**model.model_json_schema(), "required": []}
            values = {"$ref": f"#/definitions/{name}"}
            axes = {
                field: {
                    "type": "array",
                    "minItems": 1,
                    "description": info.description or field,
                    "items": {"$ref": f"#/definitions/{name}/properties/{field}"},
                }
                for field, info in model.model_fields.items()
            }
            sweep = {"properties": axes, "additionalProperties": False}
            rows = {"if": {"type": "object"}, "then": values}
            parts = {"fixed": values, "sweep": sweep, "rows": {"items": rows}}
            cases.append(_case({"op": op, "kernel": {"const": model.kernel}}, parts))
    schema = Family.model_json_schema(ref_template="#/definitions/{model}")
    definitions |= schema.pop("$defs")
    schema["properties"]["op"]["enum"] = [
        name for operation in operations() for name in (operation.name, *operation.aliases)
    ]
    return {
        "$schema": _DRAFT,
        "if": {"required": ["row_lists"]},
        "then": RowLists.model_json_schema(),
        "else": {**schema, "allOf": cases},
        "definitions": definitions,
    }


def _case(given: Schema, then: Schema) -> Schema:
    return {"if": {"properties": given, "required": list(given)}, "then": {"properties": then}}
