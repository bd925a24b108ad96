"""The user's files are only ever read, and every file that a command names is part of the question."""

import os
import random
import sys
import tempfile
from pathlib import Path

import pytest

from bisectbot.errors import Mistake
from bisectbot.probe.catalog import find_probe
from bisectbot.probe.probe import from_command
from bisectbot.serving.command import read_server_command
from bisectbot.system.shell import every_command
from bisectbot.userfiles.named import find_named
from bisectbot.userfiles.placing import place_files, place_named
from support.inside import in_process
from support.repositories import line

LARGE = "w" * 1_000_001
OWN = {"data/a.txt": "a", "data/deep/b.bin": "b", "model/config.json": "{}", "model/w.safetensors": LARGE}
OWN |= {"body.json": "{}", "big.gguf": LARGE, "tool.py": "a = 1", "build/mine.so": "hours of compiling"}
HARMS = ["rm -rf {}", "rm -rf {}/", "rm -rf {}/*", "cat {0}; echo x > {0}", "echo x > {}/config.json", "chmod -R 0 {}"]
HARMS += ["sed -i s/./x/ {}", "truncate -s 0 {}", "mv {} gone", "find {}/ -type f -exec truncate -s 1 '{{}}' +"]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(*folders):
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


def placed(workload, checkout):
    checkout.mkdir()
    place_files(workload.files, checkout, checkout.parent / "scratch")
    place_named([workload.named], checkout, checkout.parent / "copies")
    return {str(path.relative_to(checkout)) for path in checkout.rglob("*") if path.is_file()}


