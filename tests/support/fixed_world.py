"""A user's folder, a repository and questions about it, whose keys are the same on any machine.

The stores in tests/store/fixtures were made here. So add to this file, but change none of its texts.

A key holds the repository's name, the path of `python3`, the compilers' versions and, since 0.3.0,
the shell's variables. So git maps a fixed URL to the folder, `python3` is a script that a relative
entry of the PATH finds, the compiler is `echo`, and a proxy leads to the stand-in for GitHub.
"""

import shlex
import sys

from .command import script
from .repositories import Repo

URL = "https://git.example.invalid/line.git"
CULPRIT = 5
PYTHON = """\
#!/bin/sh
case "$*" in
  *throughput.py*) echo "tokens_per_second: $((100 - $(cat n) / 5 * 20))" ;;
  *memory.py*) echo "kv_cache_tokens: $((1000 - $(cat n) / 5 * 200))" ;;
  *) exec "$PYTEST_REAL_PYTHON" "$@" ;;
esac
"""
FAILS = '[ "$(cat n)" -lt 5 ] || { echo "ValueError: too large"; exit 1; }'
MEASURES = "echo ms: $((100 + $(cat n) / 5 * 20))"
HANGS = '[ "$(cat n)" != "$BISECTBOT_HANG_AT" ] || { echo it hangs; sleep 600; }'
SERVER = """\
import http.server, os

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"data": [{"id": "tiny"}]}')

http.server.HTTPServer(("127.0.0.1", int(os.environ["BISECTBOT_PORT"])), Handler).serve_forever()
"""
KIT_PROBE = """\
import probekit

def test(params):
    if int(open("n").read()) >= 5:
        probekit.bad("too large")
    return "small"

probekit.run(test)
"""
FILES = {
    "bin/python3": PYTHON,
    "probes/small.sh": f"# --- probe\n# summary: Fails from five.\n# params: {{batch: 1}}\n# ---\n{HANGS}\n{FAILS}",
    "probes/speed.sh": f"# --- probe\n# summary: Slows.\n# metric: ms\n# ---\n{HANGS}\n{MEASURES}",
    "plain.sh": FAILS,
    "commented.sh": f"# It needs no pytest at all.\n{FAILS}",
    "outer.sh": 'sh "$(dirname "$0")/plain.sh"',
    "serve.sh": "exec python3 -S server.py --max-model-len 64",
}
TEXTS = {
    "kit.py": KIT_PROBE,
    "server.py": SERVER,
    "server.yaml": "max_num_seqs: 4\n",
    "limit.txt": "5\n",
    "good.yaml": "env: {MODE: safe, COLOUR: red, SIZE: small}",
    "bad.yaml": "env: {MODE: fast, COLOUR: blue, SIZE: large}",
    "bisectbot.yaml": "probe_dirs: [probes]\nsandbox: never\n",
    "confined.yaml": "probe_dirs: [probes]\n",
    "build.yaml": (
        "build: {command: cp native out, inputs: [native], outputs: [out]}\nbuild_env: {CC: echo cc, CXX: echo c++}\n"
    ),
}
_RUN = f"run --repo {URL} --good good --bad bad --json"
_SERVE = "--serve 'sh serve.sh server.py tiny -tp 1 --config server.yaml --port $BISECTBOT_PORT'"
# Each is stopped by its budget. The first release has those up to `env`.
QUESTIONS = {
    "command": f"{_RUN} -- sh -c {shlex.quote(FAILS)}",
    "probe file": f"{_RUN} --probe plain.sh --timeout 100",
    "named probe": f"{_RUN} --probe small --set batch=2 --expect large",
    "probekit": f"{_RUN} --probe kit.py",
    "bundled": f"{_RUN} --probe throughput --set batch=2",
    "build": f"{_RUN} --config build.yaml --probe plain.sh",
    "metric": f"{_RUN} --metric ms -- sh -c {shlex.quote(MEASURES)}",
    "auto": f"run --repo {URL} --good auto --bad bad --json --probe plain.sh",
    "scripts": f"{_RUN} -- sh outer.sh --limit=limit.txt 'see serve.sh'",
    "env": f"env --repo {URL} --rev good --good good.yaml --bad bad.yaml --json -- sh -c '[ $MODE = safe ]'",
    "files": f"{_RUN} -- LIMIT=5 sh outer.sh serve.sh",
    "pytest in a comment": f"{_RUN} --probe commented.sh",
    "output": f"{_RUN} --bad-if '^[5-9]' -- cat n",
    "serve": f"{_RUN} {_SERVE} --probe plain.sh",
    "changed probe": f"{_RUN} {_SERVE} --probe memory",
    "marked": f"{_RUN} --probe small --set batch=3",
}
WATCH = f"watch --repo {URL} --branch nightly --probe speed --once --json"
BOT = f"bot serve --github Codertocat/Hello-World --repo {URL} --once"
COMMENT = "/bisect good=good bad=bad probe=small"


def words_of(question, max_runs=None):
    verb, *rest = shlex.split(QUESTIONS[question])
    return [verb, *(["--max-runs", str(max_runs)] if max_runs else []), *rest]


def lay_out(folder):
    """Write the user's files, and return the repository."""
    for name, text in FILES.items():
        script(folder / name, text)
    for name, text in TEXTS.items():
        (folder / name).write_text(text)
    repo = Repo(folder / "line")
    for number in range(9):
        files = {"n": f"{number}\n", "native": str(number // 3), "bin/python3": PYTHON}
        if number == CULPRIT:
            files |= {"a": "harmless\n", "b": "harmless\n"}
        repo.commit(files, tag={0: "good", 8: "bad"}.get(number))
    (folder / "gitconfig").write_text(f'[url "{repo.path.as_uri()}"]\n\tinsteadOf = {URL}\n')
    return repo.save()


def variables(folder, github=None):
    """All of the shell's."""
    proxy = {"http_proxy": github.url, "no_proxy": "127.0.0.1"} if github else {}
    return proxy | {
        "PATH": "bin:/usr/local/bin:/usr/bin:/bin",
        "HOME": "/nonexistent",
        "LC_ALL": "C.UTF-8",
        "OPENBLAS_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "VLLM_LOGGING_LEVEL": "INFO",
        "UV_OFFLINE": "1",
        "PYTEST_REAL_PYTHON": sys.executable,
        "BISECTBOT_HOME": str(folder / "home"),
        "GIT_CONFIG_GLOBAL": str(folder / "gitconfig"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GITHUB_API_URL": "http://github.example.invalid" if github else (folder / "nowhere").as_uri(),
        "GITHUB_TOKEN": "the-bots-token",
    }
