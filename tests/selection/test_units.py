"""The flagged rows that share an id go or stay together."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from simulation import STRATEGIES
from sklearn.linear_model import LogisticRegression

from skunlearn import (
    CertifiedUnlearner,
    DistributionalUnlearner,
    Target,
    make_unlearning_pipeline,
)
from skunlearn.families import Gaussian


@pytest.fixture
def visits(rng):
    """300 people with one to six rows each, in no order. A third of them are flagged."""
    person = rng.permutation(np.repeat(np.arange(300), rng.integers(1, 7, 300)))
    values = rng.normal(size=(300, 3))[person] + 0.3 * rng.normal(size=(len(person), 3))
    frame = pd.DataFrame(values + 3 * (person < 100)[:, None], columns=list("abc"))
    return frame.assign(person=[f"p{each}" for each in person]), pd.Series(person < 100)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_whole_units_go_until_the_next_would_pass_the_budget(visits, strategy):
    X, flag = visits
    u = DistributionalUnlearner(150, strategy=strategy, random_state=0)
    selection = u.select(X, X["a"] > 1, forget_mask=flag, ids="person")
    assert (selection.keep_mask == ~X["person"].isin(selection.removed_ids)).all()
    assert 144 < selection.certificate.n_removed == len(selection.removed_indices) <= 150
    assert selection.certificate.matches(selection.removed_ids)
    shuffled = X.sample(frac=1, random_state=0).reset_index(drop=True)
    assert set(selection.apply(shuffled)["person"]) == set(X["person"][selection.keep_mask])


def test_units_are_ranked_by_their_mean_score():
    x = np.array([6, 0, 0, 4, 4, 5, 1, 0, 0.0])
    ids, flag = np.array(list("aaabbcdyz")), np.arange(9) < 7
    for n_r, removed in [(1, "c"), (2, "c"), (3, "bbc"), (5, "bbc"), (6, "aaabbc")]:
        selection = DistributionalUnlearner(n_r).select(
            x[:, None], forget_mask=flag, ids=ids
        )
        assert "".join(selection.removed_ids) == removed


@pytest.mark.parametrize("family", [None, Gaussian()])
def test_a_target_is_met_with_the_fewest_whole_units(visits, family):
    X, flag = visits
    ends = DistributionalUnlearner(0, family=family).select(
        X, forget_mask=flag, ids="person"
    )
    c = ends.certificate
    level = (c.removal_tv + c.everything_deleted.removal_tv) / 2
    u = DistributionalUnlearner(Target(removal_tv=level), family=family)
    selection = u.select(X, forget_mask=flag, ids="person")
    assert selection.certificate.removal_tv >= level
    assert (selection.keep_mask == ~X["person"].isin(selection.removed_ids)).all()
    u.set_params(n_r=selection.certificate.n_removed - 1)
    assert u.select(X, forget_mask=flag, ids="person").certificate.removal_tv < level


def test_the_unflagged_rows_of_an_id_stay_and_all_works_by_position(visits):
    X, flag = visits[0], visits[1] & (visits[0]["a"] > 3)
    selection = DistributionalUnlearner(1.0).select(X, forget_mask=flag, ids="person")
    assert (selection.keep_mask == ~flag).all()
    with pytest.raises(ValueError, match="also have rows that stay.*keep_mask"):
        _ = pickle.loads(pickle.dumps(selection)).removed_ids
    assert selection.apply(X).equals(X[~flag])
    assert selection.certificate.matches(selection.removed_indices)
    with pytest.raises(ValueError, match="does not line up"):
        selection.apply(X.sort_values("person").reset_index(drop=True))
    features, y = X[list("abc")], X["b"] > 1
    model = CertifiedUnlearner(LogisticRegression()).fit(features, y)
    assert model.unlearn(features, y, remove=selection).certify_.n_removed == flag.sum()


@pytest.mark.parametrize("family", [None, Gaussian()])
def test_every_interface_gives_the_same_units(visits, family):
    X, flag = visits
    weights = 1 + np.arange(len(X)) % 3
    u = DistributionalUnlearner(family=family)
    expected = u.select(X, forget_mask=flag, ids="person", sample_weight=weights)
    lazy = dd.from_pandas(X.assign(flag=flag, weight=weights), npartitions=4)
    model = make_unlearning_pipeline(u, LogisticRegression())
    arguments = {"forget_mask": flag, "ids": X["person"], "sample_weight": weights}
    for other in [
        u.select(pl.from_pandas(X), **arguments),
        model.fit(X[list("abc")], X["a"] > 1, **arguments).selection_,
        u.select(
            lazy[list(X)],
            forget_mask=lazy["flag"],
            ids="person",
            sample_weight=lazy["weight"],
        ),
    ]:
        assert other.removed_ids.tolist() == expected.removed_ids.tolist()
        for name in ("removal_tv", "preservation_tv"):
            found, level = (getattr(s.certificate, name) for s in (other, expected))
            assert found == pytest.approx(level)
