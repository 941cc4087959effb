"""Finds the GGUF file for a model's name, and downloads it from the Hugging Face hub if need be."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import platformdirs
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
from tqdm import tqdm

from autodev.core.errors import ModelError, UsageError
from autodev.core.text import join_limited
from autodev.models.local import smollm

OnProgress = Callable[[str], None]
_PREFERRED_QUANTIZATIONS = ("q4_k_m", "q8_0")
_SHARD = re.compile(r"-\d{5}-of-\d{5}\.gguf$")
_ACCEPTED_NAMES = "local: takes a GGUF file, or a hub repository as OWNER/NAME or OWNER/NAME:QUANTIZATION."


def find_weights(name: str, report: OnProgress) -> Path:
    """Return the GGUF file for `name`, which is a path or `OWNER/NAME[:QUANTIZATION]` on the hub."""
    path = Path(name).expanduser()
    if path.is_file():
        return path
    repository, _, quantization = name.partition(":")
    if path.is_dir() or repository.endswith(".gguf") or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", repository):
        raise UsageError(f"There is no file {path}. {_ACCEPTED_NAMES}")

    # A model that has been fetched once starts with no network.
    cached = platformdirs.user_cache_path("autodev") / "models" / (re.sub(r"[^\w.-]", "--", name) + ".gguf")
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        cached.unlink(missing_ok=True)  # a link whose target has gone
        _fetch(repository, quantization, cached, report)
    # Only one link is followed, because llama.cpp finds a model's other shards by this name.
    return cached.readlink() if cached.is_symlink() else cached


def _fetch(repository: str, quantization: str, target: Path, report: OnProgress) -> None:
    """Make `target` a link to the repository's GGUF file, or else convert its safetensors to `target`."""
    report(f"Looking up {repository}")
    try:
        files = [file.rfilename for file in hub.model_info(repository).siblings or ()]
    except (RepositoryNotFoundError, HFValidationError):
        raise UsageError(f"The hub has no model {repository}. Check the name; a private one needs HF_TOKEN.") from None
    except Exception as error:
        raise _download_error(repository, error) from None

    # An `mmproj` file is an image encoder, not a model.
    if models := sorted(file for file in files if file.endswith(".gguf") and "mmproj" not in file):
        paths = [_download(repository, shard, report) for shard in _choose_shards(repository, models, quantization)]
        target.symlink_to(paths[0])
    elif set(files) >= {*smollm.CONFIG_FILES, smollm.TENSORS_FILE}:
        paths = [_download(repository, file, report) for file in smollm.CONFIG_FILES]
        folder = paths[0].parent
        smollm.require_smollm(folder, repository)
        _download(repository, smollm.TENSORS_FILE, report)
        smollm.convert(folder, target, lambda done: report(f"Converting {repository} to GGUF: {done:.0%}"))
    else:
        raise UsageError(f"{repository} holds no GGUF file. Look for a repository whose name ends in -GGUF.")


def _choose_shards(repository: str, models: list[str], quantization: str) -> list[str]:
    """Return all the files of one model: the given quantization, or else a preferred one, or else the first."""
    candidates = [quantization.lower()] if quantization else [*_PREFERRED_QUANTIZATIONS, ""]
    for wanted in candidates:
        if first := next((model for model in models if wanted in model.lower()), None):
            return [model for model in models if _SHARD.sub("", model) == _SHARD.sub("", first)]
    raise UsageError(f"{repository} has no {quantization} file. It has: {join_limited(models, 30)}.")


def _download(repository: str, file: str, report: OnProgress) -> Path:
    """Download one file into the hub's cache, and return its path there."""

    class DownloadProgress(tqdm):  # type: ignore[type-arg]
        """A progress bar that draws nothing, and reports the progress of large files as text."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), mininterval=0.5)

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            if self.total and self.total > 1e6:
                report(f"Downloading {file} ({self.total / 1e6:,.0f} MB): {self.n / self.total:.0%}")

    try:
        return Path(hub.hf_hub_download(repository, file, tqdm_class=DownloadProgress))
    except Exception as error:
        raise _download_error(repository, error) from None


def _download_error(repository: str, error: Exception) -> ModelError:
    """Wrap any error of a download. The hub's client raises errors of several libraries, with no common base."""
    return ModelError(
        f"Could not download {repository}: {error}\nCheck the network and the free disk space, or pass a GGUF file."
    )
