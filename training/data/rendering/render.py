"""Renders one view of a mesh: a sketch in a random style, with its target image and its camera."""

from dataclasses import dataclass, replace

import numpy as np

from sketch2symm.training.data.categories import get_category_traits
from sketch2symm.training.data.mesh import Mesh
from sketch2symm.training.data.rendering import pen
from sketch2symm.training.data.rendering.cameras import (
    Camera,
    Projection,
    create_camera,
    rotate_camera,
    sample_camera,
    sample_parallel_camera,
)
from sketch2symm.training.data.rendering.decorations import draw_emissions, draw_shadow
from sketch2symm.training.data.rendering.polylines import Polylines
from sketch2symm.training.data.rendering.raster import render_geometric_image
from sketch2symm.training.data.rendering.tracing import trace_mesh, trace_wireframe
from sketch2symm.training.data.store import View

_MAX_ATTEMPTS = 4
_BASE_LINE_THICKNESS = 0.05  # in the camera's square from -1 to 1
_FILL_FRACTION = 0.96  # of the z-buffer's side that the object spans
_HANDLED_VESSELS = frozenset({"cup", "mug", "pan", "teapot"})


@dataclass(frozen=True)
class Style:
    """How one sketch is drawn. Lengths are fractions of the drawing's longer side."""

    abstraction: float  # 0 is a tracing and 1 a doodle; scales the probabilities of omissions and additions
    flat: bool  # a front, side or top view
    jitter: float  # the scale of the simulated hand's errors
    resolution: int  # of the z-buffer, in pixels
    crease_angle: float  # the smallest fold that is drawn, in degrees
    depth_threshold: float  # the smallest step in depth that is drawn
    merge_distance: float  # parallel lines closer than this become one
    min_line_length: float  # shorter lines are dropped
    draws_part_borders: bool  # lines where parts meet
    draws_markings: bool
    projection: Projection = Projection.NATURAL  # A vessel takes `vessel_projection` instead.
    vessel_projection: Projection = Projection.NATURAL
    straight_base: bool = False  # In a cylinder view, the base is a straight line under an elliptical rim.
    lean: float = 0.0  # the rotation of the whole drawing, in degrees
    single_stroke_thickness: float = 0.0  # Parts that are thinner than this are drawn as one stroke.
    omits_far_legs: bool = False
    shows_hidden_legs: bool = False  # Single-stroke legs are drawn through the surfaces that occlude them.
    ruled: bool = False  # Lines are exact and unbroken, as in a vector icon.
    pen_radius: int = 1  # in half pixels of the sketch; a thick pen merges close lines
    emission_quantile: float = 1.0  # selects steam, smoke, rays or motion lines; see `draw_emissions`
    shadow: bool = False
    ground_line: bool = False
    omits_base_line: bool = False  # A flat view is open at the bottom, as if it stood on the edge of the paper.


def sample_style(faithful_probability: float, rng: np.random.Generator, flat_probability: float = 0.0) -> Style:
    """Sample a base style, faithful with `faithful_probability`, and add beginners' conventions to it.

    A three-quarter view is replaced by a flat one with `flat_probability`.
    """
    style = sample_base_style(faithful_probability, rng)
    if style.abstraction == 0 and rng.random() < 0.16:
        style = replace(
            style,
            ruled=True,
            flat=rng.random() < 0.35,
            crease_angle=rng.uniform(40, 70),
            depth_threshold=rng.uniform(0.015, 0.05),
            merge_distance=rng.uniform(0, 0.03),
            min_line_length=rng.uniform(0.03, 0.12),
        )
    style = replace(style, flat=style.flat or rng.random() < flat_probability)
    projection = vessel_projection = Projection.NATURAL
    projection_quantile = rng.random()
    if not style.flat and projection_quantile < 0.22:
        projection = Projection.OBLIQUE
    elif not style.flat and projection_quantile < 0.27:
        projection = vessel_projection = Projection.ISOMETRIC
    if rng.random() < 0.4:
        vessel_projection = Projection.CYLINDER
    # People who draw in a parallel projection also tend to draw legs and boards as single strokes.
    is_single_stroke = rng.random() < (0.5 if projection is Projection.OBLIQUE else 0.3 + 0.15 * style.abstraction)
    return replace(
        style,
        projection=projection,
        vessel_projection=vessel_projection,
        straight_base=rng.random() < 0.3,
        lean=rng.uniform(-20, 20) * (rng.random() < 0.04),
        single_stroke_thickness=rng.uniform(0.06, 0.14) * is_single_stroke,
        omits_far_legs=rng.random() < 0.03,
        shows_hidden_legs=rng.random() < 0.12,
        pen_radius=int(rng.choice(5, p=[0.3, 0.48, 0.11, 0.07, 0.04])),
        emission_quantile=rng.random(),
        shadow=rng.random() < 0.04,
        ground_line=rng.random() < 0.025,
        omits_base_line=style.flat and rng.random() < 0.1,
    )


