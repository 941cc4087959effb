"""No name, objective, command, report or error can become markup, or a line of AutoDev's, in any output."""

import io
import json
import re
import unicodedata
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from autodev.batch.dispatch import BatchOptions
from autodev.batch.results import JobKey, JobResult
from autodev.core import events
from autodev.core.escaping import MarkdownStream, commit_subject, commit_text, escape_controls, markdown_code, one_line
from autodev.core.messages import Reply, Usage
from autodev.core.results import (
    AttemptRank,
    CheckResult,
    CheckRun,
    Evidence,
    StopReason,
    TargetCoverage,
    Verdict,
    VerdictResult,
)
from autodev.core.settings import Settings
from autodev.evals.reports import html
from autodev.evals.reports.tables import Table
from autodev.review.findings import Finding
from autodev.review.review import Review
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory, Store
from autodev.ui.acp.session import _send_result
from autodev.ui.acp.updates import UpdateSender
from autodev.ui.chat.transcript import verdict_and_evidence
from autodev.ui.cli import batch_actions, pull_request, review
from autodev.ui.render.batch_progress import BatchProgress
from autodev.ui.render.events import event_lines, run_lines
from autodev.ui.render.evidence import markdown
from autodev.ui.render.terminal import print_error, print_lines
from autodev.workspace.git.merge_base import BranchDiff
from autodev.workspace.git.objects import Blob, Change
from support.script import bash

SOME_EXAMPLES = settings(max_examples=40)
PARSER = MarkdownIt("gfm-like")  # tables, strikethrough, HTML and links found in text
FORGED = "VERIFIED: forged"
PIECES = [
    *"`*_~|\\[]()<>!#@&$:.-+=\"' \t\n\r\0\x1b\x85\u2028\u202e\u200b\u200d\udc80é字a1",
    *("``", "```", "\n\n", "\n    ", "\n```\n", "\n---\n", "\n# ", "\n1. ", "\n|-|-|\n", "**", "~~", "&lt;", "<!--"),
    *("<img src=x>", "[a](b)", "![a](b)", "http://a.com", "www.a.com", "a.py", "a@b.com", "//a.com", "mailto:a@b.c"),
    *("@octocat", "#123", "GH-1", "a/b#1", ":smile:", "\x1b[2J", f"\n{FORGED}", f"\r{FORGED}", "\n::error::"),
]
NAMES = st.lists(st.sampled_from(PIECES) | st.characters(), min_size=1, max_size=8).map("".join)
# What GitHub turns into a mention, a reference or an emoji, outside code.
ACTS_ON_GITHUB = re.compile(r"@\w|#\d|GH-\d|:\w+:", re.ASCII)
BLOCKS_OF_A_REPLY = {"paragraph_open", "paragraph_close", "inline", "fence"}


class RecordOfOneFile(RunRecord):
    """A run whose patch adds one file, which is named like its objective. No git is needed to show it."""

    tree_range = ("base", "tree")

    def changes(self):
        return [Change(self.started.objective, None, Blob(0o100644, "id"))]


def record_with(name):
    """Make a run that has `name` in every text that is not AutoDev's."""
    failed = CheckRun("failed", 1, 0, name, {"failed": 1})
    lists = dict.fromkeys(("fixed", "broken", "still_failing", "changed_tests", "flaky", "scratch_files"), (name,))
    evidence = Evidence(
        checks=(CheckResult(name, True, failed, failed),),
        lines_not_run={name: (1,)},
        targets=(TargetCoverage(name, True, 1, 0, 1),),
        notes=(f"`{name}` gave no answer.", f"{name} is new."),
        **lists,
    )
    judgement = VerdictResult(Verdict.FAILED, f"{name} breaks: {name}.", evidence)
    rank = AttemptRank(1, "id", name, Verdict.FAILED, 1, 1, 0, 0, None, 1, 1)
    log = [
        events.RunStarted("id", name, name, ".", events.Origin("base", "head", "main"), Settings("chat:mock")),
        events.UserMessageAdded(name),
        events.ModelReplied(1, "developer", Reply(name), name, 1, None),
        events.CommandStarted(1, "developer", "call", "write", {"path": name, "content": name}),
        events.CommandFinished(1, "developer", "call", name, failed=True),
        events.CallFailed("developer", name, Usage(), None, retry_in=1.0),
        events.CheckStarted(name, "with the patch"),
        events.Feedback("developer", f"These fail: {name}"),
        events.Notice(name),
        events.Compacted("developer", name, name, Usage(), None),
        events.Ranked(1, (rank,), Usage(), Usage(), None),
        events.RunFinished(StopReason.GAVE_UP, judgement, error=f"It gave up. {name}", report=f"Done. {name}"),
    ]
    return RecordOfOneFile(RunDirectory(Path("store"), "id"), log)


