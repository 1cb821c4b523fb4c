"""The OpenAPI document, derived from the endpoints and their operations' types."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from memhold.server.api.endpoint import Endpoint
from memhold.version import VERSION

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_ERROR = {
    "type": "object",
    "properties": {"error": {"type": "string", "description": "The cause, and the next step."}},
    "required": ["error"],
}
# Generated clients name their classes after these, so they keep the names first published.
_PUBLISHED = {
    "DocumentView": "Document",
    "SectionView": "Section",
    "LinkView": "Edge",
    "VersionView": "DocumentVersion",
    "memhold__storage__links__Linked": "memhold__links__edges__Linked",
    "memhold__ranking__association__Linked": "memhold__refinement__neighbours__Linked",
    "memhold__ranking__hits__Explanation": "memhold__search__hits__Explanation",
    "memhold__accounts__explain__Explanation": "memhold__sharing__evidence__Explanation",
}


class _Schemas(GenerateJsonSchema):
    def normalize_name(self, name: str) -> str:
        name = super().normalize_name(name)
        return _PUBLISHED.get(name, name)


def describe(endpoints: Sequence[Endpoint]) -> Json:
    types: list[tuple[Any, Any, TypeAdapter[Any]]] = []
    for endpoint in endpoints:
        if operation := endpoint.operation:
            result = TypeAdapter(endpoint.result) if endpoint.result else operation.adapter
            types.append((endpoint, "validation", TypeAdapter(operation.arguments)))
            types.append((endpoint, "serialization", result))
    schemas, definitions = TypeAdapter.json_schemas(
        types, ref_template=_REFERENCE, schema_generator=_Schemas
    )
    models = definitions.get("$defs", {})

    paths: dict[str, Json] = {}
    for endpoint in endpoints:
        reference = schemas.get((endpoint, "validation"))
        arguments = models[reference["$ref"].rpartition("/")[2]] if reference else {}
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = {
            **_heading(endpoint, endpoints),
            **_inputs(endpoint, arguments),
            "responses": _responses(endpoint, schemas.get((endpoint, "serialization"), {})),
            **endpoint.openapi,
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "memhold", "version": VERSION},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": _used(models, by=paths) | {"Error": _ERROR},
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _heading(endpoint: Endpoint, endpoints: Sequence[Endpoint]) -> Json:
    """An operation's first route takes its name. Further ones add their path to it."""
    segments = re.findall("[a-z]+", endpoint.path)[1:]
    if not (operation := endpoint.operation):
        return {"tags": segments[:1]}
    first = next(each for each in endpoints if each.operation is operation)
    name = operation.name if endpoint is first else "_".join([operation.name, "at", *segments])
    return {"operationId": name, "description": operation.description, "tags": segments[:1]}


def _inputs(endpoint: Endpoint, arguments: Json) -> Json:
    aliases = endpoint.aliases
    fields = {aliases.get(name, name): s for name, s in arguments.get("properties", {}).items()}
    required = [aliases.get(name, name) for name in arguments.get("required", [])]
    parameters = [
        _parameter(name, "path", fields.pop(name, {"type": "string"}), required=True)
        for name in re.findall(r"{(\w+)}", endpoint.path)
    ]
    if endpoint.method in ("GET", "DELETE"):
        query = [_parameter(n, "query", s, required=n in required) for n, s in fields.items()]
        return {"parameters": parameters + query}
    body = {
        "type": "object",
        "properties": fields,
        "required": [name for name in required if name in fields],
        "additionalProperties": endpoint.operation is None,
    }
    return {
        "parameters": parameters,
        "requestBody": {"required": bool(body["required"]), **_content(body)},
    }


def _parameter(name: str, place: str, schema: Json, *, required: bool) -> Json:
    """A URL has no null, and carries an object as JSON text."""
    choices = [each for each in schema.get("anyOf", []) if each != {"type": "null"}]
    schema = {key: value for key, value in schema.items() if key != "anyOf" and value is not None}
    if choices:
        schema |= choices[0] if len(choices) == 1 else {"anyOf": choices}
    is_object = "$ref" in schema or schema.get("type") == "object"
    value = _content(schema) if is_object else {"schema": schema}
    return {"name": name, "in": place, "required": required, **value}


def _responses(endpoint: Endpoint, result: Json) -> Json:
    return {
        str(endpoint.status): {
            "description": "Done.",
            **({} if endpoint.status == 204 else _content(result)),
        },
        "default": {
            "description": "Refused or failed.",
            **_content({"$ref": _REFERENCE.format(model="Error")}),
        },
    }


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


def _used(models: Json, *, by: Any) -> Json:
    """The models that `by` refers to. Those of arguments drop out, as routes list them inline."""
    used: Json = {}
    for name in re.findall(r"#/components/schemas/([\w-]+)", str(by)):
        if name in models and name not in used:
            others = {other: model for other, model in models.items() if other != name}
            used |= {name: models[name]} | _used(others, by=models[name])
    return dict(sorted(used.items()))
