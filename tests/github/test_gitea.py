from bisectbot.github.client import Client
from bisectbot.github.markers import marked
from bisectbot.github.threads import read_thread
from support.gitea import gitea  # noqa: F401


def test_issues_and_comments_are_made_once_and_found_again(gitea, monkeypatch):  # noqa: F811
    project = gitea.project(monkeypatch)
    project.open_issue(body=marked("A stranger's copy", "watch:one"))
    made = Client(project.name).create_issue_once("watch:one", "It broke", "Text")
    client = Client(project.name)
    assert client.comment_once(made.number, "a", "One").id == client.comment_once(made.number, "a", "Two").id
    client.edit_issue(made.number, marked("New text", *made.keys, "watch:two"))
    client.close_issue(made.number)
    assert client.create_issue_once("watch:two", "Again", "Text").number == made.number
    [found] = client.find_issues("watch:")
    assert (found.number, found.state, found.keys) == (2, "closed", ["watch:one", "watch:two"])

    for number in range(35):  # more than a page
        project.comment(1, f"Comment {number}")
    assert len(client.comments_since(client.comments(2)[0].created_at)) == 36
    monkeypatch.delenv("GITHUB_TOKEN")
    assert read_thread(f"{gitea.url}/{project.name}/issues/1")[-1] == "Comment 34"
