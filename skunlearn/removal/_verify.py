"""Checking a removal's certificate against the rows, the model and the history."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from narwhals.dependencies import is_pyarrow_table
from sklearn.preprocessing import TargetEncoder

from .._data.aligned import check_ids
from .._data.tables import as_table, column_named, column_names, count_rows, take_columns
from .._data.threads import serial_blas
from .._glm._quasi_newton import Iterate
from .._meta import nested_estimators
from .._typing import Estimator, Table
from ..certificates import Seal, Verification
from ._model_digest import digest_model
from ._models import NoBoundError, last_step, read_parameters
from ._newton import converge
from ._noise import noise_length
from ._steps import features_for
from ._training import Refit, TrainingTable, design_for

if TYPE_CHECKING:
    from ._certificate import RemovalCertificate

# The probability that a true release has more noise than the check allows for.
_FAILURE = 1e-12
_FOR_OPTIMUM = "y", "sample_weight"


def verify_removal(
    certificate: RemovalCertificate,
    rows: tuple[Table, Table, Table, Table],
    model: Estimator,
    history: Sequence[RemovalCertificate],
) -> Verification:
    """``rows`` has X, y, the weights and the ids."""
    result, seal, X = Verification(), certificate.seal, as_table(rows[0], "X")
    result._count(count_rows(X), certificate.n_remaining)
    _check_history(result, certificate, history)
    if not result._open(seal) or seal is None:
        return result
    names, ids = column_names(X), column_named(rows[3], X)
    if names and set(seal.columns) - set(names):
        result._compare_features(seal, None)
        return result
    X = take_columns(X, seal.columns) if names and seal.columns else X
    table = TrainingTable(X, rows[1], rows[2], None)
    contents = table.contents(None if ids is None else check_ids(ids, X))
    result._compare_features(seal, contents["X"])
    for name in ("y", "sample_weight", "ids"):
        result._compare(seal, name, contents.get(name))
    if not seal.has("sample_weight") and np.any(table.weights != 1):
        result.failed.append("The rows have weights, and the certified ones had none.")
    # A remover holds the released model, and stands for it.
    model = model.estimator_ if hasattr(model, "unlearn") else model
    result._compare(seal, "model", None if model is None else digest_model(model))
    if certificate.method == "newton":
        is_complete = all(name in contents or not seal.has(name) for name in _FOR_OPTIMUM)
        if model is None or not is_complete or result.failed:
            result.not_checked.append(
                "The distance from the optimum needs the certified rows, labels, weights "
                "and model."
            )
        else:
            _check_distance(result, certificate, table, model)
    return result


def _check_history(
    result: Verification, last: RemovalCertificate, history: Sequence[RemovalCertificate]
) -> None:
    if not history:
        if last.seal is not None and last.seal.previous is not None:
            result.not_checked.append("The earlier releases were not given; pass history=.")
        return
    chain = [*history] if history[-1].digest == last.digest else [*history, last]
    links = [(each.seal or Seal()).previous for each in chain]
    expected = [None, *(each.digest for each in chain[:-1])]
    pairs = enumerate(zip(links, expected, strict=True))
    broken = next((at for at, (link, own) in pairs if link != own), None)
    result._add(
        broken is None,
        f"The {len(chain):,} certificates of the history follow one another without a gap.",
        f"The certificate before release {chain[broken or 0].n_releases:,} is missing from "
        "the history, or has been changed.",
    )


def _check_distance(
    result: Verification, c: RemovalCertificate, table: TrainingTable, estimator: Estimator
) -> None:
    model = last_step(estimator)
    if any(isinstance(part, TargetEncoder) for part in nested_estimators(estimator)):
        result.not_checked.append(
            "The distance from the optimum is not known: a TargetEncoder gave the model "
            "other features in training than it gives now."
        )
        return
    # Not every step of scikit-learn can read pyarrow's columns.
    X = table.X.to_pandas() if is_pyarrow_table(table.X) else table.X
    names = column_names(X) or []
    if len(names) == 1 and not hasattr(estimator, "feature_names_in_"):
        X = X[names[0]]  # A vectoriser takes the column itself.
    try:
        design = design_for(model, features_for(estimator, X))
    except ValueError as error:
        result.not_checked.append(f"The model cannot take the rows in this form: {error}")
        return
    refit = Refit.of(model, design, table.y, table.weights)
    released = read_parameters(model, refit.classes)
    noise = noise_length(c.noise, released.size, c.radius / c.release_epsilon, _FAILURE)
    allowed = max(c.radius, c.error_bound) + noise
    try:
        with serial_blas():
            start = Iterate.at(refit.objective, released[refit.used])
            optimum = converge(refit.objective, start, None, noise / 2)
    except NoBoundError:
        result.not_checked.append("The optimum of these rows could not be found again.")
        return
    released[refit.used] -= optimum.parameters
    distance = float(np.linalg.norm(released))
    result._add(
        distance <= allowed + optimum.error_bound,
        f"The model is {distance:.2g} from these rows' optimum, as radius and noise allow.",
        f"The model is {distance:.2g} from these rows' optimum, and radius and noise allow "
        f"only {allowed:.2g}.",
    )
