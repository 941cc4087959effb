"""The floor: an agent in the standard library alone, with no sandbox, log or snapshots. Takes the model's URL."""

import http.client
import json
import subprocess
import sys
from urllib.parse import urlsplit

TOOL = {"name": "bash", "parameters": {"type": "object", "properties": {"command": {"type": "string"}}}}
connection = http.client.HTTPConnection(urlsplit(sys.argv[1]).netloc)
shell = subprocess.Popen(["bash"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
messages = [{"role": "user", "content": "Work"}]
while True:
    request = {"model": "mock", "messages": messages, "tools": [{"type": "function", "function": TOOL}]}
    connection.request("POST", "/v1/chat/completions", json.dumps(request).encode())
    messages.append(reply := json.load(connection.getresponse())["choices"][0]["message"])
    if "tool_calls" not in reply:
        break
    for call in reply["tool_calls"]:
        shell.stdin.write(f"{json.loads(call['function']['arguments'])['command']}\necho END\n")
        output = "".join(iter(shell.stdout.readline, "END\n"))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
