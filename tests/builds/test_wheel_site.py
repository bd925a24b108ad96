"""vLLM's site of per-commit wheels, in each layout that its release scripts have made."""

import hashlib
import json
import platform
import threading
from urllib.parse import quote

import pytest

from bisectbot.builds.vllm import wheel_site
from bisectbot.errors import MachineFault
from bisectbot.history.repository import Repository
from support.package_index import FileServer
from support.repositories import Repo

COMMIT = "a" * 40
RIGHT = b"this commit's wheel"
SHA256 = hashlib.sha256(RIGHT).hexdigest()


def name(version, system="manylinux1_x86_64"):
    return f"vllm-{version}-cp38-abi3-{system}.whl"


OURS, ARM = name("0.12.1.dev5+gaaaaaaaaa"), name("0.12.1.dev5+gaaaaaaaaa", "manylinux2014_aarch64")
CU129, CU130, CPU = (name(f"0.12.1.dev5+gaaaaaaaaa.{variant}") for variant in ("cu129", "cu130", "cpu"))


def page(*links):
    return "<html><body>" + "".join(f'<a href="{link}">a wheel</a><br/>' for link in links)


def metadata(*names, up="../"):
    return json.dumps([{"package_name": "vllm", "filename": one, "path": up + quote(one)} for one in names])


LAYOUTS = {
    "named for the last release, up to 0.6.2": {name("0.6.1"): RIGHT},
    "one fixed name": {name("1.0.0.dev"): RIGHT, name("1.0.0.dev+cu118"): b"wrong"},
    "an index": {"vllm/": page(f"../{quote(OURS)}"), OURS: RIGHT},
    "an index with a hash, and no folder pages": {"vllm/index.html": page(f"../{OURS}#sha256={SHA256}"), OURS: RIGHT},
    "an index of two processors": {"vllm/": page(f"../{ARM}", f"../{OURS}"), ARM: b"wrong", OURS: RIGHT},
    "metadata": {"vllm/metadata.json": metadata(ARM, OURS), ARM: b"wrong", OURS: RIGHT},
    "metadata by variant": {
        "vllm/metadata.json": metadata(OURS),
        "cu129/vllm/metadata.json": metadata(CU129, up="../../"),
        OURS: b"wrong",
        CU129: RIGHT,
    },
    "damaged metadata": {"vllm/metadata.json": "<html>", "vllm/": page(f"../{OURS}"), OURS: RIGHT},
}
NOT_ITS_OWN = {
    "nothing": {},
    "other variants": {"vllm/metadata.json": metadata(CPU, CU130), CPU: b"wrong", CU130: b"wrong"},
    "a link to the nightly": {"vllm/": page(f"../../nightly/{OURS}")},
    "a redirect to the nightly": {name("1.0.0.dev"): (302, {"Location": f"/nightly/{OURS}"}, "")},
    "a link to a file here": {"vllm/": page(f"file:///{COMMIT}/{OURS}")},
}


@pytest.fixture
def download(tmp_path):
    if platform.machine() != "x86_64":
        pytest.skip("the wheels here are for x86_64")

    def download(pages, missing=404, main_cuda=None, cuda="12.9"):
        with FileServer(missing) as site:
            site.pages = {f"/{COMMIT}/{path}": body for path, body in pages.items()} | {f"/nightly/{OURS}": b"wrong"}
            commit = wheel_site.Commit(COMMIT, "0.6.1", main_cuda)
            url = wheel_site.download(site.url, commit, cuda, tmp_path / "wheel", threading.Event())
        assert "+" not in (url or "")  # the site would read it as a space
        return url and (tmp_path / "wheel").read_bytes()

    return download


@pytest.mark.parametrize("missing", [403, 404])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_commits_wheel_is_found(download, layout, missing):
    assert download(LAYOUTS[layout], missing) == RIGHT


@pytest.mark.parametrize("layout", NOT_ITS_OWN)
def test_no_other_wheel_is_taken(download, layout):
    assert download(NOT_ITS_OWN[layout]) is None


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("wheels", "torchs", "taken"),
    [
        ("13.2", "13.2", True),
        ("13.2", "13.0", False),
        ("13.2", "12.9", False),
        ("13.0", "13.2", True),
        ("12.9", "13.0", False),
        ("12.9", "12.8", True),  # as in vLLM 0.12
        ("12.8", "12.4", False),
    ],
)
def test_a_wheel_must_suit_torchs_cuda(download, wheels, torchs, taken, labelled):
    wheel = name(f"0.36.1.dev5+gaaaaaaaaa.cu{wheels.replace('.', '')}") if labelled else OURS
    pages = {"vllm/metadata.json": metadata(wheel), wheel: RIGHT}
    found = download(pages, main_cuda="11.8" if labelled else wheels, cuda=torchs)
    assert found == (RIGHT if taken else None)


def test_a_commit_says_which_cuda_its_unlabelled_wheel_is_for(tmp_path):
    repo = Repo(tmp_path / "vllm")
    repo.commit({"setup.py": 'MAIN_CUDA_VERSION = "12.1"\n', "vllm/version.py": '__version__ = "0.6.1"\n'})
    repo.commit({"setup.py": "", "vllm/version.py": "", "vllm/envs.py": '    VLLM_MAIN_CUDA_VERSION: str = "13.2"\n'})
    copy = Repository(str(repo.save().path), tmp_path / "cache")
    copy.sync()
    assert wheel_site.describe(copy, repo[0]) == wheel_site.Commit(repo[0], "0.6.1", "12.1")
    assert wheel_site.describe(copy, repo[1]) == wheel_site.Commit(repo[1], None, "13.2")


@pytest.mark.parametrize("published", [f"sha256={SHA256}", f"md5={hashlib.md5(RIGHT).hexdigest()}"])
def test_a_hash_in_any_listing_is_checked(download, published):
    pages = {"vllm/metadata.json": metadata(OURS), "vllm/": page(f"../{OURS}#{published}")}
    assert download(pages | {OURS: RIGHT}) == RIGHT
    with pytest.raises(MachineFault, match="published hash"):
        download(pages | {OURS: b"tampered"})


FAILURES = [(503, {}, ""), (200, {"Content-Length": 1000}, "cut short")]


@pytest.mark.parametrize("reply", FAILURES)
def test_one_passing_error_is_tried_again(download, reply):
    assert download({name("1.0.0.dev"): [reply, RIGHT]}) == RIGHT


@pytest.mark.parametrize("reply", FAILURES)
def test_a_failing_site_is_not_a_missing_wheel(download, reply):
    with pytest.raises(wheel_site.Unreachable):
        download({name("1.0.0.dev"): reply})
