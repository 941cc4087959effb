"""A row of a SWE-bench data set: with the name of an official image, or with a recipe."""

import json
import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from autodev.evals.suite import Task
from autodev.runs.request import OBJECTIVE_BYTES

Names = Annotated[list[str], BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)]
# A name and a version, and nothing that pip would take for an option, a path or a URL.
Requirement = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.-]*(\[[\w,-]+\])?([=<>~!]=?[\w.*+!-]+,?)*$")]
_OF_AN_IMAGE = ("image", "eval_script", "log_parser")
_OF_A_RECIPE = ("sdist", "sdist_sha256", "python", "install", "test_command", "test_patch")


class Instance(Task):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    instance_id: str = Field(pattern=r"^\w[\w.-]{0,150}$")  # the harness makes folders and containers of it
    repo: str = ""
    version: str = ""
    problem_statement: str = Field(pattern=r"\S", max_length=OBJECTIVE_BYTES)
    patch: str
    test_patch: str = ""
    FAIL_TO_PASS: Names
    PASS_TO_PASS: Names
    log_parser: str = ""
    eval_type: str = Field("pass_and_fail", pattern="^(pass_and_fail|fail_only)$")

    image: str = ""
    eval_script: str = ""
    image_assets: Any = None

    sdist: Requirement | None = None
    sdist_sha256: str = Field("", pattern="^[0-9a-f]{64}$")
    python: str = Field("", pattern=r"^\d\.\d+$")
    pip: list[Requirement] = Field(default_factory=list)
    install: str = ""
    test_command: str = ""

    @property
    def name(self) -> str:
        return self.instance_id

    @property
    def activation(self) -> tuple[str, ...]:
        """An image activates conda in root's own ~/.bashrc, which another user cannot read."""
        if not (found := re.search(r"source (\S+)/bin/activate\s+conda activate (\w+)", self.eval_script)):
            return ()
        prefix, system = f"{found[1]}/envs/{found[2]}", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        return f"CONDA_PREFIX={prefix}", f"PATH={prefix}/bin:{found[1]}/bin:{system}"

    @model_validator(mode="after")
    def _has_an_environment(self) -> Self:
        if not (self.image or self.sdist):
            raise ValueError(
                'the task has no "image" and no "sdist". Use a data set in the format of swebench 5, such as '
                "SWE-bench/SWE-bench_Verified, or add a recipe."
            )
        if lacking := [key for key in (_OF_AN_IMAGE if self.image else _OF_A_RECIPE) if not getattr(self, key)]:
            raise ValueError(f'"{lacking[0]}" is missing, and {"an image" if self.image else "a recipe"} needs it.')
        if not (self.FAIL_TO_PASS or self.PASS_TO_PASS):
            raise ValueError("the task names no test, so any patch would pass. Fill in FAIL_TO_PASS.")
        return self
