"""Separation of drawings that nearly touch, such as the front and side views of one object.

The detached parts of one drawing, such as a truck's cab and trailer, have the same layout. Only detailed views of
similar height are therefore separated. Any others are read together, with a message.
"""

from dataclasses import dataclass

import numpy as np

from sketch2symm.runtime.sketch.ink.clutter import SEVERAL_DRAWINGS_MESSAGE
from sketch2symm.runtime.sketch.ink.outline import measure_complete_area
from sketch2symm.runtime.sketch.morphology import divide_ceil, downsample_max
from sketch2symm.runtime.sketch.regions import find_bounds, label_components

FUSED_VIEWS_MESSAGE = (
    "there are several drawings or detached parts, and they were read as one; crop it to one, or join the parts"
)

_MIN_CROSSING_COUNT = 1.7  # A line has 1, and a closed convex outline has 2.
_MAX_PLAIN_CROSSING_COUNT = 2.05
_MIN_DETAILED_CROSSING_COUNT = 2.2
_BAND_COUNT = 6
_GRID_SIZE = 128  # Cells along the longer side of the ink.


@dataclass(frozen=True)
class _View:
    """The marks in a range of columns that has empty columns on both sides."""

    columns: slice
    crop: np.ndarray  # bool, tightly cropped.
    ink_fraction: float  # Of the ink in all columns.
    height_fraction: float
    crossing_count: float  # The mean number of marks on a row or a column of `crop`.


def separate_views(ink: np.ndarray) -> tuple[bool, str | None]:
    """Erase all but the largest of the detailed views that are side by side in the tightly cropped `ink`, in place.

    Returns whether any was erased, and a message if there may be several views.
    """
    views = _find_views(ink)
    areas = _measure_view_areas(views, min_area_ratio=0.1)
    if areas and all(v.crossing_count > _MIN_DETAILED_CROSSING_COUNT and v.height_fraction > 0.6 for v in views):
        _keep_view(ink, views, int(np.argmax(areas)))
        return True, SEVERAL_DRAWINGS_MESSAGE
    large_views = [view for view in views if view.ink_fraction > 0.25 and view.height_fraction > 0.5]
    # Plain outlines alone are parts, such as a wardrobe's doors or a fence's pickets.
    has_large_views = len(large_views) > 1 and any(v.crossing_count > _MAX_PLAIN_CROSSING_COUNT for v in large_views)
    # A lamp's shade and base are one above another, so stacked views need more evidence, and are never separated.
    if areas or has_large_views or _measure_view_areas(_find_views(ink.T), min_area_ratio=0.3):
        return False, FUSED_VIEWS_MESSAGE
    return False, FUSED_VIEWS_MESSAGE if _has_gap_in_each_band(ink) and _has_two_large_components(ink) else None


