"""Plain houses, ladders, fences, trees and rocks."""

import math

import numpy as np

from sketch2symm.training.data.mesh import Mesh, join_meshes
from sketch2symm.training.data.procedural.shapes.primitives import (
    ORIGIN,
    build_block,
    build_cuboid,
    build_ellipsoid,
    build_loft,
    build_rod,
    extrude_outline,
    make_oval,
    mark_rectangle,
    mirror_x,
    repeat_radially,
    revolve_profile,
    rotate_mesh,
    to_3d,
    translate_mesh,
)
from sketch2symm.training.data.procedural.shapes.sampler import RandomSampler


def _build_chimney(rng: RandomSampler, depth: float, wall_height: float, roof_height: float, is_on_ridge: bool) -> Mesh:
    """Build a chimney on a gable roof of span 1, length `depth` and `roof_height`, above `wall_height`.

    It is on the ridge if `is_on_ridge`, and otherwise halfway along the roof. A front view does not show how far
    back a chimney is, so with a random distance its occupancy would stay under the threshold everywhere.
    """
    thickness = rng(0.09, 0.2)
    if is_on_ridge:
        x, z = 0.0, rng(-1, 1) * (depth - thickness) / 2 * 0.85
    else:
        x, z = rng.sample_choice({1: 4, -1: 4, 0: 1}) * rng(0.17, 0.47 - thickness / 2), 0.0
    # Measured from the uphill side, so that every side of the chimney rises above the roof.
    roof_level = wall_height + roof_height * (1 - 2 * max(abs(x) - thickness / 2, 0))
    top = roof_level + rng(0.14, 0.42)
    if rng.sample_bool(0.1):
        return build_rod((x, wall_height, z), (x, top, z), thickness / 2, side_count=10)
    return build_block(thickness, wall_height, top, thickness * rng(0.85, 1.25), x, z)


def build_house(rng: RandomSampler) -> list[Mesh]:
    """Build a solid cuboid under a gable roof, usually with a chimney, sampling from `rng`."""
    depth = rng(0.6, 1.7, 1)
    wall_height = rng(0.5, 1.15, 0.75)
    roof_height = rng(0.25, 0.75)
    overhang = rng.sample_or_zero(0.4, 0.03, 0.13)
    gable = [(-0.5 - overhang, wall_height), (0.5 + overhang, wall_height), (0, wall_height + roof_height)]
    roof_end = depth / 2 + overhang * rng(0, 0.7)
    parts = [build_block(1, 0, wall_height, depth), extrude_outline(gable, -roof_end, roof_end, "z")]
    has_front_eaves = depth > 1 and rng.sample_bool(0.4)
    chimney_count = rng.sample_choice({0: 3, 1: 6.6, 2: 0.4})
    parts += [_build_chimney(rng, depth, wall_height, roof_height, has_front_eaves) for _ in range(chimney_count)]
    width = 1.0
    if has_front_eaves:
        parts = [rotate_mesh(join_meshes(parts), math.pi / 2, "y")]
        width = depth
        depth = 1.0
    front = depth / 2 + 0.003
    door_height = wall_height * rng(0.45, 0.7)
    door_x = width * 0.22 * rng.sample_choice({0: 3, 1: 1, -1: 1})
    window_size = rng(0.13, 0.22)
    if rng.sample_bool(0.85):
        parts.append(mark_rectangle((rng(0.16, 0.26), door_height), (door_x, door_height / 2, front)))
    window_y = wall_height * rng(0.55, 0.7)
    if rng.sample_bool(0.65):
        positions = (-door_x,) if door_x else (-0.32 * width, 0.32 * width)
        parts += [mark_rectangle((window_size, window_size), (x, window_y, front)) for x in positions]
    if rng.sample_bool(0.35):
        parts.append(mirror_x(mark_rectangle((window_size, window_size), (width / 2 + 0.003, window_y, 0), "x")))
    return parts


