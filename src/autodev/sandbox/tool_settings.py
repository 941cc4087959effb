"""Rewrites the user's settings for build tools, so that a sandbox gets their mirrors and versions but no credentials.

Only settings that are listed here are kept. The files come from the home folder and from above the repository, so a
folder that one of them names is the user's choice, and may be mounted.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from urllib.parse import unquote
from xml.etree import ElementTree

from autodev.sandbox.host_paths import read_table, read_text, user_path

GRADLE_HOME = ".cache/gradle"  # in the sandbox's home folder, as ~/.gradle there holds the user's read-only parts

_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
_MAY_HOLD_CREDENTIAL = re.compile(r"passw|pwd|token|secret|credential|auth|key|://[^/\s]*@", re.IGNORECASE)
_CARGO_KEYS = {
    "source": ("replace-with", "registry", "directory", "local-registry", "git", "branch", "tag", "rev"),
    "registries": ("index",),
}
_MAVEN_REPOSITORY = ("id", "url", "layout", "releases", "snapshots")
# For each element that is kept, which of its children are.
_MAVEN_CHILDREN = {
    "settings": ("localRepository", "offline", "mirrors", "profiles", "activeProfiles", "pluginGroups"),
    "mirrors": ("mirror",),
    "mirror": ("id", "url", "mirrorOf", "layout", "mirrorOfLayouts", "blocked"),
    "profiles": ("profile",),
    "profile": ("id", "activation", "repositories", "pluginRepositories"),
    "activation": ("activeByDefault", "jdk"),
    "repositories": ("repository",),
    "pluginRepositories": ("pluginRepository",),
    "repository": _MAVEN_REPOSITORY,
    "pluginRepository": _MAVEN_REPOSITORY,
    "releases": ("enabled", "updatePolicy", "checksumPolicy"),
    "snapshots": ("enabled", "updatePolicy", "checksumPolicy"),
    "activeProfiles": ("activeProfile",),
    "pluginGroups": ("pluginGroup",),
}
_GO_VARIABLES = ("GOFLAGS", "GOPATH", "GOMODCACHE", "GO111MODULE", "GOTOOLCHAIN", "GOEXPERIMENT", "CGO_ENABLED")
_GRADLE_INIT_SCRIPT = """\
if (System.getenv('AUTODEV_OFFLINE')) gradle.startParameter.offline = true
allprojects {
    tasks.withType(Test).configureEach {
        outputs.upToDateWhen { false }
        outputs.doNotCacheIf('A check must run its tests') { true }
    }
}
"""
# Gradle's wrapper locks a file beside each distribution, so that folder must be writable.
_GRADLE_SCRIPT = """
mkdir -p "$GRADLE_USER_HOME"/init.d
for found in {host}/wrapper/dists/*/*/*.ok; do
    [ -f "$found" ] || continue
    copy=$GRADLE_USER_HOME/${{found#{host}/}}
    [ -f "$copy" ] || {{ mkdir -p "${{copy%/*}}" && ln -sf "${{found%/*}}"/*/ "${{copy%/*}}" && : >"$copy"; }}
done
"""


@dataclass
class ToolSettings:
    """What a sandbox gets in place of the user's settings."""

    files: dict[Path, str] = field(default_factory=dict)  # the content to show at each path
    folders: list[Path] = field(default_factory=list)  # those that the settings name, such as a local mirror
    variables: dict[str, str] = field(default_factory=dict)
    script: str = ""  # runs when the sandbox starts


def add_version_settings(settings: ToolSettings, repository: Path) -> None:
    """Add the versions that asdf and mise would choose where the repository chooses none."""
    home = Path.home()
    versions: dict[str, str] = {}
    for folder in (*repository.parents, home):
        for tool, version in re.findall(
            r"^([\w:/@.-]+) +([^#\n]+)", read_text(folder / ".tool-versions"), re.MULTILINE
        ):
            versions.setdefault(tool, version)
    if versions:
        settings.files[home / ".tool-versions"] = "".join(f"{tool} {version}\n" for tool, version in versions.items())
    if legacy := re.search(r"^legacy_version_file.*", read_text(home / ".asdfrc"), re.MULTILINE):
        settings.files[home / ".asdfrc"] = f"{legacy[0]}\n"

    if not user_path(".local/share/mise", "MISE_DATA_DIR").is_dir():
        return
    settings.variables["MISE_TRUSTED_CONFIG_PATHS"] = "/"  # whatever a file of mise's runs, it runs in the sandbox
    files = [folder / name for folder in repository.parents for name in ("mise.toml", ".mise.toml")]
    tools: dict[str, object] = {}
    for file in (*files, user_path(".config/mise", "MISE_CONFIG_DIR") / "config.toml"):
        for tool, version in read_table(file, "tools").items():
            tools.setdefault(tool, version.get("version") if isinstance(version, dict) else version)
    if tools:
        settings.files[home / ".config/mise/config.toml"] = _toml_table(["tools"], tools)


def add_cargo_settings(settings: ToolSettings, repository: Path) -> None:
    """Add Cargo's replaced sources and its registries. Of several files, the nearest to the repository counts."""
    cargo_home = user_path(".cargo", "CARGO_HOME")
    tables: dict[tuple[str, str], dict[str, object]] = {}
    for folder in (*(parent / ".cargo" for parent in repository.parents), cargo_home):
        for file in (folder / "config", folder / "config.toml"):
            for section, name, table in _cargo_tables(file):
                tables.setdefault((section, name), table)
    for table in tables.values():
        settings.folders += [Path(str(table[key])) for key in ("directory", "local-registry") if key in table]
    if tables:
        text = "".join(_toml_table(list(names), table) for names, table in tables.items())
        settings.files[cargo_home / "config.toml"] = text


def _cargo_tables(file: Path) -> Iterator[tuple[str, str, dict[str, object]]]:
    for section, keys in _CARGO_KEYS.items():
        for name, table in read_table(file, section).items():
            if not isinstance(table, dict):
                continue
            kept = {key: table[key] for key in keys if key in table}
            for key in kept.keys() & {"directory", "local-registry"}:
                kept[key] = os.path.normpath(file.parent.parent / str(kept[key]))
            yield section, name, kept


def add_maven_settings(settings: ToolSettings, installations: list[Path], with_user_file: bool) -> None:
    """Add Maven's mirrors, repositories and offline mode, from the user's file and from each installation's."""
    home = Path.home()
    shared_files = [Path("/etc/maven/settings.xml"), *(root / "conf/settings.xml" for root in installations)]
    files = [file.resolve() for file in shared_files if os.path.isfile(file)]
    if with_user_file and os.path.isfile(home / ".m2/settings.xml"):
        files.append(home / ".m2/settings.xml")
    for file in files:
        try:
            kept = _kept_of_maven(ElementTree.fromstring(read_text(file)))
        except (ElementTree.ParseError, LookupError, ValueError):
            kept = ElementTree.Element("settings")
        settings.files[file] = ElementTree.tostring(kept, encoding="unicode")
        for element in (*kept.iter("localRepository"), *kept.iter("url")):
            location = (element.text or "").replace("${user.home}", str(home))
            if element.tag == "localRepository":
                settings.folders.append(Path(location))
            elif location.startswith("file:"):
                settings.folders.append(Path("/", unquote(location.removeprefix("file:")).lstrip("/")))


def _kept_of_maven(element: ElementTree.Element) -> ElementTree.Element:
    """Return a copy of an element of Maven's settings, with only the listed children, and no login in a URL."""
    name = element.tag.rpartition("}")[2]
    kept = ElementTree.Element(name)
    kept.text = _USER_IN_URL.sub("", (element.text or "").strip())
    allowed = _MAVEN_CHILDREN.get(name, ())
    kept.extend(_kept_of_maven(child) for child in element if child.tag.rpartition("}")[2] in allowed)
    return kept


def add_gradle_settings(settings: ToolSettings) -> None:
    """Give Gradle a home of its own, with the user's downloads, and those settings that mention no credential."""
    host = user_path(".gradle", "GRADLE_USER_HOME")
    if not host.is_dir():
        return
    settings.folders += [host / "caches/modules-2", host / "wrapper/dists", host / "jdks"]
    settings.variables["GRADLE_USER_HOME"] = str(Path.home() / GRADLE_HOME)
    if (host / "caches/modules-2").is_dir():
        settings.variables["GRADLE_RO_DEP_CACHE"] = str(host / "caches")

    properties = re.findall(
        r"^org\.gradle\.(?!project\.)[^\\\n]*$", read_text(host / "gradle.properties"), re.MULTILINE
    )
    jdks = ",".join(str(java.parent.parent) for java in host.glob("jdks/*/bin/java"))
    lines = [f"org.gradle.java.installations.paths={jdks}"] if jdks else []
    lines += [line for line in properties if not _MAY_HOLD_CREDENTIAL.search(line)]
    files = {"gradle.properties": "\n".join(lines), "init.d/autodev.gradle": _GRADLE_INIT_SCRIPT}
    for file in (*host.glob("init.gradle*"), *host.glob("init.d/*.gradle*")):
        text = read_text(file)
        if not _MAY_HOLD_CREDENTIAL.search(text):
            files[f"init.d/{file.name}"] = text
    # That home outlasts a check, which may have left links in it. So its files are written from inside.
    settings.script += _GRADLE_SCRIPT.format(host=quote(str(host)))
    for name, text in files.items():
        settings.script += f'printf %s {quote(text)} >"$GRADLE_USER_HOME"/{quote(name)}\n'


def add_go_settings(settings: ToolSettings) -> None:
    """Add the variables that choose how Go builds and where its modules are, also those set with `go env -w`."""
    written = dict(re.findall(r"^(\w+)=(.*)$", read_text(user_path(".config/go/env", "GOENV")), re.MULTILINE))
    for name in _GO_VARIABLES:
        value = os.environ.get(name) or written.get(name)
        if value and (name != "GOFLAGS" or not _MAY_HOLD_CREDENTIAL.search(value)):
            settings.variables[name] = value
    if "GOMODCACHE" in settings.variables:
        settings.folders.append(Path(settings.variables["GOMODCACHE"]))
    if "GOPATH" in settings.variables:
        settings.folders.append(Path(settings.variables["GOPATH"].split(os.pathsep)[0], "pkg/mod"))


def _toml_table(names: list[str], values: Mapping[str, object]) -> str:
    """Write a table of strings and lists of strings, which JSON spells as TOML does. Other values are left out."""
    lines = [f"[{'.'.join(json.dumps(name, ensure_ascii=False) for name in names)}]"]
    for key, value in values.items():
        parts = value if isinstance(value, list) else [value]
        if all(isinstance(part, str) for part in parts):
            lines.append(f"{json.dumps(key, ensure_ascii=False)} = {json.dumps(value, ensure_ascii=False)}")
    return _USER_IN_URL.sub("", "\n".join(lines) + "\n")
