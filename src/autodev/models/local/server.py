"""Fetches a model and serves it on loopback. Reports to its parent in JSON lines, and ends when the parent does."""

import json
import os
import sys
import threading

import xllamacpp

from autodev.core.errors import AutoDevError, UsageError
from autodev.core.system import count_cores
from autodev.models.local.weights import find_weights

_MATCHED_TOKENS, _GUESSED_TOKENS = 5, 11


def serve(name: str, context_tokens: int) -> None:
    # Libraries print too, so the reports get the real standard output to themselves.
    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def tell(**report: object) -> None:
        print(json.dumps(report), file=parent, flush=True)

    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        weights = find_weights(name, lambda text: tell(progress=text))
    except (AutoDevError, OSError) as error:
        tell(error=str(error), usage=isinstance(error, UsageError))
        return
    tell(progress=f"Loading {weights.name}")
    params = xllamacpp.CommonParams()
    params.model.path = str(weights)
    params.n_ctx, params.n_parallel = context_tokens, 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(count_cores(), 8)
    # A reply that rewrites a file mostly repeats it, and checking a guess from the prompt is quicker than writing.
    params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    params.speculative.ngram_simple.size_n, params.speculative.ngram_simple.size_m = _MATCHED_TOKENS, _GUESSED_TOKENS
    params.api_keys = [os.environ["AUTODEV_LOCAL_KEY"]]
    params.port = 0
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:
        return  # llama.cpp has printed the cause, which the parent passes on
    tell(address=server.listening_address)
    threading.Event().wait()


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
