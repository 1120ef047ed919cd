"""The public surface, a promise to a line. A release keeps an earlier one's promises if it has all its lines.

What may grow, such as fields, flags and the values of an enumeration, has a line for each member. What may
not, such as a type or the list of what is required, is one line.
"""

import inspect
import json
import re
from importlib.resources import files
from pathlib import Path
from typing import get_args

import click
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families
from pydantic import TypeAdapter

from heeler import reporter
from heeler.cli.main import heeler
from heeler.cli.settings import Site
from heeler.connectors import connector
from heeler.events.effects import Result
from heeler.policies.policy import Policy, load_policy
from tests.compat import story
from tests.daemons.kubernetes import CHART
from tests.service.process import Service
from tests.support.log_builder import cascade
from tools import schemas


def lines():
    """It needs an empty working directory, with the stand-in connector installed."""
    documents = {name: json.loads(text) for name, text in schemas.files().items()}
    api, topics = documents.pop("openapi.json"), documents.pop("asyncapi.json")
    Path("heeler.toml").write_text(story.SETTINGS)
    with Service() as service:
        story.begin(service)
        driver = {*_metrics(service), *_printed(service)}
    found = {
        *_commands(heeler, "heeler"),
        *_settings(),
        *_chart(),
        *_routes(api),
        *_topics(topics),
        *_records(documents),
        *_python(),
        *driver,
    }
    return {line for line in found if not line.endswith("?format = paper")}  # which is the console's


def _commands(command, name):
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    yield f"command {name} requires [{' '.join(one.opts[-1] for one in command.params if one.required)}]"
    for place, one in enumerate(arguments, 1):
        yield f"command {name} argument {place}: {one.type.name}{', many' * (one.nargs < 0)}"
    for one in command.params:
        flags = (
            [f"argument {arguments.index(one) + 1}"] if one in arguments else one.opts + one.secondary_opts
        )
        for flag in flags:
            if one not in arguments:
                yield f"command {name} {flag}: {one.type.name}{', many' * one.multiple}"
            yield from (f"command {name} {flag} = {value}" for value in getattr(one.type, "choices", ()))
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from _commands(command.get_command(context, child), f"{name} {child}")


def _settings():
    for model in (Site, Policy):
        schema = model.model_json_schema()
        yield from _shape("setting ", schema, schema["$defs"], given=model is Site)
    policy = load_policy()
    yield f"setting mode is by default {policy.mode}"
    yield f"setting service.listen is by default {Site().service.listen}"
    yield from (f"setting faults.{name}" for name in policy.faults)
    yield from (f"setting owners.{name}" for name in policy.owners)
    sources = (path.read_text() for path in Path(str(files("heeler"))).rglob("*.py"))
    yield from (f"variable {name}" for text in sources for name in re.findall(r'"(HEELER_[A-Z_]+)"', text))


def _chart():
    """Its values, two deep."""
    table = ""
    for indent, key in re.findall(r"^( {0,2})(\w+):", (CHART / "values.yaml").read_text(), re.MULTILINE):
        table = table if indent else key
        yield f"chart {table}.{key}" if indent else f"chart {key}"


def _routes(api):
    stable = {
        f"route {method.upper()} {path}": operation
        for path, methods in api["paths"].items()
        for method, operation in methods.items()
        if not operation.get("x-provisional")
    }
    for route, operation in stable.items():
        roles = [one["token"][0] for one in operation["security"]] or ["anyone"]
        yield from (f"{route} admits {role}" for role in roles)
        parameters = operation["parameters"]
        yield f"{route} requires [{' '.join(one['name'] for one in parameters if one['required'])}]"
        for one in parameters:
            yield from _shape(f"{route} ?{one['name']}", one["schema"])
        for part, about in {"takes": operation.get("requestBody", {}), **operation["responses"]}.items():
            yield from [f"{route} {part}"] * part.isdecimal()
            for media, content in about.get("content", {}).items():
                yield from _shape(f"{route} {part} {media}", content["schema"])
    models = api["components"]["schemas"]
    taken = _referred_to([one.get("requestBody") for one in stable.values()], models)
    for name in _referred_to(stable, models):
        yield from _shape(f"schema {name}", models[name], given=name in taken)


def _referred_to(part, models):
    names = set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(part)))
    return names.union(*(_referred_to(models[name], models) for name in names if name != "JsonValue"))


