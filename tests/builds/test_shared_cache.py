"""Build here, probe there: `bisectbot build` in one home, and a search in another."""

import asyncio
import os
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from bisectbot.builds import outputs
from bisectbot.builds.cache import Cache, Kind
from bisectbot.builds.shared_cache import SharedCache
from support import fake_gpus
from support.command import script, search
from support.fake_vllm import history, kernel, model, own_environment
from support.inside import in_process
from support.repositories import Repo

LARGE = os.urandom(1_100_000)


def configured(folder, **config):
    folder.mkdir(exist_ok=True)
    (folder / "bisectbot.yaml").write_text(yaml.safe_dump(config))
    return "--config", folder / "bisectbot.yaml"


def made(root, key="key", files=None):
    """A build in a machine's own cache."""

    def make(folder):
        for name, data in (files or {"lib/big.so": LARGE, "small.py": key.encode()}).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
        (folder / "link").symlink_to("small.py")
        return outputs.seal(folder, outputs.files_under(folder, ["."]))

    with Cache(root).use(Kind.BUILD, key, make) as entry:
        return entry


def fetched(location, folder, key="key", at_hand=()):
    """The files that another machine gets, and what it is told."""
    notices = []
    folder.mkdir()
    facts = SharedCache(str(location), notices.append).fetch(key, folder, lambda: at_hand)
    assert set(facts["files"] if facts else ()) == outputs.files_under(folder, ["."])
    return {name: (folder / name).read_bytes() for name in outputs.files_under(folder, ["."])}, notices


WHOLE = {"lib/big.so": LARGE, "small.py": b"key", "link": b"key"}


@pytest.mark.slow
def test_a_machine_with_a_gpu_and_no_compiler_searches_on_the_builds_of_one_with_no_gpu(lab, tmp_path, monkeypatch):
    repo = history(tmp_path / "vllm", 5, lambda n: {1: model(2), 2: kernel(2), 4: kernel(3)}.get(n, {}))
    lab.gpus.set()
    here = configured(tmp_path / "here", shared_cache="../team-cache", python=str(own_environment(tmp_path / "one")[0]))
    done = in_process("build", "good..bad", "--capability", "9.0", "--repo", repo.path, "--json", *here)
    assert (done.status, done.json["builds"]) == (0, 3), done.err
    assert [(one["commit"], one["shared"]) for one in done.json["commits"]] == [(repo[n], True) for n in (0, 2, 4)]

    compiles = len(lab.compiles)
    lab.gpus.set("9.0")
    monkeypatch.setenv("BISECTBOT_HOME", str(tmp_path / "another home"))
    monkeypatch.setenv("CUDA_HOME", str(fake_gpus.toolkit(tmp_path / "another toolkit", "12.6")))
    monkeypatch.setenv("CXX", str(script(lab.folder / "bin" / "g++", "exit 1")))
    repo.path = shutil.move(repo.path, tmp_path / "another clone")
    there = configured(
        tmp_path / "there", shared_cache="../team-cache", python=str(own_environment(tmp_path / "two")[0])
    )
    probe = lab.probe("assert vllm.architectures() == '9.0'\n1 / (vllm.native() - 3)")
    done = in_process(*search(repo, "--probe", probe, "--confidence", "0.9", *there))
    assert (done.json["culprit"], done.json["builds"], len(lab.compiles)) == (repo[4], 0, compiles), done.err


@pytest.fixture
def project(tmp_path):
    """Its second commit doesn't build. `build` runs the command in a home of the given name."""
    repo = Repo(tmp_path / "project")
    for text in ("echo one > out\n", "exit 1\n"):
        repo.commit({"make.sh": text})
    repo.save()

    def build(home, location, *words):
        config = configured(tmp_path, shared_cache=str(location), build={"command": "sh make.sh"})
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("BISECTBOT_HOME", str(tmp_path / home))
            return in_process("build", *(words or [repo[0]]), "--repo", repo.path, "--json", *config)

    repo.build = build
    return repo


def states(done):
    return done.status, [one["state"] for one in done.json["commits"]]


def test_a_failed_build_is_reported_and_the_others_are_shared(project, tmp_path):
    assert states(project.build("a", tmp_path / "shared", project[1], project[0])) == (1, ["failed", "built"])
    assert states(project.build("b", tmp_path / "shared")) == (0, ["downloaded"])
    assert states(project.build("b", tmp_path / "elsewhere")) == (0, ["cached"])
    assert states(project.build("c", tmp_path / "elsewhere")) == (0, ["downloaded"])


def test_a_damaged_build_is_made_again_and_replaced(project, tmp_path):
    project.build("a", tmp_path / "shared")
    (archive,) = (tmp_path / "shared" / "files").iterdir()
    archive.write_bytes(archive.read_bytes()[:-1] + b"x")
    done = project.build("b", tmp_path / "shared")
    assert states(done) == (0, ["built"]) and "is damaged" in done.err
    assert states(project.build("c", tmp_path / "shared")) == (0, ["downloaded"])


