"""Houses, towers and tents."""

import math

import numpy as np

from sketch2symm.training.data.mesh import Mesh, join_meshes
from sketch2symm.training.data.procedural.shapes.primitives import (
    as_marking,
    build_beam,
    build_block,
    build_cuboid,
    build_loft,
    build_polygon,
    build_rod,
    extrude_outline,
    make_oval,
    make_rectangle,
    mark_oval,
    mark_rectangle,
    mirror_x,
    repeat_radially,
    rotate_mesh,
    stack_outline,
    to_3d,
    translate_mesh,
)
from sketch2symm.training.data.procedural.shapes.sampler import RandomSampler, as_shape_generator


def _build_window(width: float, height: float, x: float, y: float, z: float, has_bars: bool) -> list[Mesh]:
    """Build the markings of a `width` x `height` window centered at (`x`, `y`, `z`), as four panes if `has_bars`."""
    if not has_bars:
        return [mark_rectangle((width, height), (x, y, z))]
    return [
        mark_rectangle((width / 2, height / 2), (x + offset_x * width, y + offset_y * height, z))
        for offset_x, offset_y in make_rectangle(0.5, 0.5)
    ]


def _build_gabled_block(rng: RandomSampler, span: float, length: float, height: float, roof_height: float) -> Mesh:
    """Build walls of `span`, `length` and `height` under a roof of `roof_height` whose ridge runs along z.

    Random choices come from `rng`.
    """
    x = span / 2
    overhang = rng(0.03, 0.14)
    roof_thickness = rng(0.035, 0.08)
    if rng.sample_bool(0.3):
        overhang *= rng.sample_bool(0.6)
        half_length = length / 2 + overhang * rng(0, 1)
        roof = extrude_outline(
            [(-x - overhang, height), (x + overhang, height), (0, height + roof_height)], -half_length, half_length, "z"
        )
        return join_meshes([build_block(span, 0, height, length), roof])
    gambrel_points = [(x * 0.6, height + roof_height * 0.7)] if rng.sample_bool(0.08) else []
    gable = [(x, 0), (x, height), *gambrel_points, (0, height + roof_height)]
    walls = extrude_outline(
        [*gable, *((-point_x, point_y) for point_x, point_y in gable[-2::-1])], -length / 2, length / 2, "z"
    )
    edge = [
        (x + overhang, height - overhang * roof_height / x - 0.005),
        *gambrel_points,
        (0, height + roof_height - 0.005),
    ]
    underside = np.array([*edge, *((-point_x, point_y) for point_x, point_y in edge[-2::-1])])
    half_length = length / 2 + overhang * rng(0.3, 1)
    return join_meshes(
        [
            walls,
            extrude_outline(
                [*underside, *(underside[::-1] + np.array([0, roof_thickness * math.hypot(1, roof_height / x)]))],
                -half_length,
                half_length,
                "z",
            ),
        ]
    )


