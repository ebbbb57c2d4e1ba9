"""Beginners' drawing conventions: projections, single strokes, decorations, pens and lean."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from support.box_meshes import build_box

from sketch2symm.training.data.categories import get_category_traits
from sketch2symm.training.data.clouds import sample_cloud
from sketch2symm.training.data.mesh import join_meshes
from sketch2symm.training.data.procedural.shapes import GENERATORS
from sketch2symm.training.data.rendering import pen
from sketch2symm.training.data.rendering.cameras import Projection, create_camera, sample_parallel_camera
from sketch2symm.training.data.rendering.decorations import draw_emissions
from sketch2symm.training.data.rendering.polylines import Polylines
from sketch2symm.training.data.rendering.render import Style, render_view, sample_style

SIZE = 192
RULED_STYLE = Style(0.0, False, 0.0, 224, 40.0, 0.02, 0.0, 0.0, False, True, ruled=True)


def build_table():
    """Build a table with four thin legs."""
    legs = [build_box((0.06, 0.7, 0.06), (x, -0.03, z)) for x in (-0.45, 0.45) for z in (-0.25, 0.25)]
    return join_meshes([build_box((1, 0.05, 0.6), (0, 0.345, 0)), *legs]).normalize_bounds()


def render_with_style(mesh, category, seed=0, **style_fields):
    """Render `mesh` of `category` from `seed`, in the ruled style with `style_fields` replaced."""
    return render_view(mesh, category, replace(RULED_STYLE, **style_fields), SIZE, SIZE, np.random.default_rng(seed))


def count_strokes(pixel_row):
    """Count the runs of ink in `pixel_row`."""
    return ndimage.label(pixel_row > 100)[1]


def count_enclosed_regions(sketch):
    """Count the background regions that the strokes of `sketch` enclose, ignoring tiny ones."""
    labels, _ = ndimage.label(sketch < 100)
    return (np.bincount(labels.ravel())[1:] > 40).sum() - 1


def test_oblique_projection_preserves_front_face_and_recedes_upward():
    rng = np.random.default_rng(0)
    cameras = [
        sample_parallel_camera(Projection.OBLIQUE, get_category_traits("box"), np.ones(3), 0, rng) for _ in range(50)
    ]
    matrices = np.array([camera.matrix for camera in cameras])
    assert np.allclose(matrices[:, :2, :2], [[1, 0], [0, -1]])
    assert (matrices[:, 1, 2] > 0.1).all()
    assert set(np.sign(matrices[:, 0, 2])) == {-1, 1}


def test_cylinder_projection_shows_handle_in_profile_and_rim_as_ellipse():
    camera = sample_parallel_camera(
        Projection.CYLINDER, get_category_traits("mug"), np.ones(3), 0, np.random.default_rng(0)
    )
    assert np.allclose(np.abs(camera.matrix[:2, 1:3]), [[0, 1], [1, 0]])
    assert 0.15 <= abs(camera.matrix[1, 0]) <= 0.5


@pytest.mark.parametrize(("thickness", "expected_stroke_count"), [(0.0, 4), (0.12, 2)])
def test_legs_are_drawn_with_one_or_two_strokes(thickness, expected_stroke_count):
    legs = [build_box((0.06, 0.7, 0.06), (x, -0.03, 0)) for x in (-0.45, 0.45)]
    mesh = join_meshes([build_box((1, 0.05, 0.06), (0, 0.345, 0)), *legs]).normalize_bounds()
    view = render_with_style(mesh, "door", flat=True, crease_angle=100.0, single_stroke_thickness=thickness)
    assert count_strokes(view.sketch[120]) == expected_stroke_count
    assert ndimage.label(view.sketch > 100, np.ones((3, 3)))[1] == 1


def test_single_stroke_handle_is_attached_at_both_ends():
    region_counts = []
    for seed in range(20):
        mesh = GENERATORS["mug"](np.random.default_rng(seed)).remove_markings()
        view = render_with_style(mesh, "mug", seed, vessel_projection=Projection.CYLINDER, single_stroke_thickness=0.14)
        region_counts.append(count_enclosed_regions(view.sketch))
    assert region_counts.count(3) >= 14  # the opening, the body, and the hole of the handle


def test_hidden_legs_add_strokes_over_tabletop():
    style_fields = {"projection": Projection.ISOMETRIC, "single_stroke_thickness": 0.12}
    occluded = render_with_style(build_table(), "table", **style_fields)
    unoccluded = render_with_style(build_table(), "table", shows_hidden_legs=True, **style_fields)
    assert unoccluded.sketch.sum() > 1.05 * occluded.sketch.sum()


@pytest.mark.parametrize("style_fields", [{"emission_quantile": 0.0}, {"shadow": True}, {"ground_line": True}])
@pytest.mark.parametrize("lean", [0.0, 18.0])
def test_decorations_keep_sketch_image_and_cloud_aligned(style_fields, lean):
    mesh = build_box((1, 0.8, 0.7))
    view = render_with_style(mesh, "box", lean=lean, projection=Projection.OBLIQUE, **style_fields)
    silhouette = (view.image < 255).any(2)
    ink = view.sketch > 100
    outline = silhouette & ~ndimage.binary_erosion(silhouette)
    cloud = sample_cloud(mesh, np.random.default_rng(0))
    pixels = (np.column_stack([cloud, np.ones(len(cloud))]) @ view.camera[:2].T + 1) * SIZE / 2
    columns, rows = pixels.astype(int).T
    assert (ink & ~ndimage.binary_dilation(silhouette, iterations=3)).sum() > 20
    assert ndimage.binary_dilation(ink, iterations=2)[outline].mean() > 0.95
    assert ndimage.binary_dilation(silhouette)[rows, columns].all()


def test_omitted_base_line_opens_outline():
    mesh = build_box((1, 0.8, 0.7))
    views = [render_with_style(mesh, "door", seed=1, flat=True, omits_base_line=omits) for omits in (False, True)]
    assert [count_enclosed_regions(view.sketch) for view in views] == [1, 0]


def test_flat_probability_replaces_three_quarter_views():
    rng = np.random.default_rng(0)
    styles = [sample_style(0.5, rng, flat_probability=1) for _ in range(20)]
    assert all(style.flat and style.projection is Projection.NATURAL for style in styles)


def test_lean_rotates_camera_up_direction():
    view = render_with_style(build_table(), "table", lean=15.0, projection=Projection.OBLIQUE)
    assert np.degrees(np.arctan2(*-view.camera[:2, 1])) == pytest.approx(15)


def test_steam_rises_above_mug_and_is_rare_for_chair():
    rng, mesh, camera = np.random.default_rng(0), build_box((1, 1, 1)), create_camera(90, 0)
    quantiles = np.linspace(0, 1, 200)
    plumes = [draw_emissions(mesh, "mug", camera, quantile, rng) for quantile in quantiles[:50]]
    assert all(np.concatenate(strokes)[:, 1].max() < -0.45 for strokes in plumes)
    assert sum(bool(draw_emissions(mesh, "chair", camera, quantile, rng)) for quantile in quantiles) < 10


@pytest.mark.parametrize(("pen_radius", "expected_stroke_count"), [(0, 2), (1, 2), (4, 1)])
def test_thick_pen_merges_close_lines(pen_radius, expected_stroke_count):
    lines = Polylines.from_strokes([np.array([[x, -1], [x, 1]]) for x in (0, 0.045)], pen.SPACING)
    assert count_strokes(pen.rasterize_sketch(lines, SIZE, pen_radius)[0][SIZE // 2]) == expected_stroke_count


def test_faithful_styles_include_every_convention():
    rng = np.random.default_rng(0)
    styles = [sample_style(1.0, rng) for _ in range(2000)]
    assert 0.15 < np.mean([style.projection is Projection.OBLIQUE for style in styles]) < 0.25
    assert 0.3 < np.mean([style.single_stroke_thickness > 0 for style in styles]) < 0.4
    assert 0.1 < np.mean([style.ruled for style in styles]) < 0.2
    assert 0.15 < np.mean([style.pen_radius > 1 for style in styles]) < 0.3
