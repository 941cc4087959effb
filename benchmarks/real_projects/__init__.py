"""The verdict of `autodev verify` on changes from the histories of real projects, beside what their own commands say.

    python -m benchmarks.real_projects FOLDER [--project NAME] [--trial ID] [--truth-only] [--again] [--report]

FOLDER holds git checkouts, each set up as its contributors would and with nothing uncommitted. They are never changed.
Beside them are these files, which AutoDev cannot see:

    _environment.yaml   The variables of a contributor's shell. HOME and PATH are required. HOME is a folder made for
                        this purpose, with the toolchains in it, because the projects' tests can read all of it.
    NAME.yaml           `stages`: the project's own commands by name, in order: its build, tests and type check.
                        The type check comes last and is named `types`. Its errors count only if the base lacks them.
                        `partial: true`, for a long suite, gives them the commit's test files as "$@".
                        A command that `timeout` ends gives no truth, so its candidate is dropped.
    NAME.dropped        The reason why a project could not be set up, for the report.

The rule for trials, which does not depend on what AutoDev says:

1. The candidates are those of the newest 500 commits, merges apart, that change source code and tests, in at most 50
   files, and no manifest of dependencies. They are taken newest first.
2. The installed dependencies are those of the newest commit, so each candidate is replayed there: the base is the
   newest commit with the candidate reverted. Documents that do not revert are left as they are. If other files do not
   revert, the candidate waits until no other is left, and is then tried at its own place in the history.
3. A project gets these trials, each from the first candidates whose truth is as stated:

   commit (2)       The whole commit. The stages pass with it. The right verdict exits 0, or is `unverified` for a test
                    that the commit really changed.
   tests-only (2)   The commit without its source part. The stages pass before and fail after, so it is `failed`.
   undone (1)       The source part of an older commit than those above is reverted, and its tests stay. The stages pass
                    before and fail after, so it is `failed`.
   dependent (1)    The same, for source in a package where the commit changed no test, when it changed tests in another
                    package. Only a repository of several packages has such commits.

4. The search for a kind ends after its truth has ruled out 6 candidates. If a project then has fewer than five trials,
   further `undone` trials of any candidate make up the number, and after them `commit` trials. Every candidate that was
   passed over is listed, with the reason.
"""
