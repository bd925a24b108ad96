"""The `bisectbot` program: its commands, and how each way of stopping becomes an exit status."""

import atexit
import errno
import functools
import gc
import io
import itertools
import json
import os
import signal
import sys
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from ..errors import BisectbotError, Cancelled, MachineFault, Mistake
from ..text import printable
from . import (
    bot,
    build,
    cache,
    check,
    ci,
    compare,
    demo,
    doctor,
    env,
    explain,
    probes,
    report,
    run,
    shrink,
    status,
    steer,
    triage,
    watch,
)

if TYPE_CHECKING:
    from ..executors.choosing import OpenExecutor

app = typer.Typer(
    rich_markup_mode=None, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)
app.command("run", help=run.RUN_HELP)(run.run_or_plan)
app.command("plan", help=run.PLAN_HELP)(run.run_or_plan)
app.command()(ci.ci)
app.command()(check.check)
app.command()(compare.compare)
app.command()(shrink.shrink)
app.command()(build.build)
app.command()(env.env)
app.command()(triage.triage)
app.command()(watch.watch)
app.command()(explain.explain)
app.command()(status.status)
app.command()(steer.mark)
app.command()(steer.logs)
app.command()(steer.shell)
app.command()(report.report)
app.command()(doctor.doctor)
app.command()(demo.demo)
app.add_typer(bot.app, name="bot")
app.add_typer(probes.app, name="probes")
app.add_typer(cache.app, name="cache")


@app.callback(invoke_without_command=True)
def bisectbot(
    ctx: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Find the commit that broke vLLM, or any git project, with few builds and no wrong names.

    \b
    Examples:
      bisectbot demo
      bisectbot run --good v0.6.1 --bad v0.6.4 --probe fp8_zero
    """
    if version:
        from importlib.metadata import version as version_of

        print(f"bisectbot {version_of('bisectbot')}")
        raise typer.Exit
    if ctx.invoked_subcommand is None:
        print(ctx.get_help())


@functools.cache
def command_line() -> Any:
    """Typer would read every command's signature again at each call."""
    return typer.main.get_command(app)


def main(open_executor: "OpenExecutor | None" = None) -> NoReturn:
    """The watch uses `open_executor`, if one is given."""
    if sys.getfilesystemencoding() == "ascii":  # no path, argument or variable could hold any other letter
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # By default a fifth of a short command goes on looking for garbage among the imported modules.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, signal.default_int_handler)
    try:
        exit_status = command_line()(prog_name="bisectbot", standalone_mode=False, obj=open_executor)
    except (KeyboardInterrupt, typer.Abort, Cancelled):
        exit_status = Cancelled.exit_status
    except BisectbotError as error:
        _stop(str(error), error.exit_status)
    except OSError as error:
        _stop(_system_message(error), MachineFault.exit_status)
    except Exception as error:
        if hasattr(error, "format_message"):  # Typer's usage errors, whose classes moved between its releases
            _stop(_usage_message(error), Mistake.exit_status)
        # Python's own status for a crash, 1, would read as "no culprit".
        sys.excepthook(type(error), error, error.__traceback__)
        _stop(f"bisectbot itself failed: {error!r}. Please report this.", MachineFault.exit_status)
    if exit_status == Cancelled.exit_status:
        how = ", without --fresh" if "--fresh" in sys.argv else ""
        _stop(f"Interrupted. The same command resumes{how}.", exit_status)
    sys.exit(exit_status or 0)


def _system_message(error: OSError) -> str:
    from ..system.faults import MAKE_ROOM

    said = f"{error.strerror or error}" + (f": {error.filename}" if error.filename else "")
    return f"The disk is full ({said}). {MAKE_ROOM}" if error.errno in (errno.ENOSPC, errno.EDQUOT) else said


def _usage_message(error: Any) -> str:
    message: str = error.format_message()
    # Typer names the flag, but not always the value.
    flags = getattr(getattr(error, "param", None), "opts", ())
    words = [part for word in sys.argv for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for flag, value in itertools.pairwise(words):
        if flag in flags and value not in message:
            message = f"{message.rstrip('.')}: '{value}'."
    return message + (f"\nSee `{error.ctx.command_path} --help`." if getattr(error, "ctx", None) else "")


def _stop(message: str, exit_status: int) -> NoReturn:

    print(f"bisectbot: {printable(message)}", file=sys.stderr)
    if "--json" in sys.argv[: sys.argv.index("--") if "--" in sys.argv else None]:
        print(json.dumps({"schema": 1, "error": message, "exit_status": exit_status}))
    sys.exit(exit_status)
