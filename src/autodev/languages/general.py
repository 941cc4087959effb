"""Conventions that many languages share, and those of languages that have no module, such as Ruby, PHP and C#."""

from autodev.languages.base import Project

# Code search reads these files too. It has no grammar for them, and cuts them by length.
OTHER_SOURCE_SUFFIXES = (
    *(".rb", ".php", ".cs", ".kt", ".scala", ".swift"),
    *(".sh", ".lua", ".sql", ".vue", ".svelte", ".pyx"),
)


class AnyLanguage(Project):
    """Holds the patterns that apply besides those of the registered languages. No project is ever of this type."""

    test_paths = (
        r"(tests?|spec|testdata|fixtures|goldens?)/.*",
        r"^testing/.*",
        r"tests?\.\w+",
        r"test[_-][^/]*",
        r"[^/]*[_.-](tests?|spec)\.\w+",
        r"[^/]*Tests?\.(kt|cs|php)",
        r"[^/]*\.(snap|golden)",
    )
    runner_settings = (
        r"^((scripts|bin|tools)/)?(check|verify|run[_-]?tests)(\.\w+)?",
        r"[Jj]ustfile",
        r"\.rspec",
        r"Rakefile",
    )
    manifests = (r"Gemfile", r"composer\.json")
    lock_files = (r"[^/]+\.lock",)

    tests_ran_output = (r"\b[1-9]\d* passed",)
    no_network_output = (
        r"Network is unreachable",
        r"Temporary failure in name resolution",
        r"Name or service not known",
        r"Could not resolve host",
        r"\b(EAI_AGAIN|ENETUNREACH)\b",
        r"Refused by AutoDev's allowlist",
    )
