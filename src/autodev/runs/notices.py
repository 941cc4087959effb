"""The notices for the user that arise before a run has a log."""

from autodev.core.events import Notice
from autodev.core.log import Log


class PendingNotices:
    """Passes each notice for the user on to the log, once. They wait here until there is a log."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._log: Log | None = None

    def add(self, text: str) -> None:
        if text not in self._texts:
            self._texts.append(text)
            if self._log:
                self._log.append(Notice(text))

    def deliver_to(self, log: Log) -> None:
        self._log = log
        for text in self._texts:
            log.append(Notice(text))
