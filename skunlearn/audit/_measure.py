"""The numbers of an audit, from the models' answers on held-out rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from .._data.flagged import FlaggedTable, is_whole_classes
from .._data.matrices import as_grid
from .._data.tables import take_rows
from .._typing import Estimator, Floats, Positions
from ..certificates._copies import draw_without_copies
from ..certificates._holdout import draw_by_unit
from ..tradeoff import lower_hull
from ._answers import answers, as_labels, as_values, gaps, imprint_of, median_position
from ._betting import upper_imprint, upper_mean
from ._certificate import Scores
from ._forgetting import forgetting_curve
from ._threshold import recover

# The imprint gets half of delta, and the two curves and the retain loss share the rest.
_IMPRINT_SHARE, _OTHER_SHARE = 1 / 2, 1 / 6
# Without a cap from the fit, this share of the measured rows is spent on choosing one.
_CAP_SHARE = 0.1

#: Positions among the forget rows and among the retain rows, which are independent.
Reading = tuple[Positions, Positions]


def choose_cap(original_gaps: Floats) -> float:
    """A cap that spares the original's gaps. A higher one would loosen the bound."""
    return 1.25 * float(np.quantile(original_gaps, 0.99)) or 1.0


def readings_of(table: FlaggedTable, rng: np.random.Generator) -> list[Reading]:
    """One row of each id; and, if there are copies, one of each set of equal rows."""
    sides = table.forget_positions, np.flatnonzero(~table.flagged)
    order, limits = np.concatenate(sides), [(0, len(side)) for side in sides]
    units = order if table.units is None else table.units[order]
    rows: list[Positions] = [np.arange(len(side)) for side in sides]
    draw = draw_by_unit(1, rows, units, np.ones(len(order)), limits, rng)
    view = take_rows(table.X, sides[0]), take_rows(table.X, sides[1])
    second = draw_without_copies([view], draw, limits, rng, quick=False)
    return [each.joined(each.measured) for each in (draw, second) if each is not None]


def measure(
    models: Sequence[Estimator],
    table: FlaggedTable,
    cap: float | None,
    delta: float,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """A certificate's fields. ``models`` are the original, the model, the reference and
    any second references.
    """
    regression, readings = table.task == "regression", readings_of(table, rng)
    found = answers(models, take_rows(table.X, table.forget_positions), regression)
    original, model, nothing, *floors = (gaps(each, found[2], regression) for each in found)
    floors = floors or [nothing]
    floor = floors[median_position(floors)]
    if regression and cap is None:
        measured = readings[0][0]
        spent = rng.choice(
            measured, int(np.ceil(_CAP_SHARE * len(measured))), replace=False
        )
        cap = choose_cap(original[spent]) if len(spent) else 1.0
        readings = [(np.setdiff1d(forget, spent), retain) for forget, retain in readings]
    unit = cap or 1.0

    def capped(values: Floats) -> Floats:
        return np.clip(values / unit, -1, 1)

    # Whichever second reference truly has the median gap, the highest bound covers it.
    imprint_bound = max(
        upper_imprint(
            capped(model[at]),
            capped(original[at]),
            capped(each[at]),
            _IMPRINT_SHARE * delta,
        )
        for at, _ in readings
        for each in floors
    )
    fields, losses = (_score_values if regression else _score_labels)(models[:3], table)
    losses, failure = (capped(losses[~table.flagged]) + 1) / 2, _OTHER_SHARE * delta
    highest = max(upper_mean(losses[rows], failure) for _, rows in readings)
    for name, own in [("original_forgetting", found[0]), ("forgetting", found[1])]:
        curves = (forgetting_curve(own[at], found[2][at], failure) for at, _ in readings)
        fields[name] = None if regression else lower_hull(*curves)
    capped_imprint = imprint_of(
        *(float(capped(g).mean()) for g in (model, original, floor))
    )
    return fields | {
        "model_gap": float(model.mean()),
        "original_gap": float(original.mean()),
        "floor": float(floor.mean()),
        "imprint_bound": imprint_bound if original.mean() > floor.mean() else np.inf,
        "cap": cap,
        "capped_imprint": capped_imprint if regression and capped_imprint >= 0 else None,
        "retain_loss_bound": (2 * highest - 1) * unit,
        "read_as_copies": len(readings) > 1,
        "n_measured": min(len(rows) for rows, _ in readings),
    }


def _score_labels(
    models: Sequence[Estimator], table: FlaggedTable
) -> tuple[dict[str, Any], Floats]:
    """The fields about accuracy, and how much worse the model is at each row."""
    labels, flagged = as_labels(table.y), table.flagged
    predicted = [as_labels(model.predict(table.X)) for model in models]
    if set(predicted[0].tolist()).isdisjoint(labels.tolist()):
        raise ValueError(
            f"y has none of the labels that the original model predicts, such as "
            f"{predicted[0].tolist()[0]!r}."
        )
    right = [(each.astype(object) == labels.astype(object)) * 1.0 for each in predicted]
    # The keys that stand for several outputs would mean nothing to a reader.
    has_one_output = as_grid(table.y).shape[1] == 1
    classes = np.unique(labels).tolist() if has_one_output else []
    scores = tuple(
        Scores(
            float(each[flagged].mean()),
            float(each[~flagged].mean()),
            tuple(float(each[labels == label].mean()) for label in classes),
        )
        for each in right
    )
    recovery = None
    if has_one_output and is_whole_classes(labels, flagged):
        own = np.unique(labels[flagged]).tolist()
        recovery = recover(models[1], table.X, flagged, own, predicted[0])
    fields = {
        "classes": tuple(map(str, classes)),
        "score_rows": scores,
        "recovery": recovery,
    }
    return fields, right[0] - right[1]


def _score_values(
    models: Sequence[Estimator], table: FlaggedTable
) -> tuple[dict[str, Any], Floats]:
    """The fields about R², and how much larger the model's error is at each row."""
    y, predicted = as_values(table.y, "y"), answers(models, table.X, regression=True)
    domains = table.flagged, ~table.flagged
    r2 = [[float(r2_score(y[rows], each[rows])) for rows in domains] for each in predicted]
    scores = tuple(Scores(forget, retain, ()) for forget, retain in r2)
    errors = [gaps(each, y, regression=True) for each in predicted]
    return {"classes": (), "score_rows": scores, "recovery": None}, errors[1] - errors[0]
