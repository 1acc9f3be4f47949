"""path_, and budgets chosen by a Target."""

import pickle

import numpy as np
import pandas as pd
import pytest
from family_models import MODELS, is_false
from simulation import STRATEGIES, allowed_failures, beats_the_witness, shifted_pair
from sklearn.preprocessing import StandardScaler

from skunlearn import DistributionalUnlearner, Target
from skunlearn.certificates._evidence import Evidence
from skunlearn.families import Gaussian, Poisson, _gaussian

LEVELS = ["alpha", "epsilon", "removal_tv", "preservation_tv"]


@pytest.fixture(
    params=[
        "free",
        "gaussian",
        "embedded",
        "laplace median",
        "poisson",
        "rare poisson",
        "binomial",
    ]
)
def setting(request, rng):
    """An unlearner whose levels rise and fall with the budget, and the arguments of fit."""
    if request.param in MODELS:
        model = MODELS[request.param]
        samples = model.draw(rng, model.forget, 61), model.draw(rng, model.retain, 90)
        u = DistributionalUnlearner(family=model.family)
    else:
        samples = rng.normal(1, 1, (61, 2)), rng.normal(0, 1, (400, 2))
        if request.param == "free":
            samples = samples[0] + 2, samples[1]
        u = DistributionalUnlearner(family=None if request.param == "free" else Gaussian())
        u.set_params(embedder=StandardScaler() if request.param == "embedded" else None)
    groups = {"retain_groups": np.arange(len(samples[1])) % 2}
    return u.set_params(strategy="likelihood_ratio"), samples, groups


def refit_at_every_budget(u, samples, groups):
    fits = (u.set_params(n_r=n_r).fit(*samples, **groups).certify_ for n_r in range(62))
    return pd.DataFrame([{name: getattr(c, name) for name in LEVELS} for c in fits]).dropna(
        axis=1
    )


def test_path_and_target_agree_with_refits(setting, monkeypatch):
    u, samples, groups = setting
    truth = refit_at_every_budget(*setting)
    path = u.set_params(n_r=33).fit(*samples, **groups).path_
    assert {0, 33, 61} <= set(path["n_removed"])
    assert path.columns.tolist() == ["n_removed", "share", *truth.columns]
    np.testing.assert_allclose(
        path[truth.columns], truth.loc[path["n_removed"]], atol=1e-12
    )
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(u)).path_, path)

    monkeypatch.setattr(Evidence, "batch_size", 7)
    for budget in (0, 17, 40, 61):
        for names in (truth.columns, truth.columns[-2:-1], truth.columns[-1:]):
            levels = truth.loc[budget, names]
            signs = np.where(names.isin(["alpha", "removal_tv"]), 1, -1)
            expected = np.flatnonzero(((truth[names] - levels) * signs >= 0).all(axis=1))[0]
            assert (
                u.set_params(n_r=Target(**levels)).fit(*samples, **groups).n_r_ == expected
            )


def test_a_parametric_path_gives_no_single_row_away(rng):
    u = DistributionalUnlearner(37, family=Gaussian(1)).fit(*rng.normal(size=(2, 90)))
    assert np.diff(u.path_["n_removed"]).min() >= 10


def test_unreachable_target_names_the_best_level_which_is_then_reached(pair):
    u = DistributionalUnlearner(Target(alpha=9, epsilon=0.5), family=Gaussian(1))
    with pytest.raises(ValueError, match="No budget certifies.*best within reach") as error:
        u.fit(*pair)
    assert not hasattr(u, "certify_")
    best = eval(str(error.value).split("reach is ")[1].split(", with")[0])
    assert best.epsilon <= 0.5
    assert (
        u.set_params(n_r=best).fit(*pair).certify_.alpha
        >= u.path_.query("epsilon <= 0.5").alpha.max() - 0.01
    )


@pytest.mark.parametrize("family", [None, Poisson()])
def test_alpha_needs_a_shift_family(rng, family):
    with pytest.raises(ValueError, match="asks for alpha.*removal_tv"):
        DistributionalUnlearner(Target(alpha=1), family=family).fit(
            *rng.poisson(3, (2, 50))
        )


@pytest.mark.parametrize(
    "levels", [{}, {"alpha": -1}, {"removal_tv": 2}, {"epsilon": True}, {"alpha": np.nan}]
)
def test_bad_targets(levels):
    with pytest.raises(ValueError, match="needs alpha|must be"):
        Target(**levels)


def count_false(directions, name, strategy, trials, share=0.5):
    """At the budget that goes this share of the way to the best certified level."""
    rng, failures, budgets = np.random.default_rng(0), 0, set()
    laws, model = shifted_pair("gaussian", 3, 3), MODELS.get(name)
    family = (
        model.family
        if model
        else {"free": None, "gaussian": Gaussian(1), "estimated": Gaussian()}[name]
    )
    for trial in range(trials):
        if model:
            forget, retain = (model.draw(rng, m, 200) for m in (model.forget, model.retain))
        else:
            forget, retain = (law.sample(rng, 200) for law in laws)
        u = DistributionalUnlearner(strategy=strategy, family=family, random_state=trial)
        # Even the target is taken from the data.
        reach = u.fit(forget, retain).path_["removal_tv"]
        u.set_params(n_r=Target(removal_tv=reach[0] + share * (reach.max() - reach[0])))
        kept, c = forget[u.fit_transform(forget, retain)], u.certify_
        budgets.add(u.n_r_)
        if family is None:
            failures += beats_the_witness(
                c.removal, directions[-1], laws[0], [(laws[1], 200)], kept
            )
        else:
            m = model.fitted(kept, retain) if model else np.vstack([kept, retain]).mean(0)
            truth = (model.forget, model.retain) if model else (law.mean for law in laws)
            failures += is_false(c, *([family.tradeoff(m, each)] for each in truth))
    assert len(budgets) > 1
    return failures


@pytest.mark.parametrize("trials", [10, pytest.param(150, marks=pytest.mark.slow)])
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", ["free", "gaussian", "estimated", *MODELS])
def test_covers_at_the_chosen_budget(directions, name, strategy, trials):
    assert count_false(directions, name, strategy, trials) <= allowed_failures(trials, 0.05)


@pytest.mark.parametrize("name", ["free", "gaussian", "estimated"])
def test_a_target_fails_without_its_margins(directions, monkeypatch, narrow_bands, name):
    arguments, allowed = (directions, name, "random", 40, 0.95), allowed_failures(40, 0.05)
    assert count_false(*arguments) <= allowed
    monkeypatch.setattr(_gaussian, "gaussian_mean", lambda n, *_: 0.0 * n)
    monkeypatch.setattr(_gaussian, "covariance_error", lambda *_: 0.0)
    narrow_bands(0)
    assert count_false(*arguments) > allowed
