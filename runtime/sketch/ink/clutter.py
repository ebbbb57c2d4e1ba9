"""Selection of the drawing among the marks on a page, for both images and strokes.

Marks that nearly touch form a group. The group with the largest spread is the main drawing. It absorbs each group
that is inside it or near it, except for dust and text. A larger group may be farther away.
"""

import numpy as np

from sketch2symm.runtime.sketch.morphology import (
    dilate_plane,
    dilate_rows,
    divide_ceil,
    downsample_max,
    erode_zero_padded,
    upsample_nearest,
)
from sketch2symm.runtime.sketch.normalize import estimate_stroke_width
from sketch2symm.runtime.sketch.regions import Components, fill_enclosed, find_bounds, label_components

SEVERAL_DRAWINGS_MESSAGE = "there are several drawings, and the largest was read; crop it to one"
TEXT_MESSAGE = "the ink forms lines of text: it looks like writing, not a drawing"
_GRID_SIZE = 160  # Cells along the longer side of the bounding box of all marks.
_MIN_SPREAD = 12  # In square cells.


def remove_clutter(ink: np.ndarray, on_paper: bool = True) -> str | None:
    """Erase everything but the drawing from the bool (H, W) `ink`, in place. Ink that is only dots is erased entirely.

    `on_paper` is false for rasterized strokes, which have no dust. Returns a message if the result is ambiguous.
    """
    doubt = None
    extent = 2 * max(ink.shape)
    # If the remaining ink is much smaller than before, the next iteration examines it on a finer grid.
    while True:
        rows = ink.any(axis=1).nonzero()[0]
        if not rows.size:
            break
        columns = ink[rows[0] : rows[-1] + 1].any(axis=0).nonzero()[0]
        page_area = ink.size
        ink = ink[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        if max(ink.shape) > 0.6 * extent:
            break
        extent = max(ink.shape)
        if extent < 6 or (extent < 24 and ink.mean() > 0.7):
            ink[:] = False
            break
        empty_line_count = sum(ink.shape) - rows.size - columns.size
        if empty_line_count < 0.015 * extent and (ink.size < 0.8 * page_area or not on_paper):
            break  # No gap separates the marks, and they are not dust that covers the page.
        cell_size = divide_ceil(extent, _GRID_SIZE)
        components = label_components(downsample_max(ink, cell_size))
        box_shapes = components.boxes[:, 2:] - components.boxes[:, :2]
        if (box_shapes == components.labels.shape).all(axis=1).any():
            break  # The bounding box of one component contains all others.
        doubt = _keep_main_drawing(ink, components, cell_size) or doubt
    return doubt


def is_dashed(components: Components, extent: int) -> bool:
    """Return whether all `components`, which together span `extent` cells, are dots and dashes along lines."""
    are_small = max(5 * components.extents.max(), 1.5 * components.areas.max()) < extent
    return len(components.areas) > 12 and are_small and _is_dotted_line(components.labels > 0, extent)


def _keep_main_drawing(ink: np.ndarray, components: Components, cell_size: int) -> str | None:
    """Erase text, dust and distant groups from `ink`, in place, and return a message if the result is ambiguous.

    `components` labels `ink` after max-pooling by `cell_size`.
    """
    dashed = is_dashed(components, max(components.labels.shape))
    if not dashed:
        spreads = _measure_spreads(components, components.labels > 0, ink, cell_size)
        if spreads.max() >= _MIN_SPREAD:
            _remove_text(ink, components, spreads.argmax(), cell_size)
            _remove_dust(ink, components, spreads, cell_size)
    cells = downsample_max(ink, cell_size)
    groups = label_components(dilate_plane(cells, _GRID_SIZE // 40 if dashed else 1))
    is_selected, has_other_drawing = _select_groups(groups, cells, ink, cell_size)
    if not is_selected[1:].all():
        ink &= upsample_nearest(groups.to_mask(is_selected), cell_size, ink.shape)
    if not dashed and ink.any():
        max_component_width = np.ptp(components.boxes[:, 1::2], axis=1).max()
        is_fragmented = max_component_width < 0.6 * np.ptp(groups.boxes[is_selected, 1::2])
        if is_fragmented and _is_text(ink, downsample_max(ink, cell_size), cell_size, 1.8, 1.4):
            return TEXT_MESSAGE
    return SEVERAL_DRAWINGS_MESSAGE if has_other_drawing else None


def _select_groups(groups: Components, cells: np.ndarray, ink: np.ndarray, cell_size: int) -> tuple[np.ndarray, bool]:
    """Return whether each of `groups` belongs to the main drawing, and whether another drawing remains.

    `cells` is `ink` max-pooled by `cell_size`, and `groups` labels its dilation.
    """
    sizes = np.maximum(groups.extents - 2, 1)
    stroke_width = estimate_stroke_width(ink) / cell_size
    is_foreground = groups.areas > 0
    thick_cells = downsample_max(erode_zero_padded(ink, int(stroke_width * cell_size + 1)), cell_size)
    is_blob = groups.measure_overlap(thick_cells) > 0.15 * groups.measure_overlap(cells)
    is_dot = is_foreground & (sizes <= _GRID_SIZE / 12) & (is_blob | (sizes <= 2 * stroke_width + 3))
    blob_penalties = np.where(is_blob & (sizes < _GRID_SIZE / 4), 4, 1)
    spreads = _measure_spreads(groups, cells, ink, cell_size) * ~is_dot / blob_penalties
    main_label = (spreads**2 * groups.areas / sizes).argmax()  # Of two equal spreads, the one with more ink wins.
    main_spread = spreads[main_label]
    if main_spread < max(_MIN_SPREAD, 0.002 * sizes.max() ** 2):
        # No group is a drawing by itself, so all dashes are kept, with the dots near them.
        is_dash = is_foreground & ~is_dot
        if not is_dash.any():
            return is_dash, False
        return _measure_gaps(groups.boxes, is_dash) < 0.07 * _GRID_SIZE, False

    # Fence pickets and legs are far apart, and are about one stroke each.
    is_single_stroke = (groups.areas < 2.9 * sizes * (stroke_width + 3)) & ~is_blob
    is_competing = (spreads > 0.3 * main_spread) & ~is_single_stroke
    # Next to a complete drawing, a straight mark is a margin, a phone's home indicator or a photographed pen.
    is_straight = (spreads < 0.03 * sizes**2) & ~is_single_stroke[main_label]
    is_selected = np.arange(len(sizes)) == main_label
    while True:
        selected_boxes = groups.boxes[is_selected]
        extent = (selected_boxes[:, 2:].max(axis=0) - selected_boxes[:, :2].min(axis=0)).max()
        max_gaps = np.where(is_dot, 0.04 * extent, np.minimum(0.07 * extent + sizes * ~is_blob, 0.33 * extent))
        max_gaps[is_straight] = np.minimum(max_gaps[is_straight], 0.22 * extent)
        max_gaps[is_competing | (is_straight & (sizes > 0.9 * extent))] = 0.15 * extent
        max_gaps[is_competing & (spreads > 0.5 * main_spread)] = 0.06 * extent
        is_near = is_foreground & ~is_selected & (_measure_gaps(groups.boxes, is_selected) + 2 <= max_gaps)
        if not is_near.any():
            # A small, detailed drawing can have less spread than one long stroke, but not much less ink.
            has_much_ink = (groups.areas > 0.45 * groups.areas[is_selected].sum()) & ~is_single_stroke & ~is_straight
            is_other_drawing = (spreads > 0.15 * main_spread) | (has_much_ink & (spreads > 0.02 * main_spread))
            return is_selected, bool(is_other_drawing[~is_selected].any())
        is_selected = is_selected | is_near


def _measure_spreads(components: Components, cells: np.ndarray, ink: np.ndarray, cell_size: int) -> np.ndarray:
    """Return the spread of each of `components`: the product of its cells' deviations along their principal axes.

    `cells` is `ink` max-pooled by `cell_size`. A straight line has a spread of 0, and that of text is divided by 8.
    """
    y, x = np.divmod(np.flatnonzero(cells), cells.shape[1])
    labels = components.labels[cells]
    counts = np.maximum(np.bincount(labels, minlength=1), 1)
    mean_x, mean_y, mean_xx, mean_yy, mean_xy = (
        np.bincount(labels, values, 1) / counts for values in (x, y, x * x, y * y, x * y)
    )
    variance_x = mean_xx - mean_x**2
    variance_y = mean_yy - mean_y**2
    covariance = mean_xy - mean_x * mean_y
    spreads = 6 * np.sqrt(np.maximum(variance_x * variance_y - covariance**2 - variance_x - variance_y, 0))
    is_large = spreads > 0.125 * spreads.max()
    if np.count_nonzero(is_large) > 1:
        for label in np.flatnonzero(is_large & (variance_x > 2 * variance_y))[:24]:
            if _is_text(ink, components.labels == label, cell_size, 4):
                spreads[label] /= 8
    return spreads


def _measure_gaps(boxes: np.ndarray, selection: np.ndarray) -> np.ndarray:
    """Return the distance from each of `boxes` (N, 4) to the bounding box of `boxes[selection]`; negative inside."""
    lower = boxes[selection, :2].min(axis=0)
    upper = boxes[selection, 2:].max(axis=0)
    return np.maximum(lower - boxes[:, 2:], boxes[:, :2] - upper).max(axis=1)


def _remove_dust(ink: np.ndarray, components: Components, spreads: np.ndarray, cell_size: int) -> None:
    """Erase from `ink` the marks that are no larger than the specks scattered around the drawing.

    `components` labels `ink` max-pooled by `cell_size`, and has `spreads`. Larger marks are knobs or dashes.
    """
    sizes = components.extents
    extent = sizes[spreads.argmax()]
    gaps = _measure_gaps(components.boxes, (spreads > 0.1 * spreads.max()) | (sizes > 0.3 * extent))
    is_dust = (sizes > 0) & (sizes < 0.06 * extent + 2) & (gaps > 0.08 * extent)
    if is_dust.sum() < 5 or np.ptp(components.boxes[is_dust, :2], axis=0).min() < extent / 2:
        return
    dust_cells = components.to_mask(is_dust)
    if _is_dotted_line(dust_cells, _GRID_SIZE):
        return
    fine_cell_size = cell_size // 8 + 1
    marks = label_components(downsample_max(ink, fine_cell_size))
    fine_dust_cells = downsample_max(upsample_nearest(dust_cells, cell_size, ink.shape), fine_cell_size)
    dust_areas = marks.areas[marks.measure_overlap(fine_dust_cells) > 0]
    max_dust_area = 2 * np.quantile(np.append(dust_areas, 0), 0.9)
    ink &= upsample_nearest(marks.to_mask(marks.areas > max_dust_area), fine_cell_size, ink.shape)


def _is_dotted_line(dots: np.ndarray, extent: int) -> bool:
    """Return whether the mask `dots` forms long chains, unlike dust, in a drawing that spans `extent` cells."""
    chains = label_components(dilate_plane(dots, divide_ceil(extent, 40)))
    long_chains = chains.to_mask(chains.extents > extent / 4)
    return bool(long_chains[dots].mean() > 0.7 and long_chains[find_bounds(long_chains)].mean() < 0.6)


def _remove_text(ink: np.ndarray, components: Components, main_label: np.integer, cell_size: int) -> None:
    """Erase from `ink` the lines of text outside the drawing.

    `components` labels `ink` max-pooled by `cell_size`, and `main_label` is the drawing's main component.
    """
    heights = components.boxes[:, 2] - components.boxes[:, 0]
    extent = components.extents[main_label]
    gaps = _measure_gaps(components.boxes, np.array([main_label]))
    max_letter_heights = np.minimum(min(0.15 * extent, 0.33 * heights[main_label]) + gaps, 0.3 * extent)
    is_letter_sized = (components.extents > 2) & (gaps > 0.015 * extent) & (heights < max_letter_heights)
    if not is_letter_sized.any():
        return
    letter_height = np.median(heights[is_letter_sized])
    box_areas = heights * components.extents
    is_drawing_part = (heights > min(2.5 * letter_height, 0.3 * extent)) | (box_areas > 0.2 * box_areas[main_label])
    # Marks enclosed by a part of the drawing belong to it, as a row of keys does.
    is_outside = components.measure_overlap(fill_enclosed(components.to_mask(is_drawing_part))) < 0.5
    letters = components.to_mask(is_letter_sized & ~is_drawing_part & is_outside)
    text_lines = label_components(dilate_rows(letters, int(0.6 * letter_height + 0.5)))
    text_boxes = np.zeros_like(letters)
    for label in np.argsort(-text_lines.areas)[: min(len(text_lines.areas) - 1, 40)]:
        line_cells = letters & (text_lines.labels == label)
        if _is_text(ink, line_cells, cell_size, 1.8):
            text_boxes[find_bounds(line_cells)] = True
    if not text_boxes.any():
        return
    text_cells = components.to_mask(components.measure_overlap(text_boxes) > 0.5)
    ink &= ~upsample_nearest(text_cells, cell_size, ink.shape)


def _is_text(ink: np.ndarray, cells: np.ndarray, cell_size: int, min_aspect: float, min_density: float = 2.05) -> bool:
    """Return whether the part of `ink` under the mask `cells`, of `cell_size` pixels each, is lines of text.

    A line must be over `min_aspect` times as wide as high, with `min_density` vertical strokes per line height.
    """
    rows, columns = find_bounds(cells)
    marks = ink[rows.start * cell_size : rows.stop * cell_size, columns.start * cell_size : columns.stop * cell_size]
    marks = marks & upsample_nearest(cells[rows, columns], cell_size, marks.shape)
    width = marks.shape[1]
    row_has_ink = marks.any(axis=1)
    transitions = np.flatnonzero(np.diff(row_has_ink, prepend=False, append=False))
    line_height = (transitions[1::2] - transitions[::2]).max()
    if width <= min_aspect * line_height:
        return False
    inked_rows = marks[row_has_ink]
    runs_per_row = (inked_rows[:, 1:] > inked_rows[:, :-1]).sum(axis=1, dtype=np.uint16) + inked_rows[:, 0]
    # A row of wheels has two strokes per line height, and letters have more.
    inked_width = max(0.585 * width, np.count_nonzero(marks.any(axis=0)))
    min_run_count = max(5, min_density * inked_width / line_height)
    return bool(runs_per_row.max() >= min_run_count and np.quantile(runs_per_row, 0.8) >= min_run_count)
