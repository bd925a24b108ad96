"""`demo`."""

from . import options


def demo(as_json: options.Json = False) -> None:
    """Find a planted bug in a small made-up project. Needs only Python and git.

    \b
    Example:
      bisectbot demo
    """
    from ..commands import demo as project
    from ..commands.run import bisect
    from ..model.request import Request
    from ..system.home import Home
    from .live import watching
    from .output import finish

    made = project.write_demo(Home.default().cache)
    request = Request(
        good=project.GOOD,
        bad=project.BAD,
        probe=str(made.probe),
        repo=str(made.repository),
        config=made.config,
        fresh=True,
    )
    with watching(made.config) as context:
        context.listener.notice(
            f"A made-up engine worked at {project.GOOD}; at {project.BAD}, large activations change sign. "
            "Some of its commits need a new build, and a few don't build at all."
        )
        result = bisect(request, context)
    finish(result, as_json)
