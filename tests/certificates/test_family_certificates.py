"""Every family's certificate covers the true curves, alone, by group and composed."""

import numpy as np
import pandas as pd
import pytest
from family_models import MODELS, X, is_false, on_line
from scipy import stats
from simulation import STRATEGIES, Elliptical, allowed_failures, beats_the_witness
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.preprocessing import StandardScaler

from skunlearn import (
    Certificate,
    DistributionalUnlearner,
    FamilyMisfitWarning,
    compose,
    families,
    make_unlearning_pipeline,
)
from skunlearn.families import Gaussian, Laplace, Poisson, _gaussian, _log_concave
from skunlearn.tradeoff import gaussian, location, poisson, tensor

DELTA = 0.05


def run_trials(model, n_r, strategy, trials):
    rng, failures, certified = np.random.default_rng(0), 0, []
    for trial in range(trials):
        forget, retain = (
            model.draw(rng, model.forget, 150),
            model.draw(rng, model.retain, 201),
        )
        u = DistributionalUnlearner(
            n_r, strategy=strategy, family=model.family, random_state=trial
        )
        m = model.fitted(forget[u.fit_transform(forget, retain)], retain)
        truth = (
            [model.family.tradeoff(m, model.forget)],
            [model.family.tradeoff(m, model.retain)],
        )
        failures += is_false(u.certify_, *truth)
        certified.append(u.certify_.removal_tv / truth[0][0].tv())
    return failures, np.mean(certified)


