"""What each step did to the files, for whoever follows a log."""

from autodev.core.events import Event, RunStarted, Snapshot
from autodev.runs.store import Store, StoredRun
from autodev.workspace.trees import Trees


class FileSteps:
    trees: Trees
    repository: str

    def __init__(self) -> None:
        self.span = ("", "")  # the last two snapshots

    def read(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self.trees, self.repository = Trees(StoredRun(Store().home, event.run_id).trees), event.repository
            self.span = (event.origin.tree, event.origin.tree)
        elif isinstance(event, Snapshot):
            self.span = (self.span[1], event.tree)

    @property
    def has_changed(self) -> bool:
        return self.span[0] != self.span[1]

    def patch(self) -> bytes:
        return self.trees.patch(*self.span)
