"""Embedded llama.cpp. The hub is a mock on loopback, except where the real small model is downloaded."""

import json
import subprocess
from importlib.util import find_spec

import platformdirs
import pytest

from support.machine import eventually, processes_named, require
from support.project import BUGGY, command

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def local_extra():
    require(find_spec("xllamacpp"), "the local extra")


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("missing.gguf", {}, "There is no file missing.gguf"),
        ("acme/absent", {}, "The hub has no model acme/absent"),
        ("acme/model", {"README.md": b"x"}, "holds no GGUF file"),
        ("acme/model:Q2_K", {"m-Q8_0.gguf": b"x"}, "It has: m-Q8_0.gguf"),
        (
            "acme/model",
            dict.fromkeys(("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"), b"{}"),
            "only for SmolLM2",
        ),
    ],
)
def test_a_model_that_cannot_be_used_is_refused_before_its_weights_download(project, hub, name, files, message):
    server = hub(files)
    done = project.cli("run", "Work", "--model", f"local:{name}")
    assert done.returncode == 2
    assert message in done.err
    assert all(file.endswith(".json") for file in server.downloads)


def test_all_shards_of_one_quantization_download_with_progress_and_a_bad_file_is_explained(project, hub):
    shards = ["m-Q4_K_M-00001-of-00002.gguf", "m-Q4_K_M-00002-of-00002.gguf"]
    server = hub(dict.fromkeys(["m-F16.gguf", "a-mmproj-Q4_K_M.gguf", *shards], b"x" * 2_000_000))
    done = project.cli("run", "Work", "--model", "local:acme/model")
    assert server.downloads == shards
    assert f"Downloading {shards[0]} (2 MB): 100%" in done.err
    assert done.returncode == 5
    assert "llama.cpp could not load acme/model" in done.err


@pytest.mark.slow
def test_a_real_model_runs_from_safetensors_a_file_and_a_hub_repository(project, hub):
    def steps(name):
        done = project.cli("run", "Fix add.", "--model", f"local:{name}", "--max-steps", "1", "--json")
        result = json.loads(done.out)
        assert result["stop_reason"] in ("finished", "step_limit")
        assert result["usage"]["output_tokens"] > 0
        return result["steps"]

    project.commit(BUGGY)
    assert steps(TINY) == 1
    weights = platformdirs.user_cache_path("autodev") / "models" / f"{TINY.replace('/', '--')}.gguf"
    assert steps(weights) == 1
    server = hub({"m-Q8_0.gguf": weights.read_bytes()})
    assert steps("acme/model") == 1
    server.files = {}
    assert steps("acme/model") == 1


@pytest.mark.slow
def test_llama_cpp_ends_when_autodev_is_killed(project):
    arguments = command("run", "Fix add.", "--model", f"local:{TINY}", "--events")
    with subprocess.Popen(arguments, cwd=project.commit(BUGGY).path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as listing:
            (server,) = set(map(int, listing.read().split())) & set(processes_named("models.local.server"))
        process.kill()
    assert eventually(lambda: server not in processes_named("models.local.server"))
