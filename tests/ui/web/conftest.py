"""A browser, a viewer, and a run whose log a test writes by hand."""

from contextlib import ExitStack
from threading import Thread

import pytest

from autodev.core import events
from autodev.core.messages import Reply, Usage
from autodev.core.results import Evidence, StopReason, Verdict, VerdictResult
from autodev.core.settings import AgentSettings, Settings
from autodev.store.log_file import log_writer
from autodev.store.store import Store
from autodev.ui.web.routes import Routes
from autodev.ui.web.server import Viewer
from support.browser import Tab, chromium


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser):
    tab = Tab(browser)
    yield tab
    tab.close()
    assert not tab.errors


@pytest.fixture
def viewer():
    with Viewer(Routes(Store.from_environment(), None)) as viewer:
        Thread(target=viewer.serve_forever, args=(0.01,), daemon=True).start()
        yield viewer
        viewer.shutdown()


class WrittenRun:
    """A live run with no files, whose log the test writes."""

    def __init__(self, stack, objective, repository="/shop", **started):
        self.directory = Store.from_environment().new_run()
        self.id = self.directory.id
        self.steps = 0
        self._lock = stack.enter_context(ExitStack())
        self._lock.enter_context(self.directory.locked())
        self.write = stack.enter_context(log_writer(self.directory.log))
        self.settings = Settings("chat:mock", agents=(AgentSettings(name="developer"),))
        origin = events.Origin("a", "", "")
        self.write(events.RunStarted(self.id, objective, str(repository), "", origin, self.settings, **started))
        self.write(events.Snapshot(0, "a"))

    def begin(self, command, **reply):
        """Log a new step that starts a shell command."""
        self.steps += 1
        self.write(events.ModelReplied(self.steps, "developer", Reply("", usage=Usage(100, 10), **reply), "", 1, None))
        self.write(events.CommandStarted(self.steps, "developer", None, "bash", {"command": command}))
        return self

    def end(self, output, images=(), failed=False):
        """Log the result of the running command."""
        self.write(events.CommandFinished(self.steps, "developer", None, output, failed, images))

    def work(self, steps):
        """Log some steps that only print."""
        for _ in range(steps):
            self.begin("make").end(f"output of step {self.steps}")
        return self

    def finish(self, verdict=Verdict.PASSING, reason=StopReason.FINISHED, **evidence):
        self.write(events.RunFinished(reason, VerdictResult(verdict, "The checks ran.", Evidence(**evidence))))
        self.kill()
        return self

    def append(self, text):
        with self.directory.log.open("a") as log:
            log.write(text)

    def kill(self):
        """Drop the run's lock, as the death of its process would."""
        self._lock.close()


@pytest.fixture
def written_run():
    with ExitStack() as stack:
        yield lambda objective="Do the work.", **started: WrittenRun(stack, objective, **started)
