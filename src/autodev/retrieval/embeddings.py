"""MiniLM on the CPU, for the `embed` extra."""

from contextlib import suppress

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]
from tokenizers import Tokenizer

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_MOST_TOKENS = 256


class Embedder:
    def __init__(self) -> None:
        self._tokenizer = Tokenizer.from_file(_fetch("tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(_fetch("onnx/model.onnx"), providers=["CPUExecutionProvider"])

    def vector(self, text: str) -> bytes:
        ids = numpy.array([self._tokenizer.encode(text[: 20 * _MOST_TOKENS]).ids], dtype=numpy.int64)
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return bytes((mean / numpy.linalg.norm(mean)).astype(numpy.float32).tobytes())

    @staticmethod
    def likeness(first: bytes, second: bytes) -> float:
        return float(numpy.frombuffer(first, numpy.float32) @ numpy.frombuffer(second, numpy.float32))


def _fetch(name: str) -> str:
    """After the first time, with no network."""
    with suppress(LocalEntryNotFoundError):
        return str(hf_hub_download(_REPOSITORY, name, local_files_only=True))
    disable_progress_bars()
    return str(hf_hub_download(_REPOSITORY, name))
