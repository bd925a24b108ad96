"""`probes list`, `show` and `new`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from . import completion, options

if TYPE_CHECKING:
    from ..probe.probe import Probe

app = Typer(help="List, read and start probes.\n\n\b\nExample:\n  bisectbot probes list", no_args_is_help=True)


@app.command("list")
def list_probes(config: options.Config = None, as_json: options.Json = False) -> None:
    """List the named probes: those in `probe_dirs`, and the bundled ones.

    \b
    Example:
      bisectbot probes list
    """
    from ..config.settings import load_config
    from ..probe.catalog import usable_probes
    from ..probe.needs import describe_needs
    from ..reports.terminal import plain, table
    from .output import console, print_json, warn

    probes = usable_probes(load_config(config).probe_dirs, warn).values()
    if as_json:
        print_json({"probes": list(map(_as_json, probes))})
        return
    rows = table("Probe", "Needs", "Bad when")
    for probe in probes:
        rows.add_row(plain(probe.name, "cyan"), describe_needs(probe.declared.needs), plain(probe.declared.summary))
    console().print(rows)


@app.command()
def show(
    name: Annotated[str, Argument(metavar="NAME", autocompletion=completion.probes, help="A probe's name or file.")],
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show a probe's needs, parameters and source.

    \b
    Example:
      bisectbot probes show fp8_zero
    """
    from ..config.settings import load_config
    from ..probe.catalog import find_probe
    from ..probe.header import without_header
    from ..probe.needs import describe_needs
    from ..reports.terminal import plain, print_rows
    from ..text import decode
    from .output import console, print_json

    probe = find_probe(name, load_config(config).probe_dirs)
    header, file, out = probe.declared, probe.files[0], console()
    if as_json:
        print_json(_as_json(probe))
        return
    out.print(plain(f"{probe.name}: {header.summary}" if header.summary else probe.name, "bold"), soft_wrap=True)
    rows = [("File", str(file.path)), ("Needs", describe_needs(header.needs)), ("Metric", header.metric or "")]
    rows.append(("Shows on", ", ".join(f"compute capability {known}" for known in header.shows_on)))
    rows += [("--set", f"{f'{key}={param.default}':<32} {param.help}") for key, param in header.params.items()]
    print_rows(out, [(label, plain(text)) for label, text in rows if text])
    if b"\0" not in file.data[:100]:
        out.print(plain("\n" + without_header(decode(file.data)).strip()), soft_wrap=True)


@app.command()
def new(
    name: Annotated[str, Argument(metavar="NAME", help="Letters, digits, '_' and '-'.")],
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Write a working probe to start from, in the first of `probe_dirs` or else here.

    \b
    Example:
      bisectbot probes new my_bug
    """
    import shlex

    from ..builds.recipes import known_project
    from ..config.settings import load_config
    from ..probe.templates import write_probe
    from ..reports.terminal import sentence
    from .output import console, print_json

    folders = load_config(config).probe_dirs
    path = write_probe(name, folders[0] if folders else Path(), for_vllm=known_project(Path.cwd(), "HEAD") == "vllm")
    if as_json:
        print_json({"name": path.stem, "path": str(path.absolute())})
    else:
        command = shlex.join(["bisectbot", "check", "HEAD", "--probe", path.stem if folders else str(path)])
        console().print(sentence(f"Wrote {path}. Edit its test, then try it: `{command}`"), soft_wrap=True)


def _as_json(probe: "Probe") -> dict[str, object]:
    declared = probe.declared.model_dump(include={"summary", "needs", "shows_on", "metric", "params"})
    return {"name": probe.name, "path": str(probe.files[0].path), **declared}
