import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.bundles import make_asymmetric_cloud

from sketch2symm.runtime import Result
from sketch2symm.runtime.errors import OptionError
from sketch2symm.runtime.options import AXES

UP_AXIS = {"gltf": 1, "ros": 2, "unity": 1, "unreal": 2}


def transform_cloud(points, **settings):
    """Return `points` as `Result.cloud` transforms them with `settings`."""
    return Result({"points": points}, "chair", {"chair": 1}, None, False).cloud(**settings)


@pytest.mark.parametrize(
    ("axes", "expected"), [("gltf", [1, 2, 3]), ("ros", [3, 1, 2]), ("unity", [-1, 2, 3]), ("unreal", [3, -1, 2])]
)
def test_axes_are_converted(axes, expected):
    assert transform_cloud(np.array([[1, 2, 3]]), axes=axes).tolist() == [expected]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sampled_from(AXES), st.floats(0.001, 100_000), st.booleans(), st.integers(0, 1000))
def test_transform_preserves_shape_and_floor_centers_footprint(axes, size, floor, seed):
    points = np.random.default_rng(seed).uniform(-0.5, 0.5, (20, 3)).astype(np.float32)
    transformed = transform_cloud(points, axes=axes, size=size, floor=floor)
    assert transformed.dtype == np.float32
    assert np.ptp(transformed, axis=0).max() == pytest.approx(size, rel=1e-5)
    fit = np.linalg.lstsq(np.c_[points, np.ones(20)], transformed / size * np.ptp(points, axis=0).max(), rcond=None)[0]
    np.testing.assert_allclose(fit[:3] @ fit[:3].T, np.eye(3), atol=1e-4)
    assert np.sign(np.linalg.det(fit[:3])) == (-1 if axes in ("unity", "unreal") else 1)
    origin = (transformed.min(0) + transformed.max(0)) / size if floor else fit[3]
    np.testing.assert_allclose(np.delete(origin, UP_AXIS[axes]), 0, atol=1e-4)
    assert (transformed[:, UP_AXIS[axes]].min() == 0) == floor


def test_input_points_are_not_modified():
    points = make_asymmetric_cloud()
    transform_cloud(points, size=3, floor=True)
    np.testing.assert_array_equal(points, make_asymmetric_cloud())


@pytest.mark.parametrize("size", [0, -1, float("nan"), float("inf"), 1e39])
def test_invalid_size_is_rejected(size):
    with pytest.raises(OptionError, match="meters"):
        transform_cloud(make_asymmetric_cloud(), size=size)


@pytest.mark.parametrize("outliers", [[(0.42, 0, 0)], [(0.42, 0, 0), (-0.42, 0, 0)], [(0.4, -0.7, 0), (0.6, -0.72, 0)]])
def test_outliers_do_not_affect_size_or_floor(outliers):
    body = np.random.default_rng(0).uniform([-0.32, -0.5, -0.3], [0.32, 0.5, 0.3], (2046, 3))
    settings = {"size": (0.5, 0.9, None), "floor": True}
    transformed = transform_cloud(np.vstack([body, outliers]), **settings)
    np.testing.assert_array_equal(transformed[:2046], transform_cloud(body, **settings))
    np.testing.assert_allclose(np.ptp(transformed, axis=0)[:2], [0.5, 0.9], rtol=1e-6)


def test_thin_part_is_not_an_outlier():
    body = np.random.default_rng(0).uniform(-0.3, 0.3, (2028, 3))
    mast = np.linspace([0, 0.3, 0], [0, 0.7, 0], 20)
    np.testing.assert_allclose(transform_cloud(np.vstack([body, mast]), size=1)[-20:], mast, atol=1e-3)
