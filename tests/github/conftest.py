import pytest

from support.bot_scene import Scene
from support.gitea import gitea  # noqa: F401
from support.github_stand_in import StandIn


@pytest.fixture
def github(monkeypatch):
    stand_in = StandIn()
    monkeypatch.setenv("GITHUB_API_URL", stand_in.url)
    monkeypatch.setenv("GITHUB_TOKEN", "the-bots-token")
    yield stand_in
    stand_in.stop()


@pytest.fixture
def scene(tmp_path, github):
    return Scene(tmp_path, github)
