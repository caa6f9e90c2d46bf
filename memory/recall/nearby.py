"""Letting a keyword count for the messages around the one that holds it."""

import numpy as np

from .index import UserIndex

# The share of a keyword that counts so many messages later, or earlier.
_SHARES = {1: 0.8, 2: 0.6, -1: 0.6, -2: 0.5}
_REACH = 2
_WEIGHT_BITS, _PLACE_BITS, _WEIGHT_STEPS = 16, 28, 1000


def with_neighbours(index: UserIndex, terms: np.ndarray, positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each position, the sum over the terms of their greatest weight there or nearby.

    The arguments have a value for each term in each memory. Each term's memories are laid along one line in the order
    of their conversations, with the long gaps cut out. The neighbours are then had by shifting that line.
    """
    if not len(positions):
        return np.zeros(len(index))
    places = _places(index)
    packed = (terms << _PLACE_BITS | places.take(positions)) << _WEIGHT_BITS
    packed |= (weights * _WEIGHT_STEPS).astype(np.int64)
    packed.sort()
    keys = packed >> _WEIGHT_BITS
    # A memory's stretch of the line begins `_REACH` cells before it.
    lengths = np.full(len(keys), 2 * _REACH + 1)
    np.minimum(keys[1:] - keys[:-1], 2 * _REACH + 1, out=lengths[:-1])
    starts = lengths.cumsum() - lengths
    size = int(starts[-1] + lengths[-1])
    held = np.zeros(size + 2 * _REACH, np.float32)
    held[2 * _REACH :][starts] = packed & (1 << _WEIGHT_BITS) - 1
    line = held[_REACH : size + _REACH].copy()
    for distance, share in _SHARES.items():
        np.maximum(line, held[_REACH - distance :][:size] * share, out=line)
    # Each cell's place is one more than the last, except where a stretch begins.
    steps = np.ones(size, np.intp)
    offsets = (keys & (1 << _PLACE_BITS) - 1) - starts
    steps[0] = offsets[0] - _REACH
    steps[starts[1:]] = offsets[1:] - offsets[:-1] + 1
    return np.bincount(steps.cumsum(out=steps), line, places.max() + 1).take(places) / _WEIGHT_STEPS


def _places(index: UserIndex) -> np.ndarray:
    """A number for each position. Neighbours differ by one, and all else is out of reach. A removed memory has 0."""
    alive = np.flatnonzero(index["alive"])
    in_order = alive.take(index["conversation"].take(alive).argsort(kind="stable"))
    places = np.zeros(len(index), np.intp)
    places[in_order] = np.where(index["previous"].take(in_order), 1, _REACH + 1).cumsum()
    return places
