"""Give uv its settings and passwords in a sandbox, and keep them from the code that it starts.

uv runs a source release's build, and an environment's .pth files, with its own variables and files.
So the passwords go into a settings file that is a pipe: uv reads it as it starts, and it is gone.
And uv runs from a copy that can't be read, for which Linux lets no process look into its memory.
"""

import json
import netrc
import os
import re
import shutil
import tempfile
import threading
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from ...errors import Mistake
from ...system.needed_folders import named_in, with_installations
from ...system.processes import Launcher
from ...system.sandbox import LOGIN_IN_URL, SECRET_NAME
from ...text import digest
from ..cache import Cache, Facts, Kind
from ..sandbox_contents import downloads_in

_URL = re.compile(r"""https?://[^\s"',]+""")
_REPLACED = ("UV_CONFIG_FILE", "UV_NO_CONFIG", "UV_ENV_FILE", "UV_CREDENTIALS_DIR")


@dataclass(frozen=True)
class Start:
    launcher: Launcher
    command: list[str]
    variables: dict[str, str]
    writable: Sequence[Path] = ()


@contextmanager
def with_logins(start: Start, cache: Cache) -> Iterator[Start]:
    """The same start of uv, with what its launcher would withhold. It serves once."""
    own = {name: value for name, value in os.environ.items() if name.startswith("UV_")}
    if not start.launcher.sandbox.confine:
        yield replace(start, variables=own | start.variables)
        return
    settings = _users_settings()
    texts = [*own.values(), _toml(settings)]
    text = _settings_file(settings, _logins([*texts, *start.command], settings))

    variables = {
        name: LOGIN_IN_URL.sub("", value)
        for name, value in own.items()
        if not (name in _REPLACED or SECRET_NAME.search(name) or name.endswith("_USERNAME"))
    }
    pythons = downloads_in(cache.root) / "python"
    variables |= {"UV_PYTHON_INSTALL_DIR": str(pythons), **start.variables}
    # A folder of wheels is named in the settings, or after --find-links.
    local = with_installations(named_in([*texts, *filter(_is_address, start.command)]))
    local = [path for path in local if str(path) not in map(own.get, _REPLACED)]
    with (
        _unreadable_copy(Path(start.command[0]), cache) as program,
        _read_once(text) as folder,
    ):
        variables["XDG_CONFIG_HOME"] = str(folder)
        sandbox = start.launcher.sandbox.showing([program, folder, *local])
        yield Start(
            replace(start.launcher, sandbox=replace(sandbox, granted=tuple(variables))),
            [str(program), *(LOGIN_IN_URL.sub("", word) for word in start.command[1:])],
            variables,
            [*start.writable, pythons],
        )


def _settings_file(settings: Mapping[str, Any], logins: Sequence[str]) -> str:
    """Each password has a line of its own, since uv quotes a line that it can't make sense of."""
    proxies = {key: value for key, value in settings.items() if key.endswith("-proxy")}
    for scheme in ("http", "https"):
        proxy = os.environ.get(f"{scheme}_proxy") or os.environ.get(f"{scheme.upper()}_PROXY", "")
        if LOGIN_IN_URL.search(proxy):  # the sandbox withholds such a variable
            proxies[f"{scheme}-proxy"] = proxy
    lines = [f"{key} = {_toml(value)}" for key, value in proxies.items()]
    for key, value in settings.items():
        if key not in ("index", *proxies):
            lines.append(LOGIN_IN_URL.sub("", f"{key} = {_toml(value)}"))
    indexes = [LOGIN_IN_URL.sub("", _toml(index)) for index in settings.get("index", [])]
    # uv offers an index's login to its whole host, and asks an explicit index for no package.
    for number, url in enumerate(logins):
        indexes.append(_toml({"name": f"login-{number}", "url": url, "explicit": True}))
    if indexes:
        lines.append("index = [\n" + ",\n".join(indexes) + "\n]")
    return "\n".join(lines)


def _is_address(word: str) -> bool:
    return word.startswith("file://")


def _users_settings() -> dict[str, Any]:
    """As uv combines them: the user's before the system's, with their lists joined."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        return _read_toml(Path(named))
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        return {}
    user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "uv/uv.toml")
    folders = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    system = [file for folder in folders if (file := Path(folder, "uv/uv.toml")).is_file()]
    return dict(_combined(_read_toml(user), _read_toml(system[0]) if system else {}))


def _combined(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return second | {key: _combined(value, second.get(key)) for key, value in first.items()}
    return first + second if isinstance(first, list) and isinstance(second, list) else first


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise Mistake(f"uv's settings in {file} can't be read: {error}") from error


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _logins(texts: Sequence[str], settings: Mapping[str, Any]) -> list[str]:
    """Addresses with a login in them, from each place where uv would look for one."""
    urls = [url for text in texts for url in _URL.findall(text)]
    found = [url for url in urls if LOGIN_IN_URL.search(url)]

    named = {index["name"]: index["url"] for index in settings.get("index", []) if "name" in index}
    for variable in ("UV_INDEX", "UV_DEFAULT_INDEX"):
        named |= re.findall(r"([\w.-]+)=(https?://\S+)", os.environ.get(variable, ""))
    for name, url in named.items():
        prefix = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
        user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
        if user or password:
            found.append(_with_login(url, user, password))

    with suppress(OSError, netrc.NetrcParseError):
        hosts = netrc.netrc(os.environ.get("NETRC") or Path.home() / ".netrc")
        for url in urls:
            if entry := hosts.authenticators(urlsplit(url).hostname or ""):
                found.append(_with_login(url, entry[0], entry[2]))

    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    store = Path(os.environ.get("UV_CREDENTIALS_DIR") or data / "uv/credentials")  # `uv auth login`
    for entry in _read_toml(store / "credentials.toml").get("credential", []):
        found.append(_with_login(entry["service"], entry.get("username", ""), entry.get("password", "")))

    first_for_each: dict[str, str] = {}
    for url in found:
        first_for_each.setdefault(LOGIN_IN_URL.sub("", url), url)
    return list(first_for_each.values())


def _with_login(url: str, user: str, password: str) -> str:
    login = f"{quote(user, safe='')}:{quote(password, safe='')}"
    return LOGIN_IN_URL.sub("", url).replace("://", f"://{login}@", 1)


@contextmanager
def _unreadable_copy(program: Path, cache: Cache) -> Iterator[Path]:
    def make(folder: Path) -> Facts:
        shutil.copyfile(program, folder / "uv")
        (folder / "uv").chmod(0o111)
        return {"label": "uv, for the sandbox"}

    status = program.stat()
    key = "uv-" + digest(str(program), status.st_size, status.st_mtime_ns)
    with cache.use(Kind.TOOL, key, make) as entry:
        yield entry.path / "uv"


@contextmanager
def _read_once(text: str) -> Iterator[Path]:
    """A folder whose uv/uv.toml gives this text to its first reader, and to no other."""
    with tempfile.TemporaryDirectory(prefix="bisectbot-") as folder:
        pipe = Path(folder, "uv", "uv.toml")
        pipe.parent.mkdir()
        os.mkfifo(pipe, 0o600)

        def give() -> None:
            with suppress(BrokenPipeError), pipe.open("w", encoding="utf-8") as file:  # waits for uv
                pipe.unlink()
                file.write(text)

        giver = threading.Thread(target=give, daemon=True)
        giver.start()
        try:
            yield Path(folder)
        finally:
            with suppress(FileNotFoundError):  # it is still there if uv never started
                reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
                giver.join(timeout=5)
                os.close(reader)
