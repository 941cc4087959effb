"""Which files declare a project's dependencies, and which of their lines are new ones."""

from autodev.languages.base import Files
from autodev.languages.manifests import inputs_of_setup, new_entries


def test_a_manifest_among_a_tests_data_declares_nothing():
    paths = ["package.json", "__fixtures__/a/package.json", "tests/data/setup.py", "tests/requirements.txt"]
    assert inputs_of_setup(Files(paths, lambda _: ""), []) == ["package.json", "tests/requirements.txt"]


def test_a_new_name_or_version_is_no_new_dependency():
    new = b'{\n"name": "b",\n"version": "2.0.0",\n"dependencies": {\n"left-pad": "1"\n}}'
    assert new_entries("package.json", b"{}", new) == ["left-pad: 1"]
