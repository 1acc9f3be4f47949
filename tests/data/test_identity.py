"""The rows that go are the rows that were chosen, or the table is refused with the cause.

Each row of the table carries a secret number, which the library never sees, and by which
the tests know which rows went.
"""

import itertools
import pickle
import re
import tracemalloc
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from skunlearn import CertifiedUnlearner, DistributionalUnlearner
from skunlearn._data import rows as _rows
from skunlearn._data.hashing import Digest, digest_rows, row_keys

N, FEATURES = 120, list("abc")
CAUSE = re.compile(
    r"another order|rows, not|differ|another set of ids|show (its|their) order"
)


@pytest.fixture(autouse=True)
def one_at_a_time():
    with dask.config.set(scheduler="sync"):
        yield


def make_table(kind, seed=0):
    """Its features are exact in float32, so that a cast changes no value."""
    rng = np.random.default_rng(seed)
    flag = rng.random(N) < 0.4
    values = (rng.normal(size=(N, 3)) + flag[:, None]).astype("f4").astype("f8")
    if kind == "binary":
        values = 1.0 * (values > 0.5)
    if kind == "huge column":
        values[:, 0] = 2.0**60
    table = pd.DataFrame(values, columns=FEATURES)
    table = table.assign(id=10**18 + np.arange(N), flag=flag, y=rng.integers(2, size=N))
    return table.sort_values("y", ignore_index=True) if kind == "binary" else table


def swap_two(table, rng):
    order = np.arange(N)
    pair = [np.flatnonzero(table["flag"])[0], np.flatnonzero(~table["flag"])[-1]]
    order[pair] = pair[::-1]
    return table.iloc[order]


def edit_one(table, rng):
    return table.assign(b=table["b"] + (np.arange(N) == rng.integers(N)))


def within_classes(table, rng):
    """The labels and the flags stay exactly as they were."""
    order = np.arange(N)
    for rows in table.groupby(["y", "flag"]).indices.values():
        order[rows] = rng.permutation(rows)
    return table.iloc[order]


def among_equal_features(table, rng):
    order = np.arange(N)
    for rows in table.groupby(FEATURES).indices.values():
        order[rows] = rng.permutation(rows)
    return table.iloc[order]


UNCHANGED = {
    "same": lambda table, rng: table,
    "float32": lambda table, rng: table.astype(dict.fromkeys(FEATURES, "f4")),
    "negative zeros": lambda table, rng: table.assign(c=-(0 - table["c"])),
}
CHANGED = {
    "shuffled": lambda table, rng: table.iloc[rng.permutation(N)],
    "reversed": lambda table, rng: table[::-1],
    "sorted": lambda table, rng: table.sort_values("b"),
    "rolled": lambda table, rng: table.iloc[np.roll(np.arange(N), 1)],
    "two swapped": swap_two,
    "within classes": within_classes,
    "among equals": among_equal_features,
    "shuffled float32": lambda table, rng: table[::-1].astype(
        dict.fromkeys(FEATURES, "f4")
    ),
    "subset": lambda table, rng: table[1:],
    "one row twice": lambda table, rng: table.iloc[[1, *range(1, N)]],
    "edited": edit_one,
    "scaled and shuffled": lambda table, rng: table.assign(a=table["a"] * 2)[::-1],
    "all scaled and shuffled": lambda table, rng: table.assign(**(table[FEATURES] * 2))[
        ::-1
    ],
}
CHANGES = UNCHANGED | CHANGED