def sample_base_style(faithful_probability: float, rng: np.random.Generator) -> Style:
    """Sample a style with no optional convention: faithful with `faithful_probability`, otherwise human or abstract."""
    uniform = rng.uniform
    if rng.random() < faithful_probability:
        return Style(
            abstraction=0.0,
            flat=rng.random() < 0.1,
            jitter=uniform(0, 0.3),
            resolution=224,
            crease_angle=uniform(25, 60),
            depth_threshold=uniform(0.008, 0.03),
            merge_distance=uniform(0, 0.008) * (rng.random() < 0.4),
            min_line_length=uniform(0, 0.025),
            draws_part_borders=rng.random() < 0.3,
            draws_markings=rng.random() < 0.6,
        )
    is_abstract = rng.random() < 0.45
    abstraction = uniform(0.65, 1) if is_abstract else uniform(0.2, 0.6)
    # A mouse or a touchscreen adds jitter.
    jitter_scale = uniform(1.3, 2.2) if rng.random() < 0.25 else 1.0
    return Style(
        abstraction=abstraction,
        flat=rng.random() < (0.58 if is_abstract else 0.3),
        jitter=(abstraction * uniform(0.7, 1.2) + 0.1) * jitter_scale,
        resolution=160,
        crease_angle=uniform(35, 65 + 20 * abstraction),
        depth_threshold=uniform(0.01, 0.03 + 0.06 * abstraction),
        merge_distance=0.008 + abstraction * uniform(0.02, 0.075),
        min_line_length=0.02 + abstraction * uniform(0.02, 0.1),
        draws_part_borders=rng.random() < 0.55,
        draws_markings=rng.random() < 0.88,
    )


def render_view(
    mesh: Mesh, category: str, style: Style, sketch_size: int, image_size: int, rng: np.random.Generator
) -> View:
    """Render the normalized `mesh` of `category` as a sketch of `sketch_size` in `style`.

    The image, of `image_size`, shows the true shape, whatever the sketch omits or adds. The camera projects `mesh`
    onto both.
    """
    traits = get_category_traits(category)
    extent = np.ptp(mesh.vertices.T.copy(), axis=1)
    is_round = traits.is_axisymmetric and np.hypot(*mesh.vertices[:, ::2].T).max() < 0.6 * extent[::2].min()
    may_have_handle = category in _HANDLED_VESSELS
    projection = style.vessel_projection if is_round or may_have_handle else style.projection
    if may_have_handle and style.single_stroke_thickness:  # Even a thick handle is drawn as one arc.
        style = replace(style, single_stroke_thickness=max(style.single_stroke_thickness, rng.uniform(0.11, 0.17)))

    for _ in range(_MAX_ATTEMPTS):
        if projection is Projection.NATURAL:
            camera = sample_camera(traits, extent, style.flat, style.abstraction, rng, is_round)
            # People turn a vessel so that its handle, which points to -Z, is visible.
            if may_have_handle and not is_round and camera.rotation[2, 2] > 0.55:
                camera = sample_camera(traits, extent, True, style.abstraction, rng)
        else:
            camera = sample_parallel_camera(projection, traits, extent, style.abstraction, rng, is_round)
        drawn_mesh = mesh
        if projection is Projection.CYLINDER and style.straight_base and traits.viewed_from_above:
            drawn_mesh = _straighten_base(mesh, camera)
        camera, expected_span = _fit_camera(camera, drawn_mesh)
        lines, silhouette = trace_mesh(drawn_mesh, traits, camera, style, rng)
        span = np.ptp(lines.points.T.copy(), axis=1)
        # Retry if a part left no line, as a tabletop with no thickness does when seen edge-on.
        if (span > expected_span - 0.25).all():
            break
    if span.max() < _FILL_FRACTION:  # The lines span under half of the object, and normalization would enlarge them.
        lines = trace_wireframe(mesh, camera)

    touches_ground = traits.ground_line_probability > 0
    if style.omits_base_line and touches_ground and span[1] > _FILL_FRACTION:
        heights = lines.points[:, 1]
        lines = lines.select_points(heights < heights.max() - _BASE_LINE_THICKNESS)
    if rng.random() < style.abstraction * traits.ground_line_probability or (style.ground_line and touches_ground):
        lines += pen.draw_ground_line(lines, traits.is_afloat, rng)
    if style.shadow and touches_ground:
        lines += draw_shadow(drawn_mesh, camera, silhouette, rng)
    emissions = draw_emissions(mesh, category, camera, style.emission_quantile, rng)
    if emissions:
        lines += Polylines.from_strokes(emissions, pen.SPACING)

    if not style.ruled:
        lines = pen.simulate_hand(lines, style.jitter, rng)
    if style.lean:
        lines = Polylines(lines.points @ create_camera(0, 0, style.lean).rotation[:2, :2], lines.starts)
        camera = rotate_camera(camera, style.lean)
    sketch, center, half_side = pen.rasterize_sketch(lines, sketch_size, style.pen_radius)
    camera = camera.crop_to_square(center, half_side)
    return View(sketch, render_geometric_image(mesh, camera, image_size), camera.matrix.astype(np.float32))


def _fit_camera(camera: Camera, mesh: Mesh) -> tuple[Camera, np.ndarray]:
    """Crop `camera` to `mesh`. Returns the new camera, and the width and height of the mesh in its square."""
    u, v, _ = camera.project_points(mesh.vertices).T
    low, high = np.array([u.min(), v.min()]), np.array([u.max(), v.max()])
    span = high - low
    cropped_camera = camera.crop_to_square((low + high) / 2, span.max() / 2 / _FILL_FRACTION)
    return cropped_camera, span / span.max() * 2 * _FILL_FRACTION


def _straighten_base(mesh: Mesh, camera: Camera) -> Mesh:
    """Shear the lower part of `mesh`, so that its base projects to a straight line in the cylinder view `camera`."""
    heights = mesh.vertices[:, 1]
    depths = mesh.vertices @ camera.rotation[2]
    relative_heights = (heights - heights.min()) / max(np.ptp(heights), 1e-6)
    base_depths = depths[relative_heights < 0.03]
    depth_shear = (camera.matrix[1, :3] @ camera.rotation[2]) / -camera.matrix[1, 1]
    vertices = mesh.vertices.copy()
    vertices[:, 1] -= (1 - relative_heights) * depth_shear * (base_depths.max() - depths)
    return Mesh(vertices, mesh.faces, mesh.parts)
