"""A probe that uses `params.engine` takes any of vLLM's engine arguments."""

import json

from support.inside import in_process
from support.repositories import line

PROBE = """\
# --- probe
# params: {batch: 1}
# ---
import os  # params.engine
open(os.environ["SEEN"], "w").write(f'[{os.environ["BISECTBOT_PARAMS"]}, {os.environ["BISECTBOT_ENGINE_ARGUMENTS"]}]')
"""
FIELDS = "class EngineArgs:\n    seed: int\n    load_format: str\n    enable_lora: bool\n    hf_overrides: dict\n"


def test_they_arrive_typed_and_a_name_that_the_commits_lack_is_refused(tmp_path, monkeypatch):
    repo = line(tmp_path / "repo", 1, lambda _: {"vllm/engine/arg_utils.py": FIELDS})
    (tmp_path / "probe.py").write_text(PROBE)
    monkeypatch.setenv("SEEN", str(tmp_path / "seen"))

    def check(*pairs):
        settings = [word for pair in pairs for word in ("--set", pair)]
        return in_process("check", "bad", "--repo", repo.path, "--probe", "probe.py", *settings)

    assert check("seed=3", "load-format=dummy", "enable_lora=True", 'hf_overrides={"a": 1}').status == 0
    typed = {"seed": 3, "load_format": "dummy", "enable_lora": True, "hf_overrides": {"a": 1}}
    assert json.loads((tmp_path / "seen").read_text()) == [{"batch": "1"}, typed]
    assert "has no parameter 'load_fromat'" in check("load_fromat=dummy").err
    assert "Did you mean 'batch'?" in check("bacth=2").err
