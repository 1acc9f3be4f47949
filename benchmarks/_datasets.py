"""The public data sets, as stratified 70/30 splits with a domain to forget.

sms_spam: Almeida, Gómez Hidalgo and Yamakami, 2011. spambase: Hopkins, Reeber, Forman
and Suermondt, 1999. mnist_5k: LeCun, Cortes and Burges. adult: Becker and Kohavi, 1996.
wine_quality: Cortez, Cerdeira, Almeida, Matos and Reis, 2009.
"""

from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder, StandardScaler

Part = namedtuple("Part", ["X", "y", "flagged"])


def read(folder, name):
    return pd.read_csv(Path(folder) / f"{name}.csv.gz")


def logistic(C, **settings):
    """A LogisticRegression, whose C became alpha = 1 / C in scikit-learn 1.10."""
    renamed = "alpha" in LogisticRegression().get_params()
    return LogisticRegression(**{"alpha": 1 / C} if renamed else {"C": C}, **settings)


def text_features():
    return TfidfVectorizer(max_features=8000, sublinear_tf=True)


def census_features():
    return make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
        sparse_threshold=0,
    )


def domain(folder, name):
    """The raw rows, their labels, the flags and the features."""
    match name.split():
        case ["sms_spam"]:
            data = read(folder, name)
            return data["text"], data["label"], data["label"] == "spam", text_features()
        case ["spambase"]:
            data = read(folder, name)
            y = data.pop("spam")
            return np.log1p(data), y, y == 1, StandardScaler()
        case ["mnist_5k", "odd" | "low" as task, digit]:
            data = read(folder, "mnist_5k")
            label = data.pop("label")
            y = label % 2 == 1 if task == "odd" else label < 5
            return data / 255, y, label == int(digit), PCA(50, random_state=0)
        case ["mnist_5k", digit]:
            data = read(folder, "mnist_5k")
            y = data.pop("label")
            return data / 255, y, y == int(digit), PCA(50, random_state=0)
        case ["adult", group]:
            data = read(folder, "adult").drop(columns="split")
            y = data.pop("income") == ">50K"
            groups = {
                "rich": y,
                "women": data["sex"] == "Female",
                "young": data["age"] < 30,
                "black": data["race"] == "Black",
            }
            return data, y, groups[group], census_features()
        case ["wine_quality", group]:
            data = read(folder, "wine_quality")
            data["color"], y = data["color"] == "red", data.pop("quality")
            if group == "red":
                return data, y.astype(float), data["color"], StandardScaler()
            if group == "strong":
                return data, y.astype(float), data["alcohol"] > 12, StandardScaler()
            return data, y >= 6, y >= 6, StandardScaler()
        case ["gaussians"]:
            y = np.arange(6000) < 3000
            X = np.random.default_rng(0).normal(size=(6000, 20)) + y[:, None] / np.sqrt(20)
            return X, y, y, StandardScaler()
    raise ValueError(f"Unknown data set {name!r}.")


def split(folder, name, seed):
    """The training and the test part."""
    X, y, flagged, features = domain(folder, name)
    y, flagged = np.asarray(y), np.asarray(flagged)
    strata = flagged if y.dtype == float else y
    X, X_test, *rest = train_test_split(
        X, y, flagged, test_size=0.3, stratify=strata, random_state=seed
    )
    return Part(features.fit_transform(X), *rest[::2]), Part(
        features.transform(X_test), *rest[1::2]
    )


def image_features(folder):
    """10,000 x 2,048: each digit and a shifted copy, through a random layer of ReLUs."""
    data = read(folder, "mnist_5k")
    y, pixels = data.pop("label").to_numpy(), data.to_numpy() / 255
    layer = np.random.default_rng(0).normal(size=(784, 2048)) / np.sqrt(784)
    images = np.vstack([pixels, np.roll(pixels, 29, axis=1)]) - pixels.mean(axis=0)
    return np.maximum(images @ layer, 0), np.tile(y, 2)


def embedding_like(n_rows, n_features=384):
    """Unit vectors around 40 topics, of which 8 lean towards the positive class."""
    rng = np.random.default_rng(0)
    spread = 1 / np.sqrt(np.arange(8, n_features + 8))
    topics, topic = rng.normal(size=(40, n_features)), rng.integers(40, size=n_rows)
    X = (0.5 * topics[topic] + rng.normal(size=(n_rows, n_features))) * spread
    X = X @ np.linalg.qr(rng.normal(size=(n_features, n_features)))[0]
    logits = 6 * (topic < 8) - 4 + X @ rng.normal(size=n_features) / 2
    return X / np.linalg.norm(X, axis=1, keepdims=True), rng.logistic(size=n_rows) < logits