def test_a_change_of_compiler_between_two_shared_builds_is_not_blamed_on_a_commit(tmp_path, monkeypatch):
    repo = Repo(tmp_path / "project")
    for tag in ("good", "bad"):
        repo.commit({"notes": tag}, tag=tag)
    repo.save()
    config = configured(tmp_path, shared_cache="shared", build={"command": "cc --version > out"})
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    for revision, compiler in (("bad", "buggy"), ("good", "sound")):
        monkeypatch.setenv("BISECTBOT_HOME", str(tmp_path / f"home-{compiler}"))
        script(tmp_path / "bin" / "cc", f"echo {compiler}")
        assert in_process("build", revision, "--repo", repo.path, *config).status == 0
    done = in_process(*search(repo, "--confidence", "0.9", *config, "--", "grep", "sound", "out"))
    assert (done.status, done.json["culprit"]) == (1, None) and "different compilers" in done.out


@pytest.mark.parametrize("location", ["a file/shared", "no-such-scheme://bucket"])
def test_an_unreachable_cache_costs_only_a_compile(project, tmp_path, location):
    (tmp_path / "a file").touch()
    done = project.build("a", location)
    assert states(done) == (3, ["built"]) and "not in the shared cache" in done.err
    config = tmp_path / "bisectbot.yaml"
    done = in_process("check", project[0], "--repo", project.path, "--config", config, "--json", "--", "cat", "out")
    assert done.json["verdict"] == "good" and done.err.count("the shared cache") == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--capability", "90"], "such as 9.0"), (["--capability", "9.0"], "only for vLLM"), (["--builds", "x"], "auto")],
)
def test_mistakes(project, tmp_path, words, message):
    done = project.build("a", tmp_path / "shared", project[0], *words)
    assert done.status == 2 and message in done.err


@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
@pytest.mark.parametrize("part", ["name", "archive", "library"])
def test_no_damage_gets_through_and_the_next_writer_mends_it(tmp_path, part, damage):
    shared, entry = tmp_path / "shared", made(tmp_path / "a")
    SharedCache(str(shared), print).publish(entry)
    archive, library = sorted((shared / "files").iterdir(), key=lambda path: path.stat().st_size)
    path = {"name": shared / "builds" / "key", "archive": archive, "library": library}[part]
    data = path.read_bytes()
    path.write_bytes(data[:9] + bytes([data[9] ^ 1]) + data[10:] if damage == "flip" else data[: len(data) // 2])
    if damage == "remove":
        path.unlink()
    assert fetched(shared, tmp_path / "b")[0] == {}

    writer = SharedCache(str(shared), print)
    assert writer.fetch("key", tmp_path / "b", list) is None
    writer.publish(entry)
    assert fetched(shared, tmp_path / "c") == (WHOLE, [])


def test_a_build_under_anothers_name_is_refused(tmp_path):
    SharedCache(str(tmp_path / "shared"), print).publish(made(tmp_path / "a", "other"))
    (tmp_path / "shared/builds/other").rename(tmp_path / "shared/builds/key")
    assert fetched(tmp_path / "shared", tmp_path / "b")[0] == {}


def test_a_library_is_stored_and_downloaded_once(tmp_path):
    shared = SharedCache(str(tmp_path / "shared"), print)
    for key in ("key", "other"):
        shared.publish(made(tmp_path / "a", key))
    (library,) = [path for path in (tmp_path / "shared/files").iterdir() if path.stat().st_size == len(LARGE)]
    with Cache(tmp_path / "b").use(Kind.BUILD, "other", lambda folder: shared.fetch("other", folder, list)) as other:
        library.unlink()
        assert fetched(tmp_path / "shared", tmp_path / "c", at_hand=[other]) == (WHOLE, [])


def race(location, tmp_path):
    """Two machines compiled the same key, with different bytes. A reader gets one's build whole, or none."""
    builds = [{"lib/big.so": bytes([n]) + LARGE, "small.py": bytes([n])} for n in range(2)]
    entries = [made(tmp_path / f"writer {n}", files=files) for n, files in enumerate(builds)]
    start, notices = threading.Barrier(3), []

    def write(entry):
        shared = SharedCache(str(location), notices.append)
        shared.listed()  # both find it missing
        start.wait()
        shared.publish(entry)

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, entry) for entry in entries]
        start.wait()
        seen = [fetched(location, tmp_path / f"reader {n}") for n in range(5)]
        assert [writer.result() for writer in writers] == [None, None]
    whole = [(files | {"link": files["small.py"]}, []) for files in builds]
    assert all(one in [*whole, ({}, [])] for one in seen) and not notices
    assert fetched(location, tmp_path / "last reader") in whole


def test_two_writers_at_once(tmp_path):
    race(tmp_path / "shared", tmp_path)


@pytest.mark.slow
def test_an_s3_server(project, tmp_path, monkeypatch):
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    variables = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "EC2_METADATA_DISABLED": "true", "MAX_ATTEMPTS": "1"}
    variables |= {"ACCESS_KEY_ID": "made-up", "SECRET_ACCESS_KEY": "made-up", "DEFAULT_REGION": "us-east-1"}
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    server = moto.ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    try:
        s3fs.S3FileSystem(skip_instance_cache=True).mkdir("team")
        assert states(project.build("a", "s3://team/builds")) == (0, ["built"])
        assert states(project.build("b", "s3://team/builds")) == (0, ["downloaded"])
        race("s3://team/race", tmp_path)
    finally:
        server.stop()
    done = project.build("c", "s3://team/builds")
    assert states(done) == (3, ["built"]) and "Going on without the shared cache" in done.err


