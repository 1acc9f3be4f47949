import numpy as np
import polars as pl
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from threadpoolctl import threadpool_limits

from skunlearn.certificates import _issue, _witness


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """On problems this small threads only get in each other's way."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def two_threads():
    with threadpool_limits(2):
        yield


@pytest.fixture(scope="session")
def sklearn_reads_polars():
    """Before 1.9, a ColumnTransformer cannot read the frames of polars 2."""
    try:
        make_column_transformer(("passthrough", ["a"])).fit(pl.DataFrame({"a": [1.0]}))
    except (AttributeError, ValueError):
        return False
    return True


@pytest.fixture
def rng():
    return np.random.default_rng(20270102)


@pytest.fixture
def pair(rng):
    """A forget and a retain sample of four features."""
    return rng.normal(1, 1, (120, 4)), rng.normal(0, 1, (150, 4))


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.fixture
def directions(monkeypatch):
    """Collects the direction of each default witness that is fitted."""
    seen, discriminant = [], _witness.discriminant

    def recording(*args):
        seen.append(discriminant(*args))
        return seen[-1]

    monkeypatch.setattr(_witness, "discriminant", recording)
    return seen


@pytest.fixture
def ignore_copies(monkeypatch):
    """Once it is called, equal rows are read as separate draws only."""
    return lambda: monkeypatch.setattr(_issue, "draw_without_copies", lambda *_, **__: None)


@pytest.fixture
def messages(rng):
    """Texts with a token of their own each, and labels "ham" and "spam"."""
    labels = np.where(rng.random(300) < 0.3, "spam", "ham")
    words = {
        "ham": ["lunch", "home", "later", "call", "today", "sorry"],
        "spam": ["prize", "free", "claim", "call", "today", "cash"],
    }
    texts = [
        " ".join([*rng.choice(words[label], 4), f"only{i:04d}here"])
        for i, label in enumerate(labels)
    ]
    return texts, labels
