"""UnlearningPipeline equals a fit from scratch, wherever a Pipeline can go."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_html_repr

from skunlearn import DistributionalUnlearner, UnlearningPipeline, make_unlearning_pipeline

X, Y = load_iris(return_X_y=True)


def iris_model(n_r=0.5, last=None, **kwargs):
    last = LogisticRegression() if last is None else last
    return make_unlearning_pipeline(
        StandardScaler(), DistributionalUnlearner(n_r), last, **kwargs
    )


@pytest.mark.parametrize("came_fitted", [False, True])
def test_equals_a_fit_from_scratch_and_keeps_no_deleted_token(messages, came_fitted):
    texts, y = messages
    vectorizer = TfidfVectorizer().fit(texts) if came_fitted else TfidfVectorizer()
    model = make_unlearning_pipeline(
        vectorizer, DistributionalUnlearner(), LogisticRegression()
    )
    selection = model.fit(texts, y, forget_mask=y == "spam").selection_
    scratch = make_pipeline(TfidfVectorizer(), LogisticRegression())
    scratch.fit(selection.apply(texts), selection.apply(y))
    assert model[0].vocabulary_ == scratch[0].vocabulary_
    np.testing.assert_array_equal(model[-1].coef_, scratch[-1].coef_)
    assert set(y[selection.removed_indices]) == {"spam"}

    alone = DistributionalUnlearner(embedder=TfidfVectorizer())
    assert model.certify_ == alone.select(texts, y, forget_mask=y == "spam").certificate

    stored = pickle.dumps(model)
    present = [f"only{i:04d}here".encode() in stored for i in range(len(texts))]
    assert present == selection.keep_mask.tolist()
    np.testing.assert_array_equal(
        pickle.loads(stored).predict(texts), scratch.predict(texts)
    )
    assert b"only0" not in pickle.dumps(model[1])
    assert b"skunlearn" not in pickle.dumps(model.pipeline_)


def test_steps_get_the_original_container_and_order():
    frame, seen = (
        pd.DataFrame(X, columns=list("abcd"), index=np.arange(150)[::-1] % 100),
        [],
    )
    spy = FunctionTransformer(lambda rows: seen.append(rows) or rows)
    model = make_unlearning_pipeline(DistributionalUnlearner(), spy, Ridge())
    model.fit(frame, Y, forget_mask=Y == 0)
    pd.testing.assert_frame_equal(seen[-1], frame[model.selection_.keep_mask])
    assert model.feature_names_in_.tolist() == list("abcd")


def test_three_ways_to_flag_rows():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(long=X[:, 0] > 6)
    steps = (
        make_column_transformer((StandardScaler(), list("abcd"))),
        DistributionalUnlearner(),
        Ridge(),
    )
    certificates = {
        make_unlearning_pipeline(*steps, forget=rule)
        .fit(frame, Y, forget_mask=mask)
        .certify_
        for rule, mask in [
            (None, frame["long"]),
            ("long", None),
            (lambda rows: rows["a"] > 6, None),
            (lambda rows: rows["a"] < 5, frame["long"]),
        ]
    }
    assert len(certificates) == 1


@pytest.mark.parametrize(
    ("rule", "mask", "message"),
    [
        (None, None, "No rows are flagged"),
        (None, Y == 7, "flags no row"),
        (None, Y < 7, "flags every row"),
        (None, pd.Series(Y == 0)[::-1], "another index"),
        (2, None, "renumber labels"),
        ("species", None, "name of a boolean column"),
        ("a", None, "forget column 'a' must be.*boolean"),
        (lambda rows: [True], None, r"forget\(X\) must have one entry per row"),
    ],
)
def test_bad_flags_leave_it_unfitted(rule, mask, message):
    model = iris_model(forget=rule)
    with pytest.raises(ValueError, match=message):
        model.fit(pd.DataFrame(X, columns=list("abcd")), Y, forget_mask=mask)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert set(vars(model)) == {"steps", "forget", "transform_input"}


def test_a_failed_refit_keeps_the_last_model_whole():
    model = iris_model().fit(X, Y, forget_mask=Y == 0)
    selection, expected = model.selection_, model.predict_proba(X)
    with pytest.raises(ValueError, match="'tol' parameter"):
        model.set_params(logisticregression__tol=-1).fit(X, Y, forget_mask=Y == 1)
    assert model.selection_ is selection
    np.testing.assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([("model", Ridge())], "exactly one DistributionalUnlearner; got 0"),
        ([("a", DistributionalUnlearner()), ("b", DistributionalUnlearner())], "got 2"),
        ([DistributionalUnlearner(), Ridge()], "pairs"),
        ([("a", DistributionalUnlearner()), ("a", Ridge())], "unique"),
        ([("forget", DistributionalUnlearner()), ("model", Ridge())], "neither"),
    ],
)
def test_bad_steps(steps, message):
    with pytest.raises(ValueError, match=message):
        UnlearningPipeline(steps).fit(X, Y, forget_mask=Y == 0)


def test_feels_like_a_pipeline():
    model = iris_model()
    assert list(model.named_steps) == [
        "standardscaler",
        "distributionalunlearner",
        "logisticregression",
    ]
    assert model.get_params()["distributionalunlearner__n_r"] == 0.5
    assert "memory" not in model.get_params()
    with pytest.raises(ValueError, match="Invalid parameter 'n_r'"):
        model.set_params(n_r=1)
    model.set_params(distributionalunlearner__n_r=10, logisticregression=LinearSVC())
    assert not hasattr(model, "predict_proba")

    model = clone(model).fit(X, Y, forget_mask=Y == 1)
    assert len(model) == 3
    assert model[1] is model["distributionalunlearner"] is model.unlearner_
    assert model[1].n_r_ == 10
    assert model[-1] is model.named_steps.logisticregression is model.pipeline_[-1]
    assert isinstance(model[:1], Pipeline)
    np.testing.assert_array_equal(
        model[2:].predict(model[:-1].transform(X)), model.predict(X)
    )
    assert model[:-1].get_feature_names_out().tolist() == ["x0", "x1", "x2", "x3"]
    assert clone(model[:]).fit(X, Y, forget_mask=Y == 1).certify_ == model.certify_
    assert isinstance(model[:-1].set_output(transform="pandas").transform(X), pd.DataFrame)


def test_html_diagram_shows_the_steps_and_keeps_their_names_as_text():
    model = UnlearningPipeline(
        [("<b>cut</b>", DistributionalUnlearner()), ("fit", Ridge())]
    )
    html = estimator_html_repr(model)
    assert '<div class="sk-serial">' in html.split("</style>")[1]
    assert "DistributionalUnlearner" in html
    assert "<b>cut" not in html + estimator_html_repr(model.fit(X, Y, forget_mask=Y == 0))


def test_skipped_steps_and_no_labels():
    steps = [("a", "passthrough"), ("cut", DistributionalUnlearner()), ("b", None)]
    model = UnlearningPipeline([*steps, ("groups", KMeans(2, random_state=0))])
    model.fit(X, forget_mask=Y == 0)
    assert len(model[-1].labels_) == 125
    assert model.n_features_in_ == 4


@pytest.mark.parametrize("container", [np.asarray, list, pd.Series])
def test_per_row_parameters_are_sliced(routing, rng, container):
    weights = rng.uniform(0.1, 3, 150)
    scaler, last = StandardScaler(), LogisticRegression()
    params = {
        "standardscaler__sample_weight": container(weights),
        "sample_weight": container(weights),
    }
    if routing:
        del params["standardscaler__sample_weight"]
        for step in (scaler, last):
            step.set_fit_request(sample_weight=True)
    model = make_unlearning_pipeline(scaler, DistributionalUnlearner(), last)
    keep = model.fit(X, Y, forget_mask=Y == 2, **params).selection_.keep_mask

    scaled = StandardScaler().fit(X, sample_weight=weights).transform(X)
    expected = DistributionalUnlearner().select(scaled, forget_mask=Y == 2)
    assert keep.tolist() == expected.keep_mask.tolist()
    scaled = StandardScaler().fit(X[keep], sample_weight=weights[keep]).transform(X[keep])
    scratch = LogisticRegression().fit(scaled, Y[keep], sample_weight=weights[keep])
    np.testing.assert_allclose(model[-1].coef_, scratch.coef_)


def test_as_the_last_step_of_a_stock_pipeline(routing):
    outer = make_pipeline(FunctionTransformer(np.log1p), iris_model())
    name = "forget_mask" if routing else "unlearningpipeline__forget_mask"
    outer.fit(X, Y, **{name: Y == 2})
    inner = iris_model().fit(np.log1p(X), Y, forget_mask=Y == 2)
    np.testing.assert_array_equal(outer.predict_proba(X), inner.predict_proba(np.log1p(X)))
    assert outer.score(X, Y) == inner.score(np.log1p(X), Y)


@pytest.mark.parametrize("gone", [0, 1, 2])
def test_a_vanished_class_has_probability_zero(gone):
    model = iris_model(1.0).fit(X, Y, forget_mask=gone == Y)
    assert model.classes_.tolist() == [0, 1, 2]
    proba = model.predict_proba(X)
    assert not proba[:, gone].any()
    np.testing.assert_array_equal(
        np.delete(proba, gone, 1), model.pipeline_.predict_proba(X)
    )
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), proba)
    assert model.decision_function(X).argmax(1).tolist() == model.predict(X).tolist()
    for name in ["neg_log_loss", "roc_auc_ovr", "f1_macro"]:
        assert np.isfinite(get_scorer(name)(model, X, Y))


@pytest.mark.parametrize("gone", ["no", "yes"])
def test_the_last_class_is_always_predicted(routing, gone):
    y, left = np.where(Y == 0, "yes", "no"), {"no": "yes", "yes": "no"}[gone]
    last = LogisticRegression()
    if routing:
        last.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
    model = make_unlearning_pipeline(
        StandardScaler().set_fit_request(sample_weight=False)
        if routing
        else StandardScaler(),
        LinearDiscriminantAnalysis(),
        DistributionalUnlearner(1.0),
        last,
    ).fit(X, y, forget_mask=y == gone, sample_weight=np.ones(150))
    assert set(model.predict(X)) == {left}
    assert model.predict_proba(X[:1]).tolist() == [[left == "no", left == "yes"]]
    assert np.all((model.decision_function(X) > 0) == (left == "yes"))
    assert model.score(X, y, sample_weight=np.ones(150)) == np.mean(y == left)
    assert get_scorer("roc_auc")(model, X, y) == 0.5
    np.testing.assert_allclose(model[0].mean_, X[y == left].mean(0))


@pytest.mark.parametrize("n_r", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(
    "method", ["predict", "predict_proba", "decision_function", "ridge"]
)
def test_cross_val_predict_equals_a_loop(routing, n_r, method):
    rows, y, mask, model = X, Y + 1, Y == 1, iris_model(n_r)
    if method == "ridge":
        rows, y = load_diabetes(return_X_y=True)
        mask, model, method = rows[:, 1] > 0, iris_model(n_r, Ridge()), "predict"
    cv = KFold(3, shuffle=True, random_state=0)
    found = cross_val_predict(
        model, rows, y, cv=cv, method=method, params={"forget_mask": mask}
    )
    for train, test in cv.split(rows):
        model.fit(rows[train], y[train], forget_mask=mask[train])
        np.testing.assert_allclose(found[test], getattr(model, method)(rows[test]))


def test_renumbered_labels_do_not_move_the_deletion():
    model = iris_model(1.0, forget=lambda rows: rows[:, 2] < 2.5)
    voter = VotingClassifier([("only", model)], voting="soft").fit(X, Y + 1)
    assert set(voter.predict(X)) == {2, 3}
