"""Finding the title of an objective, which may be a whole issue that was written from a template."""

import re
from itertools import takewhile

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
    # No line makes a good title, so the first that has any text will do.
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
    """Whether a line is plain text, and no heading, item of a list or part of the template."""
    return not (_is_template_line(line) or _heading_text(line) or re.match(r"([-*]|\d+\.) ", line))


def first_sentence(text: str) -> str:
    """Return the text up to the end of its first sentence. "e.g." and "i.e." do not end one."""
    return re.split(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.) (?=[A-Z`])", text, maxsplit=1)[0]
