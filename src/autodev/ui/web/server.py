"""HTTP on loopback, for whoever holds the token. The page polls, so no request outlives its tab."""

import secrets
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl

from autodev.core.errors import UsageError, to_user_error
from autodev.ui.render.terminal import escape_controls
from autodev.ui.web.document import document, policy
from autodev.ui.web.encoding import as_json
from autodev.ui.web.routes import Routes

_LOOPBACK = "127.0.0.1"
_IDLE_SECONDS = 2  # a browser keeps the connections of a closed tab, and each holds a thread
_SENDING_SECONDS = 120
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Viewer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 32

    def __init__(self, routes: Routes, port: int = 0) -> None:
        super().__init__((_LOOPBACK, port), _Handler)
        self.routes, self.page, self.policy = routes, document(), f"{policy(served=True)}; frame-ancestors 'none'"
        self.token, self.ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        root = f"http://{_LOOPBACK}:{self.server_address[1]}/"
        self.url = f"{root}?token={self.token}"
        # For a browser's command line, which every user of the machine can read.
        self.single_use_url = f"{root}?ticket={self.ticket}"


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = _IDLE_SECONDS

    def handle(self) -> None:
        with suppress(ConnectionError):  # a tab was closed
            super().handle()

    def do_GET(self) -> None:
        path, _, query_text = self.path.partition("?")
        query, server = dict(parse_qsl(query_text)), self.server
        # A page elsewhere can point a name of its own at this machine. Any port will do, for a tunnel's sake.
        if self.headers.get("Host", "").partition(":")[0].lower() not in (_LOOPBACK, "localhost"):
            self._send(HTTPStatus.FORBIDDEN, f"The viewer answers only as {_LOOPBACK} or localhost.")
        elif _matches(query.get("ticket", ""), server.ticket):
            server.ticket = secrets.token_urlsafe(24)
            self._send(HTTPStatus.SEE_OTHER, "", Location=f"/?token={server.token}")
        elif not _matches(query.get("token", ""), server.token):
            self._send(
                HTTPStatus.FORBIDDEN, "The token is missing or old. Open the address that `autodev view` printed."
            )
        elif path == "/":
            self._send(HTTPStatus.OK, server.page, "text/html")
        else:
            self._answer(path, query)

    def _answer(self, path: str, query: dict[str, str]) -> None:
        try:
            body = as_json(self.server.routes.answer(path, query))
        except Exception as error:
            status = HTTPStatus.NOT_FOUND if isinstance(error, UsageError) else HTTPStatus.INTERNAL_SERVER_ERROR
            self._send(status, escape_controls(str(to_user_error(error))))
        else:
            self._send(HTTPStatus.OK, body, "application/json")

    def _send(self, status: HTTPStatus, text: str, kind: str = "text/plain", **more: str) -> None:
        body = text.encode()
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | own | more | {"Content-Security-Policy": self.server.policy}).items():
            self.send_header(name, value)
        self.end_headers()
        self.connection.settimeout(_SENDING_SECONDS)
        self.wfile.write(body)
        self.connection.settimeout(_IDLE_SECONDS)

    def log_message(self, format: str, *args: object) -> None:
        """Each line would hold the token."""


def _matches(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
