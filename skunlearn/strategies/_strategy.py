"""The protocol for strategies."""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol, runtime_checkable

from sklearn.base import BaseEstimator

from .._data.embedding import Embedding
from .._data.samples import Samples, samples_from_pair
from .._typing import Floats, Matrix, Table
from ._problem import Problem


@runtime_checkable
class Strategy(Protocol):
    """What ``strategy=`` accepts. No base class is needed, only this method."""

    def scores(
        self,
        forget: Matrix,
        retain: Matrix,
        *,
        y_forget: Table,
        y_retain: Table,
        random_state: int,
    ) -> Floats:
        """A score for each forget row; the highest goes first, and ties go by position.

        It is called once per fit, on a copy of the object. Certificates hold whatever
        it returns.

        Parameters
        ----------
        forget, retain : float64 ndarray or CSR array of shape (n_rows, n_features)
            Copies of the rows, after any embedder. They are finite.
        y_forget, y_retain : ndarray or None
            The rows' labels, if the fit has any.
        random_state : int
            The seed that the certificate records.
        """


class BuiltIn(BaseEstimator, ABC):
    """A strategy that reads the rows in blocks, and knows the unlearner's ``metric``."""

    _name: ClassVar[str]
    _reads_rows: ClassVar[bool] = True

    def scores(
        self,
        forget: Table,
        retain: Table,
        *,
        y_forget: Table = None,
        y_retain: Table = None,
        random_state: int = 0,
    ) -> Floats:
        """As in :class:`Strategy`, under the Euclidean metric: for use in your own."""
        samples = samples_from_pair(forget, retain, y_forget, y_retain, Embedding())
        return self._checked_scores(Problem(samples, "euclidean", random_state))

    def _checked_scores(self, problem: Problem) -> Floats:
        scores = self._scores(problem)
        # Scores that were computed from the forget rows show any NaN among them.
        problem.samples.check_finite(forget=not self._reads_rows)
        if self._reads_rows:
            problem.forget.check_finite(scores)
        return scores

    def _describe(self) -> str:
        """Its name in a certificate."""
        if not vars(self) or (text := repr(self)) == f"{type(self).__name__}()":
            return self._name
        return " ".join(text.split())

    def _announce(self, samples: Samples) -> None:
        """Ask for sums now, so that they share the certificate's pass over the rows."""

    @abstractmethod
    def _scores(self, problem: Problem) -> Floats: ...
