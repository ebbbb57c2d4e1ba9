"""The fast array operations give the results of their NumPy equivalents."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sketch2symm.runtime.mesh.indexing import sort_unique
from sketch2symm.runtime.mesh.vectors import multiply_matrices


@pytest.mark.parametrize("shape", [(0,), (1,), (3, 40)])
def test_sort_unique_matches_numpy(shape):
    values = np.random.default_rng(0).integers(-20, 20, shape)
    assert_array_equal(sort_unique(values), np.unique(values))


@pytest.mark.parametrize("column_count", [0, 5, 5000])
def test_blocked_product_matches_numpy(column_count):
    rng = np.random.default_rng(0)
    matrix, columns = rng.normal(size=(50, 3)), rng.normal(size=(3, column_count))
    assert_allclose(multiply_matrices(matrix, columns), matrix @ columns, atol=1e-12)
