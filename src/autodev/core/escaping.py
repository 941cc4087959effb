"""Escaping text from users, models and repositories for a terminal, for Markdown and for a commit message.

Text is stored as it came, and is escaped only when it is shown. JSON needs none of this.
"""

import re
from textwrap import shorten

from autodev.core.text import fence_for, truncate_end

QUOTE_MARGIN = "  | "  # starts each line of a terminal whose words are not AutoDev's
MAX_SUBJECT_LENGTH = 72

_CONTROL_CHARACTER = re.compile(
    "["
    "\x00-\x08\x0b-\x1f\x7f-\x9f"  # terminal controls
    "\u2028\u2029"  # Unicode's line breaks
    "\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # these reorder a line
    "\xad\u034f\u115f\u1160\u180e\u200b\u2060-\u2065\u206a-\u206f\u3164\ufeff\uffa0\ufff9-\ufffb"  # invisible
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e007f"  # invisible too
    "\ud800-\udfff"  # these stand for undecodable bytes
    "]"
    # Emoji and several scripts need the two joiners. Next to ASCII they can only hide something.
    "|[\u200c\u200d](?:(?<=[\x00-\x7f].)|(?=[\x00-\x7f]))"
)

# A word of prose, in which spaces between backticks do not count.
_WORD = re.compile(r"(?:`[^`]+`|\S)+")
_OPENING_PUNCTUATION = "(\"'"
_CLOSING_PUNCTUATION = ")\"'.,;:!?"
_PLAIN_WORD = re.compile(
    r"""
      (?!.*[gG][hH]-\d)                       # GitHub makes a link of GH-1
      [^\x00-/:-@\[-`{-\x7f]+                 # anything but ASCII's punctuation
      (?:(?:[-'/,]|(?<=[^\W_])_(?=[^\W_]))    # punctuation that is harmless inside a word
         [^\x00-/:-@\[-`{-\x7f]+)*
    | \d+(?:\.\d+)?[%s]?                      # a number
    """,
    re.VERBOSE,
)
_QUOTED_WORD = re.compile(r"`([^`]+)`")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)])")
_BULLET = re.compile(r"^ *[-*] ")
_OPENING_FENCE = re.compile(r" *(`{3,})[^`]*")

# What GitHub acts on in a commit message or a title: it notifies a person, and links to an issue or closes it.
_MENTION_OR_REFERENCE = re.compile(
    r"(?:(?<!\w)@\w[\w/-]*"
    r"|(?:(?<![\w.-])[\w.-]+/[\w.-]+)?#\d+"
    r"|\bGH-\d+"
    r"|https?://[\w.:-]+/[\w.-]+/[\w.-]+/(?:issues|pull)/\d+)",
    re.ASCII | re.IGNORECASE,
)
_TRAILER = re.compile(r"^[ \t]*(?:[\w-]+-by|skip-checks|request-checks)[ \t]*:", re.IGNORECASE | re.MULTILINE)
_SKIP_CI = re.compile(r"\[((?:skip|no)[ _-](?:ci|actions)|(?:ci|actions)[ _-]skip)\]", re.IGNORECASE)
# Inline code that is closed on its line, by as many backticks as opened it.
_CODE_SPAN = r"(?<![`\\])(?P<fence>`+)(?!`).+?(?<!`)(?P=fence)(?!`)"
_CODE_OR_MENTION = re.compile(f"{_CODE_SPAN}|{_MENTION_OR_REFERENCE.pattern}", _MENTION_OR_REFERENCE.flags)


def escape_controls(text: str) -> str:
    r"""Spell out control and invisible characters, so that an escape shows as `\x1b`. Tabs and newlines stay."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    """Spell out newlines too, so that a name cannot add a line to the output."""
    return escape_controls(text).replace("\n", "\\n")


def terminal_text(text: str) -> str:
    """Spell out controls, and mark each line after the first as quoted, so that it cannot pass for a verdict."""
    return escape_controls(text).replace("\n", f"\n{QUOTE_MARGIN}")


def markdown_code(text: str) -> str:
    """Make inline code of a name or a command, even one that holds backticks."""
    text = one_line(text) or " "
    fence = fence_for(text, min_length=1)
    # A parser takes one space off each end, if both have one.
    if "`" in text or (text.startswith(" ") and text.strip(" ")):
        return f"{fence} {text} {fence}"
    return f"{fence}{text}{fence}"


def markdown_block(text: str) -> str:
    """Put text in a code block that it cannot close, where it can mention nobody and load no image."""
    text = escape_controls(text)
    fence = fence_for(text)
    return f"{fence}text\n{text}\n{fence}"


def markdown_text(text: str) -> str:
    """Make one line of Markdown from prose that may hold names. Each word that is not plain becomes inline code.

    A backslash would not do, as GitHub finds mentions, references and links after it has removed backslashes.
    """
    line = _WORD.sub(lambda match: _markdown_word(match[0]), one_line(text).strip())
    return _LIST_NUMBER.sub(r"\g<0>\\", line)


def _markdown_word(word: str) -> str:
    rest = word.lstrip(_OPENING_PUNCTUATION)
    opening = word.removesuffix(rest)
    middle = rest.rstrip(_CLOSING_PUNCTUATION)
    closing = rest.removeprefix(middle)
    if not middle or _PLAIN_WORD.fullmatch(middle):
        return word
    if quoted := _QUOTED_WORD.fullmatch(middle):
        middle = quoted[1]
    return opening + markdown_code(middle) + closing


def markdown_row(cells: list[str]) -> str:
    """Make a table's row from cells that are Markdown already. A pipe would end its cell even in inline code."""
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


