"""Which rows a request removes, and what they are called."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._data.aligned import check_mask, index_labels
from .._data.identity import explaining_refusal
from .._selection.selection import Selection
from .._typing import Mask, Table
from ._training import TrainingTable


def rows_to_keep(
    remove: Selection | Table, table: TrainingTable, ids: pd.Index | None
) -> tuple[Mask, NDArray]:
    """The mask of the rows that stay, and the ids of the others, each once."""
    if isinstance(remove, Selection):
        keep, named = _selected(remove, table, ids), remove._removed_ids
    else:
        keep = ~check_mask(remove, "remove", table.X)
        named = index_labels(table.X, np.flatnonzero(~keep))
    named = named if ids is None else np.asarray(ids[~keep])
    return keep, np.flatnonzero(~keep) if named is None else pd.unique(named)


def _selected(selection: Selection, table: TrainingTable, ids: pd.Index | None) -> Mask:
    rows, identity = table.X, selection._identity
    if ids is not None and identity.ids_find_rows:
        rows = pd.Series(ids, name=identity.names["ids"])
    with explaining_refusal("X", "remove=~selection.keep_mask"):
        return selection._keep_mask_for(rows, lambda survey: survey(rows), table.labels)
