"""select, and the Selection that it returns."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from skunlearn import DistributionalUnlearner


@pytest.fixture
def table(pair, rng):
    """A shuffled frame, and the mask of its forget rows."""
    frame = pd.DataFrame(np.vstack(pair), columns=list("abcd"))
    frame = frame.iloc[rng.permutation(len(frame))]
    return frame, pd.Series(frame.index < 120, index=frame.index)


def select(X, mask, **kwargs):
    return DistributionalUnlearner().select(X, forget_mask=mask, **kwargs)


@pytest.mark.parametrize("embedder", [None, StandardScaler()])
def test_equals_fit_in_the_tables_own_terms(table, embedder):
    X, mask = table
    u = DistributionalUnlearner(embedder=embedder)
    selection = u.select(X, forget_mask=mask)
    assert selection.certificate is u.certify_
    assert len(u.transform(X[mask])) == 60
    removed = X[mask].index[u.fit(X[mask], X[~mask]).removed_forget_indices_]
    assert selection.removed_ids.tolist() == removed.tolist()
    assert X.index[selection.removed_indices].tolist() == removed.tolist()
    assert selection.keep_mask[~mask].all()
    assert selection.certificate.removal == u.certify_.removal
    pd.testing.assert_frame_equal(selection.apply(X), X.drop(index=removed))


@pytest.mark.parametrize("spelling", ["name", "column", "list", "polars"])
def test_ids_are_never_features(table, spelling):
    X, mask = table
    expected = select(X, mask)
    wide = X.assign(id=X.index * 10**6)
    selection = {
        "name": lambda: select(wide, mask, ids="id"),
        "column": lambda: select(wide, mask, ids=wide["id"]),
        "list": lambda: select(X, mask, ids=wide["id"].tolist()),
        "polars": lambda: select(pl.DataFrame(wide.to_dict("list")), mask, ids="id"),
    }[spelling]()
    assert selection.removed_ids.tolist() == (expected.removed_ids * 10**6).tolist()


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(270),
        pd.Index([f"user {i}" for i in range(270)]),
        pd.date_range("2026", periods=270),
        pd.date_range("2026", periods=270, tz="UTC", unit="ns"),
        pd.date_range("2026", periods=270, unit="ns"),
        pd.MultiIndex.from_product([list("xyz"), range(90)]),
    ],
)
def test_an_auditor_can_check_the_ids(table, index):
    X, mask = table[0].set_axis(index), table[1].to_numpy()
    selection = select(X, mask)
    assert X.drop(index=selection.removed_ids).equals(selection.apply(X))
    certificate = selection.certificate
    assert certificate.matches(selection.removed_ids)
    assert certificate.matches(list(X.index[~selection.keep_mask])[::-1])
    assert not certificate.matches(selection.removed_ids[1:])
    assert not certificate.matches(X.index[mask][:60])


def test_a_repeating_index_gives_no_ids_to_delete_by(table):
    X, mask = table[0].set_axis(np.arange(270) % 135), table[1].to_numpy()
    selection = select(X, mask)
    with pytest.raises(ValueError, match="the index repeats.*keep_mask"):
        _ = selection.removed_ids
    assert selection.apply(X).equals(X[selection.keep_mask])
    assert selection.certificate == select(X.to_numpy(), mask).certificate
    assert "remove 60 of 270" in repr(selection)


def test_apply_takes_any_table_that_lines_up(table):
    X, mask = table
    selection = select(X, mask)
    keep = selection.keep_mask
    assert selection.apply(list(range(270))) == np.flatnonzero(keep).tolist()
    assert selection.apply(mask).equals(mask[keep])
    for other in [X.assign(note="text"), X[["d", "b"]], 2 * X]:
        assert selection.apply(other).equals(other[keep])


def test_apply_refuses_a_table_that_does_not(table):
    X, mask = table
    selection = select(X, mask)
    for other, cause in [
        (X[1:], "269 rows"),
        (X.sort_index(), "index"),
        (mask.reset_index(drop=True), "index"),
        (X.sort_values("a").set_axis(X.index), "another order"),
    ]:
        with pytest.raises(ValueError, match=f"does not line up.*{cause}"):
            selection.apply(other)


@pytest.mark.parametrize(
    "container", [np.asarray, np.ndarray.tolist, sparse.csr_array, pl.DataFrame]
)
def test_apply_notices_a_shuffle_without_an_index(table, container):
    rows = table[0].to_numpy()
    selection = select(container(rows), table[1].to_numpy())
    with pytest.raises(ValueError, match="another order"):
        selection.apply(container(rows[::-1]))


def test_masks(table):
    X, mask = table
    expected = select(X, mask).removed_ids.tolist()
    for same in [
        mask.tolist(),
        mask.astype("boolean"),
        mask.astype(object),
        mask.astype(int),
        mask.to_numpy(dtype=float),
        pl.Series(mask.to_numpy()),
    ]:
        assert select(X, same).removed_ids.tolist() == expected
    for bad, message in [
        (mask.sort_index(), "forget_mask has another index"),
        (2 * mask, "forget_mask must be.*boolean"),
        (np.flatnonzero(mask), "not labels or positions"),
        (mask.astype("boolean").shift(), "without missing values"),
        (mask.to_frame(), "one-dimensional"),
        (mask.to_numpy()[1:], "269 entries for 270 rows"),
        (mask & False, "flags no row"),
        (mask | True, "flags every row"),
    ]:
        with pytest.raises(ValueError, match=message):
            select(X, bad)


def test_bad_ids_labels_and_values(table):
    X, mask = table
    for arguments, message in [
        ({"ids": "key"}, "ids='key' is not the name of a column"),
        ({"ids": range(5)}, "ids must have one entry per row"),
        ({"ids": X["a"].sort_index()}, "ids has another index"),
        ({"y": [0, 1]}, "y must have one entry per row"),
    ]:
        with pytest.raises(ValueError, match=message):
            select(X, mask, **arguments)
    X.iloc[200, 1] = np.nan
    with pytest.raises(ValueError, match=r"X contains NaN \(row 200, column 1\)"):
        select(X, mask)


def test_is_frozen_also_after_pickling(table):
    selection = pickle.loads(pickle.dumps(select(*table)))
    with pytest.raises(dataclasses.FrozenInstanceError):
        selection.keep_mask = None
    with pytest.raises(ValueError, match="read-only"):
        selection.keep_mask[0] = False
    assert len(selection.apply(table[0])) == 210
