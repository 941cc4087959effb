"""Telling a test that has moved or has a new name from one that is gone."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from autodev.verify.reports.report import Report

_PARAMETERS = re.compile(r"\[.*\]$|(?<=::Test)(\w*)/.*| #\d+$")


def stem(name: str) -> str:
    """Without its parameters."""
    return _PARAMETERS.sub(r"\1", name)


def follow_moves(before: Report, after: Report, original: Report) -> tuple[Report, Report]:
    """`before` and `original`, with each test that the patch moves elsewhere under the name that it has there."""
    gone = _by_own_name(name for name in before.cases if name in original.cases and after.status(name) == "absent")
    come = _by_own_name(name for name in after.cases if name not in before.cases and name not in original.cases)
    if not (moves := {gone[own]: come[own] for own in gone.keys() & come.keys()}):
        return before, original

    def moved(report: Report) -> Report:
        return replace(report, cases={moves.get(name, name): case for name, case in report.cases.items()})

    return moved(before), moved(original)


def replaced(gone: Iterable[tuple[str, bool]], newcomers: Iterable[str]) -> set[str]:
    """Those of `gone` for which a newcomer stands: the same test with other parameters or in another module.

    Each comes with whether it still passes as it was. If so, any newcomer beside it will do.
    """
    stems = [_parts(stem(name)) for name in newcomers]
    by_place, by_name = Counter(place for place, _ in stems), Counter(own for _, own in stems)
    found = set()
    for name, still_passes in gone:
        place, own = _parts(stem(name))
        if by_name[own] > 0 or (still_passes and by_place[place] > 0):
            by_name[own] -= 1
            by_place[place] -= 1
            found.add(name)
    return found


def _by_own_name(names: Iterable[str]) -> dict[str, str]:
    """Without those that share one."""
    pairs = [(_parts(name)[1], name) for name in names]
    counts = Counter(own for own, _ in pairs)
    return {own: name for own, name in pairs if counts[own] == 1}


def _parts(name: str) -> tuple[str, str]:
    place, _, own = name.rpartition("::" if "::" in name else ".")
    return place, own