@pytest.mark.parametrize("trials", [12, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", MODELS)
def test_covers(name, strategy, trials):
    failures, share_certified = run_trials(MODELS[name], 0.7, strategy, trials)
    assert failures <= allowed_failures(trials, DELTA)
    assert share_certified > 0.45


def halve(monkeypatch, module, name):
    function = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args, **kwargs: function(*args, **kwargs) / 2)


@pytest.mark.parametrize("name", MODELS)
def test_halved_radius_fails_at_full_deletion(monkeypatch, name):
    model, trials = MODELS[name], 200
    assert run_trials(model, 1.0, "random", trials)[0] <= allowed_failures(trials, DELTA)
    halve(monkeypatch, _gaussian, "gaussian_mean")
    halve(monkeypatch, _log_concave, "line_radius")
    if hasattr(model.family, "_interval"):
        interval = type(model.family)._interval

        def halved(self, total, n, failure):
            return (np.array(interval(self, total, n, failure)) + total / n) / 2

        monkeypatch.setattr(type(model.family), "_interval", halved)
    assert run_trials(model, 1.0, "random", trials)[0] > allowed_failures(trials, DELTA)


def fit(model, rng, n_r=0.5, n=400, **settings):
    samples = model.draw(rng, model.forget, n), model.draw(rng, model.retain, n)
    return DistributionalUnlearner(n_r, family=model.family, **settings).fit(*samples)


@pytest.mark.parametrize("n_r", [0.5, 1.0])
@pytest.mark.parametrize("name", MODELS)
def test_record(name, n_r, rng):
    c = fit(MODELS[name], rng, n_r).certify_
    assert Certificate.from_json(c.to_json()) == c
    assert f"about the {type(MODELS[name].family).__name__} model" in " ".join(
        str(c).split()
    )
    assert (
        (c.alpha is None)
        == (c.epsilon is None)
        == hasattr(MODELS[name].family, "_interval")
    )
    assert c.satisfies(c.removal, c.preservation)


def test_noise_that_json_cannot_name_says_so(rng):
    class Tent(stats.rv_continuous):
        _pdf = staticmethod(stats.triang(0.5, -1, 2).pdf)
        _cdf = staticmethod(stats.triang(0.5, -1, 2).cdf)
        _ppf = staticmethod(stats.triang(0.5, -1, 2).ppf)
        _stats = staticmethod(lambda: (0, 1 / 6, 0, -0.6))

    model = on_line(
        families.LogConcave(Tent(a=-1, b=1, shapes="")()), stats.triang(0.5, -1, 2), 1
    )
    c = fit(model, rng).certify_
    assert c.alpha > 0.5
    with pytest.raises(ValueError, match="JSON can hold only noise"):
        c.to_json()


def test_a_smooth_kernel_is_not_infinitely_sure(rng):
    def kernel(s, t):
        return np.exp(-np.square(s - t))

    t = np.arange(1, 31) / 30
    values, vectors = np.linalg.eigh(kernel(t[:, None], t))
    forget, retain = rng.normal(size=(2, 300, 30)) * np.sqrt(np.abs(values)) @ vectors.T
    u = DistributionalUnlearner(
        strategy="random", family=families.HilbertGaussian(kernel=kernel), random_state=0
    )
    assert u.fit(forget, retain).certify_.alpha == 0
    assert u.certify_.epsilon < 0.5


@pytest.mark.parametrize(
    ("family", "law", "sign"),
    [
        (Poisson(), stats.nbinom(2, 0.4), "variance"),
        (families.Binomial(10), stats.betabinom(10, 2, 2), "variance"),
        (Laplace(), stats.laplace(0, 2), "variance"),
        (Laplace(), stats.uniform(0, np.sqrt(24)), "shape"),
        (families.Uniform(), stats.norm(0, 0.58), "support"),
    ],
)
def test_misfit(rng, family, law, sign):
    with pytest.warns(FamilyMisfitWarning, match=sign):
        u = DistributionalUnlearner(family=family).fit(
            *law.rvs((2, 3000), random_state=rng)
        )
    assert sign in u.certify_.warnings[0]


@pytest.mark.parametrize(
    ("family", "forget", "message"),
    [
        (Poisson(), [1, -1], "forget rows hold -1"),
        (Poisson(), [1, 0.5], "whole counts"),
        (families.Bernoulli(), [0, 2], "from 0 to 1"),
        (Laplace(), [[0, 1], [1, 1]], "exactly one feature; got 2"),
        (Laplace(estimator="mode"), [0, 1], "estimator must be one of"),
        (Laplace(), [0, np.nan], "forget contains NaN"),
    ],
)
def test_rows_that_cannot_be_of_the_family(family, forget, message):
    with pytest.raises(ValueError, match=message):
        DistributionalUnlearner(family=family).fit(forget, np.zeros_like(forget))


def test_satisfies_baselines_of_any_family(rng):
    c = fit(on_line(Gaussian(1), stats.norm(), 3), rng, 0.8).certify_
    assert c.satisfies(gaussian(c.alpha - 0.01), gaussian(c.epsilon + 0.01))
    assert not c.satisfies(gaussian(c.alpha + 0.01), gaussian(9))
    assert not c.satisfies(gaussian(0), gaussian(c.epsilon - 0.01))
    assert c.satisfies(location(stats.laplace, 1), gaussian(1))
    with pytest.raises(TypeError, match="f_d must be a curve"):
        c.satisfies(1.0, gaussian(1))

    c = fit(MODELS["poisson"], rng, 0.5, strategy="random", random_state=0).certify_
    assert c.satisfies(poisson(1, 1.3), poisson(1, 0.1).tensor(poisson(1, 0.1)))
    assert not c.satisfies(poisson(1, 3), gaussian(np.inf))

    c = (
        DistributionalUnlearner(0.9)
        .fit(rng.normal(4, 1, 2000), rng.normal(size=2000))
        .certify_
    )
    assert c.satisfies(location(stats.laplace, 1), location(stats.uniform, 1))
    # A bounded likelihood ratio is all that finitely many rows can show.
    assert not c.satisfies(gaussian(0.1), gaussian(np.inf))


CENTRES = {"a": [3, 0], "b": [-3, 0], "c": [0, 3], 1: [0, 0], 2: [0, -1]}


def grouped_samples(rng, n=150):
    labels = rng.choice(["a", "b", "c"], 3 * n), rng.choice([1, 2], 4 * n, p=[0.7, 0.3])
    rows = [
        np.array([CENTRES[g] for g in each.tolist()]) + rng.normal(size=(len(each), 2))
        for each in labels
    ]
    return rows, {"forget_groups": labels[0], "retain_groups": labels[1]}


@pytest.mark.parametrize("family", [None, Gaussian(1), Gaussian()], ids=repr)
def test_all_populations_are_covered_together(
    monkeypatch, narrow_bands, directions, family
):
    def count_false(trials=40):
        rng, failures = np.random.default_rng(0), 0
        for trial in range(trials):
            (forget, retain), groups = grouped_samples(rng)
            u = DistributionalUnlearner(
                1.0 if trial % 2 else 0.6, family=family, random_state=trial
            )
            kept, c = forget[u.fit_transform(forget, retain, **groups)], u.certify_
            if family is None:
                laws = {label: Elliptical(np.array(m)) for label, m in CENTRES.items()}
                parts = [(laws[g.label], g.n_rows) for g in c.retain_groups]
                failures += any(
                    beats_the_witness(curve, direction, laws[label], parts, kept)
                    for (label, curve), direction in zip(
                        c.removal_by_group.items(), directions[-3:], strict=True
                    )
                )
            else:
                m = np.vstack([kept, retain]).mean(axis=0)
                truth = [
                    gaussian(np.linalg.norm(m - centre)) for centre in CENTRES.values()
                ]
                failures += is_false(c, truth[:3], truth[3:])
            assert c.removal_tv > 0.3
        return failures

    assert count_false() <= allowed_failures(40, DELTA)
    monkeypatch.setattr(_gaussian, "gaussian_mean", lambda n, *_: 0 * n)
    monkeypatch.setattr(_gaussian, "covariance_error", lambda *_: 0)
    narrow_bands(0.1)
    assert count_false() > allowed_failures(40, DELTA)


@pytest.mark.parametrize("family", [None, Gaussian(1)], ids=repr)
def test_groups_in_the_record(rng, family):
    (forget, retain), groups = grouped_samples(rng)
    u = DistributionalUnlearner(family=family).fit(forget, retain, **groups)
    c = u.certify_
    assert Certificate.from_json(c.to_json()) == c
    gone = pd.Series(groups["forget_groups"][u.removed_forget_indices_]).value_counts()
    assert {g.label: g.n_removed for g in c.forget_groups} == gone.to_dict()
    assert list(c.preservation_by_group) == [1, 2]
    assert all(curve <= c.removal for curve in c.removals)
    assert all(c.preservation <= curve for curve in c.preservations)
    assert c.satisfies({"a": c.removals[0]}, {np.int64(2): c.preservations[1]})
    assert not c.satisfies(gaussian(0), {2: c.preservations[0]})
    with pytest.raises(ValueError, match=r"names the groups \['z'\]"):
        c.satisfies({"z": gaussian(0)}, gaussian(9))
    assert "forget b" in str(c)
    if family is None:
        assert c.preservations[1].tv() == pytest.approx(1 - c.retain_groups[1].n_rows / 825)
    else:
        m = np.vstack([forget[u.transform()], retain]).mean(axis=0)
        own = retain[groups["retain_groups"] == 2]
        radius = np.sqrt(stats.chi2.isf(DELTA / 5, 2) / len(own))
        assert c.preservations[1].shift == pytest.approx(
            np.linalg.norm(m - own.mean(0)) + radius
        )


def test_groups_through_select_and_the_pipeline(routing, rng):
    (forget, retain), groups = grouped_samples(rng, 60)
    rows, mask = np.vstack([forget, retain]), np.arange(420) < 180
    labels = np.concatenate([groups["forget_groups"], groups["retain_groups"].astype(str)])
    u = DistributionalUnlearner(embedder=StandardScaler())
    expected = u.fit(
        forget, retain, forget_groups=labels[:180], retain_groups=list(labels[180:])
    ).certify_
    assert u.select(rows, forget_mask=mask, groups=labels).certificate == expected
    model = make_unlearning_pipeline(
        StandardScaler(), DistributionalUnlearner(), LogisticRegression()
    )
    assert model.fit(rows, mask, forget_mask=mask, populations=labels).certify_ == expected

    folds, params = (
        {"groups": np.arange(420) % 7},
        {"forget_mask": mask, "populations": labels},
    )
    extra = {"params": params | folds} if routing else {"params": params} | folds
    found = cross_validate(
        model, rows, mask, cv=GroupKFold(2), return_estimator=True, **extra
    )
    assert all(
        list(each.certify_.removal_by_group) == ["a", "b", "c"]
        for each in found["estimator"]
    )


def test_odd_groups(pair):
    u, labels = DistributionalUnlearner(), np.array(["big"] * 119 + ["<one>"])
    c = u.fit(*pair, forget_groups=labels).certify_
    assert c.removal_by_group["<one>"].tv() == c.removal_tv == 0
    assert c.removal_by_group["big"].tv() > 0
    assert "&lt;one&gt;" in c._repr_html_()
    for groups, message in [
        (labels[1:], "forget_groups must have one entry per row"),
        ([None, *labels[1:]], "forget_groups has missing values"),
        (np.ones((120, 2)), "one-dimensional"),
    ]:
        with pytest.raises(ValueError, match=message):
            u.fit(*pair, forget_groups=groups)
    with pytest.raises(ValueError, match="limited to 1,000 populations"):
        u.fit(np.arange(1001), [0], forget_groups=np.arange(1001))


def test_composition_covers_and_adds_the_failure_probabilities(monkeypatch):
    models = [on_line(Gaussian(1), stats.norm()), MODELS["brownian"]]

    def count_false(trials=150):
        rng, failures = np.random.default_rng(0), 0
        for _ in range(trials):
            parts, distances = [], []
            for model in models:
                forget, retain = (
                    model.draw(rng, m, 60) for m in (model.forget, model.retain)
                )
                parts.append(
                    DistributionalUnlearner(1.0, family=model.family)
                    .fit(forget, retain)
                    .certify_
                )
                distances.append(
                    [
                        model.family.distance(retain.mean(0), m)
                        for m in (model.forget, model.retain)
                    ]
                )
            joint, (alpha, epsilon) = compose(*parts), np.hypot(*distances)
            failures += joint.alpha > alpha or joint.epsilon < epsilon
            assert joint.delta == pytest.approx(2 * DELTA)
        return failures

    assert count_false() <= allowed_failures(150, 2 * DELTA)
    halve(monkeypatch, _gaussian, "gaussian_mean")
    assert count_false() > allowed_failures(150, 2 * DELTA)


def test_mixed_composition_rounds_the_safe_way(rng):
    parts = [
        fit(MODELS[name], rng, 1.0).certify_ for name in ["laplace", "poisson", "brownian"]
    ]
    joint = compose(compose(*parts[:2]), parts[2])
    assert joint.alpha is None
    assert (
        joint.removal(X).tolist() == tensor(*(p.removal for p in parts)).upper(X).tolist()
    )
    assert (
        joint.preservation(X).tolist()
        == tensor(*(p.preservation for p in parts)).lower(X).tolist()
    )
    assert joint.preservation_kl == pytest.approx(sum(p.preservation_kl for p in parts))
    assert joint.satisfies(parts[0].removal, gaussian(np.inf))
    assert Certificate.from_json(joint.to_json()) == joint
    assert "confidence 85%" in str(joint)
    assert "independent of one another" in str(joint)


def test_what_does_not_compose(pair, rng):
    with pytest.raises(ValueError, match="Only certificates with a family"):
        compose(DistributionalUnlearner().fit(*pair).certify_)
    with pytest.raises(ValueError, match="add up to 1.2"):
        compose(*[fit(MODELS["laplace"], rng, delta=0.6).certify_] * 2)
    with pytest.raises(TypeError, match="selections' certificates"):
        compose(gaussian(1))


def test_downstream_bounds_hold_for_the_true_laws(rng):
    model, counts = MODELS["poisson"], np.arange(60)
    forget, retain = model.draw(rng, 5, 2000), model.draw(rng, 2, 2000)
    u = DistributionalUnlearner(0.6, family=Poisson())
    m = model.fitted(forget[u.fit_transform(forget, retain)], retain)
    p, p1, q1 = (stats.poisson.pmf(counts, rate) for rate in (m, 5, 2))
    bounded = u.certify_.bounded_loss(-1, 1)
    # The worst loss in [-1, 1] is the sign of the difference.
    assert 0.9 * np.abs(p - p1).sum() < bounded.forget <= np.abs(p - p1).sum()
    assert np.abs(p - q1).sum() <= bounded.retain < 2 * np.abs(p - q1).sum()

    def input_kl_and_excess(law):
        """The input is count // 2, and the label is the count's parity."""
        joint, own = p.reshape(-1, 2), law.reshape(-1, 2)
        conditionals = [each / each.sum(axis=1, keepdims=True) for each in (own, joint)]
        return stats.entropy(own.sum(1), joint.sum(1)), np.sum(
            own * np.log(np.divide(*conditionals))
        )

    (forget_kl, forget_excess), (retain_kl, retain_excess) = map(
        input_kl_and_excess, (p1, q1)
    )
    bound = u.certify_.excess_log_loss(forget_kl, retain_kl)
    assert bound.forget <= forget_excess
    assert retain_excess <= bound.retain
    # Leaving out the inputs' divergence would claim too much.
    assert u.certify_.excess_log_loss(0).forget > forget_excess
    with pytest.raises(ValueError, match="forget_input_kl must be finite"):
        u.certify_.excess_log_loss(np.inf)
