"""Reading YAML into plain data, with the line of every key and item.

Every value stays text until the schema gives it a type, so `name: no` is not false and `steps: 010` is not eight.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

from autodev.core.errors import UsageError

MAX_BYTES = 128 * 2**10
_MAX_DEPTH = 8
_MAX_VALUES = 5000  # with aliases spelled out
_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
_QUOTE_IT = 'Put a value in quotes if it starts with *, !, {, [ or the like, or holds ": "'
KeyPath = tuple[str | int, ...]  # the keys and list indexes that lead to a value


@dataclass
class YamlFile:
    """A YAML file's content as dicts, lists and strings, with the line of each value."""

    name: str
    data: Any = None
    _lines: dict[KeyPath, int] = field(default_factory=dict)

    @classmethod
    def parse(cls, name: str, content: bytes, if_too_long: str = "Move long text to AGENTS.md.") -> "YamlFile":
        file = cls(name)
        if len(content) > MAX_BYTES:
            raise file.error(1, f"the file is over {MAX_BYTES >> 10} kB. {if_too_long}")
        try:
            file._check_depth_and_tags(content)
            root = yaml.compose(content, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            raise file._syntax_error(error, content) from None
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise file.error(line, "this is not plain UTF-8 text. Save the file as UTF-8.") from None
        if root:
            file.data = file._to_data(root, (), root.start_mark.line + 1)
        return file

    def line(self, path: KeyPath) -> int:
        """Return the line of the value at `path`, or of its nearest parent that is in the file."""
        for length in range(len(path), 0, -1):
            if path[:length] in self._lines:
                return self._lines[path[:length]]
        return 1

    def error(self, line: int, problem: str) -> UsageError:
        return UsageError(f"{self.name}:{line}: {problem}")

    def _check_depth_and_tags(self, content: bytes) -> None:
        """Refuse tags and deep nesting. This reads the parser's events, so it is safe before any recursion."""
        depth = 0
        for event in yaml.parse(content, yaml.SafeLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            line = event.start_mark.line + 1 if event.start_mark else 1
            if depth > _MAX_DEPTH:
                raise self._too_deep(line)
            if getattr(event, "tag", None):
                raise self.error(line, f"this file takes no YAML tags. {_QUOTE_IT}.")

    def _to_data(self, node: yaml.Node, path: KeyPath, line: int) -> Any:
        self._lines[path] = line
        if len(path) > _MAX_DEPTH:
            raise self._too_deep(line)
        if len(self._lines) > _MAX_VALUES:
            raise self.error(line, f"the file holds over {_MAX_VALUES:,} values. Shorten its lists.")
        if isinstance(node, yaml.SequenceNode):
            return [self._to_data(item, (*path, n), item.start_mark.line + 1) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._to_dict(node, path)
        return None if node.tag == _NULL else node.value

    def _to_dict(self, node: yaml.MappingNode, path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(line, f"a key must be a plain word. {_QUOTE_IT}.")
            if key.value in mapping:
                first = self._lines[*path, key.value]
                raise self.error(line, f'"{key.value}" is already set on line {first}. Remove one of the two.')
            mapping[key.value] = self._to_data(value, (*path, key.value), line)
            if key.tag == _MERGE and not isinstance(mapping[key.value], dict):
                raise self.error(line, "<< takes one alias of a set of keys, as in `<<: *developer`.")
        if isinstance(mapping.get("<<"), dict):
            inherited: dict[str, Any] = mapping.pop("<<")
            return inherited | mapping
        return mapping

    def _too_deep(self, line: int) -> UsageError:
        return self.error(line, f"this is nested over {_MAX_DEPTH} levels deep. Check the brackets and aliases.")

    def _syntax_error(self, error: yaml.MarkedYAMLError, content: bytes) -> UsageError:
        problem = error.problem or "not valid"
        mark = error.problem_mark
        if error.context_mark and ("<stream end>" in problem or "end of stream" in problem):
            mark = error.context_mark  # where the bracket or the quote was opened
        if "\\t" in problem:
            fix = "Indent with spaces, not tabs"
        elif "another document" in problem:
            fix = "Remove this ---"
        elif "\N{NO-BREAK SPACE}".encode() in content:
            fix = "The file holds no-break spaces, as text from a web page can. Replace them with plain ones"
        else:
            fix = f"Check the indentation, brackets and quotes. {_QUOTE_IT}"
        return self.error(mark.line + 1 if mark else 1, f"this is not valid YAML ({problem}). {fix}.")
