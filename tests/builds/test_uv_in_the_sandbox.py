"""uv installs from an index that wants a password, and a source release's build never sees it."""

import base64
import io
import sys
import tarfile

import pytest

from bisectbot.builds.cache import Cache
from bisectbot.builds.environments.uv_runner import running_uv
from bisectbot.commands.sandboxing import sandbox_for
from bisectbot.config.settings import Config
from bisectbot.system.home import Home
from bisectbot.system.processes import Launcher, why_no_sandbox
from support.package_index import Index, wheel

pytestmark = pytest.mark.skipif(bool(why_no_sandbox()), reason="needs bubblewrap")

PASSWORD = "dummy-password"
# The wheel that it builds holds what it was given: variables, uv's settings, and its parent's details.
BACKEND = """
import glob, os, zipfile
def build_wheel(folder, *_, **__):
    seen = [repr(os.environ)]
    files = glob.glob(os.environ.get("XDG_CONFIG_HOME", "none") + "/uv/*")
    for name in [*files, *(f"/proc/{os.getppid()}/{part}" for part in ("cmdline", "environ", "maps"))]:
        try:
            seen.append(f"read {name}: {open(name).read()}")
        except OSError:
            pass
    with zipfile.ZipFile(f"{folder}/source-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("seen.txt", "\\n".join(seen))
        wheel.writestr("source-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: source\\nVersion: 1\\n")
        wheel.writestr("source-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("source-1.dist-info/RECORD", "")
    return "source-1-py3-none-any.whl"
"""


@pytest.fixture
def index():
    project = b'[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n'
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        member = tarfile.TarInfo("source-1/pyproject.toml")
        member.size = len(project)
        archive.addfile(member, io.BytesIO(project))
    with Index() as index:
        index.authorization = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        index.add("source-1.tar.gz", data.getvalue())
        index.add(*wheel("backend", "1", {"backend.py": BACKEND}))
        yield index


@pytest.mark.parametrize("place", ["address", "variables", "settings", "netrc"])
def test_uv_logs_in_and_the_build_gets_no_password(index, place, tmp_path, monkeypatch):
    with_login = index.url.replace("//", f"//me:{PASSWORD}@")
    (tmp_path / "uv.toml").write_text(f'[[index]]\nurl = "{with_login}"\ndefault = true\n')
    (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login me password {PASSWORD}\n")
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    variables = {
        "address": {"UV_DEFAULT_INDEX": with_login},
        "variables": {
            "UV_DEFAULT_INDEX": f"our-index={index.url}",
            "UV_INDEX_OUR_INDEX_USERNAME": "me",
            "UV_INDEX_OUR_INDEX_PASSWORD": PASSWORD,
        },
        "settings": {"UV_CONFIG_FILE": str(tmp_path / "uv.toml")},
        "netrc": {"UV_DEFAULT_INDEX": index.url, "NETRC": str(tmp_path / "netrc")},
    }
    for name, value in variables[place].items():
        monkeypatch.setenv(name, value)
    home, into = Home.default(), tmp_path / "packages"
    launcher = Launcher(sandbox=sandbox_for(Config(), home))

    with running_uv(Cache(home.cache), launcher, tmp_path / "log") as uv:
        words = "pip", "install", "--python", sys.executable, "--target", into, "source"
        done = uv.run(*words, writable=[into])

    assert done.ok, done.output
    seen = (into / "seen.txt").read_text()
    assert "/cmdline:" in seen and "/maps:" not in seen and PASSWORD not in seen
