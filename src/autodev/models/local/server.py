"""The child process that fetches a model and serves it on loopback.

It reports to its parent in JSON lines, and ends when the parent does.
"""

import json
import os
import sys
import threading
from pathlib import Path

import xllamacpp

from autodev.core.errors import AutoDevError, UsageError
from autodev.core.system import count_cores
from autodev.models.local.weights import find_weights

_MAX_THREADS = 8
# Speculative decoding: when this many tokens match earlier text, the tokens that followed them are tried as a guess.
_MATCHED_TOKENS = 5
_GUESSED_TOKENS = 11


def serve(name: str, context_tokens: int) -> None:
    """Serve the model until the parent ends. This returns only if the model cannot be loaded."""
    # Libraries print too, so their output goes to standard error, and only the reports reach the parent's pipe.
    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def report(**fields: object) -> None:
        print(json.dumps(fields), file=parent, flush=True)

    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        weights = find_weights(name, lambda text: report(progress=text))
    except (AutoDevError, OSError) as error:
        report(error=str(error), is_usage_error=isinstance(error, UsageError))
        return
    report(progress=f"Loading {weights.name}")
    params = _server_params(weights, context_tokens)
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:
        return  # llama.cpp has printed the cause, which the parent passes on
    report(address=server.listening_address)
    threading.Event().wait()


def _server_params(weights: Path, context_tokens: int) -> xllamacpp.CommonParams:
    params = xllamacpp.CommonParams()
    params.model.path = str(weights)
    params.n_ctx = context_tokens
    params.n_parallel = 1
    threads = min(count_cores(), _MAX_THREADS)
    params.cpuparams.n_threads = threads
    params.cpuparams_batch.n_threads = threads
    # A reply that rewrites a file mostly repeats it, and checking a guess from the prompt is quicker than writing.
    params.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    params.speculative.ngram_simple.size_n = _MATCHED_TOKENS
    params.speculative.ngram_simple.size_m = _GUESSED_TOKENS
    params.api_keys = [os.environ["AUTODEV_LOCAL_KEY"]]
    params.port = 0  # any free port
    return params


def _exit_with_parent() -> None:
    """Wait until standard input closes, as it does even if the parent is killed, and then exit."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
