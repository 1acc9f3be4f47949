"""scikit-learn's own checks."""

from contextlib import suppress

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import estimator_checks_generator
from xgboost import XGBClassifier

from skunlearn import (
    BudgetSearchCV,
    CertifiedUnlearner,
    DistributionalUnlearner,
    make_unlearning_pipeline,
)


def every_fourth_row(X):
    return np.arange(np.shape(X)[0]) % 4 == 1


def name_of(check):
    return getattr(check, "func", check).__name__


def checks_of(*estimators):
    return [
        pytest.param(instance, check, id=f"{number}-{name_of(check)}")
        for number, estimator in enumerate(estimators)
        for instance, check in estimator_checks_generator(estimator)
    ]


# The checks feed bad data on purpose, and the steps warn about it.
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "check"),
    checks_of(
        *(
            make_unlearning_pipeline(*steps, forget=every_fourth_row)
            for steps in [
                (StandardScaler(), DistributionalUnlearner(0.2), LogisticRegression()),
                (DistributionalUnlearner(0.2), LogisticRegression()),
                (DistributionalUnlearner(0.2), Ridge()),
            ]
        ),
        BudgetSearchCV(
            make_unlearning_pipeline(
                DistributionalUnlearner(), Ridge(), forget=every_fourth_row
            ),
            [0.2],
            max_forget_ratio=1.0,
            cv=2,
        ),
        BudgetSearchCV(
            make_unlearning_pipeline(
                DistributionalUnlearner(), LogisticRegression(), forget=every_fourth_row
            ),
            [0.2],
            max_forget_ratio=1.0,
            cv=2,
        ),
        CertifiedUnlearner(LogisticRegression(tol=1e-12, max_iter=10_000)),
        CertifiedUnlearner(Ridge(tol=1e-12)),
    ),
)
def test_pipeline_and_remover(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "last",
    [
        LGBMClassifier(n_estimators=10, min_child_samples=2, n_jobs=1, verbose=-1),
        XGBClassifier(n_estimators=5, n_jobs=1),
    ],
    ids=["lightgbm", "xgboost"],
)
def test_a_boosted_pipeline_passes_every_check_that_a_stock_one_passes(last):
    def passed(estimator):
        names = set()
        for instance, check in estimator_checks_generator(estimator):
            with suppress(Exception):
                check(instance)
                names.add(name_of(check))
        return names

    model = make_unlearning_pipeline(
        DistributionalUnlearner(0.2), last, forget=every_fourth_row
    )
    asked = {name_of(check) for _, check in estimator_checks_generator(model)}
    due = passed(make_pipeline(last)) & asked
    assert len(due) > 25
    assert due - passed(model) == set()


@pytest.mark.parametrize(
    "name",
    # The other checks call fit(X, y), which the unlearner refuses by design.
    [
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_transformers_unfitted",
        "check_valid_tag_types",
    ],
)
def test_unlearner(name):
    getattr(estimator_checks, name)("DistributionalUnlearner", DistributionalUnlearner())


def test_the_unlearners_samples_are_not_metadata():
    routing = DistributionalUnlearner().get_metadata_routing()
    assert not routing.fit.requests
    assert not routing.transform.requests
