import numpy as np
import polars as pl
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from threadpoolctl import threadpool_limits

from skunlearn.certificates import _band, _issue, _threshold_tests, _witness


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
    seen, discriminants = [], _witness.discriminants

    def recording(*args):
        seen.extend(found := discriminants(*args))
        return found

    monkeypatch.setattr(_witness, "discriminants", recording)
    return seen


@pytest.fixture
def narrow_bands(monkeypatch):
    """Once it is called, every confidence band has only a share of its margin."""
    upper_band, weighted_steps = _band.upper_band, _band._weighted_steps

    def narrow(share):
        def band(counts, n, failure):
            return (1 - share) * counts / n + share * upper_band(counts, n, failure)

        def steps(weights, failure):
            levels, bounds = weighted_steps(weights, failure)
            return levels, (1 - share) * levels + share * bounds

        monkeypatch.setattr(_threshold_tests, "upper_band", band)
        monkeypatch.setattr(_band, "upper_band", band)
        monkeypatch.setattr(_band, "_weighted_steps", steps)

    return narrow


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
