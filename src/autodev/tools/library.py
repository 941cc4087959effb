"""Every tool, by name."""

from autodev.tools.communication import stop
from autodev.tools.editor import str_replace_editor
from autodev.tools.files import cat, write
from autodev.tools.shell import bash
from autodev.tools.validation import test

TOOLS = {tool.name: tool for tool in (bash, str_replace_editor, write, cat, test, stop)}
