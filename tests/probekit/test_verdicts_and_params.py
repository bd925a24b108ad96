import json
import sys

import pytest

from bisectbot import probekit
from bisectbot.probe.catalog import named_probes
from bisectbot.probe.header import read_header, with_defaults
from bisectbot.probekit.params import read_params
from bisectbot.probekit.verdicts import ProbeExit


@pytest.fixture
def verdict_of(tmp_path, monkeypatch, capsys):
    def run(test, **options):
        report = tmp_path / "report.json"
        monkeypatch.setenv("BISECTBOT_REPORT", str(report))
        monkeypatch.setenv("BISECTBOT_PARAMS", '{"feature": "on"}')
        with pytest.raises(SystemExit) as stop:
            probekit.run(test, **options)
        kind = json.loads(report.read_text())["kind"] if report.exists() else None
        return stop.value.code, kind, capsys.readouterr().out.splitlines()[-1]

    return run


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        (lambda _: None, (0, None, "good")),
        (lambda _: "it held", (0, None, "good: it held")),
        (lambda _: probekit.bad("two\nlines"), (1, None, "ProbeFailure: two lines")),
        (lambda _: 1 / 0, (1, None, "bad: the test raised an exception; see the log above")),
        (lambda _: probekit.require([], "none ran"), (125, "untestable", "untestable: none ran")),
        (lambda _: probekit.fault("no disk"), (125, "fault", "fault: no disk")),
        (lambda _: probekit.mistake("too many"), (125, "mistake", "mistake: too many")),
    ],
)
def test_each_verdict_reaches_the_driver(verdict_of, test, expected):
    assert verdict_of(test) == expected


@pytest.mark.parametrize("result", [False, True, 1, (step for step in ())])
def test_a_returned_verdict_is_never_taken_for_good(verdict_of, result):
    assert verdict_of(lambda _: result)[:2] == (125, "mistake")


def test_a_probe_cannot_swallow_its_own_verdict(verdict_of):
    def test(_):
        try:
            probekit.bad("wrong")
        except Exception:
            return

    assert verdict_of(test)[0] == 1


@pytest.mark.parametrize(
    ("failures", "runs", "expected"),
    [
        ({}, ["on"], (0, None)),
        ({"on": probekit.bad}, ["on", "off"], (1, None)),
        ({"on": probekit.untestable}, ["on"], (125, "untestable")),
        ({"on": probekit.bad, "off": probekit.bad}, ["on", "off"], (125, "untestable")),
        ({"on": int, "off": int}, ["on", "off"], (125, "untestable")),
        ({"on": probekit.bad, "off": probekit.fault}, ["on", "off"], (125, "fault")),
    ],
)
def test_the_control_runs_only_after_a_failure(verdict_of, failures, runs, expected):
    seen = []

    def test(params):
        seen.append(params.text("feature"))
        failures.get(seen[-1], str)("why")

    assert verdict_of(test, control={"feature": "off"})[:2] == expected
    assert seen == runs


@pytest.mark.parametrize(
    ("reader", "text", "value"),
    [("count", " 16 ", 16), ("number", "1e-2", 0.01), ("flag", "True", True), ("flag", "off", False)],
)
def test_values_are_typed(reader, text, value):
    assert getattr(probekit.Params({"size": text}), reader)("size") == value


@pytest.mark.parametrize(
    ("reader", "text"),
    [
        ("count", "0"),
        ("count", "1.5"),
        ("count", ""),
        ("number", "nan"),
        ("number", "x"),
        ("flag", "2"),
        ("choice", ""),
    ],
)
def test_a_wrong_value_is_a_mistake_that_names_it(reader, text):
    with pytest.raises(ProbeExit, match=f"size must be .*{text!r}") as raised:
        getattr(probekit.Params({"size": text}), reader)("size")
    assert raised.value.kind == "mistake"


def test_only_engine_arguments_with_a_value_reach_the_engine():
    params = probekit.Params({"batch": "8", "dtype": " ", "enforce_eager": "no", "max_num_seqs": "4"})
    assert params.engine == {"enforce_eager": False, "max_num_seqs": 4}


@pytest.mark.parametrize("probe", named_probes([]).values(), ids=lambda path: path.stem)
def test_a_run_by_hand_has_the_defaults_that_the_driver_would_pass(probe, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(probe)])
    defaults, params = with_defaults(read_header(probe.read_text(), probe), {}, probe.stem), read_params()
    assert defaults and {name: params.text(name) for name in defaults} == defaults


def test_a_header_saved_on_windows_with_bare_defaults_is_read(tmp_path, monkeypatch):
    probe = tmp_path / "probe.py"
    probe.write_bytes(b"\xef\xbb\xbf# --- probe \r\n# params: {batch: 8, version: 1.10}\r\n# --- \r\n")
    monkeypatch.setattr(sys, "argv", [str(probe)])
    monkeypatch.setenv("BISECTBOT_PARAM_BATCH", "2")
    assert (read_params().count("batch"), read_params().text("version")) == (2, "1.10")


def test_a_probe_that_the_driver_runs_as_a_command_keeps_its_defaults(monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(named_probes([])["throughput"])])
    monkeypatch.setenv("BISECTBOT_PARAMS", '{"batch": "2"}')
    assert (read_params().count("batch"), read_params().count("rounds")) == (2, 5)
    monkeypatch.setitem(sys.modules, "yaml", None)  # as in another project's environment
    assert read_params().count("batch") == 2
