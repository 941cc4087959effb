"""Data on its way to the page."""

import json
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from autodev.core.messages import Image
from autodev.ui.render.terminal import escape_controls

Json = dict[str, Any]


def as_json(value: object) -> str:
    """In ASCII, with escape codes and bidi controls spelt out, and with no `<` that could end a script element."""
    text = json.dumps(map_text(value, escape_controls), separators=(",", ":"), default=lambda image: image.url)
    return text.replace("<", "\\u003c")


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """`value` as lists and dicts, with each string changed. Images stay as they are."""
    if isinstance(value, str):
        return change(value)
    if value is None or isinstance(value, (int, float, Image)):
        return value
    if isinstance(value, dict):
        return {change(name): map_text(item, change) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [map_text(item, change) for item in value]
    return {field.name: map_text(getattr(value, field.name), change) for field in fields(value)}
