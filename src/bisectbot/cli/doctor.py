"""`doctor`."""

from typing import Annotated

from typer import Exit, Option

from . import options

_MARKS = {"ok": ("✓", "green"), "limited": ("!", "yellow"), "broken": ("✗", "red")}


def doctor(
    github: Annotated[
        str | None, Option(metavar="OWNER/REPO", envvar="GITHUB_REPOSITORY", help="Try the token on this repository.")
    ] = None,
    config: options.Config = None,
    slurm: Annotated[str | None, options.option("slurm")] = None,
    image: Annotated[str | None, options.option("image")] = None,
    as_json: options.Json = False,
) -> None:
    """Check the tools, the GPU, the disk, the sandbox, Slurm, images and the token, and say how to mend each.

    The exit status is 3 if something is broken (✗), and 0 if something only limits what can be searched (!).

    \b
    Example:
      bisectbot doctor --github vllm-project/vllm
    """
    from dataclasses import asdict

    from rich.text import Text

    from ..commands.doctor.clusters import examine_clusters
    from ..commands.doctor.machine import examine_machine
    from ..commands.doctor.token import examine_token
    from ..config.settings import load_config
    from ..errors import MachineFault
    from ..reports.terminal import plain, print_rows
    from ..system.home import Home
    from .output import console, print_json

    flags = {name: value for name, value in (("slurm", slurm), ("image", image)) if value is not None}
    settings, home = load_config(config).model_copy(update=flags), Home.default()
    findings = [*examine_machine(settings, home), *examine_clusters(settings, home), examine_token(github)]
    if as_json:
        print_json({"checks": list(map(asdict, findings))})
    else:
        rows = []
        for found in findings:
            rows.append((found.name, Text.assemble(_MARKS[found.state], " ", plain(found.detail))))
            rows += [(found.name, plain(f"  {found.fix}", "cyan"))] if found.fix else []
        print_rows(console(), rows)
    raise Exit(MachineFault.exit_status if any(found.state == "broken" for found in findings) else 0)
