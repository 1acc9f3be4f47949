"""Names for the kinds of array that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Positions: TypeAlias = NDArray[np.integer[Any]]

#: A 2-D NumPy array of real numbers, or a SciPy CSR array.
Matrix: TypeAlias = Any
#: Rows as a user holds them: a list, an array, a sparse matrix, a series or a frame.
Table: TypeAlias = Any
#: A scikit-learn estimator. scikit-learn ships no type information.
Estimator: TypeAlias = Any
