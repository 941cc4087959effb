"""Fuzz one parser with atheris. It goes on after a finding, and keeps the first input of each kind.

python -m fuzz TARGET [--seconds N]
"""

import argparse
import importlib
import os
import signal
import tempfile
import time
import traceback
import zlib
from pathlib import Path
from typing import NoReturn

import atheris

from fuzz import TARGETS

# Coverage cannot see into a regular expression, so some inputs are also blown up, to show work that is not linear.
_PUMPED_ONE_IN = 200
_PUMPED_BYTES = 100_000
_CPU_SECONDS = 2


class TooSlow(BaseException):
    """Not an `Exception`, which a parser might catch."""


def _too_slow(*_: object) -> NoReturn:
    raise TooSlow


def variants(data: bytes) -> list[bytes]:
    choice, is_plain = divmod(zlib.crc32(data), _PUMPED_ONE_IN)
    if is_plain or not data:
        return [data]
    start = choice % len(data)
    piece = data[start : start + 1 + (choice >> 12) % (2, 24)[choice >> 20 & 1]]
    return [data, data[:start] + piece * (_PUMPED_BYTES // len(piece)) + data[start:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time")
    options = parser.parse_args()
    with atheris.instrument_imports(include=["autodev"]):
        target = importlib.import_module(f"fuzz.{options.target}")
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{options.target}-"))
    corpus = folder / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(target.SEEDS):
        (corpus / str(number)).write_bytes(seed)
    (folder / "words").write_text("".join('"\\x' + word.hex(" ").replace(" ", "\\x") + '"\n' for word in target.WORDS))
    kinds = set[str]()
    tried = 0
    deadline = time.process_time() + options.seconds

    def attempt(data: bytes) -> None:
        nonlocal tried
        for variant in variants(data):
            tried += 1
            try:
                signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
                target.check(variant)
            except (Exception, TooSlow) as error:
                frames = traceback.extract_tb(error.__traceback__)[1:]
                place = [frame for frame in frames if Path(frame.filename).match("fuzz/[!_]*") or "autodev" in frame[0]]
                if (kind := f"{type(error).__name__}-{Path(place[-1].filename).stem}-{place[-1].lineno}") not in kinds:
                    kinds.add(kind)
                    (folder / kind).write_bytes(variant)
                    print(f"Found {folder / kind}: {str(error)[:200]}", flush=True)
        if time.process_time() > deadline:
            print(f"{options.target}: {tried:,} inputs, {len(kinds)} findings", flush=True)
            os._exit(bool(kinds))  # libFuzzer would take an exception for a crash

    signal.signal(signal.SIGPROF, _too_slow)
    flags = [f"-dict={folder}/words", f"-artifact_prefix={folder}/", "-max_len=4096", "-verbosity=0"]
    atheris.Setup(["fuzz", *flags, str(corpus)], attempt)
    atheris.Fuzz()


main()
