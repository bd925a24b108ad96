"""Fit sides that came from other machines to this one, and say what couldn't be carried over."""

from collections import defaultdict
from collections.abc import Sequence

from ..builds.environments import name_of
from ..engine.build_catalog import BuildCatalog
from ..errors import Mistake
from ..model.variants import Variant
from ..text import listed
from .index import OpenUv, lacking
from .sides import Side, pinned_version, with_version


def fit(good: Side, bad: Side, commit: Variant, builds: BuildCatalog, open_uv: OpenUv) -> list[str]:
    """Changes the sides. Returns a phrase for each thing that may differ and won't be tried."""
    config, sides, project = builds.config, (good, bad), builds.recipe.project.package
    # A report's text lists vLLM's packages, which a project with a build command and no environment has no use for.
    only_builds = config.build and not (config.requirements or config.packages)
    for side in sides:
        own = side.settings.pop(("packages", project), None) if project else None
        if own:
            side.facts.setdefault("vLLM", pinned_version(own) or own)
        installs_nothing = "build" if only_builds and side.form == "collect_env" else None
        if config.python:
            installs_nothing = "python"
        if installs_nothing and side.packages() and side.form != "collect_env":
            raise Mistake(
                f"{side.path} lists packages, but the configuration has `{installs_nothing}`, which installs nothing. "
                "Remove one of them."
            )
        for name in side.packages() if installs_nothing else ():
            side.leave_out(("packages", name), f"`{installs_nothing}` installs nothing")
        if side.form != "yaml":
            _keep_what_the_index_has(side, open_uv)
    # What one side has in a form that can't be repeated isn't missing there. Both then get the other side's.
    for side, other in (sides, sides[::-1]):
        side.settings |= {name: other.settings[name] for name in side.left_out if name in other.settings}
    _drop_pins_that_change_nothing(sides, commit, builds)
    return _untried(good, bad)


def _drop_pins_that_change_nothing(sides: Sequence[Side], commit: Variant, builds: BuildCatalog) -> None:
    """Every freeze has a pin on torch, and any such pin rules out wheels. One that changes nothing isn't worth that."""
    configured = set(map(name_of, builds.config.packages))
    for own in builds.keys_of(commit).compiled_against:
        pins = [side.packages().get(name_of(own)) for side in sides]
        given = {pinned_version(pin) for pin in pins if pin}
        if given == {pinned_version(own)} and name_of(own) not in configured:
            for side in sides:
                side.settings.pop(("packages", name_of(own)), None)


def _keep_what_the_index_has(side: Side, open_uv: OpenUv) -> None:
    # A local version, as in torch 2.5.1+cu124, names a build that only its maker's index has.
    packages = side.packages()
    local = lacking(open_uv, [pin for pin in packages.values() if "+" in pin])
    for name, pin in packages.items():
        version = pinned_version(pin)
        if version and pin in local:
            side.settings["packages", name] = with_version(pin, version.partition("+")[0])
            side.facts[f"{name}'s build"] = version.partition("+")[2]
    lost = lacking(open_uv, list(side.packages().values()))
    for name, pin in side.packages().items():
        if pin in lost:
            side.leave_out(("packages", name), "the index has no such release for this machine")


def _untried(good: Side, bad: Side) -> list[str]:
    shared = [name for name in good.facts if name in bad.facts]
    phrases = [
        f"{name} ({good.facts[name]} against {bad.facts[name]})"
        for name in shared
        if good.facts[name] != bad.facts[name]
    ]
    by_reason = defaultdict(list)
    for (_, name), why in sorted((good.left_out | bad.left_out).items()):
        by_reason[why].append(name)
    return phrases + [f"{listed(names, 12)} ({why})" for why, names in by_reason.items()]
