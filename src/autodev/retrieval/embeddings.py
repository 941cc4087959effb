"""Turns text into vectors with the MiniLM model, on the CPU. Importing this module needs the `embed` extra."""

from contextlib import suppress

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]
from tokenizers import Tokenizer

_MODEL = "Xenova/all-MiniLM-L6-v2"
_MAX_TOKENS = 256
_MAX_CHARACTERS = 20 * _MAX_TOKENS  # saves tokenizing text that would be cut off anyway


class Embedder:
    """The embedding model. Texts with similar meanings get similar vectors."""

    def __init__(self) -> None:
        self._tokenizer = Tokenizer.from_file(_model_file("tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(_model_file("onnx/model.onnx"), providers=["CPUExecutionProvider"])

    def vector(self, text: str) -> bytes:
        """Return the text's vector, of length 1, as packed 32-bit floats."""
        ids = numpy.array([self._tokenizer.encode(text[:_MAX_CHARACTERS]).ids], dtype=numpy.int64)
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
        token_vectors = self._session.run(None, inputs)[0][0]
        mean = token_vectors.mean(axis=0)
        return bytes((mean / numpy.linalg.norm(mean)).astype(numpy.float32).tobytes())

    @staticmethod
    def similarity(first: bytes, second: bytes) -> float:
        """Return the cosine of the angle between two vectors."""
        return float(numpy.frombuffer(first, numpy.float32) @ numpy.frombuffer(second, numpy.float32))


def _model_file(name: str) -> str:
    """Return the local path of one of the model's files. Only the first call needs the network."""
    with suppress(LocalEntryNotFoundError):
        return str(hf_hub_download(_MODEL, name, local_files_only=True))
    disable_progress_bars()
    return str(hf_hub_download(_MODEL, name))
