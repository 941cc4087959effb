"""Wording that messages for people and for models share."""

import re
from collections.abc import Iterable
from itertools import islice


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)


def join_limited(items: Iterable[object], most: int = 10) -> str:
    remaining = iter(items)
    shown = ", ".join(map(str, islice(remaining, most)))
    rest = sum(1 for _ in remaining)
    return f"{shown} and {rest:,} more" if rest else shown


def truncate_middle(text: str, most: int) -> str:
    """Without its middle, if it is longer than `most`."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[... {len(text) - most:,} characters omitted ...]\n{text[len(text) - most // 2 :]}"


def fence_for(text: str, least: int = 3) -> str:
    """Within a longer run of backticks than it holds, no text is markup."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.01 or not amount else f"${amount:.4f}"


def suggestion(wrong: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(wrong.lower(), list(known), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def replace_surrogates(text: str) -> str:
    """`text` with no lone surrogates, which UTF-8 cannot carry. File names and model streams can hold them."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
