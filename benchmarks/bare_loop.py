"""The floor: an agent in the standard library alone, with no sandbox, log or snapshots. Takes the model's URL."""

import http.client
import json
import subprocess
import sys
from urllib.parse import urlsplit

TOOL = {"name": "bash", "parameters": {"type": "object", "properties": {"command": {"type": "string"}}}}
connection = http.client.HTTPConnection(urlsplit(sys.argv[1]).netloc)
shell = subprocess.Popen(["bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
# Each message is encoded once, so all that grows with the history is the cost of sending it.
request = {"model": "mock", "tools": [{"type": "function", "function": TOOL}]}
request["messages"] = [{"role": "user", "content": "Work"}]
open_body = bytearray(json.dumps(request).encode().removesuffix(b"]}"))
while True:
    connection.request("POST", "/v1/chat/completions", open_body + b"]}")
    reply = json.load(connection.getresponse())["choices"][0]["message"]
    if "tool_calls" not in reply:
        break
    open_body += b", " + json.dumps(reply).encode()
    for call in reply["tool_calls"]:
        shell.stdin.write(f"{json.loads(call['function']['arguments'])['command']}\necho END\n")
        output = "".join(iter(shell.stdout.readline, "END\n"))
        open_body += b", " + json.dumps({"role": "tool", "tool_call_id": call["id"], "content": output}).encode()
