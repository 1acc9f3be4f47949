"""The quickstart, and every example in the README and the manual, run as they stand."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MANUAL = runpy.run_path(str(ROOT / "docs" / "refresh.py"))
NUMBER = re.compile(r"\d[\d,]*\.?\d*(?:e-\d+)?")


def words_and_numbers(text):
    numbers = [float(each.replace(",", "")) for each in NUMBER.findall(text)]
    return NUMBER.sub(" ", text).split(), numbers


@pytest.mark.parametrize("page", MANUAL["PAGES"], ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page):
    for example, printed in list(MANUAL["run_examples"](page)):
        if example["output"] is not None:
            words, numbers = words_and_numbers(example["output"])
            # Solvers, and so the rows that go, differ a little between versions.
            expected = words, pytest.approx(numbers, rel=0.2, abs=0.1)
            assert words_and_numbers(printed) == expected


def test_quickstart_forgets_a_digit(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    output = capsys.readouterr().out
    before, after = map(float, re.findall(r"recall of digit 3 is ([\d.]+),", output))
    assert after < before / 2
    assert "Unlearning certificate" in output
    assert "Model audit: suppressed, not forgotten" in output
