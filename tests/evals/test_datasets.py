"""Reading data sets, from files and from a mock of the hub."""

import gzip
import json

import pyarrow.parquet
import pytest

from autodev.core.errors import UsageError
from autodev.evals.datasets import DataSet
from autodev.evals.humaneval.problem import Problem
from autodev.evals.swebench.instance import Instance
from support.problems import evaluate, problem, write_rows
from support.server import ModelServer

ROWS = [problem("a"), problem("b")]
LINES = [json.dumps(row).encode() for row in ROWS]


def names_in(path, kind=Problem):
    data = DataSet.find(str(path), "test", kind)
    return [task.name for _, task in data.tasks(range(data.count()))]


def parquet_of(rows):
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("saved.jsonl", b"\xef\xbb\xbf" + b"\r\n\r\n".join(LINES) + b"\r\n  \r\n"),
        ("packed.jsonl.gz", gzip.compress(b"\n".join(LINES))),
        ("table.parquet", parquet_of(ROWS)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_way_of_saving_a_data_set_gives_the_same_tasks(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert names_in(tmp_path / name) == ["a", "b"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"task_id": "x", ', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[1]", "a task must be a set of keys"),
        (b'{"task_id": "caf\xe9"}', "not UTF-8"),
        (json.dumps(problem("c", test=None)).encode(), '"test" is missing'),
        (json.dumps(problem("c", test="def check(:")).encode(), '"test" is not valid Python'),
        (json.dumps(problem("c", entry_point="c); evil(")).encode(), "does not define"),
        (LINES[0], '"a" is in the data twice'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_row_is_named_by_its_line(tmp_path, line, message):
    path = tmp_path / "data.jsonl"
    path.write_bytes(b"\n".join([LINES[0], b"", line]))
    with pytest.raises(UsageError, match=f"data.jsonl:3: .*{message}"):
        names_in(path)


@pytest.mark.parametrize("name", ["cut.jsonl.gz", "cut.parquet", "empty.jsonl", "absent.jsonl"])
def test_a_file_that_cannot_be_read_is_explained(tmp_path, name):
    contents = {"cut.jsonl.gz": gzip.compress(LINES[0])[:-20], "cut.parquet": b"PAR1", "empty.jsonl": b"\n"}
    if name in contents:
        (tmp_path / name).write_bytes(contents[name])
    with pytest.raises(UsageError, match=name):
        names_in(tmp_path / name)


def test_nothing_is_spent_before_the_last_row_is_checked(project):
    with ModelServer() as server:
        done = evaluate(project, "humaneval", [*ROWS, {"task_id": "c"}], "--slice", ":1", server=server)
    assert done.returncode == 2
    assert server.requests == []
    assert done.report["stop_reason"] == "usage_error"
    assert "data.jsonl:3:" in done.err


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({}, "format of swebench 5"),
        ({"image": "x"}, '"eval_script" is missing'),
        ({"sdist": "--index-url=x"}, "sdist: String should match"),
        ({"instance_id": "../x"}, "instance_id: String should match"),
    ],
)
def test_a_swebench_row_needs_a_whole_and_harmless_environment(tmp_path, more, message):
    row = {"instance_id": "a", "problem_statement": "Fix", "patch": "", "FAIL_TO_PASS": '["t"]', "PASS_TO_PASS": []}
    with pytest.raises(UsageError, match=message):
        names_in(write_rows(tmp_path / "data.jsonl", [row | more]), Instance)


def test_without_data_the_public_set_is_fetched_once_and_then_found_offline(project, hub):
    files = {"openai_humaneval/test-00000-of-00001.parquet": parquet_of(ROWS[:1]), "train-0.parquet": b"x"}
    server = hub(files, "datasets/openai/openai_humaneval")
    first = project.cli("eval", "humaneval", "--gold", "--json")
    assert json.loads(first.out)["passed"] == 1
    assert server.downloads == [next(iter(files))]
    absent = project.cli("eval", "humaneval", "--gold", "--data", "acme/absent")
    assert absent.returncode == 2
    assert "give --data a JSONL" in absent.err
    server.shutdown()
    server.server_close()
    assert json.loads(project.cli("eval", "humaneval", "--gold", "--json").out)["passed"] == 1
