"""The title that lists, pages, commits and pull requests give an objective."""

import pytest

from autodev.core.titles import title_of


@pytest.mark.parametrize(
    ("objective", "title"),
    [
        ("The total is wrong.  Fix it.\nIt is in cart.py.", "The total is wrong. Fix it."),
        ("Fix", "Fix"),
        ("", ""),
        ("#12 is back", "#12 is back"),
        ("# Crash on an empty cart\n\nIt raises an error.", "Crash on an empty cart"),
        ("## Bug report\r\n\r\nThe total is\r\nwrong. It is too low.", "The total is wrong."),
        ("Bug report\n==========\nThe total is wrong.", "The total is wrong."),
        ("## \U0001f41b Bug\n### Bug description:\n> Some fail, e.g. Mars. Why?", "Some fail, e.g. Mars."),
        ("<!-- Search\nfirst. -->\n**Describe the bug**\nIt adds twice.", "It adds twice."),
        (
            "---\nname: Bug\n---\n- [x] I have searched\n\n### Version\n1.2\n### What happened?\nIt adds twice",
            "It adds twice",
        ),
        ("## Summary\n```\nTraceback (most recent call last)\n```\n- It adds twice\n- It is slow", "It adds twice"),
        ("## Bug report\n合计不对", "合计不对"),
        ("## Bug report\nIt crashes", "It crashes"),
        ("## Bug report", "Bug report"),
        ("x" * 1000, "x" * 300),
    ],
)
def test_a_title_is_the_first_line_that_says_something(objective, title):
    assert title_of(objective) == title