@pytest.fixture
def hang_ups():
    """For each connection to the SFTP server, a function that ends it."""
    return []


@pytest.fixture
def sftp_url(tmp_path, monkeypatch, hang_ups):
    """A real SFTP server on loopback, which serves only a folder of the test's. The user knows its key."""
    pytest.importorskip("paramiko")
    asyncssh = pytest.importorskip("asyncssh")

    class Login(asyncssh.SSHServer):
        def connection_made(self, connection):
            async def hang_up():
                connection.abort()
                await connection.wait_closed()

            hang_ups.append(lambda: asyncio.run_coroutine_threadsafe(hang_up(), loop).result())

        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            (tmp_path / "password was sent").touch()
            return password == "made-up"

    key = asyncssh.generate_private_key("ssh-ed25519")

    async def start():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Login,
            server_host_keys=[key],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(tmp_path / "served")),
        )

    (tmp_path / "served").mkdir()
    with asyncio.Runner() as runner:
        server, loop = runner.run(start()), runner.get_loop()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        monkeypatch.setenv("HOME", str(tmp_path))
        (tmp_path / ".ssh").mkdir()
        known = f"[127.0.0.1]:{server.get_port()} {key.export_public_key().decode()}"
        (tmp_path / ".ssh/known_hosts").write_text(f"@cert-authority *.invalid ssh-ed25519 AAAA\n\nbad x y\n{known}")
        yield f"sftp://team:made-up@127.0.0.1:{server.get_port()}/builds"
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()


@pytest.mark.slow
def test_an_sftp_server_serves_several_jobs_at_once(sftp_url, tmp_path):
    notices = []
    shared = SharedCache(sftp_url, notices.append)
    shared.publish(made(tmp_path / "a"))
    assert fetched(sftp_url, tmp_path / "b") == (WHOLE, [])

    folders = [tmp_path / f"job {number}" for number in range(4)]
    for folder in folders:
        folder.mkdir()
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda folder: shared.fetch("key", folder, list), folders))
    assert not notices


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before a write", "before a read", "during a read"])
def test_a_dropped_connection_is_made_again(sftp_url, hang_ups, tmp_path, when):
    notices, folder = [], tmp_path / "b"
    shared = SharedCache(sftp_url, notices.append)
    folder.mkdir()

    def hang_up_if(now):
        if when == now:
            hang_ups[0]()
        return []

    assert shared.listed() == set()
    hang_up_if("before a write")
    shared.publish(made(tmp_path / "a"))
    hang_up_if("before a read")
    assert shared.fetch("key", folder, lambda: hang_up_if("during a read"))
    assert {name: (folder / name).read_bytes() for name in outputs.files_under(folder, ["."])} == WHOLE
    assert not notices and len(hang_ups) == 2


@pytest.mark.slow
@pytest.mark.parametrize("how", ["unknown", "changed", "revoked", "chained"])
def test_an_sftp_server_whose_key_isnt_known_gets_no_password(sftp_url, tmp_path, how):
    known_hosts = tmp_path / ".ssh/known_hosts"
    line = known_hosts.read_text().splitlines()[-1]
    other = pytest.importorskip("asyncssh").generate_private_key("ssh-ed25519").export_public_key().decode()
    texts = {"changed": f"{line.split()[0]} {other}", "revoked": f"{line}\n@revoked {line}\n"}
    known_hosts.write_text(texts.get(how, ""))

    _, (notice,) = fetched(f"simplecache::{sftp_url}" if how == "chained" else sftp_url, tmp_path / "b")

    assert ("does not match" if how == "changed" else "known_hosts") in notice
    assert not (tmp_path / "password was sent").exists()


def test_a_notice_never_shows_the_password_in_the_address(tmp_path):
    _, (notice,) = fetched("no-such-scheme://team:made-up@host.invalid/builds", tmp_path / "b")
    assert "host.invalid" in notice and "made-up" not in notice


def test_programs_and_links_stay_what_they_are(tmp_path):
    entry = made(tmp_path / "a")
    (entry.path / "small.py").chmod(0o755)
    SharedCache(str(tmp_path / "shared"), print).publish(entry)
    assert fetched(tmp_path / "shared", tmp_path / "b") == (WHOLE, [])
    assert os.access(tmp_path / "b/small.py", os.X_OK) and (tmp_path / "b/link").is_symlink()


def test_a_build_that_leads_out_of_its_folder_is_refused(tmp_path):
    entry = made(tmp_path / "a")
    (entry.path / "out").symlink_to("../../elsewhere")
    SharedCache(str(tmp_path / "shared"), print).publish(entry)
    files, (notice,) = fetched(tmp_path / "shared", tmp_path / "b")
    assert files == {} and "outside the build" in notice
