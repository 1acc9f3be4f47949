"""How many other rows DomainFinder catches, and what finding does for a model.

python benchmarks/finding.py DATA_FOLDER

It needs pulearn, onnxruntime, tokenizers<1 and huggingface_hub, and downloads the sentence
encoder all-MiniLM-L6-v2. Every score gets the same hidden flags and the same guarantee.
"""

import sys
import warnings

import numpy as np
from _datasets import domain, logistic, split
from _measure import print_header, print_row
from joblib import Parallel, delayed
from pulearn import BaggingPuClassifier
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from skunlearn import DomainFinder

MAIN = ["sms_spam", "spambase", "mnist_5k 3"]
UNTUNED = ["sms_spam, sentence embeddings", "mnist_5k 5", "mnist_5k 9"]
N_FLAGS, N_DRAWS = 200, 10


class Similarity(ClassifierMixin, BaseEstimator):
    """The cosine between a row and the mean of the flagged rows."""

    def fit(self, X, y):
        self.mean_ = np.asarray(X[y == 1].mean(axis=0)).ravel()
        return self

    def decision_function(self, X):
        return normalize(X) @ self.mean_

    predict = decision_function


class Peer(ClassifierMixin, BaseEstimator):
    """A classifier of pulearn, scored by its chance of the positive class."""

    def __init__(self, inner):
        self.inner = inner

    def fit(self, X, y):
        self.inner_ = clone(self.inner).fit(X, y)
        return self

    def decision_function(self, X):
        return self.inner_.predict_proba(X)[:, 1]

    predict = decision_function


SCORES = {
    "similarity": Similarity(),
    "pulearn, bagging": Peer(
        BaggingPuClassifier(
            LogisticRegression(), max_samples=100, oob_score=False, random_state=0
        )
    ),
    "default": None,
}


def embed_sentences(texts):
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    name = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    encoder, vectors = InferenceSession(hf_hub_download(name, "onnx/model.onnx")), []
    for text in texts:
        ids = np.trim_zeros(np.array(tokenizer.encode(text).ids))[np.newaxis]
        inputs = {
            "input_ids": ids,
            "attention_mask": 0 * ids + 1,
            "token_type_ids": 0 * ids,
        }
        vectors.append(encoder.run(None, inputs)[0][0].mean(axis=0))
    return normalize(vectors)


def load(folder, name):
    rows, _, inside, features = domain(folder, name.split(",")[0])
    is_embedded = "sentence" in name
    return embed_sentences(rows) if is_embedded else features.fit_transform(
        rows
    ), np.asarray(inside)


def draw_flags(inside, count, seed):
    chosen = np.random.default_rng(seed).choice(
        np.flatnonzero(inside), count, replace=False
    )
    return np.isin(np.arange(len(inside)), chosen)


def run_draw(X, inside, seed):
    """The other rows caught by each score, and the default's recall and size estimate."""
    warnings.simplefilter("ignore")
    flagged, caught = draw_flags(inside, N_FLAGS, seed), []
    for classifier in SCORES.values():
        finder = DomainFinder(classifier, random_state=seed).fit(X, flagged)
        caught.append(finder.mask_[~inside].mean())
    return (
        *caught,
        finder.mask_[inside].mean(),
        finder.certify_.estimated_size / inside.sum(),
    )


def compare_scores(folder):
    print_header("Data", *SCORES, "Its recall", "Its size estimate, over the truth")
    ratios = {}
    for name in MAIN + UNTUNED:
        X, inside = load(folder, name)
        found = np.array(
            Parallel(-1)(delayed(run_draw)(X, inside, s) for s in range(N_DRAWS))
        )
        *caught, recall, size = found.mean(axis=0)
        sizes = f"{size:.2f} ({found[:, -1].min():.2f} to {found[:, -1].max():.2f})"
        print_row(name, *(f"{each:.3f}" for each in caught), f"{recall:.3f}", sizes)
        ratios[name] = caught[-1] / caught[0]
    for label, names in [("Tuned", MAIN), ("Untuned", UNTUNED)]:
        mean = np.exp(np.mean(np.log([ratios[name] for name in names])))
        print(f"\n{label}: the default catches {mean:.2f} times as many as similarity.")


def compare_deletions(folder):
    """The spam that stays keeps its label, so the model goes on learning from it."""
    found = {"Nothing": [], "The flagged quarter of the spam": [], "What is found": []}
    for seed in range(5):
        train, test = split(folder, "sms_spam", seed)
        flagged = draw_flags(train.flagged, train.flagged.sum() // 4, seed)
        mask = DomainFinder(random_state=seed).fit_predict(train.X, flagged)
        for results, gone in zip(
            found.values(), [flagged & False, flagged, mask], strict=True
        ):
            said = np.full(len(test.y), "ham")
            if train.flagged[~gone].any():
                said = logistic(10).fit(train.X[~gone], train.y[~gone]).predict(test.X)
            right = said == test.y
            shares = (
                gone[train.flagged],
                gone[~train.flagged],
                right[test.flagged],
                right[~test.flagged],
            )
            results.append([*map(np.mean, shares)])
    print_header("Deleted", "Of the spam", "Of the ham", "Recall of spam", "Recall of ham")
    for name, results in found.items():
        print_row(name, *(f"{each:.3f}" for each in np.mean(results, axis=0)))


if __name__ == "__main__":
    compare_scores(sys.argv[1])
    compare_deletions(sys.argv[1])
