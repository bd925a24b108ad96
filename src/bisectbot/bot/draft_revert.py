"""Offer a tested revert as a draft pull request, at most once for each culprit."""

import shlex

from ..github.api import Refused
from ..github.urls import web_origin
from ..history.git import GitFailed
from ..history.patches import applied
from ..history.repository import Repository
from ..model.analyses import Analysis
from ..model.results import Result
from ..reports import analysis_phrases
from ..reports.escaping import block, code, link, prose
from ..reports.public import Public
from .bot import Bot

_NONE = "**No pull request was opened for the revert.**"


class _NoDraftError(Exception):
    """Its message tells the issue why, in Markdown."""


def open_draft(bot: Bot, issue: int, result: Result, analysis: Analysis) -> str:
    """Returns the reply."""
    culprit = analysis.culprit
    branch, key = f"bisectbot/revert-{culprit[:12]}", f"revert:{culprit}"
    pull = bot.client.find_pull(branch, key)
    if not pull:
        title = f"{_subject(analysis)}: {result.commits[culprit].subject}"
        description = _description(issue, result, analysis, branch)
        try:
            base = _push(bot, result, analysis, branch)
        except _NoDraftError as error:
            return f"{_NONE} {error}"
        try:
            pull = bot.client.create_draft_once(key, branch, base, title, description)
        except Refused as error:
            if error.status != 403:
                raise
            return _open_it_yourself(bot, error, base, branch)
    where = link(f"pull request {pull.number}", pull.html_url)
    state = "" if pull.state == "open" else " It is closed, and the bot opens no other."
    return f"The tested revert of {culprit[:9]} is in {where}.{state}"


def _push(bot: Bot, result: Result, analysis: Analysis, branch: str) -> str:
    """Put the revert on its branch, and return the name of the branch that it is for."""
    assert analysis.revert
    # Not the clone that --repo may name: its own commits must never be published.
    repository = Repository(bot.repository.url, bot.context.home.cache, bot.context.listener.notice)
    bot.repository.give_git_the_token()
    repository.sync()
    base = _branch_with(repository, result.bad, bot.client.details().get("default_branch"))
    if not base:
        bad_end = prose(result.label(result.bad))
        raise _NoDraftError(f"The bad end, {bad_end}, is on none of this repository's branches.")
    # On the tip, not on the bad end. GitHub takes an old copy of a workflow for a change to it,
    # and Actions' token may never make one.
    commit = applied(repository, analysis.revert.encode(), f"refs/heads/{base}", _subject(analysis))
    if not commit:
        why = "which may have a revert or a fix by now"
        raise _NoDraftError(f"It doesn't apply to {code(base)} any more, {why}.")
    if repository.git("ls-remote", "--", bot.repository.url, f"refs/heads/{branch}"):
        return base  # an earlier try pushed it, and somebody may have signed it since
    try:
        repository.git("push", "--quiet", "--", bot.repository.url, f"{commit}:refs/heads/{branch}")
    except GitFailed as error:
        if not repository.git("diff-tree", "-r", f"{commit}^", commit, "--", ".github/workflows"):
            raise
        raise _NoDraftError(
            "It changes a workflow, and GitHub refused the push. That takes a token or an App with "
            "the permission *Workflows*. The patch is in the explanation above."
        ) from error
    return base


def _subject(analysis: Analysis) -> str:
    """Without the culprit's subject, whose words could mention people or close issues."""
    what = "Revert part of" if analysis.revert_of == "hunks" else "Revert"
    return f"{what} {analysis.culprit[:12]}"


def _branch_with(repository: Repository, commit: str, default: str | None) -> str | None:
    if not repository.commit_id(commit):
        return None
    words = ["for-each-ref", "--format=%(refname:lstrip=2)", f"--contains={commit}", "refs/heads"]
    names = repository.git(*words).split()
    if default in names:
        return default
    # Not just any branch: somebody's work in progress may hold the commit too.
    return next((name for name in names if name.startswith("release")), None)


def _open_it_yourself(bot: Bot, error: Refused, base: str, branch: str) -> str:
    address = f"{web_origin()}/{bot.client.repository}/compare/{base}...{branch}"
    return (
        f"{_NONE} {prose(str(error))}\n\n"
        f"The revert is on the branch {code(branch)}, so you can {link('open one', address)}. "
        "For the bot to do that, its token needs write access to pull requests. In Actions, also "
        "switch on *Allow GitHub Actions to create and approve pull requests*, under "
        f"*Settings → Actions → General*.\n\n{_how_to_sign(branch)}"
    )


def _how_to_sign(branch: str) -> str:
    lines = [
        shlex.join(["git", "fetch", "origin", branch]),
        shlex.join(["git", "switch", branch]),
        "git commit --amend --no-edit --reset-author --signoff",
        "git push --force-with-lease",
    ]
    return (
        "The commit has no sign-off, because only a person can give one. If the repository checks "
        "for it, as vLLM does, review the change and then sign it:\n\n"
    ) + block("\n".join(lines), 1000, "sh")


def _description(issue: int, result: Result, analysis: Analysis, branch: str) -> str:
    public = Public(result)
    result, analysis = public.result, public.masked(analysis)
    confirmed = (check for check in analysis.checks if check.state == "confirmed")
    proof = next(check for check in confirmed if check.name.startswith("revert"))
    tested = prose(f"{proof.name}: {proof.detail}", 400)
    facts = [
        f"**Culprit:** {analysis.culprit} {code(result.commits[analysis.culprit].subject)}",
        f"**Failure:** {code(result.failure, 500)}" if result.failure else "",
        f"**Tested:** {tested}; probe {code(result.probe, 100)}",
        f"**Found in:** #{issue}" if issue else "",
    ]
    parts = [
        prose(analysis_phrases.revert(result, analysis)),
        "\n".join(f"- {fact}" for fact in facts if fact),
        f"Only that probe was run, at {result.bad[:9]}, and not on later commits. "
        "A person should decide between this and a fix.",
        _how_to_sign(branch),
    ]
    return "\n\n".join(parts)
