"""The login that the user has stored for a registry, with Docker, Podman or Apptainer."""

import base64
import json
from collections.abc import Mapping
from pathlib import Path

from ..errors import Mistake
from ..system.processes import Launcher
from ..system.sandbox import Sandbox


def login_files(shell: Mapping[str, str]) -> list[Path]:
    home = Path(shell.get("HOME") or Path.home())
    files = [Path(shell[name]) for name in ("REGISTRY_AUTH_FILE", "APPTAINER_AUTH_FILE") if shell.get(name)]
    if shell.get("XDG_RUNTIME_DIR"):
        files.append(Path(shell["XDG_RUNTIME_DIR"], "containers/auth.json"))
    return [
        *files,
        Path(shell.get("XDG_CONFIG_HOME") or home / ".config", "containers/auth.json"),
        Path(shell.get("APPTAINER_CONFIGDIR") or home / ".apptainer", "docker-config.json"),
        Path(shell.get("DOCKER_CONFIG") or home / ".docker", "config.json"),
    ]


def login_for(registry: str, shell: Mapping[str, str]) -> tuple[str, str] | None:
    if shell.get("APPTAINER_DOCKER_USERNAME"):
        return shell["APPTAINER_DOCKER_USERNAME"], shell.get("APPTAINER_DOCKER_PASSWORD", "")
    for path in login_files(shell):
        try:
            login = _login_in(json.loads(path.read_bytes()), registry, shell)
        except OSError:
            continue
        except (ValueError, KeyError, AttributeError, TypeError) as error:
            raise Mistake(f"The registry logins in {path} can't be read. Log in again.") from error
        if login:
            return login
    return None


def _login_in(stored: dict[str, dict[str, object]], registry: str, shell: Mapping[str, str]) -> tuple[str, str] | None:
    helper = stored.get("credHelpers", {}).get(registry) or stored.get("credsStore")
    if helper:
        launcher = Launcher(sandbox=Sandbox(shell=shell))
        done = launcher.capture([f"docker-credential-{helper}", "get"], feed=registry)
        if done.status == 0:
            answer = json.loads(done.stdout)
            return answer["Username"], answer["Secret"]
    for address, entry in stored.get("auths", {}).items():
        host = address.rpartition("://")[2].partition("/")[0]
        if host == registry and isinstance(entry, dict) and entry.get("auth"):
            user, _, password = base64.b64decode(entry["auth"]).decode().partition(":")
            return user, password
    return None
