"""Turns what an examiner wrote into an `Exam`, by running it on the files without the patch.

Nothing rests on the examiner's word. Its tests are kept by how they end there, and only its new test files are used.
"""

import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from autodev.core.concurrency import run_in_thread
from autodev.core.exam import ContradictedTest, Exam, ExamCommand, KeptTest
from autodev.core.text import join_limited, truncate_end
from autodev.languages.registry import is_test_file
from autodev.verification.classify import classify_patch
from autodev.verification.failure_text import cause_lines, fails_as_intended
from autodev.verification.file_checks import FileCheck, check_for_one_test, checks_for_files
from autodev.verification.instrument import describe_run
from autodev.verification.objective import declared_tests
from autodev.verification.plan import file_of_test
from autodev.verification.reports.names import split_name, without_parameters
from autodev.verification.reports.report import TestReport
from autodev.verification.runner import BASELINE_LABEL
from autodev.verification.verifier import Verifier
from autodev.workspace.git.objects import Change

MAX_FILES = 20
MAX_FILE_BYTES = 100_000
MAX_CONTRADICTED = 20
_MAX_RUN_ALONE = 30
_MAX_REASON_LENGTH = 400
_CONTRADICTS = re.compile(r"^\W{0,4}CONTRADICTS\W{0,3}:(?P<file>[^|\n]+)\|(?P<test>[^|\n]+)\|(?P<reason>.+)$", re.M)
_TOO_VAGUE = re.compile(r"^\W{0,4}TOO VAGUE\W{0,3}:\W*(?P<reason>.*)$", re.M)


@dataclass(frozen=True)
class _Claim:
    """The examiner's statement that the objective contradicts an old test."""

    file: str
    test: str
    reason: str