@as_shape_generator
def build_house(rng: RandomSampler) -> list[Mesh]:
    """Build the parts of a house with a gabled, hipped or flat roof, sampling from `rng`."""
    style = rng.sample_style(gable=5, ridge=3, hipped=2, flat=1)
    story_count = rng.sample_int(1, 6) if style == "flat" else rng.sample_choice({1: 3, 2: 1.3, 3: 0.2})
    width, depth = (rng(1.1, 1.9), rng(0.8, 1.1)) if style == "ridge" else (1.0, rng(0.75, 1.5, 0.95))
    if style in ("hipped", "flat"):
        width = rng(1, 1.6)
    height = rng(0.5, 0.95) + (story_count - 1) * rng(0.25, 0.45)
    roof_height = rng(0.25, 0.7)
    if style == "gable":
        parts = [_build_gabled_block(rng, width, depth, height, roof_height)]
    elif style == "ridge":
        parts = [rotate_mesh(_build_gabled_block(rng, depth, width, height, roof_height), math.pi / 2, "y")]
    else:
        overhang = rng(0.02, 0.24)
        inset = min(width, depth) * 0.98 * (style == "hipped")
        roof_height = roof_height if inset else 0.07
        rings = [
            (make_rectangle(width + overhang, depth + overhang), height),
            (make_rectangle(width - inset, depth - inset), height + roof_height),
        ]
        parts = [build_block(width, 0, height, depth), build_loft([to_3d(ring, y, "y") for ring, y in rings])]
    story_height, front = height / story_count, depth / 2 + 0.003
    door_height = min(story_height * rng(0.5, 0.75), 0.55)
    window_size = min(rng(0.15, 0.24), story_height * 0.45)
    has_bars = rng.sample_bool(0.45)
    door_x = width * 0.22 * rng.sample_choice({0: 5, -1: 1, 1: 1})
    if rng.sample_bool(0.93):
        parts.append(mark_rectangle((rng(0.17, 0.26), door_height), (door_x, door_height / 2, front)))
    if rng.sample_bool(0.85):
        side_windows: list[Mesh] = []
        for y in (np.arange(story_count) + rng(0.52, 0.68)) * story_height:
            for x in (-0.3 * width, 0.3 * width):
                if x * door_x <= 0 or y > story_height:
                    parts += _build_window(window_size, window_size, x, y, front, has_bars)
            for x in (-0.22 * depth, 0.22 * depth) if depth > 1 else (0,):
                side_windows += _build_window(window_size, window_size, x, y, width / 2 + 0.003, has_bars)
        if rng.sample_bool(0.75):
            parts.append(mirror_x(rotate_mesh(join_meshes(side_windows), math.pi / 2, "y")))
    if style == "gable" and rng.sample_bool(0.2):
        parts.append(mark_oval(roof_height * 0.3, (0, height + roof_height * 0.35, front)))
    if style != "flat" and rng.sample_bool(0.55):
        chimney_width = rng(0.11, 0.19)
        x = width * rng(0.2, 0.33) * rng.sample_choice({1: 2, -1: 1})
        chimney_top = height + roof_height * rng(0.9, 1.1) + rng(0.06, 0.18)
        parts.append(build_block(chimney_width, height, chimney_top, chimney_width, x, 0))
    extra = rng.sample_style(none=8, porch=1, wing=0.8, plinth=1)
    if extra == "porch":
        parts.append(build_block(0.5, door_height + 0.03, door_height + 0.09, 0.3, door_x, front + 0.13))
        parts += [build_block(0.045, 0, door_height + 0.05, 0.045, door_x + x, front + 0.24) for x in (-0.21, 0.21)]
    elif extra == "wing":
        wing = rotate_mesh(
            _build_gabled_block(rng, depth * 0.7, 0.7, height * 0.6, roof_height * 0.5), math.pi / 2, "y"
        )
        parts.append(translate_mesh(wing, ((width / 2 + 0.25) * rng.sample_choice({1: 1, -1: 1}), 0, 0)))
    elif extra == "plinth":
        parts += [
            build_block(width + 0.08, -0.07, 0.005, depth + 0.08),
            build_block(0.35, -0.07, -0.02, 0.3, door_x, front),
        ]
    return parts


@as_shape_generator
def build_tower(rng: RandomSampler) -> list[Mesh]:
    """Build the parts of a castle tower, spire, lighthouse, lookout or pylon, sampling from `rng`."""
    style = rng.sample_style(castle=3.5, spire=3, lighthouse=2, lookout=1, pylon=1)
    height = rng(1.6, 3.6)
    is_square = style in ("lookout", "pylon") or (style != "lighthouse" and rng.sample_bool(0.4))
    outline = make_rectangle(1, 1) if is_square else make_oval(1, 1, rng.sample_choice({16: 3, 8: 1}))
    top_scale = rng(0.55, 0.75) if style == "lighthouse" else 1 - rng.sample_or_zero(0.4, 0.05, 0.25)
    if style == "lookout":
        legs = [build_beam((0.6, 0, sign * 0.6), (0.4, height, sign * 0.4), 0.12) for sign in (-1, 1)]
        brace = mirror_x(build_beam((-0.57, height * 0.15, 0.57), (0.45, height * 0.75, 0.45), 0.08))
        posts = [build_block(0.09, height, height + 0.8, 0.09, 0.48, sign * 0.48) for sign in (-1, 1)]
        roof = stack_outline(outline, [(1.4, height + 0.75), (0.03, height + rng(1.1, 1.4))])
        return [
            mirror_x(*legs, *posts),
            *repeat_radially(brace, 4),
            build_block(1.15, height - 0.05, height + 0.3, 1.15),
            roof,
        ]
    if style == "pylon":
        leg_height = height * rng(0.2, 0.3)
        waist_height = height * rng(0.45, 0.55)
        legs = [build_beam((0.6, 0, sign * 0.6), (0.27, leg_height, sign * 0.27), 0.24, taper=0.8) for sign in (-1, 1)]
        shaft = stack_outline(outline, [(0.7, leg_height), (0.36, waist_height), (0.14, height * 0.85), (0.04, height)])
        return [
            mirror_x(*legs),
            shaft,
            *(
                build_cuboid((platform_width, 0.1, platform_width), (0, y, 0))
                for platform_width, y in ((0.9, leg_height), (0.52, waist_height))
            ),
        ]
    parts = [stack_outline(outline, [(1, 0), (top_scale, height)])]
    for y in np.linspace(0.2, height * 0.82, rng.sample_int(2, 4)):
        size = (0.22, 0.38) if y < 0.3 else (0.14, 0.22)
        parts.append(mark_rectangle(size, (0, y, (1 + (top_scale - 1) * (y - size[1] / 2) / height) / 2 + 0.003)))
    cap_scale = top_scale * rng(1.1, 1.4)
    if style == "castle":
        parts.append(
            stack_outline(outline, [(top_scale, height - 0.2), (cap_scale, height), (cap_scale, height + 0.2)])
        )
        merlon_width = cap_scale * 0.21
        positions = [*outline, *(outline + np.roll(outline, 1, 0)) / 2] if is_square else make_oval(1, 1, 8)
        merlon_top = height + rng(0.35, 0.48)
        return parts + [
            build_block(merlon_width, height, merlon_top, merlon_width, x, z)
            for x, z in np.array(positions) * (cap_scale - merlon_width)
        ]
    if style == "spire":
        return [*parts, stack_outline(outline, [(cap_scale, height), (0.02, height + rng(0.5, 1.5))])]
    lantern = [
        (cap_scale * 1.1, 0),
        (cap_scale * 1.1, 0.12),
        (top_scale * 0.7, 0.12),
        (top_scale * 0.7, 0.5),
        (top_scale, 0.5),
        (0.03, rng(0.75, 1)),
    ]
    return [*parts, stack_outline(outline, lantern, (0, height, 0))]


