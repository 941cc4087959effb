"""`autodev view`."""

import os
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread

from autodev.core.errors import UsageError
from autodev.store.store import Store
from autodev.ui.render.terminal import Line, emit, print_lines
from autodev.ui.web.routes import Routes
from autodev.ui.web.server import Viewer
from autodev.ui.web.tail import LogTail
from autodev.workspace.git.repository import find_repository


def view(run: str | None, directory: Path, everywhere: bool, port: int, opens: bool) -> None:
    """Until Ctrl-C. The address goes to standard output."""
    store = Store.from_environment()
    chosen = store.find(run) if run else None
    if everywhere:
        repository = None
    elif chosen:
        repository = Path(LogTail(chosen).record().started.repository)
    else:
        repository = find_repository(directory)
    try:
        viewer = Viewer(Routes(store, repository), port)
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another with --port, or leave that out."
        ) from None
    fragment = f"#{chosen.id}" if chosen else ""
    with viewer, suppress(KeyboardInterrupt):
        emit(viewer.url + fragment)
        print_lines(
            [Line("Anyone on this machine who has that address can read your runs. Ctrl-C stops.", "dim")], True
        )
        if opens and _has_desktop():
            # Some browsers do not return until they are closed.
            Thread(target=webbrowser.open, args=(viewer.single_use_url + fragment,), daemon=True).start()
        viewer.serve_forever()


def _has_desktop() -> bool:
    """Without one, Python would start a text browser on this terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
