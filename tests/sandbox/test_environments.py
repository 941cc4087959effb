"""Finding the project's environment wherever the host keeps it, and activating it in the sandbox."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from autodev.sandbox.python_environments import find_environment
from autodev.sandbox.toolchains import find_toolchains
from support.sandboxes import printed, workspace_of


def make_venv(folder, source=None):
    """Create a virtual environment. With `source`, it imports from that folder, as after an editable install."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    if source:
        (packages / "editable.pth").write_text(f"{source}\n")
    return packages


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
        (folder / name).chmod(0o755)


def path_hash(algorithm, path):
    return base64.urlsafe_b64encode(hashlib.new(algorithm, bytes(path)).digest()).decode()[:8]


@pytest.fixture(autouse=True)
def no_tool_variables(home, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("XDG_", "CARGO_", "GO", "GRADLE_", "CONDA_", "POETRY_", "UV_", "VIRTUAL_ENV", "COREPACK_")):
            monkeypatch.delenv(name)


@pytest.mark.usefixtures("either_bwrap")
def test_a_packages_environment_is_activated_while_commands_start_in_the_runs_folder(project, tmp_path):
    project.commit({".gitignore": ".venv/\n", "pkg/src/mod.py": "print('copy')\n"})
    make_venv(project / ".venv")
    make_venv(project / "pkg/.venv", source=project / "pkg/src")
    workspace = workspace_of(project, tmp_path)
    project.write({"pkg/src/mod.py": "print('host')\n"})
    lines = printed(workspace, "pwd; echo $VIRTUAL_ENV; python3 -m mod", package="pkg").splitlines()
    assert lines == [str(project.path), str(project / "pkg/.venv"), "copy"]


# The first file is in the environment that is the project's. The others belong to another project, or are not chosen.
LAYOUTS = {
    "poetry": {
        ".cache/pypoetry/virtualenvs/shop-{sha256}-py3.11/pyvenv.cfg": "",
        ".cache/pypoetry/virtualenvs/shop-{sha256}-py3.12/pyvenv.cfg": "",
        ".cache/pypoetry/virtualenvs/shop-AAAAAAAA-py3.11/pyvenv.cfg": "",
        ".cache/pypoetry/virtualenvs/envs.toml": '["shop-{sha256}"]\nminor = "3.11"',
    },
    "poetry, moved by the user": {
        "envs/shop-{sha256}-py3.11/pyvenv.cfg": "",
        ".config/pypoetry/config.toml": '[virtualenvs]\npath = "~/envs"',
    },
    "pdm": {".local/share/pdm/venvs/shop-{md5}-3.11/pyvenv.cfg": ""},
    "hatch": {
        ".local/share/hatch/env/virtual/shop/{sha256}/test/pyvenv.cfg": "",
        ".local/share/hatch/env/virtual/shop/{sha256}/docs/pyvenv.cfg": "",
    },
    "pipenv": {
        ".local/share/virtualenvs/shop-x/pyvenv.cfg": "",
        ".local/share/virtualenvs/shop-x/.project": "{project}",
        ".local/share/virtualenvs/other-x/pyvenv.cfg": "",
        ".local/share/virtualenvs/other-x/.project": "/other",
    },
    "conda": {
        "conda/envs/shop/conda-meta/history": "",
        "conda/envs/other/conda-meta/history": "",
        ".conda/environments.txt": "{home}/conda/envs/other\n{home}/conda/envs/shop\n",
    },
}


@pytest.mark.parametrize("tool", LAYOUTS)
def test_an_environment_is_found_where_its_tool_keeps_it(tmp_path, home, tool):
    project = tmp_path / "shop"
    write(project, {"pyproject.toml": "", "environment.yml": "name: other"})
    fields = {
        "sha256": path_hash("sha256", project),
        "md5": path_hash("md5", project),
        "project": project,
        "home": home,
    }
    files = {name.format(**fields): text.format(**fields) for name, text in LAYOUTS[tool].items()}
    write(home, files)
    first_file = home / next(iter(files))
    assert first_file.is_relative_to(find_environment(project, ".", ignored=()).path)


