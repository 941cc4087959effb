"""Every tool, by name."""

from autodev.tools.communication import ask, handoff, stop, talk
from autodev.tools.editor import str_replace_editor
from autodev.tools.files import delete, edit, insert, write, write_new
from autodev.tools.git import git
from autodev.tools.project import build, lint, run, syntax, test
from autodev.tools.search import cat, find, grep, ls, retrieve
from autodev.tools.shell import bash

TOOLS = {
    tool.name: tool
    for tool in (
        *(bash, str_replace_editor, write, write_new, edit, insert, delete),
        *(grep, find, ls, cat, retrieve, build, run, test, syntax, lint),
        *(git, talk, ask, handoff, stop),
    )
}
EDITORS = frozenset(tool.name for tool in (str_replace_editor, write, write_new, edit, insert, delete))
