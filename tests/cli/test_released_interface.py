"""A script that was written for a release still works. `record_interface.py` made the lists."""

import json
import shlex
from pathlib import Path

import pytest

from bisectbot import probekit
from bisectbot.cli.app import command_line
from bisectbot.config.settings import Config
from bisectbot.model.results import Result
from support import interface
from support.inside import in_process

RELEASES = {path.stem: json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("released/*.json"))}


@pytest.fixture(params=RELEASES)
def released(request):
    return RELEASES[request.param]


def missing(then, now):
    """The names that each command had, and lacks now."""
    lost = {command: set(names.split()) - set(now.get(command, ())) for command, names in then.items()}
    return {command: names for command, names in lost.items() if names or command not in now}


def test_every_command_has_its_options(released):
    options = {name: words.split() for name, words in interface.options_of(command_line()).items()}
    assert missing(released["options"], options) == {}


def test_every_line_of_the_manual_is_understood(released):
    for line in released["lines"]:
        command, words = command_line(), shlex.split(line)
        while words and words[0] in getattr(command, "commands", ()):
            command = command.commands[words.pop(0)]
        assert not hasattr(command, "commands"), line
        command.make_context(line, words)  # raises for a usage error


def test_every_json_key_is_printed(tmp_path):
    printed = interface.json_keys(tmp_path, in_process)
    assert RELEASES
    for name, release in RELEASES.items():
        assert missing(release["json"], printed) == {}, name


def test_the_parts_of_a_result_that_a_small_search_lacks_have_their_keys():
    pins = {f"pins.{key}" for key in ("name", "old", "new", "link")}
    repairs = {f"repairs.{key}" for key in ("name", "wanted", "used", "reason")}
    assert pins | repairs <= interface.keys_of_model(Result)


def test_the_configuration_and_probekit_keep_their_names(released):
    assert set(released["configuration"]) <= interface.keys_of_model(Config)
    assert [name for name in released["probekit"] if not hasattr(probekit, name)] == []
