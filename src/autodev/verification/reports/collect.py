"""The reports that one command left, as they come out of the sandbox: paths and contents, packed."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from autodev.core.text import replace_surrogates, truncate_middle
from autodev.sandbox.output import Output, without_controls
from autodev.verification.reports.parsers import READERS
from autodev.verification.reports.report import FAILING, Row, TestResult, Unfinished

REPORT_BYTES = 128 * 2**20
_HEADING = "Traceback (most recent call last):\n"
_MESSAGE_LENGTH = 4000
_REPORT_NAME = re.compile(r"junit|xunit|report|result|/TEST-[^/]*$", re.IGNORECASE)


class Collected:
    def __init__(self, packed: Output, home: str, root: str, command: str) -> None:
        self.cases: dict[str, TestResult] | None = None  # None if no runner reported
        self.is_unfinished, self.fault, self.notes = False, "", ""
        self._root, self._seen = f"{root}/", Counter[str]()
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)
        try:
            parts = unpacker.decompress(packed.head, REPORT_BYTES).split(b"\0")
        except zlib.error:
            self.fault = "Its reports came out of the sandbox garbled. Check that gzip works there."
            return
        if packed.size and not unpacker.eof:
            self.fault = f"Its reports are over {REPORT_BYTES >> 20} MB, or {len(packed.head) >> 20} MB when packed."
            return
        for path, content in zip((part.decode(errors="replace") for part in parts[::2]), parts[1::2], strict=False):
            name, is_ours = path.removeprefix(self._root), path.startswith(home)
            if is_ours and path.endswith(".lines"):
                self.notes = content.decode(errors="replace")
            elif is_ours or b"<testsuite" in content[:2000]:
                self._read(path.rpartition(".")[2], content, "The runner's report" if is_ours else name)
            elif _REPORT_NAME.search(f"/{name}") or name.rpartition("/")[2] in command:
                self._read("xml", content, name, is_certain=False)

    def _read(self, suffix: str, content: bytes, name: str, is_certain: bool = True) -> None:
        try:
            rows = list(READERS[suffix](content))
            if not all(isinstance(test, str) and isinstance(message, str) for test, _, message in rows):
                raise ValueError("a name or a message is not text")
        except Unfinished:
            self.is_unfinished = True
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            self.fault = f"{name} cannot be read: {str(error)[:200]}"
        else:
            if rows or is_certain:
                self.cases = self.cases or {}
                self.cases.update(self._named(rows))

    def _named(self, rows: list[Row]) -> Iterator[tuple[str, TestResult]]:
        """Failures in a row under one name are of one test. Other tests that share a name are numbered."""
        for (name, status), alike in groupby(rows, itemgetter(0, 1)):
            name, messages = replace_surrogates(name.removeprefix(self._root)), [message for _, _, message in alike]
            cases = [TestResult(status)] * len(messages)
            if status in FAILING:
                said = "\n".join(filter(None, messages)).replace(_HEADING, "").replace(f'File "{self._root}', 'File "')
                said = truncate_middle(without_controls(said), _MESSAGE_LENGTH)
                cases = [TestResult(status, replace_surrogates(said), len(messages))]
            for case in cases:
                yield self._unique(name), case

    def _unique(self, name: str) -> str:
        """A test may really be called "a #2", and a second "a" must not replace its result."""
        numbered = name
        while self._seen[numbered]:
            self._seen[name] += 1
            numbered = f"{name} #{self._seen[name]}"
        self._seen[numbered] = 1
        return numbered
