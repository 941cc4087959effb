from hypothesis import assume, given
from hypothesis import strategies as st

from autodev.tools.text_edits import replace_lines, replace_once, restore_hidden_bytes, split_lines, visible_text

texts = st.lists(st.sampled_from(["a", "b", "\t", "\n", "\r\n", "\udce9", "\x0c", "é"]), max_size=30).map("".join)
files = st.builds(str.__add__, st.sampled_from(["", "\ufeff"]), texts)


@given(files)
def test_saving_the_view_unchanged_keeps_every_byte(raw):
    assert restore_hidden_bytes(raw, visible_text(raw)) == raw


@given(files, texts)
def test_the_saved_file_reads_as_the_model_wrote_it(raw, other):
    assert visible_text(restore_hidden_bytes(raw, visible_text(other))) == visible_text(other)


@given(files, texts)
def test_replacing_a_word_is_a_plain_replacement_of_bytes(before, after):
    assert replace_once(f"{before}OLD{after}", "OLD", "NEW", "f")[0] == f"{before}NEW{after}"


@given(texts, st.integers(0, 5))
def test_an_inserted_line_leaves_the_others_as_they_were(raw, line):
    lines = split_lines(raw)
    assume(line < len(lines))
    edited = split_lines(replace_lines(raw, line, line, "NEW"))
    assert edited.pop(line).rstrip() == "NEW"
    assert edited == lines


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["\n", "\r\n"])), min_size=1), st.booleans(), st.data()
)
def test_a_line_edit_is_a_splice_that_keeps_the_ending_of_the_file(rows, unterminated, data):
    lines = [f"{letter}{number}{end}" for number, (letter, end) in enumerate(rows)]
    start = data.draw(st.integers(0, len(lines)))
    end = data.draw(st.integers(start, len(lines)))
    new = data.draw(st.lists(st.sampled_from(["x\n", "y\n"]), max_size=3))
    raw = "".join(lines).rstrip("\r\n") if unterminated else "".join(lines)
    edited = replace_lines(raw, start, end, "".join(new))
    expected = visible_text("".join([*lines[:start], *new, *lines[end:]]))
    assert visible_text(edited) == (expected.removesuffix("\n") if unterminated else expected)
    assert all(line in edited for line in [*lines[:start], *lines[end:]][: -1 if unterminated else None])
