"""`check`."""

from typing import Annotated, Any

from typer import Argument, Option

from ..model.request import Setup
from . import completion, options


@options.taking(Setup)
def check(
    revision: Annotated[str, Argument(metavar="REV", autocompletion=completion.revisions, help="The commit to test.")],
    repeat: Annotated[int, Option(metavar="N", help="Runs of the probe.")] = 1,
    as_json: options.Json = False,
    **named: Any,
) -> None:
    """Build one commit and run a probe on it. The exit status is 0 whatever the verdict.

    \b
    Example:
      bisectbot check v0.6.4 --probe fp8_zero --repeat 5
    """
    from ..commands.check import check_commit
    from ..reports import phrases
    from ..reports.terminal import plain, print_rows
    from .live import watching
    from .output import console, print_json

    setup = Setup(**named)
    with watching(setup.config) as context:
        found = check_commit(setup, revision, repeat, context)
    failure = next((run.detail for run in found.runs if run.verdict == "fail"), None)
    values = [run.value for run in found.runs if run.value is not None]
    if as_json:
        counts = {"runs": len(found.runs), "passes": found.count("pass"), "failures": found.count("fail")}
        facts = {
            "failure": failure,
            "values": values,
            "summary": found.summary,
            "machine": found.machine,
            "logs": found.logs,
            "repairs": [repair.model_dump() for repair in found.repairs],
        }
        print_json({"id": found.id, "commit": found.commit.sha, "verdict": found.verdict, **counts, **facts})
        return
    out = console()
    out.print(plain(found.summary, "bold"), soft_wrap=True)
    rows = {"Failure": failure, "Values": ", ".join(f"{value:.6g}" for value in values)}
    rows["Repairs"] = "; ".join(map(str, found.repairs))
    rows |= {"Machine": phrases.hardware(found.machine), "Logs": found.logs}
    print_rows(out, [(label, plain(text)) for label, text in rows.items() if text])
