"""The displays draw what they are given."""

import sys

import matplotlib as mpl
import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB

from skunlearn import (
    BudgetSearchCV,
    DistributionalUnlearner,
    DomainFinder,
    compose,
    make_unlearning_pipeline,
)
from skunlearn.families import Gaussian, Poisson, Uniform
from skunlearn.metrics import unlearning_scorer
from skunlearn.plot import (
    BudgetDisplay,
    FrontierDisplay,
    RecallDisplay,
    RegionDisplay,
    TradeOffDisplay,
)


@pytest.fixture(autouse=True)
def pyplot():
    mpl.use("agg")
    import matplotlib.pyplot as plt

    yield plt
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


@pytest.mark.parametrize("family", [None, Gaussian(1)])
def test_curves(pair, pyplot, family):
    groups = np.where(np.arange(120) % 2, r"$\frac$", "b")
    u = DistributionalUnlearner(family=family).fit(*pair, forget_groups=groups)
    ax = pyplot.subplots()[1]
    display = TradeOffDisplay.from_estimator(u, ax=ax)
    assert display.ax_ is ax
    curves = u.certify_.preservations + u.certify_.removals
    for line, curve in zip(display.lines_, curves, strict=True):
        np.testing.assert_array_equal(line.get_ydata(), curve(line.get_xdata()))
    assert legend(display)[-1].startswith("removal, b: TV ≥")


def test_phase_diagram(pair):
    u = DistributionalUnlearner(family=Gaussian(1)).fit(*pair)
    display = FrontierDisplay.from_estimator(u, Delta=2)
    epsilon, alpha = display.frontier_.get_data()
    np.testing.assert_allclose(alpha, 2 + epsilon)
    assert display.point_.get_xydata().tolist() == [[u.certify_.epsilon, u.certify_.alpha]]
    np.testing.assert_array_equal(display.path_.get_xydata(), u.path_[["epsilon", "alpha"]])
    estimated = FrontierDisplay.from_certificate(u.certify_)
    assert estimated.Delta == pytest.approx(
        np.linalg.norm(pair[0].mean(0) - pair[1].mean(0))
    )
    assert any("≈" in text for text in legend(estimated))
    with pytest.raises(ValueError, match="pass Delta"):
        FrontierDisplay.from_certificate(compose(u.certify_))
    with pytest.raises(ValueError, match="needs alpha and epsilon"):
        FrontierDisplay.from_estimator(DistributionalUnlearner().fit(*pair))


@pytest.mark.parametrize(
    "region",
    [
        Gaussian().feasible_region(0, 0.5, 1, 2),
        Uniform().feasible_region(0, 1, 1, 2),
        Poisson().feasible_region(6, 2, 3.5, 0.5),
        Gaussian([[1, 0.5], [0.5, 2]]).feasible_region([0, 0], [1, 1], 1, 1),
        Gaussian().feasible_region([0, 0], [1, 1], 5, 1),
    ],
    ids=repr,
)
def test_regions(region):
    display = RegionDisplay.from_region(region)
    assert ("feasible" in legend(display)) != region.is_empty
    assert display.ax_.get_title().endswith("empty") == region.is_empty


def test_refusals(monkeypatch):
    with pytest.raises(ValueError, match="one or two dimensions; got 3"):
        RegionDisplay.from_region(Gaussian().feasible_region([0, 0, 0], [1, 1, 1], 1, 1))
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install ".\[plot\]"'):
        FrontierDisplay(1).plot()


def test_scores_against_the_budget():
    X, y = load_iris(return_X_y=True)
    model = make_unlearning_pipeline(DistributionalUnlearner(random_state=0), GaussianNB())
    ours = BudgetSearchCV(model, [0.5, 0.0, 1.0]).fit(X, y, forget_mask=y == 2)
    display = BudgetDisplay.from_searches({"ours": ours})
    assert display.forget_lines_["ours"].get_xdata().tolist() == [0, 20, 40]
    expected = ours.cv_results_["mean_test_retain"][[1, 0, 2]]
    np.testing.assert_allclose(display.retain_lines_["ours"].get_ydata(), expected)

    grid = {
        "distributionalunlearner__n_r": [0.0, 1.0],
        "distributionalunlearner__strategy": ["random", "matching"],
    }
    stock = GridSearchCV(
        model, grid, scoring=unlearning_scorer(forget_label=2), refit=False
    )
    display = BudgetDisplay.from_searches(stock.fit(X, y, forget_mask=y == 2))
    assert legend(display)[:2] == ["strategy=random", "strategy=matching"]


@pytest.mark.filterwarnings("ignore::skunlearn.FamilyMisfitWarning")
@pytest.mark.parametrize("display", [FrontierDisplay, TradeOffDisplay])
@pytest.mark.parametrize("variance", [1.0, 0.01])
def test_a_search_is_drawn_and_a_misfit_is_shown(rng, display, variance):
    y = np.arange(400) % 2
    X = rng.normal(size=(400, 2)) + 2 * y[:, None]
    model = make_unlearning_pipeline(
        DistributionalUnlearner(family=Gaussian(variance)), GaussianNB()
    )
    grid = GridSearchCV(model, {"distributionalunlearner__n_r": [0.5]})
    for search in (BudgetSearchCV(model, 3), grid):
        title = display.from_estimator(search.fit(X, y, forget_mask=y == 1)).ax_.get_title()
        assert ("is contradicted" in title) == (variance != 1)


def test_the_imprint_of_several_strategies_with_the_goal_and_the_spread(rng):
    group = rng.random(600) < 0.3
    X = np.c_[rng.normal(size=600), group]
    y = X[:, 0] + 2 * group + rng.normal(size=600)
    searches = {
        strategy: BudgetSearchCV(
            make_unlearning_pipeline(DistributionalUnlearner(strategy=strategy), Ridge()),
            [0, 30, 60],
            max_imprint=0.3,
            cv=3,
            refit=False,
        ).fit(X, y, forget_mask=group)
        for strategy in ("selective", "influence")
    }
    display = BudgetDisplay.from_searches(searches)
    assert legend(display) == ["selective", "influence", "goal: 0.3"]
    shares, imprints = display.forget_lines_["influence"].get_data()
    np.testing.assert_allclose(shares, np.r_[0, 45, 90] / group.sum(), rtol=0.01)
    results = searches["influence"].cv_results_
    np.testing.assert_allclose(imprints, results["mean_test_imprint"])
    band = display.ax_.collections[1].get_paths()[0].vertices[:, 1]
    assert band.min() == pytest.approx(min(imprints - results["std_test_imprint"]))
    assert BudgetDisplay.from_searches(searches, show="scores").retain_lines_
    with pytest.raises(ValueError, match="needs searches with max_recovered_ratio"):
        BudgetDisplay.from_searches(searches, show="recovered_ratio")


def test_the_certified_recall_against_the_rows_taken(rng):
    X = rng.normal(size=(900, 2)) + 3 * (np.arange(900) < 300)[:, None]
    finder = DomainFinder().fit(X, np.arange(900) < 100)
    display = RecallDisplay.from_estimator(finder)
    counts, recalls = display.line_.get_data()
    assert np.all(np.diff(counts) >= 0)
    assert recalls.tolist() == sorted(finder.path_["certified_recall"])
    assert display.ax_.lines[1].get_xydata().tolist() == [[finder.mask_.sum(), 0.9]]
