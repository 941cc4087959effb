"""A Chat Completions server that costs next to nothing, so that only the agents are timed. It streams if asked to."""

import json
import socket
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

_BYTES_PER_TOKEN = 4
_REPLY_TOKENS = 10


class InstantModel(ThreadingHTTPServer):
    """`command` gives each step's shell command, or None for a plain reply."""

    daemon_threads = True

    def __init__(self, command: Callable[[int], str | None]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.command = command
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.times: list[float] = []
        self.sizes: list[int] = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, *arguments: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # an agent that is interrupted hangs up
            super().handle_error(*arguments)

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    """Answers each request at once, with the next command."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1
    server: InstantModel

    def do_POST(self) -> None:
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        request = self.rfile.read(int(self.headers["Content-Length"]))
        step = len(self.server.times)
        self.server.times.append(time.perf_counter())
        self.server.sizes.append(len(request))
        message: dict[str, object] = {"role": "assistant", "content": "Done."}
        if command := self.server.command(step):
            function = {"name": "bash", "arguments": json.dumps({"command": command})}
            message["tool_calls"] = [{"index": 0, "id": f"call_{step}", "type": "function", "function": function}]
        streams = b'"stream": true' in request
        choice = {"index": 0, "delta" if streams else "message": message}
        choice["finish_reason"] = "tool_calls" if command else "stop"
        prompt_tokens = len(request) // _BYTES_PER_TOKEN
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": _REPLY_TOKENS}
        usage["total_tokens"] = prompt_tokens + _REPLY_TOKENS
        reply = json.dumps({"id": str(step), "model": "mock", "created": 0, "choices": [choice], "usage": usage})
        body = (f"data: {reply}\n\ndata: [DONE]\n\n" if streams else reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
