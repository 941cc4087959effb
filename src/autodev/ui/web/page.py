"""The viewer's page: one HTML file with its styles and scripts inside.

`autodev view` serves it with no data. For `show --html` it holds all that it would ask a server about one run, in a
file that is small enough to send.
"""

import json
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files
from typing import Any

from autodev.core.escaping import escape_controls
from autodev.core.messages import Image
from autodev.core.text import truncate_middle
from autodev.store.record import RunRecord
from autodev.ui.web.attempts import attempts
from autodev.ui.web.data import judged_trees, run_update
from autodev.ui.web.diffs import Json, diff, diffs

# The files in assets/, which are joined into one script in this order.
_SCRIPTS = (
    "dom format address scroll source diff commands entries search rows position timeline changes evidence attempts "
    "usage heading run runs app"
)
_MAX_TIMELINE_BYTES = 3_000_000
_MAX_IMAGE_BYTES = 1_500_000
_MAX_STEP_DIFFS_BYTES = 2_000_000
_MAX_STEP_DIFF_LENGTH = 100_000
_TEXT_LIMITS = (100_000, 30_000, 10_000, 5000, 2500, 1200, 600, 300)  # each is tried, until the timeline fits
_DIFFS_PER_GIT_CALL = 50


def served_page() -> str:
    """Return the page that asks a server for its data."""
    return _render(data="null", served=True)


def single_page(record: RunRecord) -> str:
    """Return a page about one run that needs no server."""
    run = run_update(record)
    run["entries"] = _shrink_timeline(run["entries"])
    data = {"run": run, "diffs": _embedded_diffs(record), "attempts": attempts(record)}
    return _render(as_json(data), served=False)


def content_security_policy(served: bool) -> str:
    """Return a policy under which only this very script and style apply, and no string can become markup."""
    policy = (
        f"default-src 'none'; script-src {_hash(_script())}; style-src {_hash(_asset('style.css'))}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    if served:
        policy += "; connect-src 'self'"
    return policy


def as_json(value: object) -> str:
    """Encode data for the page: in ASCII, with control characters spelt out, and with no `<` to end a script."""
    text = json.dumps(_map_strings(value, escape_controls), separators=(",", ":"), default=lambda image: image.url)
    return text.replace("<", "\\u003c")


def _render(data: str, served: bool) -> str:
    policy = content_security_policy(served)
    return _asset("page.html").format(policy=policy, style=_asset("style.css"), script=_script(), data=data)


def _script() -> str:
    return "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS.split())])


@cache
def _asset(name: str) -> str:
    # ASCII, so that the hashes hold whatever the encoding of standard output is.
    return (files("autodev.ui.web") / "assets" / name).read_text("ascii")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Copy `value` into lists and dicts, with each string changed. Images stay as they are."""
    if isinstance(value, str):
        return change(value)
    if value is None or isinstance(value, (int, float, Image)):
        return value
    if isinstance(value, dict):
        return {change(name): _map_strings(item, change) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_map_strings(item, change) for item in value]
    return {field.name: _map_strings(getattr(value, field.name), change) for field in fields(value)}


def _shrink_timeline(entries: Sequence[Json]) -> list[Json]:
    """Fit a timeline into the page. Every entry stays, but long texts lose their middle and the last images go."""
    for limit in _TEXT_LIMITS:
        shrunk: list[Json] = _map_strings(entries, partial(truncate_middle, limit=limit))
        without_images = [entry | {"images": None} for entry in shrunk]
        if len(as_json(without_images)) <= _MAX_TIMELINE_BYTES:
            break
    budget = _MAX_IMAGE_BYTES
    for entry in shrunk:
        for index, image in enumerate(entry.get("images", [])):
            if len(image.data) > budget:
                entry["images"][index] = None
            else:
                budget -= len(image.data)
    return shrunk


def _embedded_diffs(record: RunRecord) -> dict[str, Json]:
    """Return the diffs that fit into the page, by "OLD NEW" pairs of trees.

    The whole patch is always there. Next comes what each step changed, and then the patch as it was at each step.
    """
    steps = record.step_trees.values()
    each_step = [(step.before, step.after) for step in steps]
    up_to_each_step = [(step.base, step.after) for step in steps]
    unique = dict.fromkeys(each_step + up_to_each_step)
    base, tree = judged_trees(record)
    wanted = [(old, new) for old, new in unique if old != new and (old, new) != (base, tree)]

    embedded = {}
    if base != tree:
        embedded[f"{base} {tree}"] = diff(record.directory, base, tree)
    budget = _MAX_STEP_DIFFS_BYTES
    for start in range(0, len(wanted), _DIFFS_PER_GIT_CALL):
        tree_ranges = wanted[start : start + _DIFFS_PER_GIT_CALL]
        found = diffs(record.directory, tree_ranges, _MAX_STEP_DIFF_LENGTH)
        for (old, new), step_diff in zip(tree_ranges, found, strict=True):
            budget -= len(as_json(step_diff))
            if budget <= 0:
                return embedded
            embedded[f"{old} {new}"] = step_diff
    return embedded
