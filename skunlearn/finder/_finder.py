"""Finding the rest of a domain from a few flagged rows."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from .._checks import check_estimator, check_probability, check_seed
from .._data.embedding import Embedding
from .._data.flagged import FlaggedTable, FoundMask
from .._data.tables import as_filled_table
from .._meta import is_active, is_frozen, nested_estimators, seeded_copy, without_learning
from .._typing import Estimator, Mask, Table
from .._version import __version__
from ..certificates._band import upper_band
from ..certificates._ids import digest_ids
from ._certificate import DomainCertificate
from ._search import Search
from ._threshold import estimate_unflagged, n_allowed_below

# Equal rows may get scores that differ by this share of their spread, and are still tied.
_ROUNDING = 1e-5


class DomainFinder(BaseEstimator):
    """Find a stated share of a domain, of which only a random sample is flagged.

    It hides about half of the flags, and learns a score from the others. The hidden ones
    show how low the threshold must be to reach ``recall``.

    Parameters
    ----------
    classifier : classifier or None, default=None
        It learns to tell the flagged rows from all others, and is cross-fitted. A better
        one gives a smaller mask, and a poor one cannot make the guarantee false. The
        default is a ridge logistic model, with a Gaussian kernel as well for up to 128
        features.
    recall : float, default=0.9
        The share of the domain that the mask must hold.
    delta : float, default=0.05
        The probability that it may hold less.
    embedder : transformer, "auto" or None, default=None
        Turns text or a mixed frame into numbers, as in
        :class:`~skunlearn.DistributionalUnlearner`. It never sees the hidden flags.
    random_state : int, RandomState or None, default=None
        Chooses the flags to hide, and seeds the classifier and the embedder. None is 0,
        so the same input gives the same mask.

    Attributes
    ----------
    mask_ : ndarray of bool, shape (n_rows,)
        The flagged rows and those that were found.
    scores_ : ndarray of shape (n_rows,)
        The higher, the more a row looks like the domain. An id's rows share their mean.
    threshold_ : float
        The mask has every row with at least this score.
    certify_ : DomainCertificate
        The guarantee, and estimates of the domain's size and of the mask's excess.
    path_ : DataFrame
        ``n_rows`` taken in the order of the scores, with their ``certified_recall``. Its
        lines all hold together, so it is a little lower than a recall fixed in advance.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from skunlearn import DomainFinder
    >>> X, digit = load_digits(return_X_y=True)
    >>> flagged = (digit == 3) & (np.random.default_rng(0).random(len(X)) < 0.4)
    >>> mask = DomainFinder(recall=0.9).fit_predict(X, flagged)
    >>> print(mask[digit == 3].mean() >= 0.9, mask[digit != 3].mean() < 0.1)
    True True
    """

    __metadata_request__fit = dict.fromkeys(["flagged"], UNUSED)

    def __init__(
        self,
        classifier: Estimator = None,
        *,
        recall: float = 0.9,
        delta: float = 0.05,
        embedder: Estimator = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.classifier = classifier
        self.recall = recall
        self.delta = delta
        self.embedder = embedder
        self.random_state = random_state

    def fit(self, X: Table, flagged: Table, *, ids: Table = None) -> Self:
        """Score every row, and find the mask.

        Parameters
        ----------
        X : array-like, sparse matrix, frame or Dask collection
            All rows, as ``select`` takes them.
        flagged : array-like of bool, shape (n_rows,)
            True, or 1, for a random sample of the domain's rows. False means unknown.
        ids : array-like of shape (n_rows,), str or None, default=None
            The rows' ids, or the name of their column. Rows that share one are hidden,
            counted and found together. Without ids, equal rows are.

        Returns
        -------
        self : DomainFinder
        """
        seed = self._check_params()
        rng = np.random.default_rng([seed, 4])
        X = as_filled_table(X, "X", lazy=not is_active(self.embedder))
        table = FlaggedTable(X, None, flagged, ids=ids, mask_name="flagged")
        embedding = Embedding.of(seeded_copy(self.embedder, seed))
        search = Search(table, embedding, rng)
        hiding = search.hide(self.recall, self.delta)
        scores, certain = search.score(hiding, seeded_copy(self.classifier, seed))

        hidden = np.sort(scores[hiding.counted])
        unflagged = np.sort(scores[~certain])
        rounding = _ROUNDING * (np.abs(hidden).max() + np.ptp(hidden))
        cuts = hidden - rounding
        threshold = float(cuts[n_allowed_below(len(hidden), self.recall, self.delta)])
        mask = certain | (scores >= threshold)
        counts = certain.sum() + len(unflagged) - np.searchsorted(unflagged, cuts)
        missed = upper_band(np.searchsorted(hidden, hidden), len(hidden), self.delta)
        path = pd.DataFrame({"n_rows": counts, "certified_recall": 1 - missed})

        n_missed = estimate_unflagged(cuts, unflagged)
        n_inside = certain.sum() + n_missed * np.mean(hidden >= threshold)
        found = table.ids_of(np.flatnonzero(mask))
        self.certify_ = DomainCertificate(
            recall=float(self.recall),
            delta=float(self.delta),
            unit=search.unit,
            n_rows=len(mask),
            n_flagged=len(table.forget_positions),
            n_found=int(mask.sum()),
            n_hidden=len(hidden),
            estimated_size=float(certain.sum() + n_missed),
            estimated_outside=float(max(1 - n_inside / mask.sum(), 0)),
            classifier="default"
            if self.classifier is None
            else type(self.classifier).__name__,
            seed=seed,
            removed_digest=digest_ids(
                np.flatnonzero(mask) if found is None else pd.unique(found)
            ),
            library_version=__version__,
            seal=search.sealer.seal(~mask),
        )
        self.mask_, self.scores_, self.threshold_ = mask.view(FoundMask), scores, threshold
        self.path_ = path.drop_duplicates()[::-1].reset_index(drop=True)
        return self

    def fit_predict(self, X: Table, flagged: Table, *, ids: Table = None) -> Mask:
        """Call :meth:`fit`, and return ``mask_``."""
        return self.fit(X, flagged, ids=ids).mask_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.one_d_array = True
        tags.input_tags.string = tags.input_tags.allow_nan = self.embedder is not None
        tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return without_learning(super().__getstate__(), "mask_", ["classifier", "embedder"])

    def _check_params(self) -> int:
        check_probability(self.recall, "recall")
        check_probability(self.delta, "delta")
        check_estimator(self.classifier, "classifier", "predict")
        if self.embedder != "auto":
            check_estimator(self.embedder, "embedder", "transform")
        if any(map(is_frozen, nested_estimators(self.classifier, frozen=True))):
            raise ValueError(
                "classifier must not be frozen, or hold a frozen step: if it has seen the "
                "flags, the guarantee is false. Pass it unfitted. Frozen features that "
                "never saw the flags can be the embedder."
            )
        return check_seed(0 if self.random_state is None else self.random_state)
