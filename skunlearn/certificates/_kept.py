"""Verifying the rows that stayed after some were deleted from a table."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from .._data.contents import read_contents
from .._data.tables import column_named
from .._typing import Estimator, Table
from ._audit import Certificate
from ._seal import Seal
from ._verification import Verification


class KeptRows(ABC):
    """A certificate whose seal has the rows that stay."""

    seal: Seal | None

    @property
    @abstractmethod
    def _n_kept(self) -> int: ...

    def verify(
        self,
        X: Table,
        y: Table = None,
        *,
        sample_weight: Table = None,
        ids: Table = None,
        model: Estimator = None,
        history: Iterable[Certificate] = (),
    ) -> Verification:
        """Check that these are the rows that stayed, in any order and any container.

        Parameters
        ----------
        X : array-like, sparse matrix, frame or Dask collection
            The rows that stayed. Columns match by name, and others are ignored.
        ids : array-like, str or None, default=None
            Their ids, or the name of the column of ``X`` that holds them.
        y, sample_weight, model, history
            They are taken as by a removal's certificate. This one records none of
            them, and the result says so.

        Returns
        -------
        verification : Verification
        """
        result = Verification()
        if not result._open(self.seal) or self.seal is None:
            return result
        n_rows, content = read_contents(X, "X", self.seal.probes)
        result._count(n_rows, self._n_kept)
        result._compare_features(self.seal, content)
        ids = column_named(ids, X)
        id_content = None if ids is None else read_contents(ids, "ids", None)[1]
        result._compare(self.seal, "ids", id_content)
        for name, given in [("y", y), ("sample_weight", sample_weight), ("model", model)]:
            result._compare(self.seal, name, None if given is None else name)
        return result
