import json
import os
import shutil
import sys
from fnmatch import fnmatch
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisectbot import probekit
from bisectbot.probekit import server_models, tiny
from bisectbot.probekit.verdicts import ProbeExit


@pytest.fixture(autouse=True)
def _one_search(tmp_path):
    with mock.patch.dict(os.environ, BISECTBOT_PROBE_STATE=str(tmp_path / "state")):
        yield


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = SimpleNamespace(main="first", weights=["model.safetensors"], index=None, error=None, downloads=0)

    def snapshot_download(repository, revision, allow_patterns):
        if hub.error:
            raise hub.error
        hub.downloads += 1
        folder = tmp_path / "snapshots" / (revision or hub.main)
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("config.json", *hub.weights):
            if any(fnmatch(name, pattern) for pattern in allow_patterns):  # as the library matches them
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).touch()
        if hub.index:
            (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": dict(enumerate(hub.index))}))
        return str(folder)

    def list_repo_files(repository, revision):
        if hub.hidden_error:
            raise hub.hidden_error
        return ["config.json", *hub.weights]

    hub.hidden_error = None  # one that snapshot_download swallows, as it does for a cached hash
    library = SimpleNamespace(snapshot_download=snapshot_download, list_repo_files=list_repo_files)
    monkeypatch.setitem(sys.modules, "huggingface_hub", library)
    return hub


def kind_of_refusal(name):
    with pytest.raises(ProbeExit) as raised:
        probekit.model(name)
    return raised.value.kind


def test_a_model_is_fetched_once_and_keeps_its_revision(hub):
    first = probekit.model("owner/name").path
    hub.main, hub.downloads = "second", 0
    assert (probekit.model("owner/name").path, hub.downloads, os.environ["HF_HUB_OFFLINE"]) == (first, 0, "1")
    shutil.rmtree(first)
    assert probekit.model("owner/name").path.name == "first"


def test_a_revision_and_older_weights_can_be_had(hub):
    hub.weights = ["pytorch_model.bin"]
    folder = probekit.model("owner/name@v1").path
    assert folder.name == "v1" and (folder / "pytorch_model.bin").exists()


@pytest.mark.parametrize(
    ("wanted", "others", "indexed"),
    [
        (["model-1-of-2.safetensors", "model-2-of-2.safetensors"], ["consolidated.safetensors"], True),
        (["part-1.safetensors", "part-2.safetensors"], ["consolidated.safetensors"], True),
        (["model.safetensors"], ["original/consolidated.safetensors", "pytorch_model.bin"], False),
        (["consolidated.safetensors"], [], False),
        (["adapter_model.bin"], ["training_args.bin"], False),
    ],
)
def test_weights_that_the_hub_has_twice_are_fetched_once(hub, wanted, others, indexed):
    hub.weights, hub.index = wanted + others, wanted if indexed else None
    folder = probekit.model("owner/name").path
    assert sorted(path.name for path in folder.rglob("*") if path.suffix != ".json") == wanted


@pytest.mark.parametrize("weights", [["model.safetensors"], []], ids=["dummy weights", "only a tokenizer"])
def test_weights_that_a_server_does_not_load_are_neither_fetched_nor_missed(hub, tmp_path, weights):
    hub.weights = weights
    server_models.pin(tmp_path / "view", {"owner/name": "dummy"})
    assert [path.name for path in (tmp_path / "snapshots" / "first").iterdir()] == ["config.json"]


def test_a_server_gets_the_format_that_it_asks_for_and_the_models_heads(hub, tmp_path):
    wanted = ["2_Dense/model.safetensors", "consolidated.safetensors", "sparse_linear.pt"]
    hub.weights = [*wanted, "model.safetensors", "optimizer.pt"]
    server_models.pin(tmp_path / "view", {"owner/name": "mistral"})
    assert [name for name in hub.weights if (tmp_path / "snapshots" / "first" / name).exists()] == wanted


def test_a_failed_download_is_the_machines_fault_and_a_wrong_name_the_users(hub):
    hub.error = ConnectionError("no route")
    assert kind_of_refusal("owner/name") == "fault"
    hub.error = type("RepositoryNotFoundError", (OSError,), {})()
    assert kind_of_refusal("owner/name") == "mistake"
    assert kind_of_refusal("./no/such/folder") == "mistake"


@pytest.mark.parametrize(
    ("error", "kind", "reason"),
    [
        (None, "fault", "couldn't download owner/name: it has no safetensors or PyTorch weights"),
        (OSError("404 Not Found"), "fault", "couldn't download owner/name: 404 Not Found"),
        (
            type("RevisionNotFoundError", (OSError,), {})(),
            "mistake",
            "Hugging Face has no model owner/name at first that you may read",
        ),
    ],
)
def test_a_revision_that_the_hub_refuses_is_not_said_to_lack_weights(hub, error, kind, reason):
    hub.weights, hub.hidden_error = [], error
    with pytest.raises(ProbeExit) as raised:
        probekit.model("owner/name")
    assert (raised.value.kind, raised.value.reason) == (kind, reason)


def test_a_half_written_tiny_model_is_never_used(monkeypatch):
    def fill_the_disk(folder, gptq):
        (folder / "half").touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(tiny, "write", fill_the_disk)
    assert kind_of_refusal("") == "fault"
    monkeypatch.setattr(tiny, "write", lambda folder, gptq: (folder / "whole").touch())
    assert [path.name for path in probekit.model().path.iterdir()] == ["whole"]


@given(st.lists(st.integers(0, 50), max_size=5), st.integers(0, 60), st.integers(0, 9))
def test_prompts_have_their_lengths_and_prefix_at_every_commit(lengths, shared, seed):
    prompts = probekit.prompts(lengths, shared=shared, seed=seed)
    assert prompts == probekit.prompts(lengths, shared=shared, seed=seed)
    assert list(map(len, prompts)) == lengths
    longest = max(prompts, key=len, default=[])
    assert all(prompt[:shared] == longest[: min(shared, len(prompt))] for prompt in prompts)
    assert all(0 < token < tiny.VOCABULARY for prompt in prompts for token in prompt)


def test_the_tiny_tokenizer_has_the_decoder_that_older_transformers_call():
    pytest.importorskip("torch")
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer.from_file(str(probekit.model().path / "tokenizer.json"))
    assert tokenizer.decoder.decode(tokenizer.encode("t5 t2047").tokens) == "t5 t2047"


def test_the_quantized_model_unpacks_to_the_plain_one():
    torch, files = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    plain, packed = (files.load_file(probekit.model(marlin=on).path / "model.safetensors") for on in (False, True))
    layer = "model.layers.1.mlp.down_proj"
    levels = (packed[f"{layer}.qweight"][:, None] >> torch.arange(0, 32, 4)[:, None] & 15).flatten(0, 1)
    steps = packed[f"{layer}.scales"][packed[f"{layer}.g_idx"]].float()
    assert (((levels - 8) * steps - plain[f"{layer}.weight"].t()).abs() <= 0.55 * steps).all()
