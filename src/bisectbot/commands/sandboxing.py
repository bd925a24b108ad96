"""The sandbox for the unattended builds and probes of the bot and the watch."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..builds.prerequisites import install_command
from ..builds.sandbox_contents import furnished
from ..config.settings import Config
from ..errors import MachineFault
from ..executors.choosing import check_settings
from ..github.auth import key_file
from ..history.git import git_or_none
from ..reports.scrubbing import remember_secrets
from ..system.home import Home
from ..system.processes import why_no_sandbox
from ..system.sandbox import Sandbox

_ON_UBUNTU = (
    "On Ubuntu 24.04 and later, AppArmor must allow it: write `abi <abi/4.0>, profile bwrap /usr/bin/bwrap "
    "flags=(unconfined) { userns, }` into /etc/apparmor.d/bwrap, and run "
    "`sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
)
_IN_A_CONTAINER = (
    "In a container, start that with `--security-opt seccomp=unconfined --security-opt "
    "apparmor=unconfined --security-opt systempaths=unconfined`, and as a user other than root."
)
_ELSEWHERE = "Elsewhere, `sysctl user.max_user_namespaces` must be above 0."


def how_to_mend(problem: str) -> str:
    """`problem` is what `why_no_sandbox` gave."""
    if problem.endswith("isn't installed"):
        return install_command(["bwrap"])
    return f"Bubblewrap needs user namespaces. {_ON_UBUNTU} {_IN_A_CONTAINER} {_ELSEWHERE}"


def sandbox_for(config: Config, home: Home, checkout: Path | None = None) -> Sandbox:
    """`checkout` is the user's repository, by default the current one."""
    remember_secrets(config.env | config.build_env)
    check_settings(config)  # or a mistake in them would be posted as a commenter's
    if config.sandbox == "never":
        return Sandbox(withhold_secrets=True)
    if problem := why_no_sandbox():
        raise MachineFault(
            f"The bot and the watch run tested code only in a sandbox, and that doesn't work here: "
            f"{problem}\n{how_to_mend(problem)}\nWith `sandbox: never` in bisectbot.yaml they run "
            "without one, and tested code can then read all that this user can, the token included."
        )
    home.state.mkdir(parents=True, exist_ok=True)
    hidden = (home.state, *_our_own_secrets(checkout or Path.cwd()))
    return furnished(Sandbox(withhold_secrets=True, confine=True, hidden=hidden), config, home.cache)


def _our_own_secrets(checkout: Path) -> Iterator[Path]:
    """They may lie in a folder that is shown, such as one of probes."""
    if key := key_file():
        yield key.absolute()
    if git_folder := git_or_none(checkout, "rev-parse", "--path-format=absolute", "--git-common-dir"):
        yield Path(git_folder, "config")
    yield from (Path(name).absolute() for name in ("bot.env", ".env", "bisectbot.yaml"))
    if of_systemd := os.environ.get("CREDENTIALS_DIRECTORY"):
        yield Path(of_systemd)