FRAMES = {
    "pandas": lambda frame: frame,
    "pandas, new index": lambda frame: frame.reset_index(drop=True),
    "pandas, columns reversed": lambda frame: frame[frame.columns[::-1]],
    "pandas on arrow": lambda frame: pa.table(frame.reset_index(drop=True)).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "polars": pl.from_pandas,
    "pyarrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "dask": lambda frame: dd.from_pandas(frame.reset_index(drop=True), npartitions=3),
}
MATRICES = {
    "array": lambda frame: np.ascontiguousarray(frame),
    "Fortran": np.asfortranarray,
    "lists": lambda frame: frame.to_numpy().tolist(),
    "sparse": lambda frame: sparse.csc_array(frame.to_numpy()),
    "vectors": lambda frame: pd.Series(list(frame.to_numpy())),
    "dask array": lambda frame: da.from_array(frame.to_numpy(), (50, 2)),
}
CONTAINERS = FRAMES | MATRICES
KINDS = ["continuous", "binary", "huge column"]


def hold(container, frame):
    return CONTAINERS[container](frame)


def values_of(table, columns):
    table = table.compute() if hasattr(table, "compute") else table
    if sparse.issparse(table):
        return table.toarray()
    if isinstance(table, pd.Series):
        return np.stack(table)
    if hasattr(table, "columns"):
        frame = nw.from_native(table)
        return np.array([frame[name].to_list() for name in columns], dtype=object).T
    return np.array(table)


def cases(sources, targets):
    """Every pair of containers, with a few changes each, and every change in each."""
    rng, found = np.random.default_rng(0), []
    for number, (source, target) in enumerate(itertools.product(sources, targets)):
        same = source == target or source == "pandas"
        changes = list(CHANGES) if same else ["same", *rng.choice(list(CHANGED), 2)]
        found.append(
            pytest.param(source, target, changes, number, id=f"{source} to {target}")
        )
    return found


def outcome(call):
    """What the call returns, or None if it refuses and names the cause."""
    try:
        return call()
    except ValueError as error:
        if not CAUSE.search(str(error)):
            raise
        return None


@pytest.mark.parametrize(
    ("source", "target", "changes", "seed"), cases(CONTAINERS, CONTAINERS)
)
def test_transform(source, target, changes, seed):
    rng, table = np.random.default_rng(seed), make_table(KINDS[seed % 3], seed)
    forget = hold(source, table[FEATURES])
    u = DistributionalUnlearner().fit(forget, hold(source, table[FEATURES] - 1))
    for change in changes:
        other = CHANGES[change](table, rng)[FEATURES]
        kept = outcome(lambda: u.transform(hold(target, other)))  # noqa: B023
        is_same = np.array_equal(other, table[FEATURES])
        # Without names on both sides, columns can only be matched by position.
        if ("reversed" in source and target in MATRICES) or (
            "reversed" in target and source in MATRICES
        ):
            is_same = np.array_equal(other, table[FEATURES[::-1]])
        assert (kept is not None) == is_same, change
        assert kept is None or kept.tolist() == u.transform().tolist()


@pytest.mark.parametrize(
    ("source", "target", "changes", "seed"), cases(CONTAINERS, CONTAINERS)
)
def test_apply(source, target, changes, seed):
    rng, kind = np.random.default_rng(seed), KINDS[seed % 3]
    table, by_id = make_table(kind, seed), seed % 2 == 1
    selection = DistributionalUnlearner().select(
        hold(source, table[FEATURES]),
        forget_mask=table["flag"].to_numpy(),
        ids=table["id"] if by_id else None,
    )
    selection, gone = (
        pickle.loads(pickle.dumps(selection)),
        table["id"][~selection.keep_mask],
    )
    unnamed = source in MATRICES or target in MATRICES
    for change, whole in itertools.product(changes, {False, target in FRAMES}):
        other, columns = CHANGES[change](table, rng), list(table) if whole else FEATURES
        given = hold(target, other[columns])
        kept = outcome(lambda: selection.apply(given))  # noqa: B023
        if kept is not None:
            right = other[~other["id"].isin(gone)][columns]
            if change == "among equals" and not whole:
                right = table[selection.keep_mask][columns]
            assert values_of(kept, columns).tolist() == right.astype(object).values.tolist()
            assert type(kept) is type(given) or sparse.issparse(given)
        if whole and by_id:
            must_be_taken = "scaled" not in change and change not in (
                "subset",
                "one row twice",
                "edited",
            )
        elif unnamed and (whole or "reversed" in source + target):
            must_be_taken = False
        else:
            must_be_taken = change in UNCHANGED and not (whole and kind == "binary")
        assert kept is not None or not must_be_taken, (change, whole)


