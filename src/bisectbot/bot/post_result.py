"""`run --post` and `ci --post`: a local search whose result goes to an issue."""

from collections.abc import Callable

from ..ci.builds import RedRun
from ..commands.ci import CiRequest, find_culprits
from ..commands.parts import Context
from ..commands.run import bisect
from ..errors import MachineFault
from ..github.api import Clock, Unavailable
from ..github.client import Client
from ..github.urls import parse_issue
from ..model.ci import CiResult
from ..model.request import Request
from ..model.results import Result
from ..reports.markdown import result_markdown
from ..reports.scrubbing import remember_secrets
from ..system import locks
from ..text import digest
from .follow_ups import ci_comment, explainable


def bisect_and_post(request: Request, context: Context, issue_url: str, clock: Clock | None = None) -> Result:
    poster = _Poster(issue_url, context, request.fresh, clock)
    result = bisect(request, context)

    def body() -> str:
        return explainable(result_markdown(result, poster.client.links(result.culprit)), result)

    # The key includes the answer, so a resumed search that finds another one posts again.
    poster.post(f"result:{result.id}:{digest(result.outcome, result.candidates)[:8]}", result.id, result.summary, body)
    return result


def find_culprits_and_post(request: CiRequest, red: RedRun, context: Context, issue_url: str) -> CiResult:
    poster = _Poster(issue_url, context, request.template.fresh, None)
    result = find_culprits(request, red, context)
    answer = digest([(group.tests, group.result.candidates) for group in result.groups], len(result.set_aside))
    key = f"result:{result.id or digest(result.sources)}:{answer[:8]}"
    poster.post(key, result.id, result.summary, lambda: ci_comment(result, poster.client))
    return result


class _Poster:
    def __init__(self, issue_url: str, context: Context, fresh: bool, clock: Clock | None) -> None:
        """A wrong address or token shows now, before the search."""
        self._url, self._address = issue_url, parse_issue(issue_url)
        self._context, self._fresh = context, fresh
        self.client = Client(self._address.repository, clock=clock)
        try:
            self.client.issue(self._address.number)
        except Unavailable as error:
            context.listener.notice(f"{error} The search goes on, and its result is posted afterwards.")
        remember_secrets(context.config.env | context.config.build_env)

    def post(self, key: str, search_id: str, summary: str, body: Callable[[], str]) -> None:
        context = self._context
        try:
            with locks.exclusive(context.home.search_lock(f"{search_id}-post"), context.cancel):
                comment = self.client.comment_once(self._address.number, key, body())
        except MachineFault as error:
            again = "The same command, without --fresh," if self._fresh else "The same command"
            raise MachineFault(f"{summary}\nThat is stored, but not posted: {error} {again} posts it.") from error
        context.listener.notice(f"Posted: {comment.html_url or self._url}")
