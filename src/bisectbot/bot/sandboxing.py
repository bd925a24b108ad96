"""The sandbox for the unattended builds and probes of the bot and the watch."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..config.settings import Config
from ..errors import MachineFault
from ..github.auth import key_file
from ..history.git import git_or_none
from ..reports.scrubbing import remember_secrets
from ..system.home import Home
from ..system.processes import why_no_sandbox
from ..system.sandbox import Sandbox

_CREDENTIALS_IN_HOME = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".pypirc", ".git-credentials"),
    *(".config/gh", ".config/gcloud", ".config/git/credentials", ".cache/huggingface/token"),
    ".cache/huggingface/stored_tokens",
)
# Through these sockets a process could start another outside the sandbox.
_ESCAPE_SOCKETS = ("/run/docker.sock", "/run/dbus", "/run/systemd/private")


def sandbox_for(config: Config, home: Home, checkout: Path | None = None) -> Sandbox:
    """`checkout` is the user's repository, by default the current one: its git configuration may hold a token."""
    remember_secrets(config.env | config.build_env)
    problem = "it is switched off" if config.sandbox == "never" else why_no_sandbox()
    if problem and config.sandbox == "always":
        raise MachineFault(f"The configuration says `sandbox: always`, but bubblewrap doesn't work here: {problem}")
    if problem:
        return Sandbox(withhold_secrets=True)
    home.state.mkdir(parents=True, exist_ok=True)
    downloads = home.cache / "sandbox"  # stands in for the caches in the home folder, which is read-only
    models = [Path(os.environ[name]) for name in ("HF_HOME", "HF_HUB_CACHE") if os.environ.get(name)]
    return Sandbox(
        withhold_secrets=True,
        confine=True,
        hidden=(home.state, *_paths_to_hide(checkout or Path.cwd())),
        shared=(*dict.fromkeys((Path("/tmp"), Path(tempfile.gettempdir()))), downloads, *models),
        guarded=(home.cache,),
        variables=(("XDG_CACHE_HOME", str(downloads)), ("UV_PYTHON_INSTALL_DIR", str(downloads / "python"))),
    )


def _paths_to_hide(checkout: Path) -> Iterator[Path]:
    yield from (Path.home() / name for name in _CREDENTIALS_IN_HOME)
    yield from map(Path, (*_ESCAPE_SOCKETS, f"/run/user/{os.getuid()}/bus", f"/run/user/{os.getuid()}/systemd"))
    yield from filter(None, [key_file()])
    if git_folder := git_or_none(checkout, "rev-parse", "--path-format=absolute", "--git-common-dir"):
        yield Path(git_folder, "config")
    places = {
        "CREDENTIALS_DIRECTORY": ["."],  # systemd's
        "SSH_AUTH_SOCK": ["."],
        "HF_HOME": ["token", "stored_tokens"],
        "RUNNER_WORKSPACE": ["../../.credentials", "../../.credentials_rsaparams"],  # an Actions runner's own
    }
    for variable, names in places.items():
        yield from (Path(os.environ[variable], name) for name in names if os.environ.get(variable))
    if temporary := os.environ.get("RUNNER_TEMP"):  # where actions/checkout leaves its token
        yield from Path(temporary).glob("git-credentials-*")
