"""Removal of a frame around the drawing: an app's artboard, a worksheet's box or a storyboard panel.

A door, a cabinet or a speaker seen from the front is also a rectangle with marks inside. Its marks touch the
rectangle, or are primitives such as panels, knobs and circles. A frame contains a detached, complete drawing.
"""

import numpy as np

from sketch2symm.runtime.sketch.ink.clutter import TEXT_MESSAGE, remove_clutter
from sketch2symm.runtime.sketch.ink.outline import (
    is_mirror_symmetric,
    measure_complete_area,
    measure_enclosed_fraction,
    measure_hull_fraction,
    measure_primitive_fraction,
)
from sketch2symm.runtime.sketch.morphology import (
    dilate_plane,
    dilate_rows,
    divide_ceil,
    downsample_max,
    erode_plane,
    erode_zero_padded,
    upsample_nearest,
)
from sketch2symm.runtime.sketch.normalize import estimate_stroke_width
from sketch2symm.runtime.sketch.pixels import compute_color_distance, compute_quantile
from sketch2symm.runtime.sketch.regions import Components, fill_enclosed, find_bounds, label_components

_REMOVED_FRAME_MESSAGE = "a frame around the drawing was left out; if it is part of the object, join the two"
_TOUCHED_FRAME_MESSAGE = "a pale frame that the drawing touches was left out; if it is part of the object, darken it"
_KEPT_FRAME_MESSAGE = "a rectangle around a shape was read as part of the object; if it is a frame, crop it off"

_GRID_SIZE = 200  # Cells along the longer side of the ink.
_SLOPES = np.linspace(-0.14, 0.14, 57)
_VOTE_KERNEL = np.array([1, 2, 3, 2, 1], np.float32)
_DASH_RADIUS = 3  # Gaps of up to twice this many cells are bridged along a side.
_RULED_TOLERANCE = 1  # Cells between a side and its fitted line.
_FREEHAND_TOLERANCE = 3
_MAX_FRAME_WIDTH = 4  # In cells.
_MIN_MARGIN = 0.08  # Between a frame and its drawing, as a fraction of the frame's longer side.


def remove_frame(
    ink: np.ndarray, planes: list[np.ndarray] | None = None, paper_color: np.ndarray | None = None
) -> tuple[bool, str | None]:
    """Erase a frame around the drawing from the tightly cropped `ink`, in place, with any label above it.

    The color `planes` and `paper_color`, if given, show whether the frame is paler than the drawing. Returns whether
    a frame was erased, and a message if the result is ambiguous.
    """
    if min(ink.shape) < 40:
        return False, None
    if planes is not None and paper_color is not None and _remove_touched_frame(ink, planes, paper_color):
        return True, _TOUCHED_FRAME_MESSAGE
    if not _has_marks_along_sides(ink):
        return False, None
    cell_size = divide_ceil(max(ink.shape), _GRID_SIZE)
    cells = downsample_max(ink, cell_size)
    components = label_components(cells)
    if not _has_detached_content(components):
        return False, None
    layout = _split_frame(cells, components)
    if layout is None:
        return False, _KEPT_FRAME_MESSAGE if _has_irregular_frame(components) else None
    frame_cells, content_cells, is_ruled = layout
    content = ink & upsample_nearest(content_cells, cell_size, ink.shape)
    doubt = remove_clutter(content)
    if not content.any() or doubt == TEXT_MESSAGE:
        return False, None
    if doubt and not is_ruled:
        return False, None  # Several shapes in a freehand rectangle are the details of one object.

    is_pale = False
    if planes is not None and paper_color is not None:
        peaks = downsample_max(compute_color_distance(planes, paper_color), cell_size)
        is_pale = compute_quantile(peaks[frame_cells], 0.7) < 0.6 * compute_quantile(peaks[content_cells], 0.5)
    stroke_width = estimate_stroke_width(content[find_bounds(content)]) / cell_size
    drawing_cells = downsample_max(content, cell_size)
    frame_box = find_bounds(frame_cells)
    is_exact = is_ruled and _is_exact_rectangle(frame_cells[frame_box])
    has_margins = _measure_min_margin(drawing_cells, frame_box) > _MIN_MARGIN
    if not _is_framed_drawing(drawing_cells, frame_box, stroke_width, is_pale):
        # A simple shape is a panel or a screen, unless it is freehand and the rectangle is not.
        if not (is_exact and has_margins and _is_freehand_shape(drawing_cells, frame_box)):
            return False, None
        doubt = doubt or (None if is_pale else _REMOVED_FRAME_MESSAGE)
    elif not (is_pale or is_exact or (is_ruled and has_margins)):
        # People draw logos and screens on phones and speakers, so a freehand frame needs one large, detailed shape.
        if not ((is_ruled or has_margins) and _is_detailed_shape(drawing_cells, frame_box, stroke_width)):
            return False, _KEPT_FRAME_MESSAGE
        doubt = _REMOVED_FRAME_MESSAGE
    ink &= content
    return True, doubt