def _topics(api):
    for channel in api["channels"].values():
        topic, record = f"topic {channel['address']}", channel["messages"]["record"]
        yield f"{topic} holds {record['payload'].get('$ref', 'text')}"
        if "bindings" in record:
            yield f"{topic} is keyed by {record['bindings']['kafka']['key']['description']}"
        yield from (
            f"{topic} has the header {name}" for name in record.get("headers", {}).get("required", ())
        )


def _records(documents):
    task = TypeAdapter(connector.Task).json_schema(ref_template="#/definitions/{model}")
    for file, schema in {**documents, "Task": {**task, "definitions": task.pop("$defs")}}.items():
        for name, part in {schema.get("title", file): schema, **schema.get("definitions", {})}.items():
            yield from _shape(f"schema {name}", part, given=file == "report.json")


def _python():
    yield from (f"python heeler.connectors.connector.{name}" for name in connector.__all__)
    yield from (f"python Report.result = {value}" for value in get_args(Result))
    yield from _signature("Report", connector.Report)
    yield from _signature("Reporter", reporter.Reporter)
    yield from (f"python Reporter.{name}" for name in vars(reporter.Reporter()) if name[0] != "_")
    for name, method in vars(reporter.Reporter).items():
        yield from _signature(f"Reporter.{name}", method) if name[0] != "_" else ()
    # A site implements these, so not even an addition is safe.
    members = {name: one for name, one in vars(connector.Connector).items() if name[0] != "_"}
    calls = (
        f"{name}({', '.join(inspect.signature(one).parameters)})" if callable(one) else name
        for name, one in members.items()
    )
    yield f"python Connector has just {' '.join(calls)}"


def _signature(name, function):
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    yield f"python {name} requires [{' '.join(one.name for one in parameters if one.default is one.empty)}]"
    yield from (f"python {name} parameter {place}: {one.name}" for place, one in enumerate(parameters, 1))


def _metrics(service):
    for family in text_string_to_metric_families(service.http.get("/metrics").text):
        if not family.name.endswith("_created"):
            yield f"metric {family.name}: {family.type}"
            yield from (f"metric {family.name} by {label}" for one in family.samples for label in one.labels)


def _printed(service):
    """The keys of each command's --json, two deep. Below that are records, which have schemas."""
    night, driver = cascade().write(Path("night")), f"--url {service.url}"
    for command, rest in {
        "triage": night,
        "topology show": night,
        "topology blast": f"n03 {night}",
        "lemons": night,
        "doctor": "--config doctor.toml",
        "spares": "",
        "backtest": "--gpus 256 --days 0.1 --seeds 1 --workers 1 --world typical --policy heeler",
        **dict.fromkeys(("incidents", "repairs", "dead-letters", "audit verify", "replay"), driver),
    }.items():
        Path("doctor.toml").write_text(f'[client]\nurl = "{service.url}"\n')
        result = CliRunner().invoke(heeler, f"{command} {rest} --json", catch_exceptions=False)
        for key, value in json.loads(result.stdout).items():
            yield f"json {command}: {key}"
            first = value[0] if isinstance(value, list) and value else value
            if isinstance(first, dict) and "version" not in first:
                yield from (f"json {command}: {key}.{inner}" for inner in first)


def _shape(path, schema, unnamed=None, given=False):
    """`unnamed` has the definitions whose names are private. What is `given` may not come to require more."""
    choices = [_resolved(one, unnamed) for one in _choices(_resolved(schema, unnamed))]
    types = {one["$ref"].rpartition("/")[2] if "$ref" in one else one.get("type", "any") for one in choices}
    if all("$ref" in one for one in choices):  # records of further types may join a topic
        yield from (f"{path}: {name}" for name in types)
    elif not path.endswith(" "):
        yield f"{path}: {' or '.join(sorted(types))}"
    stem = path if path.endswith(" ") else f"{path}."
    for one in choices:
        yield from (
            f"{path} = {value}" for value in one.get("enum", [one["const"]] if "const" in one else ())
        )
        if given and "properties" in one:
            yield f"{path.strip()} requires [{' '.join(sorted(one.get('required', ())))}]"
        for name, field in one.get("properties", {}).items():
            yield from _shape(stem + name, field, unnamed, given)
        for key, mark in (("items", f"{path}[]"), ("additionalProperties", f"{stem}*")):
            if isinstance(one.get(key), dict):
                yield from _shape(mark, one[key], unnamed, given)


def _choices(schema):
    either = schema.get("anyOf") or schema.get("oneOf")
    return [choice for one in either for choice in _choices(one)] if either else [schema]


def _resolved(schema, unnamed):
    return unnamed[schema["$ref"].rpartition("/")[2]] if unnamed and "$ref" in schema else schema
