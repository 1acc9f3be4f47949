"""Run the manual's examples, and write their output and their pictures into the pages.

python docs/refresh.py

A block of text right after a Python block is its output. A picture right after either is
the last figure that it drew. The tests check that the output is still right.
"""

import contextlib
import io
import re
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n"
    r"(\n```text\n(?P<output>.*?)^```\n)?"
    r"(\n!\[[^]]*\]\((?P<picture>[^)]*)\)\n)?",
    re.MULTILINE | re.DOTALL,
)
PAGES = [
    page
    for page in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(page.read_text(encoding="utf-8"))
]


def run_examples(page):
    """Run them in order in an empty folder, and yield each one's match and output."""
    plt.switch_backend("agg")
    names = {"__name__": "__examples__"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example in EXAMPLE.finditer(page.read_text(encoding="utf-8")):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(example["code"], page.name, "exec"), names)
            yield example, printed.getvalue()
            plt.close("all")


def refresh(page):
    text, outputs = page.read_text(encoding="utf-8"), []
    for example, printed in run_examples(page):
        if example["output"] is not None:
            outputs.append((example.span("output"), printed))
        if example["picture"]:
            plt.gcf().savefig(page.parent / example["picture"], dpi=90)
    for (start, end), printed in reversed(outputs):
        text = text[:start] + printed + text[end:]
    page.write_text(text, encoding="utf-8")


def read_table(heading):
    """The first table after this text in benchmarks.md, with each cell's first number."""
    text = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8").split(heading, 1)[1]
    lines = re.search(r"(^\|.*\n)+", text, re.MULTILINE)[0].splitlines()
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    table = pd.DataFrame(rows, columns=header).set_index(header[0])
    return table.apply(lambda cells: cells.str.extract(r"([\d.]+)")[0].astype(float))


def draw_benchmarks():
    """The picture is drawn from the tables, so that each figure stands once."""
    titles = {
        "## Rows of a class": "A class's recall",
        "### Linear models": "A group's imprint",
    }
    figure, axes = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
    for ax, (heading, title) in zip(axes, titles.items(), strict=True):
        table = read_table(heading)
        peers = table.loc[:, "distance":"influence"].drop(columns="influence")
        bars = {"random": table["random"], "best other rule": peers.min(axis=1)}
        frame = pd.DataFrame(bars | {"influence": table["influence"]})
        frame.plot.barh(
            ax=ax, color=["#BBBBBB", "#0072B2", "#D55E00"], width=0.8, legend=False
        )
        ax.set(title=title, xlabel="Share of the rows to delete to halve it", ylabel="")
        ax.invert_yaxis()
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(ROOT / "docs/images/benchmarks.png", dpi=90)


if __name__ == "__main__":
    for page in PAGES:
        refresh(page)
    draw_benchmarks()
