"""Vector algebra on arrays whose first axis is (x, y, z). NumPy is several times as fast on this layout."""

import numpy as np

_MAX_SERIAL_PRODUCTS = 2**18  # OpenBLAS uses threads above this many multiplications.


def dot_columns(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the dot products of `first` and `second` (3, ...)."""
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


def cross_columns(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the cross products of `first` and `second` (3, ...)."""
    return np.array([first[u] * second[v] - first[v] * second[u] for u, v in ((1, 2), (2, 0), (0, 1))])


def normalize_columns(vectors: np.ndarray) -> np.ndarray:
    """Scale each column of `vectors` (3, ...) to unit length. A zero vector stays zero."""
    return vectors / np.sqrt(dot_columns(vectors, vectors) + np.float32(1e-36))


def compute_area_vectors(corners: np.ndarray) -> np.ndarray:
    """Return the normal times twice the area, (3, F), of each triangle in `corners` (axis, corner, F)."""
    return cross_columns(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def multiply_matrices(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return `matrix @ columns`, for a small `matrix` and many `columns`, on the calling thread alone.

    A large product wakes the BLAS threads, which then spin for longer than it takes and slow the caller.
    """
    product = np.empty((len(matrix), columns.shape[1]), np.result_type(matrix, columns))
    block_size = max(_MAX_SERIAL_PRODUCTS // matrix.size, 1)
    for start in range(0, columns.shape[1], block_size):
        block = slice(start, start + block_size)
        np.matmul(matrix, columns[:, block], out=product[:, block])
    return product