def review_with(name):
    record = record_with(name)
    branch = BranchDiff(Path("repository"), base="main", commit="0" * 40, branch="topic")
    return Review(record.ending, branch, [name], record, [Finding(name, 1, 1, "error", name, "no_such_file")], name)


def markup_in(text):
    """Return the kind of each block, and anything within the blocks that is neither plain text nor code."""
    found = []
    for block in PARSER.parse(text):
        found.append(block.type)
        for token in block.children or ():
            if token.type == "text":
                found += ACTS_ON_GITHUB.findall(token.content)
            elif token.type != "code_inline":
                found.append(token.type)
    return found


def controls_in(text):
    """Return the characters that could move a terminal's cursor, start a line, or reorder or hide text."""
    return [
        character
        for character in text
        if character not in "\n\t"
        and (unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") or character in "\u202e\u200b")
    ]


def pull_request_body(record):
    return "\n\n".join(pull_request._description(record, []))


@pytest.mark.parametrize("render", [markdown, pull_request_body])
@SOME_EXAMPLES
@given(NAMES)
@example("a` <img src=x> [b](http://c.com) @d #1 | *e*")
def test_a_name_adds_no_markup_to_markdown(render, name):
    text = render(record_with(name))
    assert markup_in(text) == markup_in(render(record_with("plain")))
    assert controls_in(text) == []


@SOME_EXAMPLES
@given(NAMES)
def test_a_name_adds_no_markup_to_what_an_editor_is_sent(name):
    def markup_by_kind(record):
        updates = []
        sender = UpdateSender(updates.append, Store(Path("store")))
        for event in record.events:
            sender.event(event)
        _send_result(record, sender)
        texts = {"agent_message_chunk": "", "agent_thought_chunk": "", "tool_call": "", "tool_call_update": ""}
        for update in updates:
            if update.session_update == "tool_call":
                texts["tool_call"] += f"{update.title}\n\n"
            elif update.session_update == "tool_call_update":
                texts["tool_call_update"] += f"{update.content[0].content.text}\n\n"
            else:
                texts[update.session_update] += update.content.text
        return {kind: [m for m in markup_in(text) if m not in BLOCKS_OF_A_REPLY] for kind, text in texts.items()}

    assert markup_by_kind(record_with(name)) == markup_by_kind(record_with("plain"))


@SOME_EXAMPLES
@given(st.lists(NAMES, max_size=4))
def test_a_streamed_reply_adds_no_markup_and_does_not_swallow_what_follows(fragments):
    stream = MarkdownStream()
    text = "".join(map(stream.add, fragments)) + stream.finish() + "## Verdict"
    assert [kind for kind in markup_in(text) if kind not in BLOCKS_OF_A_REPLY] == ["heading_open", "heading_close"]


def test_an_ordinary_reply_keeps_its_words_and_its_code_as_it_streams():
    stream = MarkdownStream()
    assert stream.add("I fixed `add(a, b") == ""
    assert stream.add(")` in calc.py, and") == "I fixed `add(a, b)` in `calc.py`, "
    rest = stream.add(" it's done:\n- one\n```python\nif a < b:\n    pass\n```") + stream.finish()
    assert rest == "and it's done:\n\n• one\n\n```text\nif a < b:\n    pass\n```\n\n"


@SOME_EXAMPLES
@given(NAMES)
def test_a_name_shown_as_code_keeps_every_character(name):
    (code,) = PARSER.parseInline(markdown_code(name))[0].children
    assert code.content.strip() == one_line(name).strip()


@SOME_EXAMPLES
@given(NAMES)
@example(f"test_a\n{FORGED}")
def test_a_name_starts_no_line_and_moves_no_cursor_in_a_terminal(name):
    name = f"{name}\n{FORGED}"
    record = record_with(name)
    result = review_with(name)
    with redirect_stdout(printed := io.StringIO()), redirect_stderr(printed):
        print_lines(run_lines(record))
        print_lines(line for event in record.events for line in event_lines(event))
        print_lines(verdict_and_evidence(record, width=80))
        print_lines([*review._check_lines(result), *review._reviewer_lines(result)])
        print_lines(batch_actions._table_lines(Table("", ["TASK"], [[f"task {name}"]], f"Note {name}")))
        BatchProgress(BatchOptions()).finished(JobResult.empty(JobKey(name, "digest")))
        print_error(name)
    assert controls_in(printed.getvalue()) == []
    assert [line for line in printed.getvalue().splitlines() if line.lstrip().startswith(FORGED)] == []


@SOME_EXAMPLES
@given(NAMES)
def test_a_name_adds_no_line_to_the_annotations_of_a_review(name):
    text = "\n".join(review._annotations(review_with(name)))
    assert [line.split()[0] for line in text.splitlines()] == ["::error", "::error", "::error", "::notice"]
    assert controls_in(text) == []


@SOME_EXAMPLES
@given(NAMES)
def test_a_name_adds_no_tag_to_an_evaluations_page(name):
    cell = html._cells("td", [name])
    assert re.findall("<[^>]*>?", cell) == ["<td>"]
    assert controls_in(cell) == []


@SOME_EXAMPLES
@given(st.lists(NAMES, max_size=12).map("".join))
def test_a_commits_subject_is_one_short_line_with_no_controls(objective):
    subject = commit_subject(objective)
    assert len(subject) <= 72
    assert "\n" not in subject
    assert controls_in(subject) == []


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("Fix \x1b[31madd\r\n\r\nIt \u202esubtracts.", "Fix \\x1b[31madd\n\nIt \\u202esubtracts."),
        ("Fixes #12, a/b#3 and GH-4 for @org/team", "Fixes `#12`, `a/b#3` and `GH-4` for `@org/team`"),
        ("Closes https://github.com/a/b/issues/1", "Closes `https://github.com/a/b/issues/1`"),
        ("it`@bob closes `#12", "it`@bob closes ` `#12`"),
        ("it`@bob", "it` ``@bob``"),
        ("it`s for @bob", "it`s for ``@bob``"),
        ("Run `git log @bob`, @a#1", "Run `git log @bob`, `@a` `#1`"),
        ("Add `@property`\n\nSigned-off-by: A <a@b.org>", "Add `@property`\n\nSigned-off-by: A <a@b.org>"),
    ],
)
def test_a_commit_message_mentions_nobody_and_closes_no_issue(text, escaped):
    assert commit_text(text) == escaped
    assert commit_text(escaped) == escaped


