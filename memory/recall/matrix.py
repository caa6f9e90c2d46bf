"""Unit vectors at a byte a dimension: a quarter of the memory, for an error of a few thousandths in a cosine."""

import numkong
import numpy as np

from .capacity import ensure_capacity


class Matrix:
    """A row that was never set is zero."""

    def __init__(self) -> None:
        self._rows = np.zeros((0, 0), np.int8)
        self._scales = np.zeros(0, np.float32)

    @property
    def dimensions(self) -> int:
        """Zero until a vector is set."""
        return self._rows.shape[1]

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes + self._scales.nbytes

    def make_room(self, rows: int) -> None:
        self._rows, self._scales = ensure_capacity(self._rows, rows), ensure_capacity(self._scales, rows)

    def put(self, positions: list[int], vectors: np.ndarray) -> None:
        if not self.dimensions:
            self._rows = np.zeros((len(self._rows), vectors.shape[1]), np.int8)
        self._rows[positions], self._scales[positions] = _quantized(vectors)

    def clear(self, position: int) -> None:
        self._rows[position] = 0

    def __getitem__(self, positions: np.ndarray | int) -> np.ndarray:
        return self._rows[positions] * self._scales[positions, None]

    def cosines(self, vector: np.ndarray, count: int) -> np.ndarray:
        """With each of the first `count` rows."""
        query, scale = _quantized(vector[None])
        # NumPy has no fast product for bytes.
        products = np.asarray(numkong.cdist(query, self._rows[:count], "dot"), np.float32)[0]
        return products * (self._scales[:count] * scale)


def _quantized(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scales = np.maximum(np.abs(vectors).max(axis=1), 1e-9) / 127
    return np.rint(vectors / scales[:, None]).astype(np.int8), scales
