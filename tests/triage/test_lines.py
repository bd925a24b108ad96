"""Whatever a thread says, each line that is proposed is one that `run`, or the bot, accepts."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.main import get_command

from bisectbot.bot.commands import SearchCommand, command_lines, parse_command, validate
from bisectbot.bot.suggestions import suggest
from bisectbot.cli import options
from bisectbot.cli.app import app
from bisectbot.config.bot import BotSettings
from bisectbot.config.settings import Config
from bisectbot.history.repository import Repository
from bisectbot.model.request import Request
from bisectbot.probe.catalog import usable_probes
from bisectbot.probe.loading import WorkloadLoader
from bisectbot.triage.proposal import propose

PROBES = {name: probe.declared for name, probe in usable_probes([]).items()}
RUN = get_command(app).commands["run"]
CONFIG = Config(bot=BotSettings(models=["a/*"]))

AWKWARD = [
    "'",
    '"',
    "\\",
    "`",
    "$(touch ran)",
    "';touch ran;'",
    "!",
    "\n",
    "\\\n",
    "\ud800",
    "\x1b[2J",
    "--",
    "#",
    "升级",
]
OPTIONS = [
    "-tp 2",
    "--port 0",
    "--uds s",
    "--dtype",
    "--model a/c",
    "-O3",
    "--trust-remote-code",
    "../x",
    "$X",
    "-k -x",
]
OPTIONS += [
    """-cc '{"mode": "$(touch ran)"}'""",
    "--seed '; docker run'",
    "--input-len 7",
    "--num-prompts 3",
    "--limit 0",
]
PROGRAMS = ["vllm serve a/b", "VLLM_X='a b' vllm serve /m", "docker run -e VLLM_Y=1 vllm/vllm-openai:v0.7.0 a/b"]
PROGRAMS += ["vllm bench serve", "vllm bench latency", "lm_eval --tasks t", "pytest tests/test_a.py::t", "vllm serve"]
PROGRAMS += [
    """curl x:1/v1/completions -d '{"prompt": "it'"'"'s \\ud800 $(touch ran) \\\\ !"}'""",
    "args:\n- --model\n-",
]
SENTENCES = [
    "0.6.1",
    "v0.7",
    "commit abc1234",
    "works",
    "not",
    "fails",
    "from",
    "to",
    "than",
    "between",
    "and",
    "but",
    "§",
]
SENTENCES += ["|", ",", ".", "->", "caused by #1234", "\n\n[a]\n\n", "KeyError: 1\n", "!" * 9 + " fp8", *AWKWARD]
TITLES = ["Crash in 0.6.1", "TTFT is higher in 0.6.1 than in 0.6.0", "Accuracy dropped in 0.6.1", "CI fails on 0.6.1"]


def words(pieces, most):
    return st.lists(st.sampled_from(pieces), max_size=most).map(" ".join)


COMMANDS = st.tuples(st.sampled_from(PROGRAMS), words(OPTIONS * 3 + AWKWARD, 5)).map(" ".join)
POSTS = st.lists(COMMANDS | words(SENTENCES, 12), min_size=1, max_size=5).map("\n\n".join)
THREADS = st.tuples(st.sampled_from(TITLES), POSTS, POSTS).map(lambda parts: [f"{parts[0]}\n\n{parts[1]}", parts[2]])


def as_a_shell_splits(line):
    """With functions in place of the programs, so that anything else that ran would show."""
    show = 'bisectbot() { printf "%s\\0" "$@"; }; vllm() { bisectbot "$@"; }; '
    done = subprocess.run(["/bin/sh", "-c", show + line], capture_output=True, text=True, env={"PATH": "/nowhere"})
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split("\0")[:-1]


def assert_run_accepts(request):
    repository = Repository("https://nowhere.invalid/x", Path("cache"))
    experiment = WorkloadLoader(request, CONFIG, repository, [], Path.cwd()).own
    assert not (request.good == "auto" and experiment.criterion.metric)


@pytest.mark.slow
@settings(max_examples=60)
@given(THREADS)
def test_every_line_is_one_that_run_accepts(texts):
    proposal = propose(texts, PROBES, [])
    assert not set(proposal.good) & set(proposal.bad)
    assert all(finding.words.isprintable() and finding.value.isprintable() for finding in proposal.findings)
    for search in (search for search in proposal.searches if not search.for_ci):
        line = proposal.line(search, ["--repo", "my repo"])
        assert line.isprintable() and as_a_shell_splits(line) == shlex.split(line)[1:]
        given = RUN.make_context("run", shlex.split(line)[2:]).params
        typed = {name: given[name] for name in Request.__dataclass_fields__ if given.get(name) not in (None, ())}
        named = options.as_fields({name: list(one) if isinstance(one, tuple) else one for name, one in typed.items()})
        assert_run_accepts(setup := Request(**named))
        if search.server:
            typed = [word for option in search.server.options for word in option.words]
            assert as_a_shell_splits(setup.serve) == [
                "serve",
                search.server.model or "MODEL",
                *typed,
                "--host",
                "127.0.0.1",
            ]


@settings(max_examples=25)
@given(THREADS)
def test_every_line_of_the_bot_is_one_that_it_accepts(texts):
    suggestion = suggest(SearchCommand(settings={}), texts, CONFIG, compare_gpus=False)
    line = re.search(r"^/bisect .*", suggestion.as_reply(), re.M)[0]
    if not suggestion.placeholders.keys() & {"serve", "probe"}:
        posted = validate(parse_command(command_lines(line)), CONFIG)
        assert posted.params == suggestion.command.params
        assert_run_accepts(posted.request())