def _remove_touched_frame(ink: np.ndarray, planes: list[np.ndarray], paper_color: np.ndarray) -> bool:
    """Erase from `ink`, in place, an exact rectangle that is much paler than a drawing that touches or crosses it.

    The color `planes` and `paper_color` give the contrast. Returns whether a frame was erased.
    """
    is_horizontal_side = (np.count_nonzero(row) > 0.6 * len(row) for row in (ink[0], ink[-1]))
    is_vertical_side = (np.count_nonzero(column) > 0.6 * len(column) for column in (ink[:, 0], ink[:, -1]))
    if not (any(is_horizontal_side) and any(is_vertical_side)):
        return False
    cell_size = divide_ceil(max(ink.shape), _GRID_SIZE)
    peaks = downsample_max(compute_color_distance(planes, paper_color) * ink, cell_size)
    pen_cells = peaks > int(0.6 * peaks.max())
    near_pen = dilate_plane(pen_cells, 1)
    pale_cells = (peaks > 0) & ~near_pen
    if not pen_cells.any() or np.count_nonzero(pale_cells) < max(peaks.shape):
        return False
    frame_box = find_bounds(pale_cells)
    interior = tuple(slice(span.start + _MAX_FRAME_WIDTH, span.stop - _MAX_FRAME_WIDTH) for span in frame_box)
    if pale_cells[interior].sum() > 0.05 * pale_cells.sum() or not _is_exact_rectangle((peaks > 0)[frame_box]):
        return False
    # A shelf or a door's edge is attached at both ends, and a drawing that overflows its frame is not.
    if _measure_min_margin(pen_cells, frame_box) > 0.02 or _spans_frame(pen_cells, frame_box):
        return False
    if not measure_complete_area(pen_cells[find_bounds(pen_cells)]):
        return False
    ink &= upsample_nearest(dilate_plane(pen_cells, 1), cell_size, ink.shape)
    return True


def _spans_frame(cells: np.ndarray, frame_box: tuple[slice, slice]) -> bool:
    """Return whether the mask `cells` reaches two opposite sides of `frame_box`."""
    return any(
        inner.start <= outer.start + _MAX_FRAME_WIDTH and inner.stop >= outer.stop - _MAX_FRAME_WIDTH
        for inner, outer in zip(find_bounds(cells), frame_box, strict=True)
    )


