"""Searches over a real registry's images, with real Apptainer, as an ordinary user."""

import tempfile
from pathlib import Path

import pytest

from support.command import search
from support.images import PROBE, installed, project
from support.real_registry import TEMPLATE, base_layer, real_registry
from support.slurm_cluster import slurm_cluster

pytestmark = pytest.mark.slow


@pytest.fixture
def rig():
    with (
        tempfile.TemporaryDirectory(prefix="images-") as folder,
        real_registry(Path(folder)) as made,
    ):
        yield made


def test_a_culprit_and_its_hunk_are_found_with_a_third_of_the_images_missing(rig):
    repo, base = project(rig.folder / "repo", 11, 7), base_layer()
    for number in range(12):
        if number % 3 != 1:
            rig.push_files(repo[number], base, installed(repo, number))

    done = rig.bisectbot(*search(repo, "--image", TEMPLATE, *PROBE))
    assert done.status == 0, done.err
    assert done.json["culprit"] == repo[7] and "rests on a borrowed image" in done.json["summary"]

    explained = rig.bisectbot("explain", done.json["id"], "--json")
    (hunk,) = explained.json["hunks"]
    assert "+    return number * TWO + 1" in hunk["diff"] and "release" not in hunk["diff"]


def test_a_server_runs_in_the_image_and_sees_nothing_of_the_user(rig):
    repo = project(rig.folder / "repo", 1, None)
    rig.push_files(repo[0], base_layer(), installed(repo, 0))
    (rig.folder / "user" / "secret").write_text("made-up")
    rig.machine.variables["REGISTRY_PASS"] = "made-up"
    client = """if 1:
        import glob, os, shutil, urllib.request
        urllib.request.urlopen(os.environ["BISECTBOT_URL"].replace("127.0.0.1", "localhost"))
        assert os.getuid() == 65534
        assert not os.path.exists(os.environ["BISECTBOT_CHECKOUT"].partition("/home/")[0] + "/user/secret")
        for path in glob.glob("/proc/[0-9]*/environ"):
            assert not os.access(path, os.R_OK) or b"made" + b"-up" not in open(path, "rb").read()
        assert shutil.disk_usage("/dev/shm").free > 1e9, "too little shared memory"
    """
    serve = "python3 -m http.server --bind 127.0.0.1 $BISECTBOT_PORT"
    words = [
        "--repo",
        repo.path,
        "--image",
        TEMPLATE,
        "--serve",
        serve,
        "--",
        "python3",
        "-c",
        client,
    ]
    done = rig.bisectbot("check", "good", *words)
    assert " is good" in done.out, done.out + done.err


def test_under_slurm_an_image_is_pulled_without_gpus_and_run_with_them():
    with (
        tempfile.TemporaryDirectory(prefix="slurm-") as of_slurm,
        tempfile.TemporaryDirectory(prefix="images-") as of_images,
        slurm_cluster(Path(of_slurm)) as cluster,
        real_registry(Path(of_images), cluster.machine) as rig,
    ):
        repo = project(rig.folder / "repo", 1, None)
        rig.push_files(repo[0], base_layer(), installed(repo, 0))
        probe = "import calc, os; assert os.environ['CUDA_VISIBLE_DEVICES'].count(',') == 1"
        words = [
            "--repo",
            repo.path,
            "--image",
            TEMPLATE,
            "--slurm",
            "--gpus=2",
            "--",
            "python3",
            "-c",
            probe,
        ]
        done = rig.bisectbot("check", "bad", *words)

        assert " is good" in done.out, done.out + done.err
        assert [job["Name"].split("-")[1] for job in cluster.history()] == [
            "survey",
            "build",
            "run",
        ]
