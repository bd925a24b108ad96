"""Offer a tested revert as a draft pull request, at most once for each culprit."""

from ..history.patches import applied
from ..history.repository import Repository
from ..model.analyses import Analysis
from ..model.results import Result
from ..reports import analysis_phrases
from ..reports.escaping import code, link, prose
from ..reports.public import Public
from .bot import Bot

_NONE = "**No pull request was opened for the revert.**"


def open_draft(bot: Bot, issue: int, result: Result, analysis: Analysis) -> str:
    """Returns the reply. The branch starts at the bad end, so it holds exactly what was tested."""
    assert analysis.revert
    client, culprit = bot.client, analysis.culprit
    branch, key = f"bisectbot/revert-{culprit[:12]}", f"revert:{culprit}"
    if not (pull := client.find_pull(branch, key)):
        # Not the clone that --repo may name: its own commits must never be published.
        repository = Repository(bot.repository.url, bot.context.home.cache, bot.context.listener.notice)
        bot.repository.give_git_the_token()
        repository.sync()
        if not (base := _branch_with(repository, result.bad, client.details().get("default_branch"))):
            return f"{_NONE} The bad end, {prose(result.label(result.bad))}, is on none of this repository's branches."
        # Without the culprit's subject, whose words could mention people or close issues.
        subject = f"Revert {'part of ' * (analysis.revert_of == 'hunks')}{culprit[:12]}"
        commit, on_the_tip = (
            applied(repository, analysis.revert.encode(), onto, subject) for onto in (result.bad, f"refs/heads/{base}")
        )
        if not (commit and on_the_tip):
            return f"{_NONE} It doesn't apply to {code(base)} any more, which may have a revert or a fix by now."
        repository.git("push", "--quiet", "--", bot.repository.url, f"{commit}:refs/heads/{branch}")
        title = f"{subject}: {result.commits[culprit].subject}"
        pull = client.create_draft_once(key, branch, base, title, _description(issue, result, analysis))
    state = "" if pull.state == "open" else " It is closed, and the bot opens no other."
    return f"The tested revert of {culprit[:9]} is in {link(f'pull request {pull.number}', pull.html_url)}.{state}"


def _branch_with(repository: Repository, commit: str, default: str | None) -> str | None:
    if not repository.commit_id(commit):
        return None
    names = repository.git("for-each-ref", "--format=%(refname:lstrip=2)", f"--contains={commit}", "refs/heads").split()
    # Not just any branch: somebody's work in progress may hold the commit too.
    return default if default in names else next((name for name in names if name.startswith("release")), None)


def _description(issue: int, result: Result, analysis: Analysis) -> str:
    public = Public(result)
    result, analysis = public.result, public.masked(analysis)
    proof = next(check for check in analysis.checks if check.name.startswith("revert") and check.state == "confirmed")
    facts = [
        f"**Culprit:** {analysis.culprit} {code(result.commits[analysis.culprit].subject)}",
        f"**Failure:** {code(result.failure, 500)}" if result.failure else "",
        f"**Tested:** {prose(f'{proof.name}: {proof.detail}', 400)}; probe {code(result.probe, 100)}",
        f"**Found in:** #{issue}" if issue else "",
    ]
    listed = "\n".join(f"- {fact}" for fact in facts if fact)
    caution = "Only that probe was run. A person should decide between this and a fix."
    return f"{prose(analysis_phrases.revert(result, analysis))}\n\n{listed}\n\n{caution}"
