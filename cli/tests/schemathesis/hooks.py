"""Keeps generated documents from naming a host to call or a program to run, and requests from being held."""

import re

import schemathesis

# Every tool or MCP server that leaves weir has a `url` or a `command`, and every launch one of the other three.
REACHING = ("url", "command", "image", "workstation")


def prune(node):
    """Takes those keys, and the forms that need them, out of the schemas, so that few cases are wasted."""
    if isinstance(node, list):
        for item in node:
            prune(item)
    elif isinstance(node, dict):
        for keyword in ("anyOf", "oneOf"):
            if keyword in node:
                node[keyword] = [form for form in node[keyword] if not needs_reach(form)] or [{"type": "null"}]
        if node.get("additionalProperties") is False:
            for key in REACHING:
                node.get("properties", {}).pop(key, None)
        if node.get("name") == "wait":
            node["schema"]["pattern"] = "^([1-9]ms)?$"
        prune(list(node.values()))


def needs_reach(form):
    inner = form.get("properties", {})
    return any(key in REACHING or needs_reach(inner.get(key) or {}) for key in form.get("required", ()))


@schemathesis.hook
def before_load_schema(_, document):
    prune(document)


@schemathesis.hook
def filter_case(_, case):
    """weir reads a blank body as `{}`, which OpenAPI cannot say."""
    return not isinstance(case.body, bytes) or bool(case.body.strip())


@schemathesis.hook
def before_call(_, case, kwargs):
    """The last word, in every phase and whatever was made of the schemas."""
    if re.search("|".join(f"""['"]{key}['"]""" for key in REACHING), repr(case.body)):
        case.body = []