@dataclass
class ExamBuilder:
    """Builds the exam of one version of the examiner's files. `verifier` is that of the examiner's own run."""

    verifier: Verifier
    objective: str
    tree: str
    discarded: dict[str, str] = field(default_factory=dict)

    async def build(self, final_message: str) -> Exam:
        if vague := _TOO_VAGUE.search(final_message):
            reason = truncate_end(vague["reason"], _MAX_REASON_LENGTH)
            return Exam(problem=f"The examiner found the objective too vague to test: {reason}")

        changes = await self.verifier.changes(self.tree)
        files = await run_in_thread(self._new_test_files, changes)
        edited = [change.path for change in changes if change.old]
        unused_files = self.discarded | dict.fromkeys(edited, "Only new test files are used, and this is an old file.")
        self.discarded = {}  # the reasons about tests are listed before those about files
        commands = await self._run_new_tests(files) + await self._run_contradicted(_read_claims(final_message))

        discarded = self.discarded | unused_files
        exam = Exam(files=files, commands=tuple(commands), discarded=discarded, edited_source=bool(edited))
        if not files:
            return replace(exam, problem="The examiner wrote no new test file.")
        if all(test.is_guard for test in exam.tests):
            problem = "None of the examiner's tests fails without the patch in a usable way."
            if first := next(iter(discarded), None):
                problem += f" `{first}` was discarded. {discarded[first].rstrip('. ')}."
            return replace(exam, problem=problem)
        return exam

    def _new_test_files(self, changes: Sequence[Change]) -> dict[str, str]:
        """Return the text of each new file that belongs to the tests. This blocks."""
        workspace = self.verifier.check_runner.workspace
        added = [change for change in changes if not change.old]
        tests = classify_patch(added, [], workspace.trees, self.verifier.files(workspace.base)).new_tests
        blobs = {change.path: change.new for change in tests if change.new and stat.S_ISREG(change.new.mode)}
        blobs = dict(sorted(blobs.items(), key=lambda item: not is_test_file(item[0]))[:MAX_FILES])
        contents = workspace.trees.read(blobs.values())
        files = {}
        for change in added:
            if change.path not in blobs:
                self.discarded[change.path] = f"Only test files and their data are used, and at most {MAX_FILES}."
                continue
            content = contents[blobs[change.path]]
            text = content.decode(errors="replace")
            if len(content) > MAX_FILE_BYTES or text.encode() != content:
                self.discarded[change.path] = f"A file must be UTF-8 text of at most {MAX_FILE_BYTES:,} bytes."
            else:
                files[change.path] = text
        return files

    async def _run_new_tests(self, files: dict[str, str]) -> list[ExamCommand]:
        paths = [path for path in files if is_test_file(path)]
        checks = await self._checks_for(paths, self.tree)
        for path in set(paths).difference(path for found in checks for path in found.paths):
            self.discarded[path] = "The project's test runner does not take this file. Name and place it as the others."
        commands = [command for found in checks for command in await self._run_check(found, files)]

        # The user's own command may set up what a detected one lacks.
        tried = {found.check.command for found in checks}
        for check in await self.verifier.users_checks():
            if paths and not commands and check.command not in tried:
                discarded_so_far = self.discarded
                self.discarded = {}
                commands = await self._run_check(FileCheck(check, tuple(paths), is_whole_suite=True), files)
                if not commands:
                    self.discarded = discarded_so_far
        return commands

    async def _run_check(self, found: FileCheck, files: dict[str, str]) -> list[ExamCommand]:
        """Run some of the files, and return the commands that have a test worth keeping."""
        command = _command_of(found)
        report = await self._run_on_base(command, files)
        commands = [replace(command, tests=await self._keep_tests(report, command, found.paths))]
        # In Go, one test's panic ends the program, and the tests after it do not run.
        if any(result.status == "cut_short" for result in report.cases.values()):
            reported = {split_name(without_parameters(name))[1] for name in report.cases}
            left_out = [(path, name) for path in found.paths for name in declared_tests(files[path])]
            for path, name in [(path, name) for path, name in left_out if name not in reported][:_MAX_RUN_ALONE]:
                commands += await self._run_alone(found, path, name, files)
        return [command for command in commands if command.tests]

    async def _run_alone(self, found: FileCheck, path: str, name: str, files: dict[str, str]) -> list[ExamCommand]:
        alone = await run_in_thread(check_for_one_test, found.check, self.verifier.files(self.tree), path, name)
        if not alone:
            self.discarded[name] = "It does not run, as an earlier test ends the runner."
            return []
        command = ExamCommand(alone.command, alone.package_folder, is_whole_suite=False)
        report = await self._run_on_base(command, files)
        return [replace(command, tests=await self._keep_tests(report, command, [path]))]

    async def _keep_tests(self, report: TestReport, command: ExamCommand, paths: Sequence[str]) -> tuple[KeptTest, ...]:
        if report.run.status not in ("passed", "failed"):
            running = f" in {join_limited(test.name for test in report.running)}" if report.running else ""
            self.discarded |= dict.fromkeys(paths, f"`{command.command}` {describe_run(report.run)}{running}.")
            return ()
        names = [name for name in report.cases if file_of_test(report, name) in paths]
        if not names and report.cases:
            # This runner names no files, so the examiner's tests are those that it did not have before.
            before = await self._run_on_base(command, {})
            names = [name for name in report.cases if name not in before.cases]
        if not names:
            cause = truncate_end(" ".join(cause_lines(report.run.output)[-3:]), _MAX_REASON_LENGTH)
            self.discarded |= dict.fromkeys(paths, f"`{command.command}` reports no test of this file. {cause}")

        kept = []
        for name in names:
            result = report.cases[name]
            is_guard = result.status == "passed"
            if is_guard or (result.status == "failed" and fails_as_intended(result.message, self.objective)):
                kept.append(KeptTest(name, file_of_test(report, name), is_guard))
                continue
            cause = truncate_end(" ".join(cause_lines(result.message)[-3:]), _MAX_REASON_LENGTH)
            if result.status == "failed":
                self.discarded[name] = f"It fails by an error that the objective does not report: {cause}"
            elif result.status == "unbuilt":
                self.discarded[name] = (
                    f"It cannot be imported or built without the patch, so no test in it runs: {cause}"
                )
            elif result.status == "skipped":
                self.discarded[name] = "It is skipped."
        return tuple(kept)

    async def _run_contradicted(self, claims: Sequence[_Claim]) -> list[ExamCommand]:
        """Find each claimed test among the results of its file. It must pass without the patch."""
        paths = list(dict.fromkeys(claim.file for claim in claims))
        commands = []
        unmatched = list(claims)
        for found in await self._checks_for(paths, self.verifier.check_runner.workspace.base):
            command = _command_of(found)
            report = await self._run_on_base(command, {})
            tests = {}
            for claim in [claim for claim in unmatched if claim.file in found.paths]:
                if test := _match_claim(claim, report):
                    tests[test.name] = test
                    unmatched.remove(claim)
            if tests:
                commands.append(replace(command, contradicted=tuple(tests.values())))
        for claim in unmatched:
            reason = f"It is named as contradicted, but {claim.file} has no single passing test of that name."
            self.discarded[claim.test] = reason
        return commands

    async def _checks_for(self, paths: Sequence[str], tree: str) -> list[FileCheck]:
        verifier = self.verifier
        files = await run_in_thread(verifier.files, tree)
        folder = verifier.check_runner.workspace.folder
        return await run_in_thread(checks_for_files, files, folder, paths, await verifier.users_checks())

    async def _run_on_base(self, command: ExamCommand, files: dict[str, str]) -> TestReport:
        runner = self.verifier.check_runner
        return await runner.run_exam(command, files, runner.workspace.base, BASELINE_LABEL)


def _command_of(found: FileCheck) -> ExamCommand:
    return ExamCommand(found.check.command, found.check.package_folder, found.is_whole_suite)


def _read_claims(final_message: str) -> list[_Claim]:
    claims = []
    for line in _CONTRADICTS.finditer(final_message):
        file, test = (line[part].strip(" `*\"'") for part in ("file", "test"))
        reason = truncate_end(line["reason"].strip(), _MAX_REASON_LENGTH)
        claims.append(_Claim(file.removeprefix("./"), test, reason))
    return claims[:MAX_CONTRADICTED]


def _match_claim(claim: _Claim, report: TestReport) -> ContradictedTest | None:
    """Return the test that a claim names, if just one in its file has that name, and it passes."""
    wanted = "." + claim.test.replace("::", ".")
    cases = []
    for name, result in report.cases.items():
        forms = (name, without_parameters(name))
        if result.file in ("", claim.file) and any(f".{form.replace('::', '.')}".endswith(wanted) for form in forms):
            cases.append(name)
    plain_names = set(map(without_parameters, cases))
    cases = [name for name in cases if report.status(name) == "passed"]
    if len(plain_names) != 1 or not cases:
        return None
    return ContradictedTest(plain_names.pop(), claim.reason, tuple(cases))
