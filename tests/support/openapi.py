"""Hold what the server answers against its OpenAPI file."""

import re
from importlib.resources import files

import jsonschema_rs
import yaml

SPEC = yaml.safe_load(files("nbgate.server").joinpath("openapi.yaml").read_text())
OPERATIONS = {
    (method.upper(), path.removeprefix("/")): operation
    for path, item in SPEC["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}


def check_response(method, path, response):
    path = path.partition("?")[0]
    known = (p for m, p in OPERATIONS if m == method and re.fullmatch(_pattern(p), path))
    responses = OPERATIONS[method, next(known)]["responses"]
    described = responses["default" if response.status >= 400 else str(response.status)]
    if "$ref" in described:
        described = SPEC["components"]["responses"][described["$ref"].rpartition("/")[2]]
    if "content" not in described:
        assert response.text == ""
        return
    schema = described["content"][response.headers.get_content_type()].get("schema")
    if schema:
        jsonschema_rs.validate({**schema, "components": SPEC["components"]}, response.json)


def _pattern(path):
    return re.sub(r"\{\w+\}", "[^/]+", path)