def build_ladder(rng: RandomSampler) -> list[Mesh]:
    """Build two parallel rails joined by 3 to 8 evenly spaced rungs, sampling from `rng`."""
    rung_count = rng.sample_int(3, 8)
    half_width = rng(0.11, 0.26)
    thickness = rng.sample_log_uniform(0.012, 0.055)
    end_margin = rng(0.5, 1)
    pitch = 1 / (rung_count - 1 + 2 * end_margin)
    rung_thickness = min(thickness * rng(0.7, 1), pitch * 0.35)
    levels = (np.arange(rung_count) + end_margin) * pitch
    rungs = [build_cuboid((2 * half_width, rung_thickness, rung_thickness), (0, y, 0)) for y in levels]
    return [mirror_x(build_block(thickness, 0, 1, thickness, half_width)), *rungs]


def build_fence(rng: RandomSampler) -> list[Mesh]:
    """Build 2 to 8 evenly spaced posts crossed by 1 to 3 rails, sampling from `rng`."""
    post_count = rng.sample_int(2, 8)
    height = rng(0.3, 0.75)
    post_width = min(rng.sample_log_uniform(0.015, 0.11), 0.55 / post_count)
    depth = rng(0.015, 0.035)
    shoulder = height - post_width * rng.sample_or_zero(0.6, 0.5, 1.1) - 1e-3
    half_width = post_width / 2
    outline = [(-half_width, 0), (half_width, 0), (half_width, shoulder), (0, height), (-half_width, shoulder)]
    post = extrude_outline(outline, -depth / 2, depth / 2, "z")
    parts = [translate_mesh(post, (x, 0, 0)) for x in np.linspace(-0.5, 0.5, post_count)]
    rail_size = (1 + rng.sample_or_zero(0.55, 0.12, 0.25), min(post_width * rng(0.6, 1), height * 0.12), depth)
    levels = rng.sample_choice({(0.28, 0.68): 6, (0.2, 0.47, 0.74): 2, (0.55,): 1})
    return parts + [build_cuboid(rail_size, (0, height * level, -depth * 0.6)) for level in levels]


def build_tree(rng: RandomSampler) -> list[Mesh]:
    """Build a straight trunk under a ball, a cluster of balls or 1 to 4 cones, sampling from `rng`."""
    style = rng.sample_style(ball=3, cluster=3, cones=4)
    trunk_height = rng(0.4, 1.1)
    trunk_height *= 0.45 if style == "cones" else 1
    parts = [build_rod(ORIGIN, (0, trunk_height + 0.2, 0), rng.sample_log_uniform(0.04, 0.16), rng(0.7, 1))]
    if style == "cones":
        cone_count = rng.sample_int(1, 4)
        height = rng(1, 1.8)
        for index in range(cone_count):
            bottom = trunk_height + height * index / (cone_count + 0.6)
            top = trunk_height + height * (index + 1.6) / (cone_count + 0.6)
            parts.append(revolve_profile([(0.5 * (1 - 0.75 * index / cone_count), bottom), (0.01, top)], side_count=12))
        return parts
    half_height = rng(0.35, 0.62)
    center = trunk_height + half_height * 0.9
    parts.append(build_ellipsoid((0.5, half_height, 0.5), (0, center, 0), 14))
    if style == "cluster":
        parts += repeat_radially(
            build_ellipsoid(rng(0.24, 0.34), (0, center - rng(0, 0.2), 0.4), 8), rng.sample_int(4, 6)
        )
    return parts


def build_rock(rng: RandomSampler) -> list[Mesh]:
    """Build a faceted boulder with a flat base, sampling from `rng`."""
    side_count = rng.sample_int(5, 9)
    height = rng(0.4, 1.1)
    depth = rng(0.6, 1.1)
    outline = make_oval(1, depth, side_count) * np.array([[rng(0.8, 1.15)] for _ in range(side_count)])
    rings = []
    for factor, level in ((rng(0.7, 1), 0), (1, rng(0.2, 0.45)), (rng(0.65, 0.9), rng(0.7, 0.85)), (rng(0.15, 0.5), 1)):
        ring = to_3d(outline * factor + np.array([rng(-0.07, 0.07), rng(-0.07, 0.07)]), level * height, "y")
        ring[:, 1] += [rng(-0.06, 0.06) * height * (level > 0) for _ in range(side_count)]
        rings.append(ring)
    return [build_loft(rings)]
