import pytest

from autodev.store.apply import apply_run
from support.script import bash, calls, editor, say


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        pytest.param(b"a\r\nb\r\nc\n", "a\nb", "a\nB", b"a\r\nB\r\nc\n", id="e1-crlf"),
        pytest.param(b"a\r\nb\r\n", "a", "a\nx", b"a\r\nx\r\nb\r\n", id="new-lines-follow-crlf"),
        pytest.param(b"a\r\nb\r\n", "a\r\nb", "a\nb", b"a\nb\r\n", id="explicit-carriage-return"),
        pytest.param(b"all:\n\techo a\n\techo b\n", "echo a", "echo c", b"all:\n\techo c\n\techo b\n", id="e2-tabs"),
        pytest.param(b"# caf\xe9\nx=1\n", "x=1", "x=2", b"# caf\xe9\nx=2\n", id="e3-latin-1"),
        pytest.param(b"x='\xe9'+1\n", "x='\ufffd'+1", "y='\ufffd'+2", b"y='\xe9'+2\n", id="latin-1-in-the-match"),
        pytest.param(b"a\nb", "a", "A", b"A\nb", id="e4-no-ending"),
        pytest.param(b"a\nb\n", "a", "A", b"A\nb\n", id="e4-one-ending"),
        pytest.param(b"a\nb\n\n", "a", "A", b"A\nb\n\n", id="e4-two-endings"),
        pytest.param(b"\xef\xbb\xbfa\x0cb\rc\n", "a", r"\1 $&", b"\xef\xbb\xbf\\1 $&\x0cb\rc\n", id="bom-and-oddities"),
    ],
)
@pytest.mark.slow
def test_an_edit_changes_no_other_byte_all_the_way_to_the_users_file(project, before, old, new, after):
    story = project.commit({"f": before}).run(editor("str_replace", project / "f", old_str=old, new_str=new))
    apply_run(story.record)
    assert (project / "f").read_bytes() == after


def test_a_view_numbers_lines_and_shows_real_tabs(project):
    project.commit({"Makefile": "all:\r\n\techo a\r\n\techo b\r\n"})
    story = project.run(editor("view", project / "Makefile"), editor("view", project / "Makefile", view_range=[3, -1]))
    assert story.results == ["     1\tall:\n     2\t\techo a\n     3\t\techo b", "     3\t\techo b"]


def test_an_edit_goes_through_a_link_and_keeps_the_mode(project):
    project.write({"real.py": "x = 1\n"})
    (project / "real.py").chmod(0o755)
    (project / "link.py").symlink_to("real.py")
    story = project.commit().run(editor("str_replace", project / "link.py", old_str="1", new_str="2"))
    apply_run(story.record)
    assert story.files == ["real.py"]
    assert (project / "link.py").is_symlink()
    assert (project / "real.py").read_text() == "x = 2\n"
    assert (project / "real.py").stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize("sandbox", ["bwrap", "none"])
def test_a_link_that_leaves_the_copy_is_refused(project, tmp_path, sandbox):
    def create():
        root = project.path if sandbox == "bwrap" else next(tmp_path.glob("store/scratch/*/agent/my project"))
        return editor("create", root / "link", file_text="overwritten")

    decoy = tmp_path / "decoy"
    decoy.write_text("kept")
    (project / "link").symlink_to(decoy)
    assert "leaves the repository" in project.run(create, sandbox=sandbox).results[0]
    assert decoy.read_text() == "kept"


def test_without_a_sandbox_the_editor_still_keeps_off_the_users_files(project):
    story = project.commit({"f": "kept"}).run(editor("create", project / "f", file_text="x"), sandbox="none")
    assert "outside your copy" in story.results[0]
    assert (project / "f").read_text() == "kept"


def test_a_huge_line_is_cut_with_a_notice(project):
    project.commit({"min.js": "x" * 5_000_000 + "y"})
    story = project.run(
        editor("view", project / "min.js"),
        bash("grep x min.js"),
        editor("str_replace", project / "min.js", old_str="xy", new_str="z"),
        editor("str_replace", project / "min.js", old_str="xx", new_str="z"),
    )
    assert "[Cut: line 1 of 1 has 5,000,001 characters.]" in story.results[0]
    assert "bytes omitted" in story.results[1]
    assert "1,000 or more places" in story.results[3]
    assert max(map(len, story.results)) < 16_500


def test_a_long_file_is_cut_at_a_line_and_says_where(project):
    story = project.commit({"f": "a line of text\n" * 5000}).run(editor("view", project / "f"))
    assert story.results[0].endswith(
        "a line of text\n[Cut before line 728 of 5,000. Ask for a range of lines to see more.]"
    )


@pytest.mark.parametrize(
    "placeholder", ["# ... rest unchanged", "// ... existing code ...", "# rest of the file remains the same"]
)
def test_a_placeholder_cannot_stand_in_for_a_file(project, placeholder):
    project.commit({"f.py": "".join(f"x{n} = {n}\n" for n in range(200))})
    story = project.run(editor("create", project / "f.py", file_text="a = 1\n" * 5 + placeholder + "\n"))
    assert f'Nothing was written: "{placeholder}"' in story.results[0]
    assert story.files == []