IN_MEMORY = [name for name in CONTAINERS if "dask" not in name and name != "vectors"]


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize(
    ("source", "target", "changes", "seed"), cases(CONTAINERS, IN_MEMORY)
)
def test_unlearn(source, target, changes, seed):
    rng, table = np.random.default_rng(seed), make_table(KINDS[seed % 2], seed)
    selection = DistributionalUnlearner().select(
        hold(source, table[FEATURES]),
        table["y"].to_numpy(),
        forget_mask=table["flag"].to_numpy(),
    )
    gone, model = table["id"][~selection.keep_mask], Ridge(solver="lsqr", tol=1e-12)

    def predictions(trained, given):
        X, y = hold(target, trained[FEATURES]), trained["y"].to_numpy()
        remover = CertifiedUnlearner(model).fit(X, y)
        remover.unlearn(
            hold(target, given[FEATURES]), given["y"].to_numpy(), remove=selection
        )
        return remover.estimator_.coef_[:: -1 if "reversed" in target else 1]

    for change in changes:
        other = CHANGES[change](table, rng)
        for trained in (table, other):
            found = outcome(lambda: predictions(trained, other))  # noqa: B023
            if found is not None:
                stays = trained[~trained["id"].isin(gone)]
                if change == "within classes" and other[FEATURES].equals(table[FEATURES]):
                    stays = table[selection.keep_mask]
                refit = Ridge().fit(stays[FEATURES].astype(float), stays["y"])
                np.testing.assert_allclose(found, refit.coef_, atol=1e-4, err_msg=change)
            unnamed = source in MATRICES or target in MATRICES
            comparable = not (unnamed and "reversed" in source + target)
            # On Dask, select does not read the labels, which alone tell binary rows apart.
            comparable &= not ("dask" in source and seed % 2)
            assert found is not None or not (change in UNCHANGED and comparable), change


def select(X, flag, **arguments):
    return DistributionalUnlearner().select(X, forget_mask=flag, **arguments)


@pytest.fixture
def table():
    return make_table("continuous")


def test_nothing_to_compare_is_refused_until_the_user_vouches(table):
    selection, rest = select(table[FEATURES], table["flag"]), table[["id", "y", "flag"]]
    for other in (rest, rest.to_numpy()[:, :2], rest.to_dict("records"), rest.to_records()):
        with pytest.raises(ValueError, match='no ids.*by="position"'):
            selection.apply(other)
    assert selection.apply(rest, by="position").equals(rest[selection.keep_mask])
    lazy = selection.apply(dd.from_pandas(rest, npartitions=3), by="position")
    assert lazy.compute().equals(rest[selection.keep_mask])
    with pytest.raises(ValueError, match="119 rows, not 120"):
        selection.apply(rest[1:], by="position")
    X, y = table[FEATURES].to_numpy() ** 3, table["y"]
    remover = CertifiedUnlearner(Ridge()).fit(X, y)
    with pytest.raises(ValueError, match="remove=~selection.keep_mask"):
        remover.unlearn(X, y, remove=selection)
    assert remover.unlearn(X, y, remove=~selection.keep_mask).certify_.certified


