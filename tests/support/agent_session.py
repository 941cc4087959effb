"""Runs another agent's real program against a mock model, and prints what happened as JSON.

It is a script, because the mock must listen inside the sandbox that holds the program. The model breaks a test and
stops. It repairs the test only once it has been shown the failure.

Usage: agent_session.py claude|codex|gemini NODE_MODULES
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PROMPT = "Tidy up calc.py."
BREAK = "sed -i 's/a + b/a - b/' calc.py"
REPAIR = "sed -i 's/a - b/b + a/' calc.py"
FAILURE = "assert -1 == 5"
moves = []


def next_command(request):
    """Return the shell command that the model gives next, or None if it says that it is done."""
    history = json.dumps([request.get(key) for key in ("messages", "input", "contents")])
    if PROMPT not in history or not request.get("tools"):
        return None
    if "break" not in moves:
        moves.append("break")
        return BREAK
    if FAILURE in history and "repair" not in moves:
        moves.append("repair")
        return REPAIR
    moves.append("stop")
    return None


def anthropic_events(command):
    block = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "Done."}
    if command:
        block = {"type": "tool_use", "id": f"toolu_{len(moves)}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(moves)}", "type": "message", "role": "assistant", "model": "mock", "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if command else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai_events(command):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if command:
        arguments = json.dumps({"cmd": command})
        item = {"type": "function_call", "call_id": f"c{len(moves)}", "name": "exec_command", "arguments": arguments}
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]


def gemini_events(command):
    part = {"text": "Done."}
    if command:
        part = {"functionCall": {"name": "run_shell_command", "args": {"command": command}}}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


class MockModel(BaseHTTPRequestHandler):
    """Streams the model's next move, in the API that the path names."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        apis = {"/v1/messages": anthropic_events, "/responses": openai_events, ":streamGenerateContent": gemini_events}
        api = next((api for end, api in apis.items() if self.path.partition("?")[0].endswith(end)), None)
        if not api:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in api(next_command(request)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def write_in_home(name, text):
    path = Path.home() / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def claude(packages, url):
    os.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="dummy", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
    output = ["--output-format", "stream-json", "--verbose"]
    return [
        "node",
        f"{packages}/@anthropic-ai/claude-code/cli-wrapper.cjs",
        "-p",
        PROMPT,
        *output,
        "--allowedTools=Bash",
    ]


def codex(packages, url):
    os.environ["MOCK_KEY"] = "dummy"
    write_in_home(
        ".codex/config.toml",
        f"""
        model = "mock"
        model_provider = "mock"
        model_providers.mock = {{name = "mock", base_url = "{url}/v1", wire_api = "responses", env_key = "MOCK_KEY"}}
        projects.{json.dumps(os.getcwd())}.trust_level = "trusted"
        """,
    )
    # This flag is Codex's way to trust a hook where nobody can type /hooks. The test's own sandbox holds the commands.
    flags = ["--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access"]
    return ["node", f"{packages}/.bin/codex", "exec", *flags, PROMPT]


def gemini(packages, url):
    os.environ.update(GOOGLE_GEMINI_BASE_URL=url, GEMINI_API_KEY="dummy")
    settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": False}}
    write_in_home(".gemini/settings.json", json.dumps(settings))
    write_in_home(".gemini/trustedFolders.json", json.dumps({os.getcwd(): "TRUST_FOLDER"}))
    return ["node", f"{packages}/.bin/gemini", "--yolo", "--model", "mock", "--prompt", PROMPT]


if __name__ == "__main__":
    program, node_modules = sys.argv[1:]
    server = ThreadingHTTPServer(("127.0.0.1", 0), MockModel)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    subprocess.run(["autodev", "hook", "install", program], check=True, capture_output=True)
    prepare = {"claude": claude, "codex": codex, "gemini": gemini}[program]
    arguments = prepare(node_modules, f"http://127.0.0.1:{server.server_port}")
    done = subprocess.run(arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)
    print(json.dumps({"moves": moves, "exit_code": done.returncode, "output": done.stdout + done.stderr}))
