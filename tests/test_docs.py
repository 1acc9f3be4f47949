"""The quickstart, and every Python snippet in the README and the manual, run.

Snippets read public data sets by name. They get generated stand-ins, or the real files
if SKUNLEARN_DATA names the folder that holds them.
"""

import os
import re
import runpy
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
    if SNIPPET.search(page.read_text(encoding="utf-8"))
]


def stand_in_census(rng, n=1500):
    sex, age = rng.choice(["Female", "Male"], n), rng.integers(17, 90, n)
    return pd.DataFrame(
        {
            "age": age,
            "hours_per_week": rng.normal(38 + 6 * (sex == "Male"), 10),
            "occupation": rng.choice(["Sales", "Tech-support", "?"], n),
            "race": rng.choice(["White", "Black", "Other"], n),
            "sex": sex,
            "income": np.where(rng.logistic(size=n) < age / 20 - 3, ">50K", "<=50K"),
            "split": "train",
        }
    )


@pytest.fixture
def data_folder(tmp_path, monkeypatch, messages, rng):
    if real := os.environ.get("SKUNLEARN_DATA"):
        for file in Path(real).resolve().glob("*.csv.gz"):
            (tmp_path / file.name).symlink_to(file)
    else:
        texts, labels = messages
        pd.DataFrame({"text": texts, "label": labels}).to_csv(tmp_path / "sms_spam.csv.gz")
        stand_in_census(rng).to_csv(tmp_path / "adult.csv.gz", index=False)
    monkeypatch.chdir(tmp_path)
    mpl.use("agg")


@pytest.mark.usefixtures("data_folder")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_in_order(page):
    names = {"__name__": "__snippets__"}
    for snippet in SNIPPET.findall(page.read_text(encoding="utf-8")):
        exec(compile(snippet, page.name, "exec"), names)


def test_quickstart_forgets_a_digit(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    output = capsys.readouterr().out
    before, after = map(float, re.findall(r"recall of digit 3 is ([\d.]+),", output))
    assert after < before / 2
    assert "Unlearning certificate" in output
    assert "Model audit: suppressed, not forgotten" in output
