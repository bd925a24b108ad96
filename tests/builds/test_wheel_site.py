"""vLLM's site of per-commit wheels, in each layout that its release scripts have made."""

import hashlib
import json
import threading
from urllib.parse import quote

import pytest

from bisectbot.builds.vllm import wheel_site
from bisectbot.errors import MachineFault
from support.package_index import FileServer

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
def download(tmp_path, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")

    def download(pages, missing=404):
        with FileServer(missing) as site:
            site.pages = {f"/{COMMIT}/{path}": body for path, body in pages.items()} | {f"/nightly/{OURS}": b"wrong"}
            url = wheel_site.download(site.url, COMMIT, "0.6.1", "12.9", tmp_path / "wheel", threading.Event())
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
