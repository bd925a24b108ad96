"""The watch judges a server by its replies, as a search does."""

from bisectbot.model.observations import Observation
from support.pretending import Pretend
from support.repositories import git
from support.watching import Branch


def test_a_500_that_the_client_swallows_is_a_regression(tmp_path):
    branch = Branch(tmp_path)

    def observe(commit, _):
        files = git(branch.runner.repository.path, "ls-tree", "--name-only", commit).split()
        replies = {"500": 1} if "bug" in files else {"200": 1}
        return Observation(commit=commit, replies=replies, probe_log="none.log")

    branch.runner = Pretend(observe)
    assert branch.tick() == [("good", None)]
    (culprit,) = branch.push({"bug": "x"})
    assert branch.tick() == [("regressed", culprit)]