def test_a_packages_poetry_environment_outranks_the_roots_and_is_read_only(project, home, tmp_path):
    project.commit({".gitignore": ".venv/\n", "pkg/pyproject.toml": "", "pkg/src/mod.py": "print('copy')\n"})
    make_venv(project / ".venv")
    environment = home / f".cache/pypoetry/virtualenvs/pkg-{path_hash('sha256', project / 'pkg')}-py3.11"
    make_venv(environment, source=project / "pkg/src")
    command = 'echo $VIRTUAL_ENV $CI; python3 -m mod; touch "$VIRTUAL_ENV/x"'
    variables, imported, error = printed(workspace_of(project, tmp_path), command, package="pkg").splitlines()
    assert variables == f"{environment} true"
    assert imported == "copy"
    assert "Read-only" in error


def test_toxs_environment_imports_the_source_and_not_the_copy_that_tox_installed(project, tmp_path):
    project.commit({"src/mod.py": "print('source')\n"})
    (make_venv(project / ".tox/py") / "mod.py").write_text("print('installed')\n")
    assert printed(workspace_of(project, tmp_path), "python3 -m mod; echo ${VIRTUAL_ENV##*/}") == "source\npy"


@pytest.mark.parametrize(
    ("files", "links"),
    [
        ({".venv/pyvenv.cfg": "home = {private}/bin", ".venv/bin/python": ""}, {}),
        ({".venv/pyvenv.cfg": ""}, {".venv/bin/python": "bin/python"}),
        ({}, {".venv": "."}),
        ({}, {"node_modules/.bin/node": "bin/python"}),
        ({}, {".tox/py": "."}),
        ({".pdm-python": "{private}/bin/python"}, {}),
        ({"poetry.toml": '[virtualenvs]\npath = "{private}"'}, {}),
        ({".cargo/config.toml": '[source.a]\ndirectory = "{private}"'}, {}),
    ],
)
def test_a_repository_cannot_name_a_folder_to_have_it_mounted(tmp_path, home, files, links):
    private = home / "private"
    write(private, {"pyvenv.cfg": "", "bin/python": "", "lib/decoy": ""})
    project = tmp_path / "shop"
    write(project, {"pyproject.toml": ""} | {name: text.format(private=private) for name, text in files.items()})
    for name, target in links.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).symlink_to(private / target)
    assert not [path for path in find_toolchains(project, ".").mounted if path.is_relative_to(home)]


def test_the_programs_on_the_users_path_run_without_what_lies_beside_them(project, home, tmp_path, monkeypatch):
    write(home, {"npm/lib/node_modules/pm/cli": '#!/bin/sh\ncat "$(readlink -f "$0").txt"'})
    write(home, {"npm/lib/node_modules/pm/cli.txt": "pm\n", ".cache/node/corepack/v1/pinned": "pinned\n"})
    write(home, {"npm/etc/npmrc": "decoy", "npm/notes": "decoy", "bin/backup": "#!/bin/sh\necho decoy"})
    (home / "npm/bin").mkdir()
    (home / "npm/bin/pm").symlink_to("../lib/node_modules/pm/cli")
    shutil.copy(shutil.which("echo"), home / "bin/compiled")
    monkeypatch.setenv("PATH", f"{home}/npm/bin:{home}/bin:{os.environ['PATH']}")
    command = "pm; cat ~/.cache/node/corepack/v1/pinned; type -P compiled; grep -r decoy ~"
    assert printed(workspace_of(project, tmp_path), command).splitlines() == ["pm", "pinned", f"{home}/bin/compiled"]


