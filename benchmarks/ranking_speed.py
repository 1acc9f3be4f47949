"""Time an "influence" ranking beside one fit of the linear model that it ranks for.

python benchmarks/ranking_speed.py DATA_FOLDER
"""

import sys
import warnings
from functools import partial

from _datasets import embedding_like, image_features
from _measure import ms, print_header, print_row, side_by_side
from sklearn.linear_model import LogisticRegression

from skunlearn.strategies import Influence


def compare(name, X, y, domains):
    calls = {"fit": partial(LogisticRegression(max_iter=1000).fit, X, y)}
    for domain, mask in domains.items():
        labels = {"y_forget": y[mask], "y_retain": y[~mask]}
        calls[domain] = partial(Influence().scores, X[mask], X[~mask], **labels)
    seconds = side_by_side(calls, 1)
    fit = seconds.pop("fit")
    for domain, own in seconds.items():
        print_row(name, domain, ms(fit), ms(own), f"{own / fit:.1f}")


def main(folder):
    warnings.simplefilter("ignore")
    print_header("Data", "Domain", "One fit", "Ranking", "In fits")
    X, y = embedding_like(25_000)
    compare("25,000 x 384, two classes", X, y, {"class": y, "group": X[:, 0] > 0.04})
    X, y = image_features(folder)
    bright = X.mean(axis=1) > 1.15 * X.mean()
    compare("10,000 x 2,048, ten classes", X, y, {"class": y == 3, "group": bright})


if __name__ == "__main__":
    main(sys.argv[1])
