"""Index operations that NumPy lacks, or that are slow with its default settings."""

import numpy as np


def gather_columns(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `array[..., indices]`. The indices are not checked, which makes it almost twice as fast."""
    return array.take(indices, axis=-1, mode="wrap")


def gather_rows(array: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `array[indices]`, without checking the indices. A row of 16 or 32 bytes costs as much as one number."""
    return array.take(indices, axis=0, mode="wrap")


def sort_unique(values: np.ndarray) -> np.ndarray:
    """Return the distinct `values` in ascending order. Since NumPy 2.3, `numpy.unique` hashes and is far slower."""
    sorted_values = np.sort(values, axis=None)
    is_first = np.ones(len(sorted_values), bool)
    is_first[1:] = sorted_values[1:] != sorted_values[:-1]
    return sorted_values[is_first]


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `arange(start, start + length)` for each pair of `starts` and `lengths`."""
    return np.repeat(starts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())
