import pytest

from support import fake_vllm


@pytest.fixture
def lab(tmp_path, monkeypatch):
    with fake_vllm.machine(tmp_path, monkeypatch) as machine:
        yield machine
