import pytest

from support.ci_services import TOKEN, Buildkite, GitHubWithActions
from support.gitea import gitea  # noqa: F401


@pytest.fixture
def buildkite(monkeypatch):
    stand_in = Buildkite()
    monkeypatch.setenv("BUILDKITE_API_URL", stand_in.url)
    monkeypatch.setenv("BUILDKITE_API_TOKEN", TOKEN)
    yield stand_in
    stand_in.stop()


@pytest.fixture
def github(monkeypatch, buildkite):
    stand_in = GitHubWithActions(buildkite)
    monkeypatch.setenv("GITHUB_API_URL", stand_in.url)
    monkeypatch.setenv("GITHUB_TOKEN", "the-bots-token")
    yield stand_in
    stand_in.stop()
