"""The table of operations, as OpenAPI 3.1."""

import json
import re
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from heeler import __version__
from heeler.console.responses import Problem
from heeler.console.route_table import OPERATIONS, PROVISIONAL, Operation

_REFERENCE = "#/components/schemas/{model}"
_Json = dict[str, Any]
_Schemas = dict[object, _Json]
# Generated clients use the schemas' names, so a published name stays when its class is renamed.
_PUBLISHED_NAMES = {
    "ApprovalRequest": "Consent",
    "CommandReceipt": "Heard",
    "ShadowComparison": "Case",
    "TopicRecord": "Entry",
}


@cache
def document() -> _Json:
    text = json.dumps(_document())
    for name, published in _PUBLISHED_NAMES.items():
        text = re.sub(rf'(?<=["/]){name}(?=")', published, text)
    renamed: _Json = json.loads(text)
    return renamed


def _document() -> _Json:
    public = [one for one in OPERATIONS if one.summary]
    named = (Problem, *(model for one in public for model in (one.answer, one.body)))
    models = [model for model in dict.fromkeys(named) if isinstance(model, type)]
    references, whole = models_json_schema([(m, "validation") for m in models], ref_template=_REFERENCE)
    schemas: _Schemas = {model: schema for (model, _), schema in references.items()}
    paths: dict[str, _Json] = {}
    for one in public:
        method, path = one.route.split()
        paths.setdefault(path, {})[method.lower()] = _described(one, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Heeler", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": whole["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _described(one: Operation, schemas: _Schemas) -> _Json:
    writes = one.route.startswith("POST") and not one.is_question
    success = {"description": "It is stored." if writes else "OK"}
    described: _Json = {
        "operationId": re.sub(r"\W+", "_", one.route.replace("/v1", "").lower()).strip("_"),
        "summary": one.summary,
        "security": [{"token": [role]} for role in sorted(one.roles)],
        "parameters": [*map(_in_path, re.findall(r"{(\w+)}", one.route)), *_in_query(one.query)],
        "responses": {
            "202" if writes else "200": success | (_content(schemas[one.answer]) if one.answer else {}),
            "default": {"description": "Why it was refused.", **_content(schemas[Problem])},
        },
    }
    if one.route in PROVISIONAL:
        described |= {
            "description": "It serves the console, and may change.",
            "x-provisional": True,
        }
    if isinstance(one.body, str):
        described["requestBody"] = {"required": True, **_content({"type": "string"}, one.body)}
    elif one.body:
        described["requestBody"] = {"required": True, **_content(schemas[one.body])}
    return described


def _content(schema: _Json, media: str = "application/json") -> _Json:
    return {"content": {media: {"schema": schema}}}


def _in_path(name: str) -> _Json:
    return {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}


def _in_query(model: type[BaseModel] | None) -> list[_Json]:
    whole = model.model_json_schema() if model else {}
    parameters = []
    for name, schema in whole.get("properties", {}).items():
        schema |= schema.pop("anyOf", [{}])[0]  # a parameter is left out, and is never null
        about = {"description": schema.pop("description")} if "description" in schema else {}
        kept = {key: value for key, value in schema.items() if key != "title" and value is not None}
        required = name in whole.get("required", ())
        parameters.append({"name": name, "in": "query", "required": required, **about, "schema": kept})
    return parameters
