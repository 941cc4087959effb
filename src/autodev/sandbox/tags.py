"""Finding every process that one command started.

A process can leave its group, its session, its parent and its environment, but it keeps its resource limits.
So the tag is a value of the limit on file locks, which Linux inherits and shows in /proc but does not enforce.
A tag starts with its sandbox's family, so that one pattern finds a whole sandbox.
"""

import secrets


def new_family() -> str:
    return str(10**8 + secrets.randbelow(9 * 10**8))


def new_tag(family: str) -> str:
    return family + new_family()


def tag_script(tag: str) -> str:
    return rf"\builtin ulimit -S -x {tag}"


def kill_script(tag_or_family: str) -> str:
    # Several rounds, because a process may fork between the search and the signal.
    return (
        "for _ in {1..20}; do "
        f"found=$(grep -ls '^Max file locks  *{tag_or_family}' /proc/[0-9]*/limits); "
        '[ -n "$found" ] || break; found=${found//\\/proc\\//}; kill -9 ${found//\\/limits/}; '
        "done 2>/dev/null"
    )
