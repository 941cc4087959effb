"""Serves SmolLM2 over Chat Completions, always taking the likeliest token, for many conversations at once.

On two cores, an evaluation through this takes a fraction of its time through `local:`. It needs an x86 with AVX-512,
torch, tokenizers<1, safetensors and huggingface_hub, and up to 24 GB for 16 conversations. It sends each reply whole,
so set AUTODEV_IDLE_TIMEOUT=7200.

python benchmarks/batching_server.py HuggingFaceTB/SmolLM2-1.7B-Instruct PORT
"""

import json
import queue
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors import safe_open
from tokenizers import Tokenizer
from torch.nn.functional import rms_norm, silu

MOST_TOKENS = 512
IDLE_HISTORIES = 6
LONGEST_GUESS = 24
attend = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu


def linear(x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(x.bfloat16(), weights, None, "none", [], "").float()


@dataclass(eq=False)
class History:
    """One conversation's tokens, with their cached keys and values."""

    shared: "History | None"  # the prefix, which is the same for every task
    tokens: list[int] = field(default_factory=list)
    known: int = 0  # how many of them are in the cache
    cache: dict[int, torch.Tensor] = field(default_factory=dict)
    guessed: int = 0  # how many at the end the model has yet to confirm

    def guess(self) -> None:
        """A small model repeats itself, and checking many tokens costs little more than making one."""
        text = "".join(map(chr, self.tokens))
        for length in (LONGEST_GUESS, 12, 6, 3):
            if (place := text.rfind(text[-length:], 0, -1)) >= 0:
                guess = list(islice(cycle(self.tokens[place + length :]), length))
                self.tokens, self.guessed = self.tokens + guess, len(guess)
                return

    def confirm(self, chosen: list[int]) -> None:
        """Keeps the guess for as long as the model chose the same, and adds its next choice."""
        start = len(self.tokens) - self.guessed
        right = next((n for n in range(self.guessed) if self.tokens[start + n] != chosen[n]), self.guessed)
        self.tokens[start:], self.known, self.guessed = chosen[: right + 1], start + right, 0


class Model:
    """A Llama model that advances several histories in one pass."""

    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text())
        with safe_open(folder / "model.safetensors", "pt") as file:

            def packed(*names: str) -> torch.Tensor:
                weights = torch.cat([file.get_tensor(f"model.{name}.weight") for name in names])
                return torch.ops.mkldnn._reorder_linear_weight(weights.bfloat16(), 16)

            def norm(name: str) -> torch.Tensor:
                return file.get_tensor(f"model.{name}.weight").float()

            self.embeddings = norm("embed_tokens")
            self.head = packed("embed_tokens")
            self.norm = norm("norm")
            self.layers = [
                (
                    norm(f"layers.{n}.input_layernorm"),
                    packed(*(f"layers.{n}.self_attn.{part}_proj" for part in "qkv")),
                    packed(f"layers.{n}.self_attn.o_proj"),
                    norm(f"layers.{n}.post_attention_layernorm"),
                    packed(f"layers.{n}.mlp.gate_proj", f"layers.{n}.mlp.up_proj"),
                    packed(f"layers.{n}.mlp.down_proj"),
                )
                for n in range(self.config["num_hidden_layers"])
            ]

    @torch.inference_mode()
    def step(self, histories: list[History]) -> None:
        """Lengthens each by at least one token."""
        heads, width, epsilon = (self.config[key] for key in ("num_attention_heads", "hidden_size", "rms_norm_eps"))
        sizes = [len(own.tokens) - own.known for own in histories]
        starts = [own.shared.known if own.shared else 0 for own in histories]
        places = [
            start + n for own, start in zip(histories, starts, strict=True) for n in range(own.known, len(own.tokens))
        ]
        angles = torch.tensor(places)[:, None] * self.config["rope_theta"] ** -torch.arange(0, 1, 2 * heads / width)
        cos = torch.cat([angles.cos()] * 2, -1)
        sin = torch.cat([-angles.sin(), angles.sin()], -1)
        rows = torch.arange(len(places)).split(sizes)
        x = self.embeddings[[token for own in histories for token in own.tokens[own.known :]]]
        for n, (first_norm, qkv, out, second_norm, up, down) in enumerate(self.layers):
            parts = (
                linear(rms_norm(x, (width,), first_norm, epsilon), qkv).view(len(x), 3, heads, -1).permute(1, 2, 0, 3)
            )
            parts[:2] = parts[:2] * cos + parts[:2].roll(width // heads // 2, -1) * sin
            pieces = [self._own(own, n, part) for own, part in zip(histories, parts.split(sizes, 2), strict=True)]
            mixed, weight = (torch.cat(column, 2) for column in zip(*pieces, strict=True))
            for shared in {own.shared for own in histories} - {None}:
                chosen = torch.cat([row for own, row in zip(histories, rows, strict=True) if own.shared is shared])
                more, its_weight = attend(parts[:1, :, chosen], *shared.cache[n][:, None, :, : shared.known])
                mixed[:, :, chosen] = mixed[:, :, chosen].lerp(
                    more, (its_weight - weight[:, :, chosen]).sigmoid()[..., None]
                )
            x = x + linear(mixed[0].transpose(0, 1).reshape(len(x), -1), out)
            gate, value = linear(rms_norm(x, (width,), second_norm, epsilon), up).chunk(2, -1)
            x = x + linear(silu(gate) * value, down)
        last = [row[-1 - own.guessed :] for own, row in zip(histories, rows, strict=True)]
        chosen = linear(rms_norm(x[torch.cat(last)], (width,), self.norm, epsilon), self.head).argmax(-1)
        for own, tokens in zip(histories, chosen.split([len(row) for row in last]), strict=True):
            own.confirm(tokens.tolist())

    @staticmethod
    def _own(own: History, layer: int, part: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        end = len(own.tokens)
        cache = own.cache.get(layer, part[1:, :, :0])
        if cache.shape[2] < end:
            cache = own.cache[layer] = torch.nn.functional.pad(cache, (0, 0, 0, end + 64 - cache.shape[2]))
        cache[:, :, own.known : end] = part[1:]
        mask = torch.full((end - own.known, end), -torch.inf).triu(own.known + 1) if end - own.known > 1 else None
        return attend(part[:1], *cache[:, None, :, :end], attn_mask=mask)


def serve_forever(model: Model, requests: queue.Queue, stop: int) -> None:
    prefixes: dict[tuple[int, ...], History] = {}
    idle: list[History] = []
    active: dict[History, tuple[int, queue.Queue]] = {}
    while True:
        while not (active and requests.empty()):
            prefix, rest, answer = requests.get()
            if prefix and prefix not in prefixes:
                model.step([prefixes.setdefault(prefix, History(None, list(prefix)))])
            shared = prefixes.get(prefix)
            fitting = (own for own in idle if own.shared is shared and rest[: own.known] == own.tokens[: own.known])
            own = max(fitting, key=lambda own: own.known, default=None) or History(shared)
            idle[:] = (other for other in idle if other is not own)
            own.tokens, own.known = rest, min(own.known, len(rest) - 1)
            active[own] = len(rest), answer
        model.step(list(active))
        for own, (start, answer) in list(active.items()):
            reply = own.tokens[start : start + MOST_TOKENS]
            if stop not in reply and len(reply) < MOST_TOKENS:
                own.guess()
                continue
            del active[own]
            answer.put(reply := reply[: reply.index(stop) + 1] if stop in reply else reply)
            own.known = min(own.known, start + len(reply) - 1)
            idle[:] = [*idle, own][-IDLE_HISTORIES:]


def main(name: str, port: int) -> None:
    folder = Path(snapshot_download(name, allow_patterns=["config.json", "tokenizer.json", "model.safetensors"]))
    model = Model(folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    requests = queue.Queue()
    stop = tokenizer.token_to_id("<|im_end|>")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
            text = "".join(f"<|im_start|>{message['role']}\n{message['content']}<|im_end|>\n" for message in messages)
            cut = max(text.rfind("<|im_start|>user\nObjective:"), 0)
            prefix, rest = (tokenizer.encode(part).ids for part in (text[:cut], f"{text[cut:]}<|im_start|>assistant\n"))
            usage = {"prompt_tokens": len(prefix) + len(rest)}
            requests.put((tuple(prefix), rest, answer := queue.Queue()))
            usage["completion_tokens"] = len(tokens := answer.get())
            ending = "stop" if tokens[-1] == stop else "length"
            choice = {"index": 0, "delta": {"content": tokenizer.decode(tokens)}, "finish_reason": ending}
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(f"data: {json.dumps({'choices': [choice], 'usage': usage})}\n\ndata: [DONE]\n\n".encode())

    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever, daemon=True).start()
    print("Ready", flush=True)
    serve_forever(model, requests, stop)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