def test_personal_files_and_other_versions_credentials_stay_out(project, home, tmp_path, monkeypatch):
    decoys = [
        *("scripts/.env", "scripts/deploy", "tools/notes", "tools/lib/x", "prefix/notes"),
        *("dotfiles/bin/backup", "dotfiles/lib/keys.sh", ".nvm/versions/node/v18/etc/npmrc"),
        *("conda/envs/prod/conda-meta/state", "conda/envs/prod/etc/conda/activate.d/keys.sh"),
        ".pyenv/versions/3.9/pip.conf",
    ]
    write(home, dict.fromkeys(decoys, "decoy"))
    clone = [".cargo/git/db/a-1/FETCH_HEAD", ".cargo/git/db/a-1/config"]
    write(home, dict.fromkeys(clone, "https://me:decoy@git.example/a\n"))
    write(home, {"conda/conda-meta/history": "", "conda/bin/conda": "echo conda", "tools/bin/node": "echo node"})
    write(home, {"prefix/bin/ruby": "cat ~/prefix/lib/ruby/a", "prefix/lib/ruby/a": "ruby\n"})
    (home / "scripts/python").symlink_to(shutil.which("echo"))
    folders = [str(home / name) for name in ("scripts", "tools/bin", "dotfiles/bin", "conda/bin", "prefix/bin")]
    monkeypatch.setenv("PATH", os.pathsep.join([*folders, os.environ["PATH"]]))
    for name in ("NVM_DIR", "PYENV_ROOT"):
        monkeypatch.delenv(name, raising=False)
    command = f"~/scripts/python python; node; ruby; conda; cat ~/{clone[0]}; grep -rl decoy ~"
    lines = printed(workspace_of(project, tmp_path), command).splitlines()
    assert lines == ["python", "node", "ruby", "conda", "https://git.example/a"]


def test_build_tools_get_the_users_mirrors_and_versions_but_no_credentials(project, home, tmp_path):
    maven = (
        "<settings xmlns='urn:maven'><servers><server><password>decoy</password></server></servers><mirrors><mirror>"
        f"<url>file://{home}/jars</url></mirror><mirror><url>https://a:decoy@mirror.example</url></mirror></mirrors>"
        "<profiles><profile><properties><a>decoy</a></properties></profile></profiles></settings>"
    )
    files = {
        ".m2/settings.xml": maven,
        "jars/a": "a jar",
        ".cargo/config.toml": "[source.a]\ndirectory = 'crates'\n[registries.b]\nindex = 'b-index'\ntoken = 'decoy'",
        "crates/a": "a crate",
        ".gradle/gradle.properties": "org.gradle.parallel=true\nrepoPass=decoy\norg.gradle.jvmargs=-Dpassword=decoy",
        ".gradle/init.d/mirror.gradle": "mavenLocal()",
        ".gradle/init.d/login.gradle": "password 'decoy'",
        ".gradle/wrapper/dists/gradle-8/hash/gradle-8.zip.ok": "",
        ".gradle/wrapper/dists/gradle-8/hash/gradle-8/a": "a distribution",
        ".config/pypoetry/auth.toml": "decoy",
        ".config/mise/config.toml": "[env]\nA = 'decoy'\n[tools]\nnode = '22.1'",
        ".local/share/mise/installs/a": "",
        ".tool-versions": "python 3.12.1",
    }
    write(home, files)
    seen = printed(workspace_of(project, tmp_path), "grep -Rh . ~")
    assert "decoy" not in seen
    kept = ("https://mirror.example", "a jar", "b-index", "a crate", "parallel=true", "mavenLocal", "22.1", "3.12.1")
    assert [text for text in kept if text not in seen] == []
    assert seen.count("a distribution") == 2  # also in the folder where Gradle's wrapper can take its lock


def test_doctor_lists_what_is_mounted(project, home):
    write(home, {".cache/node/corepack/a": "", ".m2/settings.xml": "<settings/>"})
    lines = [line.strip(" |") for line in project.commit({"a": ""}).cli("doctor", "--check", "true").out.splitlines()]
    assert str(Path(home, ".cache/node/corepack")) in lines
    assert str(Path(home, ".m2/settings.xml")) in lines
