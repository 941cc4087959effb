"""A docstring's examples, as tests. Nothing else is read, so an example that is wrong there stays wrong."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from autodev.core.python_code import parse_python
from autodev.evals.humaneval.problem import Problem

_SAYS = re.compile(r"\s*(#\s*)?(=+>|->|➞|==?|(should )?returns?)\s*")
_WORDS = {"true": "True", "false": "False"}
_LONGEST_LINE = 500


def tests_of_examples(problem: Problem) -> str | None:
    cases = [
        f"\n    def test_{number}(self):\n"
        f"        self.assert{'Almost' * isinstance(value, float)}Equal({call}, {value!r})\n"
        for number, (call, value) in enumerate(_examples(problem.prompt, problem.entry_point), 1)
    ]
    head = f"import unittest\n\nfrom solution import {problem.entry_point}\n\n\nclass Examples(unittest.TestCase):"
    return head + "".join(cases) if cases else None


def _examples(prompt: str, function: str) -> Iterator[tuple[str, object]]:
    lines = [line.strip()[:_LONGEST_LINE] for line in prompt.splitlines()]
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        if not (start := re.match(rf"(>>>|\*|-|assert|For example,?:?)?\s*(?={re.escape(function)}\s*\()", line)):
            continue
        ends = (bracket.end() for bracket in re.finditer(r"\)", line))
        if not (end := next((end for end in ends if _is_plain_call(line[start.end() : end])), None)):
            continue
        if says := _SAYS.match(line, end):
            expected = line[says.end() :]
        elif start[1] == ">>>":
            expected = following
        else:
            continue
        with suppress(ValueError, SyntaxError, TypeError):
            yield line[start.end() : end], _value(expected.removesuffix("."))


def _is_plain_call(text: str) -> bool:
    match parse_python(text):
        case ast.Module([ast.Expr(ast.Call(ast.Name(), arguments, named))]):
            with suppress(ValueError, TypeError):
                for argument in (*arguments, *(keyword.value for keyword in named)):
                    ast.literal_eval(argument)
                return True
    return False


def _value(text: str) -> object:
    match parse_python(_WORDS.get(text, text)):
        case ast.Module([ast.Expr(value)]):
            return ast.literal_eval(value)
    raise ValueError(text)
