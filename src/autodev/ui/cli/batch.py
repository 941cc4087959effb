"""The grammar of `autodev batch` and `autodev eval`."""

import re
from pathlib import Path
from typing import Any

import click

from autodev.ui.cli.flags import Command, batch_flags, flag, json_flag, with_flags

_MOST_SAMPLES = 1000


def _slice(text: str) -> str:
    if not re.fullmatch(r"(-?\d{1,9})?:(-?\d{1,9})?(:([1-9]\d{0,8})?)?", text):
        raise click.BadParameter("Give START:STOP:STEP, as in 0:10 or 0::8. The step must be above 0.")
    return text


def _eval_flags(command: Command) -> Command:
    own = (
        flag("--data", "PATH", "A JSONL or Parquet file, or a name on the Hugging Face hub.", "the public set"),
        flag("--split", "NAME", "Of a data set on the hub.", "test"),
        flag("--slice", "START:STOP:STEP", "These tasks only, counting from 0.", type=_slice),
        click.option("--gold", is_flag=True, help="Check that the data set's own answers pass, and empty ones fail."),
    )
    return with_flags(own, batch_flags(command))


def _humaneval_flags(command: Command) -> Command:
    own = (
        flag("--samples", "N", "Attempts at each task, for pass@k.", 1, type=click.IntRange(1, _MOST_SAMPLES)),
        click.option("--zero-shot/--no-zero-shot", default=True, help="Also ask the model once, with no tools."),
    )
    return _eval_flags(with_flags(own, command))


@click.command("batch")
@click.argument("file", type=Path)
@batch_flags
def batch_command(file: Path, **flags: Any) -> int:
    """Run each objective in FILE, and print one table of verdicts.

    FILE is a YAML list or JSON Lines. A task has an `objective` and a `repo`, and may have `checks`, an `id` and a
    `ref`. Run the same command again to go on where it stopped.
    """
    from autodev.ui.cli.batch_actions import batch

    return batch(file, flags)


@click.group("eval")
def eval_command() -> None:
    """Measure a model on a public benchmark. Run the same command again to go on where it stopped.

    With --gold and no --model, only the data set's own answers are graded.
    """


@eval_command.command("humaneval")
@click.option("--visible-tests", is_flag=True, help="Let the agent read and run the grading tests.")
@_humaneval_flags
def humaneval_command(visible_tests: bool, **flags: Any) -> int:
    """Write functions from their docstrings. By default: the paper preset, and 20 steps."""
    from autodev.evals.humaneval.functions import HumanEvalSuite
    from autodev.ui.cli.batch_actions import run_suite

    return run_suite(HumanEvalSuite(visible_tests), flags)


@eval_command.command("testgen")
@_humaneval_flags
def testgen_command(**flags: Any) -> int:
    """Write tests for HumanEval's reference solutions. By default: the testgen preset, and 20 steps."""
    from autodev.evals.humaneval.testgen import TestGenSuite
    from autodev.ui.cli.batch_actions import run_suite

    return run_suite(TestGenSuite(), flags)


@eval_command.command("swebench")
@click.option(
    "--grade-online", is_flag=True, help="Grade as the harness does by itself: with the network and SYS_ADMIN."
)
@_eval_flags
def swebench_command(grade_online: bool, **flags: Any) -> int:
    """Resolve real issues, graded by the official harness."""
    from autodev.evals.swebench.issues import SweBenchSuite
    from autodev.ui.cli.batch_actions import run_suite

    return run_suite(SweBenchSuite(grade_online), flags)


@eval_command.command("compare")
@click.argument("a", type=Path)
@click.argument("b", type=Path)
@json_flag
def compare_command(a: Path, b: Path, as_json: bool) -> None:
    """Pair two results task by task. A and B are --out folders, or their report.json."""
    from autodev.ui.cli.batch_actions import show_comparison

    show_comparison(a, b, as_json)
