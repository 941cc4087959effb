"""A Hugging Face hub on loopback, with one repository."""

import hashlib
import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_COMMIT = "a" * 40


class _Hub(BaseHTTPRequestHandler):
    """Answers with the repository's description, its list of files, or one file."""

    def do_HEAD(self):
        files = self.server.files
        repository = self.server.repository
        name = self.path.partition("/resolve/")[2].partition("/")[2]
        if self.path.startswith(f"/api/{repository}") and "/tree/" in self.path:
            entries = [{"type": "file", "path": file, "size": len(files[file]), "oid": _COMMIT} for file in files]
            body = json.dumps(entries).encode()
        elif self.path.startswith(f"/api/{repository}"):
            siblings = [{"rfilename": file} for file in files]
            body = json.dumps({"id": repository.partition("/")[2], "sha": _COMMIT, "siblings": siblings}).encode()
        else:
            body = files.get(name)
        if body is None:
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
        else:
            self.send_response(200)
            self.send_header("X-Repo-Commit", _COMMIT)
        self.send_header("ETag", hashlib.sha256(name.encode()).hexdigest())
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        if self.command == "GET" and body:
            if name:
                self.server.downloads.append(name)
            self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


@contextmanager
def mock_hub(tmp_path, monkeypatch):
    """Yields a function that serves `files` as a repository, and points the hub's client at the server."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hub) as server:
        server.downloads = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def serve(files, repository="models/acme/model"):
            server.files = files
            server.repository = repository
            for name in [name for name in os.environ if name.startswith("HF_")]:
                monkeypatch.delenv(name)
            monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
            monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
            return server

        yield serve
        server.shutdown()
