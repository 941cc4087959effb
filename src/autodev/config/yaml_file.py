"""Reading YAML into plain data, with the line of every key and item.

Every value stays text until the schema gives it a type, so `name: no` is not false and `steps: 010` is not eight.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

from autodev.core.errors import UsageError

MAX_BYTES = 128 * 2**10
_MOST_DEPTH = 8
_MOST_VALUES = 5000  # with aliases spelled out
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_QUOTE_IT = 'Put a value in quotes if it starts with *, !, {, [ or the like, or holds ": "'
KeyPath = tuple[str | int, ...]


@dataclass
class YamlFile:
    name: str
    data: Any = None
    _lines: dict[KeyPath, int] = field(default_factory=dict)

    @classmethod
    def parse(cls, name: str, content: bytes, if_too_long: str = "Move long text to AGENTS.md.") -> "YamlFile":
        document = cls(name)
        if len(content) > MAX_BYTES:
            raise document.error(1, f"the file is over {MAX_BYTES >> 10} kB. {if_too_long}")
        try:
            document._scan(content)
            root = yaml.compose(content, yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            raise document._syntax_error(error, content) from None
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            raise document.error(line, "this is not plain UTF-8 text. Save the file as UTF-8.") from None
        document.data = root and document._plain(root, (), root.start_mark.line + 1)
        return document

    def line(self, place: KeyPath) -> int:
        """Of the nearest thing that is in the file."""
        return next((self._lines[place[:n]] for n in range(len(place), 0, -1) if place[:n] in self._lines), 1)

    def error(self, line: int, problem: str) -> UsageError:
        return UsageError(f"{self.name}:{line}: {problem}")

    def _scan(self, content: bytes) -> None:
        """Before any recursion."""
        depth = 0
        for event in yaml.parse(content, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            line = event.start_mark.line + 1 if event.start_mark else 1
            if depth > _MOST_DEPTH:
                raise self._too_deep(line)
            if getattr(event, "tag", None):
                raise self.error(line, f"this file takes no YAML tags. {_QUOTE_IT}.")

    def _plain(self, node: yaml.Node, place: KeyPath, line: int) -> Any:
        self._lines[place] = line
        if len(place) > _MOST_DEPTH:
            raise self._too_deep(line)
        if len(self._lines) > _MOST_VALUES:
            raise self.error(line, f"the file holds over {_MOST_VALUES:,} values. Shorten its lists.")
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*place, n), item.start_mark.line + 1) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        return None if node.tag == _NULL else node.value

    def _mapping(self, node: yaml.MappingNode, place: KeyPath) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(line, f"a key must be a plain word. {_QUOTE_IT}.")
            if key.value in own:
                first = self._lines[*place, key.value]
                raise self.error(line, f'"{key.value}" is already set on line {first}. Remove one of the two.')
            own[key.value] = self._plain(value, (*place, key.value), line)
            if key.tag == _MERGE and not isinstance(own[key.value], dict):
                raise self.error(line, "<< takes one alias of a set of keys, as in `<<: *developer`.")
        return {**own.pop("<<"), **own} if isinstance(own.get("<<"), dict) else own

    def _too_deep(self, line: int) -> UsageError:
        return self.error(line, f"this is nested over {_MOST_DEPTH} levels deep. Check the brackets and aliases.")

    def _syntax_error(self, error: yaml.MarkedYAMLError, content: bytes) -> UsageError:
        problem = error.problem or "not valid"
        mark = error.context_mark if "<stream end>" in problem or "end of stream" in problem else None
        mark = mark or error.problem_mark
        if "\\t" in problem:
            fix = "Indent with spaces, not tabs"
        elif "another document" in problem:
            fix = "Remove this ---"
        elif "\N{NO-BREAK SPACE}".encode() in content:
            fix = "The file holds no-break spaces, as text from a web page can. Replace them with plain ones"
        else:
            fix = f"Check the indentation, brackets and quotes. {_QUOTE_IT}"
        return self.error(mark.line + 1 if mark else 1, f"this is not valid YAML ({problem}). {fix}.")
