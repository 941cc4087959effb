"""The steps of action.yml. An issue's text goes from the event's file to AutoDev's input, and through no shell."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from autodev.core.errors import AutoDevError, UsageError
from autodev.core.escaping import one_line
from autodev.github.issues import objective_from
from autodev.ui.cli.annotations import annotation, escape_workflow_commands

_WORK_FOLDER = Path(os.environ["RUNNER_TEMP"], "autodev")
_OBJECTIVE = _WORK_FOLDER / "objective.txt"
_SERVER = os.environ["GITHUB_SERVER_URL"]
_EXIT_UNVERIFIED = 3
_VERDICT_ANNOTATION = re.compile(r"::\w+ title=AutoDev's checks%3A (\w+)::")
# The token stays in the environment: it is in no file, and on no command line.
_CREDENTIAL_HELPER = '!f() { echo username=x-access-token; echo "password=$GH_TOKEN"; }; f'


def read(event: dict[str, Any]) -> int:
    """Save the issue as the objective, as it was when it was labelled. Its author could have rewritten it since."""
    _sign_in()
    _OBJECTIVE.write_text(objective_from(event["issue"], Path()), encoding="utf-8")
    return 0


def work(event: dict[str, Any]) -> int:
    """Resolve the issue, or review or verify the pull request, whichever started the workflow."""
    try:
        flags = shlex.split(os.environ["ARGUMENTS"], comments=True)
    except ValueError as error:
        raise UsageError(f"The input `arguments` cannot be read: {error}. Look at its quoting.") from None
    mode = os.environ["MODE"]
    if mode not in ("agent", "verify"):
        raise UsageError(f"The input `mode` is `agent` or `verify`, and not `{mode}`. Correct it.")
    match os.environ["GITHUB_EVENT_NAME"]:
        case "pull_request" if mode == "verify":
            return _verify(event["pull_request"], flags)
        case other if mode == "verify":
            raise UsageError(f"The mode `verify` runs on `pull_request`, and not on `{other}`. Change `on:`.")
        case "issues":
            return _resolve(flags)
        case "pull_request":
            return _review(event["pull_request"], flags)
        case other:
            raise UsageError(f"AutoDev runs on `issues` and `pull_request`, and not on `{other}`. Change `on:`.")


def propose(_: dict[str, Any]) -> int:
    """Push the run's work with the workflow's token, and open a draft pull request."""
    _sign_in()
    count = int(os.environ.get("GIT_CONFIG_COUNT", 0))
    # The empty one drops any helper that the runner has, which could store the token.
    for number, helper in enumerate(("", _CREDENTIAL_HELPER), count):
        os.environ[f"GIT_CONFIG_KEY_{number}"] = f"credential.{_SERVER}.helper"
        os.environ[f"GIT_CONFIG_VALUE_{number}"] = helper
    os.environ["GIT_CONFIG_COUNT"] = str(count + 2)
    code, url = _autodev("apply", os.environ["RUN_ID"], "--pr")
    if code:
        raise AutoDevError("No pull request was opened. The log says why.")
    _set_outputs({"pull-request": url.strip()})
    print(annotation("notice", url.strip(), title="AutoDev opened a draft pull request"))
    return 0


def _resolve(flags: list[str]) -> int:
    """Work on the issue. The step succeeds if there is a patch, whatever its verdict."""
    code, output = _autodev("run", "-", "--json", *flags, objective=_OBJECTIVE)
    if not output.startswith("{"):
        raise AutoDevError(f"AutoDev gave no result (exit code {code}). The log says why.")
    result = json.loads(output)
    _set_outputs({"verdict": result["verdict"], "exit-code": code, "run-id": result["run_id"] or ""})
    if code:
        level = "warning" if result["patch"] else "error"
        message = one_line(result["error"] or result["summary"])
        print(annotation(level, message, title=f"AutoDev: {result['verdict']}"))
    if result["patch"]:
        return 0
    return code or 1


def _review(pull: dict[str, Any], flags: list[str]) -> int:
    """Review the pull request, unless it comes from a fork. Having no checks to run does not fail the step."""
    head_repository = pull["head"]["repo"] or {}  # None for a fork that was deleted
    if head_repository.get("full_name") != pull["base"]["repo"]["full_name"]:
        print(annotation("notice", "A pull request from a fork gets no secrets, and so no review.", title="AutoDev"))
        return 0
    code, annotations = _autodev("review", f"refs/remotes/origin/{pull['base']['ref']}", "--github", *flags)
    print(annotations, end="")
    _set_outputs({"exit-code": code})
    return 0 if code == _EXIT_UNVERIFIED else code


def _verify(pull: dict[str, Any], flags: list[str]) -> int:
    """Verify the pull request, a fork's too: no secret is needed, and its code runs only in the sandbox."""
    code, annotations = _autodev("verify", f"refs/remotes/origin/{pull['base']['ref']}", "--github", *flags)
    print(annotations, end="")
    title = _VERDICT_ANNOTATION.match(annotations)
    _set_outputs({"exit-code": code, "verdict": title[1] if title else "unverified"})
    return code


def _sign_in() -> None:
    """Point `gh` at the workflow's server, which may be GitHub Enterprise."""
    os.environ.update(GH_HOST=urlsplit(_SERVER).netloc, GH_ENTERPRISE_TOKEN=os.environ["GH_TOKEN"])


def _autodev(*arguments: str, objective: Path = Path(os.devnull)) -> tuple[int, str]:
    """Run AutoDev, and return its exit code and its standard output.

    Its progress quotes the issue and the model, so workflow commands in that are escaped.
    """
    # -P, or a folder named autodev in the checkout would run on the host.
    command = [sys.executable, "-P", "-m", "autodev", *arguments]
    environment = {"AUTODEV_HOME": str(_WORK_FOLDER / "store")} | os.environ
    environment["PATH"] += f"{os.pathsep}{_WORK_FOLDER}/.tools/usr/bin"
    with objective.open("rb") as stdin, (_WORK_FOLDER / "output").open("w+", encoding="utf-8") as output:
        with subprocess.Popen(command, stdin=stdin, stdout=output, stderr=subprocess.PIPE, env=environment) as process:
            for number in (signal.SIGINT, signal.SIGTERM):  # how the runner cancels a job
                signal.signal(number, lambda *_: process.terminate())
            for line in process.stderr or ():
                print(escape_workflow_commands(line.decode(errors="replace")), end="", flush=True)
        output.seek(0)
        return process.returncode, output.read()


def _set_outputs(values: dict[str, object]) -> None:
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
        file.writelines(f"{name}={value}\n" for name, value in values.items())


if __name__ == "__main__":
    step = {"read": read, "work": work, "propose": propose}[sys.argv[1]]
    try:
        sys.exit(step(json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())))
    except AutoDevError as error:
        print(annotation("error", str(error), title="AutoDev"))
        sys.exit(1)