@as_shape_generator
def build_tent(rng: RandomSampler) -> list[Mesh]:
    """Build the parts of a ridge, dome, conical or marquee tent, sampling from `rng`."""
    style = rng.sample_style(ridge=6, dome=2, cone=1.2, marquee=1)
    height = rng(0.55, 1)
    length = rng(0.9, 1.7)
    if style == "ridge":
        half_length = length / 2
        door_half_width = rng(0.15, 0.3)
        outline = np.array([(-0.5, 0), (0, height), (0.5, 0)])
        if rng.sample_bool(0.4):
            canvas_outline = [*outline, (0.44, 0), (0, height * 0.88), (-0.44, 0)]
            parts = [extrude_outline(canvas_outline, -half_length, half_length, "z")]
            if rng.sample_bool(0.6):
                parts.append(extrude_outline(outline, -half_length, 0.04 - half_length, "z"))
        else:
            flap = build_polygon(
                to_3d(
                    [(-door_half_width, 0), (0, height * rng(0.6, 0.97)), (door_half_width, 0)],
                    half_length + 0.003,
                    "z",
                )
            )
            parts = [extrude_outline(outline, -half_length, half_length, "z"), as_marking(flap)]
        poles = [
            build_rod((0, height * 0.9, z), (0, height * 1.13, z), 0.025)
            for z in (0.02 - half_length, half_length - 0.02)
        ]
        return parts + (poles if rng.sample_bool(0.3) else [])
    outline = make_oval(1, 1, rng.sample_choice({18: 2, 6: 1}), rng(2, 4) if style == "dome" else 2)
    angles = np.linspace(0, 1.5, 6)
    profile = {
        "dome": np.stack([np.cos(angles), np.sin(angles) * height * 0.7], 1),
        "cone": np.array([(1, 0), (0.05, height * 1.3)]),
        "marquee": np.array([(1, 0), (1, height * 0.45), (1.08, height * 0.46), (0.4, height * 0.7), (0.03, height)]),
    }[style]
    front = outline[:, 1].max()
    rows = [
        (half_width, y, np.interp(y, profile[:, 1], profile[:, 0]) * front + 0.004)
        for half_width, y in ((0.15, 0), (0.11, height * 0.2), (0.02, height * 0.42))
    ]
    parts = [
        stack_outline(outline, profile),
        as_marking(build_loft([[(-x, y, z), (x, y, z)] for x, y, z in rows], has_caps=False)),
    ]
    if style == "cone":
        parts += repeat_radially(build_rod((0, height * 1.15, 0.05), (0, height * 1.55, -0.09), 0.018, side_count=6), 3)
    return parts
