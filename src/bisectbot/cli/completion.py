"""What the shell offers after --probe, --good and --bad."""

from pathlib import Path

from typer import Context


def probes(ctx: Context, incomplete: str) -> list[str]:
    from ..config.settings import load_config
    from ..errors import BisectbotError
    from ..probe.catalog import named_probes

    config = ctx.params.get("config")
    try:
        names = named_probes(load_config(Path(config) if config else None).probe_dirs)
    except BisectbotError:
        return []
    return [name for name in names if name.startswith(incomplete)]


def revisions(ctx: Context, incomplete: str) -> list[str]:
    from ..history.git import git_or_none

    folder = Path(ctx.params.get("repo") or ".").expanduser()
    names = git_or_none(folder, "for-each-ref", "--format=%(refname:lstrip=2)", "refs/tags", "refs/heads") or ""
    return [name for name in names.splitlines() if name.startswith(incomplete)]
