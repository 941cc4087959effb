"""`show --html`: the viewer, with all that it would ask a server about one run, in a file small enough to send."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from autodev.core.events import Snapshot
from autodev.core.text import truncate_middle
from autodev.store.record import RunRecord
from autodev.ui.web.attempts import attempts
from autodev.ui.web.diffs import diff, diffs
from autodev.ui.web.document import document
from autodev.ui.web.encoding import Json, as_json, map_text
from autodev.ui.web.summary import summary
from autodev.ui.web.timeline import entries

_TIMELINE_BYTES, _IMAGE_BYTES, _STEP_DIFF_BYTES = 3_000_000, 1_500_000, 2_000_000
_TEXT_LENGTHS = (100_000, 30_000, 10_000, 5000, 2500, 1200, 600, 300)
_STEP_DIFF_LENGTH = 100_000
_DIFFS_AT_ONCE = 50


def single_page(record: RunRecord) -> str:
    run = {"seen": len(record.events), "summary": summary(record), "entries": _fitted(list(entries(record.events)))}
    return document(as_json({"run": run, "diffs": _diffs(record), "attempts": attempts(record)}))


def _fitted(timeline: Sequence[Json]) -> list[Json]:
    """Every entry stays. The longest texts lose their middle, and the last images go."""
    for most in _TEXT_LENGTHS:
        fitted: list[Json] = map_text(timeline, partial(truncate_middle, limit=most))
        if len(as_json([entry | {"images": None} for entry in fitted])) <= _TIMELINE_BYTES:
            break
    room = _IMAGE_BYTES
    for images in (entry.get("images", []) for entry in fitted):
        for number, image in enumerate(images):
            if len(image.data) > room:
                images[number] = None
            else:
                room -= len(image.data)
    return fitted


def _diffs(record: RunRecord) -> dict[str, Json]:
    """The patch; then, while there is room, what each step changed; then the patch as it stood at each step."""
    trees = {event.step: event.tree for event in record.events if isinstance(event, Snapshot)}.values()
    wanted = dict.fromkeys([*pairwise(trees), *((record.base, tree) for tree in trees)])
    spans = [span for span in wanted if span[0] != span[1] and span != record.tree_range]
    kept = {record.tree_range: diff(record.directory, *record.tree_range)} if record.tree_range else {}
    room = _STEP_DIFF_BYTES
    while spans and room > 0:
        batch, spans = spans[:_DIFFS_AT_ONCE], spans[_DIFFS_AT_ONCE:]
        for span, found in zip(batch, diffs(record.directory, batch, _STEP_DIFF_LENGTH), strict=True):
            if (room := room - len(as_json(found))) > 0:
                kept[span] = found
    return {f"{old} {new}": found for (old, new), found in kept.items()}
