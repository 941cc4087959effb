"""`autodev view`: an HTTP server on loopback, for whoever holds its token.

The page polls, so no request outlives its tab.
"""

import os
import secrets
import sys
import webbrowser
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from threading import Thread
from urllib.parse import parse_qsl

from autodev.core.errors import UsageError, to_user_error
from autodev.core.escaping import escape_controls
from autodev.store.store import Store
from autodev.ui.render.terminal import emit, print_line
from autodev.ui.web.page import as_json, content_security_policy, served_page
from autodev.ui.web.routes import Routes
from autodev.ui.web.tail import LogTail
from autodev.workspace.git.repository import find_project

_LOOPBACK = "127.0.0.1"
_IDLE_SECONDS = 2  # a browser keeps the connections of a closed tab, and each holds a thread
_SENDING_SECONDS = 120
_SECRET_BYTES = 24
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def view(name: str | None, directory: Path, everywhere: bool, port: int, open_browser: bool) -> None:
    """Print the viewer's address, and serve it until Ctrl-C. `name` is the run that it opens at."""
    store = Store.from_environment()
    run = store.find(name) if name else None
    if everywhere:
        repository = None
    elif run:
        repository = Path(LogTail(run).record().started.repository)
    else:
        repository = find_project(directory)
    try:
        viewer = Viewer(Routes(store, repository), port)
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another with --port, or leave that out."
        ) from None
    fragment = f"#{run.id}" if run else ""
    with viewer, suppress(KeyboardInterrupt):
        emit(viewer.url + fragment)
        print_line("Anyone on this machine who has that address can read your runs. Ctrl-C stops.", "dim", err=True)
        if open_browser and _has_desktop():
            # Some browsers do not return until they are closed.
            Thread(target=webbrowser.open, args=(viewer.single_use_url + fragment,), daemon=True).start()
        viewer.serve_forever()


class Viewer(ThreadingTCPServer):
    """Serves the page and its routes to requests that carry the token.

    Every user of the machine can read a browser's command line. So a browser is started with `single_use_url`, whose
    ticket is exchanged for the token once.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 32

    def __init__(self, routes: Routes, port: int = 0) -> None:
        super().__init__((_LOOPBACK, port), _ViewerHandler)
        self.routes = routes
        self.page = served_page()
        self.policy = f"{content_security_policy(served=True)}; frame-ancestors 'none'"
        self.token = secrets.token_urlsafe(_SECRET_BYTES)
        self.ticket = secrets.token_urlsafe(_SECRET_BYTES)
        root = f"http://{_LOOPBACK}:{self.server_address[1]}/"
        self.url = f"{root}?token={self.token}"
        self.single_use_url = f"{root}?ticket={self.ticket}"


class _ViewerHandler(BaseHTTPRequestHandler):
    """Answers the requests of one connection."""

    server: Viewer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = _IDLE_SECONDS

    def handle(self) -> None:
        with suppress(ConnectionError):  # a tab was closed
            super().handle()

    def do_GET(self) -> None:
        path, _, query_text = self.path.partition("?")
        query = dict(parse_qsl(query_text))
        # Another site can point its own name at this machine (DNS rebinding). Any port will do, so that tunnels work.
        host = self.headers.get("Host", "").partition(":")[0].lower()
        if host not in (_LOOPBACK, "localhost"):
            self._send(HTTPStatus.FORBIDDEN, f"The viewer answers only as {_LOOPBACK} or localhost.")
        elif _is_secret(query.get("ticket", ""), self.server.ticket):
            self.server.ticket = secrets.token_urlsafe(_SECRET_BYTES)
            self._send(HTTPStatus.SEE_OTHER, "", Location=f"/?token={self.server.token}")
        elif not _is_secret(query.get("token", ""), self.server.token):
            message = "The token is missing or old. Open the address that `autodev view` printed."
            self._send(HTTPStatus.FORBIDDEN, message)
        elif path == "/":
            self._send(HTTPStatus.OK, self.server.page, "text/html")
        else:
            self._answer_route(path, query)

    def _answer_route(self, path: str, query: dict[str, str]) -> None:
        try:
            body = as_json(self.server.routes.answer(path, query))
        except Exception as error:
            status = HTTPStatus.NOT_FOUND if isinstance(error, UsageError) else HTTPStatus.INTERNAL_SERVER_ERROR
            self._send(status, escape_controls(str(to_user_error(error))))
        else:
            self._send(HTTPStatus.OK, body, "application/json")

    def _send(self, status: HTTPStatus, text: str, content_type: str = "text/plain", **extra_headers: str) -> None:
        body = text.encode()
        headers = {
            **_SECURITY_HEADERS,
            "Content-Type": f"{content_type}; charset=utf-8",
            "Content-Length": str(len(body)),
            **extra_headers,
            "Content-Security-Policy": self.server.policy,
        }
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.connection.settimeout(_SENDING_SECONDS)
        self.wfile.write(body)
        self.connection.settimeout(_IDLE_SECONDS)

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, as each line would hold the token."""


def _is_secret(given: str, secret: str) -> bool:
    """Compare a string with a secret, in constant time."""
    return secrets.compare_digest(given.encode(), secret.encode())


def _has_desktop() -> bool:
    """Whether a graphical browser can start. Without one, Python would start a text browser on this terminal."""
    return sys.platform == "darwin" or any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
