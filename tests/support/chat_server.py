"""A scripted Chat Completions server on loopback, which refuses what the real service refuses."""

import itertools
import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ids = itertools.count(1)


@dataclass
class Stream:
    """Deltas, sent as they are. `finish=None` ends the stream early."""

    deltas: list
    finish: str | None = "stop"


@dataclass
class Http:
    status: int
    body: str
    headers: dict = field(default_factory=dict)


def say(text):
    return Stream([{"role": "assistant", "content": text[:3]}, {"content": text[3:]}])


def calls(*pairs, finish="tool_calls"):
    deltas = []
    for index, (name, arguments) in enumerate(pairs):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        start = {"index": index, "id": f"call_{next(_ids)}", "type": "function", "function": {"name": name}}
        pieces = [{"index": index, "function": {"arguments": piece}} for piece in (text[:5], text[5:])]
        deltas += [{"tool_calls": [fragment]} for fragment in (start, *pieces)]
    return Stream(deltas, finish)


def bash(command, **more):
    return calls(("bash", {"command": command, **more}))


def editor(command, path, **more):
    return calls(("str_replace_editor", {"command": command, "path": str(path), **more}))


def fault_in(request):
    """Why the real service would answer 400, if it would."""
    if not request.get("model") or not request.get("messages") or request.get("tools") == []:
        return "model and messages are required, and tools cannot be empty"
    for tool in request.get("tools", ()):
        if (
            not re.fullmatch(r"[\w-]{1,64}", tool["function"]["name"])
            or tool["function"]["parameters"]["type"] != "object"
        ):
            return "invalid tool"
    awaited, seen = set(), set()
    for message in request["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in awaited:
                return "a tool message must answer a call"
            awaited.remove(message["tool_call_id"])
        elif awaited:
            return "every call needs a result"
        if not isinstance(message.get("content"), str) and not message.get("tool_calls"):
            return "content must be a string"
        for call in message.get("tool_calls", ()):
            if call["id"] in seen:
                return "call ids must be unique"
            try:
                json.loads(call["function"]["arguments"])
            except ValueError:
                return "arguments must be JSON"
            awaited.add(call["id"])
            seen.add(call["id"])
    return "the last message must be the user's or a tool's" if awaited or message["role"] == "assistant" else None


class ChatServer(ThreadingHTTPServer):
    """Plays `script`, whose items may be functions of no arguments. After its end, the model says "Done."."""

    daemon_threads = True

    def __init__(self, script=(), strict=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = iter(script)
        self.strict = strict
        self.requests, self.keys, self.times = [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, body):
        if self.strict:
            self.requests.append(request := json.loads(body))
            if fault := fault_in(request):
                return Http(400, json.dumps({"error": {"message": fault}}))
        item = next(self.script, say("Done."))
        return item() if callable(item) else item

    @property
    def results(self):
        """What the model has been told since its task."""
        return [message["content"] for message in self.requests[-1]["messages"][2:] if message["role"] != "assistant"]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.times.append(time.perf_counter())
        self.server.keys.append(self.headers["Authorization"])
        expected = (self.path, self.headers["Content-Type"]) == ("/v1/chat/completions", "application/json")
        answer = self.server.answer(body) if expected else Http(404, "Not found")
        if isinstance(answer, Stream):
            chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in answer.deltas]
            if answer.finish:
                chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": answer.finish}]})
                chunks.append({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}})
            frames = [*map(json.dumps, chunks), *(["[DONE]"] if answer.finish else [])]
            answer = Http(200, "".join(f"data: {frame}\n\n" for frame in frames), {"Content-Type": "text/event-stream"})
        payload = answer.body.encode()
        self.send_response(answer.status)
        for name, value in {"Content-Length": str(len(payload)), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
