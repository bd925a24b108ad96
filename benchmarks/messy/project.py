"""The files of a small Python project, written from a table of facts that commits change."""

from collections.abc import Mapping

# ("line", function, row), ("home", function), ("name", module), ("wrapped", function) or ("helper", name)
Key = tuple[str, str] | tuple[str, str, int]
Facts = Mapping[Key, str | None]

MODULES = ("engine", "model", "cache", "utils")
FUNCTIONS = ("schedule", "allocate", "attend", "project", "evict", "swap", "pad")
NATIVE = {"kernel": "native/kernel.py", "header": "include/header.py"}
BUILD = "cat include/header.py */kernel.py > built.py && ! grep -q BROKEN built.py"
# The rows of a function. Two hold its bug, their neighbours are filler, and troubles go below them.
SCALE_ROW, EXTRA_ROW, NEIGHBOURS, FILLER, FIRST_FREE_ROW = 3, 4, (1, 5), (0, 1, 5, 6, 7, 8), 9
_LAST = ("sample", "startup", "check")  # every history has these, and guards go into the first
PATHS = (
    *(f"app/{module}{suffix}.py" for module in MODULES for suffix in ("", "_v2")),
    *("app/__init__.py", "app/main.py", "app/helpers.py", "serve.py", "csrc/kernel.py"),
    *NATIVE.values(),
)

SERVER = '''"""A server with one answer."""
import json
import os
import traceback

from app import main


def reply():
    try:
        state = main.answer()
        if state.get("noisy"):
            print(main.harmless_traceback())
        if state.get("unrelated") or state.get("unsupported"):
            raise KeyError("rope")
        if os.environ["FAULT"] == "error":
            main.check(state)
    except Exception:
        print(traceback.format_exc())
        return 500, json.dumps({"error": {"message": "Internal Server Error"}})
    return 200, json.dumps({"text": "Lyon" if state["wrong"] else "Paris"})


if __name__ == "__main__":
    from http.server import BaseHTTPRequestHandler, HTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = reply() if self.path == "/answer" else (200, "{}")
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

    main.startup()
    HTTPServer(("127.0.0.1", int(os.environ["BISECTBOT_PORT"])), Handler).serve_forever()
'''


def scale(function: str) -> str:
    return f'state["{function}_scale"]'


def first_facts(has_a_build: bool) -> dict[Key, str | None]:
    facts: dict[Key, str | None] = {}
    for number, function in enumerate((*FUNCTIONS, *_LAST)):
        facts["home", function] = MODULES[number % len(MODULES)]
    for function in (*FUNCTIONS, *(NATIVE if has_a_build else ())):
        facts |= {("line", function, row): f'state["{function}_{row}"] = 0' for row in FILLER}
        facts["line", function, 2] = f"{scale(function)} = -2"
        facts["line", function, SCALE_ROW] = f"{scale(function)} = abs({scale(function)})"
    facts["line", "sample", 0] = 'state["sampled"] = True'
    facts["line", "startup", 0] = 'print("INFO starting")'
    facts["line", "check", 0] = 'if state["wrong"]:'
    facts["line", "check", 1] = '    raise ValueError("the scale is negative")'
    return facts


def files(facts: Facts) -> dict[str, str]:
    def name(module: str | None) -> str:
        return facts.get(("name", str(module))) or str(module)

    def called(function: str) -> str:
        return f"{name(facts['home', function])}.{function}(state)"

    found = {"app/__init__.py": "", "serve.py": SERVER}
    for module in MODULES:
        own = [one for one in (*FUNCTIONS, *_LAST) if facts["home", one] == module]
        heading = f'"""The {module}."""\nfrom app import helpers\n'
        found[f"app/{name(module)}.py"] = "\n\n".join([heading, *(_function(facts, one) for one in own)])
    helpers = [f"def {key[1]}():\n    return 1\n" for key, text in facts.items() if key[0] == "helper" and text]
    found["app/helpers.py"] = "\n\n".join(['"""Helpers."""\n', *sorted(helpers)])
    steps = [called(function) for function in FUNCTIONS]
    if ("line", "kernel", 2) in facts:
        steps = ["import built", "built.header(state)", "built.kernel(state)", *steps]
        found |= {facts.get(("name", one)) or path: _function(facts, one) for one, path in NATIVE.items()}
    body = "\n    ".join([*steps, called("sample")])
    found["app/main.py"] = f"""import traceback

from app import {", ".join(map(name, MODULES))}


def answer():
    state = {{}}
    {body}
    state["wrong"] = any(state[key] < 0 for key in state if key.endswith("_scale"))
    return state


def check(state):
    {called("check")}


def startup(state=None):
    {called("startup")}


def harmless_traceback():
    try:
        return {{}}["usage"]
    except KeyError:
        return traceback.format_exc()
"""
    return found


def _function(facts: Facts, function: str) -> str:
    rows = sorted(key for key in facts if key[:2] == ("line", function))
    lines = [f"    {facts[key]}" for key in rows if facts[key]]
    if facts.get(("wrapped", function)):
        lines = ["    if state is not None:", *(f"    {line}" for line in lines)]
    return "\n".join([f"def {function}(state):", *lines, ""])