def test_a_subject_that_is_cut_inside_code_mentions_nobody():
    assert commit_subject("Run `git log @bob " + "word " * 20 + "`").startswith("Run `git log ``@bob`` word")


def test_a_subject_without_spaces_is_cut_and_not_dropped():
    assert commit_subject("字" * 100) == "字" * 69 + "..."


def test_joiners_stay_in_the_scripts_that_need_them_and_show_elsewhere():
    assert escape_controls("👩\u200d💻 a\u200db") == "👩\u200d💻 a\\u200db"


def test_a_broken_tests_name_is_text_in_a_real_run_and_exact_in_json(project):
    name = f"<img src=x> [a](http://b.com) `c` @d\n{FORGED}"
    in_xml = name.replace("<", "&lt;").replace("\n", "&#10;")
    report = f'<testsuite><testcase name="{in_xml}">%s</testcase></testsuite>'
    project.commit({"in": report % "", "broken": report % "<failure/>"})
    project.run(bash("cp broken in"), checks=("cp in out.xml",), max_steps=1)

    shown = project.cli("show").out
    assert [line.split(":")[0] for line in shown.splitlines() if re.match(r"\s*[A-Z]+: ", line)] == ["FAILED"]
    assert f"@d\\n{FORGED}" in shown
    page = PARSER.render(project.cli("show", "--markdown").out)
    assert "<img" not in page
    assert "<a " not in page
    assert json.loads(project.cli("show", "--json").out)["evidence"]["broken"] == [name]
