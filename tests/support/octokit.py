"""GitHub's own description of its API, and real events. tests/github/data/README.md says where they come from.

`python tests/support/octokit.py NODE_MODULES` cuts them out of the npm packages again.
"""

import functools
import json
import re
import sys
from pathlib import Path

DATA = Path(__file__).parent.parent / "github" / "data"
_REPO = "/repos/{owner}/{repo}"
OPERATIONS = {
    "/user": ["get"],
    "/app": ["get"],
    "/app/installations/{installation_id}/access_tokens": ["post"],
    _REPO: ["get"],
    f"{_REPO}/installation": ["get"],
    f"{_REPO}/issues": ["get", "post"],
    f"{_REPO}/issues/comments": ["get"],
    f"{_REPO}/issues/comments/{{comment_id}}": ["patch", "delete"],
    f"{_REPO}/issues/comments/{{comment_id}}/reactions": ["post"],
    f"{_REPO}/issues/{{issue_number}}": ["get", "patch"],
    f"{_REPO}/issues/{{issue_number}}/comments": ["get", "post"],
    f"{_REPO}/collaborators/{{username}}/permission": ["get"],
    f"{_REPO}/commits/{{commit_sha}}/pulls": ["get"],
    f"{_REPO}/actions/runs/{{run_id}}": ["get"],
    f"{_REPO}/actions/runs/{{run_id}}/jobs": ["get"],
    f"{_REPO}/actions/jobs/{{job_id}}/logs": ["get"],
    f"{_REPO}/actions/workflows/{{workflow_id}}/runs": ["get"],
}


@functools.cache
def description():
    return json.loads((DATA / "openapi.json").read_text())


def event(name):
    """`created`, `edited` or `deleted` for a comment, or `workflow_dispatch`."""
    return json.loads((DATA / "events.json").read_text())[name]


def operation(verb, path):
    """The id and description of the operation, and the values in its path."""
    for template, operations in description()["paths"].items():
        found = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template), path)
        if found and verb.lower() in operations:
            return operations[verb.lower()], found.groupdict()
    raise AssertionError(f"GitHub has no {verb} {path}")


def example(described):
    """A copy of the description's example of a good reply."""
    good = next(reply for status, reply in described["responses"].items() if status.startswith("2"))
    first = next(iter(good["content"]["application/json"]["examples"].values()))
    return json.loads(json.dumps(_followed(first)["value"]))


def check(described, data):
    """`described` is a reply's or a request's body."""
    schema = _followed(described).get("content", {}).get("application/json", {}).get("schema")
    if schema:
        _check(json.dumps(schema), json.dumps(data))


@functools.cache
def _check(schema, data):
    from openapi_schema_validator import OAS30Validator

    OAS30Validator({"allOf": [json.loads(schema)], "components": description()["components"]}).validate(
        json.loads(data)
    )


def parameters(described):
    return {_followed(parameter)["name"] for parameter in described.get("parameters", ())}


def _followed(part, whole=None):
    if "$ref" not in part:
        return part
    _, _, kind, name = part["$ref"].split("/")
    return (whole or description())["components"][kind][name]


def _cut_out(modules):
    whole = json.loads((modules / "@octokit/openapi/generated/api.github.com.json").read_text())
    components = {}

    def trimmed(part, key=""):
        """Without prose, and with whatever it refers to put in `components`."""
        if not isinstance(part, dict | list) or key == "value":
            return part
        if isinstance(part, list):
            return [trimmed(item) for item in part]
        if "$ref" in part:
            _, _, kind, name = part["$ref"].split("/")
            if name not in components.setdefault(kind, {}):
                components[kind][name] = None
                components[kind][name] = trimmed(_followed(part, whole))
        prose = ("description", "summary", "title", "example", "externalDocs", "x-github", "tags", "headers")
        return {name: trimmed(item, name) for name, item in part.items() if key == "properties" or name not in prose}

    paths = {path: {verb: trimmed(whole["paths"][path][verb]) for verb in verbs} for path, verbs in OPERATIONS.items()}
    text = json.dumps({"paths": paths, "components": components}, separators=",:")
    (DATA / "openapi.json").write_text(re.sub(r"ghs_\w+", "example", text) + "\n")  # or scanners would report it
    kinds = json.loads((modules / "@octokit/webhooks-examples/api.github.com/index.json").read_text())
    wanted = (kind for kind in kinds if kind["name"] in ("issue_comment", "workflow_dispatch"))
    events = {one.get("action", kind["name"]): one for kind in wanted for one in reversed(kind["examples"])}
    (DATA / "events.json").write_text(json.dumps(events, separators=",:") + "\n")


if __name__ == "__main__":
    _cut_out(Path(sys.argv[1]))
