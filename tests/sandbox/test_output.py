"""How a command's output is shortened for its reader."""

import pytest

from autodev.sandbox.output import Output, organize


def organized(text, limit=2000, **options):
    output = Output()
    output.add(text.encode())
    return organize(output, limit, **options)


def test_colours_progress_bars_and_repeats_are_removed():
    noisy = "\x1b[1;32mStart\x1b[0m\n10%\r55%\rDone\n 40%|████     | 4/10\n" + "warning\n" * 500 + "End\n"
    assert organized(noisy) == "Start\nDone\nwarning\n[The line above comes 500 times.]\nEnd\n"


def test_a_file_that_is_printed_keeps_its_lines():
    text = "0\r\n" * 9 + "[50%] x\n"
    assert organized(text, verbatim=True) == text
    assert organized("old\rmac\r", verbatim=True) == "old\nmac"


@pytest.mark.parametrize("line_count", [100, 2200], ids=["long", "over 2 MB"])
@pytest.mark.parametrize(
    "error",
    [
        "FAILED test_a.py::test_b - assert 1 == 2",
        "ValueError: no",
        "src/a.c:3:5: error: expected ';'",
        "error[E0308]: mismatched types",
        "test adds ... FAILED",
        "--- FAIL: TestAdd (0.00s)",
        "not ok 1 - adds",
        "[ERROR] CalcTest.adds:9 expected:<5> but was:<-1>",
    ],
)
def test_an_error_in_the_middle_of_long_output_comes_first(error, line_count):
    lines = [f"step {n} ok {'x' * 1000}" for n in range(line_count)]
    text = organized("\n".join([*lines[:50], error, *lines[50:]]), 600)
    assert text.startswith(f"Errors and failing cases:\n{error}\n\nOutput:\nstep 0 ok")
    assert len(text) < 700


@pytest.mark.parametrize(
    "printed",
    ["".join(f"FAILED {n} {'語' * 20}\n" for n in range(99)).encode(), b"\xff" * 2**22],
    ids=["wide", "binary"],
)
def test_the_budget_is_in_bytes_whatever_is_printed(printed):
    output = Output()
    output.add(printed)
    assert 2000 < len(organize(output, 3000).encode()) < 3100
