"""Input schemas that the strictest clients accept: flat, with one type for each property."""

from typing import Any

from pydantic import BaseModel

# Limits are left out: they would cost every agent context, and an error states them.
_KEPT = ("type", "enum", "description", "default")


def input_schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    schema.pop("description", None)
    flat = _flatten(schema, schema.get("$defs", {}))
    return {"properties": {}, **flat, "additionalProperties": False}


def _flatten(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    if "anyOf" in schema:
        own = {key: value for key, value in schema.items() if key != "anyOf"}
        (only,) = (option for option in schema["anyOf"] if option.get("type") != "null")
        return _flatten(only | own, definitions)
    if "$ref" in schema:
        own = {key: value for key, value in schema.items() if key != "$ref"}
        return _flatten(definitions[schema["$ref"].rpartition("/")[2]] | own, definitions)

    flat = {key: schema[key] for key in _KEPT if schema.get(key)}
    if "const" in schema:
        flat["enum"] = [schema["const"]]
    if "items" in schema:
        flat["items"] = _flatten(schema["items"], definitions)
    if "properties" in schema:
        flat["properties"] = {
            name: _flatten(child, definitions) for name, child in schema["properties"].items()
        }
    if schema.get("required"):
        flat["required"] = schema["required"]
    return flat
