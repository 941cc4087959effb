"""Small functions that format text, for people and for models."""

import re
from collections.abc import Iterable
from itertools import islice


def yes_or_no(answer: str | None) -> bool | None:
    """Return True for a typed yes, False for a no, and None for anything else."""
    return {"y": True, "yes": True, "n": False, "no": False}.get((answer or "").strip().lower())


def pluralize(number: int, noun: str) -> str:
    """Return "1 file" or "2 files"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def join_limited(items: Iterable[object], limit: int = 10) -> str:
    """Join the first `limit` items with commas, and say how many more there are."""
    remaining = iter(items)
    shown = ", ".join(map(str, islice(remaining, limit)))
    left_out = sum(1 for _ in remaining)
    return f"{shown} and {left_out:,} more" if left_out else shown


def truncate_middle(text: str, limit: int) -> str:
    """Keep about `limit` characters from the two ends of the text, and say how many were left out between them."""
    if len(text) <= limit:
        return text
    start = text[: limit // 2]
    end = text[len(text) - limit // 2 :]
    return f"{start}\n[... {len(text) - limit:,} characters omitted ...]\n{end}"


def truncate_end(text: str, limit: int) -> str:
    """Cut a text to `limit` characters, of which the last three are dots if any were left out."""
    if len(text) <= limit:
        return text
    return text[: limit - 3] + "..."


def fence_for(text: str, min_length: int = 3) -> str:
    """Return a run of backticks longer than any in the text, so that the text cannot close its Markdown fence."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(min_length, longest + 1)


def dollars(amount: float) -> str:
    """Format an amount of money, with more digits if it is under a cent."""
    if 0 < amount < 0.01:
        return f"${amount:.4f}"
    return f"${amount:,.2f}"


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """Return ' Did you mean "x"?' for the known name that is closest, or "" if none is close."""
    from difflib import get_close_matches

    close = get_close_matches(wrong.lower(), list(known), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot carry. File names and model streams can hold them."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