@pytest.mark.filterwarnings("ignore:.*also belong to other rows")
def test_only_a_unique_index_that_is_not_the_default_admits(table):
    for index, admits in [
        (np.arange(N), False),
        (np.arange(N) // 2, False),
        (table["id"], True),
    ]:
        indexed = table.set_axis(index)
        selection = select(indexed[FEATURES], indexed["flag"])
        kept = outcome(lambda: selection.apply(indexed[["y", "flag"]]))  # noqa: B023
        assert (kept is not None) == admits


def test_the_flags_lend_their_index_to_an_array(table):
    table = table.set_axis(table["id"])
    selection = select(table[FEATURES].to_numpy(), table["flag"])
    assert selection.apply(table).equals(table[selection.keep_mask])


def test_any_evidence_of_another_order_outweighs_the_rest(table):
    table = table.set_axis(table["id"].to_numpy())
    selection = select(table[FEATURES], table["flag"], y=table["y"])
    for column, cause in [("a", "column 'a'"), ("y", "the labels"), ("flag", "the flags")]:
        with pytest.raises(ValueError, match=f"{cause} are in another order"):
            selection.apply(table.assign(**{column: table[column].to_numpy()[::-1]}))
    with pytest.raises(ValueError, match="index is in another order"):
        selection.apply(table.set_axis(table.index[::-1]))


def test_a_single_column_goes_by_position_unless_something_speaks_against_it(table):
    selection = select(table[FEATURES], table["flag"], y=table["y"])
    weights = np.linspace(1, 2, N)
    for column in (weights, table["y"], table["y"].to_numpy(), table["flag"].tolist()):
        assert list(selection.apply(column)) == list(np.array(column)[selection.keep_mask])
    for column in (
        table["y"].to_numpy()[::-1],
        table["flag"].tolist()[::-1],
        table["id"][::-1],
    ):
        with pytest.raises(ValueError, match="another order"):
            selection.apply(column)
    selection = select(table[FEATURES], table["flag"], y=table["y"], ids=table["id"])
    for column in (weights, table["y"]):
        with pytest.raises(ValueError, match="has ids"):
            selection.apply(column)
    assert not selection.apply(table["id"][::-1]).isin(selection.removed_ids).any()


def test_by_id_other_ids_and_other_features_are_refused(table):
    selection = select(table[[*FEATURES, "id"]], table["flag"], ids="id")
    # The sum of these ids is the same.
    nudged = table["id"] + np.r_[-1, np.zeros(N - 2, dtype=int), 1]
    for other, cause in [
        (table.assign(id=nudged), "another set of ids"),
        (table.assign(id=table["id"].astype(float)), "another set of ids"),
        (table.assign(id=table["id"].to_numpy()[::-1]), "differ for some ids"),
        (edit_one(table, np.random.default_rng(0)), "column 'b' differ for some ids"),
    ]:
        with pytest.raises(ValueError, match=cause):
            selection.apply(other)
    kept = selection.apply(table[["id", "y"]][::-1])
    assert kept["id"].tolist() == table["id"][selection.keep_mask].tolist()[::-1]


def test_a_large_table_sorted_by_a_column_with_ties(rng):
    """Sorting it again moves only the rows that tie in its most varied column."""
    n = 200_000
    table = pd.DataFrame({"time": np.sort(rng.integers(4 * n, size=n))})
    table = table.assign(**{name: rng.integers(3, size=n) for name in "uvw"})
    selection = select(table, rng.random(n) < 0.3)
    assert len(selection.apply(table.assign(note=0))) == selection.keep_mask.sum()
    with pytest.raises(ValueError, match="another order"):
        selection.apply(table.sort_values(["time", "w"], ignore_index=True))


def test_a_column_with_many_values_but_more_rows_does_not_admit(rng):
    table = pd.DataFrame({"zip": rng.integers(20_000, size=200_000)})
    with pytest.raises(ValueError, match="too many rows alike"):
        select(table, rng.random(200_000) < 0.3).apply(table.assign(note=0))


@pytest.mark.parametrize(
    "container", [list, pd.Series, pl.Series, lambda t: pa.chunked_array([t])]
)
def test_texts_know_their_order_and_cost_their_own_length(container):
    texts = ["long " * 2000, *(f"word{i} \N{SNOWMAN}" for i in range(4999))]
    u, flag = DistributionalUnlearner(embedder=TfidfVectorizer()), np.arange(5000) % 2 == 0
    tracemalloc.start()
    selection = u.select(container(texts), forget_mask=flag)
    u.fit(container(texts[:99]), container(texts[99:]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 10_000 / 3
    assert (
        selection.apply(texts)
        == np.array(texts, dtype=object)[selection.keep_mask].tolist()
    )
    with pytest.raises(ValueError, match="another order"):
        selection.apply(container(texts[::-1]))


@pytest.mark.parametrize(
    "cells",
    [
        [1, 2, None],
        [10**18, 10**18 + 1, -(10**18) - 1],
        [True, False, None],
        ["a", None, "b"],
        [Decimal("1.5"), Decimal("2.0"), None],
        list(pd.to_datetime(["2020-01-01", None, "2020-01-02"], utc=True).to_pydatetime()),
        [[1.0, 2.0], [2.0, 1.0], [0.0, 0.0]],
        [["a"], ["a", "b"], []],
    ],
    ids=str,
)
def test_equal_cells_have_equal_keys_in_every_container(cells):
    cells = [None if cell is pd.NaT else cell for cell in cells]
    arrow = pa.chunked_array([cells])
    columns = [cells, pl.Series(cells), arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype)]
    columns += [pd.Series(cells)]
    if cells[0] == "a":
        columns += [arrow.dictionary_encode(), pd.Series(cells, dtype="category")]
    assert len({tuple(row_keys(column)) for column in columns}) == 1
    assert len(set(row_keys(cells))) == 3


def test_round_numbers_and_signs_do_not_collide(rng):
    rows = np.array(list(itertools.product([-1, 0, 1, 2], repeat=8)), dtype=float)
    assert len(np.unique(row_keys(rows))) == len(rows)
    assert np.array_equal(row_keys(rows), row_keys(sparse.coo_array(rows)))
    keys = row_keys(rows)
    assert Digest.of(keys[:40_001]) + Digest.of(keys[40_001:]) == digest_rows(rows)


@pytest.mark.parametrize("width", [5, 6])
def test_large_float32_rows_match_value_by_value(rng, monkeypatch, width):
    monkeypatch.setattr(_rows, "MAX_PROMOTED_VALUES", 0)
    forget = rng.choice([-1, 0, 1], (50, width)).astype("f4")
    u = DistributionalUnlearner().fit(forget, forget + 1)
    for same in (forget, -(0 - forget), forget.astype("f8"), sparse.csr_array(forget)):
        assert len(u.transform(same)) == 25
    signs = np.where(np.arange(width) < 2, -1, 1).astype("f4")
    for other in (
        forget * signs,
        forget + np.float64(1e-12),
        forget[:, [1, 0, *range(2, width)]],
    ):
        with pytest.raises(ValueError, match="not the set of rows"):
            u.transform(other)


def test_labels_and_weights_in_another_order_are_refused(table):
    X, y = table[FEATURES], table["y"]
    for call in [
        lambda: select(X, table["flag"], y=y[::-1]),
        lambda: CertifiedUnlearner(Ridge()).fit(X, y[::-1]),
        lambda: CertifiedUnlearner(Ridge()).fit(X, y, (1.0 + y)[::-1]),
    ]:
        with pytest.raises(ValueError, match="another index than X"):
            call()
    # Other labels say nothing about the order.
    assert select(X, table["flag"], y=y.set_axis(table["id"])).certificate.n_removed


@pytest.mark.parametrize("container", [list, pl.Series, lambda ids: pd.array(ids, "Int64")])
def test_a_missing_id_is_refused(table, container):
    with pytest.raises(ValueError, match=r"ids has a missing value \(row 0\)"):
        select(table[FEATURES], table["flag"], ids=container([None, *table["id"][1:]]))


def test_a_frame_that_would_lose_its_names_is_refused(table):
    for frame in (pa.RecordBatch.from_pandas(table), pl.from_pandas(table).lazy()):
        with pytest.raises(ValueError, match="pandas, polars or pyarrow table in memory"):
            select(frame, table["flag"])