def _has_marks_along_sides(ink: np.ndarray) -> bool:
    """Return whether `ink` has marks along all four sides. Rejects most drawings cheaply."""
    height, width = ink.shape
    step = max(1, min(height, width) // 32)
    band = max(height, width) // 10
    sides = (ink[-band:, ::step].T, ink[::step, :band], ink[::step, -band:], ink[:band, ::step].T)
    return all(np.count_nonzero(side.any(axis=1)) > 0.45 * len(side) for side in sides)


def _has_detached_content(components: Components) -> bool:
    """Return whether the outermost of `components` stay out of the center, and the others could be a drawing."""
    height, width = components.labels.shape
    is_outer = components.extents > 0.985 * max(height, width)
    if is_outer[components.labels[height // 3 : -height // 3, width // 3 : -width // 3]].any():
        return False
    has_large_mark = components.extents[~is_outer].max() > 0.1 * max(height, width)
    return bool(has_large_mark or components.areas[~is_outer].sum() > 0.25 * components.areas[is_outer].sum())


def _split_frame(cells: np.ndarray, components: Components) -> tuple[np.ndarray, np.ndarray, bool] | None:
    """Split the mask `cells` into a quadrilateral frame and the marks inside it, which must not touch the frame.

    `components` labels `cells`. Returns both masks and whether the sides are ruled, as opposed to freehand; or None if
    there is no such frame.
    """
    fitted_sides = []
    is_ruled = True
    for quarter_turns in (2, 1, 3, 0):  # The bottom side rules out the most drawings.
        side = _fit_top_side(np.rot90(cells, quarter_turns))
        if side is None:
            return None
        side_rows, is_straight = side
        is_ruled &= is_straight
        fitted_sides.append((quarter_turns, side_rows))
    bottom, right, left, top = (
        np.rot90(np.arange(cells.shape[quarter_turns % 2], dtype=np.float32)[:, None] - side_rows, -quarter_turns)
        for quarter_turns, side_rows in fitted_sides
    )
    horizontal = np.minimum(left, right)
    vertical = np.minimum(top, bottom)
    depths = np.minimum(horizontal, vertical)

    tolerance = _RULED_TOLERANCE if is_ruled else _FREEHAND_TOLERANCE
    max_depth = estimate_stroke_width(cells & (depths < 0.07 * max(cells.shape))) + tolerance + 1
    is_corner = np.maximum(horizontal, vertical) < 0.06 * max(cells.shape) + max_depth  # Corners may be rounded.
    is_content = components.measure_overlap((depths > max_depth) & ~is_corner) > 0
    content_cells = components.to_mask(is_content)
    if not content_cells.any() or (content_cells & (depths <= tolerance)).any():
        return None
    # Legs, a stand or a handle make the rectangle part of an object. A detached label above it does not.
    is_outside = depths < -2 - 2 * tolerance
    is_label = components.measure_overlap(top < -tolerance) == 1
    frame_cells = components.to_mask(~is_content & ~is_label)
    if (frame_cells & is_outside).any():
        return None
    return frame_cells, content_cells, is_ruled


def _has_irregular_frame(components: Components) -> bool:
    """Return whether the largest of `components` is a rough rectangle around a detached drawing.

    This detects a freehand frame whose sides are too curved for `_split_frame`.
    """
    frame_cells = components.labels == components.extents.argmax()
    frame_box = find_bounds(frame_cells)
    content_cells = (components.labels > 0) & ~frame_cells
    if not content_cells.any() or _measure_min_margin(content_cells, frame_box) <= _MIN_MARGIN:
        return False
    stroke_width = estimate_stroke_width(frame_cells)
    # An ellipse fills 0.79 of its bounding box.
    if fill_enclosed(frame_cells[frame_box]).mean() < 0.83 or measure_hull_fraction(frame_cells, stroke_width) < 0.93:
        return False
    return _is_framed_drawing(content_cells, frame_box, stroke_width, is_pale=False)


def _fit_top_side(cells: np.ndarray) -> tuple[np.ndarray, bool] | None:
    """Fit a line to the topmost marks of the mask `cells`, by a Hough transform.

    Returns the line's row in each column and whether the marks are ruled; or None if they do not follow a line.
    """
    width = cells.shape[1]
    columns = np.arange(width // 8, width - width // 8)
    first_rows = np.where(cells.any(axis=0), cells.argmax(axis=0), len(cells)).astype(np.uint8)
    profile = erode_plane(first_rows[None], _DASH_RADIUS)[0, columns]
    offsets = columns - width / 2
    intercepts = np.rint(profile - _SLOPES[:, None] * offsets).astype(np.intp)
    np.maximum(intercepts, 0, out=intercepts)
    bin_count = int(intercepts.max()) + len(_VOTE_KERNEL)
    intercepts += bin_count * np.arange(len(_SLOPES))[:, None]
    votes = np.bincount(intercepts.ravel(), minlength=bin_count * len(_SLOPES))
    # NumPy has a fast path for short float kernels, and none for integers.
    smoothed_votes = np.convolve(votes.astype(np.float32), _VOTE_KERNEL, "same")
    slope_index, intercept = divmod(int(smoothed_votes.argmax()), bin_count)
    residuals = profile - (intercept + _SLOPES[slope_index] * offsets)
    # Marks above the line may be a label. Marks below it mean that the side has a gap.
    if (residuals > _FREEHAND_TOLERANCE).mean() > 0.05 or (np.abs(residuals) <= _FREEHAND_TOLERANCE).mean() < 0.5:
        return None
    side_residuals = residuals[residuals >= -_FREEHAND_TOLERANCE]
    side_residuals.sort()
    median = (side_residuals[len(side_residuals) // 2] + side_residuals[(len(side_residuals) - 1) // 2]) / 2
    is_straight = (np.abs(side_residuals - median) <= _RULED_TOLERANCE).mean() > 0.95
    rows = intercept + _SLOPES[slope_index] * (np.arange(width) - width / 2)
    return rows.astype(np.float32), bool(is_straight)


def _is_framed_drawing(cells: np.ndarray, frame_box: tuple[slice, slice], stroke_width: float, is_pale: bool) -> bool:
    """Return whether the mask `cells`, with strokes of `stroke_width`, is a drawing and not detail of `frame_box`.

    A frame that `is_pale` needs less evidence.
    """
    box = find_bounds(cells)
    drawing = cells[box]
    frame_shape = np.array([span.stop - span.start for span in frame_box])
    size_fractions = np.array(drawing.shape) / frame_shape
    if size_fractions.max() < (0.15 if is_pale else 0.25):
        return False
    components = label_components(drawing)
    primitive_fraction = measure_primitive_fraction(components, stroke_width)
    if is_pale:
        # The dark handles of a pale wardrobe are lines, and its panels are several separate primitives.
        is_one_shape = components.extents.max() > 0.8 * max(drawing.shape)
        return primitive_fraction < 0.8 or (is_one_shape and measure_enclosed_fraction(drawing) > 0.1)
    if primitive_fraction > 0.6:
        return False
    if fill_enclosed(drawing).mean() < 0.9:
        return True
    # A rectangular shape that nearly fills the frame is a window's panes, and one off center is a door's window.
    center_offsets = np.array([a.start + a.stop - b.start - b.stop for a, b in zip(box, frame_box, strict=True)]) / 2
    return bool(size_fractions.prod() < 0.55 and np.abs(center_offsets / frame_shape).max() < 0.1)


def _is_detailed_shape(cells: np.ndarray, frame_box: tuple[slice, slice], stroke_width: float) -> bool:
    """Return whether the mask `cells`, with strokes of `stroke_width`, is one detailed shape, large in `frame_box`."""
    drawing = cells[find_bounds(cells)]
    is_large = any(size > 0.4 * (span.stop - span.start) for size, span in zip(drawing.shape, frame_box, strict=True))
    is_connected = label_components(drawing).extents.max() > 0.8 * max(drawing.shape)
    if not is_large or not is_connected or measure_hull_fraction(drawing, stroke_width) >= 0.65:
        return False
    # Detail inside a convex outline is a speaker's grille or an oven's window.
    silhouette = fill_enclosed(drawing)
    return measure_hull_fraction(silhouette & ~erode_zero_padded(silhouette, 1), stroke_width) < 0.8


def _is_freehand_shape(cells: np.ndarray, frame_box: tuple[slice, slice]) -> bool:
    """Return whether the mask `cells` is mostly one shape, large in `frame_box`, that no shape tool would draw."""
    components = label_components(cells)
    label = components.extents.argmax()
    top, left, bottom, right = components.boxes[label]
    shape = components.labels[top:bottom, left:right] == label
    frame_size = min(span.stop - span.start for span in frame_box)
    is_large = max(shape.shape) > 0.3 * frame_size and min(shape.shape) > 0.1 * frame_size
    is_main_shape = max(shape.shape) > 0.6 * max(cells[find_bounds(cells)].shape)
    return is_large and is_main_shape and not is_mirror_symmetric(shape)


def _is_exact_rectangle(frame_cells: np.ndarray) -> bool:
    """Return whether the tightly cropped mask `frame_cells` follows its bounding box, as a program's frame does."""
    sides = (frame_cells[:2], frame_cells[-2:], frame_cells.T[:2], frame_cells.T[-2:])
    return all(dilate_rows(side.any(axis=0)[None], _DASH_RADIUS).mean() > 0.9 for side in sides)


def _measure_min_margin(cells: np.ndarray, frame_box: tuple[slice, slice]) -> float:
    """Return the smallest distance from the mask `cells` to a side of `frame_box`, over that box's longer side."""
    spans = zip(find_bounds(cells), frame_box, strict=True)
    min_margin = min(min(inner.start - outer.start, outer.stop - inner.stop) for inner, outer in spans)
    return min_margin / max(span.stop - span.start for span in frame_box)
