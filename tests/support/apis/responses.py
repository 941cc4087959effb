"""OpenAI's Responses. Where the real service silently drops reasoning after an edited history, this one refuses."""

import functools
from itertools import pairwise

from support.apis import chained, halves, need, need_image_url, need_name, text_of

_FIELDS = {"model", "stream", "store", "input", "tools", "reasoning", "prompt_cache_key"}


def _error(status, code, message, kind="invalid_request_error"):
    return status, {"error": {"message": message, "type": kind, "param": None, "code": code}}


ERRORS = {
    "rate_limit": _error(429, "rate_limit_exceeded", "Slow down.", "tokens"),
    "overloaded": _error(503, "server_is_overloaded", "Overloaded.", "server_error"),
    "bad_key": _error(401, "invalid_api_key", "Incorrect API key provided: KEY."),
    "no_credit": _error(429, "insufficient_quota", "You exceeded your quota.", "insufficient_quota"),
    "overflow": _error(400, "context_length_exceeded", "Your input exceeds the context window of this model."),
    "invalid": _error(400, None, "REASON"),
}


def error_frame(kind):
    """Errors come in three shapes."""
    error = ERRORS[kind][1]["error"]
    flat = {"code": error["code"], "message": error["message"]}
    if kind == "overloaded":
        return "response.failed", {"type": "response.failed", "response": {"status": "failed", "error": flat}}
    return "error", {"type": "error", **({"error": error} if kind == "overflow" else flat)}


def history(request):
    return [request.get("tools"), request.get("reasoning"), *request["input"]]


def said(request):
    return [
        (item.get("role", "tool"), text_of(item.get("content", item.get("output"))))
        for item in request["input"][1:]
        if item.get("type") not in ("reasoning", "function_call")
    ]


def check(request, headers, server):
    need(request.keys() <= _FIELDS, f"Unsupported parameter: {request.keys() - _FIELDS}")
    need(request.get("model") and request.get("store") is False, "model is required, and this mock stores nothing")
    need(request["input"][0].get("role") == "developer", "the system prompt comes first")
    need(request.get("reasoning", {}).get("effort", "low") in ("low", "medium", "high", "xhigh", "max"), "effort")
    for tool in request.get("tools", ()):
        need_name(tool["name"])
        need(tool["type"] == "function" and tool["strict"] is False, "a strict schema must require every property")

    digest = functools.reduce(chained, history(request)[:3], "")
    awaited = set()
    reasoned = set()
    for item, following in pairwise([*request["input"][1:], {}]):
        kind = item.get("type")
        turn = item.get("id", "").partition("_")[2].partition(".")[0]
        if kind == "reasoning":
            need(following.get("id", "").endswith(f"_{turn}.1"), "Item of type 'reasoning' lacks its following item")
            need(item.get("encrypted_content") == chained(digest, server.secret), "The encrypted content is invalid")
            reasoned.add(turn)
        elif turn:
            need(turn in reasoned, "Item was provided without its required 'reasoning' item")
            need(kind != "message" or item.get("phase"), "this mock wants the phase back")
        if kind == "function_call":
            need_name(item["name"])
            need(len(item["call_id"]) <= 64 and item["call_id"] not in awaited, "invalid call_id")
            awaited.add(item["call_id"])
        elif kind == "function_call_output":
            need(item["call_id"] in awaited, "No tool call found for function call output")
            awaited.remove(item["call_id"])
        for part in content if isinstance(content := item.get("content", item.get("output")), list) else ():
            if part["type"] == "input_image":
                need_image_url(part["image_url"])
        digest = chained(digest, item)
    need(not awaited, "No tool output found for function call")


def frames(turn, request, usage, server):
    number = server.new_id("").removeprefix("_")
    sealed = chained(functools.reduce(chained, history(request), ""), server.secret)
    items = [({"type": "reasoning", "summary": [], "encrypted_content": sealed}, None, "")]
    if turn.text or turn.ending == "refusal":
        part = (
            {"type": "refusal", "refusal": "No."}
            if turn.ending == "refusal"
            else {"type": "output_text", "text": turn.text}
        )
        phase = "commentary" if turn.calls else "final_answer"
        items.append(
            ({"type": "message", "role": "assistant", "phase": phase, "content": [part]}, "output_text", turn.text)
        )
    for name, arguments in turn.calls:
        call = {"type": "function_call", "call_id": server.new_id("call"), "name": name, "arguments": arguments}
        items.append((call, "function_call_arguments", arguments))

    events = [{"type": "response.created", "response": {"status": "in_progress", "output": []}}]
    for index, (item, streamed, text) in enumerate(items):
        item["id"] = f"item_{number}.{index}"
        unfinished = {name: "" if name in ("encrypted_content", "arguments") else value for name, value in item.items()}
        events.append({"type": "response.output_item.added", "output_index": index, "item": unfinished})
        events += ({"type": f"response.{streamed}.delta", "output_index": index, "delta": p} for p in halves(text) if p)
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    prompt, output, read, written = usage
    counts = {"input_tokens": prompt, "output_tokens": output}
    counts["input_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": written}
    reason = {"cut_off": "max_output_tokens", "refusal": None}.get(turn.ending, turn.ending)
    response = {
        "output": [item for item, _, _ in items],
        "usage": counts,
        "incomplete_details": reason and {"reason": reason},
    }
    ending = {"type": "response.incomplete" if reason else "response.completed", "response": response}
    return [(event["type"], event) for event in events], [(ending["type"], ending)]
