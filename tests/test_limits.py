"""docs/limits.md: input far past a limit is refused, within caps that the kernel enforces."""

import gzip
import io
import json
import struct
import zlib

import pytest
from PIL import Image

from support.forks import Fork
from support.project import model
from support.script import bash, editor
from support.server import ModelServer

MEGABYTES = 400
CPU_SECONDS = 30
COSTLY = ("batch tasks", "output", "reports")
HUGE = 8 * 2**30  # as a sparse file
RULES = ("run", "Work", "--config", "input.yaml")
BATCH = ("batch", "input.jsonl.gz")


def png(side):
    """Its header alone claims that size."""
    Image.new("1", (1, 1)).save(small := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + (content := small.getvalue())[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def aliases():
    return "\n".join(["a0: &a0 x", *(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 100}]" for n in range(6))]).encode()


def tasks(count):
    return gzip.compress(b"".join(b'{"id": "t%d", "objective": "Work"}\n' % n for n in range(count)), 1)


def agents(count):
    return json.dumps({"agents": [{"name": f"a{n}", "commands": ["stop"]} for n in range(count)]}).encode()


# The arguments, what the file `input*` among them holds (a size, or a function for its bytes), and the error.
FROM_THE_USER = {
    "objective": (("run", "-"), None, "The objective is over 1 MB"),
    "rules size": (RULES, HUGE, "the file is over 128 kB"),
    "rules depth": (RULES, lambda: b"[" * 100_000, "nested over 8 levels"),
    "rules aliases": (RULES, aliases, "over 5,000 values"),
    "agents": (RULES, lambda: agents(101), "at most 100"),
    "attempts": (("run", "Work", "--attempts", 10**9), None, "at most 16"),
    "samples": (("eval", "humaneval", "--samples", 10**9), None, "1<=x<=1000"),
    "attachments": (("run", "Work", *["--attach", "input.png"] * 11), HUGE, "at most 10 images"),
    "image size": (("run", "Work", "--attach", "input.png"), HUGE, "is over 15 MB"),
    "image pixels": (("run", "Work", "--attach", "input.png"), lambda: png(60_000), "over 100 million pixels"),
    "batch in YAML": (("batch", "input.yaml"), HUGE, "the file is over 128 kB"),
    "batch line": (BATCH, lambda: gzip.compress(b"x" * 2**20) * 2000, "the line is over 32 MB"),
    "batch tasks": (BATCH, lambda: tasks(100_001), "over 100,000 tasks"),
}
# The model's steps, and what it or the user is told.
FROM_THE_AGENT = {
    "text file": ([bash(f"truncate -s {HUGE} /tmp/a"), editor("view", "/tmp/a")], "is over 10 MB"),
    "viewed image": ([bash(f"truncate -s {HUGE} /tmp/a.png"), editor("view", "/tmp/a.png")], "is over 15 MB"),
    "timeout": ([bash("true", timeout=10**9)], "less than or equal to 3600"),
    "output": ([bash("cat /dev/zero")], "Killed at the limit of 1,024 MB of output"),
    "new file": ([bash(f"truncate -s {HUGE} new")], "over 32 MB: new"),
    "reports": ([bash("echo \"yes '<testsuite>' | head -c 130M > junit.xml\" > check")], "reports are over 128 MB"),
}


def capped(project, tmp_path, arguments, script=()):
    with ModelServer(script) as server:
        fork = Fork([*arguments, *model(server)], project.path, tmp_path / "io", "/dev/zero", (MEGABYTES, CPU_SECONDS))
        code, printed, said = fork.wait()
    return code, printed + said, server


def named(limits):
    return [pytest.param(name, marks=[pytest.mark.slow] if name in COSTLY else []) for name in limits]


@pytest.mark.parametrize("limit", named(FROM_THE_USER))
def test_input_past_a_limit_is_refused_before_any_call_of_the_model(project, tmp_path, limit):
    arguments, content, error = FROM_THE_USER[limit]
    for name in {word for word in map(str, arguments) if word.startswith("input")}:
        with (project / name).open("wb") as file:
            file.write(content()) if callable(content) else file.truncate(content)
    code, said, server = capped(project, tmp_path, arguments)
    assert code == 2, said
    assert error in said, said
    assert server.requests == [], said


@pytest.mark.parametrize("limit", named(FROM_THE_AGENT))
def test_an_agent_that_passes_a_limit_is_refused_and_the_run_ends_in_order(project, tmp_path, limit):
    script, error = FROM_THE_AGENT[limit]
    code, said, server = capped(project.commit({"check": ""}), tmp_path, ("run", "Work", "--check", "sh check"), script)
    assert code in (0, 1, 3), said
    assert error in said + server.text(), said
