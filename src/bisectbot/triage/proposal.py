"""What to bisect, as far as a report says."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..failures import Rank
from ..probing.header import Header
from ..probing.output import errors_in
from ..probing.probe import Probe
from ..system.gpus import Gpu
from .claims import claims_in
from .findings import Finding, quote
from .hardware import gpu_in, shortfalls
from .hints import fitting_probes
from .installs import installs_in
from .posts import MOST_POSTS, Post, read_posts
from .settings import is_hub_name, settings_in, value_of
from .versions import weigh


@dataclass(frozen=True)
class Proposal:
    """Each list has the most trusted first. Only a finding's words and an error can hold any text at all."""

    good: list[str]
    bad: list[str]
    probes: list[str]
    params: dict[str, str]  # the reporter's settings that the first probe declares
    warnings: list[str]
    findings: list[Finding]

    @property
    def complete(self) -> bool:
        return bool(self.bad and self.probes)

    def command_line(self, flags: Sequence[str] = ()) -> str:
        """For a shell. Unless the proposal is complete, REV or FILE stands for what is missing."""
        words = ["bisectbot", "run", "--good", [*self.good, "auto"][0], "--bad", [*self.bad, "REV"][0]]
        words += ["--probe", [*self.probes, "FILE"][0]]
        words += [word for pair in self.params.items() for word in ("--set", "=".join(pair))]
        return shlex.join([*words, *flags])


def propose(texts: Sequence[str], probes: Mapping[str, Header], gpus: Sequence[Gpu] | None) -> Proposal:
    """`texts` are the report, title first, and its comments. With `gpus` None the hardware isn't judged."""
    posts = read_posts(texts or [""])
    claims, unread = claims_in(posts)
    versions = weigh(claims)
    names, hits, doubts = fitting_probes(posts, probes)
    gpu, settings = gpu_in(posts), settings_in(posts)
    installs, build_warnings = installs_in(posts, gpu)
    warnings = [*versions.warnings, *build_warnings, *doubts]
    if unread or len(posts) > MOST_POSTS:
        warnings.append("The thread is so long that its end wasn't read for versions.")

    declared = probes[names[0]].params if names else {}
    params = {name: value_of(settings[name]) for name in declared if name in settings}
    if "model" in params and not is_hub_name(params["model"]):
        del params["model"]
        warnings.append("The report's model is a folder on the reporter's machine, so the probe keeps its own.")
    if unsigned := {settings[name].post for name in params if not posts[settings[name].post].by_reporter}:
        warnings.append(f"The settings are from comment {min(unsigned)}, which may not be the reporter's.")
    if gpus is not None:
        warnings += shortfalls(gpu, Probe(names[0], (), (), probes[names[0]], None) if names else None, params, gpus)

    findings = [claim.finding for claim in claims]
    findings += filter(None, [gpu, settings.pop("model", None), *settings.values(), *installs, _root_error(posts)])
    return Proposal(versions.good, versions.bad, names, params, warnings, list(dict.fromkeys([*findings, *hits])))


def _root_error(posts: Sequence[Post]) -> Finding | None:
    """The reporter's: another person's log may be of another bug."""
    found = [
        (error, post)
        for post in posts
        if post.by_reporter
        for error in errors_in(post.text.replace(post.title, "", 1) if "\n" in post.text else post.text)
    ]
    if not found:
        return None
    error, post = min(found, key=lambda pair: (pair[0].rank > Rank.EXCEPTION, pair[1].number, pair[0].rank))
    value = f"CUDA: {error.text}" if error.rank is Rank.GPU_FAULT else error.line
    return Finding("error", quote(value), quote(error.line), post.number)
