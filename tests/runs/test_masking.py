"""Secrets in the names of tests, which are the keys of several stored fields."""

import pytest

from autodev.core.exam import Exam
from autodev.core.masking import Mask
from autodev.core.results import Acceptance, Evidence

TEST = "test_login[hunter22]"


@pytest.mark.parametrize(
    "value",
    [
        Evidence(messages={TEST: "it fails"}),
        Acceptance(failed=(TEST,), messages={TEST: ""}, sources={TEST: ""}, contradicted={TEST: ""}),
        Exam(discarded={TEST: "It is skipped."}),
    ],
)
def test_a_secret_in_the_name_of_a_test_is_masked_wherever_that_name_is_stored(value):
    masked = repr(Mask({"hunter22": "[$PASSWORD]"})(value))
    assert "hunter22" not in masked
    assert "test_login[[$PASSWORD]]" in masked
