import sys
import uuid
from pathlib import Path

from bisectbot.commands.check import check_commit
from bisectbot.model.request import Setup
from support.command import script
from support.inside import context
from support.repositories import line


def test_a_runs_buffer_is_removed_and_anothers_stays(tmp_path):
    others = Path("/dev/shm", f"psm_{uuid.uuid4().hex}")
    probe = f"""set -eC; buffer=/dev/shm/$VLLM_OBJECT_STORAGE_SHM_BUFFER_NAME
        echo > $buffer; echo $buffer >> {tmp_path}/made; touch {others}"""
    repo = line(tmp_path / "repo", 1, lambda _: {})
    setup = Setup(repo=str(repo.path), probe=str(script(tmp_path / "probe.sh", probe)))
    try:
        assert check_commit(setup, "bad", 2, context({"python": sys.executable})).verdict == "good"
        assert [Path(name).exists() for name in (tmp_path / "made").read_text().split()] == [False] * 2
        assert others.exists()
    finally:
        others.unlink(missing_ok=True)