class MarkdownStream:
    """Turns a model's reply into Markdown as it arrives, with no link, image, heading or HTML of the model's.

    Each line becomes a paragraph, and code stays code.
    """

    def __init__(self) -> None:
        self._pending = ""  # the part of the current line that has not been given out
        self._is_mid_line = False
        self._fence = ""  # of the code block that is open
        self._code: list[str] = []

    def add(self, fragment: str) -> str:
        """Take the next piece of the reply, and return the Markdown of the words that are complete."""
        *lines, self._pending = (self._pending + fragment).split("\n")
        return "".join(map(self._end_line, lines)) + self._complete_words()

    def finish(self) -> str:
        """Return the Markdown of all that is left, and get ready for another reply."""
        rest = self.add("\n") if self._pending or self._is_mid_line else ""
        if self._fence:
            rest += self._end_code_block()
        return rest

    def _complete_words(self) -> str:
        words, _, rest = self._pending.rpartition(" ")
        is_in_code = self._fence or _OPENING_FENCE.match(words) or words.count("`") % 2
        if is_in_code or not words.strip():
            return ""
        self._pending = rest
        return f"{self._prose(words)} "

    def _end_line(self, line: str) -> str:
        line = line.removesuffix("\r")
        if self._fence:
            if line.strip().startswith(self._fence) and not line.strip(" `"):
                return self._end_code_block()
            self._code.append(line)
            return ""
        if not self._is_mid_line:
            if opening := _OPENING_FENCE.fullmatch(line):
                self._fence = opening[1]
                return ""
            if not line.strip():
                return ""
        paragraph = f"{self._prose(line)}\n\n"
        self._is_mid_line = False
        return paragraph

    def _prose(self, text: str) -> str:
        if not self._is_mid_line:
            text = _BULLET.sub("• ", f"{text} ")
        self._is_mid_line = True
        return markdown_text(text)

    def _end_code_block(self) -> str:
        block = markdown_block("\n".join(self._code))
        self._fence = ""
        self._code = []
        return f"{block}\n\n"


def commit_text(text: str) -> str:
    """Make text safe as a commit message: controls are spelt out, and `@name` and `#1` are put in backticks."""
    text = escape_controls(text.replace("\r\n", "\n"))
    # A backtick that is never closed would pair with a fence of its own length.
    fence = fence_for(re.sub(_CODE_SPAN, " ", text), min_length=1)
    code_end = -1

    def as_code(match: re.Match[str]) -> str:
        nonlocal code_end
        follows_code = match.start() == code_end
        code_end = match.end()
        if match["fence"]:
            return match[0]
        # A backtick next to the fence would lengthen it, and a backslash would escape it.
        before = " " if follows_code or text.endswith(("`", "\\"), 0, match.start()) else ""
        after = " " if text.startswith("`", match.end()) else ""
        return f"{before}{fence}{match[0]}{fence}{after}"

    return _CODE_OR_MENTION.sub(as_code, text)


def without_directives(message: str) -> str:
    """Keep a commit message from crediting a person or turning off CI, as `Signed-off-by:` and `[skip ci]` would."""
    return _SKIP_CI.sub(r"(\1)", _TRAILER.sub(r"> \g<0>", message))


def commit_subject(text: str) -> str:
    """Make a commit's subject or a pull request's title, of at most 72 characters, from a text's first line."""
    line = commit_text(text.strip().partition("\n")[0].rstrip())
    # A cut inside inline code leaves it open, and escaping what was in it takes more space.
    subjects = (commit_text(_shorten(line, width)) for width in range(MAX_SUBJECT_LENGTH, len("..."), -1))
    return next(subject for subject in subjects if len(subject) <= MAX_SUBJECT_LENGTH)


def _shorten(line: str, width: int) -> str:
    subject = shorten(line, width, placeholder="...")
    if subject == "...":
        # The first word alone is too long, as in a language that is written without spaces.
        return truncate_end(" ".join(line.split()), width)
    return subject
