"""The lines that a batch prints as its jobs end."""

from dataclasses import replace

from autodev.batch.dispatch import BatchOptions
from autodev.batch.folder import open_results_folder
from autodev.batch.results import JobKey, JobResult
from autodev.ui.render.batch_progress import BatchProgress


def test_a_job_that_is_added_later_raises_the_total(tmp_path, capsys):
    planned, added = (JobResult.empty(JobKey(name, "digest", "patch")) for name in ("planned", "added"))
    progress = BatchProgress(BatchOptions())
    with open_results_folder(tmp_path, {}) as folder:
        progress.begin(folder, "patch", [planned])
    for result in (planned, added):
        progress.finished(replace(result, status="passed"))
    assert capsys.readouterr().err.splitlines()[-1] == "[2/2, 100% pass] added passed"
