"""Follow a CI pipeline's nightly build, and open one issue for each culprit."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..bot.follow_ups import explainable
from ..bot.served_repository import require_own
from ..ci.buildkite import open_buildkite
from ..ci.builds import BuildReader
from ..ci.services import Service
from ..commands.ci import CiRequest, find_culprits
from ..commands.parts import Context
from ..config.watch import Watch
from ..errors import Mistake
from ..github.actions import Actions
from ..github.client import Client
from ..github.models import marked
from ..github.urls import parse_repository
from ..model.ci import CiResult, Group
from ..model.stored import Stored
from ..reports.ci_phrases import public_ci, some
from ..reports.escaping import block, link, prose
from ..reports.markdown import result_markdown
from ..store.store import Records, Store
from ..system import locks
from ..text import digest, plural
from .issues import about_commits, issues_prefix

_WORKFLOW = re.compile(r"(https?://[\w.:-]+/[\w.-]+/[\w.-]+)/actions/workflows/([\w.-]+)/?(?:\?.*)?", re.A)
_PIPELINE = re.compile(r"(https?://[\w.:-]+)/(\w[\w.-]*/\w[\w.-]*)(?:/builds)?/?(?:\?.*)?", re.A)


class Followed(Stored):
    """What the last tick left."""

    build: int = 0
    url: str = ""
    searched: tuple[str, ...] = ()  # the tests that have had their search, and still fail
    unposted: CiResult | None = None


@dataclass(frozen=True)
class PipelineTick:
    said: str
    result: CiResult | None = None
    issues: tuple[str, ...] = ()


def service_for(address: str) -> Service:
    if workflow := _WORKFLOW.fullmatch(address):
        return Actions(parse_repository(workflow[1]), workflow=workflow[2])
    pipeline = _PIPELINE.fullmatch(address)
    if not pipeline or "github" in pipeline[1]:
        raise Mistake(
            f"'{address}' is neither a pipeline, such as https://buildkite.com/vllm/ci, "
            "nor a workflow, such as https://github.com/OWNER/REPO/actions/workflows/nightly.yml."
        )
    return open_buildkite(pipeline[1], pipeline[2])


def follow_pipeline(
    watch: Watch, options: Mapping[str, Any], context: Context, client: Client | None, fresh: bool = False
) -> PipelineTick:
    """A result is stored before it is posted, so a kill or an outage between the two loses nothing."""
    assert watch.pipeline
    service, key = service_for(watch.pipeline), digest(watch.pipeline, watch.branch)
    records = Records(Store(context.home), "watched-pipelines", Followed)
    issues: list[str] = []

    def post(state: Followed) -> Followed:
        if state.unposted and client:
            named = [group for group in state.unposted.groups if group.result.outcome in ("culprit", "range")]
            issues.extend(_open_issue(client, watch.branch, state.url, state.unposted, group) for group in named)
        records.put(key, state.but(unposted=None))
        return state.but(unposted=None)

    with locks.exclusive(context.home.search_lock(f"watch-{key}"), context.cancel):
        before = post(records.get(key) or Followed())
        before = Followed() if fresh else before
        build = service.latest_nightly(watch.branch)
        if build is None:
            return PipelineTick(f"{watch.pipeline} has no finished, scheduled build of {watch.branch}.")
        if build.number == before.build:
            return PipelineTick(f"{build.url} is still the latest nightly.", issues=tuple(issues))
        still_failing: set[str] = set()

        def is_new(test: str) -> bool:
            if test in before.searched:
                still_failing.add(test)
            return test not in before.searched

        red = BuildReader(service, context.listener.notice).read(build.number, None, is_new, look_back=True)
        result = None
        if red.jobs or red.set_aside:
            request = CiRequest((build.url,), options={**options, "repo": watch.repo, "confidence": watch.confidence})
            result = find_culprits(request, red, context, vet=require_own)
        searched = still_failing.union(*(group.tests for group in (result.groups if result else ())))
        state = Followed(build=build.number, url=build.url, searched=sorted(searched), unposted=result)
        records.put(key, state)
        post(state)
    known = f" {plural(len(still_failing), 'test')} of earlier nights still failed." if still_failing else ""
    said = f"{build.url} has {'new failures' if result else 'no new failure'}.{known}"
    return PipelineTick(said, result, tuple(issues))


def _open_issue(client: Client, branch: str, url: str, whole: CiResult, group: Group) -> str:
    """A commit that has an issue already, from this or from a watched probe, gets a comment there."""
    result, public = group.result, public_ci(whole.but(groups=(group,))).groups[0]
    about = about_commits(issues_prefix(branch), result.candidates)
    count = plural(len(group.tests), "test")
    parts = [
        f"The {link('nightly build', url)} has {count} failing for this reason:",
        block("\n".join(some(public.tests, 30)), 4000),
        *(prose(note, 300) for note in public.notes[:3]),
        result_markdown(result, client.links(result.culprit)),
    ]
    body = explainable("\n\n".join(parts), result)
    own_key = f"nightly:{digest(sorted(group.tests))}"
    earlier = client.find_issues(about)
    if not earlier:
        blamed = f"{result.culprit[:9]} broke" if result.culprit else f"One of {len(result.candidates)} commits broke"
        title = f"[CI Failure]: {blamed} {public.tests[0] if len(group.tests) == 1 else count}"
        return client.create_issue_once(f"{about}0", title, marked(body, own_key)).html_url
    if earlier[0].state == "open" and own_key not in earlier[0].keys:
        client.comment_once(earlier[0].number, own_key, body)
    return earlier[0].html_url