@pytest.mark.parametrize("seed", range(4))
def test_destructive_probes_and_servers_change_nothing(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    clone = write(line(tmp_path / "clone", 1, lambda _: {".gitignore": "build/\n", "kept": "k"}).path, OWN)
    other = write(tmp_path / "other", OWN)
    (tmp_path / "config.yaml").write_text(f"python: {sys.executable}")
    monkeypatch.chdir(clone if seed % 2 else other)
    names = [*OWN, "data", "model", "build", "kept"]

    def harm():
        ways = ["", "./", f"{clone}/", "../clone/", "../other/"]
        return "; ".join(rng.choice(HARMS).format(rng.choice(ways) + rng.choice(names)) for _ in range(25))

    before = contents(clone, other)
    serve = f"{harm()}; {sys.executable} -m http.server -b 127.0.0.1 $BISECTBOT_PORT"
    words = ["--serve", serve, "--", "sh", "-c", f"{harm()}; true"] if seed < 2 else ["--", "sed", "-i", "d", *OWN]
    done = in_process("check", "bad", "--repo", clone, "--config", tmp_path / "config.yaml", "--json", *words)

    assert done.status == 0 and (seed >= 2 or done.json["verdict"] == "good"), done.err
    assert contents(clone, other) == before


def test_a_large_file_is_copied_once_and_again_only_after_harm(tmp_path):
    server = read_server_command("vllm serve ./model", None, {}, write(tmp_path / "user", OWN))
    assert (
        placed(server, tmp_path / "1") == placed(server, tmp_path / "2") == {"model/config.json", "model/w.safetensors"}
    )
    assert (tmp_path / "1/model/w.safetensors").samefile(tmp_path / "2/model/w.safetensors")

    (tmp_path / "2/model/w.safetensors").write_text(LARGE.upper())
    placed(server, tmp_path / "3")
    assert (
        (tmp_path / "3/model/w.safetensors").read_text() == (tmp_path / "user/model/w.safetensors").read_text() == LARGE
    )


def test_a_file_that_changes_before_it_is_copied_is_refused(tmp_path):
    probe = from_command(["cat", "big.gguf"], None, write(tmp_path / "user", OWN))
    (tmp_path / "user/big.gguf").write_text("other")
    with pytest.raises(Mistake, match="has changed"):
        placed(probe, tmp_path / "checkout")


def test_what_the_users_build_made_stays_behind(tmp_path):
    clone = line(tmp_path / "clone", 1, lambda _: {".gitignore": "made/\nmodel/\n*.json\ngen.py\n"}).path
    write(clone, OWN | {"made/a.py": "", "gen.py": "", "out/c.json": "", "app": "\x7fELF", "x.so": ""})
    text = "cat made/a.py made gen.py out/c.json ./app x.so build/mine.so build model body.json"
    brought = {"body.json", "model/config.json", "model/w.safetensors"}

    assert placed(from_command(["sh", "-c", text], clone, clone), tmp_path / "checkout") == brought
    assert (tmp_path / "checkout/body.json").stat().st_mtime < 1e9  # so `make` would build it again
    assert from_command(["python", "gen.py"], clone, clone).words == ("python", "gen.py")


@pytest.mark.parametrize(
    ("words", "edited"),
    [
        (["curl", "-d", "@body.json"], "body.json"),
        (["curl", "-d@body.json"], "body.json"),
        (["curl", "-F", "file=@data/deep/b.bin;type=audio/wav"], "data/deep/b.bin"),
        (["bench", "--dataset=data/a.txt"], "data/a.txt"),
        (["bench", "--data", "data"], "data/deep/b.bin"),
        (["bench", "--config", '{"model": "./model"}'], "model/w.safetensors"),
        (["bench", "{folder}/model"], "model/w.safetensors"),
        (["bench", "{folder}/body.json"], "body.json"),
        (["sh", "-c", "F=big.gguf; cd . && run < $F"], "big.gguf"),
        (["sh", "-c", "cat data/*.txt | python tool.py"], "data/a.txt"),
        (["bash", "send.sh"], "body.json"),
    ],
)
def test_an_edit_makes_another_question(tmp_path, words, edited):
    folder = write(tmp_path / "user", OWN | {"send.sh": "curl -d @body.json > out.txt"})
    words = [word.replace("{folder}", str(folder)) for word in words]
    first = from_command(words, None, folder).digest
    write(folder, {"out.txt": "from a run by hand"})
    assert from_command(words, None, folder).digest == first

    (folder / edited).write_text((folder / edited).read_text()[1:] + "!")
    os.utime(folder / edited, (1, 1))
    assert from_command(words, None, folder).digest != first


def test_a_plain_setting_names_no_file(tmp_path):
    server = read_server_command("VLLM_USE_X=data vllm serve a/b --dtype data", None, {}, write(tmp_path / "user", OWN))
    assert placed(server, tmp_path / "checkout") == set()


def test_nothing_is_written_through_a_commits_link(tmp_path):
    probe = from_command(["cat", "data/a.txt", "data/deep"], None, write(tmp_path / "user", OWN))
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout/data").symlink_to(write(tmp_path / "outside", {"x": ""}))
    place_files(probe.files, tmp_path / "checkout", tmp_path / "scratch")
    place_named([probe.named], tmp_path / "checkout", tmp_path / "copies")
    assert [path.name for path in (tmp_path / "outside").iterdir()] == ["x"]


@pytest.mark.parametrize(("text", "uses"), [("# like pytest\ntrue # no pytest", False), ("echo '#'; pytest -x", True)])
def test_pytest_in_a_comment_is_not_run(tmp_path, text, uses):
    assert find_probe("p.sh", [], None, write(tmp_path, {"p.sh": text})).uses_pytest == uses


def test_our_own_home_is_no_part_of_a_named_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BISECTBOT_HOME", str(tmp_path / "data"))
    for name in ("prompts.txt", "state/store", "cache/entry"):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_text("x")

    probe = from_command(("ls", "data/"), None)

    assert [file.place for file in probe.named.large] == ["data/prompts.txt"]


def test_an_edit_of_a_file_in_shared_memory_is_noticed(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        request, fingerprints = Path(folder, "request.txt"), set()
        for text in ("one", "another"):
            request.write_text(text)
            fingerprints.add(find_named(every_command(f"cat {request}", {}), tmp_path, None, {})[1].fingerprint)
    assert len(fingerprints) == 2
