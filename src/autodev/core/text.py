"""Small functions that format text, for people and for models."""

import re
from collections.abc import Iterable
from itertools import islice, takewhile

_MAX_TITLE_LENGTH = 300
_TITLE_SEARCH_LENGTH = 10_000
_MIN_WORDS_IN_SENTENCE = 3
# The headings of issue templates are made of these words, and say nothing about the issue itself.
_TEMPLATE_WORDS = (
    "a an and the of to for this is it your you did do does there what how about actual additional background "
    "behavior behaviour bug change checklist context current describe description details environment existing "
    "expect expected feature goal happened information issue like motivation objective overview problem proposal "
    "proposed related report reproduce reproduction request solution statement steps summary task version would wrong"
)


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


def title_of(objective: str) -> str:
    """Return one line that says what an objective is about. It is not escaped.

    That is its first line, unless it opens as an issue template does, with a heading such as "## Bug report", a
    comment or a checklist. Then it is the first sentence of the text below.
    """
    start = objective.lstrip()[:_TITLE_SEARCH_LENGTH]
    # Front matter, comments and blocks of code are never a title.
    text = re.sub(r"(?ms)\A---\s*$.*?^---\s*$|^<!--.*?(?:-->|\Z)|^```.*?(?:^```|\Z)", "\n", start)
    lines = [" ".join(line.split()) for line in text.split("\n")]
    for index, line in enumerate(lines):
        if _is_template_line(line):
            continue
        if heading := _heading_text(line):
            return heading[:_MAX_TITLE_LENGTH]
        if index == 0:
            return line[:_MAX_TITLE_LENGTH]
        paragraph = " ".join(takewhile(_continues_paragraph, lines[index + 1 :]))
        sentence = first_sentence(f"{line} {paragraph}".strip().lstrip("-*> "))
        # A shorter text is the answer to a form's field, such as a version. It may be in a script without spaces.
        if len(sentence.split()) >= _MIN_WORDS_IN_SENTENCE or not sentence.isascii():
            return sentence[:_MAX_TITLE_LENGTH]
    first_text = next((line for line in lines if not _is_template_line(line)), start.partition("\n")[0])
    return " ".join(first_text.lstrip("#").split())[:_MAX_TITLE_LENGTH]


def _heading_text(line: str) -> str:
    """Return the text of a Markdown heading or of a line in bold, and "" for any other line."""
    found = re.fullmatch(r"#{1,6} (.+)|\*\*([^*]+)\*\*:?", line)
    return (found[1] or found[2]).strip("* ") if found else ""


def _is_template_line(line: str) -> bool:
    """Whether a line is blank, a rule, a checkbox, or a template's heading."""
    if re.match(r"[-=*_ ]*$|[-*] \[[ xX]\] ", line):
        return True
    words = re.findall(r"\w+", line.lower())
    is_label = _heading_text(line) or line.endswith(":") or words == ["bug", "report"]
    return bool(is_label) and set(words) <= set(_TEMPLATE_WORDS.split())


def _continues_paragraph(line: str) -> bool:
    return not (_is_template_line(line) or _heading_text(line) or re.match(r"([-*]|\d+\.) ", line))


def first_sentence(text: str) -> str:
    return re.split(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.) (?=[A-Z`])", text, maxsplit=1)[0]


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
