"""How many rows each strategy must delete, averaged over five splits.

python benchmarks/budgets.py DATA_FOLDER [classes] [linear] [boosting] [forest] [lbfgs]

"classes" is about a class's recall. The other words name a model, and are about a group's
imprint on it; "lbfgs" is the linear model at scikit-learn's default tolerance. With no word
it runs them all. DATA_FOLDER holds the gzipped CSV files named in _datasets.py.
"""

import sys

import _classes
import _groups


def main(folder, *words):
    words = words or ["classes", *_groups.KINDS]
    if "classes" in words:
        _classes.main(folder)
    if kinds := [word for word in words if word != "classes"]:
        _groups.main(folder, kinds)


if __name__ == "__main__":
    main(*sys.argv[1:])
