"""Smoke that drifts to one side is removed. Other detached marks at the top of a drawing are kept."""

import numpy as np
import pytest
from support.sketch_checks import assert_reads_as
from support.sketch_forms import DRAWINGS, render_clean

from sketch2symm.runtime.sketch import load_ink
from sketch2symm.runtime.sketch.regions import find_bounds

CASES = [(name, direction) for name in ("chair", "car", "display") for direction in (-1, 1)]


def add_wave(drawing, drift, rise):
    """Return `drawing` with a detached wave from above its top, to `drift` widths sideways and `rise` heights up."""
    points = np.concatenate(drawing)
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    t = np.linspace(0, 1, 40)
    x = (left + right) / 2 + (right - left) * drift * t
    y = top - (bottom - top) * (0.1 + rise * t + 0.02 * np.sin(20 * t))
    return [*drawing, np.column_stack([x, y])]


def measure_aspect(drawing):
    """Return the width of the ink that the loader keeps of `drawing`, over its height."""
    ink = load_ink(drawing)
    height, width = ink[find_bounds(ink)].shape
    return width / height


@pytest.mark.parametrize(("name", "direction"), CASES)
def test_drifting_smoke_is_removed_from_strokes_and_images(name, direction):
    strokes = add_wave(DRAWINGS[name], direction * 0.95, 0.15)
    assert_reads_as(strokes, DRAWINGS[name], doubt="removed as smoke")
    origin, extent = np.concatenate(strokes).min(axis=0), np.ptp(np.concatenate(strokes), axis=0).max()
    assert_reads_as(
        render_clean([(stroke - origin) / extent for stroke in strokes]), DRAWINGS[name], doubt="removed as smoke"
    )


def test_mark_above_the_object_is_kept():
    drawing = DRAWINGS["display"]
    assert measure_aspect(add_wave(drawing, 0.3, 0.2)) < 0.85 * measure_aspect(drawing)


def test_detached_part_level_with_the_top_is_kept():
    hammer = [np.array([(0, 0), (30, 0), (30, 15), (10, 15), (10, 100), (0, 100), (0, 0)])]
    claw = np.array([(-3, 0), (-15, 4), (-20, 18), (-12, 12), (-3, 14)])
    assert measure_aspect([*hammer, claw]) > 1.4 * measure_aspect(hammer)
