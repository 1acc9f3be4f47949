"""Pipelines with boosting, missing values, validation sets and wrappers."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
import skops.io
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBClassifier

from skunlearn import BudgetSearchCV, DistributionalUnlearner, make_unlearning_pipeline
from skunlearn.families import Gaussian

BOOSTED = [XGBClassifier(n_estimators=8), LGBMClassifier(n_estimators=8, verbose=-1)]
# LightGBM invents names for an array's columns, and scikit-learn then misses them.
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


def far_out(X):
    return np.asarray(X)[:, 0] > 1


def deleting_all(*steps, **settings):
    return make_unlearning_pipeline(
        *steps[:-1], DistributionalUnlearner(1.0), steps[-1], **settings
    )


@pytest.fixture
def classes(rng):
    y = np.arange(480) % 4
    return rng.normal(size=(480, 4)) + 3 * np.eye(4)[y], y


WRAPPERS = {
    "scaler": lambda model, n_jobs: make_pipeline(StandardScaler(), model),
    "nested": lambda model, n_jobs: make_pipeline(
        StandardScaler(), GridSearchCV(model, {"forget": [far_out]}, n_jobs=n_jobs)
    ),
    "model after": lambda model, n_jobs: make_pipeline(
        model.set_params(gaussiannb=StandardScaler()), GaussianNB()
    ),
    "calibrator": lambda model, n_jobs: CalibratedClassifierCV(model, n_jobs=n_jobs),
    "tuner": lambda model, n_jobs: TunedThresholdClassifierCV(model, n_jobs=n_jobs),
    "stacker": lambda model, n_jobs: StackingClassifier([("m", model)], n_jobs=n_jobs),
    "target": lambda model, n_jobs: TransformedTargetRegressor(
        model.set_params(gaussiannb=Ridge()), transformer=StandardScaler()
    ),
}


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_that_learns_from_all_rows_is_refused(classes, wrapper, n_jobs):
    X, y = classes
    wrapped = WRAPPERS[wrapper](deleting_all(GaussianNB(), forget=far_out), n_jobs)
    with pytest.raises(ValueError, match=r"(?s)inside.*make_unlearning_pipeline\("):
        wrapped.fit(X, y % 2)


def test_other_wrappers_and_the_spelling_inside_work(classes):
    X, y = classes
    model = deleting_all(GaussianNB(), forget=far_out)
    for wrapped in [
        make_pipeline(FrozenEstimator(StandardScaler(with_std=False).fit(X - X)), model),
        make_pipeline(FunctionTransformer(np.asarray), model),
        GridSearchCV(model, {"gaussiannb__var_smoothing": [1e-9, 1e-3]}, cv=2),
        VotingClassifier([("m", model)], voting="soft"),
        BaggingClassifier(model, n_estimators=2, random_state=0),
        deleting_all(
            CalibratedClassifierCV(GaussianNB(), cv=2), forget=lambda X: X[:, 0] > 3
        ),
        deleting_all(
            StackingClassifier([("m", GaussianNB())], cv=2), forget=lambda X: X[:, 0] > 3
        ),
        # Nothing is deleted from the rows that calibrate a model that is already fitted.
        CalibratedClassifierCV(FrozenEstimator(clone(model).fit(X, y))),
    ]:
        assert wrapped.fit(X, y).score(X[~far_out(X)], y[~far_out(X)]) > 0.8
    assert cross_val_score(model, X, y, cv=2).min() > 0.5


def test_a_sampler_is_shown_where_it_can_go(classes):
    class Sampler(BaseEstimator):
        def fit_resample(self, X, y):
            return X, y

    X, y = classes
    for steps in [
        (Sampler(), DistributionalUnlearner()),
        (DistributionalUnlearner(), Sampler()),
    ]:
        with pytest.raises(ValueError, match=r"imblearn.pipeline.make_pipeline\(Sampler"):
            make_unlearning_pipeline(*steps, GaussianNB()).fit(X, y, forget_mask=y == 1)


@pytest.mark.parametrize("gone", [[0], [1], [0, 2]])
@pytest.mark.parametrize(
    "last",
    [
        *BOOSTED,
        XGBClassifier(n_estimators=8, objective="multi:softprob", eval_metric="mlogloss"),
        LGBMClassifier(n_estimators=8, verbose=-1, objective="multiclass", num_class=4),
        LGBMClassifier(n_estimators=8, verbose=-1, class_weight={0: 2, 1: 5, 2: 1, 3: 1}),
        LogisticRegression(class_weight={0: 2, 1: 5}),
        GridSearchCV(LogisticRegression(), {"class_weight": [{0: 2, 1: 5}]}, cv=2),
        GaussianNB(priors=[0.25] * 4),
        GridSearchCV(XGBClassifier(n_estimators=4), {"max_depth": [2]}, cv=2),
    ],
    ids=lambda last: type(last).__name__,
)
def test_whole_classes_can_go(classes, last, gone):
    X, y = classes
    flag, before = np.isin(y, gone), repr(last)
    model = deleting_all(last).fit(X, y, forget_mask=flag)
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert model.score(X[~flag], y[~flag]) > 0.9
    assert model.score(X, y) == np.mean(model.predict(X) == y)
    assert (model.predict_proba(X)[:, gone] == 0).all()
    assert (model.predict_proba(X).argmax(axis=1) == model.predict(X)).all()
    assert repr(last) == before


@pytest.mark.filterwarnings("ignore:.*eval_set.*deprecated")
@pytest.mark.parametrize("last", BOOSTED, ids=["xgboost", "lightgbm"])
def test_a_validation_set_may_hold_a_class_that_goes(classes, last):
    X, y = classes
    name, held = type(last).__name__.lower(), (X + 0.1, y)
    weights = "sample_weight_eval_set" if name.startswith("xgb") else "eval_sample_weight"
    params = {"eval_set": [held], weights: [1 + y]}
    model = deleting_all(last).fit(
        X,
        y,
        forget_mask=y == 1,
        **{f"{name}__{key}": value for key, value in params.items()},
    )
    kept, numbers = y != 1, y - (y > 1)
    params = {"eval_set": [(held[0][kept], numbers[kept])], weights: [1 + y[kept]]}
    scratch = clone(last).fit(X[kept], numbers[kept], **params)
    assert model[-1].evals_result_ == scratch.evals_result_


class Validated(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, X_val=None, y_val=None, sample_weight=None):
        self.seen_ = X, X_val, y_val, sample_weight
        self.classes_ = np.unique(y)
        return self


def test_a_validation_set_is_not_cut_and_is_transformed_on_request(classes):
    X, y = classes
    flag, params = (
        far_out(X) & (X[:, 1] > 0),
        {"X_val": X + 1, "y_val": y, "sample_weight": y + 1},
    )
    model = deleting_all(StandardScaler(), Validated())
    model.fit(X, y, forget_mask=flag, **{f"validated__{k}": v for k, v in params.items()})
    np.testing.assert_array_equal(model[-1].seen_[1], X + 1)
    np.testing.assert_array_equal(model[-1].seen_[2], y)
    np.testing.assert_array_equal(model[-1].seen_[3], y[~flag] + 1)
    with sklearn.config_context(enable_metadata_routing=True):
        last = Validated().set_fit_request(X_val=True, y_val=True, sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = deleting_all(scaler, last, transform_input=["X_val"])
        model = clone(model).fit(X, y, forget_mask=flag, **params)
    expected = StandardScaler().fit(X[~flag]).transform(X + 1)
    np.testing.assert_allclose(model[-1].seen_[1], expected)


def mixed_table(rng, flag):
    n = len(flag)
    return pd.DataFrame(
        {
            "amount": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n) + 2 * flag),
            "count": pd.array(
                np.where(rng.random(n) < 0.1, None, rng.poisson(3, n)), "Int64"
            ),
            "kind": pd.Categorical(
                np.where(flag & (rng.random(n) < 0.7), "a", rng.choice(list("bcd"), n))
            ),
            "day": pd.Timestamp("2026-01-01")
            + pd.to_timedelta(rng.integers(300, size=n) + 200 * flag, "D"),
            "name": np.where(rng.random(n) < 0.1, None, rng.choice(list("xyz"), n)),
        }
    )


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_the_pipeline_takes_what_its_model_takes(rng, container):
    flag = np.arange(900) < 400
    X = container(mixed_table(rng, flag))
    model = deleting_all(DummyClassifier()).set_params(distributionalunlearner__n_r=0.5)
    model.fit(X, flag, forget_mask=flag)
    assert model.certify_.everything_deleted.removal_tv > 0.5
    alone = DistributionalUnlearner(embedder="auto").select(as_pandas(X), forget_mask=flag)
    assert (alone.keep_mask == model.selection_.keep_mask).all()
    assert alone.certificate.removal_tv == pytest.approx(model.certify_.removal_tv)


def as_pandas(X):
    return X if isinstance(X, pd.DataFrame) else X.to_pandas()


@pytest.mark.parametrize(
    "last",
    [
        XGBClassifier(n_estimators=8, enable_categorical=True),
        BOOSTED[1],
        HistGradientBoostingClassifier(max_iter=8),
    ],
    ids=lambda last: type(last).__name__,
)
def test_a_model_reads_the_categories_rightly_after_one_has_gone(rng, last):
    flag = np.arange(900) < 400
    X = mixed_table(rng, flag)[["amount", "kind"]]
    y = (X["kind"] == "c").astype(int)
    model = pickle.loads(pickle.dumps(deleting_all(last).fit(X, y, forget_mask=flag)))
    assert model.score(X[~flag], y[~flag]) == 1
    assert model.predict_proba(X).shape == (900, 2)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_the_remaining_categories_keep_their_order_and_their_numbers(library):
    X = pd.DataFrame(
        {"size": pd.Categorical(list("lmsx") * 50, list("smlx"), ordered=True)}
    )
    flag, seen = (X["size"] == "m").to_numpy(), []
    if library == "polars":
        X = pl.from_pandas(X).cast(pl.String).cast(pl.Enum(list("smlx")))
    elif library == "pyarrow":
        X = pa.table(X)
    spy = FunctionTransformer(lambda rows: seen.append(as_pandas(rows)["size"]) or rows)
    model = make_unlearning_pipeline(DistributionalUnlearner(1.0), spy, DummyClassifier())
    model.fit(X, np.arange(200) % 3, forget_mask=flag).predict(X)
    assert [each.cat.categories.tolist() for each in seen] == [list("slx")] * 2
    assert [each.cat.codes[:4].tolist() for each in seen] == [[1, 0, 2, 1], [1, -1, 0, 2]]


def test_images_and_raw_texts_need_no_embedder(rng, messages):
    flag = np.arange(300) < 100
    images = rng.normal(size=(300, 4, 4, 3)) + flag[:, None, None, None]
    model = make_unlearning_pipeline(DistributionalUnlearner(), DummyClassifier())
    flat = DistributionalUnlearner().select(images.reshape(300, -1), forget_mask=flag)
    assert model.fit(images, flag, forget_mask=flag).certify_ == flat.certificate

    texts, y = messages
    model = make_unlearning_pipeline(
        DistributionalUnlearner(), TfidfVectorizer(), LogisticRegression()
    )
    by_hand = DistributionalUnlearner(embedder=TfidfVectorizer())
    expected = by_hand.select(texts, forget_mask=y == "spam").certificate
    assert model.fit(texts, y, forget_mask=y == "spam").certify_ == expected
    assert (
        by_hand.set_params(embedder="auto")
        .select(texts, forget_mask=y == "spam")
        .certificate
        == expected
    )


@pytest.mark.parametrize("family", [None, Gaussian()])
def test_auto_leaves_plain_numbers_as_they_are(pair, family):
    plain = DistributionalUnlearner(family=family).fit(*pair)
    auto = DistributionalUnlearner(family=family, embedder="auto").fit(*pair)
    assert auto.certify_ == plain.certify_


def test_the_default_embedding_is_not_fitted_to_the_measured_rows(rng):
    X = pd.DataFrame(rng.choice(list("abcdefghij"), (400, 60)))
    u = DistributionalUnlearner(1.0, embedder="auto")
    assert u.select(X, forget_mask=np.arange(400) < 200).certificate.removal_tv == 0


def test_sparse_labels_are_taken(classes):
    X, y = classes
    labels, last = (
        sparse.csr_array(np.eye(4, dtype=int)[y]),
        OneVsRestClassifier(GaussianNB()),
    )
    model = make_unlearning_pipeline(DistributionalUnlearner(), last)
    keep = model.fit(X, labels, forget_mask=y == 1).selection_.keep_mask
    scratch = clone(last).fit(X[keep], labels[keep])
    np.testing.assert_array_equal(model.predict_proba(X), scratch.predict_proba(X))


@pytest.mark.parametrize("family", [None, Gaussian(1.0)])
@pytest.mark.parametrize("searched", [False, True])
def test_skops_saves_a_fitted_pipeline_or_search(classes, family, searched):
    X, y = pd.DataFrame(classes[0], columns=list("abcd")), classes[1]
    X["kind"] = pd.Categorical(np.where(y == 1, 7, y % 2))
    last = RandomForestClassifier(3, random_state=0)
    model = make_unlearning_pipeline(DistributionalUnlearner(1.0), last)
    if family is not None:
        X = X[list("abcd")]
        model.set_params(distributionalunlearner__family=family)
    model = BudgetSearchCV(model, 3, cv=2) if searched else model
    stored = skops.io.dumps(model.fit(X, y, forget_mask=y == 1, populations=y))
    loaded = skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.certify_ == model.certify_
    assert loaded.selection_.apply(X).equals(model.selection_.apply(X))