def _has_gap_in_each_band(ink: np.ndarray) -> bool:
    """Return whether each band of rows of `ink` has an empty column near the center. Rejects most drawings cheaply."""
    height, width = ink.shape
    center = ink[:, width // 4 : width - width // 4]
    band_height = divide_ceil(height, _BAND_COUNT)
    return not any(center[top : top + band_height].any(axis=0).all() for top in range(0, height, band_height))


def _has_two_large_components(ink: np.ndarray) -> bool:
    """Return whether most of `ink` is two detached shapes, one beside the other. Their bounding boxes may overlap."""
    cells = downsample_max(ink, divide_ceil(max(ink.shape), _GRID_SIZE))
    components = label_components(cells)
    boxes = components.boxes
    box_areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    first_label = box_areas.argmax()
    first_overlaps = _measure_box_overlaps(boxes, boxes[first_label])
    second_label = (box_areas * (first_overlaps < 0.4)).argmax()
    if components.extents[second_label] <= 0.55 * components.extents[first_label]:
        return False
    pair_boxes = boxes[[first_label, second_label]]
    shared_width = pair_boxes[:, 3].min() - pair_boxes[:, 1].max()
    if shared_width >= 0.3 * (pair_boxes[:, 3] - pair_boxes[:, 1]).min():
        return False
    is_in_first = first_overlaps > 0.7
    is_in_second = (_measure_box_overlaps(boxes, boxes[second_label]) > 0.7) & ~is_in_first
    ink_fractions = [components.areas[is_in].sum() / components.areas.sum() for is_in in (is_in_first, is_in_second)]
    crops = (cells[top:bottom, left:right] for top, left, bottom, right in pair_boxes)
    has_detail = any(_measure_crossing_count(crop) > _MAX_PLAIN_CROSSING_COUNT for crop in crops)
    return has_detail and min(ink_fractions) > 0.15 and sum(ink_fractions) > 0.7


def _measure_box_overlaps(boxes: np.ndarray, other_box: np.ndarray) -> np.ndarray:
    """Return the fraction of the area of each of `boxes` (N, 4) that is inside `other_box`."""
    shared_sides = np.minimum(boxes[:, 2:], other_box[2:]) - np.maximum(boxes[:, :2], other_box[:2])
    return shared_sides.clip(0).prod(axis=1) / np.maximum((boxes[:, 2:] - boxes[:, :2]).prod(axis=1), 1)


def _find_views(ink: np.ndarray) -> list[_View]:
    """Return the groups of marks in `ink` that are side by side, or an empty list unless several have most of it."""
    has_ink = ink.any(axis=0)
    if has_ink.all():
        return []
    edges = [0, *((has_ink[1:] != has_ink[:-1]).nonzero()[0] + 1).tolist(), len(has_ink)]
    ranges = zip(edges[::2], edges[1::2], strict=True)
    spans = [slice(start, stop) for start, stop in ranges if stop - start > 0.08 * len(has_ink)]
    if len(spans) < 2:
        return []
    pixel_count = np.count_nonzero(ink)
    fractions = [np.count_nonzero(ink[:, span]) / pixel_count for span in spans]
    if sorted(fractions)[-2] < 0.12:
        return []
    views = []
    for span, fraction in zip(spans, fractions, strict=True):
        crop = ink[:, span][find_bounds(ink[:, span])]
        view = _View(span, crop, fraction, len(crop) / len(ink), _measure_crossing_count(crop))
        if fraction >= 0.12 and view.height_fraction >= 0.3 and view.crossing_count > _MIN_CROSSING_COUNT:
            views.append(view)
    return views if len(views) > 1 and sum(view.ink_fraction for view in views) >= 0.8 else []


def _measure_crossing_count(crop: np.ndarray) -> float:
    """Return the mean number of runs on the rows and columns of the mask `crop`, from about 50 of each."""
    step = 1 + max(crop.shape) // 50
    samples = (crop[step // 2 :: step], crop.T[step // 2 :: step])
    run_count = sum(np.count_nonzero(rows[:, 1:] > rows[:, :-1]) + np.count_nonzero(rows[:, 0]) for rows in samples)
    return float(run_count / sum(map(len, samples)))


def _measure_view_areas(views: list[_View], min_area_ratio: float) -> list[float]:
    """Return the area of each of `views`, or an empty list unless each is complete.

    Each must also have `min_area_ratio` of the area of the largest.
    """
    areas = []
    for view in views:
        areas.append(measure_complete_area(view.crop))
        if min(areas) <= min_area_ratio * max(areas):
            return []
    return areas


def _keep_view(ink: np.ndarray, views: list[_View], index: int) -> None:
    """Erase all of `views` but `views[index]` from `ink`. A small detached part stays with the nearest view."""
    if index > 0:
        ink[:, : (views[index - 1].columns.stop + views[index].columns.start) // 2] = False
    if index < len(views) - 1:
        ink[:, (views[index].columns.stop + views[index + 1].columns.start) // 2 :] = False
