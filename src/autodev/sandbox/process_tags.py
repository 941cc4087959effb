"""Tags that find every process that one command, or one sandbox, started.

A process can leave its group, its session, its parent and its environment, but it keeps its resource limits. So a tag
is a value of the limit on file locks, which Linux passes to children and shows in /proc, but does not enforce.
A command's tag starts with its sandbox's tag, so that one pattern finds all the processes of a sandbox.
"""

import secrets


def new_sandbox_tag() -> str:
    return _nine_random_digits()


def new_command_tag(sandbox_tag: str) -> str:
    return sandbox_tag + _nine_random_digits()


def set_tag_script(tag: str) -> str:
    """Return a script that tags the shell that runs it, and so every process that the shell starts afterwards."""
    return rf"\builtin ulimit -S -x {tag}"


def kill_tagged_script(tag: str) -> str:
    """Return a script that kills every process whose tag starts with `tag`."""
    # It takes several rounds, because a process may fork between the search and the signal.
    return (
        "for _ in {1..20}; do "
        f"found=$(grep -ls '^Max file locks  *{tag}' /proc/[0-9]*/limits); "
        '[ -n "$found" ] || break; '
        "found=${found//\\/proc\\//}; kill -9 ${found//\\/limits/}; "  # /proc/123/limits becomes 123
        "done 2>/dev/null"
    )


def _nine_random_digits() -> str:
    return str(10**8 + secrets.randbelow(9 * 10**8))