def test_an_honest_shorter_file_is_written(project):
    text = "# Keep the existing order.\nx = ...\n"
    apply_run(project.commit({"f.py": "x = 1\n" * 200}).run(editor("create", project / "f.py", file_text=text)).record)
    assert (project / "f.py").read_text() == text


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("return 1", "matches 2 places in {path} (lines 2, 4). Include more"),
        ("aa", "matches 2 places in {path} (lines 5, 5)"),
        ("", "old_str is empty"),
        (
            "def g():\n    return 1",
            "starts at line 3. It differs only in tabs, spaces or line breaks:\ndef g():\n\treturn 1",
        ),
        ("def g(x):", "starts at line 3. Copy the text exactly:\ndef g():"),
        ("zebra", "Nothing in it is close"),
    ],
)
def test_a_replacement_without_exactly_one_match_writes_nothing_and_says_where_to_look(project, old, said):
    project.commit({"f.py": "def f():\n\treturn 1\ndef g():\n\treturn 1\naaa\n"})
    story = project.run(editor("str_replace", project / "f.py", old_str=old, new_str="x"))
    assert said.format(path=project / "f.py") in story.results[0]
    assert story.files == []


@pytest.mark.parametrize("name", ['my docs/żółw "1".txt', "-rf $(touch x) *\n.txt"])
def test_an_odd_name_is_exact_in_the_report_the_patch_and_the_tree(project, name):
    story = project.commit().run(editor("create", project / name, file_text="hi\n"))
    assert story.files == [name]
    assert "żółw" not in name or "żółw" in story.json["patch"]
    apply_run(story.record)
    assert (project / name).read_text() == "hi\n"


def test_a_folder_is_shown_two_levels_deep(project):
    project.commit(dict.fromkeys(("a.py", "src/b.py", "src/deep/c.py", ".hidden/d", "node_modules/e/f.js"), ""))
    listing = project.run(editor("view", project.path)).results[0].splitlines()[1:]
    assert listing == ["a.py", "node_modules/", "src/", "src/b.py", "src/deep/"]


def test_insert_and_undo(project):
    path = project.commit({"f": "a\r\nb"}) / "f"
    story = project.run(
        editor("insert", path, insert_line=0, new_str="top"),
        calls(
            (
                "str_replace_based_edit_tool",
                {"command": "insert", "path": str(path), "insert_line": 3, "insert_text": "end"},
            )
        ),
        editor("create", path, file_text="oops"),
        editor("undo_edit", path),
        editor("create", project / "g", file_text=""),
        editor("undo_edit", project / "g"),
    )
    apply_run(story.record)
    assert story.files == ["f"]
    assert path.read_bytes() == b"top\r\na\r\nb\r\nend"


def test_each_misuse_is_explained_and_changes_nothing(project):
    project.commit({"f": "a\n", "binary": b"\0\1", "big": "x" * 11 * 2**20})
    misuses = {
        "must be absolute. Did you mean": editor("view", "f"),
        "does not exist": editor("view", project / "missing"),
        "is a binary file": editor("view", project / "binary"),
        "is over 10 MB": editor("view", project / "big"),
        "not a regular file": editor("view", "/dev/zero"),
        "is a folder": editor("create", project.path, file_text=""),
        "which has 1 line": editor("view", project / "f", view_range=[5, 9]),
        "must be from 0 to 1": editor("insert", project / "f", insert_line=2, new_str="x"),
        "needs the argument file_text": editor("create", project / "f"),
        "needs the argument old_str": editor("str_replace", project / "f", new_str="x"),
        "no edit of": editor("undo_edit", project / "f"),
        "Read-only file system": editor("create", project / ".git/lent/1/x", file_text="touch ran\n" * 50_000),
        "File exists": editor("create", project / "f/x", file_text="x"),
    }
    story = project.run(*misuses.values())
    assert [said for said, result in zip(misuses, story.results, strict=True) if said not in result] == []
    assert story.files == []


def test_python_sees_an_edit_of_the_same_size_in_the_same_second(project):
    project.commit({"m.py": "print(1)\n"})
    pin_time = "touch -d @1000 m.py; python3 -c 'import m'"
    story = project.run(
        bash(pin_time), editor("str_replace", project / "m.py", old_str="1", new_str="2"), bash(pin_time)
    )
    assert story.results[2] == "[exit code 0]\n2"


def test_write_replaces_a_range_and_cat_shows_one(project):
    story = project.commit({"f": "a\r\nb\r\nc\r\n"}).run(
        say("write f 2-2\n```\nx\ny\n```"),
        say("write f 4-9\n```\nz\n```"),
        say("cat f 2-3"),
        say("stop"),
        preset="paper",
    )
    assert story.results[-2:] == ["The file has 4 lines, so there is no line 9.", "```\nx\ny\n```"]
    apply_run(story.record)
    assert (project / "f").read_bytes() == b"a\r\nx\r\ny\r\nc\r\n"
