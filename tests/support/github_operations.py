"""The stand-in's issues and comments. Their shapes come from GitHub's recorded events and examples."""

import itertools
from datetime import UTC, datetime

from . import octokit


class Refusal(Exception):
    """Its arguments are the status and the message."""


def _now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


class Operations:
    """Each `on_` method is named for an operation's id."""

    def __init__(self, url):
        self.url, self._recorded = url, octokit.event("created")
        self.name, self.bot = self._recorded["repository"]["full_name"], "github-actions[bot]"
        self.permissions = {"maintainer": "write", "stranger": "read"}
        self.issues, self.comments, self.reactions, self.pulls, self.edits = {}, {}, [], {}, []
        self.locked = set()
        self._ids = itertools.count(1000)

    def user(self, login):
        return self._recorded["sender"] | {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}

    def open_issue(self, title="It broke", body="", by="stranger"):
        number = len(self.issues) + 1
        own = {"number": number, "title": title, "body": body, "user": self.user(by), "state": "open"}
        self.issues[number] = self._recorded["issue"] | own
        return number

    def add_comment(self, issue, body, by):
        number = next(self._ids)
        self.comments[number] = self._recorded["comment"] | {
            "id": number,
            "body": body,
            "user": self.user(by),
            "issue_url": f"{self.url}/repos/{self.name}/issues/{issue}",
            "html_url": f"https://github.com/{self.name}/issues/{issue}#issuecomment-{number}",
            "created_at": (now := _now()),
            "updated_at": now,
        }
        return self.comments[number]

    def on_issue(self, issue):
        return [one for one in list(self.comments.values()) if one["issue_url"].endswith(f"/{issue}")]

    def said(self, issue=1):
        """The bot's comments."""
        return [one["body"] for one in self.on_issue(issue) if one["user"]["login"] == self.bot]

    def _find(self, things, number):
        if int(number) not in things:
            raise Refusal(404, "Not Found")
        return things[int(number)]

    def on_users_get_authenticated(self, described):
        if self.bot.endswith("[bot]"):
            raise Refusal(403, "Resource not accessible by integration")
        return 200, octokit.example(described) | {"login": self.bot, "user_view_type": "private"}

    def on_repos_get(self, described):
        found = octokit.example(described)
        return 200, {name: found[name] for name in found.keys() - {"source", "parent"}} | {"language": "Python"}

    def on_repos_get_collaborator_permission_level(self, described, username):
        if username not in self.permissions:
            raise Refusal(404, "Not Found")
        role = {"role_name": "a custom role"}
        return 200, {"permission": self.permissions[username], "user": self.user(username) | role, **role}

    def on_repos_list_pull_requests_associated_with_commit(self, described, commit_sha):
        if not (number := self.pulls.get(commit_sha)):
            return 200, []
        own = {"number": number, "html_url": f"https://github.com/{self.name}/pull/{number}"}
        own |= {"labels": [], "requested_teams": []}  # the example's lack fields that the description requires
        return 200, [octokit.example(described)[0] | own]

    def on_issues_list_for_repo(self, described, creator=None, **_):
        return 200, [one for one in self.issues.values() if creator in (None, one["user"]["login"])]

    def on_issues_create(self, described, title, body):
        return 201, self.issues[self.open_issue(title, body, self.bot)]

    def on_issues_get(self, described, issue_number):
        return 200, self._find(self.issues, issue_number)

    def on_issues_update(self, described, issue_number, **changes):
        self._find(self.issues, issue_number).update(changes)
        return 200, self.issues[int(issue_number)]

    def on_issues_list_comments(self, described, issue_number, **_):
        return 200, self.on_issue(self._find(self.issues, issue_number)["number"])

    def on_issues_list_comments_for_repo(self, described, since, **_):
        return 200, [one for one in list(self.comments.values()) if one["updated_at"] >= since]

    def on_issues_create_comment(self, described, issue_number, body):
        assert len(body) <= 65_536
        if int(issue_number) in self.locked:
            raise Refusal(403, "Unable to create comment because issue is locked.")
        return 201, self.add_comment(self._find(self.issues, issue_number)["number"], body, self.bot)

    def on_issues_update_comment(self, described, comment_id, body):
        self._find(self.comments, comment_id).update(body=body, updated_at=_now())
        self.edits.append(body)
        return 200, self.comments[int(comment_id)]

    def on_issues_delete_comment(self, described, comment_id):
        del self.comments[self._find(self.comments, comment_id)["id"]]
        return 204, None

    def on_reactions_create_for_issue_comment(self, described, comment_id, content):
        self.reactions.append((int(comment_id), content))
        return 201, octokit.example(described) | {"content": content}
