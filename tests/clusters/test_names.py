"""Images' names, in templates, logs and pasted commands."""

import pytest

from bisectbot.errors import Mistake
from bisectbot.images.templates import is_loopback, reference_for, template_in
from bisectbot.serving.command import read_server_command

SHA = "0123456789" * 4


def test_a_template_takes_a_whole_hash_or_its_start():
    assert reference_for("docker://host.invalid:5000/a/b:{commit}-cpu", SHA).tag == f"{SHA}-cpu"
    assert str(reference_for(" localhost/a:g{commit:.7}\n", SHA)) == "localhost/a:g0123456"


def test_only_this_machine_is_spoken_to_without_tls():
    hosts = [
        "localhost:5000",
        "127.0.0.1",
        "[::1]:80",
        "127.0.0.1.invalid",
        "localhost.invalid",
        "10.0.0.1",
    ]
    assert list(filter(is_loopback, hosts)) == hosts[:3]


def test_a_jobs_image_is_found_in_its_log():
    log = f"$ git checkout -f {SHA}\nfrom host.invalid/ci-cache:{SHA}\n--- Pulling 'host.invalid/q/ci:{SHA}-cpu'.\n"
    assert template_in(log, SHA) == "host.invalid/q/ci:{commit}-cpu"
    assert template_in(log, "f" * 40) is None


@pytest.mark.parametrize(
    ("pasted", "image", "server"),
    [
        (
            "sudo docker run --rm -it --gpus all -v ~/a:/b -p8000:8000 --ipc=host -e HF_TOKEN=made-up \\\n"
            "  --env VLLM_USE_V1=0 vllm/vllm-openai:v0.6.4 -tp 2 --model a/b",
            "host.invalid/q/vllm-ci-postmerge-repo:{commit}",
            "VLLM_USE_V1=0 vllm serve a/b -tp 2",
        ),
        (
            "podman run --entrypoint vllm localhost:5000/a/b:1 serve m",
            "localhost:5000/a/b:{commit}",
            "vllm serve m",
        ),
        (
            "docker run team/own python3 -m server",
            "REGISTRY/team/own:{commit}",
            "python3 -m server",
        ),
        ("docker compose up", "host.invalid/q/vllm-ci-postmerge-repo:{commit}", "vllm serve MODEL"),
    ],
)
def test_docker_run_gets_the_line_to_use(tmp_path, pasted, image, server):
    (tmp_path / ".buildkite").mkdir()
    (tmp_path / ".buildkite/ci_config.yaml").write_text("name: ci\nregistries: host.invalid/q\n")
    with pytest.raises(Mistake) as refused:
        read_server_command(pasted, tmp_path, {})
    assert f"--image '{image}' --serve '{server}'" in str(refused.value)
