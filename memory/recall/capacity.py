"""Arrays that are appended to."""

import numpy as np


def ensure_capacity(array: np.ndarray, rows: int) -> np.ndarray:
    """The array, or a larger copy padded with zeros. It grows by a share, so that appending is cheap on average."""
    if rows <= len(array):
        return array
    larger = np.zeros((rows + rows // 4 + 8, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
