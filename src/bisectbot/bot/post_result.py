"""`run --post`: a local search whose result goes to an issue."""

from ..commands.parts import Context
from ..commands.run import bisect
from ..errors import MachineFault
from ..github.api import Clock, Unavailable
from ..github.client import Client
from ..github.urls import parse_issue
from ..model.request import Request
from ..model.results import Result
from ..reports.markdown import result_markdown
from ..reports.scrubbing import remember_secrets
from ..system import locks
from ..text import digest
from .follow_ups import explainable


def bisect_and_post(request: Request, context: Context, issue_url: str, clock: Clock | None = None) -> Result:
    address = parse_issue(issue_url)
    client = Client(address.repository, clock=clock)
    try:
        client.issue(address.number)
    except Unavailable as error:
        context.listener.notice(f"{error} The search goes on, and its result is posted afterwards.")
    remember_secrets(context.config.env | context.config.build_env)
    result = bisect(request, context)
    # The key includes the answer, so a resumed search that finds another one posts again.
    key = f"result:{result.id}:{digest(result.outcome, result.candidates)[:8]}"
    try:
        with locks.exclusive(context.home.search_lock(f"{result.id}-post"), context.cancel):
            body = explainable(result_markdown(result, client.links(result.culprit)), result)
            comment = client.comment_once(address.number, key, body)
    except MachineFault as error:
        again = "The same command" + (", without --fresh," if request.fresh else "")
        raise MachineFault(f"{result.summary}\nThat is stored, but not posted: {error} {again} posts it.") from error
    context.listener.notice(f"Posted: {comment.html_url or issue_url}")
    return result
